"""PMML, Elasticsearch and Python read a cell as exactly the value that `predict` does, or fail."""

import datetime
import random
from dataclasses import replace

import polars as pl
import pytest

from gpurules import RuleSet
from gpurules.encoding.strings.columns import convert
from gpurules.encoding.strings.conventions import Conventions
from gpurules.rules import Condition
from gpurules.rules.schema import Column, Notation, Schema
from tests.export.models import each_alone, only

reading = only("python", "pmml", "elasticsearch")
RNG = random.Random(0)
MOMENTS = [
    datetime.datetime(1980, 1, 1) + datetime.timedelta(seconds=RNG.uniform(0, 1.3e9))
    for _ in range(14)
]
MOMENTS += [datetime.datetime(2000, 2, 29, 0, 5), datetime.datetime(2004, 5, 31, 12, 30)]
DATE_FORMATS = [
    *("%d/%m/%Y", "%m-%d-%y", "%d.%m.%Y %H:%M", "%a, %d %b %Y %H:%M:%S +0530", "%B %Y"),
    *("%b %d, %Y at %I:%M %p", "%Y-%m-%d %H:%M:%S.%f-03", "%Y/%m/%dT%H:%M:%SZ", "%d %b"),
]
COLUMNS = [
    ("number", ["$1,234.50", "($0.07)", "-$3", "$ -", " $12 ", "$1.5k", "N/A", ""]),
    ("number", ["1.234,56 €", "0,1 €", "7 €", "12 345,6 €", "5,00- €", "-"]),
    ("number", ["1,5", "-0,003", "1.200,0", "1e3", "n.a."]),
    ("number", ["7.3%", "-0.1%", "150 %", "29%", "0"]),
    ("number", ["12,5 %", "0,7 %", "100 %"]),
    ("number", ["Rs.5", "Rs.12,34,567.5", "Rs.0.25"]),
    ("number", ["1'234.5", "−7.25", "12’000"]),
    ("number", ["00:00", "9:05", "14:30:07.25", "12:10 AM", "12 pm", "3:59:59 p.m.", "?"]),
    ("number", ["0 days 01:00:00", "3 days 23:59:01.5", "-1 days +12:00:00"]),
    ("boolean", ["TRUE", "false", " True", "NA", ""]),
    ("flag", ["True", "0", "2", "", "0.0"]),
    *(("date", [moment.strftime(form) for moment in MOMENTS] + [" "]) for form in DATE_FORMATS),
    ("date", ["Q1 2020", "Q4 1999", "2021-Q3"]),
    ("date", ["1st May 2020", "22nd Sept 2021", "2020-1-5"]),
]


def model_of(kind, cells):
    """A label for each value that the cells spell, so that a last bit cannot be wrong."""
    typed = convert("x", cells, kind, Conventions(last_try=True))
    values = [value for value in typed.values if value is not None]
    if kind == "date":
        values = [datetime.datetime.fromisoformat(value.isoformat()) for value in values]
    values = values if kind in ("date", "boolean") else list(map(float, values))
    tests = [Condition("x", "==", value) for value in dict.fromkeys(values)]
    tests = [Condition("x", "present"), Condition("x", "absent")] if kind == "flag" else tests
    schema = Schema("columns", (Column("x", kind, notation=typed.notation),))
    return each_alone(schema, [Condition("x", "missing"), *tests]), values


@reading
@pytest.mark.parametrize(("kind", "cells"), COLUMNS, ids=[cells[0] for _, cells in COLUMNS])
def test_written_and_typed_values(engine, kind, cells):
    rules, values = model_of(kind, cells)
    # PMML would get the number 0.05 as text, which in a column of percentages may mean 0.05%.
    for column in [cells] if engine.name == "pmml" and "%" in cells[0] else [cells, values]:
        assert all(map(len, engine.check(rules, pl.DataFrame({"x": [*column, None]}))))
    typed = pl.DataFrame({"x": values})
    assert engine.run(rules, typed, typed=True) == rules.predict(typed)


