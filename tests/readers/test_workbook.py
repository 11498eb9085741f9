import io
import random
import zipfile
from datetime import date, datetime, time, timedelta

import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from gpurules import RipperClassifier, RuleSet
from gpurules.errors import InputError, RuleWarning
from gpurules.readers import ReadOptions, read, read_batches

IN_HOURS = RuleSet.parse("t > 8 => a\nOTHERWISE => b\ncolumns: t number unit clock")
ROWS = [["a", "y"], [1, "p"], [2, "q"]]
FORMATS = {date: "dd/mm/yy", datetime: "dd/mm/yy hh:mm", time: "hh:mm"}


def workbook(sheets, hidden=(), corner=(0, 0)):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"in_memory": True}) as book:
        formats = {kind: book.add_format({"num_format": f}) for kind, f in FORMATS.items()}
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            if name in hidden:
                sheet.hide()
            for r, row in enumerate(rows, corner[0]):
                for c, cell in enumerate(row, corner[1]):
                    if isinstance(cell, tuple):  # a formula, and its result
                        sheet.write_formula(r, c, cell[0], None, cell[1])
                    else:
                        sheet.write(r, c, cell, formats.get(type(cell)))
    return file.getvalue()


def column(write, cells, **options):
    rows = [["a", "y"], *([cell, "p"] for cell in cells)]
    path = write(workbook({"data": rows}), "a.xlsx")
    return read(path, target="y", options=ReadOptions(**options)).X["a"].to_list()


def times(write, cells, shown, date_1904, **asked):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"in_memory": True, "date_1904": date_1904}) as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["t", *cells], book.add_format({"num_format": shown}))
    return read(write(file.getvalue(), "a.xlsx"), **asked).X["t"].to_list()


@pytest.mark.parametrize("date_1904", [False, True])
@pytest.mark.parametrize("shown", ["hh:mm", "[h]:mm:ss", "mm:ss.0"])
@pytest.mark.parametrize("asked", [{}, {"model": IN_HOURS, "types": {"t": "number"}}])
def test_times_and_durations_are_hours(write, date_1904, shown, asked):
    hours = [0, 6, "N/A", 0.5 / 3600, 24, 36.25, None, 60.5 * 24, 5000, -0.5]
    days = [h / 24 if isinstance(h, int | float) else h for h in hours]
    expected = [None if h == "N/A" else h for h in hours]
    assert times(write, days, shown, date_1904, **asked) == pytest.approx(expected)


def test_durations_are_seconds_for_a_model_that_was_learned_from_durations(write):
    X = pl.DataFrame({"t": [timedelta(hours=k) for k in range(40)]})
    rules = RipperClassifier().fit(X, [k > 20 for k in range(40)]).rules_
    found = times(write, [0.25, 1.5, -0.25], "[h]:mm", False, model=rules, types={"t": "number"})
    assert found == [6 * 3600, 36 * 3600, -6 * 3600]


def test_early_dates_stay_dates_beside_later_ones_or_for_a_model_of_dates(write):
    assert times(write, [1, 45000], "dd/mm/yy", False) == [date(1900, 1, 1), date(2023, 3, 15)]
    with pytest.warns(RuleWarning, match="'t' as durations, in hours; if it holds dates"):
        assert times(write, [1, 2], "dd/mm/yy", False) == [24, 48]
    assert times(write, [1], "dd/mm/yy", True, types={"t": "date"}) == [date(1904, 1, 2)]


def test_a_sheet_gives_the_same_data_as_its_csv(write, capfd):
    rows = [
        ["Members, 2024"],
        [],
        [" size ", "code", "day", "seen", "at", "ok", 2024, "y"],
        [1.234, "007", date(2024, 2, 1), datetime(2024, 2, 1, 9, 30), time(9), True, "NA", "007"],
        [],
        [1e-20, 7, date(2024, 3, 1), datetime(2024, 2, 2), time(17, 5), False, "None", 7],
    ]
    clean = (
        "size,code,day,seen,at,ok,2024,y\n"
        "1.234,007,2024-02-01,2024-02-01 09:30,09:00:00,true,NA,007\n"
        "1e-20,7,2024-03-01,2024-02-02,17:05:00,false,None,7\n"
    )
    found = read(write(workbook({"data": rows}, corner=(2, 1)), "book"), target="y")
    expected = read(write(clean), target="y")
    assert (found.X.schema, found.X.rows()) == (expected.X.schema, expected.X.rows())
    assert found.y == ["007", "7"]
    assert capfd.readouterr() == ("", "")


