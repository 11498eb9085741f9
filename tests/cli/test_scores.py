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
