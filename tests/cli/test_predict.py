import csv
import importlib
import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import gpurules
from gpurules import NegationRuleClassifier
from gpurules.cli.commands.predict import for_spreadsheet
from gpurules.readers import Dataset
from tests.cli.conftest import NOTES, TEXT_JOB, write_csv

AWKWARD = [
    "=1+1",
    "-1",
    "007",
    "a,b",
    'say "hi"',
    "two\nlines",
    "[bold]x",
    "東京",
    "a;=1",
    "\x1b[2J",
]


def test_a_model_file_is_enough_to_predict(run, model):
    write_csv("new.csv", ["id", "note"], [(1, "Wine!"), (2, "my BIKE")])
    assert run("predict", model, "new.csv").out == "prediction\ndrink\nride\n"


def test_probabilities_keep_every_digit(run, model):
    header, *rows = run("predict", model, "notes.csv", "--proba").rows()
    assert header == ["prediction", "p(drink)", "p(ride)"]
    expected = gpurules.load(model).predict_proba([note for note, _ in NOTES * 5])
    assert np.array_equal(np.array(rows)[:, 1:].astype(float), expected)


def test_labels_come_back_as_given_and_a_file_holds_no_formula(run):
    rows = [(f"word{k}", label) for k, label in enumerate(AWKWARD)] * 10
    write_csv("notes.csv", ["note", "topic"], rows)
    assert run("fit", *TEXT_JOB, "--set", "min_laplace=0", "-o", "model.json").code == 0
    assert run("predict", "model.json", "notes.csv").rows()[1:11] == [[a] for a in AWKWARD]
    assert run("predict", "model.json", "notes.csv", "-o", "out.csv").out == ""
    for delimiter in ",;":
        with Path("out.csv").open(newline="", encoding="utf-8") as file:
            written = list(csv.reader(file, delimiter=delimiter))
        assert written[1:11] == [["'=1+1"], *([label] for label in AWKWARD[1:])]


@pytest.mark.parametrize("cell", ["=A1", "+A1", "-1+1", "@SUM(A1)", " =1", "\t1", "\r=1", "-\n1+1"])
def test_formulas_become_text(cell):
    assert for_spreadsheet(cell) == f"'{cell}"


@pytest.mark.parametrize("cell", ["-1", "+1", "-0.5", "-1e-09", "+", "-", "<=50K", "a=b"])
def test_other_labels_are_left_alone(cell):
    assert for_spreadsheet(cell) == cell


def test_multi_label_predictions_are_json_arrays(run):
    rows = [("bike", ["a,b"]), ("wine", ["c"]), ("bike wine", ["a,b", "c"]), ("red", [])] * 5
    lines = (json.dumps({"note": note, "topic": labels}) for note, labels in rows)
    Path("notes.jsonl").write_text("\n".join(lines))
    assert run("fit", "notes.jsonl", *TEXT_JOB[1:], "-o", "model.json").code == 0
    cells = run("predict", "model.json", "notes.jsonl").rows()[1:]
    assert [json.loads(cell) for (cell,) in cells] == [labels for _, labels in rows]
    assert json.loads(run("evaluate", "model.json", "notes.jsonl", "--json").out)["micro_f1"] == 1


def test_a_table_is_read_with_the_types_of_training_in_any_column_order(run):
    rows = [("007", "spy"), ("7", "digit"), ("x", "letter")] * 10
    write_csv("table.csv", ["code", "kind"], rows)
    assert run("fit", "table.csv", "--target", "kind", "-o", "model.json").code == 0
    write_csv("new.csv", ["other", "code"], [("a", "7"), ("b", "007")])
    assert run("predict", "model.json", "new.csv").out == "prediction\ndigit\nspy\n"
    run("predict", "model.json", "new.csv", "--text", "code").assert_refused("from a table")
    run("predict", "model.json", "notes.csv").assert_refused("code")


def test_a_model_without_rules_predicts_every_row(run):
    write_csv("table.csv", ["same", "kind"], [("x", "a"), ("x", "b")] * 5)
    assert run("fit", "table.csv", "--target", "kind", "-o", "model.json").code == 0
    assert len(run("predict", "model.json", "table.csv").rows()) == 11
    assert json.loads(run("evaluate", "model.json", "table.csv", "--json").out)["total"] == 10


def test_a_model_from_python_needs_the_text_column(run):
    NegationRuleClassifier().fit(["bike", "wine"] * 5, [-1, 1] * 5).rules_.save("model.json")
    run("predict", "model.json", "notes.csv").assert_refused("--text")
    assert run("predict", "model.json", "notes.csv", "--text", "note").rows()[1:3] == [
        ["-1"],
        ["1"],
    ]


def test_a_failure_leaves_the_output_and_nothing_else(run, model):
    Path("out.csv").write_text("precious")
    before = set(Path().iterdir())
    run("predict", model, "notes.csv", "--text", "body", "-o", "out.csv").assert_refused("body")
    assert Path("out.csv").read_text() == "precious"
    assert set(Path().iterdir()) == before


@pytest.mark.parametrize("output", ["model.json", "notes.csv"])
def test_neither_input_is_overwritten(run, model, output):
    run("predict", model, "notes.csv", "-o", output).assert_refused("also an input")


@pytest.mark.parametrize("command", [["show"], ["predict", "notes.csv"], ["evaluate", "notes.csv"]])
def test_a_missing_damaged_or_newer_model_is_refused(run, model, command):
    Path("damaged.json").write_bytes(model.read_bytes()[:50])
    Path("future.json").write_text(json.dumps(json.loads(model.read_text()) | {"version": 999}))
    causes = {"absent.json": "absent.json", "damaged.json": "damaged.json", "future.json": "999"}
    for name, cause in causes.items():
        run(command[0], name, *command[1:]).assert_refused(cause)


def test_a_matrix_file_is_matched_by_name_not_by_position(run):
    Path("train.num").write_text("1 5 90\n1 7 91\n" * 10)
    Path("new.num").write_text("2 3 7 91\n3 4 5 90\n")
    assert run("fit", "train.num", "--target", "class", "-o", "model.json").code == 0
    assert run("predict", "model.json", "new.num").out == "prediction\n91\n90\n"
    assert json.loads(run("evaluate", "model.json", "new.num", "--json").out)["accuracy"] == 1


def test_small_batches_of_text_add_up_to_loading_the_kernels(monkeypatch):
    command, loaded = importlib.import_module("gpurules.cli.commands.predict"), []
    monkeypatch.setattr("gpurules.encoding.placement.pay_for", lambda size: size >= 25)
    monkeypatch.setattr(command, "import_module", loaded.append)
    batch = Dataset(pl.Series(["ten bytes.", None]), text_column="text")
    assert [len(loaded) for _ in command._loading_kernels([batch] * 3)] == [0, 0, 1]
