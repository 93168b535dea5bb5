"""Plug-ins that are found as installed ones are, without the wait for an installer."""

import sys
from contextlib import contextmanager

import numpy as np

from rankq.plugins import Channel, by_item, first_eligible, gather
from rankq.shared.signals import registry


class Sound(Channel):
    name = "sound"
    features = ("score",)
    quota = 5

    @classmethod
    def build(cls, data):
        return {"order": np.arange(data.items)[::-1], "fans": by_item([data.fans], [0.0])}

    def recall(self, queries):
        return first_eligible(self.arrays["order"], queries.eligible, self.quota)

    def score(self, queries, candidates, out):
        gather(self.arrays["fans"], candidates.item, out)


def variant(**changes):
    if "build" in changes:
        changes["build"] = classmethod(changes["build"])
    return type("Variant", (Sound,), changes)


@contextmanager
def declared(folder, packages):
    """`packages` gives each package's entry points, as names and `module:Class`."""
    for package, points in packages.items():
        info = folder / f"{package.replace('-', '_')}-1.0.dist-info"
        info.mkdir(parents=True)
        (info / "METADATA").write_text(f"Name: {package}\nVersion: 1.0\n")
        lines = "".join(f"{name} = {target}\n" for name, target in points.items())
        (info / "entry_points.txt").write_text(f"[rankq.signals]\n{lines}")
    sys.path.insert(0, str(folder))
    registry.signal_types.cache_clear()
    try:
        yield
    finally:
        sys.path.remove(str(folder))
        registry.signal_types.cache_clear()
