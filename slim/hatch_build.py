"""Gives the slim build the very files of the whole product's wheel, so that the two cannot drift apart."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.builders.wheel import WheelBuilder


class ProductFiles(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        folder = Path(self.root)
        if not (folder / "PKG-INFO").exists():  # a source archive holds them already
            files = WheelBuilder(str(folder.parent)).recurse_included_files()
            build_data["force_include"] |= {file.path: file.distribution_path for file in files}
