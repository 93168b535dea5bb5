import numpy as np
import pytest

from rankq.shared.contract.errors import InvalidInput
from rankq.shared.contract.pseudonym import pseudonym
from rankq.shared.store.releases import experiments

USERS = [f"u{number}" for number in range(10_000)]


def treated(experiment):
    return np.array([experiment.arm_of(user) == experiment.treatment for user in USERS])


def test_the_share_is_kept_and_the_worker_and_the_job_agree_on_every_user(store):
    experiment = experiments.start(store, "r1", "r2", 0.1)
    arms = treated(experiments.current(store))
    assert arms.mean() == pytest.approx(0.1, abs=0.01)
    assert (arms == experiment.treats(np.array([pseudonym(user) for user in USERS], np.uint64))).all()
    assert experiment.arm_of(None) == "r1"


def test_each_experiment_splits_the_users_afresh(store):
    first = experiments.start(store, "r1", "r2", 0.5)
    experiments.stop(store)
    second = experiments.start(store, "r1", "r2", 0.5)
    assert (treated(first) == treated(second)).mean() == pytest.approx(0.5, abs=0.02)


def test_one_experiment_runs_at_a_time_and_pins_its_releases_meanwhile(store):
    experiments.start(store, "r1", "r2", 0.5)
    with pytest.raises(InvalidInput, match="is running"):
        experiments.start(store, "r1", "r3", 0.5)
    assert experiments.pinned(store) == {"r1", "r2"}
    assert experiments.stop(store).ending == "stopped"
    assert (experiments.stop(store), experiments.current(store), experiments.pinned(store)) == (
        None,
        None,
        set(),
    )


@pytest.mark.parametrize("share", [0, 1, 10, -0.1, float("nan")])
def test_a_share_must_leave_users_in_both_arms(store, share):
    with pytest.raises(InvalidInput, match="share"):
        experiments.start(store, "r1", "r2", share)


def test_one_stored_before_arms_had_names_goes_on(store):
    stored = (
        '{"number":3,"control":"r1","treatment":"r2","share":0.5,"started":1.0,"ended":null,"ending":null}'
    )
    store.redis.set(experiments.key(store), stored)
    experiment = experiments.current(store)
    assert (experiment.releases, experiment.metric, experiment.placement) == (["r1", "r2"], "clicks", None)
    assert experiments.stop(store).number == 3


@pytest.mark.parametrize(
    ("arm", "placement", "counted"),
    [
        ("r2", None, {"r2", "r2+exported"}),
        ("live", "home", {"r1", "r2", "r2+exported"}),
        ("rules", None, {"r1+rules", "r1+rules+exported"}),
        ("popular", None, {"r1+popular"}),
        ("app", "home", {"app"}),
    ],
)
def test_an_arm_counts_its_own_lists(arm, placement, counted):
    made = ["r1", "r2", "r2+exported", "r1+rules", "r1+rules+exported", "r1+popular", "app"]
    experiment = experiments.Experiment(1, "r1", arm, 0.5, started=0, placement=placement)
    assert {label for label in made if experiment.counts(arm, label)} == counted
