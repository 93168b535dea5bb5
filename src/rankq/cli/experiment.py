"""`rankq experiment`: compare a release with the live one on real users."""

from typing import Annotated

import typer

from rankq.cli.common import Json, Model, open_store, out
from rankq.cli.metrics import print_verdict

app = typer.Typer(no_args_is_help=True, help="Compare a release with the live one on real users.")


@app.command()
def start(
    release: Annotated[str, typer.Argument(help="The release to try: see `rankq releases`.")],
    share: Annotated[float, typer.Option(help="The share of users who get it.")] = 0.1,
    model: Model = "default",
) -> None:
    """Serve a release to a share of the users."""
    from rankq.workflows import experimenting

    live = experimenting.start(open_store(model), release, share).control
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
    from rankq.workflows import experimenting

    live = experimenting.stop(open_store(model))
    out.print(f"The experiment is over, and all users get {live}.", soft_wrap=True)


@app.command()
def promote(model: Model = "default") -> None:
    """Make the experiment's release live for all users."""
    from rankq.workflows import experimenting

    live = experimenting.promote(open_store(model))
    out.print(f"The experiment is over, and all users get {live}.", soft_wrap=True)
