import csv
import io

import numpy as np
import pytest

from napari_fcm.io import tables
from napari_fcm.io.tables import stack_tables, write_csv


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize("text", ["=1+1", "+1", "-x", "-1+2", "@SUM(A1)", "\t=1", " =1"])
def test_formulas_stay_text_in_cells_and_headers(tmp_path, text):
    write_csv(tmp_path / "t.csv", {text: np.array([text])})
    assert rows(tmp_path / "t.csv") == [["'" + text], ["'" + text]]


def test_numbers_stay_numbers_and_text_survives(tmp_path):
    names = ['a, "b"', "two\nlines", "µm²"]
    write_csv(tmp_path / "t.csv", {"name": names, "x": np.float32([-0.1, np.nan, 2]), "n": [-3, None, 4]})
    assert rows(tmp_path / "t.csv")[1:] == [
        [names[0], "-0.1", "-3"],
        [names[1], "", ""],
        [names[2], "2.0", "4"],
    ]
    assert (tmp_path / "t.csv").read_bytes().startswith(b"\xef\xbb\xbfname,x,n\r\n")


FLOATS = [0.0, -0.0, 0.1, 1e-5, 1e16, 1 / 3, np.nan, np.inf, -np.inf, 0.1]
COLUMNS = {
    "floats": FLOATS,
    "gaps": [None, *FLOATS[1:]],
    "mixed": [1, True, 1.0, None, "1", np.float32(0.1), np.True_, 2**70, (1, 2), ""],
    "ints": [2**70, -1, None, 0, 0] * 2,
    "none": [None] * 10,
    'a "name", quoted': ["", "a,b", 'a"b', "a\rb", "a\nb", " a ", "a'b", "µ", None, "a;b"],
    "text": np.array(["a,b", ""] * 5),
    "strided": np.arange(20)[::-2],
    "range": range(10),
    **{kind: np.array(FLOATS).astype(kind) for kind in ("f8", ">f8", "f4", "g", "?", "O")},
    **{kind: np.arange(-5, 5).astype(kind) for kind in ("i1", ">i2", "u8", "f2")},
}


@pytest.mark.parametrize("names", [list(COLUMNS), ["gaps"], ["text"], []])
def test_bytes_are_those_of_the_csv_module(tmp_path, monkeypatch, names):
    monkeypatch.setattr(tables, "_ROWS", 7)
    write_csv(tmp_path / "t.csv", {name: COLUMNS[name] for name in names})
    cells = [["" if value is None or value != value else str(value) for value in COLUMNS[k]] for k in names]
    csv.writer(expected := io.StringIO()).writerows([names, *zip(*cells, strict=True)])
    assert (tmp_path / "t.csv").read_bytes() == expected.getvalue().encode("utf-8-sig")


def test_ragged_columns_write_nothing(tmp_path):
    with pytest.raises(ValueError, match="differ in length"):
        write_csv(tmp_path / "t.csv", {"a": [1], "b": [1, 2]})
    assert not list(tmp_path.iterdir())


def test_stacking_takes_the_union_of_columns():
    stacked = stack_tables([{"a": [1], "b": [2]}, {"a": [3, 4], "c": [5, 6]}])
    assert stacked == {"a": [1, 3, 4], "b": [2, None, None], "c": [None, 5, 6]}


def test_negative_numbers_given_as_text_stay_numbers(tmp_path):
    scores = ["-1.5", "-20", "-.5", "-1e-3"]  # As from participants.tsv.
    write_csv(tmp_path / "t.csv", {"z": scores})
    assert rows(tmp_path / "t.csv")[1:] == [[score] for score in scores]
