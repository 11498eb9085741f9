"""The one reading of strings, and frames that go through it."""

from datetime import date, datetime, time, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest

from gpurules import InputError, RipperClassifier, RuleSet, RuleWarning
from gpurules.encoding.labels.weights import row_weights
from gpurules.encoding.strings.columns import infer
from gpurules.encoding.strings.conventions import CellError, Conventions
from tests.encoding.helpers import assert_conditions_select_their_items, fit

SIZES = [3, 17, 25, 40, 120, 450, 999, 1200, 5600, 31000, 250000]
DAYS = [date(2023, 1, 1) + timedelta(7 * k) for k in range(52)]


def read(texts, name="x"):
    conventions = Conventions(last_try=True)
    typed = infer(name, texts, [2] * len(texts), conventions)
    return typed and typed.values


@pytest.mark.parametrize(
    "form",
    [
        *["{:,}", "${:,}", "US$ {:,.2f}", "{:,.2f} USD", "EUR {}", "R${}", "{} kr", "{} zł"],
        *["{} kg", "{}cm", "{} km/h", "{}°C", "{} m²", "{} sq ft", "{} months", " $ {:,.2f} "],
        *['="{}"', "'{}", "np.int64({})", "Decimal('{}')", "{:07}", "{:09.2f}", "{:.5E}"],
    ],
)
def test_numbers_in_their_wrappings(form):
    assert read([form.format(size) for size in SIZES]) == SIZES


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["($1,200.50)", "$ (3.00)", "$ -", "$4"], [-1200.5, -3, 0, 4]),
        (["$1.5M", "$300K", "$20"], [1.5e6, 3e5, 20]),
        (["9:30", "14:15:00", "12:30 AM", "3 pm", "25:00"], [9.5, 14.25, 0.5, 15, 25]),
        (["0 days 00:01:30", "2 days 01:00:00"], [90, 176400]),
    ],
)
def test_amounts_and_times(texts, expected):
    assert read(texts) == expected


@pytest.mark.parametrize(
    ("name", "texts"),
    [
        ("x", [f"id{size}" for size in SIZES]),
        ("x", [f"{size}.jpg" for size in SIZES]),
        ("x", [f"{k}{'ABC'[k % 3]}" for k in range(30)]),
        ("x", [f"{k * 3001:05}" for k in range(30)]),
        ("zip", [f"0{2100 + k}" for k in range(30)]),
        ("x", [f"{k}-{k + 4}" for k in range(0, 60, 5)]),
        ("x", [f"Market {k}" for k in range(1, 30)]),
        ("x", ["36 months", "60 months"]),
    ],
)
def test_codes_and_ranges_stay_words(name, texts):
    assert read(texts, name) is None


@pytest.mark.parametrize(
    ("form", "first"),
    [
        *[(form, None) for form in ("%d%b%Y", "%d-%b-%y", "%d.%m.%y", "%m-%d-%y", "%A, %B %d, %Y")],
        ("%Y年%m月%d日", None),
        *[(form, {"day": 1}) for form in ("%Y-%m", "%m/%Y", "%b %Y", "%b-%y", "%YM%m")],
        *[(form, {"year": 2000}) for form in ("%d-%b", "%B %d", "%m-%d")],
    ],
)
def test_whole_and_partial_dates(form, first):
    assert read([f"{day:{form}}" for day in DAYS]) == [day.replace(**first or {}) for day in DAYS]


@pytest.mark.parametrize(
    "text",
    [
        *["Wed, 31 Jan 2024 14:05:09 GMT", "Wed Jan 31 14:05:09 2024", "31JAN2024:14:05:09"],
        *["31-JAN-24 02.05.09.000000 PM", "31/Jan/2024:15:05:09 +0100", "20240131T140509"],
        "January 31st, 2024 at 2:05:09 pm",
    ],
)
def test_timestamps(text):
    assert read([text]) == [datetime(2024, 1, 31, 14, 5, 9)]


