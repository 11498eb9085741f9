import gzip
import json
from pathlib import Path

import pytest

import gpurules
from gpurules import NegationRuleClassifier
from tests.cli.conftest import NOTES, TEXT_JOB, write_csv


def test_fit_prints_the_rules_that_python_learns_and_show_repeats_them(run):
    done = run("fit", *TEXT_JOB, "--backend", "numpy", "-o", "model.json")
    expected = NegationRuleClassifier().fit(*map(list, zip(*NOTES * 5, strict=True))).rules_
    saved = gpurules.load("model.json")
    assert saved.rules == expected.rules
    assert (saved.target, saved.schema.text_column) == ("topic", "note")
    assert done.out == f"{saved}\n" == run("show", "model.json").out
    assert done.err.startswith(
        "Read 20 rows\nText: note\n2 rules with 2 conditions from 20 rows in "
    )
    assert done.err.endswith("backend numpy\n")


def test_gzipped_json_lines_give_the_same_model(run):
    with gzip.open("notes.jsonl.gz", "wt") as file:
        file.writelines(json.dumps({"topic": t, "note": n}) + "\n" for n, t in NOTES * 5)
    assert run("fit", "notes.jsonl.gz", *TEXT_JOB[1:]).out == run("fit", *TEXT_JOB).out != ""


def test_covering_is_another_name_for_the_additive_learner(run):
    job = ("fit", "notes.csv", "--target", "topic", "--text", "note", "--learner")
    assert "=> ride" in run(*job, "additive").out
    assert run(*job, "covering").out == run(*job, "additive").out


def test_settings_reach_the_learner(run):
    rows = [("bike", "x")] * 6 + [("bike honda", "y")] * 4 + [("honda", "y"), ("wine", "y")] * 6
    write_csv("notes.csv", ["note", "topic"], rows)
    negated = run("fit", *TEXT_JOB, "--set", "strategy=UN", "--set", "max_features=None")
    assert "NOT honda" in negated.out
    limited = run("fit", *TEXT_JOB, "--set", "strategy=UN", "--set", "max-conditions = 1")
    assert limited.code == 0
    assert " AND " not in limited.out


def test_a_table_is_every_column_but_those_dropped(run):
    rows = [(f"leak {topic}", note.split()[1], topic) for note, topic in NOTES * 5]
    write_csv("table.csv", ["leak", "thing", "topic"], rows)
    done = run("fit", "table.csv", "--target", "topic", "--drop", "leak")
    assert "thing" in done.out
    assert "leak" not in done.out


def test_a_poor_outcome_is_one_line_of_warning(run):
    write_csv("notes.csv", ["note", "topic"], [("same words", "a"), ("same words", "b")] * 5)
    done = run("fit", *TEXT_JOB)
    assert done.code == 0
    warning, *_, report = done.err.splitlines()
    assert warning.startswith("Warning: ")
    assert report.startswith("0 rules")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--learner", "magic"], "unknown learner 'magic'"),
        (["--set", "depth=3"], "no parameter 'depth'"),
        (["--set", "strategy"], "NAME=VALUE"),
        (["--set", "strategy=best"], "strategy"),
        (["--set", "max_conditions=many"], "max_conditions"),
        (["--backend", "abacus"], "abacus"),
        (["--backend", "cupy:99"], "cupy"),
        (["-o", "nowhere/model.json"], "no folder"),
        (["-o", "."], "is a folder"),
        (["--colour"], "--colour"),
    ],
)
def test_slips_are_refused_before_the_data_is_read(run, options, cause):
    run("fit", "absent.csv", *TEXT_JOB[1:], *options).assert_refused(cause)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "notes.csv"),
        ("note,topic\n", "no rows"),
        ("note,subject\nbike,ride\n", "topic"),
        ("body,topic\nbike,ride\n", "note"),
        ("note,topic\nbike,\nwine,\n", "label"),
    ],
)
def test_bad_data_leaves_the_output_untouched(run, content, cause):
    Path("model.json").write_text("precious")
    Path("notes.csv").unlink()
    if content is not None:
        Path("notes.csv").write_text(content)
    run("fit", *TEXT_JOB, "-o", "model.json").assert_refused(cause)
    assert Path("model.json").read_text() == "precious"


@pytest.mark.parametrize("output", ["notes.csv", "./notes.csv", "link.csv"])
def test_the_input_is_never_overwritten(run, output):
    Path("link.csv").symlink_to("notes.csv")
    before = Path("notes.csv").read_bytes()
    run("fit", *TEXT_JOB, "-o", output).assert_refused("also an input")
    assert Path("notes.csv").read_bytes() == before


