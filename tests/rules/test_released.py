"""Models that were saved and printed in each version of the format, and what they predicted."""

import json
from pathlib import Path

import polars as pl
import pytest

from gpurules import RuleSet, load
from gpurules.rules.document import VERSION

SAMPLES = Path(__file__).parent / "samples"
RECORDED = json.loads((SAMPLES / "released-predictions.json").read_text())


@pytest.mark.parametrize("path", sorted((SAMPLES / "released").iterdir()), ids=lambda p: p.name)
def test_it_predicts_as_it_did_and_again_once_saved_anew(path, tmp_path):
    model, recorded = load(path), RECORDED[path.stem]
    X = RECORDED[recorded["input"]]
    labels = model.predict(X if isinstance(X, list) else pl.DataFrame(X))
    assert list(labels) == recorded["labels"]
    model.save(tmp_path / "model.json")
    assert json.loads((tmp_path / "model.json").read_text())["version"] == VERSION
    assert load(tmp_path / "model.json") == RuleSet.parse(str(model)) == model
    assert load(path.with_suffix(".json")) == load(path.with_suffix(".txt"))


@pytest.mark.parametrize(
    ("settings", "analyzer"),
    [
        ("", "word"),
        ("tokeniser: keep case", "word"),
        ("tokeniser: lower case, ngrams 1", "alphanumeric"),
        ("tokeniser: analyzer word, ngrams 1", "word"),
    ],
)
def test_only_the_old_settings_give_the_old_words(settings, analyzer):
    model = RuleSet.parse(f"don => x\nOTHERWISE => y\n{settings}")
    assert model.schema.tokeniser.analyzer == analyzer
    assert model.predict(["I don't"]).tolist() == ["y" if analyzer == "word" else "x"]