def test_quarters_and_weeks():
    expected = [date(2024, 4, 1), date(2023, 10, 1), date(2024, 1, 29)]
    assert read(["2024Q2", "Q4 2023", "2024-W05"]) == expected


@pytest.mark.parametrize("ages", [range(22, 87), range(0, 95), range(60, 90, 7), range(-9, 5)])
def test_two_digit_years_are_past_unless_they_run_on_from_now(ages):
    days = [date(date.today().year - age, 3, 15) for age in ages]
    assert read([f"{day:%m/%d/%y}" for day in days]) == days


def test_a_date_that_starts_with_two_digits_of_its_year_is_not_guessed():
    with pytest.raises(CellError, match="four digits"):
        read([f"{day.replace(year=2021 + day.day % 2):%y-%m-%d}" for day in DAYS])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([f"{size:,}.50 €" for size in SIZES] + ["n/a", " "], "number"),
        ([f"{day:%d %b %Y}" for day in DAYS], "date"),
        ([time(hour, 5) for hour in range(24)], "number"),
        ([timedelta(hours=hour, milliseconds=1) for hour in range(24)], "number"),
        (["TRUE", "false", ""], "boolean"),
        (["1", "2", "3"], "category"),
        (["1", "2", "3", "4", "5more"], "category"),
        ([" red", "red", "N/A", "", "3", "3.0"], "category"),
    ],
)
def test_the_strings_of_a_frame(frame, values, kind):
    X = frame({"x": values})
    encoded = fit(X)
    assert encoded.types == {"x": kind}
    assert_conditions_select_their_items(encoded, X)


def test_digits_are_codes_only_where_other_columns_are_numbers():
    shops = [str(k % 30) for k in range(300)]
    assert fit(pd.DataFrame({"x": shops})).types["x"] == "number"
    assert fit(pd.DataFrame({"x": shops, "n": 1})).types["x"] == "category"
    assert fit(pd.DataFrame({"x": shops, "n": 1}), number_columns=("x",)).types["x"] == "number"


def test_a_slip_among_many_numbers_is_named():
    with pytest.raises(InputError, match="'x' holds '1O', which is not a number"):
        fit(pd.DataFrame({"x": [*map(str, range(30)), "1O"]}))


def test_another_unit_is_refused():
    rules = RuleSet.parse("x > 9 => a\nOTHERWISE => b\ncolumns: x number unit kg")
    assert list(rules.predict(pd.DataFrame({"x": ["10 kg", "8"]}))) == ["a", "b"]
    with pytest.raises(InputError, match="'10 lb', but the rules expect numbers in kg"):
        rules.predict(pd.DataFrame({"x": ["10 lb"]}))


def test_only_rules_that_say_so_tidy_their_strings():
    text = "x == a => same\nx != a => other\nOTHERWISE => missing\n"
    X = pd.DataFrame({"x": [" a", "NULL", "b"]})
    assert list(RuleSet.parse(text).predict(X)) == ["other"] * 3
    assert list(RuleSet.parse(text + "strings: tidied").predict(X)) == ["same", "missing", "other"]


def test_weights_may_be_strings():
    assert row_weights(["1,5", " 2 ", "1.000,25"], 3).tolist() == [1.5, 2, 1000.25]


@pytest.mark.parametrize("labels", [list, pd.Series, pl.Series, lambda y: np.array(y, object)])
@pytest.mark.parametrize("classes", [("a", "b"), (3, 7)])
def test_rows_without_a_label_are_left_out(labels, classes):
    X, weights = pd.DataFrame({"x": np.arange(40) % 10}), np.arange(40) % 3 + 1
    y = [classes[k % 10 > 4] for k in range(40)]
    with pytest.warns(RuleWarning, match="left out 2 rows without a label"):
        fitted = RipperClassifier().fit(X, labels([None, None, *y[2:]]), weights)
    assert fitted.rules_ == RipperClassifier().fit(X[2:], y[2:], weights[2:]).rules_