def test_an_interrupt_exits_130_and_leaves_the_output_untouched(run, model, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    before = model.read_bytes()
    monkeypatch.setattr(NegationRuleClassifier, "fit", interrupt)
    assert run("fit", *TEXT_JOB, "-o", model).code == 130
    assert model.read_bytes() == before


def test_other_columns_do_not_disturb_learning_from_text(run):
    lines = (json.dumps({"topic": t, "note": n, "tags": [t]}) + "\n" for n, t in NOTES * 5)
    Path("notes.jsonl").write_text("".join(lines))
    assert run("fit", "notes.jsonl", *TEXT_JOB[1:]).out == run("fit", *TEXT_JOB).out != ""


def test_reading_options_reach_the_reader(run):
    expected = run("fit", *TEXT_JOB).out
    Path("notes.csv").write_text(Path("notes.csv").read_text().replace(",", "~"))
    assert run("fit", *TEXT_JOB, "--delimiter", "~").out == expected
    run("fit", *TEXT_JOB, "--header-line", 0).assert_refused("--header-line")


def test_fit_says_what_it_understood(run):
    rows = [(f"name {k}", "café", k % 7, note, topic) for k, (note, topic) in enumerate(NOTES * 30)]
    lines = ["id,shop,size,note,topic", *(",".join(map(str, row)) for row in rows), "x,café,1,a,"]
    Path("table.csv").write_text("\n".join(lines), "cp1252")
    done = run("fit", "table.csv", "--target", "topic", "--learner", "ripper")
    encoding, *notes, _ = done.err.splitlines()
    assert "read as cp1252, in which it has 'café'; if that is wrong, give --encoding" in encoding
    assert notes == [
        "Warning: left out 1 row without a label, first line 122",
        "Read 121 rows, and left out 1 without a label",
        "Numbers: size",
        "Categories: note",
        "Ignored the column 'id': it is an identifier",
        "Ignored the column 'shop': it does not tell rows apart",
    ]
    assert "Ignored" not in done.out


def test_numbers_overrules_a_type(run):
    write_csv("table.csv", ["id", "zip", "y"], [(k, f"0{k % 3}", k > 20) for k in range(40)])
    job = ("table.csv", "--target", "y", "--learner", "ripper")
    assert "Categories: zip\nIgnored the column 'id'" in run("fit", *job).err
    done = run("fit", *job, "--numbers", "id", "--numbers", "zip")
    assert "Numbers: id, zip\n" in done.err
    assert "20.5" in done.out
    assert "Warning" not in run("cv", *job, "--numbers", "id", "--folds", 2).err


def test_text_columns_and_their_settings(run):
    rows = [(f"{k % 3}00{k % 2}7", k % 5, k % 2) for k in range(60)]
    write_csv("codes.csv", ["code", "size", "odd"], rows)
    job = ("codes.csv", "--target", "odd", "--set", "analyzer=char", "--set", "ngrams=3,3")
    fitted = run("fit", *job, "--texts", "code")
    assert 'code CONTAINS "001"' in fitted.out
    assert run("fit", *job, "--set", "text_columns=code").out == fitted.out
    assert run("cv", *job, "--texts", "code", "--folds", 2).code == 0
    assert run("compare", *job, "--texts", "code", "--folds", 2, "--learner", "ripper").code == 0
    run("fit", *job, "--texts", "code", "--text", "size").assert_refused("not both")


def test_a_vote_abstains_in_predictions_and_scores(run):
    rows = [["cheap pills", "spam"], ["see you", "ham"], ["hello", "spam"], ["hello", "ham"]]
    write_csv("few.csv", ["note", "topic"], rows * 60)
    job = ("few.csv", *TEXT_JOB[1:5], "--set=abstain=unsure", "--set=min_precision=0.9")
    assert "abstain: unsure" in run("fit", *job, "-o", "m.json").out
    predicted = run("predict", "m.json", "few.csv").out.split()
    assert predicted[1:5] == ["spam", "ham", "unsure", "unsure"]
    for scores in (run("evaluate", "m.json", "few.csv"), run("cv", *job, "--folds=2")):
        assert "Abstained 120 (50 %)" in " ".join(scores.out.split())


def test_labels_in_settings_are_matched_by_their_spelling(run):
    write_csv("few.csv", ["note", "topic"], [["cheap pills", "true"], ["see you", "false"]] * 9)
    settings = ("voting=false", "positive=true", "abstain=none", "min_recall=0.5")
    result = run("fit", "few.csv", *TEXT_JOB[1:5], *(f"--set={own}" for own in settings))
    assert "=> true" in result.out.lower().replace('"', "")
    assert "OTHERWISE => none" in result.out
