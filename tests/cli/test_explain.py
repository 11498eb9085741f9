import json
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import polars as pl
import pytest

from gpurules.rules.spelling import quote
from tests.cli.conftest import write_csv
from tests.evaluation.pages import HOSTILE


@pytest.fixture
def rules(run):
    text = "bike AND NOT old => ride\nOTHERWISE => drink\ntext column: note"
    Path("rules.txt").write_text(text)
    return "rules.txt"


def objects(done):
    assert done.code == 0, done.err
    return [json.loads(line) for line in done.out.splitlines()]


def test_a_typed_document(run, rules):
    assert run("explain", rules, "-d", "An old\nbike").out.splitlines() == [
        "Row 1: An old bike",
        "Prediction: drink",
        "Matched (* decided):",
        "  * rule 2: OTHERWISE => drink",
        "Blocked:",
        "    rule 1: bike AND NOT old => ride  (by old)",
        "",
    ]


def test_json(run, rules):
    red, old = objects(run("explain", rules, "-d", "red bike", "-d", "old bike", "--json"))
    rule = {"number": 1, "conditions": ["bike", "NOT old"], "label": "ride", "points": 0}
    assert red == {
        "row": 1,
        "prediction": "ride",
        "totals": [],
        "reasons": ["bike AND NOT old"],
        "matched": [rule | {"decided": True}],
        "words": ["bike"],
        "blocked": [],
    }
    assert old["blocked"] == [rule | {"by": ["old"]}]


def test_every_row_agrees_with_predict(run, model):
    explained = objects(run("explain", model, "notes.csv", "--json"))
    assert [[row["prediction"]] for row in explained] == run("predict", model, "notes.csv").rows()[
        1:
    ]


def test_rows_are_picked_across_batches_and_reading_stops_after_the_last(run, rules):
    def batches(path, model, *_):
        for first in (1, 4, 7):
            yield model, pl.Series([f"note{k}" for k in range(first, first + 3)])
        pytest.fail("read too far")

    with mock.patch("gpurules.cli.commands.explain.read_for_model", batches):
        out = run("explain", rules, "notes.csv", "--rows", "9, 3-4", "--rows", "4").out
    headings = [line for line in out.splitlines() if line.startswith("Row")]
    assert headings == ["Row 3: note3", "Row 4: note4", "Row 9: note9"]


def test_a_range_may_run_past_the_end(run, rules):
    done = run("explain", rules, "notes.csv", "--rows", f"19-{10**15}", "--json")
    assert [row["row"] for row in objects(done)] == [19, 20]


def test_a_table_row_shows_its_tested_cells(run):
    Path("table.txt").write_text('size > 1 AND code != "007" => big\nOTHERWISE => small')
    write_csv("table.csv", ["size", "code"], [(2.5, "7"), (3, "007")])
    out = run("explain", "table.txt", "table.csv").out
    assert 'Row 1: size = 2.5, code = "7"\nPrediction: big' in out
    assert '(by code == "007")' in out
    run("explain", "table.txt", "-d", "text").assert_refused("give a DATA file")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "either a DATA file or --document"),
        (["notes.csv", "-d", "bike"], "either a DATA file or --document"),
        (["notes.csv", "--rows", "21"], "no row 21: the data has 20 rows"),
        (["-d", "\udcff"], "not valid Unicode"),
        *((["notes.csv", f"--rows={bad}"], "--rows takes") for bad in ("0", "5-2", "-1", "", "x")),
    ],
)
def test_bad_input_is_refused(run, rules, arguments, cause):
    run("explain", rules, *arguments).assert_refused(cause)


@pytest.mark.parametrize("text", [*HOSTILE, "\x9b2J"])
def test_text_cannot_steer_the_terminal_or_add_a_line(run, text):
    Path("rules.txt").write_text(f"bike => {quote(text)}\nOTHERWISE => other", encoding="utf-8")
    lines = run("explain", "rules.txt", "-d", f"bike {text}").out.split("\n")
    assert len(lines) == 7
    assert all(line.isprintable() for line in lines)
    assert objects(run("explain", "rules.txt", "-d", "bike", "--json"))[0]["prediction"] == text


def test_results_are_utf_8_whatever_the_locale(run):
    Path("rules.txt").write_text("bike => 東京\nOTHERWISE => other", encoding="utf-8")
    command = [sys.executable, "-m", "gpurules", "show", "rules.txt"]
    env = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert "東京" in subprocess.run(command, env=env, capture_output=True).stdout.decode()
