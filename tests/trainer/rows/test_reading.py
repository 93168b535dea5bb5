import gzip

import duckdb
import numpy as np
import pytest

from rankq.shared.contract.errors import InvalidInput
from rankq.trainer.io.options import ReadOptions
from rankq.trainer.rows.reading import read_rows

NAN = np.nan
TABLE = """query_id,doc_id,label,bm25,brand,fresh,seller_id
007,1,2,1.5,b,true,9
7,2,0,,a,false,8
007,3,0.5,3,,,7
"""


def read(tmp_path, text, categories=(), **options):
    path = tmp_path / "rows.txt"
    path.write_text(text)
    return read_rows(path, ReadOptions(**options), categories)


def test_a_feature_that_a_letor_line_omits_is_zero(tmp_path):
    path = tmp_path / "rows.txt.gz"
    path.write_bytes(gzip.compress(b"\xef\xbb\xbf#\r\n2 qid:b 1:.5 3:-1e2 # 4:1\r\n\r\n0\tqid:a\t3:nan\r\n"))
    rows = read_rows(path, ReadOptions())
    assert (rows.names, rows.optional, rows.query_ids) == (["1", "2", "3"], ["1", "2"], ["a", "b"])
    np.testing.assert_equal(rows.features, [[0.5, 0, -100], [0, 0, NAN]])
    assert (rows.labels.tolist(), rows.queries.tolist()) == ([2, 0], [1, 0])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1 1:2", "qid"),
        ("x qid:1 1:2", "label 'x'"),
        ("-1 qid:1 1:2", "negative"),
        ("nan qid:1 1:2", "finite"),
        ("1 qid:1 1:2 2:oops", "'2:oops'"),
        ("1 qid:1 1:2 2:", "'2:'"),
        ("1 qid:1 1:1.2.3", "'1:1.2.3'"),
        ("1 qid:1 1:2 1:3", "twice"),
        ("1 qid:1 1:inf", "infinite"),
        ("1 qid:1 99999999999:1", "numbered up to"),
    ],
)
def test_a_malformed_letor_line_is_reported_with_its_number(tmp_path, line, cause):
    with pytest.raises(InvalidInput, match=f"line 3: .*{cause}"):
        read(tmp_path, f"1 qid:1 1:1\n\n{line}\n")


@pytest.mark.parametrize("parquet", [False, True])
def test_a_table_has_numbers_categories_and_missing_cells_and_no_id_is_a_feature(tmp_path, parquet):
    rows = read(tmp_path, TABLE)
    if parquet:
        duckdb.read_csv(str(tmp_path / "rows.txt")).to_parquet(str(tmp_path / "rows.parquet"))
        rows = read_rows(tmp_path / "rows.parquet", ReadOptions())
    assert (rows.names, rows.categories) == (["bm25", "brand", "fresh"], {"brand": ["a", "b"]})
    np.testing.assert_equal(rows.features, [[1.5, 1, 1], [NAN, 0, 0], [3, NAN, NAN]])
    assert (rows.query_ids, rows.labels.tolist()) == (["007", "7"], [2, 0, 0.5])


def test_decimal_commas_in_one_column_make_points_thousands_in_another(tmp_path):
    rows = read(tmp_path, "query_id;label;price;views\na;1;1,5;1.400\na;0;2;700\n")
    assert rows.features.tolist() == [[1.5, 1400], [2, 700]]


def test_other_names_are_mapped_and_numbers_can_be_categories(tmp_path):
    text = "Search;Grade;zip;price\na;1;01;1,5\na;0;1;2,25\n"
    rows = read(tmp_path, text, ["zip"], columns={"query_id": "Search", "relevance": "Grade"})
    assert (rows.categories, rows.features.tolist()) == ({"zip": ["01", "1"]}, [[0, 1.5], [1, 2.25]])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("a,1", "cells"),
        ("a,,1", "label is empty"),
        (",1,1", "query id"),
        ("a,-1,1", "negative"),
        ("a,1,1..2", "1..2"),
    ],
)
def test_a_malformed_row_is_reported_with_its_line(tmp_path, line, cause):
    with pytest.raises(InvalidInput, match=f"line 6: .*{cause}"):
        read(tmp_path, f"query_id,label,x\na,1,1\na,0,2\n\na,0,3\n{line}\n")


def test_a_weight_is_no_feature(tmp_path):
    rows = read(tmp_path, "query_id,label,weight,f\na,1,5,1\na,0,1,2\n")
    assert rows.names == ["f"]
    assert "weight is left out" in rows.notes[0]


def test_lightgbm_text_takes_its_queries_from_the_file_beside_it(tmp_path):
    (tmp_path / "rows.txt.query").write_text("2\n1\n")
    assert read(tmp_path, "1 1:2 2:1\n0 1:1 2:1\n1 1:3 2:1\n").queries.tolist() == [0, 0, 1]
    with pytest.raises(InvalidInput, match="do not add up"):
        read(tmp_path, "1 1:2 2:1\n")
