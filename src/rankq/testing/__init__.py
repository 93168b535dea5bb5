"""Help for your own tests. Names load on first use, so importing this package costs nothing."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rankq.testing.contracts import ChannelContract, SignalContract
    from rankq.testing.fake_client import AsyncFakeClient, FakeClient

__all__ = ["AsyncFakeClient", "ChannelContract", "FakeClient", "SignalContract"]

_HOMES = {
    "AsyncFakeClient": "fake_client",
    "ChannelContract": "contracts",
    "FakeClient": "fake_client",
    "SignalContract": "contracts",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    except ModuleNotFoundError as error:
        error.add_note("A plug-in's contract tests need the whole product, rankq, and not rankq-client.")
        raise
