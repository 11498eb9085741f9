import csv
import gzip
import io
import unicodedata
from datetime import date

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpurules.errors import InputError
from gpurules.readers import ReadOptions, delimited, read, read_batches, source

ROWS = [
    ["age", "income", "city", "joined", "member", "zip", "note", "label"],
    ["34", "52000.5", "Zürich", "2024-01-15", "true", "01234", "NA", "yes"],
    ["", "1234.25", "São Paulo", "2023-11-02", "false", "98765", "None", "007"],
    ["28", "-15.5", "Paris, TX", "2021-12-31", "true", "00501", 'a "b"\nc', "no"],
]
EXPECTED = {
    "age": [34, None, 28],
    "income": [52000.5, 1234.25, -15.5],
    "city": ["Zürich", "São Paulo", "Paris, TX"],
    "joined": [date(2024, 1, 15), date(2023, 11, 2), date(2021, 12, 31)],
    "member": [True, False, True],
    "zip": ["01234", "98765", "00501"],
    "note": ["NA", "None", 'a "b"\nc'],
}


def saved(rows=ROWS, **dialect):
    out = io.StringIO()
    csv.writer(out, lineterminator="\n", **dialect).writerows(rows)
    return out.getvalue()


CLEAN = saved()
FORMS = {
    "clean": CLEAN,
    "semicolons": saved(delimiter=";"),
    "tabs": saved(delimiter="\t"),
    "bars": saved(delimiter="|"),
    "decimal commas": saved(delimiter=";").replace(".", ","),
    "quoted decimal commas": saved(quoting=csv.QUOTE_ALL).replace(".", ","),
    "all quoted": saved(quoting=csv.QUOTE_ALL),
    "spaces after delimiters": saved(quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "spaces around cells": saved([[f" {cell} " for cell in row] for row in ROWS]),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": saved(delimiter="\t").encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-be"),
    "windows-1252": CLEAN.encode("cp1252"),
    "separate accents": unicodedata.normalize("NFD", CLEAN),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "gzip": gzip.compress(CLEAN.encode("cp1252")),
    "blank lines": "\n\n" + CLEAN.replace("yes\n", "yes\n\n  \n") + "\n\n",
    "bare delimiters": CLEAN.replace("yes\n", "yes\n,,,,,,,\n") + ",,,,,,,\n",
    "title": "Members, by age\n\n" + CLEAN,
    "padded title": "Members,,,,,,,\n,,,,,,,\n" + CLEAN,
    "export details": "Exported,2024-01-01\nTarget,label\n" + CLEAN,
    "group names": "person,,,,club,,,\n" + CLEAN,
    "sep line": "sep=;\n" + saved(delimiter=";"),
    "trailing delimiters": saved([[*row, ""] for row in ROWS]),
    "trailing delimiters in rows only": saved([ROWS[0], *([*row, ""] for row in ROWS[1:])]),
    "row index": saved([[str(n or ""), *row] for n, row in enumerate(ROWS)]),
    "joined files": saved(ROWS[:2]) + "\ufeff" + saved([ROWS[0], *ROWS[2:]]),
    "target in capitals": CLEAN.replace("label", "LABEL"),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_people_save_it_reads_like_the_clean_one(write, form):
    path = write(FORMS[form])
    dataset = read(path, target="label")
    assert dataset.X.to_dict(as_series=False) == EXPECTED
    assert dataset.X.dtypes[:5] == [pl.Int64, pl.Float64, pl.String, pl.Date, pl.Boolean]
    assert dataset.y == ["yes", "007", "no"]
    (batch,) = read_batches(path, types={"income": "number"})
    incomes = batch.X["income"]
    assert incomes.drop_nulls().to_list() == EXPECTED["income"]
    assert incomes.null_count() == 2 * (form == "bare delimiters")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,label\n", "no rows below the header"),
        ("\n  \n", "empty"),
        ("a,b,label\n1,2,x\n\n1,x\n", "line 4 has 2 cell.*header on line 1 has 3"),
        ('a,label\n"1\n2",x\n1,2,x\n3,y\n', "line 4 has 3 cell"),
        ("a,label,label\n1,2,x\n", "'label' appears 2 times"),
        ('a,label\n1,x\n"2,y\n3,z\n', "line 3: a quote is not closed"),
        ('a,label\n"one,x\n"two",y\n', "line 2: a quote is not closed"),
        ("a,label\n\n3, \n", "line 3: the label is missing"),
        ("a,label\n1,?\n", "line 2: the label"),
        ("a,lable\n1,x\n", "no column 'label' .did you mean 'lable'"),
        ("label\nx\n", "no column is left"),
        ("label,a\nx,1\ny,2\nTotal,3\n", "line 4 holds totals"),
    ],
)
def test_a_bad_file_names_the_cause(write, content, message):
    with pytest.raises(InputError, match=message):
        read(write(content), target="label")


def test_a_value_is_not_taken_for_the_header(write):
    with pytest.raises(InputError, match="no column 'yes'"):
        read(write("a,b\n1,no\n2,yes\n3,no\n"), target="yes")


