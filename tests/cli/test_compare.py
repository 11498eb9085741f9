import json
from pathlib import Path

import pytest

import gpurules
from gpurules import NegationRuleClassifier, OlexClassifier, RipperClassifier
from gpurules.estimators import LEARNERS
from tests.cli.conftest import NOTES, write_csv
from tests.estimators.samples import mixed_table, quiet

COMPARE = ("compare", "notes.csv", "--target", "topic", "--text", "note", "--folds", 2)


@quiet
def test_each_line_is_that_learners_cross_validation(run):
    table, y = mixed_table(0)
    texts = table["note"].tolist()
    write_csv("notes.csv", ["note", "topic"], zip(texts, y, strict=True))
    olex = "olex:stop_words=['road', 'seat'], max-features=2"
    expected = {
        "ripper:negation=true,max_conditions=2": RipperClassifier(True, 2),
        olex: OlexClassifier(2, stop_words=["road", "seat"]),
        "negation:strategy=UN": NegationRuleClassifier("UN", max_conditions=3),
    }
    chosen = ["--learner", next(iter(expected)), "--learner", olex, "--strategy", "UN"]
    chosen += ["--set", "max_conditions=3"]
    records = json.loads(run(*COMPARE, *chosen, "--json").out)
    _, *lines = run(*COMPARE, *chosen).out.splitlines()
    for (name, learner), record, line in zip(expected.items(), records, lines, strict=True):
        summary = gpurules.cross_validate(learner, texts, y, folds=2)
        assert record.pop("seconds") > 0
        assert record == {"learner": name, **summary.to_dict()}
        figures = [100 * summary.accuracy, summary.micro_f1, summary.macro_f1, summary.auc]
        figures += [summary.average_precision, summary.log_loss, summary.rules]
        printed = [float(cell) for cell in line.removeprefix(name).split()]
        assert printed[:8] == pytest.approx([*figures, summary.conditions], rel=0.005)


def test_by_default_every_learner_runs(run):
    assert [line.split()[0] for line in run(*COMPARE).out.splitlines()] == ["Learner", *LEARNERS]


def test_by_default_multi_label_data_gets_the_learners_that_take_it(run):
    records = [json.dumps({"note": note, "topic": [topic, "any"]}) for note, topic in NOTES * 5]
    Path("notes.jsonl").write_text("\n".join(records))
    command = ("compare", "notes.jsonl", *COMPARE[2:])
    done = run(*command, "--json")
    assert {"negation", "olex"} <= {record["learner"] for record in json.loads(done.out)}
    assert "ripper" in done.err
    run(*command, "--learner", "ripper").assert_refused("one label a row")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--learner", "riper"], "unknown learner 'riper'"),
        (["--learner", "ripper:negation"], "NAME=VALUE"),
        (["--learner", "ripper:depth=3"], "no parameter 'depth'"),
        (["--strategy", "up"], "unknown strategy"),
        (["--learner", "oner", "--set", "negation=true"], "none of the learners"),
    ],
)
def test_a_slip_is_refused_before_the_data_is_read(run, arguments, cause):
    run("compare", "absent.csv", "--target", "topic", *arguments).assert_refused(cause)
