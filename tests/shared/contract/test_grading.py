import numpy as np
import pytest

from rankq.shared.contract.errors import InvalidInput
from rankq.trainer.events.training import read_log
from tests.support.event_logs import START, Asker, log_of, stock


def grades(kinds_and_values, **own):
    rows = [("u", f"i{n}", START + n, kind, value) for n, (kind, value) in enumerate(kinds_and_values)]
    return read_log(stock(rows), own).grade.tolist()


def test_a_purchase_outranks_a_cart_which_outranks_a_view():
    view, cart, purchase, unknown = grades(
        [("view", None), ("Add to cart", None), ("purchase", 1), ("poke", None)]
    )
    assert 0 < view == unknown < cart < purchase


@pytest.mark.parametrize(("low", "middle", "top"), [(1, 3, 5), (2, 7, 10), (0, 60, 100)])
def test_a_low_rating_is_not_a_like_on_any_scale(low, middle, top):
    found = grades([("rating", low), ("rating", middle), ("rating", top), ("rating", top)])
    assert 0 == found[0] < found[1] < found[2]


def test_one_star_is_not_a_like_even_in_a_log_of_mostly_views():
    assert grades([("view", None)] * 5 + [("rating", 1)])[-1] == 0


def test_a_return_and_a_negative_quantity_are_not_likes():
    assert grades([("purchase", 1), ("purchase", -1), ("return", 2)]) == [4, 0, 0]


def test_the_user_can_set_the_grades():
    assert grades([("view", None), ("purchase", 1)], view=3, purchase=0.5) == [3, 0.5]


@pytest.mark.parametrize(("own", "cause"), [({"veiw": 1}, "'veiw'"), ({"view": -1}, "from 0 to")])
def test_a_wrong_grade_is_refused(own, cause):
    with pytest.raises(InvalidInput, match=cause):
        grades([("view", None)], **own)


def test_a_dislike_makes_no_item_hot_and_takes_back_the_purchase():
    rows = [(f"u{n}", "hated", START + n, "rating", 1) for n in range(20)]
    rows += [
        (f"u{n}", "sent back", START + n + day, kind)
        for n in range(20)
        for day, kind in ((0, "purchase"), (99, "return"))
    ]
    rows += [(f"u{n}", "liked", START, "rating", 5) for n in range(3)]
    asker = Asker(log_of(rows))
    assert [asker.feature("hot: ever", [], item) for item in ("liked", "hated", "sent back")] == [1, 0, 0]


def test_rates_by_type_and_attributes_are_features():
    rows = [(f"u{n}", item, START + n, "view") for n in range(20) for item in ("seller", "dud")]
    rows += [(f"u{n}", "seller", START + 99, "purchase") for n in range(10)]
    items = [{"item_id": "seller", "price": 5}, {"item_id": "dud", "price": 80}]
    asker = Asker(log_of(rows, items, [{"user_id": f"u{n}", "age": 20 + n} for n in range(20)]))
    assert asker.feature("item: users with purchase", [], "seller") > 5 * asker.feature(
        "item: users with purchase", [], "dud"
    )
    assert asker.feature("trait: price against taste", ["seller"], "dud") == 75
    assert asker.feature("user attribute: age", [], "dud", attributes={"age": 33}) == 33
    assert np.isnan(asker.feature("user attribute: age", [], "dud"))
