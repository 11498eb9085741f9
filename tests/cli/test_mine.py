import csv
from pathlib import Path

import pytest

from gpurules import mine_rules
from gpurules.cli.commands import mine
from tests.cli.conftest import NOTES, write_csv

JOB = ("mine", "notes.csv", "--target", "topic", "--text", "note")


@pytest.mark.parametrize(
    ("options", "parameters"),
    [
        ((), {}),
        (("--top", 3, "--by", "support"), {"top": 3, "by": "support"}),
        (("--all", "--redundant"), {"top": None, "redundant": True}),
        (("--label", "ride", "--no-negation"), {"label": "ride", "negation": False}),
        (("--redundant", "--min-support", 0.3), {"redundant": True, "min_support": 0.3}),
        (("--redundant", "--min-confidence", 0.9), {"redundant": True, "min_confidence": 0.9}),
        (("--max-conditions", 1, "--set", "ngrams=2"), {"max_conditions": 1, "ngrams": 2}),
    ],
)
def test_it_prints_what_the_function_gives(run, options, parameters):
    expected = mine_rules(*map(list, zip(*NOTES * 5, strict=True)), **parameters)
    result = run(*JOB, *options)
    assert (result.code, result.out) == (0, f"{expected}\n")
    assert result.err.splitlines()[-1].startswith(f"{len(expected)} rule")


def test_a_file_has_one_header_and_no_formula(run, monkeypatch):
    monkeypatch.setattr(mine, "RULES_PER_WRITE", 1)
    write_csv("odd.csv", ["@size", "y"], [("a;b", "=1+1"), ("c", "plain")] * 5)
    assert run("mine", "odd.csv", "--target", "y", "-o", "rules.csv").out == ""
    rows = list(csv.DictReader(Path("rules.csv").read_text("utf-8").splitlines()))
    assert [(row["conditions"], row["label"], row["confidence"]) for row in rows] == [
        ('\'@size == "a;b"', "'=1+1", "1.0"),
        ("'@size == c", "plain", "1.0"),
    ]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--all", "--top", 3), "either --top or --all"),
        (("--min-support", 5), "min_support must be"),
        (("--set", "strategy=UP"), "no parameter 'strategy'"),
    ],
)
def test_a_slip_is_refused_before_the_data_is_read(run, options, cause):
    run("mine", "absent.csv", *options).assert_refused(cause)


def test_the_data_is_not_overwritten(run):
    run(*JOB, "-o", "notes.csv").assert_refused("also an input")
