import csv

import numpy as np
import pytest

from napari_fcm.io.tables import stack_tables, write_csv


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize("text", ["=1+1", "+1", "-x", "@SUM(A1)", "\t=1", " =1"])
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


def test_ragged_columns_write_nothing(tmp_path):
    with pytest.raises(ValueError, match="differ in length"):
        write_csv(tmp_path / "t.csv", {"a": [1], "b": [1, 2]})
    assert not list(tmp_path.iterdir())


def test_stacking_takes_the_union_of_columns():
    stacked = stack_tables([{"a": [1], "b": [2]}, {"a": [3, 4], "c": [5, 6]}])
    assert stacked == {"a": [1, 3, 4], "b": [2, None, None], "c": [None, 5, 6]}
