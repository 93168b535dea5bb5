from concurrent.futures import ThreadPoolExecutor

from rankq.shared.messages.records import User
from rankq.shared.store import erasure, events, histories, log, users
from tests.stored import events_of, everything, record

GONE = "someone@example.org"


def fill(store, user):
    record(store, *((user, f"i{n % 7}", n) for n in range(1, 1_600)))
    record(store, (user, "a", 2_000, {"event_id": f"{user}/1", "request_id": "r"}))
    users.put(store, [User(user_id=user, country="NZ")])


def test_a_forgotten_id_is_in_no_key_and_no_value_of_any_model(store):
    log.append(store, "served", [log.served_entry("r", GONE, "release", [])])
    for model in store, store.of("other"):
        fill(model, GONE)
        record(model, ("stays", "a", 1))
    assert GONE in repr(everything(store.redis))
    erasure.forget(store, GONE)
    assert GONE not in repr(everything(store.redis))
    assert list(events_of(store.of("other"))) == [("stays", "a", 1, "", None)]


def test_later_writes_do_not_bring_a_forgotten_user_back(store):
    erasure.forget(store, GONE)
    fill(store, GONE)
    record(store, ("visitor", "a", 1))
    erasure.merge_users(store, "visitor", GONE)
    assert GONE not in repr(everything(store.redis))
    assert events.read_histories(store, [GONE])[0][0].forgotten


def test_merging_moves_the_whole_history_and_is_safe_to_repeat(store):
    fill(store, "visitor")
    record(store, ("user", "i1", 1), ("user", "own", 5), ("user", "a", 2_000, {"event_id": "own"}))
    users.put(store, [User(user_id="user", age=30), User(user_id="visitor", age=99)])
    erasure.merge_users(store, "visitor", "user")
    merged = everything(store.redis)

    assert {user for user, *_ in events_of(store)} == {"user"}
    assert events_of(store).total() == 1_600 + 2  # the two had one event in common
    assert users.read_all(store) == {"user": {"age": 30, "country": "NZ"}}
    assert {ids for _, ids in histories.read_references(store, "user")} == {("own", None), ("visitor/1", "r")}
    assert not [key for key in merged if b"visitor" in key]
    erasure.merge_users(store, "visitor", "user")
    erasure.merge_users(store, "user", "user")
    assert everything(store.redis) == merged


def test_events_recorded_during_merges_are_neither_lost_nor_doubled(real_store):
    def write(user):
        for n in range(1, 80):
            record(real_store, (user, user, n))

    with ThreadPoolExecutor(2) as pool:
        writers = [pool.submit(write, user) for user in ("visitor", "user")]
        while not all(writer.done() for writer in writers):
            erasure.merge_users(real_store, "visitor", "user")
    erasure.merge_users(real_store, "visitor", "user")
    assert events_of(real_store) == {
        ("user", i, n, "", None): 1 for i in ("visitor", "user") for n in range(1, 80)
    }
