"""Fields as tokens. A token is a hash, so a release holds none of the text."""

import re
import unicodedata
from functools import lru_cache
from hashlib import blake2b
from typing import Any

_ITEMS_OWN = frozenset({"item_id", "user_id", "title", "tags", "created_at", "available"})
_WORD = re.compile(r"\w{2,}")


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


@lru_cache(maxsize=100_000)
def token(field: str, text: str) -> int:
    name = f"{field}={_plain(text.strip())}".encode(errors="replace")
    return int.from_bytes(blake2b(name, digest_size=8).digest(), signed=True)


def item_attributes(fields: dict[str, Any]) -> dict[str, Any]:
    """Every field of a user is an attribute, but some of an item's have a meaning of their own."""
    return {name: value for name, value in fields.items() if name not in _ITEMS_OWN}


def attribute_tokens(attributes: dict[str, Any]) -> set[int]:
    """One for each text in an attribute, be it a list or `a|b`."""
    return {
        token(name, part)
        for name, value in attributes.items()
        for text in (value if isinstance(value, list) else [value])
        if isinstance(text, str)
        for part in text.split("|")
        if part.strip()
    }


def item_tokens(fields: dict[str, Any]) -> list[int]:
    tags = {token("tags", tag) for tag in fields.get("tags") or ()}
    words = {token("title", word) for word in _WORD.findall(_plain(fields.get("title") or ""))}
    return sorted(tags | words | attribute_tokens(item_attributes(fields)))
