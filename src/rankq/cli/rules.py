import json
from typing import Annotated, Any

import typer

from rankq.cli.common import Model, err, open_store, printable
from rankq.shared.contract.errors import InvalidInput

_EXAMPLE = '{"exclude_tags": ["adult"], "caps": {"brand": 2}}'


def rules(
    new: Annotated[
        str | None, typer.Option("--set", metavar="JSON", help=f"Replace them, such as with '{_EXAMPLE}'.")
    ] = None,
    clear: Annotated[bool, typer.Option("--clear", help="Remove them.")] = False,
    placement: Annotated[
        str | None, typer.Option(metavar="NAME", help="This placement's rules, which lie over the model's.")
    ] = None,
    model: Model = "default",
) -> None:
    """Show or set the rules that a model applies to every request, or to one placement's."""
    from rankq.shared.serving.rules import default_rules

    if clear and new is not None:
        raise InvalidInput("Give --set or --clear, not both.")
    store = open_store(model)
    if clear or new is not None:
        default_rules.put(store, {} if new is None else json_object("--set", new), placement)
        err.print(f"Model {model} applies these rules from its next request on.")
    print(json.dumps(default_rules.get(store, placement), indent=2))
    if placement is None and (names := sorted(filter(None, default_rules.by_placement(store)))):
        err.print(printable(f"Placements with rules of their own (see --placement): {', '.join(names)}"))


def json_object(option: str, text: str) -> dict[str, Any]:
    from pydantic_core import from_json

    try:
        fields = from_json(text)
    except (ValueError, TypeError):
        fields = None
    if not isinstance(fields, dict):
        raise InvalidInput(f"{option} takes a JSON object, such as '{_EXAMPLE}'.")
    return fields