@reading
@pytest.mark.parametrize(
    ("kind", "cells", "strangers"),
    [
        ("number", ["$5", "$1,000.5"], ["five", "€5", "$1,00", "$5%"]),
        ("number", ["5%"], ["5"]),
        ("number", ["5 kg"], ["1,234 kg"]),
        ("number", ["09:15"], ["09:75", "13:00 pm"]),
        ("boolean", ["true"], ["maybe"]),
        ("date", ["31/01/2020"], ["01/31/2020", "29/02/2100", "31/04/2020", "soon"]),
        ("date", ["31 Jan 2020"], ["01/02/2020"]),
    ],
)
def test_a_cell_that_cannot_be_read_is_an_error(engine, kind, cells, strangers):
    rules, _ = model_of(kind, cells)
    for cell in strangers:
        with pytest.raises(Exception, match="unlike in training"):
            engine.run(rules, pl.DataFrame({"x": [cell]}))


@only("pmml")
def test_pmml_cannot_tell_a_typed_fraction_from_a_group_of_thousands(engine):
    rules, _ = model_of("number", ["1,234", "2,5"])
    with pytest.raises(Exception, match="unlike in training"):
        engine.run(rules, pl.DataFrame({"x": [1.234]}))
    rules, _ = model_of("number", ["1.234", "2,5"])
    engine.refuses(rules, pl.DataFrame({"x": ["2,5"]}), 'column "x" held whole numbers')


def categories(values, notation):
    schema = Schema("columns", (Column("x", "category", notation=notation),), strings="tidied")
    tests = [Condition("x", op, value) for value in values for op in ("==", "!=")]
    tests += [Condition("x", "not in", tuple(values[:2])), Condition("x", "missing")]
    return each_alone(schema, tests)


@only("python", "pmml", "elasticsearch", "lucene")
def test_categories_are_tidied_as_predict_tidies_them(engine):
    rules = categories(["R&D", "café", "3.0", "TRUE", "NA"], Notation(("-9",), ("NA", "None")))
    cells = ["R&D", " R&D\t", "r&d", "cafe\u0301\xa0", "3", "3.00", "30", "True", "NA ", "None"]
    cells += ["", "  ", " ?", "null", "-9.0", "a\nb", None]
    engine.check(rules, pl.DataFrame({"x": cells}))


@only("pmml", "elasticsearch")
def test_a_code_that_became_a_number_is_an_error(engine):
    rules = categories(["07030", "1.50", "123456789"], Notation())
    engine.check(rules, pl.DataFrame({"x": ["07030", "1.50", "123456789", "70300", None]}))
    for number in (7030, 7030.0, 1.5):
        with pytest.raises(Exception, match="unlike in training"):
            engine.run(rules, pl.DataFrame({"x": [number]}))


@only("python", "pmml", "elasticsearch", "lucene")
def test_categories_that_differ_only_in_what_tidying_removes(engine):
    rules = categories(["3", "3.0", "a"], Notation(literal=("3", "3.0", "a", "a ")))
    table = pl.DataFrame({"x": ["3", "3.0", "a", "a ", "b"]})
    if engine.name == "python":
        engine.check(rules, table)
    else:
        engine.refuses(rules, table, 'column "x" has the categories')
    assert engine.run(rules, table, typed=True) == rules.predict(table)


@reading
def test_a_gap_is_neither_false_nor_true(engine):
    rules = RuleSet.parse("x == false => a\nx != true => b\nx IS MISSING => c\ndecision: any")
    engine.check(rules, pl.DataFrame({"x": ["", "false", "true"]}))
    engine.check(rules, pl.DataFrame({"x": [float("nan"), 0.0, 1.0]}))


def test_iso_dates_need_no_pipeline():
    rules, _ = model_of("date", ["2020-01-31", "2020-02-01T10:00:00Z"])
    assert "pipelines" not in rules.to_elasticsearch()


@pytest.mark.parametrize("form", ["duration", "other"])
@pytest.mark.parametrize("export", ["to_pmml", "to_elasticsearch"])
def test_forms_that_no_pattern_reads_are_refused(export, form):
    rules = RuleSet.parse("wait > 60 => a\nOTHERWISE => b")
    column = Column("wait", "number", notation=Notation(written=(form,)))
    rules = replace(rules, schema=replace(rules.schema, columns=(column,)))
    with pytest.raises(ValueError, match=r'column "wait".*typed=True'):
        getattr(rules, export)()
    assert getattr(rules, export)(typed=True)
