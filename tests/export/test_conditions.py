"""Each kind of condition on a table, in each engine."""

import math
from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from gpurules import RuleSet
from gpurules.encoding.features import number_between
from gpurules.rules import Condition
from gpurules.rules.conditions import Interval
from gpurules.rules.schema import Column, Notation, Schema
from tests.export.models import each_alone, only, schema_of

INF = math.inf
with_numbers = only("python", "duckdb", "sqlite", "postgresql", "pmml", "elasticsearch")


def comparisons(values, ops=("<=", ">", "==", "!=")):
    return [Condition("x", "missing"), *(Condition("x", op, v) for v in values for op in ops)]


def intervals(*pairs):
    return comparisons([Interval(*pair) for pair in pairs], ("==", "!="))


@with_numbers
def test_numbers_with_nan_zeros_and_infinities(engine):
    conditions = comparisons([1.75, -0.0, 0.0, INF, -INF])
    conditions += intervals((0.0, 1.75), (-INF, 0.0), (1.75, INF), (-INF, INF))
    values = [None, math.nan, -INF, INF, -0.0, 0.0, -1.0, 1.75, 2.0]
    engine.check(each_alone(schema_of(x="number"), conditions), pl.DataFrame({"x": values}))


@with_numbers
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_thresholds_at_every_scale_separate_neighbouring_floats(engine, dtype):
    rng = np.random.default_rng(0)
    scales = 10.0 ** np.arange(-9, 10) * rng.choice([-1, 1], 19)
    cuts = [*(scales * rng.random(19)).tolist(), *(float(f"{s * 0.37:.1e}") for s in scales)]
    near = np.array(cuts, dtype)
    values = np.concatenate([np.nextafter(near, dtype(-INF)), near, np.nextafter(near, dtype(INF))])
    cuts += [number_between(float(a), float(np.nextafter(a, dtype(INF)))) for a in near[::4]]
    rules = each_alone(schema_of(x="number"), comparisons(cuts, ["<="]))
    engine.check(rules, pl.DataFrame({"x": values}))


@with_numbers
def test_the_ends_of_the_floats_and_integers_that_round(engine):
    cuts = [5e-324, 2.2250738585072014e-308, 1e-300, -1.7976931348623157e308, 1e23, 2.0**53]
    rules = each_alone(schema_of(x="number"), comparisons(cuts, ["<=", "=="]))
    values = [math.nextafter(cut, towards) for cut in cuts for towards in (-INF, cut, INF)]
    engine.check(rules, pl.DataFrame({"x": values}))
    integers = [0, 2**53 - 1, 2**53, 2**53 + 1, 2**53 + 2]
    # JPMML takes an integer that a double cannot hold for invalid.
    engine.check(rules, pl.DataFrame({"x": integers[: 3 if engine.name == "pmml" else None]}))


@with_numbers
@pytest.mark.parametrize("stored_as", ["timestamp", "zoned", "date"])
def test_dates_to_the_microsecond(engine, stored_as):
    cuts = [datetime(2020, 1, 31), datetime(2021, 6, 1, 23, 59, 59, 999600)]
    cuts += [] if engine.name == "elasticsearch" else [datetime(1931, 5, 2, 1, 2, 3, 500)]
    conditions = comparisons(cuts) + intervals(
        cuts[:2], (-INF, cuts[0]), (cuts[1], INF), (-INF, INF)
    )
    steps = [timedelta(microseconds=n) for n in (-1, 0, 1, 400)] + [timedelta(hours=-3)]
    column = pl.Series("x", [None, *(cut + step for cut in cuts for step in steps)])
    if stored_as == "zoned":
        column = column.dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo")
    column = column.cast(pl.Date) if stored_as == "date" else column
    engine.check(each_alone(schema_of(x="date"), conditions), column.to_frame())


@only("python", "duckdb", "sqlite", "postgresql")
def test_times_so_distant_that_predict_rounds_them(engine):
    cuts = [datetime(9999, 12, 31), datetime(1600, 2, 3, 0, 0, 0, 3), datetime(2400, 1, 1)]
    column = [cut + timedelta(microseconds=n) for cut in cuts for n in range(-18, 19)]
    conditions = comparisons(cuts) + intervals(cuts[1:])
    engine.check(each_alone(schema_of(x="date"), conditions), pl.DataFrame({"x": column}))


