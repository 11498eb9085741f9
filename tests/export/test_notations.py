"""Tables in a random notation: each export reads the cells as `predict` does, or refuses."""

import contextlib
import datetime
import functools
import random
import re
import sqlite3
import unicodedata

import duckdb
import numpy as np
import polars as pl
import pytest

from gpurules import InputError, RuleClassifier, RuleSet, load
from gpurules.encoding.strings import columns
from gpurules.encoding.strings.conventions import Conventions
from gpurules.rules import Condition
from gpurules.rules.schema import Column, Schema
from tests.export.databases import DATABASE_ERRORS
from tests.export.models import each_alone, only

DATABASES = ("duckdb", "sqlite", "postgresql")
in_databases = only(*DATABASES)
SWAPPED = str.maketrans(",.", ".,")
GAPS = ["", " ", "NA", "n/a", "?", "-", "#DIV/0!", "null"]


def amounts(rng, size=40):
    return [round(rng.gauss(0.3, 1) * 10 ** rng.randint(1, 7), 2) for _ in range(size)]


def indian(x):
    whole, fraction = f"{abs(x):.2f}".split(".")
    head = whole[:-3]
    groups = [head[max(k - 2, 0) : k] for k in range(len(head), 0, -2)][::-1]
    return f"₹{','.join([*groups, whole[-3:]])}.{fraction}"


NUMBERS = [
    repr,
    lambda x: f"{x / 7e5:.9f}",
    lambda x: f"{x:.5E}",
    lambda x: f"{x:+,.2f}",
    lambda x: f"{'-' * (x < 0)}${abs(x):,.2f}",
    lambda x: f"(${-x:,.2f})" if x < -99 else "$ -" if x < 99 else f"$ {x:,.2f}",
    lambda x: f"{x:,.2f} €".translate(SWAPPED),
    lambda x: f"{x:.2f}".translate(SWAPPED),
    lambda x: f"{x:,.1f}\xa0zł".replace(",", "\u202f").replace(".", ",").replace("-", "−"),
    lambda x: f"CHF {x:,.2f}".replace(",", "'"),
    lambda x: f"{abs(x):.2f}{'-' * (x < 0)}",
    lambda x: f"{x / 1e4:.4f}%" if abs(x) > 20 else "0",
    lambda x: f"{x / 1e3:.1f} %".translate(SWAPPED),
    lambda x: f"{x:.1f} kg",
    lambda x: f"{abs(x):.0f} m2",
    lambda x: f"${x / 1e6:.2f}M" if x > 1e6 else f"${x / 1e3:.1f}k" if x > 1e3 else f"${abs(x)}",
    lambda x: f"np.float64({x})",
    lambda x: f'="{x}"',
    indian,
    lambda x: f"{x:,.0f}".translate(SWAPPED),
]
DAYS = [
    *["%Y-%m-%d", "%d/%m/%Y", "%-m/%-d/%Y", "%-m/%-d/%y", "%d-%m-%y", "%d.%m.%Y", "%d.%m.%y"],
    *["%Y/%m/%d", "%Y-%-m-%-d", "%d%b%Y", "%-d %B %Y", "%b %-d, %Y", "%a, %d %b %Y", "%d-%b-%y"],
    *["%A, %B %-dth, %Y", "%Y年%-m月%-d日"],
]
TIMES = ["", "", " %H:%M", " %H:%M:%S", " %-I:%M %p", " %H:%M:%S.%f", " %-H:%M:%S UTC"]
TIMES += [" %H:%M:%S %z", " %H:%M:%S+05:30", " %H:%M:%S-03"]
WHOLE_DATES = ["%Y-%m", "%m/%Y", "%b-%y", "%B %Y", "%d-%b", "%YQ3", "%Y-%m-%dT%H:%M:%SZ"]
WHOLE_DATES += ["%Y-%m-%dT%H:%M:%S.%f%z", "%Y-%m-%d %H:%M:%S+00", "%a %b %d %H:%M:%S %z %Y"]
CLOCKS = ["%H:%M", "%-I:%M %p", "%H:%M:%S.%f", "%-Hh%M", "%-I%p"]
CATEGORIES = [
    ["red", "green", "dark blue", "100%"],
    ["Zürich", "Việt Nam", "서울", "Kiel"],
    ["3", "4.0", "many", "True", "NA"],
]


def moments(rng):
    zones = [datetime.timezone(datetime.timedelta(minutes=m)) for m in (0, -210, 60)]
    start = datetime.datetime(1985, 1, 1)
    times = (start + datetime.timedelta(rng.uniform(0, 14000)) for _ in range(40))
    return [time.replace(tzinfo=rng.choice(zones)) for time in times]


def durations(rng):
    times = [datetime.timedelta(rng.uniform(-3, 40)) for _ in range(40)]
    return [f"{t.days} days {'+' * (t.days < 0)}{t - datetime.timedelta(t.days)}" for t in times]


