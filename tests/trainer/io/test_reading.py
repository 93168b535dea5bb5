import gzip

import duckdb
import pytest

from rankq.shared.contract.errors import InvalidInput
from rankq.trainer.io.importing import import_files
from tests.support.store_contents import catalogue_of, events_of, everything

CLEAN = (
    "user_id,item_id,rating,timestamp\nu1,007,4.5,1700000000\nu1,7,2,1700000060\nJosé,007,0.5,1700000120\n"
)
BODY = CLEAN.partition("\n")[2]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
EXPECTED = {
    ("u1", "007", 1700000000, "rating", 4.5): 1,
    ("u1", "7", 1700000060, "rating", 2): 1,
    ("José", "007", 1700000120, "rating", 0.5): 1,
}
JSON_LINES = """{"userId": "u1", "sku": "007", "rating": 4.5, "ts": 1700000000000}

{"sku": 7, "userId": "u1", "rating": "2", "ts": "2023-11-14T22:14:20Z"}
{"userId": "José", "sku": "007", "rating": 0.5, "ts": 1700000120, "other": {"a": 1}}
"""
FORMS = {
    "semicolons and decimal commas": (EUROPEAN, {}),
    "a byte order mark and CRLF": ("\ufeff" + CLEAN.replace("\n", "\r\n"), {}),
    "tabs and padded cells": (CLEAN.replace(",", " \t "), {}),
    "empty rows": (CLEAN.replace("\n", "\n\n,,,\n  \n"), {}),
    "a title": ("Ratings, by user\n\n" + EUROPEAN, {}),
    "a title padded with separators": ("Ratings,,,\n,,,\n" + CLEAN, {}),
    "usual names": ("Customer ID,movieId,STARS,InvoiceDate\n" + BODY, {}),
    "chosen names": ("a,b,c,ts\n" + BODY, {"columns": {"user_id": "a", "item_id": "b", "rating": "c"}}),
    "no header": (
        BODY.replace(",", "::"),
        {"delimiter": "::", "headers": [["user", "item", "rating", "time"]]},
    ),
    "cp1252": (CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
    "gzip, under an odd name": (gzip.compress(CLEAN.encode()), {"name": "it's [1]*.CSV.GZ"}),
    "JSON lines": (gzip.compress(JSON_LINES.encode()), {"name": "file.jsonl.gz"}),
}


@pytest.mark.parametrize(("content", "options"), FORMS.values(), ids=FORMS)
def test_a_file_in_another_form_gives_the_same_events(store, load, content, options):
    assert load(content, **options).read == 3
    assert events_of(store) == EXPECTED


def test_typed_parquet_columns_are_read_for_what_they_mean(store, tmp_path):
    path = tmp_path / "events.parquet"
    duckdb.sql(
        "SELECT 17850::DOUBLE AS CustomerID, '007' AS sku, '2023-11-14 23:13:20+01'::TIMESTAMPTZ AS time, "
        "['a', 'b|c'] AS tags"
    ).write_parquet(str(path))
    import_files(store, [path])
    assert list(events_of(store)) == [("17850", "007", 1700000000, "", None)]
    assert catalogue_of(store).fields == {"007": {"tags": ["a", "b|c"]}}


@pytest.mark.parametrize(
    ("cell", "title"),
    [('"Weird Al" live', '"Weird Al" live'), ('"Giliap', '"Giliap'), ('"a\t""b"""', 'a\t"b"')],
)
def test_quotation_marks_in_a_tab_separated_file_quote_only_if_they_can(store, load, cell, title):
    load(f"id\ttitle\tyear\n1\t{cell}\t1999\n2\tb\t2000\n3\tc\t2001\n", "items")
    assert [fields["title"] for fields in catalogue_of(store).fields.values()] == [title, "b", "c"]


@pytest.mark.parametrize("name", ["file.csv", "file.csv.gz"])
@pytest.mark.parametrize("separator", [",", ";"])
def test_a_cell_that_only_starts_with_a_quotation_mark_is_read_whole(store, load, separator, name):
    as_written = ['"Weird Al" Yankovic', '"A" and "B"', '"a"b', '""x', '12" pipe', '"Giliap']
    quoted = {'"b, c"': "b, c", '"x,""y"" z\n""w"" v"': 'x,"y" z\n"w" v', ' "d" ': "d"}
    rows = "".join(f"{n},{cell},1999\r\n" for n, cell in enumerate([*as_written, *quoted]))
    content = f'\ufeff"id",title,year\r\n{rows}'.replace(",", separator).encode()
    load(gzip.compress(content) if name.endswith(".gz") else content, "items", name)
    titles = [fields["title"].replace(separator, ",") for fields in catalogue_of(store).fields.values()]
    assert titles == [*as_written, *quoted.values()]


def test_stray_quotation_marks_around_a_separator_are_reported(load):
    report = load('id,title\n1,"Yankovic, Al" live\n' + "".join(f"{n},a\n" for n in range(2, 30)), "items")
    assert [(part.reason.split(",")[0], part.rows) for part in report.skipped] == [("malformed", 1)]


def test_a_description_whose_lines_look_like_rows_is_kept_and_noted(store, load):
    report = load('id,title\n1,a\n2,"Tea\nhot, black\ncold, green"\n3,b\n', "items")
    assert catalogue_of(store).fields["2"]["title"] == "Tea\nhot, black\ncold, green"
    assert report.notes == ['2 lines look like rows but lie within quotes ("), as in row 2']


@pytest.mark.parametrize("separator", ",;\t")
def test_tags_and_a_ragged_row_do_not_hide_the_separator(store, load, separator):
    content = "Export\nid,tags\n1,a|b|c\n2,a|b,x\n3,a|b|c\n4,b|c|d\n".replace(",", separator)
    assert load(content, "items").stored == 3
    assert catalogue_of(store).fields["4"] == {"tags": ["b", "c", "d"]}


def test_ids_lose_a_point_zero_only_in_a_column_of_floats(store, load):
    report = load("user,item\n17850.0,1.0\n1e+05,1.5\n1.23457E+12,1.5\n007,2.5\n")
    assert {row[:2] for row in events_of(store)} == {("17850", "1.0"), ("100000", "1.5"), ("007", "2.5")}
    assert [part.reason for part in report.skipped] == ["the user id was rounded to a float"]


@pytest.mark.parametrize(
    ("cells", "options", "seconds"),
    [
        (["1700000000.5", "1700000000500", "1700000000500000"], {}, 1700000000.5),
        (["2023-11-14T23:13:20+01:00", "2023/11/14 22:13:20", "14 Nov 2023 22:13:20"], {}, 1700000000),
        (["14/11/2023 22:13", "14.11.23 22:13:00", "Nov 14, 2023 10:13 PM"], {}, 1699999980),
        (["11/14/2023 10:13 PM", "11/14/23 22:13"], {}, 1699999980),
        (["45244.5"], {}, 1699963200),
        (["45244.5"], {"time_format": "unix"}, 45244.5),
        (["20231114"], {}, 1699920000),
        (["202311142213", "20231114221300"], {}, 1699999980),
        (["20231114"], {"time_format": "%d/%m/%Y"}, 1699920000),
        (["14/11/23"], {"time_format": "%d/%m/%Y"}, 1699920000),
        (["01/02/2024"], {"time_format": "%d/%m/%Y"}, 1706745600),
        (["2099-01-01"], {}, 4070908800),
    ],
)
def test_times_are_read_in_their_usual_forms(store, load, cells, options, seconds):
    load("user;item;time\n" + "".join(f"u{n};a;{cell}\n" for n, cell in enumerate(cells)), **options)
    assert [row[2] for row in events_of(store)] == [seconds] * len(cells)


@pytest.mark.parametrize(
    ("cells", "options", "values"),
    [
        (["1,234", "2.5", "$3"], {}, [1234, 2.5, 3]),
        (["1.234", "2,5", "1 000,5 €"], {}, [1234, 2.5, 1000.5]),
        (["1.234"], {}, [1.234]),
        (["1,234"], {"decimal": ","}, [1.234]),
    ],
)
def test_a_column_shows_its_decimal_mark(store, load, cells, options, values):
    load("user;item;value\n" + "".join(f"u{n};a;{cell}\n" for n, cell in enumerate(cells)), **options)
    assert [row[4] for row in sorted(events_of(store))] == values


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        pytest.param("user,item\nu," + "a" * 3_000_000, "longer than 2 MB", id="a long row"),
        ("user_id,price\nu,1\n", "no column fits item_id among: user_id, price"),
        ("user_id,CustomerID,item\nu,v,a\n", "'user_id' and 'CustomerID' both fit user_id"),
        ("user,item,date\nu,a,01/02/2024\n", "01/02/2024 may have the day or the month first.*--time-format"),
        ("user,item,date\nu,a,13/02/2024\nu,a,02/13/2024\n", "--time-format"),
        ("user;item;value\nu;a;1,234\n", "--decimal"),
        (CLEAN.encode("cp1252"), "--encoding"),
        (CLEAN.encode("utf-16"), "--encoding"),
        ('user,item\nu,"a\nv,b\nw,c"\n', "2 lines look like rows but lie within quotes.*row 1"),
        ("user,item,time\nu,a,1\nu,b,soon\nu,c,later\n", "only 1 of 3 rows.*time cannot be read.*u,b,soon"),
    ],
)
def test_a_file_that_cannot_be_read_names_the_cause_and_writes_nothing(store, load, content, message):
    with pytest.raises(InvalidInput, match=message):
        load(content)
    assert not everything(store.redis)
