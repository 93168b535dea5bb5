"""The wheel, installed away from the checkout. To stay offline, it borrows our dependencies."""

import os
import site
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
HEAVY = {"xgboost", "numba", "scipy", "duckdb"}


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A new virtual environment. The wheel is built from the source archive, so both must be whole."""
    folder = tmp_path_factory.mktemp("wheel")
    uv = sys.executable, "-m", "uv", "--offline", "--no-cache"
    run(*uv, "build", "--no-build-isolation", "--python", sys.executable, "--out-dir", folder, cwd=ROOT)
    home = folder / "venv"
    venv.create(home, symlinks=True)
    run(*uv, "pip", "install", "--no-deps", "--python", home, *folder.glob("*.whl"), cwd=folder)
    # Python does not read the .pth files of a folder added this way, so the editable install stays out.
    (packages_of(home) / "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    return home


def packages_of(home):
    return Path(sysconfig.get_path("purelib", "venv", {"base": home}))


def files_in(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if path.suffix in (".py", ".html")}


def test_the_wheel_holds_every_source_file_under_one_name(installed):
    packages = packages_of(installed)
    parts = {
        part / path for part in map(Path, ("shared", "worker", "trainer")) for path in files_in(ROOT / part)
    }
    assert files_in(packages / "rankq") == files_in(ROOT / "src/rankq") | parts
    assert (packages / "rankq/py.typed").exists()
    assert [path.name for path in packages.iterdir() if path.is_dir() and not path.suffix] == ["rankq"]


def test_rankq_is_imported_from_the_wheel_and_not_from_the_checkout(installed, tmp_path):
    script = "import sys, rankq.worker.jobs as jobs; print(jobs.__file__, *sys.path, sep='\\n')"
    module, *search_path = run(installed / "bin/python", "-c", script, cwd=tmp_path).splitlines()
    assert Path(module).resolve() == (packages_of(installed) / "rankq/worker/jobs.py").resolve()
    assert not {str(ROOT), str(ROOT / "src")} & set(search_path)


def test_the_demo_runs_from_the_wheel_and_leaves_only_its_report(installed, tmp_path):
    output = run(installed / "bin/rankq", "demo", cwd=tmp_path)
    assert "A worker recommends" in output
    assert "The new release wins" in output
    assert [path.name for path in tmp_path.iterdir()] == ["rankq-demo.html"]
    page = (tmp_path / "rankq-demo.html").read_text()
    assert "<h1>Users clicked" in page
    assert page.count('<img src="data:image/svg+xml;base64,') == 4


def test_an_app_that_uses_the_client_loads_nothing_heavy(installed, redis_url, tmp_path):
    script = """if True:
        import sys
        from rankq import Client
        client = Client()
        print(*sys.modules)
        client.put_items([{"item_id": "i1"}])
        client.record("u1", "i1")
        client.enqueue("u1")
        client.latest("u1")
        client.forget("u1")
        print(*sys.modules)
    """
    at_start, in_use = map(str.split, run(installed / "bin/python", "-c", script, cwd=tmp_path).splitlines())
    assert "rankq.client" in at_start
    assert not (HEAVY | {"numpy"}) & set(at_start)
    assert not HEAVY & set(in_use)
