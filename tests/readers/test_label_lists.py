import csv
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpurules import RuleWarning
from gpurules.readers import read

labels = st.text("ab'\"\\,[]/é😀", min_size=1, max_size=4)


def read_labels(tmp_path, cells):
    with (tmp_path / "data.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("x", "y"), *enumerate(cells)])
    return read(tmp_path / "data.csv", target="y").y


@pytest.mark.parametrize("spell", [json.dumps, repr, lambda row: str(np.array(row, object))])
@given(rows=st.lists(st.lists(labels, max_size=3), min_size=1, max_size=4))
def test_lists_as_programs_write_them(tmp_path, spell, rows):
    assert read_labels(tmp_path, map(spell, rows)) == rows


def test_lists_of_numbers(tmp_path):
    assert read_labels(tmp_path, ["[1, 20]", "[]", "[3]"]) == [[1, 20], [], [3]]


@pytest.mark.parametrize(
    "cells",
    [
        ["[x]", "[bold]"],
        ["[0, 5]", "[6, 9]"],
        ["['a']", "b"],
        ["[007]"],
        ["['\\ud800']", "['\\x']"],
    ],
)
def test_other_labels_in_brackets_stay_as_written(tmp_path, cells):
    assert read_labels(tmp_path, cells) == cells


def test_an_empty_cell_is_not_an_empty_list(tmp_path):
    with pytest.warns(RuleWarning, match="1 row without a label, first line 3"):
        assert read_labels(tmp_path, ["['a']", ""]) == [["a"]]
