import numpy as np

from rankq.shared.catalogue.postings import Postings


def test_ranges_stay_exact_through_changes_and_growth():
    random, capacity = np.random.default_rng(0), 6_400
    values = random.integers(0, 300, capacity).astype(float)
    postings = Postings.of(values.copy(), np.arange(capacity, dtype=np.int32), capacity)
    for step in range(60):
        if step % 25 == 24:
            capacity, values = capacity + 64, np.append(values, np.full(64, np.nan))
        changed = random.choice(capacity, 90, replace=False).astype(np.int32)
        values[changed] = random.choice([np.nan, *range(300)], len(changed))
        kept = changed[~np.isnan(values[changed])]
        postings = postings.replacing(changed, values[kept], kept, capacity)

        lows, highs = np.sort(random.choice(300, 6, replace=False)).reshape(3, 2).T.astype(float, order="C")
        found = np.unpackbits(postings.between(lows, highs), bitorder="little")
        assert (found == ((lows <= values[:, None]) & (values[:, None] <= highs)).any(axis=1)).all()
