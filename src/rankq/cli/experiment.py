"""`rankq experiment`: compare a release with the live one on real users."""

from typing import Annotated

import typer

from rankq.cli.common import Json, Model, open_store, out
from rankq.cli.metrics import print_verdict
from rankq.shared.contract.errors import InvalidInput, NoRelease

app = typer.Typer(no_args_is_help=True, help="Compare a release with the live one on real users.")


@app.command()
def start(
    release: Annotated[str, typer.Argument(help="The release to try: see `rankq releases`.")],
    share: Annotated[float, typer.Option(help="The share of users who get it.")] = 0.1,
    model: Model = "default",
) -> None:
    """Serve a release to a share of the users."""
    from rankq.shared.store.releases import experiments, releases

    store = open_store(model)
    live = releases.live_id(store)
    if live is None:
        raise NoRelease(f"Model {model!r} has no live release to compare with. Run `rankq train` first.")
    releases.hold(store, [live, release])
    kind, live_kind = (releases.manifest(store, one).kind for one in (release, live))
    if kind != live_kind:
        raise InvalidInput(f"Release {release} was trained on {kind}, and the live one on {live_kind}.")
    experiments.start(store, live, release, share)
    out.print(f"{100 * share:g}% of users now get {release}, and the rest stay on {live}.", soft_wrap=True)


@app.command()
def status(model: Model = "default", as_json: Json = False) -> None:
    """Count the log, and say which release wins. Look as often as you like."""
    from rankq.shared.store.metrics.ledger import consistently
    from rankq.trainer.online import summary
    from rankq.trainer.online.job import MetricsJob

    store = open_store(model)
    MetricsJob(store).run()
    verdict = consistently(store, summary.verdict)
    if as_json:
        print(verdict.model_dump_json() if verdict else "null")
    elif verdict:
        print_verdict(verdict)
    else:
        out.print(
            "No experiment has been run. Begin one with `rankq experiment start RELEASE`.", soft_wrap=True
        )


@app.command()
def stop(model: Model = "default") -> None:
    """Return all users to the live release."""
    from rankq.shared.store.releases import experiments, releases

    store = open_store(model)
    if experiments.stop(store) is None:
        raise InvalidInput(f"Model {model!r} has no running experiment.")
    out.print(f"The experiment is over, and all users get {releases.live_id(store)}.", soft_wrap=True)


@app.command()
def promote(model: Model = "default") -> None:
    """Make the experiment's release live for all users."""
    from rankq.shared.store.releases import experiments, releases

    store = open_store(model)
    experiment = experiments.last(store)
    if experiment is None or experiment.ending not in (None, "stopped"):
        raise InvalidInput(f"Model {model!r} has no running or stopped experiment to promote.")
    releases.make_live(store, experiment.treatment, force=True)
    experiments.stop(store, "promoted")
    out.print(f"The experiment is over, and all users get {experiment.treatment}.", soft_wrap=True)
