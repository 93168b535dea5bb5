"""The wheel, installed away from the checkout. To stay offline, it borrows our dependencies."""

import json
import os
import re
import shutil
import site
import subprocess
import sys
import sysconfig
import venv
from functools import partial
from pathlib import Path

import pytest

from rankq import Client, RankqError
from rankq.demo import shop

ROOT = Path(__file__).parents[1]
HEAVY = {"xgboost", "numba", "scipy", "duckdb"}
UV = sys.executable, "-m", "uv", "--offline", "--no-cache"


def run(*command, cwd, **variables):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | variables
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A new virtual environment. The wheel is built from the source archive, so both must be whole."""
    folder = tmp_path_factory.mktemp("wheel")
    run(*UV, "build", "--no-build-isolation", "--python", sys.executable, "--out-dir", folder, cwd=ROOT)
    home = folder / "venv"
    venv.create(home, symlinks=True)
    run(*UV, "pip", "install", "--no-deps", "--python", home, *folder.glob("*.whl"), cwd=folder)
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
    assert re.search(r"visit by visit: 1, .*not shown", output)
    fond, others = (
        int(a) / int(b) for a, b in re.findall(r"(\d+) of the (\d+) (?:users who|others)", output)
    )
    assert fond > max(5 * others, 0.05)
    assert "The treatment wins: live" in output
    assert [path.name for path in tmp_path.iterdir()] == ["rankq-demo.html"]
    page = (tmp_path / "rankq-demo.html").read_text()
    assert "<h1>Users clicked" in page
    assert page.count('<img src="data:image/svg+xml;base64,') == 4


def test_an_app_that_uses_the_client_loads_nothing_heavy(installed, redis_url, tmp_path):
    script = """if True:
        import sys
        import rankq.testing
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


@pytest.fixture(scope="module")
def with_example(tmp_path_factory):
    """The variables of a process that has the example plug-in installed."""
    folder = tmp_path_factory.mktemp("plugin")
    options = "--no-deps", "--no-build-isolation", "--python", sys.executable, "--target", folder
    run(*UV, "pip", "install", *options, ROOT / "examples/plugin", cwd=folder)
    return {"PYTHONPATH": str(folder)}


def test_the_example_plugin_passes_its_contract_tests(installed, with_example, tmp_path):
    shutil.copy(ROOT / "examples/plugin/test_rankq_prices.py", tmp_path)
    output = run(installed / "bin/python", "-m", "pytest", "-v", cwd=tmp_path, **with_example)
    assert "TestBargains::test_it_recalls_something PASSED" in output
    assert "TestBudget::test_an_answer_does_not_depend_on_its_batch PASSED" in output


def test_the_example_plugin_is_trained_served_and_explained(installed, with_example, redis_url, tmp_path):
    rankq, client = partial(run, installed / "bin/rankq", cwd=tmp_path), Client()
    events, items = shop.generate(users=400, items=200, events=6_000).write(tmp_path)
    rankq("train", "--events", events, "--items", items, **with_example)
    client.put_items([{"item_id": "new", "price": 3}])
    job = client.enqueue({"user_id": "u1", "n": 500})
    rankq("worker", "--burst", **with_example)
    served = {item.item_id: item.channels for item in client.result(job.id).items}
    assert sum("bargains" in channels for channels in served.values()) == 10
    assert "new" in served
    explained = json.loads(rankq("explain", "u1", "--json", **with_example))
    features = {part["feature"] for item in explained["items"] for part in item["contributions"]}
    assert {"bargains: score", "budget: price over usual"} <= features

    job = client.enqueue("u1")
    rankq("worker", "--burst")
    with pytest.raises(RankqError, match=r"plug-in 'bargains'.*Install rankq-prices 1\.0"):
        client.result(job.id)
