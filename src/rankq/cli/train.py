"""`rankq train`: import, fit, evaluate and publish."""

import json
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rankq.cli import data
from rankq.cli.common import Model, err, open_store, printable
from rankq.cli.evaluation_tables import print_evaluation
from rankq.cli.releases import announce_live
from rankq.cli.schedule import Every, repeat
from rankq.shared.contract.errors import InvalidInput

if TYPE_CHECKING:
    from rankq.shared.contract.release import AnyRelease
    from rankq.shared.store.keys import Store
    from rankq.trainer.options import TrainOptions

Html = Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the evaluation as a page.")]


def train(
    events: data.Events = None,
    items: data.Items = None,
    users: data.Users = None,
    rows: Annotated[Path | None, typer.Option(metavar="FILE", help="Labelled query-document rows.")] = None,
    validation: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Held-out rows, to grade and gate by.")
    ] = None,
    model: Model = "default",
    objective: Annotated[
        str | None, typer.Option(help="listwise, pointwise, rank:pairwise, rank:ndcg or rank:map.")
    ] = None,
    compare: Annotated[bool, typer.Option("--compare", help="Print all objectives side by side.")] = False,
    param: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="An XGBoost parameter.")
    ] = None,
    rounds: Annotated[int | None, typer.Option(help="The most boosting rounds.")] = None,
    grades: Annotated[
        list[str] | None, typer.Option(metavar="TYPE=GRADE,...", help="0 is a dislike.")
    ] = None,
    seed: Annotated[int, typer.Option(help="The same data and seed give the same model.")] = 0,
    refresh: Annotated[
        bool, typer.Option("--refresh", help="Rebuild the tables, and keep the ranker.")
    ] = False,
    force: Annotated[bool, typer.Option("--force", help="Go live whatever the gate says.")] = False,
    every: Every = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Fit on this Dask cluster.")
    ] = None,
    html: Html = None,
    categories: Annotated[
        str, typer.Option(metavar="NAME,...", help="Columns of --rows to read as categories.")
    ] = "",
    columns: data.Columns = None,
    header: data.Header = None,
    delimiter: data.Delimiter = None,
    encoding: data.Encoding = None,
    time_format: data.TimeFormat = None,
    decimal: data.Decimal = None,
) -> None:
    """Train and publish a release. It imports any files, then learns from the stored events or --rows."""
    from rankq.shared.store import connection, models
    from rankq.shared.store.releases import releases
    from rankq.trainer.learning.parameters import check_parameters
    from rankq.trainer.options import TrainOptions

    options = TrainOptions.checked(
        {
            "seed": seed,
            "objective": objective,
            "compare": compare,
            "parameters": dict(_setting("--param", text) for text in param or []),
            "rounds": rounds,
            "grades": dict(_setting("--grades", part) for text in grades or [] for part in text.split(",")),
            "refresh": refresh,
            "force": force,
            "scheduler": scheduler,
        }
    )
    faults = {
        "--validation and --categories go with --rows.": (validation or categories) and not rows,
        "--rows cannot go with --events, --items or --users.": rows and (events or items or users),
        "--rows cannot go with --refresh or --grades, which are for events.": rows and (refresh or grades),
        "--refresh keeps the ranker, so it takes no --objective, --compare, --param, --rounds, --grades "
        "or --scheduler.": refresh and (objective or compare or param or rounds or grades or scheduler),
        "--force cannot go with --every: it would switch the gate off for good, and undo rollbacks.": force
        and every,
        "--param objective sets the loss of --objective pointwise. Give that, or --objective alone.": (
            "objective" in options.parameters and objective != "pointwise"
        ),
        f"There is no folder for {html}.": html and not html.parent.is_dir(),
    }
    if fault := next((message for message, found in faults.items() if found), None):
        raise InvalidInput(fault)
    check_parameters(options.parameters)
    reading = data.read_options(columns, header, delimiter, encoding, time_format, decimal)
    connection.connect(model=model)  # a wrong URL or model name is not worth repeating

    def run() -> None:
        if scheduler:  # the cluster is first needed minutes from now
            from rankq.trainer.learning import cluster

            cluster.connect(scheduler).close()
        store, report = open_store(model), Progress()
        models.check_format(store)
        if rows:
            from rankq.trainer.rows import training as from_rows

            named = [name.strip() for name in categories.split(",") if name.strip()]
            files = from_rows.Files(rows, validation, reading, named)
            _publish(store, *from_rows.train(store, files, options, report), options, html)
        else:
            from rankq.trainer.events import training as from_events

            data.run_import(store, events, items, users, reading)
            refreshed = releases.live_id(store) if refresh else None
            release, objection = from_events.train(store, options, report)
            _publish(store, release, objection, options, html, refreshed)

    repeat(every, run)


class Progress:
    def __init__(self) -> None:
        self._started = time.monotonic()

    def __call__(self, line: str) -> None:
        err.print(f"[{time.monotonic() - self._started:5.1f}s] {printable(line)}", soft_wrap=True)


def write_page(html: Path | None, evaluation: dict[str, Any], title: str) -> None:
    if html:
        from rankq.trainer.evaluation.results import Evaluation
        from rankq.trainer.reports.html import write_offline

        write_offline(html, Evaluation.model_validate(evaluation), title)


def _publish(
    store: "Store",
    release: "AnyRelease",
    objection: str | None,
    options: "TrainOptions",
    html: Path | None,
    refreshed: str | None = None,
) -> None:
    from rankq.trainer.evaluation import gate
    from rankq.trainer.evaluation.results import Evaluation

    print_evaluation(Evaluation.model_validate(release.evaluation))
    try:
        stored = gate.publish(store, release, objection, options.force, only_over=refreshed)
        if objection:
            err.print(f"--force overrode the gate: {printable(objection)}", soft_wrap=True)
        announce_live(store, stored.id)
    finally:  # the page matters most when the release was refused
        notes = release.evaluation["notes"] + ([f"The gate objected: {objection}"] if objection else [])
        write_page(html, release.evaluation | {"notes": notes}, f"Training of {store.model}")


def _setting(option: str, text: str) -> tuple[str, Any]:
    name, equals, value = (part.strip() for part in text.partition("="))
    if not equals or not value:
        raise InvalidInput(f"{option} takes NAME=VALUE, not {text!r}.")
    try:
        parsed = json.loads(value)
    except ValueError:
        return name, value
    # XGBoost reads its lists, such as interaction_constraints, from text.
    return name, parsed if isinstance(parsed, int | float) else value
