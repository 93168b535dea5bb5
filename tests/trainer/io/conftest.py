import pytest

from rankq.trainer.io.importing import import_files
from rankq.trainer.io.options import ReadOptions


@pytest.fixture
def load(store, tmp_path):
    """Import one file's content, and give its report."""

    def run(content, kind="events", name="file.csv", into=None, **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        (report,) = import_files(into or store, **{kind: [path]}, options=ReadOptions(**options))
        skipped = sum(part.rows for part in report.skipped)
        assert report.read == report.stored + report.repeated + report.known + skipped
        return report

    return run
