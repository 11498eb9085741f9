"""One table reads alike in every form, and new data as the training data did."""

import json
from datetime import date, time, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

import gpurules
from gpurules import RipperClassifier, RuleSet
from tests.cli.conftest import write_csv

pytestmark = pytest.mark.filterwarnings("ignore::gpurules.RuleWarning")

N_ROWS = 120
WORDS = np.array([a + b + c for a in "bdfg" for b in "aeiou" for c in "lmn"])
KINDS = {
    "whole": ("number", lambda level, rng: level * 3),
    "real": ("number", lambda level, rng: level / 8),
    "money": ("number", lambda level, rng: f"${level * 70:,}.25"),
    "euros": ("number", lambda level, rng: f"{level},5 €"),
    "padded": ("number", lambda level, rng: f"{level:03}"),
    "clock": ("number", lambda level, rng: time(level // 5, level % 5)),
    "day": ("date", lambda level, rng: date(2023, 1, 1) + timedelta(level)),
    "month": ("date", lambda level, rng: f"{2015 + level // 12}-{level % 12 + 1:02}"),
    "born": ("date", lambda level, rng: f"3/15/{(50 + level // 2) % 100:02}"),
    "truth": ("boolean", lambda level, rng: level > 50),
    "word": ("category", lambda level, rng: ["NA", "été", "007", "a,b"][level // 25]),
    "note": ("text", lambda level, rng: " ".join([*rng.choice(WORDS, 3), WORDS[level // 50]])),
}


def random_table(seed):
    """Each kind has its turn in four seeds, and the label depends on all that are there."""
    rng = np.random.default_rng(seed)
    kinds = np.random.default_rng(seed // 4).permutation(list(KINDS))[seed % 4 :: 4].tolist()
    levels = rng.integers(0, 100, (len(kinds), N_ROWS))
    table = {
        kind: [None if rng.random() < 0.1 else KINDS[kind][1](n, rng) for n in own.tolist()]
        for kind, own in zip(kinds, levels, strict=True)
    }
    y = np.where((levels > 50).sum(axis=0) > 1, "yes", "no")
    return pl.DataFrame(table | {"n": np.arange(N_ROWS), "y": y}), kinds


def write_all(table):
    table.to_pandas().to_csv("t.csv", index=False)
    table.write_parquet("t.parquet")
    Path("t.jsonl").write_text("\n".join(json.dumps(r, default=str) for r in table.to_dicts()))
    with xlsxwriter.Workbook("t.xlsx") as book:
        sheet = book.add_worksheet()
        formats = {date: "dd/mm/yy", time: "hh:mm"}
        formats = {kind: book.add_format({"num_format": f}) for kind, f in formats.items()}
        for r, row in enumerate([table.columns, *table.rows()]):
            for c, cell in enumerate(row):
                sheet.write(r, c, cell, formats.get(type(cell)))
    return ["t.csv", "t.parquet", "t.jsonl", "t.xlsx"]


def predicted(run, *arguments):
    return [row[0] for row in run("predict", "m.json", *arguments).rows()[1:]]


def types_shown(done):
    titles = {"Num": "number", "Tim": "number", "Dat": "date", "Boo": "boolean"}
    titles |= {"Cat": "category", "Tex": "text"}
    lines = (line.split(": ") for line in done.err.splitlines() if line[:3] in titles)
    return {name: titles[title[:3]] for title, names in lines for name in names.split(", ")}


@pytest.mark.parametrize("seed", range(4))
def test_every_form_of_a_table_gives_the_same_types_and_predictions(run, seed):
    table, kinds = random_table(seed)
    types = {kind: KINDS[kind][0] for kind in kinds}
    files, X = write_all(table), table.drop("y")
    frames = [X, X.to_pandas(), pd.read_csv("t.csv", dtype=str, keep_default_na=False)[X.columns]]
    table.sample(fraction=1, shuffle=True, seed=seed).write_csv("shuffled.csv")
    models = []
    for file in [*files, "shuffled.csv"]:
        done = run("fit", file, "--target", "y", "--learner", "ripper", "-o", "m.json")
        assert types_shown(done) == types, file
        models.append(RuleSet.parse(done.out))
        assert models[-1].schema == gpurules.load("m.json").schema
    for frame in frames:
        fitted = RipperClassifier().fit(frame, table["y"])
        assert fitted.column_types_ == types
        models.append(fitted.rules_)
    for rules in models[seed % 4], models[-1 - seed % 3]:
        rules.save("m.json")
        expected = rules.predict(X).tolist()
        assert set(expected) == {"yes", "no"}
        assert [predicted(run, file) for file in files] == [expected] * len(files)
        assert [rules.predict(frame).tolist() for frame in frames] == [expected] * len(frames)


def trained(run, values, *options):
    rows = [(value, label) for value, label in values.items() for _ in range(20)]
    write_csv("train.csv", ["x", "y"], rows)
    done = run("fit", "train.csv", "--target", "y", "--learner", "ripper", "-o", "m.json", *options)
    assert done.code == 0, done.err


def assert_predicts(run, expected):
    write_csv("new.csv", ["x", "other"], [(value, 1) for value in expected])
    assert predicted(run, "new.csv") == list(expected.values())
    frame = pd.DataFrame({"x": list(expected)})
    assert gpurules.load("m.json").predict(frame).tolist() == list(expected.values())


def test_missing_is_remembered_until_an_option_replaces_it(run):
    trained(run, {"1": "low", "9": "high", "-9": "unknown"}, "--missing=-9")
    assert_predicts(run, {"-9": "unknown", "-9.0": "unknown", "-8": "low"})
    assert gpurules.load("m.json").predict(np.array([[-9], [-8]])).tolist() == ["unknown", "low"]
    assert predicted(run, "new.csv", "--missing=-8") == ["low", "low", "unknown"]
    pl.DataFrame({"x": [-9, -8]}).write_parquet("new.parquet")
    assert predicted(run, "new.parquet") == ["unknown", "low"]


def test_the_decimal_mark_is_remembered_until_the_data_shows_another(run):
    trained(run, {"2,5": "low", "4.000,5": "high"})
    assert_predicts(run, {"3.500": "high", "1.000": "low"})
    assert_predicts(run, {"3.500": "low", "3000.25": "high"})


def test_the_order_and_century_of_dates_are_remembered(run):
    trained(run, {"28/02/45": "early", "20/09/45": "late", "20/09/99": "late"})
    assert_predicts(run, {"11/01/45": "early", "01/11/45": "late", "1999-01-01": "late"})
    assert_predicts(run, {"11/01/45": "late", "01/31/45": "early"})


def test_another_column_shows_that_the_mark_has_changed(run):
    text = 'a > 9 AND b > 0 => big\nOTHERWISE => small\ncolumns: a number decimal mark ",", '
    Path("m.json").write_text(text + 'b number decimal mark ","')
    for b, label in ("0,5", "big"), ("0.5", "small"):
        write_csv("new.csv", ["a", "b"], [("1.500", b)])
        assert predicted(run, "new.csv") == [label]
        assert list(gpurules.load("m.json").predict(pd.DataFrame({"a": ["1.500"], "b": b}))) == [
            label
        ]


def test_the_categories_of_a_frame_are_found_again_in_a_file(run):
    classes = {"N/A": "a", "null": "b", " padded": "c", "ok": "d", None: "e"}
    X = pd.DataFrame({"x": list(classes) * 20})
    RipperClassifier().fit(X, list(classes.values()) * 20).rules_.save("m.json")
    assert_predicts(run, {"N/A": "a", "null": "b", "padded": "c", " ok": "d", "": "e", "NULL": "e"})


def test_a_file_without_a_header_may_lack_its_labels(run):
    Path("train.csv").write_text("p,1,5\nq,9,5\n" * 20)
    job = ("--target", "column_1", "--learner", "ripper", "-o", "m.json")
    assert run("fit", "train.csv", *job).code == 0
    Path("new.csv").write_text("1,9\n9,1\n")
    assert predicted(run, "new.csv") == predicted(run, "train.csv")[:2] == ["p", "q"]


def test_several_targets_give_a_multi_label_model(run):
    write_csv("t.csv", ["x", "a", "b"], [(k % 9, int(k % 9 < 3), k % 9 > 1) for k in range(90)])
    job = ("--target", "a", "--target", "b", "--learner", "negation", "-o", "m.json")
    assert "Numbers: x\n" in run("fit", "t.csv", *job).err
    assert gpurules.load("m.json").classes == ("a", "b")
    assert json.loads(run("evaluate", "m.json", "t.csv", "--json").out)["micro_f1"] > 0.7
