import numpy as np

from rankq.shared.catalogue.postings import Entries, Postings


def test_ranges_stay_exact_through_changes_and_growth():
    random, capacity = np.random.default_rng(0), 6_400
    values = np.floor(random.random(capacity) ** 3 * 300)
    postings = Postings.of(Entries(values.copy(), np.arange(capacity, dtype=np.int32)), capacity)
    for step in range(60):
        if step % 25 == 24:
            capacity, values = capacity + 64, np.append(values, np.full(64, np.nan))
        changed = random.choice(capacity, 90, replace=False).astype(np.int32)
        values[changed] = random.choice([np.nan, *range(300)], len(changed))
        kept = changed[~np.isnan(values[changed])]
        postings = postings.replacing(changed, Entries(values[kept], kept), capacity)

        low, other = random.integers(0, 300, 2)
        for high in other, low, low + 2:
            found = np.unpackbits(postings.between(low, high), bitorder="little")
            assert (found == ((low <= values) & (values <= high))).all()
        wanted = random.choice(310, 20, replace=False).astype(float)
        assert (np.unpackbits(postings.among(wanted), bitorder="little") == np.isin(values, wanted)).all()
