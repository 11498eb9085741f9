import datetime
import json
import pickle
from dataclasses import replace
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given, settings

from gpurules.errors import InputError
from gpurules.rule_set import RuleSet, load
from gpurules.rules.limits import MAX_FILE_BYTES
from tests.rules.models import rule_sets

SAMPLES = Path(__file__).parent / "samples"
DOCUMENTS = ["My Bike", "a Honda bike", "the free gift", ""]
TABLE = {
    "odor": ["foul", "none", "none", None],
    "size": [1.0, 3.0, None, 9.0],
    "seen": [datetime.datetime(year, 6, 1) for year in (2019, 2019, 2021, 2019)],
    "note": ["", "wants a Refund", "", "fine"],
}


@settings(max_examples=100)
@given(rule_sets())
def test_a_saved_model_loads_equal(tmp_path, model):
    model.save(tmp_path / "model.json")
    loaded = load(tmp_path / "model.json")
    assert loaded == model
    assert str(loaded) == str(model)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("text-first", ["cycles", "other", "spam", "other"]),
        ("text-any", [["cycles"], ["cycles", "japan"], [], []]),
        ("text-vote", [1, 0, 0, 0]),
        ("table-first", [True, True, False, False]),
        ("table-any", [[1, 0], [0, 1], [0, 1], [0, 0]]),
        ("table-vote", ["007", "ok", "007", "ok"]),
    ],
)
def test_files_of_version_1_predict_as_they_always_did(name, expected):
    X = DOCUMENTS if name.startswith("text") else pl.DataFrame(TABLE)
    predictions = load(SAMPLES / f"{name}.json").predict(X)
    assert (predictions if isinstance(predictions, list) else predictions.tolist()) == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("text-sets", [["cycles"], ["cycles", "honda"], ["spam"], []]),
        ("table-sets", ["bad", "refund", "fine", "big"]),
    ],
)
def test_files_of_version_2_predict_as_they_always_did(name, expected):
    X = DOCUMENTS if name.startswith("text") else pl.DataFrame(TABLE)
    model = load(SAMPLES / f"{name}.json")
    assert list(model.predict(X)) == expected
    assert load(SAMPLES / f"{name}.txt") == model


def test_a_file_of_printed_rules_loads(tmp_path):
    model = load(SAMPLES / "table-first.json")
    (tmp_path / "rules.txt").write_text(str(model), encoding="utf-8-sig", newline="\r\n")
    assert load(tmp_path / "rules.txt") == model


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no rules"),
        (b'{"format": "gpurules", "vers', "cut short"),
        (b'{"format": "gpurules", "version": 4}', "newer gpurules"),
        (b'{"format": "gpurules", "version": true}', "not a format version"),
        (b'{"format": "gpurules", "version": 1}', "lacks"),
        (b'{"learner": "boosting"}', "not a gpurules model"),
        pytest.param(b"[" * 100_000, "not a gpurules model", id="nested"),
        (pickle.dumps([1]), "not UTF-8"),
        (b"label,text\nx,bike\n", "line 1: .*neither a rule"),
    ],
)
def test_a_wrong_file_is_refused_with_the_cause(tmp_path, content, cause):
    (tmp_path / "model").write_bytes(content)
    with pytest.raises(InputError, match=f"cannot load the model .*{cause}"):
        load(tmp_path / "model")


def test_a_missing_or_huge_file_is_refused(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        load(tmp_path / "model")
    with (tmp_path / "model").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="too large"):
        load(tmp_path / "model")


def damaged(value):
    """Every copy of a JSON value with one part dropped or replaced."""
    yield from [None, True, -1, 0.5, 10**400, float("nan"), "\x1b", [], [[], []], {}]
    if isinstance(value, dict):
        for key in value:
            yield {other: value[other] for other in value if other != key}
            yield from (value | {key: part} for part in damaged(value[key]))
    elif isinstance(value, list):
        for i, element in enumerate(value[:4]):
            yield value[:i] + value[i + 1 :]
            yield from ([*value[:i], part, *value[i + 1 :]] for part in damaged(element))


@pytest.mark.parametrize("name", ["text-vote", "table-first", "table-any", "table-sets"])
def test_damage_anywhere_is_refused_or_leaves_a_valid_model(tmp_path, name):
    path, messages = tmp_path / "model.json", []
    for document in damaged(json.loads((SAMPLES / f"{name}.json").read_text())):
        path.write_text(json.dumps(document))
        try:
            model = load(path)
        except InputError as error:
            messages.append(str(error))
        else:
            assert RuleSet.parse(str(model)).rules == model.rules
    assert messages
    assert all(message.isprintable() and len(message) < 500 for message in messages)


def test_an_inconsistent_model_does_not_replace_a_good_file(tmp_path):
    model = load(SAMPLES / "text-first.json")
    model.save(tmp_path / "model.json")
    with pytest.raises(InputError, match=r"cannot save .*defaults"):
        replace(model, defaults=()).save(tmp_path / "model.json")
    assert load(tmp_path / "model.json") == model


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"covered": 4.5', '"covered": -1', 'rule 2: "covered" must be a number from 0 .*"-1"'),
        ('"covered": 20.0, ', "", 'rule 3: it lacks "covered"'),
        ('"width"', '"wide"', 'schema: it has the unknown field "wide"'),
        ('"number", "pos', '"real", "pos', 'columns: "type" must be one of .*flag.*found "real"'),
        ("1.75", '{"date": "soon"}', '"soon" is not a valid date'),
    ],
)
def test_damage_is_named_with_its_place(tmp_path, old, new, message):
    (tmp_path / "model").write_text((SAMPLES / "table-first.json").read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        load(tmp_path / "model")
