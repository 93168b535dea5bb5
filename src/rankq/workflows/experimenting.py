"""Starting and ending an experiment."""

from rankq.shared.contract.errors import InvalidInput, NoRelease
from rankq.shared.store.keys import Store
from rankq.shared.store.releases import experiments, releases
from rankq.workflows import releasing


def start(store: Store, release_id: str, share: float) -> experiments.Experiment:
    """Serve a release to a share of the users, against the live one."""
    live = releases.live_id(store)
    if live is None:
        raise NoRelease(
            f"Model {store.model!r} has no live release to compare with. Run `rankq train` first."
        )
    releases.hold(store, [live, release_id])
    kind, live_kind = (releases.manifest(store, one).kind for one in (release_id, live))
    if kind != live_kind:
        raise InvalidInput(f"Release {release_id} was trained on {kind}, and the live one on {live_kind}.")
    return experiments.start(store, live, release_id, share)


def stop(store: Store) -> str | None:
    """Returns the release that all users now get."""
    if experiments.stop(store) is None:
        raise InvalidInput(f"Model {store.model!r} has no running experiment.")
    return releases.live_id(store)


def promote(store: Store) -> str:
    """Make the experiment's release live, and return its id."""
    experiment = experiments.last(store)
    if experiment is None or experiment.ending not in (None, "stopped"):
        raise InvalidInput(f"Model {store.model!r} has no running or stopped experiment to promote.")
    releasing.promote(store, experiment.treatment)
    experiments.stop(store, "promoted")
    return experiment.treatment
