"""Each contract test fails for a signal that breaks it, and passes for a sound one."""

import numpy as np
import pytest

from rankq.plugins import PluginError
from rankq.testing import ChannelContract, SignalContract
from tests.support.plugins import Sound, variant


def emptying_the_data(cls, data):
    data.pairs.times.fill(0)
    return Sound.build(data)


def keeping_a_table_in_the_class(cls, data):
    cls.users = data.users
    return Sound.build(data)


def extending_in_place(self, first, fields):
    self.arrays["fans"] += 1
    return self


def recalling_into_the_memo(self, queries):
    queries.memo["sound"] = 1
    return Sound.recall(self, queries)


def scoring(values, **others):
    def score(self, queries, candidates, out):
        out[0] = values(self, queries, candidates)

    return variant(score=score, **others)


def building(**arrays):
    return variant(build=lambda cls, data: Sound.build(data) | {k: make(data) for k, make in arrays.items()})


def recalling(item):
    return variant(recall=lambda self, queries: np.full((len(queries), 1), item))


BREAKERS = {
    "it_is_declared_as_rankq_needs": [variant(name="pin"), variant(features=("a", "a"))],
    "a_release_can_hold_its_arrays": [building(x=lambda data: [1]), variant(build=lambda cls, data: None)],
    "the_same_data_gives_the_same_arrays": [building(x=lambda data: np.random.default_rng().random(3))],
    "building_leaves_the_data_as_it_was": [variant(build=emptying_the_data)],
    "it_answers_or_stands_aside_on_a_log_of_one_event": [building(x=lambda data: data.fans[[5]])],
    "its_arrays_are_all_that_it_needs": [
        scoring(lambda self, *_: self.users, build=keeping_a_table_in_the_class)
    ],
    "it_gives_features_and_none_is_infinite": [scoring(lambda *_: 0), scoring(lambda *_: np.inf)],
    "an_answer_does_not_depend_on_its_batch": [
        scoring(lambda self, queries, _: len(queries)),
        variant(recall=lambda self, queries: Sound.recall(self, queries)[:, : len(queries)]),
    ],
    "answering_leaves_the_queries_and_candidates_as_they_were": [
        scoring(lambda self, _, candidates: candidates.item.sort()),
        variant(recall=lambda self, queries: queries.eligible.fill(255)),
    ],
    "it_scores_items_that_are_newer_than_its_arrays": [
        scoring(lambda self, _, candidates: self.arrays["order"][candidates.item])
    ],
    "new_items_leave_the_released_signal_as_it_was": [variant(with_new_items=extending_in_place)],
    "it_recalls_something": [recalling(-1)],
    "it_recalls_only_what_is_eligible": [recalling(0), recalling(10**6), recalling(-2), recalling(-1.0)],
    "it_scores_the_same_whether_or_not_it_has_recalled": [
        scoring(lambda self, queries, _: len(queries.memo), recall=recalling_into_the_memo)
    ],
}


class TestSound(ChannelContract):
    signal = Sound


@pytest.mark.parametrize("check", [name for name in dir(ChannelContract) if name.startswith("test_")])
def test_each_check_fails_for_a_signal_that_breaks_it(check):
    contract = TestSound()
    for contract.signal in BREAKERS[check.removeprefix("test_")]:
        with pytest.raises((AssertionError, PluginError, IndexError)):
            getattr(contract, check)()


def test_a_channel_cannot_pass_as_a_mere_feature():
    with pytest.raises(AssertionError, match="ChannelContract"):
        type("Test", (SignalContract,), {"signal": Sound})().test_it_is_declared_as_rankq_needs()


def test_an_author_can_give_other_data():
    class Coloured(SignalContract):
        signal = building(red=lambda data: np.array([fields["red"] for fields in data.item_fields]))

        @classmethod
        def items(cls):
            return [fields | {"red": 1} for fields in super().items()]

    Coloured().test_a_release_can_hold_its_arrays()
