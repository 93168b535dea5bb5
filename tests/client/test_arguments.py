import inspect
import subprocess
import sys
from pathlib import Path
from typing import get_args

import pytest

from rankq import Client, Event, PageRequest, RankRequest, Rules, ScoreRequest, SimilarRequest
from rankq.shared.contract.messages.requests import ExplainRequest

PROGRAM = """
from datetime import date
from rankq import Boost, Client, Range

client, factors = Client(), {"i7": 2.0}
client.recommend(42, at=date(2026, 1, 1), events=[{"item_id": "i7"}], exclude=[7])
client.recommend(pins=["i7"], boosts=factors)
client.recommend(filters={"price": {"max": 5}, "size": ["S"], "age": Range(min=1)}, exclude_seen="purchase")
client.similar("i7", user_id="u1", boosts=[Boost(factor=2, tags=["a"]), {"tags": "b", "factor": 2}])
client.set_default_rules(pins={"i7": 1}, caps={"brand": 2}, require_tags="tea")
client.record("u1", 7, type="click", timestamp="2026-01-01")
client.recommend("u1", exclude_sen=True)  # wrong
client.recommend("u1", n="5")  # wrong
client.similar("i7", candidates=["i1"])  # wrong
client.rank([], filter={})  # wrong
client.explain("u1", item="i1")  # wrong
client.enqueue("u1", shwon=False)  # wrong
client.record("u1", "i1", time=0)  # wrong
client.set_default_rules(cursor="")  # wrong
"""


@pytest.mark.parametrize(
    ("call", "message", "own", "lacking"),
    [
        (Client.recommend, ScoreRequest, {"timeout", "fallback"}, set()),
        (Client.similar, SimilarRequest, {"timeout", "fallback"}, set()),
        (Client.page, PageRequest, {"timeout", "fallback"}, set()),
        (Client.rank, RankRequest, {"timeout", "fallback"}, {"cursor"}),
        (Client.explain, ExplainRequest, {"timeout"}, set()),
        (Client.enqueue, ScoreRequest, {"request"}, set()),
        (Client.record, Event, {"model"}, set()),
        (Client.set_default_rules, Rules, {"model", "placement", "rules"}, {"cursor", "use_defaults"}),
    ],
)
def test_a_call_names_the_fields_of_its_message(call, message, own, lacking):
    parameters = dict(inspect.signature(call).parameters)
    [arguments] = get_args(parameters.pop("fields").annotation)
    named = [*parameters, *arguments.__annotations__]
    assert sorted(named) == sorted({"self", *own, *message.model_fields} - lacking)


def test_mypy_takes_the_documented_spellings_and_rejects_a_wrong_field(tmp_path):
    (program := tmp_path / "app.py").write_text(PROGRAM)
    checked = subprocess.run(
        [sys.executable, "-m", "mypy", program], cwd=Path(__file__).parents[2], capture_output=True, text=True
    )
    faults = {int(line.split(":")[1]) for line in checked.stdout.splitlines() if ": error:" in line}
    wrong = {number for number, line in enumerate(PROGRAM.splitlines(), 1) if line.endswith("# wrong")}
    assert faults == wrong, checked.stdout
