import json
import sys
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rankq.cli.common import Json, Model, err, is_csv, open_store, out, printable
from rankq.shared.contract.errors import InvalidInput, RankqError

if TYPE_CHECKING:
    from rankq.shared.contract.messages.requests import Request
    from rankq.shared.store.keys import Store

_BATCH = 128


def recommend(
    user: Annotated[str | None, typer.Argument(help="A user's id.")] = None,
    n: Annotated[int, typer.Option("-n", help="How many items.")] = 10,
    as_json: Json = False,
    requests: Annotated[
        Path | None, typer.Option(help="Answer a file of JSON requests, one a line, in order.")
    ] = None,
    everyone: Annotated[bool, typer.Option("--all", help="Compute and store every user's list.")] = False,
    target: Annotated[
        Path | None, typer.Option("--out", help="Write JSON lines to this file, or rows to a .csv.")
    ] = None,
    model: Model = "default",
) -> None:
    """Look up recommendations, with no worker and nothing logged."""
    if (user is not None) + (requests is not None) + everyone != 1:
        raise InvalidInput("Give one of a USER, --requests FILE and --all.")
    if target:
        _check_target(target, requests)
    store = open_store(model)
    if user is not None and not (as_json or target):
        _print_table(store, user, n)
        return
    if everyone:
        batches = _all_lists(store, n, quiet=not (target or as_json) and out.is_terminal)
    else:
        defaults = {"model": model, "n": n}
        batches = _look_up(store, _read(requests, defaults) if requests else [_one(user, defaults)])
    _write(chain.from_iterable(batches), target)


def _check_target(target: Path, requests: Path | None) -> None:
    if target.is_dir() or not target.parent.is_dir():
        raise InvalidInput(f"Cannot write {target}. Give --out a file in a folder that exists.")
    if requests and target.is_file() and target.samefile(requests):
        raise InvalidInput(f"--out would replace the requests in {requests}. Name another file.")
    if target.suffix.lower() in (".gz", ".parquet", ".tsv", ".xlsx") and not is_csv(target):
        raise InvalidInput(f"Cannot write {target}. --out writes JSON lines, .csv or .csv.gz.")


def _write(results: Iterator[bytes], target: Path | None) -> None:
    from rankq.trainer.io.writing import replacing, write_csv

    lines = (result + b"\n" for result in results)
    if target is None:
        sys.stdout.buffer.writelines(lines)
    elif is_csv(target):
        rows = (
            (result["user_id"], place, item["item_id"], item["score"], result["request_id"])
            for result in map(json.loads, results)
            for place, item in enumerate(result["items"], 1)
        )
        write_csv(target, ("user_id", "position", "item_id", "score", "request_id"), rows)
    else:
        with replacing(target) as path, path.open("wb") as file:
            file.writelines(lines)


def _one(user: str | None, defaults: dict[str, object]) -> tuple[str, "Request"]:
    from rankq.shared.contract.messages.requests import ScoreRequest

    return "", ScoreRequest.checked(defaults | {"user_id": user})


def _read(path: Path, defaults: dict[str, object]) -> list[tuple[str, "Request"]]:
    """Each request, with the words that place it in an error. All are checked before any is answered."""
    from pydantic_core import from_json

    from rankq.shared.contract.messages.requests import ScoreRequest, SimilarRequest
    from rankq.shared.contract.messages.search import RankRequest

    requests: list[tuple[str, Request]] = []
    with path.open(encoding="utf-8-sig", errors="surrogateescape") as lines:
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            place = f"{path}, line {number}: "
            kind: type[Request]
            try:
                fields = defaults | from_json(line)
            except (ValueError, TypeError):
                raise InvalidInput(f"{place}not a JSON object in UTF-8.") from None
            match fields:
                case {"item_id": _}:
                    kind = SimilarRequest
                case {"candidates": [dict(), *_]}:
                    kind = RankRequest
                case _:
                    kind = ScoreRequest
            try:
                requests.append((place, kind.checked(fields)))
            except InvalidInput as error:
                raise InvalidInput(f"{place}{error}") from None
    if not requests:
        raise InvalidInput(f'{path} is empty. Write one request a line, such as {{"user_id": "u1"}}.')
    return requests


def _look_up(store: "Store", requests: list[tuple[str, "Request"]]) -> Iterator[list[bytes]]:
    from uuid import uuid4

    from rankq.worker.scoring import Scorer

    scorer = Scorer(store)
    for start in range(0, len(requests), _BATCH):
        places, batch = zip(*requests[start : start + _BATCH], strict=True)
        results = []
        for place, outcome in zip(places, scorer.score(batch), strict=True):
            if isinstance(outcome, Exception):
                raise type(outcome)(f"{place}{outcome}") if isinstance(outcome, RankqError) else outcome
            results.append(outcome.to_json(str(uuid4())))
        yield results


def _all_lists(store: "Store", n: int, quiet: bool) -> Iterator[list[bytes]]:
    from rankq.worker.precompute import store_all_lists
    from rankq.worker.scoring import Scorer

    count = 0
    with err.status("Scoring") as status:
        for results in store_all_lists(Scorer(store), n):
            count += len(results)
            status.update(f"Scored {count:,} users")
            yield [] if quiet else results
    err.print(f"Stored the lists of {count:,} users. `client.latest(user)` reads them.")


def _print_table(store: "Store", user: str, n: int) -> None:
    from rich.table import Table

    from rankq.shared.contract.messages.results import Result
    from rankq.worker.scoring import Scorer

    scorer = Scorer(store)
    scored = scorer.score_one(_one(user, {"model": store.model, "n": n})[1])
    fields = scorer.releases.get(store.model).by_id[scored.release].catalogue.fields
    table = Table("#", "Item", "Title", "Score", "Channels", box=None, caption=f"release {scored.release}")
    table.columns[1].overflow = "fold"
    for place, item in enumerate(Result.model_validate_json(scored.to_json("")).items, 1):
        title = fields.get(item.item_id, {}).get("title", "")
        table.add_row(
            *map(printable, (place, item.item_id, title, f"{item.score:.3f}", ", ".join(item.channels)))
        )
    out.print(table)
