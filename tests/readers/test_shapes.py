"""Tables as other programs write them, and their labels."""

import json

import pandas as pd
import pytest

from gpurules.errors import InputError, RuleWarning
from gpurules.readers import ReadOptions, read

pytestmark = pytest.mark.filterwarnings("ignore::gpurules.RuleWarning")

ROWS = [(1.5, 'a "b", c', "p"), (2.5, "it's", "q"), (3.5, None, "p"), (4.5, "it's", "q")] * 2
FRAME = pd.DataFrame(ROWS, columns=["size", "note", "y"])
BODY = FRAME.to_csv(index=False, header=False)
TABS = FRAME.to_csv(index=False, header=False, sep="\t")


def lines(form, quote='"', escape='\\"', null=""):
    def cell(note):
        return null if note is None else quote + note.replace(quote, escape) + quote

    return "".join(form.format(s, cell(n), y, k + 1) + "\n" for k, (s, n, y) in enumerate(ROWS))


FORMS = {
    "pandas": FRAME.to_csv(),
    "pandas after concat": FRAME.set_axis([0, 1, 2, 3] * 2).to_csv(),
    "pandas json": FRAME.to_json(),
    "json records": FRAME.to_json(orient="records", indent=2),
    "write.csv": '"","size","note","y"\n' + lines('"{3}",{0},{1},"{2}"', escape='""', null="NA"),
    "write.table": '"size" "note" "y"\n' + lines('"{3}" {0} {1} "{2}"', null="NA"),
    "row names": "size\tnote\ty\n" + FRAME.to_csv(header=False, sep="\t"),
    "mysql": "size,note,y\n" + lines('{0},{1},"{2}"', null="\\N"),
    "weka": "size,note,y\n" + lines("{0},{1},{2}", "'", "\\'", "?").replace('"', '\\"'),
    "escaped delimiters": FRAME.to_csv(index=False, quoting=3, escapechar="\\"),
    "escaped delimiters beside bare quotes": "size,note,y\n"
    + BODY.replace('"a ""b"", c"', 'a "b"\\, c'),
    "psql": " size | note | y\n-----+---+--\n" + lines(" {0} | {1} | {2}", "", "") + "(8 rows)\n",
    "sqlcmd": "size,note,y\n----,----,---\n" + BODY + "\n(8 rows affected)\n",
    "types": "size,note,y\nFloat64,Nullable(String),String\n" + BODY,
    "units": "size,note,y\n[cm],,\n" + BODY,
    "units and types": "size,note,y\ncm,-,-\ndouble,text,text\n" + BODY,
    "orange": "size\tnote\ty\nc\td\tp q\n\t\tclass\n" + TABS,
    "orange without flags": "size\tnote\ty\nc\td\td\n\t\t\n" + TABS,
    "empty cells at the end left out": "size,y,note\n"
    + lines("{0},{2},{1}", escape='""').replace(",\n", "\n"),
}


@pytest.mark.parametrize("form", FORMS)
def test_what_other_programs_write(write, form):
    dataset = read(write(FORMS[form], "data"), target="y")
    assert dataset.X.columns == ["size", "note"]
    assert [(*row, y) for row, y in zip(dataset.X.rows(), dataset.y, strict=True)] == ROWS


def test_orange_declares_the_class_and_what_is_no_feature(write):
    path = write("a\tb\tc\nd\td\ts\nclass\t\tmeta\np\t1\tx\nq\t2\ty\n")
    dataset = read(path, labelled=True)
    assert (dataset.y, dataset.X.to_dict(as_series=False)) == (["p", "q"], {"b": ["1", "2"]})


def test_names_that_are_repeated_lacking_or_in_excess(write):
    def columns(header):
        return read(write(header + "\np,1,2\nq,1,3\np,2,3\n"), target="y").X.columns

    assert columns("y,n,n") == ["n", "n.1"]
    assert columns("y,a,b,c") == ["a", "b", "c"]
    with pytest.warns(RuleWarning, match="names 2 columns, but the rows have 3"):
        assert columns("y,a") == ["a", "column_3"]
    with pytest.raises(InputError, match="'y' appears 2 times"):
        columns("y,n,y")