def test_options_settle_the_layout(write):
    path = write("x:y\na:label\n1:p\n")
    dataset = read(path, target="label", options=ReadOptions(delimiter=":", header_line=2))
    assert (dataset.X.to_dicts(), dataset.y) == ([{"a": 1}], ["p"])


def test_text_and_drop(write):
    dataset = read(write("id,Body,y\n1,12,a\n2,N/A,b\n"), target="y", text=["body"], drop=["id"])
    assert dataset.X.to_dict(as_series=False) == {"body": ["12", "N/A"]}


def test_a_single_column_keeps_its_commas(write):
    (batch,) = read_batches(
        write('text\nred, green\n"a, b"\n""\nup, down\n'), types={"text": "text"}
    )
    assert batch.X["text"].to_list() == ["red, green", "a, b", None, "up, down"]


def test_documents_of_one_length_are_not_split_at_their_spaces(write):
    assert read(write("note\na good film\na dull film\n")).X.columns == ["note"]


def test_quotes_that_were_never_meant_as_quoting(write):
    tsv = write('y\ttext\na\t"Good film\nb\t"So" bad\nc\t5" nail\n', "data.tsv")
    assert read(tsv, target="y").X["text"].to_list() == ['"Good film', '"So" bad', '5" nail']
    inches = write('text,y\n5" nail,a\n7" nail,b\n')
    assert read(inches, target="y").X["text"].to_list() == ['5" nail', '7" nail']


def test_stray_quotes_do_not_join_rows(write):
    path = write('y\ttext\na\t"Good\nb\tbad"\n', "data.tsv")
    with pytest.raises(InputError, match=r"line 2.*--quotes"):
        read(path, target="y")
    assert read(path, target="y", options=ReadOptions(quotes="text")).y == ["a", "b"]
    assert read(path, target="y", options=ReadOptions(quotes="csv")).y == ["a"]


def test_a_long_document_is_one_cell(write):
    text = "word\n" * 100_000 + "end"
    assert read(write(saved([["text", "y"], [text, "a"]])), target="y").X["text"][0] == text


CELLS = st.text('ab,;\t|"\n é', max_size=40).map(lambda cell: f"x{cell}x")


@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=20), st.sampled_from(",;\t|"))
def test_what_was_written_is_read_whole_and_in_batches(write, small_blocks, rows, delimiter):
    path = write(saved([("a", "b"), *rows], delimiter=delimiter))
    options = ReadOptions(quotes="csv")
    assert read(path, text=["a", "b"], options=options).X.rows() == rows
    batches = read_batches(path, types={"a": "text", "b": "text"}, options=options)
    assert [row for batch in batches for row in batch.X.rows()] == rows


def test_batches_stay_small_and_count_lines_across_blocks(write, small_blocks):
    path = write("n,text\n" + '1,"a\nb"\n' * 100 + "oops,c\n")
    heights = []
    with pytest.raises(InputError, match="line 202, column 'n': 'oops' is not a number"):
        heights.extend(batch.X.height for batch in read_batches(path, types={"n": "number"}))
    assert sum(heights) > 80
    assert max(heights) < 20


@given(st.text('ay1.,;\t"\n \0', max_size=40), st.sampled_from(["", "a,y\n", "a\ty\n"]))
def test_any_text_is_read_or_refused(write, text, header):
    try:
        dataset = read(write(header + text), target="y")
    except InputError:
        return
    assert dataset.X.height == len(dataset.y) > 0


@pytest.mark.parametrize("block_size", [1000, 1013, 10**6])
def test_backslashes_in_cells_of_many_lines_are_not_taken_for_escapes(
    write, monkeypatch, block_size
):
    monkeypatch.setattr(source, "BLOCK_SIZE", block_size)
    text = "one\ntwo\nthree\nfour\n" + 'say "/\\" or \\, then\n' + "five\nsix\nC:\\"
    rows = [(text, "a"), ("seven\neight\nnine\nten", "b")] * 100
    assert read(write(saved([("x", "y"), *rows])), text=["x", "y"]).X.rows() == rows


def test_cells_of_several_lines_need_no_csv_module(write, monkeypatch):
    monkeypatch.setattr(delimited, "_Reader", None)
    path = write('n,text\n1,"a\n\n""b"",c"\n\n2,d\noops,"e\nf"\n')
    assert read(path, text=["n", "text"]).X["text"].to_list() == ['a\n\n"b",c', "d", "e\nf"]
    with pytest.raises(InputError, match="line 7, column 'n': 'oops'"):
        read(path, types={"n": "number"})


@pytest.mark.parametrize("row", ["1", '"1,2"', "1,2,end", '1,2,"end",', "1,2,,", '1,"2\n",3'])
def test_a_row_of_another_width_is_refused_whatever_it_ends_in(write, row):
    with pytest.raises(InputError, match=r"line 32 has \d cell"):
        read(write("a,y\n" + "1,2\n" * 30 + row + "\n1,2\n"), target="y")
