"""A cell that is unlike those of training gets the label that `predict` gives, or is an error."""

import unicodedata
from datetime import date

import polars as pl
import pytest

from gpurules import InputError, RuleSet
from gpurules.export.text import RECENT_MARKS
from tests.export.databases import DATABASE_ERRORS
from tests.export.models import only

pytestmark = pytest.mark.filterwarnings("ignore::gpurules.RuleWarning")

NUMBERS = "x > 0.3 => a\nx == 7 => b\nx == 0.3 => c\ncolumns: x number"
CODES = 'x == "3" => a\nx == "007" => b\nx == "0.0001" => c\nx == "1" => d\nx != red => e'


def rules_of(text):
    return RuleSet.parse(f"x IS MISSING => gap\n{text}\ndecision: any")


def outcome(function, cell, errors):
    try:
        return function(pl.DataFrame({"x": [cell]}))
    except errors:
        return "error"


@only("python", "duckdb", "sqlite", "postgresql", "pmml")
@pytest.mark.parametrize(
    ("text", "readable", "stray"),
    [
        (
            NUMBERS,
            ["7", " +7. ", ".3", "3E-1", "3.000000000000000000e-01"],
            ["1_0", "0x10", "1d", "٧", "$7", "a"],
        ),
        (NUMBERS, ["0.123456789012345678"], ["0.30000000000000002", "7\0a"]),
        (f'{NUMBERS} unit "%"', ["30%", "0"], ["0.5", "5.0", "30.000000000000002%"]),
        ("x != 7 => a\ncolumns: x category", ["7.0", "8"], ["0x7", "NA", "nan", ""]),
        ("x != true => a\ncolumns: x category", ["true", "0"], ["yes", "NA"]),
        ("x > 2024-01-01 => a", [date(2024, 1, 2)], ["2024-W05-1", 20240201]),
        (CODES, ["3", "red", "", None], [3.0, 7, 1e-4, True, float("nan")]),
        (f"{CODES}\nstrings: tidied", ["3.0", " red"], [7.0, 1e-4, True, "red\0"]),
    ],
    ids=["words", "digits", "percent", "coded", "booleans", "dates", "exact", "tidied"],
)
def test_a_stray_cell_never_gets_another_label(engine, text, readable, stray):
    rules = rules_of(text)
    engine.check(rules, pl.DataFrame({"x": readable}))
    for cell in stray:
        found = outcome(lambda table: engine.run(rules, table), cell, Exception)
        assert found in ("error", outcome(rules.predict, cell, InputError)), cell


@only("sqlite")
def test_a_long_decimal_next_to_a_threshold_stops_the_query(engine):
    rules = rules_of("x == 0.3 => a\nx == 1.5e20 => b")
    cells = ["0.41000000000000003", "0.3", "15e19"]
    assert engine.check(rules, pl.DataFrame({"x": cells})) == [[], ["a"], ["b"]]
    with pytest.raises(DATABASE_ERRORS, match="cannot read this cell"):
        engine.run(rules, pl.DataFrame({"x": ["0.30000000000000002"]}))


@only("elasticsearch")
def test_a_number_is_rejected_where_rules_test_exact_codes(engine):
    with pytest.raises(AssertionError, match="unlike in training"):
        engine.run(rules_of(CODES), pl.DataFrame({"x": [3.0]}))


@only("duckdb", "postgresql")
def test_marks_whose_order_depends_on_the_version_of_unicode_stop_the_query(engine):
    rules = RuleSet.parse('CONTAINS "ạ" => a\nOTHERWISE => b')
    assert engine.check(rules, pl.DataFrame({"text": ["a\u0323", "a\u1ac1"]})) == ["a", "b"]
    with pytest.raises(DATABASE_ERRORS, match="cannot read this cell"):
        engine.run(rules, pl.DataFrame({"text": ["a\u1ac1\u0323"]}))


@only("postgresql")
def test_every_mark_that_only_one_side_knows_is_listed(engine):
    """A known mark changes places with one of the two marks that are around it here."""
    listed = {code for low, high in RECENT_MARKS for code in range(low, high + 1)}
    marks = [chr(c) for c in range(0x20000) if unicodedata.combining(chr(c)) and c not in listed]
    rules = RuleSet.parse('CONTAINS "\u0334\u0345" => a\nCONTAINS "x\u0334" => b\ndecision: any')
    engine.check(rules, pl.DataFrame({"text": [f"x\u0345{mark}\u0334" for mark in marks]}))
