"""A model's experiment: two arms, and which of them each user gets."""

from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

import orjson

from rankq.shared.contract.errors import InvalidInput
from rankq.shared.contract.pseudonym import pseudonym
from rankq.shared.store.keys import Store
from rankq.shared.store.releases import labels
from rankq.shared.store.releases.labels import APP, LIVE, NAMED_ARMS, POPULAR, RULES

Metric = Literal["clicks", "conversions", "revenue"]

_WORD = 2**64 - 1


@dataclass(frozen=True)
class Experiment:
    number: int  # it salts the split, so that no two experiments share one
    control: str  # each arm is a release's id, or one of `labels.NAMED_ARMS`
    treatment: str
    share: float  # of users who get the treatment
    started: float
    ended: float | None = None
    ending: str | None = None  # "stopped", "promoted" or "rolled back"
    metric: Metric = "clicks"
    placement: str | None = None  # None is all of them
    rules: dict[str, Any] | None = None  # of the arm RULES

    def treats(self, user: Any) -> Any:
        """Whether a pseudonym, or each of a uint64 array of them, gets the treatment (by SplitMix64)."""
        mixed = (user + (self.number * 0x9E3779B97F4A7C15 & _WORD)) & _WORD
        mixed = (mixed ^ mixed >> 30) * 0xBF58476D1CE4E5B9 & _WORD
        mixed = (mixed ^ mixed >> 27) * 0x94D049BB133111EB & _WORD
        return (mixed ^ mixed >> 31) >> 11 < self.share * 2**53

    def arm_of(self, user_id: str | None) -> str:
        """A visitor with no id gets the control, and is left out of the comparison."""
        return self.treatment if user_id is not None and self.treats(pseudonym(user_id)) else self.control

    def covers(self, placement: str | None) -> bool:
        return self.placement in (None, placement)

    def counts(self, arm: str, label: str) -> bool:
        """Whether a list with this label is one that the users of this arm should get."""
        if self.placement is None and APP in (self.control, self.treatment):
            return True  # only the app knows which shelves it replaces, and the rest must count in both arms
        release, change, _ = labels.parse(label)
        if arm in (RULES, POPULAR):
            return change == arm
        return not change and (release != APP if arm == LIVE else release == arm)

    @property
    def releases(self) -> list[str]:
        """Those that its arms are fixed to."""
        return [arm for arm in (self.control, self.treatment) if arm not in NAMED_ARMS]


def key(store: Store) -> str:
    return store.key("experiment")


def last(store: Store) -> Experiment | None:
    """The running experiment, or else the one that ended last."""
    return _decode(store.redis.get(key(store)))


def current(store: Store) -> Experiment | None:
    experiment = last(store)
    return experiment if experiment and experiment.ended is None else None


def pinned(store: Store) -> set[str]:
    """The releases that pruning must spare."""
    experiment = current(store)
    return set(experiment.releases) if experiment else set()


def start(
    store: Store,
    control: str,
    treatment: str,
    share: float,
    metric: Metric = "clicks",
    placement: str | None = None,
    rules: dict[str, Any] | None = None,
) -> Experiment:
    if not 0 < share < 1:
        raise InvalidInput(f"The share must lie between 0 and 1, such as 0.1, and is {share:g}.")

    def begin(pipe: Any) -> Experiment:
        before = _decode(pipe.get(key(store)))
        if before and before.ended is None:
            raise InvalidInput("An experiment is running. End it with `rankq experiment stop` or `promote`.")
        number = before.number + 1 if before else 1
        experiment = Experiment(
            number, control, treatment, share, _now(pipe), metric=metric, placement=placement, rules=rules
        )
        return _write(store, pipe, experiment)

    started: Experiment = store.redis.transaction(begin, key(store), value_from_callable=True)
    return started


def stop(store: Store, ending: str = "stopped") -> Experiment | None:
    """End the running experiment, if there is one, and return it. A stopped one can still be promoted."""

    def end(pipe: Any) -> Experiment | None:
        running = _decode(pipe.get(key(store)))
        if running is None or (running.ended and (running.ending, ending) != ("stopped", "promoted")):
            return None
        return _write(store, pipe, replace(running, ended=running.ended or _now(pipe), ending=ending))

    ended: Experiment | None = store.redis.transaction(end, key(store), value_from_callable=True)
    return ended


def _decode(stored: bytes | None) -> Experiment | None:
    return Experiment(**orjson.loads(stored)) if stored else None


def _write(store: Store, pipe: Any, experiment: Experiment) -> Experiment:
    pipe.multi()
    pipe.set(key(store), orjson.dumps(asdict(experiment)))
    return experiment


def _now(pipe: Any) -> float:
    """Redis's clock in whole milliseconds, as the log has it."""
    seconds, micros = pipe.time()
    return float((seconds * 1000 + micros // 1000) / 1000)