@given(st.lists(st.floats(-1e30, 1e30), min_size=1, max_size=4))
def test_numbers_keep_every_digit_that_was_saved(write, numbers):
    saved = [float(f"{number:.15g}") for number in numbers]
    assert column(write, saved) == saved


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        ([1, "2", " 3 ", "n/a", None], {}, [1, 2, 3, None, None]),
        ([("=1+1", 2), ("=1/0", "#DIV/0!"), 1], {}, [2, None, 1]),
        ([1.234, "2,5"], {}, [1.234, 2.5]),
        ([1.25, "2,5", "1.000"], {"decimal_mark": ","}, [1.25, 2.5, 1000]),
        ([1.5, -999], {"missing": "-999"}, [1.5, None]),
        ([1, 2.5, "low", "high"], {}, ["1", "2.5", "low", "high"]),
        ([date(2024, 1, 2), "31/01/2024"], {}, [date(2024, 1, 2), date(2024, 1, 31)]),
    ],
)
def test_mixed_cells(write, cells, options, expected):
    assert column(write, cells, **options) == expected


def test_an_error_names_the_sheet_and_the_row(write):
    rows = [["a", "y"], [1, "p"], [2, "p"], [3, "p"], ["fuor", "p"]]
    with pytest.raises(InputError, match="sheet 'data': row 7, column 'a': 'fuor' is not a number"):
        read(write(workbook({"data": rows}, corner=(2, 0))), target="y")


def test_the_sheet_is_the_one_that_fits_or_is_named(write):
    sheets = {"notes": [["Read me"]], "empty": [], "old": ROWS[:2], "data": ROWS}
    assert read(write(workbook(sheets, hidden=["old"])), target="y").y == ["p", "q"]
    path = write(workbook(sheets))
    with pytest.raises(InputError, match="'old', 'data'; give --sheet"):
        read(path, target="y")
    assert read(path, target="y", options=ReadOptions(sheet="Old")).y == ["p"]
    for sheet, message in {"new": "no sheet 'new'.*'notes'", "empty": "empty"}.items():
        with pytest.raises(InputError, match=message):
            read(path, target="y", options=ReadOptions(sheet=sheet))


def test_prediction_uses_the_models_types(write):
    (batch,) = read_batches(write(workbook({"data": ROWS})), types={"a": "category"})
    assert batch.X["a"].to_list() == ["1", "2"]


def test_a_far_cell_is_refused_before_the_grid_is_built(write):
    with xlsxwriter.Workbook(path := write(b"", "a.xlsx")) as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "a")
        sheet.write("XFD1048576", "stray")
    with pytest.raises(InputError, match="limit of 200,000,000 cells"):
        read(path)


@pytest.mark.parametrize("declares_its_size", [True, False])
def test_a_mostly_empty_grid_is_refused(write, declares_its_size):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["a", 1])
        sheet.write(1_048_575, 150, " ")
    with zipfile.ZipFile(file) as old, zipfile.ZipFile(path := write(b"", "a.xlsx"), "w") as new:
        for name in old.namelist():
            part = old.read(name)
            new.writestr(name, part if declares_its_size else part.replace(b"A1:EU1048576", b"A1"))
    with pytest.raises(InputError, match="row 1,048,576 and column 151 with only 3 cells"):
        read(path)


def test_a_damaged_workbook_is_read_or_refused(write):
    whole, rng, refused = workbook({"data": ROWS}), random.Random(0), 0
    for _ in range(60):
        at = rng.randrange(len(whole))
        try:
            dataset = read(write(whole[:at] + b"\xff" + whole[at + 1 :], "a.xlsx"), target="y")
        except InputError:
            refused += 1
        else:
            assert dataset.y == ["p", "q"]
    assert refused


def test_another_zip_archive_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.csv", "a,y\n1,p\n")
    with pytest.raises(InputError, match="zip archive"):
        read(tmp_path / "a.zip")
