"""Regression through the commands."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from gpurules import load
from tests.cli.conftest import write_csv

SIZES = np.arange(120) % 40
PRICES = 1000 + 500.5 * (SIZES > 19) + np.random.default_rng(0).integers(-30, 30, 120)
JOB = ("prices.csv", "--target", "price", "--backend", "numpy")


def write_prices(spell=str, prices=PRICES):
    write_csv("prices.csv", ["size", "price"], zip(SIZES, map(spell, prices), strict=True))


@pytest.fixture
def fitted(run):
    write_prices()
    result = run("fit", *JOB, "-o", "model.json")
    assert result.code == 0, result.err
    return result


def test_fractions_choose_the_regressor_and_every_command_takes_its_model(run, fitted):
    assert "so the learner is regressor" in fitted.err
    assert fitted.out.startswith(("size > 19.5 => +", "size <= 19.5 => -"))
    Path("rules.txt").write_text(fitted.out, encoding="utf-8")
    expected = load("model.json").predict(pl.DataFrame({"size": SIZES})).tolist()
    for model in ("model.json", "rules.txt"):
        assert [
            float(cell) for (cell,) in run("predict", model, "prices.csv").rows()[1:]
        ] == expected
    scored = ("model.json", "prices.csv")
    assert json.loads(run("evaluate", *scored, "--json").out)["r2"] > 0.98
    assert json.loads(run("report", *scored, "--json").out)["rules"][0]["covered"] == 60
    assert (
        json.loads(run("explain", *scored, "--json", "--rows", "1").out)["prediction"]
        == expected[0]
    )
    assert run("report", *scored, "-o", "page.html").code == 0
    assert "(covers 120)" in run("recount", *scored, "--points").out
    assert run("drift", *scored).out.startswith("No drift")
    assert "Predictions changed: 0 of 120" in run("diff", "rules.txt", *scored).out
    run("predict", *scored, "--proba").assert_refused("no probabilities")


@pytest.mark.parametrize("spell", ["${:,}".format, lambda price: str(price).replace(".", ",")])
def test_a_target_is_read_as_the_other_numbers_are(run, fitted, spell):
    write_prices(spell)
    assert run("fit", *JOB).out == fitted.out


def test_cv_and_compare_choose_the_regressor_too(run):
    write_prices()
    pooled = json.loads(run("cv", *JOB, "--folds", 3, "--json").out)
    (compared,) = json.loads(run("compare", *JOB, "--folds", 3, "--json").out)
    assert (compared["learner"], compared["r2"]) == ("regressor", pooled["r2"])
    assert pooled["r2"] > 0.9
    assert "RMSE" in run("compare", *JOB, "--folds", 2, "--learner", "regressor:max_size=1").out
    mixed = run("compare", *JOB, "--learner", "regressor", "--learner", "oner")
    mixed.assert_refused("do not compare")


@pytest.mark.parametrize("n_values", [30, 100])
def test_whole_numbers_stay_classes_and_the_warning_names_the_option(run, n_values):
    write_prices(prices=1000 + np.arange(120) % n_values)
    as_classes = run("fit", *JOB, "--set", "max_size=1", "--set", "max_conditions=1")
    assert "decision: vote" in as_classes.out
    assert sum("--learner regressor" in line for line in as_classes.err.splitlines()) == 1
    assert "decision: sum" in run("fit", *JOB, "--learner", "regressor").out


def test_a_named_classifier_and_typed_text_keep_fractions_as_classes(run):
    write_prices(prices=(SIZES > 19) + 0.5)
    assert 'classes: "0.5", "1.5"' in run("fit", *JOB, "--learner", "oner").out
    pl.read_csv("prices.csv", schema_overrides={"price": pl.String}).write_parquet("p.parquet")
    assert 'classes: "0.5", "1.5"' in run("fit", "p.parquet", *JOB[1:]).out
    pl.read_csv("prices.csv").write_parquet("p.parquet")
    assert "decision: sum" in run("fit", "p.parquet", *JOB[1:]).out
    run("fit", "p.parquet", *JOB[1:], "--learner", "oner").assert_refused("--learner regressor")


def test_a_regression_model_to_go_on_from_chooses_the_regressor(run, fitted):
    write_prices(prices=PRICES.astype(int))
    assert "decision: sum" in run("fit", *JOB, "--start-from", "model.json").out
    Path("given.txt").write_text("size > 19 => +400\n")
    given = run("fit", *JOB, "--initial-rules", "given.txt", "--learner", "regressor")
    assert given.out.startswith("size > 19 => +400 ")


def test_a_word_in_the_target_is_named(run, fitted):
    write_prices(prices=["cheap", *PRICES[1:]])
    run("fit", *JOB).assert_refused("'cheap' is not a number")
    run("fit", *JOB, "--learner", "regressor").assert_refused("'cheap' is not a number")
    run("evaluate", "model.json", "prices.csv").assert_refused("'cheap' is not a number")
