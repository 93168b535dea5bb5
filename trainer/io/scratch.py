"""Room on disk for users' data, which is given back however the process ends, by SIGKILL too."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile, mkdtemp


@contextmanager
def unnamed_file() -> Iterator[Path]:
    """An empty file that is in no folder. The path works only in this process."""
    with TemporaryFile() as file:
        yield Path("/dev/fd", str(file.fileno()))


@contextmanager
def swept_folder() -> Iterator[Path]:
    """For files that need names. A shell removes it once its input closes, as it does when we die."""
    folder = mkdtemp(prefix="rankq-")
    sweep = ["/bin/sh", "-c", 'trap "" HUP INT TERM; read -r _; command -p rm -rf -- "$0"', folder]
    # In its own session, it outlives a kill of our whole process group.
    with subprocess.Popen(sweep, stdin=subprocess.PIPE, start_new_session=True) as sweeper:
        try:
            yield Path(folder)
        finally:
            sweeper.communicate(b"\n")  # a forked child may hold the pipe open
