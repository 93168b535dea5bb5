import numpy as np
import pytest

from rankq.demo import shop


@pytest.mark.parametrize(
    ("users", "items", "events"), [(1, 1, 1), (50, 7, 20), (3, 130, 5000), (900, 5001, 9000)]
)
def test_a_shop_has_the_size_asked_for_and_each_users_events_rise_in_time(users, items, events):
    made = shop.generate(users, items, events)
    assert len(made.user) == events
    assert len(set(made.user)) == users or events < users
    assert made.item.max() < items == len(made.item_columns()["title"])
    assert (np.diff(made.time)[np.diff(made.user) == 0] > 0).all()
    assert made.time.max() <= shop.END
    assert (made.shelf[made.companion] == made.shelf).all()


def test_the_planted_tastes_and_companions_are_in_the_events():
    made = shop.generate()
    liked = [made.likes(f"u{user}", f"i{item}") for user, item in zip(made.user, made.item, strict=True)]
    assert np.mean(liked) == pytest.approx(0.87, abs=0.02)
    assert np.mean(made.item[1:] == made.companion[made.item[:-1]]) == pytest.approx(shop.FOLLOWS, abs=0.04)
    assert set(made.type) == set(range(len(shop.TYPES)))


def test_the_same_seed_writes_the_same_files(tmp_path):
    def files(seed):
        return [path.read_text() for path in shop.generate(20, 30, 100, seed=seed).write(tmp_path)]

    assert files(1) == files(1) != files(2)
