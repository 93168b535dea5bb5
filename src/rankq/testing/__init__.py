"""Help for your own tests. Names load on first use, so importing this package costs nothing."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rankq.testing.contracts import ChannelContract, SignalContract

__all__ = ["ChannelContract", "SignalContract"]

_HOMES = {"ChannelContract": "contracts", "SignalContract": "contracts"}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
