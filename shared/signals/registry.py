"""Finds the signals that there are."""

import importlib
import pkgutil
from functools import cache
from types import ModuleType

from rankq.shared.signals import channels, features
from rankq.shared.signals.signal import Channel, Signal


@cache
def signal_types() -> dict[str, type[Signal]]:
    """By name: the channels, then the others."""
    return {kind.name: kind for package in (channels, features) for kind in _defined_in(package)}


def channel_types() -> list[type[Channel]]:
    return [kind for kind in signal_types().values() if issubclass(kind, Channel)]


def _defined_in(package: ModuleType) -> list[type[Signal]]:
    names = (f"{package.__name__}.{found.name}" for found in pkgutil.iter_modules(package.__path__))
    return [
        value
        for module in map(importlib.import_module, names)
        for value in vars(module).values()
        if isinstance(value, type) and issubclass(value, Signal) and value.__module__ == module.__name__
    ]
