"""Printed rules, changed by hand, as the model of a command."""

import json
import subprocess
from pathlib import Path

import polars as pl
import pytest

from tests.cli.conftest import GPURULES, TEXT_JOB, write_csv


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_printed_rules_can_be_edited_and_run(run, encoding):
    edited = "old AND wine => ride\n" + run("fit", *TEXT_JOB).out
    Path("rules.txt").write_text(edited, encoding, newline="\r\n")
    assert run("predict", "rules.txt", "notes.csv").out.split()[1:5] == [
        *["ride", "drink", "ride", "ride"]
    ]
    assert json.loads(run("evaluate", "rules.txt", "notes.csv", "--json").out)["accuracy"] == 0.75


@pytest.mark.parametrize("line", [b"wine OR beer => drink", "café => drink".encode("cp1252")])
def test_a_slip_is_named_by_its_line(run, line):
    Path("rules.txt").write_bytes(b"bike => ride\n" + line + b"\nOTHERWISE => ride")
    run("predict", "rules.txt", "notes.csv").assert_refused("line 2")


def test_a_column_whose_rules_were_deleted_is_not_needed(run):
    Path("rules.txt").write_text("age > 3 => a\nOTHERWISE => b\ncolumns: age number, city category")
    write_csv("new.csv", ["age"], [[4], [2]])
    assert run("predict", "rules.txt", "new.csv").out == "prediction\na\nb\n"


@pytest.mark.parametrize("data", [["notes.csv"], ["notes.csv", "--text", "note"], ["notes"]])
def test_a_default_alone_takes_any_data(run, data):
    Path("notes/ride").mkdir(parents=True)
    Path("notes/ride/1").write_text("bike")
    Path("rules.txt").write_text("OTHERWISE => ride")
    assert {row[-1] for row in run("predict", "rules.txt", *data).rows()[1:]} == {"ride"}
    assert run("evaluate", "rules.txt", *data, "--target", "topic").code == 0


def test_rules_without_settings_use_a_formats_own_columns(run):
    Path("notes/ride").mkdir(parents=True)
    Path("notes/ride/1").write_text("bike")
    Path("rules.txt").write_text("bike => ride\nOTHERWISE => drink")
    assert json.loads(run("evaluate", "rules.txt", "notes", "--json").out)["accuracy"] == 1
    run("evaluate", "rules.txt", "notes.csv", "--text", "note").assert_refused("--target")


@pytest.mark.parametrize("command", ["fit", "cv"])
@pytest.mark.parametrize("option", ["--forbid", "--initial-rules"])
def test_a_learner_that_cannot_be_steered_says_so(run, command, option):
    done = run(command, *TEXT_JOB, option, "x")
    done.assert_refused(f"the learner negation does not take {option}")


@pytest.mark.parametrize("default", ["", "OTHERWISE => drink"])
def test_fit_starts_from_edited_rules_and_avoids_what_is_forbidden(run, default):
    job = TEXT_JOB[:-2]
    Path("rules.txt").write_text(f"old AND bike => ride\n{default}")
    started = run("fit", *job, "--initial-rules", "rules.txt")
    assert "old AND bike => ride" in started.out
    assert "old" not in run("fit", *job).out.split()
    assert run("cv", *job, "--initial-rules", "rules.txt", "--folds", 2).code == 0
    run("fit", *job, "--initial-rules", "rules.txt", "-o", "rules.txt").assert_refused("an input")

    forbidden = ["--forbid", "bike", "--forbid", "wine"]
    assert json.loads(run("cv", *job, "--folds", 2, "--json").out)["accuracy"] == 1
    assert json.loads(run("cv", *job, *forbidden, "--folds", 2, "--json").out)["accuracy"] < 1
    done = run("fit", *job, *forbidden)
    assert done.code == 0
    assert [line for line in done.out.splitlines() if "bike" in line or "wine" in line] == [
        "forbid: bike, wine"
    ]


def test_fit_updates_a_model_and_takes_its_columns(run):
    data, *job = TEXT_JOB[:-2]
    printed = run("fit", data, *job).out
    Path("old.txt").write_text(f"# Ours\nold AND bike => ride +3\n{printed}")
    assert run("fit", data, "--start-from", "old.txt", "-o", "new.json").code == 0
    first = next(line for line in run("show", "new.json").out.splitlines() if "old AND" in line)
    assert first.endswith("# Ours")
    run("fit", data, "--start-from", "old.txt", "-o", "old.txt").assert_refused("an input")
    run("fit", *TEXT_JOB, "--start-from", "old.txt").assert_refused("does not take --start-from")


@pytest.mark.parametrize("declared", ["", "columns: note text, age number"])
@pytest.mark.parametrize("command", [["predict"], ["explain"], ["evaluate", "--target", "topic"]])
@pytest.mark.parametrize("data", ["notes.csv", "notes.jsonl", "notes.parquet"])
def test_a_column_that_the_data_lacks_is_named_with_its_line(run, declared, command, data):
    pl.read_csv("notes.csv").write_ndjson("notes.jsonl")
    pl.read_csv("notes.csv").write_parquet("notes.parquet")
    text = f"# mine\nnote HAS bike => a\nage > 3 => a\nage > 1 => a\nOTHERWISE => b\n{declared}"
    Path("rules.txt").write_text(text)
    run(*command, "rules.txt", data).assert_refused("'age' (line 3 of the rules)")


def test_a_multi_label_vote_is_fitted_saved_and_run_in_a_new_process(run):
    topics = {
        "Red bike": ["red", "ride"],
        "red wine": ["red"],
        "old bike": ["ride"],
        "old wine": [],
    }
    write_csv("tags.csv", ["note", "tags"], list(topics.items()) * 20)
    printed = run("fit", "tags.csv", "--target", "tags", "--text", "note", "-o", "model.json").out
    Path("rules.txt").write_text(printed)
    assert json.loads(run("evaluate", "rules.txt", "tags.csv", "--json").out)["accuracy"] == 1
    command = [*GPURULES, "predict", "model.json", "tags.csv"]
    output = subprocess.run(command, capture_output=True, check=True).stdout
    assert list(map(json.loads, pl.read_csv(output)["prediction"])) == list(topics.values()) * 20