def written_as(form):
    return lambda rng: [moment.strftime(form) for moment in moments(rng)]


def with_any_time(day):
    return lambda rng: written_as(day + rng.choice(TIMES))(rng)


NOTATIONS = [
    *(lambda rng, write=write: list(map(write, amounts(rng))) for write in NUMBERS),
    *map(with_any_time, DAYS),
    *map(written_as, WHOLE_DATES + CLOCKS),
    durations,
    lambda rng: rng.choices(["true", "FALSE", "True", "false"], k=40),
    *(lambda rng, words=words: rng.choices(words, k=40) for words in CATEGORIES),
]


@functools.cache
def fitted(seed):
    """Rules with a label for each of many tests, in the schema of a fit, and the fit's cells."""
    rng = random.Random(seed)
    cells = NOTATIONS[seed % len(NOTATIONS)](rng)
    if rng.random() < 0.6:
        cells += [*rng.sample(GAPS, 2), f" {cells[0]}\xa0", None]
    table = pl.DataFrame({"x": cells})
    labels = [cell in cells[:12] for cell in cells] * 5
    learner = RuleClassifier(backend="numpy", max_size=2, initial_rules="x IS MISSING => true")
    schema = learner.fit(pl.concat([table] * 5), labels).rules_.schema
    return each_alone(schema, conditions_on(schema, cells)), table


def values_of(column, cells):
    conventions = Conventions(remembered={"x": column.notation}, last_try=True)
    return columns.convert("x", [cell or "" for cell in cells], column.type, conventions).values


def conditions_on(schema, cells):
    """Equality with the cells' own values shows a reading that is off by one bit."""
    (column,) = schema.columns
    if column.type == "category":
        values, ops = sorted(set(cells[:40]))[1:], ("==", "!=")
    else:
        values, ops = (
            values_of(column, cells[:40])[:16],
            ("==", "<=")[: 1 + (column.type != "boolean")],
        )
        values = list(dict.fromkeys(map(as_operand, values)))
    return [Condition("x", "missing"), *(Condition("x", op, v) for v in values for op in ops)]


def as_operand(value):
    if type(value) is datetime.date:
        return datetime.datetime.combine(value, datetime.time())
    return float(value) if type(value) is int else value


def respelled(table):
    """Categories as another source of data might spell them."""
    cells = [cell for cell in table["x"].unique().sort() if cell]
    ways = [str.upper, "{}.0".format, "\t{} ".format, lambda c: unicodedata.normalize("NFD", c)]
    others = [way(cell) for way in ways for cell in cells] + ["4", "3.", "None", "", "unseen"]
    return pl.concat([table, pl.DataFrame({"x": others})])


# These three are slow and share their patterns, so they take the notations in turn.
IN_TURN = ("pmml", "pypmml", "elasticsearch")
TRIALS = [
    (engine, seed)
    for seed in range(len(NOTATIONS))
    for engine in (*DATABASES, "python", "lucene", IN_TURN[seed % 3])
]


@pytest.mark.filterwarnings("ignore::gpurules.RuleWarning")
@pytest.mark.parametrize(("engine", "seed"), TRIALS, indirect=["engine"])
def test_a_table_in_any_notation(engine, seed):
    """An engine may make only the refusals that the manual lists, and must name the column."""
    rules, table = fitted(seed)
    (column,) = rules.schema.columns
    assert (column.type == "category") == (
        seed % len(NOTATIONS) >= len(NOTATIONS) - len(CATEGORIES)
    )
    try:
        engine.check(rules, respelled(table) if column.type == "category" else table)
    except InputError as error:
        twins = " has the categories"
        causes = {"lucene": "", "elasticsearch": twins, "pmml": f"( held whole numbers|{twins})"}
        cause = causes.get(engine.name)
        if cause is None or not re.match(f'cannot export.*column "x"{cause}', str(error)):
            raise
        return
    if column.type != "category":
        typed = [None if v is None else as_operand(v) for v in values_of(column, table["x"])]
        if engine.name == "pmml" and column.notation.unit == "%":  # It needs to be told.
            table = pl.DataFrame({"x": typed})
            assert engine.run(rules, table, typed=True) == rules.predict(table)
        else:
            engine.check(rules, pl.DataFrame({"x": typed}))


