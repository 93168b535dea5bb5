"""How often an experiment's verdict is wrong, and how many users a 10% lift takes, by simulation."""

from collections.abc import Iterator

import numpy as np

from rankq.shared.store.releases.experiments import Experiment
from rankq.trainer.online.breakdowns import USER
from rankq.trainer.online.verdict import judge


def first_winner(seed: int, lift: float, share: float, users: int, looks: int) -> tuple[str | None, int]:
    """Look again and again, and stop at the first winner. Returns it, and the users seen by then.

    Users join throughout and keep coming back, so their figures change between looks. They differ widely
    in activity and in their own click rate, whose mean is 3%. By the end one has seen 4 lists of ten.
    """
    random = np.random.default_rng(seed)
    experiment = Experiment(1, "old", "new", share, started=0)
    treated = random.random(users) < share
    rate = random.beta(1, 32.3, users) * (1 + lift * treated)
    activity = random.lognormal(0, 1, users) * 3.6 / looks
    rows = np.zeros(users, USER)
    rows["arm"] = 2 * experiment.number + treated
    before = 0
    for seen in np.linspace(users / looks, users, looks).astype(int).tolist():
        shown = 10 * (random.poisson(activity[:seen]) + (np.arange(seen) >= before))
        active = np.flatnonzero(shown)
        rows["impressions"][active] += shown[active]
        rows["clicks"][active] += random.binomial(shown[active], rate[active])
        if winner := judge(experiment, rows[:seen]).winner:
            return winner, seen
        before = seen
    return None, users


def describe() -> Iterator[str]:
    for share, users in (0.5, 60_000), (0.1, 160_000):
        equal = [first_winner(seed, 0, share, users // 8, 100)[0] for seed in range(400)]
        yield f"Share {share}, equal arms: a false winner in {400 - equal.count(None)} of 400 runs"
        lifted = [first_winner(seed, 0.1, share, users, 50) for seed in range(100)]
        needed = np.quantile([seen for _, seen in lifted], [0.5, 0.8], method="higher")
        found = sum(winner == "treatment" for winner, _ in lifted)
        yield f"Share {share}, a 10% lift: found in {found} of 100 runs within {users:,} users"
        yield f"  in half of the runs by {needed[0]:,} users, and in four of five by {needed[1]:,}"


if __name__ == "__main__":
    for line in describe():
        print(line)
