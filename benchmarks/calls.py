"""Every client call and every command that needs no file, to find the worst gap on a data set."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from tempfile import TemporaryDirectory

from benchmarks.figures import Figure
from benchmarks.rig import Rig, in_turns, milliseconds
from rankq.shared.store.numbering import ITEMS


def measure(rig: Rig) -> Iterator[Figure]:
    yield from _client_calls(rig)
    yield from _commands(rig)


def _client_calls(rig: Rig) -> Iterator[Figure]:
    client, items = rig.client, ITEMS.names(rig.store)[:1_000]
    events = [{"item_id": item, "timestamp": time.time() - age} for age, item in enumerate(items)]
    # In this order, each call finds what the ones before it wrote.
    calls: dict[str, Callable[[str], object]] = {
        "recommend": client.recommend,
        "latest": client.latest,
        "recommend, n=1,000": partial(client.recommend, n=1_000),
        "recommend, 1,000 candidates": partial(client.recommend, candidates=items),
        "recommend, 1,000 inline events": partial(client.recommend, events=events),
        "enqueue, then result": lambda user: client.result(client.enqueue(user)),
        "similar": lambda user: client.similar(items[hash(user) % len(items)]),
        "explain": client.explain,
        "record": lambda user: client.record(f"visitor {user}", items[0]),
        "record_many, 1,000": lambda user: client.record_many(
            event | {"user_id": f"visitor {user}"} for event in events
        ),
        "put_items": lambda user: client.put_items([{"item_id": items[0], "note": user}]),
        "put_users": lambda user: client.put_users([{"user_id": f"member {user}", "plan": "free"}]),
        "merge_users": lambda user: client.merge_users(f"visitor {user}", f"member {user}"),
        "forget": lambda user: client.forget(f"member {user}"),
    }
    users = rig.users(21)

    def median(call: Callable[[str], object]) -> float:
        turns = iter(users)
        return in_turns(len(users), lambda: milliseconds(partial(call, next(turns))))[0]

    with rig.worker():
        taken = {name: median(call) for name, call in calls.items()}
    usual = taken.pop("recommend")
    yield from (Figure(name, own, usual, "ms", "recommend") for name, own in taken.items())


def _commands(rig: Rig) -> Iterator[Figure]:
    [user], start_up = rig.users(1), milliseconds(partial(rig.run, "--help")) / 1_000
    with TemporaryDirectory() as folder:
        commands = {
            "releases": [],
            "rules": [],
            "recommend": [user],
            "explain": [user],
            "metrics": [],
            "export": [folder],
            "recommend --all": ["--out", f"{folder}/lists.jsonl", "--request", '{"shown": false}'],
            "train --refresh": [],
        }
        for name, arguments in commands.items():
            seconds = milliseconds(partial(rig.run, *name.split(), *arguments)) / 1_000
            yield Figure(f"rankq {name}", seconds, start_up, "s", "rankq --help")
    with rig.worker():
        yield Figure(
            "rankq status", milliseconds(partial(rig.run, "status")) / 1_000, start_up, "s", "rankq --help"
        )
