"""Starts the `rankq` command. The slim build has it too, but not the libraries that it needs."""

import sys
from importlib.metadata import distributions

_SLIM_ONLY = (
    "rankq: only the client is installed here (rankq-client), and commands need the whole product. "
    "Install rankq in an environment of its own, and run the command there."
)
_BOTH = (
    "rankq: rankq and rankq-client are both installed, and the later one has replaced the other's files. "
    "Run `pip uninstall rankq rankq-client`, then install the one that you need."
)


def main() -> None:
    if _is_installed("rankq-client"):
        if not _is_installed("rankq"):
            sys.exit(_SLIM_ONLY)
        print(_BOTH, file=sys.stderr)
    from rankq import cli

    cli.main()


def _is_installed(name: str) -> bool:
    return any(True for _ in distributions(name=name))


if __name__ == "__main__":
    main()
