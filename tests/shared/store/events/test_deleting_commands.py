import pytest

from tests.support.store_contents import events_of, record


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("delete-events --user u -m typo", "no model typo"),
        ("delete-items a -m typo", "no model typo"),
        ("delete-events --before 2021", "Write 2021-01-01"),
        ("delete-events --before 30d", " before: "),
    ],
)
def test_a_mistyped_deletion_names_its_cause(real_store, command, arguments, cause):
    record(real_store, ("u", "a", 5))
    assert cause in command(*arguments.split()).stderr
    assert len(events_of(real_store)) == 1