def test_broken_lines_are_not_taken_for_short_rows(write):
    with pytest.raises(InputError, match="line 3 has 2 cell"):
        read(write("a,b,y\n" + "1,x,p\n2,broken\nline,q\n3,x,p\n4,x,p\n" * 5), target="y")


def test_a_file_without_a_header(write):
    assert read(write(BODY), target="column_3").y == ["p", "q"] * 4
    assert read(write(BODY)).X.shape == (8, 3)
    with pytest.raises(InputError, match="--no-header"):
        read(write(BODY), target="p")
    words = write("a,b\nc,d\n")
    with pytest.raises(InputError, match="give --no-header"):
        read(words, target="column_2")
    assert read(words, target="column_2", options=ReadOptions(no_header=True)).y == ["b", "d"]


@pytest.mark.parametrize(("header", "target"), [("0,1,2", "2"), ("400.5,410.5,y", "y")])
def test_numbers_may_be_names(write, header, target):
    assert read(write(f"{header}\n0.5,3,2\n0.7,4,1\n"), target=target).y == ["2", "1"]


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["a", "", "?", "NULL", "\\N", "b", "NA"], ["a", "b", "NA"]),
        (["1", "NA", "0", "1.0", "1", "-"], ["1", "0", "1", "1"]),
        (["TRUE", "true", "TRUE", "false"], ["TRUE"] * 3 + ["false"]),
        (["null", "alternative"], ["null", "alternative"]),
        (["['a']", "", "[]"], [["a"], []]),
    ],
)
def test_rows_without_a_label_are_counted(write, labels, expected):
    dataset = read(write("x,y\n" + "".join(f"1,{label}\n" for label in labels)), target="y")
    assert (dataset.y, dataset.unlabelled) == (expected, len(labels) - len(expected))
    assert len(dataset.X) == len(expected)


def test_other_formats_leave_out_such_rows_too(write):
    arff = "@relation r\n@attribute x numeric\n@attribute y {p,q}\n@data\n"
    for rows in ("1,?,{2}\n0,q,{3}\n", "{0 1, 1 ?},{2}\n{1 q},{3}\n"):
        dataset = read(write(arff + rows, "a.arff"))
        assert (dataset.y, dataset.weights.tolist(), dataset.X.shape) == (["q"], [3], (1, 1))
    rows = "".join(json.dumps(row) + "\n" for row in ({"x": 1}, {"x": 2, "y": ["p"]}))
    assert read(write(rows, "a.jsonl"), target="y").y == [["p"]]
    assert read(write("1:1\n7 2:1\n", "a.svm")).y == ["7"]


@pytest.mark.parametrize("rows", ["1,0,1\n0,1,1\n", "{0 1,2 1}\n{1 1,2 1}\n"])
def test_a_column_for_each_label(write, rows):
    def labels(relation, **asked):
        attributes = "".join(f"@attribute {name} {{0,1}}\n" for name in "abc")
        path = write(f"@relation '{relation}'\n{attributes}@data\n{rows}", "tunes-train.arff")
        dataset = read(path, **asked)
        return dataset.y, dataset.feature_names or dataset.X.columns

    assert labels("r: -C 2") == labels("r", target=["a", "b"]) == ([["a"], ["b"]], ["c"])
    assert labels("r: -split 1 -C -2") == ([["c"], ["b", "c"]], ["a"])
    assert labels("r: -C 2", target="a") == (["1", "0"], ["c"])
    stale = "r: -C -2 -weka.filters.unsupervised.attribute.Reorder-R3,1,2"
    with pytest.raises(InputError, match="Reorder filter may have moved the labels"):
        labels(stale)
    assert labels(stale, target="a") == (["1", "0"], ["b", "c"])
    write('<labels xmlns="m"><label name="a"><label name="b"/></label></labels>', "tunes.xml")
    assert labels("r") == labels(stale) == labels("r: -C -2") == ([["a"], ["b"]], ["c"])


def test_a_label_column_that_is_not_of_0_and_1_is_named(write):
    with pytest.raises(InputError, match="line 3, column 'b': '2' is not a boolean"):
        read(write("x,a,b\n1,1,0\n2,0,2\n"), target=["a", "b"])
