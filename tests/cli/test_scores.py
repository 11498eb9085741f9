import json

import pytest

import gpurules
from gpurules import NegationRuleClassifier
from tests.cli.conftest import NOTES, TEXT_JOB, write_csv


def test_evaluate_needs_no_options_and_counts_an_unseen_label_as_an_error(run, model):
    rows = [*NOTES[:3], ("wine", "cook")]
    write_csv("test.csv", ["note", "topic"], rows)
    expected = gpurules.evaluate(gpurules.load(model), *map(list, zip(*rows, strict=True)))
    assert expected.accuracy == 0.75
    assert run("evaluate", model, "test.csv").out == f"{expected}\n"
    assert json.loads(run("evaluate", model, "test.csv", "--json").out) == expected.to_dict()


@pytest.mark.parametrize("classes", [(3, 7), (True, False), (-1.0, 1.0)])
def test_a_file_matches_the_classes_of_a_model_from_python(run, classes):
    NegationRuleClassifier().fit(["bike", "wine"] * 5, list(classes) * 5).rules_.save("model.json")
    write_csv("test.csv", ["body", "kind"], zip(["bike", "wine"], classes, strict=True))
    command = ["evaluate", "model.json", "test.csv", "--text", "body", "--json"]
    run(*command).assert_refused("--target")
    assert json.loads(run(*command, "--target", "kind").out)["accuracy"] == 1


def test_cv_equals_cross_validation_from_python(run):
    X, y = map(list, zip(*NOTES * 5, strict=True))
    expected = gpurules.cross_validate(NegationRuleClassifier(), X, y, folds=4)
    done = run("cv", *TEXT_JOB, "--folds", 4, "--json")
    assert json.loads(done.out) == expected.to_dict()
    assert done.err.startswith("4 folds in ")


@pytest.fixture
def visits(run):
    """The customers 1 and 01 differ, and the days are not in the order of their spelling."""
    rows = [
        (note, topic, "0" * (k % 2) + str(k % 6 // 2), f"{28 - k % 7}/0{1 + k % 7}/2024")
        for k, (note, topic) in enumerate(NOTES * 7)
    ]
    write_csv("visits.csv", ["note", "topic", "customer", "day"], rows)
    return list(map(list, zip(*rows, strict=True)))


@pytest.mark.parametrize("command", ["cv", "compare"])
@pytest.mark.parametrize("by", ["--group", "--time"])
def test_folds_by_a_column_equal_those_from_python(run, visits, command, by):
    X, y, customers, days = visits
    given = {"groups": customers} if by == "--group" else {"times": [int(d[3:5]) for d in days]}
    expected = gpurules.cross_validate(NegationRuleClassifier(), X, y, **given).to_dict()
    column = "customer" if by == "--group" else "Day"
    done = run(command, "visits.csv", *TEXT_JOB[1:], by, column, "--json")
    found = json.loads(done.out)
    assert expected.items() <= (found if command == "cv" else found[0]).items()
    assert command == "compare" or done.err.startswith("6 folds in ")


@pytest.mark.parametrize("more", [[], ["--drop", "year"]])
def test_no_rule_may_use_the_column_that_makes_the_folds(run, more):
    rows = [("x", year, year > 2003) for year in range(2001, 2007) for _ in range(9)]
    write_csv("years.csv", ["same", "year", "y"], rows)
    done = run("cv", "years.csv", "--target", "y", "--learner", "ripper", "--time", "year", *more)
    assert "(0 conditions)" in done.out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--group", "client"], "no column 'client'"),
        (["--time", "dya"], "no column 'dya'"),
        (["--time", "topic"], "cannot make the folds"),
        (["--time", "note"], "numbers or dates"),
        (["--group", "note", "--text", "note"], "cannot make the folds"),
        (["--group", "note", "--time", "day", "--drop", "customer"], "no column is left"),
    ],
)
def test_a_column_that_cannot_make_folds_is_refused(run, visits, arguments, cause):
    run("cv", "visits.csv", "--target", "topic", *arguments).assert_refused(cause)


@pytest.mark.parametrize("folds", [1, 21, "ten"])
def test_cv_refuses_impossible_folds(run, folds):
    run("cv", *TEXT_JOB, "--folds", folds).assert_refused("folds")


@pytest.mark.parametrize(
    ("table", "target", "figures"),
    [
        ("mushrooms.csv", "type", ["8004", "0.9704", "0.0148", "0.1215", "2.958", "24.323"]),
        ("tables/contact-lenses.arff", "contact-lenses", ["0.1944", "52.7933", "103.9561"]),
    ],
)
def test_one_rule_gives_the_published_summary(run, data_dir, table, target, figures):
    data = data_dir / table
    assert run("fit", data, "--target", target, "--learner", "oner", "-o", "model.json").code == 0
    assert set(figures) <= set(run("evaluate", "model.json", data).out.split())