@in_databases
@pytest.mark.parametrize(
    ("declared", "cut", "cells"),
    [
        ("number", "0.5", ["many", "1,5", "5%", "12abc", "1e"]),
        ('number written {"#", "?"}', "0.5", ["1,23", "12,3456", "1.2.3", "--1", "$"]),
        (
            'number decimal mark "," unit € written {"# €"}',
            "9",
            ["1.5 €", "5 kg", "5, €", "1 23.456", "1,2,3"],
        ),
        ('number unit "%" written {"#%"}', "0.5", ["5", "5%%", "%"]),
        ("number unit clock", "9", ["10:60", "13:00 PM", "10:5", "noon"]),
        ("boolean", "true", ["maybe", "2"]),
        ("flag", None, ["maybe"]),
        ("date", "2024-01-01", ["2024-02-30", "31/01/2024", "2024-01-01 10:00:60", "soon"]),
        ("date date order mdy", "2024-01-01", ["13/01/2024", "02/30/2024", "1/2/202"]),
        ('date written {"%d/%m/%Y"}', "2024-01-01", ["01/02/2024"]),
    ],
)
def test_a_cell_that_is_not_as_in_training_stops_the_query(engine, declared, cut, cells):
    test = f"x == {cut}" if cut else "x"
    rules = RuleSet.parse(f"{test} => a\nOTHERWISE => b\ncolumns: x {declared}")
    for cell in cells:
        with pytest.raises(DATABASE_ERRORS):
            engine.run(rules, pl.DataFrame({"x": [cell]}))


@in_databases
@pytest.mark.parametrize("cells", [[" ", "0.5", "2.5", "7.25"], ["", 0.5, 2.5, 7.25]])
def test_blanks_alone_among_plain_numbers(engine, cells):
    X = np.array(cells * 10, object)[:, None]
    rules = RuleClassifier(backend="numpy").fit(X, list("aabb") * 10).rules_
    assert engine.check(rules, pl.DataFrame({"x0": list(map(str, cells))})) == list("aabb")


@in_databases
def test_the_error_names_the_column_and_the_cell(engine):
    rules = RuleSet.parse("price > 5 => a\nOTHERWISE => b\ncolumns: price number unit $")
    with pytest.raises(DATABASE_ERRORS, match='column "price": 5 EUR'):
        engine.run(rules, pl.DataFrame({"price": ["$7", "5 EUR"]}))


@in_databases
def test_cells_that_no_form_describes_are_refused_unless_the_table_is_typed(engine):
    weeks = pl.DataFrame({"week": [f"2024-W{n:02}" for n in range(1, 41)] * 3})
    rules = RuleClassifier(backend="numpy").fit(weeks, [n < 20 for n in range(40)] * 3).rules_
    engine.refuses(rules, weeks, 'column "week" held cells in an unusual notation.*typed=True')
    days = pl.DataFrame({"week": [datetime.date(2024, 1, 8), datetime.date(2024, 9, 2)]})
    assert engine.run(rules, days, typed=True) == [True, False]


@in_databases
def test_durations_and_times_of_day_with_types(engine):
    waits = pl.DataFrame({"x": [datetime.timedelta(hours=n, microseconds=n) for n in range(60)]})
    times = pl.DataFrame({"x": [datetime.time(n // 3, n) for n in range(60)]})
    for table in (waits, times):
        rules = RuleClassifier(backend="numpy").fit(table, [n > 30 for n in range(60)]).rules_
        if engine.name == "sqlite" and table is waits:  # Each loader stores them in another unit.
            engine.refuses(rules, table, "held durations.*seconds")
        else:
            assert len(set(engine.check(rules, table))) == 2
        numbers = pl.DataFrame({"x": [1.0, 1e6]})
        assert engine.run(rules, numbers, typed=True) == [False, True]


@in_databases
def test_categories_that_a_loader_took_for_numbers_or_booleans(engine):
    rules = each_alone(
        Schema("columns", (Column("x", "category"),)),
        [Condition("x", "missing"), *(Condition("x", "==", v) for v in ("07", "1.50", "TRUE"))],
    )
    for values in ([7, 8, None], [1.5, 7.0, float("nan")], [True, False]):
        engine.check(rules, pl.DataFrame({"x": values}))
    rules = RuleSet.parse("x == yes => a\nOTHERWISE => b")
    if engine.name != "sqlite":  # It stores a boolean as a number.
        assert engine.run(rules, pl.DataFrame({"x": [True, False, None]})) == list("abb")
    with pytest.raises(DATABASE_ERRORS, match='column "x"'):
        engine.run(rules, pl.DataFrame({"x": [1]}))


def test_a_collation_that_ignores_case_changes_nothing():
    rules = RuleSet.parse("x == red => 1\nOTHERWISE => 0")
    for dialect, connect in (("duckdb", duckdb.connect), ("sqlite", sqlite3.connect)):
        with contextlib.closing(connect(":memory:")) as database:
            database.execute("CREATE TABLE t (n int, x text COLLATE NOCASE)")
            database.execute("INSERT INTO t VALUES (1, 'RED'), (2, 'red'), (3, 'Red')")
            found = database.execute(f"SELECT {rules.to_sql(dialect)} FROM t ORDER BY n")
            assert found.fetchall() == [(0,), (1,), (0,)]


def test_the_forms_are_kept_in_the_text_and_the_file(tmp_path):
    rules, _ = fitted(5)
    assert "($#)" in rules.schema.columns[0].notation.written
    rules.save(tmp_path / "model.json")
    assert RuleSet.parse(str(rules)).schema == load(tmp_path / "model.json").schema == rules.schema
