import gzip
import json
from datetime import date

import pytest

from gpurules.errors import InputError
from gpurules.readers import read, read_batches


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


CLEAN = lines(
    {"n": 1, "x": 0.5, "zip": "01234", "on": "2024-01-31", "ok": True, "mixed": 1, "y": 3},
    {"y": 7, "x": 2, "zip": "NA", "on": None, "ok": False, "mixed": "2.5"},
)


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (CLEAN, "a.jsonl"),
        (CLEAN, "a.txt"),
        (gzip.compress(CLEAN.encode()), "a.JSONL.gz"),
        (CLEAN.replace("\n", "\r\n\r\n").encode("utf-16"), "a.ndjson"),
        (CLEAN.rstrip().encode("utf-8-sig"), "a.json"),
    ],
)
def test_values_keep_their_types(write, content, name):
    dataset = read(write(content, name), target="y")
    assert dataset.X.rows() == [
        (1, 0.5, "01234", date(2024, 1, 31), True, 1.0),
        (None, 2.0, "NA", None, False, 2.5),
    ]
    assert dataset.y == [3, 7]


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ([[], ["a", "b"], "c"], [[], ["a", "b"], ["c"]]),
        ([[1, 2], []], [[1, 2], []]),
        ([[], []], [[], []]),
        ([["a"]], [["a"]]),
        ([1, "007"], ["1", "007"]),
    ],
)
def test_labels(write, labels, expected):
    path = write(lines(*({"x": 1, "y": label} for label in labels)), "a.jsonl")
    assert read(path, target="y").y == expected


def test_quoted_numbers_are_numbers(write):
    assert read(write(lines({"x": "1.5"}, {"x": "NA"}), "a.jsonl")).X["x"].to_list() == [1.5, None]


def test_awkward_values_are_read(write):
    path = write(lines({"a": "cut \ud83d", "b": 10**30, "c": float("nan"), "d": [1]}), "a.jsonl")
    assert read(path).X.rows() == [("cut ?", str(10**30), None, "[1]")]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"x": 1, "y": ', "line 3 is not valid JSON"),
        ("[1, 2]", "line 3 is not a JSON object"),
        ("[" * 100_000, "line 3 is nested too deeply"),
        ('{"x": 1, "y": ["a", null]}', "line 3: the label .* is missing"),
        ('{"x": 1, "y": {"a": 1}}', "line 3: a label must be"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_line_is_named(write, line, message):
    with pytest.raises(InputError, match=message):
        read(write(f'{{"x": 1, "y": "a"}}\n\n{line}\n', "a.jsonl"), target="y")


def test_batches_have_a_row_for_each_line(write, small_blocks):
    path = write(lines({"x": "5"}, *[{}] * 100), "a.jsonl")
    batches = list(read_batches(path, types={"x": "number"}))
    assert len(batches) > 1
    assert [value for batch in batches for value in batch.X["x"]] == [5] + [None] * 100


@pytest.mark.parametrize(
    ("last", "expected"),
    [({}, None), ({"x": None}, None), ({"x": 1.5}, "1.5"), ({"x": "\ud83d"}, "?")],
)
def test_a_column_of_strings_may_end_in_anything_many_blocks_later(
    write, small_blocks, last, expected
):
    path = write(lines(*[{"x": "word", "y": "a"}] * 20, last | {"y": 2}), "a.jsonl")
    dataset = read(path, target="y", text=["x"])
    assert dataset.X["x"].to_list() == ["word"] * 20 + [expected]
    assert dataset.y == ["a"] * 20 + ["2"]


def test_a_fault_in_a_document_is_named_by_its_line(write):
    with pytest.raises(InputError, match="line 5 is not valid JSON"):
        read(write('\n[\n{"a": 1},\n\n{"a": }\n]\n', "data.json"))
