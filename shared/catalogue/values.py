"""How an attribute's value is compared with a rule's."""

from collections.abc import Collection
from difflib import get_close_matches
from math import nan
from unicodedata import normalize

from rankq.shared.contract.errors import InvalidInput
from rankq.shared.contract.messages.fields import as_number

ALWAYS_KNOWN = ("tags", "available")
_TRUTH = {"true": "1", "false": "0"}


def label(value: object) -> str:
    """Case and outer spaces do not count. 7, 7.0 and "7" are one label, and "007" is another."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    text = normalize("NFC", str(value).strip().casefold())
    return _TRUTH.get(text, text)


def labels(value: object) -> set[str]:
    """One for each value in a list, or in `a|b`."""
    if isinstance(value, str) and "|" in value:
        value = [value, *value.split("|")]
    parts = value if isinstance(value, list | tuple) else [value]
    return {label(part) for part in parts if isinstance(part, str | int | float)} - {""}


def number(value: object) -> float:
    """NaN unless it is one number or date."""
    try:
        return nan if value is None else as_number(value)
    except ValueError:
        return nan


def unknown_attribute(name: str, known: Collection[str]) -> InvalidInput:
    nearest = get_close_matches(name[:80].casefold(), known, 1)
    advice = f"Did you mean {nearest[0]!r}?" if nearest else f"Items have {sorted(known)!r:.200}."
    return InvalidInput(f"Unknown attribute {name!r:.80}: no item has it. {advice}")


def no_numbers(name: str) -> InvalidInput:
    return InvalidInput(f"A range or a boost cannot use {name!r}: no item has a number or a date there.")
