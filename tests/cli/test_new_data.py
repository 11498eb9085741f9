"""New data is never misread in silence, and each of its rows gets a prediction."""

import json
import warnings
from pathlib import Path

import dask.dataframe as dd
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from gpurules import InputError, RipperClassifier, RuleSet, RuleWarning, evaluate
from gpurules.readers import ReadOptions, cells, read, read_batches, source
from tests.cli.conftest import write_csv

FORMATS = ["csv", "jsonl", "parquet", "xlsx"]
RATE = "rate > 0.6 => high\nOTHERWISE => low\ncolumns: rate number"
JOB = 'job == "big boss" => high\nOTHERWISE => low\ninput: columns'


def saved(suffix, **columns):
    path, rows = Path(f"new.{suffix}"), list(zip(*columns.values(), strict=True))
    if suffix == "csv":
        write_csv(path, columns, rows)
    elif suffix == "jsonl":
        path.write_text("\n".join(json.dumps(dict(zip(columns, r, strict=True))) for r in rows))
    elif suffix == "parquet":
        pl.DataFrame(columns).write_parquet(path)
    else:
        with xlsxwriter.Workbook(path) as book:
            sheet = book.add_worksheet()
            for number, row in enumerate([list(columns), *rows]):
                sheet.write_row(number, 0, row)
    return path


@pytest.fixture
def predict(run):
    def predict(rules, path, *options):
        RuleSet.parse(rules).save("model.json")
        return run("predict", "model.json", path, *options)

    return predict


def labels(done):
    return [row[-1] for row in done.rows()[1:]]


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize(
    ("unit", "rates", "cause"),
    [(' unit "%"', ["0", "0.9"], "'0.9' has no % sign"), ("", ["0%", "90%"], "'90%' has a % sign")],
)
def test_a_per_cent_sign_is_neither_added_nor_dropped(predict, suffix, unit, rates, cause):
    path = saved(suffix, rate=rates)
    predict(RATE + unit, path).assert_refused(cause)
    if suffix != "parquet":  # There, a few strings are categories unless their type is given.
        with pytest.raises(InputError, match=cause):
            read(path, model=RuleSet.parse(RATE + unit))
    assert labels(predict(RATE + unit, path, "--numbers", "rate")) == ["low", "high"]
    with pytest.raises(InputError, match=cause.replace("' ", "', which ")):
        RuleSet.parse(RATE + unit).predict(pd.DataFrame({"rate": rates}))


def test_a_long_column_is_held_to_its_per_cent_sign(predict):
    path = saved("csv", rate=["5"] * cells.BULK_ROWS)
    predict(RATE + ' unit "%"', path).assert_refused("no % sign")


@pytest.mark.parametrize("suffix", FORMATS[1:])
def test_typed_numbers_are_fractions_and_large_ones_are_reported(predict, suffix):
    done = predict(RATE + ' unit "%"', saved(suffix, rate=[0.05, 0.9, 2.5]))
    assert (labels(done), done.err) == (["low", "high", "high"], "")
    assert "5 as 500%" in predict(RATE + ' unit "%"', saved(suffix, rate=[5, 0, 0, 90])).err


def test_training_refuses_a_mixture_of_percentages_and_bare_numbers(run):
    rates, y = [f"{k}%" for k in range(1, 29)], ["a", "b"] * 15
    assert read(saved("csv", rate=[*rates, "0", "NA"], y=y), target="y").X["rate"][0] == 0.01
    with pytest.raises(InputError, match=r"line 31.*'7' has no % sign"):
        read(saved("csv", rate=[*rates, "0", "7"], y=y), target="y")
    with pytest.raises(InputError, match="'7', which has no % sign"):
        RipperClassifier().fit(pd.DataFrame({"rate": [*rates, "0", "7"]}), y)


def test_a_column_in_thousands_refuses_millions():
    with pytest.raises(InputError, match="'2M', but the rules expect numbers in k"):
        RuleSet.parse(RATE + " unit k").predict(pd.DataFrame({"rate": ["5k", "2M"]}))


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("slip", ["Big Boss", "big\xa0boss", "big  boss", "big\u200bboss"])
def test_a_respelled_category_is_reported_beside_the_right_one(predict, suffix, slip):
    done = predict(JOB, saved(suffix, job=["big boss", slip, "clerk", slip]))
    assert labels(done) == ["high", "low", "low", "low"]
    assert 'is not "big boss" in "job" (2 rows)' in done.err


def test_a_respelled_category_is_reported_among_any_other_values():
    rules, many = RuleSet.parse(JOB), [f"job {k}" for k in range(12_000)] * 2
    for others in (["big boss"], [3], many):
        with pytest.warns(RuleWarning, match="BIG BOSS"):
            rules.predict(pd.DataFrame({"job": [*others, "BIG BOSS"]}))
    lazy = dd.from_pandas(pd.DataFrame({"job": ["big boss", "BIG BOSS"]}), npartitions=2)
    with pytest.warns(RuleWarning, match="BIG BOSS"):
        rules.predict(lazy).compute(scheduler="sync")


def test_whatever_applies_rules_reports_a_respelled_category_once():
    rules = RuleSet.parse('job == "big boss" => high +8\nSTART => low +4\nscale: 0.1')
    X, y = pd.DataFrame({"job": ["big boss", "Big Boss"]}), ["high", "low"]
    uses = [rules.predict, rules.predict_proba, rules.matches, rules.explain, rules.contributions]
    for apply in (*uses, lambda X: rules.recount(X, y), lambda X: evaluate(rules, X, y)):
        with warnings.catch_warnings(record=True, action="always") as caught:
            apply(X)
        assert sum("Big Boss" in str(one.message) for one in caught) == 1


def test_a_code_that_a_spreadsheet_has_stripped_of_its_zeros_is_reported(predict):
    rules = JOB.replace("big boss", "007")
    assert 'spelling is "7"' in predict(rules, saved("xlsx", job=[7, 12])).err


def test_two_spellings_that_training_told_apart_are_not_reported():
    X = pd.DataFrame({"unit": ["mW", "MW", "kW"] * 20})
    model = RipperClassifier().fit(X, X.unit == "MW")
    with warnings.catch_warnings(action="error"):
        assert model.score(X, X.unit == "MW") == 1


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("others", [{}, {"note": [None, "a", None, "b"]}])
def test_a_row_of_missing_values_gets_a_prediction(predict, suffix, others):
    path = saved(suffix, rate=[None, 0.9, None, 0.8], **others)
    assert labels(predict(RATE, path)) == ["low", "high", "low", "high"]


@given(
    st.lists(st.lists(st.sampled_from([None, "x", 'a "b"\n\nc']), min_size=3, max_size=3)),
    st.integers(1, 3),
    st.sampled_from(",;\t"),
    st.booleans(),
    st.sampled_from([16, 10**6]),
)
def test_every_row_that_was_written_is_read(run, rows, width, delimiter, has_header, block_size):
    names = [f"column_{k + 1}" for k in range(width)]
    rows = [tuple(row[:width]) for row in [*rows[:1], ["x"] * 3, *rows[1:]]]
    frame = pl.DataFrame(rows, dict.fromkeys(names, pl.String), orient="row")
    frame.write_csv("new.csv", separator=delimiter, include_header=has_header)
    options = ReadOptions(quotes="csv", no_header=not has_header, delimiter=delimiter)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(source, "BLOCK_SIZE", block_size * 5)
        batches = read_batches("new.csv", types=dict.fromkeys(names, "text"), options=options)
        assert [row for batch in batches for row in batch.X.rows()] == rows