def test_categories(engine):
    rules = each_alone(schema_of(x="category"), comparisons(["red", "Red", "", "7"], ["==", "!="]))
    values = [None, "red", "Red", "RED", "red ", " red", "", "7", "7.0", "unseen", "NaN"]
    # PMML cannot tell the text "7.0" from the number, unless it is told that the table is typed.
    engine.check(rules, pl.DataFrame({"x": values}), typed=engine.name == "pmml")


@only("python", "duckdb", "sqlite", "postgresql", "pmml", "elasticsearch")
@pytest.mark.parametrize(
    "values", [[7, 0, 2, None], [7.0, 1.5, math.nan], ["7.0", "1.50", "2", None]]
)
def test_categories_that_are_all_numbers(engine, values):
    rules = each_alone(schema_of(x="category"), comparisons([7.0, 1.5, 0.0], ["==", "!="]))
    engine.check(rules, pl.DataFrame({"x": values}))


def test_booleans(engine):
    rules = each_alone(schema_of(x="boolean"), comparisons([True, False], ["==", "!="]))
    engine.check(rules, pl.DataFrame({"x": [True, False, None]}))
    if engine.name != "lucene":  # Its index holds the spelling.
        engine.check(rules, pl.DataFrame({"x": [1, 0, None]}))


def test_flags(engine):
    rules = each_alone(
        schema_of(x="flag"), [Condition("x", op) for op in ("present", "absent", "missing")]
    )
    engine.check(rules, pl.DataFrame({"x": [0, 1, 3, -1, None]}))
    engine.check(rules, pl.DataFrame({"x": [0.0, -0.0, 0.25, 1.0, math.nan, None]}))
    if engine.name != "lucene":
        engine.check(rules, pl.DataFrame({"x": [True, False, None]}))


@only("python", "sqlite")
def test_values_that_came_from_a_csv_file_as_text(engine):
    rules = RuleSet.parse("""
        size > 9.5 => big
        size IS MISSING => unmeasured
        ok == true => fine
        ok != true => bad
        day <= 2020-01-31T12:00:00.5 => early
        day IS MISSING => undated
        decision: any
    """)
    days = ["2020-01-31", "2020-01-31 12:00:00.6", "2020-01-31T13:00+01:00", ""]
    cells = {"size": ["10", "9", "", "1e3"], "ok": ["true", "FALSE", "1", ""], "day": days}
    engine.check(rules, pl.DataFrame(cells))


@only("lucene")
def test_a_query_string_cannot_compare(engine):
    table = pl.DataFrame({"x": [1.0]})
    engine.refuses(RuleSet.parse("x > 1 => a\nOTHERWISE => b"), table, '"x" holds numbers')
    engine.refuses(RuleSet.parse(f"x > {date.min} => a\nOTHERWISE => b"), table, "holds dates")


@with_numbers
@pytest.mark.parametrize(
    ("kind", "missing", "values"),
    [("number", "-9", [1.0, -9.0, -10.0, None]), ("category", "?", ["a", "?", "b", None])],
)
def test_remembered_spellings_of_missing(engine, kind, missing, values):
    schema = Schema("columns", (Column("x", kind, notation=Notation((missing,))),))
    ops = ("==", "!=", "<=", ">")[: 4 if kind == "number" else 2]
    rules = each_alone(schema, comparisons(values[:1], ops))
    table = pl.DataFrame({"x": values})
    predicted = rules.predict(table)
    assert list(predicted[1]) == list(predicted[3]) != list(predicted[2])
    engine.check(rules, table)


@only("python")
@pytest.mark.parametrize(
    ("declared", "cut", "values"),
    [
        ('number decimal mark "," unit €', "1500", ["1.600", "1.400,50 €", "-", "20"]),
        ("number unit clock", "14.5", ["14:29", "2:31 PM", ""]),
        ("date date order mdy last year 2030", "1990-03-01", ["4/2/90", "2/4/90", "1/1/40"]),
    ],
)
def test_python_reads_strings_in_the_notation_of_training(engine, declared, cut, values):
    rules = RuleSet.parse(f"x > {cut} => a\nOTHERWISE => b\ncolumns: x {declared}")
    table = pl.DataFrame({"x": values})
    assert set(rules.predict(table)) == {"a", "b"}
    engine.check(rules, table)


@with_numbers
def test_times_of_day(engine):
    rules = RuleSet.parse("x > 14.5 => a\nOTHERWISE => b\ncolumns: x number unit clock")
    table = pl.DataFrame({"x": ["14:30:00", "14:30:00.5", "09:15", "23:59:59", None]})
    assert list(rules.predict(table)) == list("babab")
    engine.check(rules, table)
