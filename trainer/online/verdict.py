"""Which arm of an experiment wins, by an interval that holds however often someone looks."""

import math
from typing import Literal

import numpy as np
from pydantic import BaseModel

from rankq.shared.numeric.arrays import Array
from rankq.shared.store.releases.experiments import Experiment
from rankq.trainer.online.breakdowns import USER_SUMS

Users = dict[str, Array]  # each of USER_SUMS, by user

ALPHA = 0.05
TUNED_LIFT = 0.1  # the interval is narrowest at about the size of sample that can show this lift
SPLIT_ALPHA = 0.001
# The interval leans on the normal approximation, which needs this much in each arm.
LEAST_USERS = 100
LEAST_EXPECTED_CLICKERS = 10


class Arm(BaseModel):
    release: str
    users: int
    impressions: int
    clicks: int
    ctr: float
    conversions: int
    value: float


class Verdict(BaseModel):
    experiment: Experiment
    control: Arm
    treatment: Arm
    difference: float  # the treatment's click rate less the control's
    interval: tuple[float, float] | None  # of the difference; none while there are too few users
    split_is_off: bool
    winner: Literal["control", "treatment"] | None
    words: str


def judge(experiment: Experiment, users: Array) -> Verdict:
    """`users` has a `breakdowns.USER` row for each user."""
    assigned = [users["arm"] == 2 * experiment.number + treated for treated in (0, 1)]
    members = (np.flatnonzero(arm & (users["impressions"] > 0)) for arm in assigned)
    groups = [{name: users[name][rows] for name in USER_SUMS} for rows in members]
    control, treatment = _arm(experiment.control, groups[0]), _arm(experiment.treatment, groups[1])
    difference = treatment.ctr - control.ctr
    margin = _margin(*groups)
    interval = None if margin is None else (difference - margin, difference + margin)
    split_is_off = _split_is_off(int(assigned[0].sum()), int(assigned[1].sum()), experiment.share)
    decided = margin is not None and abs(difference) > margin and not split_is_off
    verdict = Verdict(
        experiment=experiment,
        control=control,
        treatment=treatment,
        difference=difference,
        interval=interval,
        split_is_off=split_is_off,
        winner=("treatment" if difference > 0 else "control") if decided else None,
        words="",
    )
    return verdict.model_copy(update={"words": _in_words(verdict)})


def _arm(release: str, users: Users) -> Arm:
    sums = {name: users[name].sum() for name in USER_SUMS}
    return Arm(release=release, users=_count(users), ctr=_rate(users), **sums)


def _count(users: Users) -> int:
    return len(users["clicks"])


def _rate(users: Users) -> float:
    return float(users["clicks"].sum() / max(users["impressions"].sum(), 1))


def _margin(control: Users, treatment: Users) -> float | None:
    """Half the width of Robbins's normal-mixture confidence sequence."""
    everyone = {name: np.append(control[name], treatment[name]) for name in ("impressions", "clicks")}
    smaller = min(_count(control), _count(treatment))
    if smaller < LEAST_USERS or smaller * np.mean(everyone["clicks"] > 0) < LEAST_EXPECTED_CLICKERS:
        return None
    # An arm that happens to have few clicks also seems to vary little, so the pooled variance is a floor.
    pooled = _variance_of_rate(everyone) * _count(everyone)
    variance = sum(max(_variance_of_rate(arm), pooled / _count(arm)) for arm in (control, treatment))
    mixed = variance + (TUNED_LIFT * _rate(everyone)) ** 2
    if variance == 0:
        return None
    return math.sqrt(variance * mixed / (mixed - variance) * math.log(mixed / variance / ALPHA**2))


def _variance_of_rate(users: Users) -> float:
    """By the delta method, with the user as the unit: one user's clicks are not independent."""
    residuals = users["clicks"] - _rate(users) * users["impressions"]
    return float(np.square(residuals).sum() / max(users["impressions"].sum(), 1) ** 2)


def _split_is_off(control: int, treatment: int, share: float) -> bool:
    """A beta-binomial likelihood ratio, which also holds under repeated looks."""
    any_share = math.lgamma(control + 1) + math.lgamma(treatment + 1) - math.lgamma(control + treatment + 2)
    this_share = treatment * math.log(share) + control * math.log1p(-share)
    return any_share - this_share > -math.log(SPLIT_ALPHA)


def _in_words(verdict: Verdict) -> str:
    control, treatment = verdict.control, verdict.treatment
    users = control.users + treatment.users
    if verdict.split_is_off:
        return (
            f"The split is off, so the arms cannot be compared: {treatment.users:,} of {users:,} "
            f"users got {treatment.release}, where {verdict.experiment.share:.1%} should have. "
            "Look for failed jobs in one arm, and for lists that were computed ahead before the start."
        )
    if verdict.interval is None:
        return f"Too early to tell: {users:,} users and {control.clicks + treatment.clicks:,} clicks so far."
    low, high = (100 * bound for bound in verdict.interval)
    facts = (
        f"{treatment.release} has a click rate of {treatment.ctr:.2%} against {control.ctr:.2%} for "
        f"{control.release}. Over {users:,} users, the difference lies "
        f"between {low:+.2f} and {high:+.2f} points."
    )
    lead = {"treatment": "The new release wins", "control": "The new release loses", None: "No winner yet"}
    return f"{lead[verdict.winner]}: {facts}"
