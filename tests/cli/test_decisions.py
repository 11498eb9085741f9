"""After the fit: a scorecard, identifiers beside the scores, a recount and a check for drift."""

import json
import math
from pathlib import Path

import duckdb
import polars as pl
import pytest

from tests.cli.conftest import write_csv

RULES = "fault == own => yes +2\nSTART => no +1\ntarget: fraud"
CLAIMS = [("007", "own", "yes"), ("=1+1", "other", "no"), ("", "other", "no"), ("a,b", "own", "no")]


@pytest.fixture
def counted(run):
    Path("rules.txt").write_text(RULES)
    write_csv("claims.csv", ["id", "fault", "fraud"], CLAIMS * 100)
    done = run("recount", "rules.txt", "claims.csv", "-o", "model.json")
    assert done.out.startswith("fault == own => yes +2  (covers 200, errors 100)")
    return "model.json"


@pytest.mark.parametrize("data", ["claims.csv", "claims.jsonl", "claims.parquet"])
def test_identifiers_are_passed_through_as_they_are(run, counted, data):
    table = pl.read_csv("claims.csv", infer_schema=False)
    table.write_ndjson("claims.jsonl")
    table.write_parquet("claims.parquet")
    header, *rows = run("predict", counted, data, "--keep", "id", "--keep", "fault").rows()
    assert header == ["id", "fault", "prediction"]
    assert rows[:4] == [
        [name, fault, "yes" if fault == "own" else "no"] for name, fault, _ in CLAIMS
    ]


def test_what_is_kept_is_checked_and_safe_in_a_spreadsheet(run, counted):
    assert run("predict", counted, "claims.csv", "--keep", "id", "-o", "out.csv").code == 0
    assert Path("out.csv").read_text().splitlines()[1:3] == ["007,yes", "'=1+1,no"]
    run("predict", counted, "claims.csv", "--keep", "number").assert_refused("number")
    write_csv("old.csv", ["prediction", "fault"], [("x", "own")])
    run("predict", counted, "old.csv", "--keep", "prediction").assert_refused("--keep")


def test_columns_are_kept_beside_documents(run, model):
    rows = run("predict", model, "notes.csv", "--keep", "topic", "--keep", "note").rows()
    assert rows[:2] == [["topic", "note", "prediction"], ["ride", "red bike", "ride"]]


def test_the_scorecard(run, counted):
    assert "+2  50.0%  50.0%  fault == own" in run("show", counted, "--scorecard").out
    assert (
        "-2  50.0%   50.0%  fault == own"
        in run("show", counted, "--scorecard", "--label", "no").out
    )
    run("show", counted, "--label", "no").assert_refused("--scorecard")


def test_a_scaled_score_is_the_same_on_the_card_in_a_file_and_in_sql(run):
    Path("rules.txt").write_text(f"{RULES}\nscale: {math.log(2)}")
    write_csv("claims.csv", ["fault"], [("own",), ("other",)])
    scaled = ["--base", "500", "--odds", "2"]
    assert (
        "starts at 500.\n\nfault\n  -40  fault == own"
        in run("show", "rules.txt", "--scorecard", *scaled).out
    )
    assert run(
        "predict", "rules.txt", "claims.csv", "--points", "--reasons", "2", *scaled
    ).rows() == [
        ["prediction", "score", "reason_1", "reason_2"],
        ["yes", "460", "fault == own", ""],
        ["no", "500", "", ""],
    ]
    score = run("export", "rules.txt", "--to", "duckdb", "--select", "score", *scaled).out
    assert duckdb.sql(f"SELECT {score} FROM 'claims.csv'").fetchall() == [(460,), (500,)]


def test_points_and_reasons_are_for_a_label(run, counted):
    rows = run(
        "predict", counted, "claims.csv", "--points", "--reasons", "1", "--label", "no"
    ).rows()
    assert rows[1:3] == [["yes", "-1", ""], ["no", "1", "fault != own"]]
    assert (
        "Reasons for no: fault != own"
        in run("explain", counted, "claims.csv", "--rows", "2", "--label", "no").out
    )
    Path("three.txt").write_text(f"{RULES}\nfault == other => maybe +3")
    assert run("predict", "three.txt", "claims.csv", "--points", "--reasons", "1").rows()[:3] == [
        ["prediction", "points(maybe)", "points(no)", "points(yes)", "reason_1"],
        ["yes", "0", "1", "2", "fault == own"],
        ["maybe", "3", "1", "0", "fault == other"],
    ]


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ("--reasons 0", "at least 1"),
        ("--label no", "--points or --reasons"),
        ("--pdo 20", "go with --points"),
        ("--points --pdo -1", "pdo must be"),
        ("--points --label perhaps", "no label"),
    ],
)
def test_bad_requests_for_scores(run, counted, asked, cause):
    run("predict", counted, "claims.csv", *asked.split()).assert_refused(cause)


def test_an_edit_is_flagged_until_it_is_recounted(run, counted):
    Path("rules.txt").write_text(run("show", counted).out.replace("== own", "!= own"))
    assert "rule 1 (fault != own) was edited" in run("predict", "rules.txt", "claims.csv").err
    assert "--points" in run("recount", "rules.txt", "claims.csv").err
    done = run("recount", "rules.txt", "claims.csv", "--points", "-o", "new.json")
    assert (done.err, run("predict", "new.json", "claims.csv").err) == ("", "")
    assert done.out.startswith("fault != own => yes -")


def test_drift_fails_a_pipeline(run, counted):
    done = run("drift", counted, "claims.csv")
    assert (done.code, done.out[:8]) == (0, "No drift")
    write_csv("new.csv", ["fault", "fraud"], [("owner", "no"), ("other", "no")] * 100)
    done = run("drift", counted, "new.csv", "--json")
    assert (done.code, json.loads(done.out)["drifted"]) == (3, True)
    for command in ("predict", "evaluate"):
        done = run(command, counted, "new.csv")
        assert (done.code, done.err.count('the nearest spelling is "owner"')) == (0, 1)


def test_a_sorted_file_is_judged_whole(run, counted, monkeypatch):
    monkeypatch.setattr("gpurules.readers.parquet.BATCH_ROWS", 200)
    pl.read_csv("claims.csv", infer_schema=False).sort("fault").write_parquet("sorted.parquet")
    assert run("predict", counted, "sorted.parquet").err == ""
    assert run("drift", counted, "sorted.parquet").code == 0
