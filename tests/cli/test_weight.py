"""``--weight``: a row of weight 3 is three rows, in every command that reads labels."""

import json
from pathlib import Path

import polars as pl
import pytest

from tests.cli.conftest import write_csv

CELLS = [("a", "in", 30), ("a", "out", 4), ("b", "in", 5), ("b", "out", 21), ("c", "", 9)]
FIT = ("--target", "y", "--learner", "oner", "--backend", "numpy")


@pytest.fixture
def counted(run):
    write_csv("counts.csv", ["dept", "y", "n"], CELLS)
    write_csv("rows.csv", ["dept", "y"], [(dept, y) for dept, y, n in CELLS for _ in range(n)])
    assert run("fit", "rows.csv", *FIT, "-o", "model.json").code == 0
    Path("other.txt").write_text("dept == a => out\nOTHERWISE => out")


@pytest.mark.parametrize("suffix", ["csv", "parquet", "ndjson"])
def test_a_weight_counts_as_so_many_rows(run, counted, suffix):
    getattr(pl.read_csv("counts.csv"), f"write_{suffix}")(path := f"table.{suffix}")

    def both(*command, options=()):
        weighted = run(*command, path, "--weight", "n", *options)
        assert weighted.code == 0, weighted.err
        return weighted.out, run(*command, "rows.csv", *options).out

    fitted, repeated = both("fit", options=("--target", "y", "--backend", "numpy"))
    assert fitted.split("\n\n")[0] == repeated.split("\n\n")[0]
    assert len(set(both("recount", "model.json"))) == 1
    for command, figure in (
        (("evaluate", "model.json"), lambda found: found["confusion"]),
        (("diff", "other.txt", "model.json"), lambda found: found["predictions"]["scores"]),
    ):
        weighted, repeated = (figure(json.loads(out)) for out in both(*command, options=["--json"]))
        assert weighted == repeated
    scores = run("cv", path, *FIT, "--weight", "n", "--folds", "2", "--json")
    assert json.loads(scores.out)["total"] == 60


@pytest.mark.parametrize(
    ("cell", "cause"), [("-1", "but it is -1"), ("", "but it is missing"), ("many", "many")]
)
def test_a_bad_weight_is_placed(run, cell, cause):
    write_csv("bad.csv", ["dept", "y", "n"], [*CELLS[:2], ("b", "in", cell)])
    refused = run("fit", "bad.csv", *FIT, "--weight", "n")
    refused.assert_refused(cause)
    assert "line 4" in refused.err


def test_weights_need_a_column_with_no_other_use(run, counted):
    run("fit", "counts.csv", *FIT, "--weight", "y").assert_refused("another use")
    run("fit", "counts.csv", *FIT, "--weight", "m").assert_refused("m")
    Path("matrix.svm").write_text("1 1:1\n0 2:1\n")
    run("fit", "matrix.svm", "--weight", "n").assert_refused("--weight needs a table")
    assert run("predict", "model.json", "counts.csv", "--weight", "n").code == 2


@pytest.mark.parametrize("costs", ['{"out": 9}', "out:9", "{out:9,in:1}", '{("out", "in"): 9}'])
def test_costs_outweigh_the_counts(run, counted, costs):
    job = ("counts.csv", "--target", "y", "--weight", "n", "--backend", "numpy")
    assert run("fit", *job, "--set", f"costs={costs}", "-o", "model.json").code == 0
    assert run("predict", "model.json", "counts.csv").rows()[1] == ["out"]
