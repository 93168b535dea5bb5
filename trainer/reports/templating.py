"""The templates that the reports and the console share. Every value is escaped."""

from pathlib import Path

import jinja2

TEMPLATES = Path(__file__).parent / "templates"


def environment(*more_folders: Path) -> jinja2.Environment:
    loader = jinja2.FileSystemLoader([*more_folders, TEMPLATES])
    return jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
