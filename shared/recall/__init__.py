"""The channels that recall candidates, one a file. A file added here is found by itself."""

import importlib
import pkgutil
from functools import cache

from rankq.shared.recall.kit.channel import Channel


@cache
def channel_types() -> tuple[type[Channel], ...]:
    modules = [
        importlib.import_module(f"{__name__}.{found.name}") for found in pkgutil.iter_modules(__path__)
    ]
    return tuple(
        value
        for module in modules
        for value in vars(module).values()
        if isinstance(value, type) and issubclass(value, Channel) and value.__module__ == module.__name__
    )
