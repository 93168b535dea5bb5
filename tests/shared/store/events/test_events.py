import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from rankq.shared.contract.errors import InvalidInput
from rankq.shared.contract.history import EVENT, SEEN, TYPE_BITS, WINDOW, History
from rankq.shared.contract.messages.records import User
from rankq.shared.store.events import events, histories, users
from rankq.shared.store.metrics import log
from tests.support.store_contents import catalogue_of, events_of, everything, record


def test_an_event_without_a_time_happens_now(store):
    before = time.time()
    record(store, ("u", "a"))
    ((_, _, at, _, _),) = events_of(store)
    assert before <= at <= time.time()


def test_events_that_differ_in_one_field_are_all_kept_and_equal_ones_once(store):
    rows = [("u", "a", 5), ("v", "a", 5), ("u", "b", 5), ("u", "a", 6)]
    rows += [("u", "a", 5, {"type": "view"}), ("u", "a", 5, {"value": 0.0}), ("u", "a", 5, {"value": 1})]
    assert record(store, *rows, *rows) == 7
    before = everything(store.redis)
    assert record(store, *rows, ("u", "a", 5, {"value": -0.0})) == 0
    assert everything(store.redis) == before


def test_an_event_id_alone_decides_what_is_a_duplicate(store):
    assert record(store, ("u", "a", 5, {"event_id": "1"}), ("u", "a", 5, {"event_id": "2"})) == 2
    assert record(store, ("v", "b", 9, {"event_id": "1"}), ("u", "a", 5)) == 0
    assert record(store, ("v", "b", 9, {"event_id": "3"}), ("w", "c", 1, {"event_id": "3"})) == 1
    assert events_of(store) == {("u", "a", 5, "", None): 2, ("v", "b", 9, "", None): 1}


@pytest.mark.parametrize("seed", range(2))
def test_a_long_history_loses_nothing_in_whatever_order_it_arrives(store, seed):
    chance, expected = random.Random(seed), set()
    for _ in range(12):
        rows = [
            ("u", f"i{chance.randrange(8)}", chance.randrange(1, 900)) for _ in range(chance.randrange(900))
        ]
        assert record(store, *rows) == len(set(rows) - expected)
        expected |= set(rows)
    assert events_of(store) == Counter((*row, "", None) for row in expected)

    ((_, _, whole),) = events.scan(store)
    (history,), _ = events.read_histories(store, ["u"])
    newest = np.frombuffer(history.events, EVENT)
    assert WINDOW < len(newest) <= histories.MOST_KEPT < len(whole)
    assert (np.diff(whole["time"]) >= 0).all()
    assert newest[-WINDOW:].tobytes() == whole[-WINDOW:].tobytes()


def test_an_item_stays_seen_after_its_event_is_archived(store):
    record(store, ("u", "first", 1, {"type": "buy"}), *(("u", "later", n) for n in range(2, 3_000)))
    (history,), _ = events.read_histories(store, ["u"])
    known = catalogue_of(store)
    assert known.ids.index("first") << TYPE_BITS | known.types.index("buy") in np.frombuffer(
        history.older_seen, SEEN
    )


def test_histories_come_with_attributes_and_the_version_that_covers_them(store):
    record(store, ("u", "a", 1))
    users.put(store, [User(user_id="u", country="NZ")])
    (known, unknown), version = events.read_histories(store, ["u", "nobody"])
    assert (len(known.events), known.attributes, unknown) == (EVENT.itemsize, {"country": "NZ"}, History())
    assert version == catalogue_of(store).version
    record(store, ("u", "b", 2))
    assert events.read_histories(store, [])[1] > version


def test_writers_that_race_for_one_user_store_each_event_once(real_store):
    def write(thread):
        own = sum(record(real_store, ("u", f"i{thread}", n + 1)) for n in range(40))
        return own + sum(record(real_store, (f"v{thread}", "a", 1, {"event_id": n})) for n in range(20))

    record(real_store, *(("u", "old", n) for n in range(100, 1_450)))  # so that the race crosses an archiving
    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(write, range(4))) == 4 * 40 + 20
    assert events_of(real_store).total() == 1_350 + 4 * 40 + 20


def test_events_are_logged_as_outcomes_once_something_was_served(store):
    record(store, ("u", "a", 1))
    assert not store.redis.exists(log.outcomes_key(store))
    log.append(store, "served", [log.served_entry("r", "u", "release", [])])
    record(store, ("u", "a", 1), ("u", "a", 2))
    record(store, ("u", "a", 2, {"request_id": "r"}))
    assert store.redis.xlen(log.outcomes_key(store)) == 2


def test_too_many_types_are_refused_and_nothing_is_stored(store):
    with pytest.raises(InvalidInput, match="255 event types"):
        record(store, *(("u", "a", 1, {"type": f"t{n}"}) for n in range(256)))
    assert not events_of(store)
