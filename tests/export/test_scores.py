"""Points, probabilities and reason codes, in the engines that give them."""

import math
import random
from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl
import pytest

from gpurules import InputError, RuleClassifier, RuleSet
from gpurules.rules import Condition, Rule
from tests.evaluation.cards import TABLE_OF_CARD, random_card
from tests.export.models import DECISIONS, model, only, random_model, schema_of, varied
from tests.export.test_decisions import CONDITIONS, SCHEMA, TABLE, VOTE

scoring = only("python", "duckdb", "sqlite", "postgresql", "pmml")
CLAIMS = pl.DataFrame(
    {
        "fault": ["own", "own", "other", None, "other"],
        "value": [90.0, 10.0, 90.0, None, 10.0],  # SQLite's json_each has such a column
        "new": ["yes", "no", "yes", "no", "no"],
    }
)
NOT_NULL = 'fault != "null]"'
FRAUD = RuleSet.parse("""
    fault == other => clean +10  (covers 50, errors 1)
    value > 50 => fraud +8  (covers 25, errors 15)
    new == yes => fraud +2  (covers 10, errors 5)
    new == yes => clean -2  (covers 10, errors 5)
    value <= 20 AND fault == other => fraud -30  (covers 1, errors 1)
    START => clean +4
    classes: clean, fraud
    class totals: 80, 20
    scale: 0.25
""")


def counted(form, classes):
    rules, rng = random_model(SCHEMA, CONDITIONS, form, 9, classes=classes), random.Random(1)

    def count(group):
        return tuple(
            replace(r, covered=rng.randint(9, 40), errors=rng.randint(0, 9)) for r in group
        )

    counts = {"rules": count(rules.rules), "defaults": count(rules.defaults)}
    return RuleSet(**rules.fields() | counts | {"scale": 0.3})


def assert_probabilities(engine, rules, table, label):
    expected = rules.predict_proba(table)[:, rules.classes.index(label)]
    found = engine.run(rules, table, output="probability", label=label)
    assert {type(p) for p in found} == {float}
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-12)
    return found


@scoring
@pytest.mark.parametrize("classes", ["ab", "abc"])
@pytest.mark.parametrize("form", DECISIONS, ids="-".join)
def test_probabilities_are_those_of_predict_proba(engine, form, classes):
    for label in "ab":
        assert varied(assert_probabilities(engine, counted(form, classes), TABLE[:12], label))


@scoring
@pytest.mark.parametrize("classes", ["ab", "abc"])
@pytest.mark.parametrize("form", DECISIONS, ids="-".join)
def test_probabilities_need_not_favour_the_prediction(engine, form, classes):
    apart = {"offsets": (("a", -2), ("b", 5))} if form[0] == "vote" else {"estimate": "smoothed"}
    rules = replace(counted(form, classes), **apart)
    assert varied(assert_probabilities(engine, rules, TABLE[:12], "b"))
    engine.check(rules, TABLE[:12])


@scoring
@pytest.mark.parametrize("form", DECISIONS[:2], ids="-".join)
def test_rules_that_are_mostly_wrong(engine, form):
    rules = counted(form, "ab")
    poor = tuple(replace(rule, errors=rule.covered - rule.errors) for rule in rules)
    rules = replace(rules, rules=poor, estimate="smoothed", checksums="")
    assert varied(assert_probabilities(engine, rules, TABLE[:12], "a"))
    assert varied(engine.check(rules, TABLE[:12]))


@scoring
@pytest.mark.parametrize("form", DECISIONS[2:], ids="-".join)
@pytest.mark.parametrize("classes", ["a", "ab", "abc"])
def test_huge_leads_neither_overflow_nor_underflow(engine, form, classes):
    signs = {"present": 10**9, "absent": -(10**9)}
    rules = [Rule((Condition("x0", op),), "a", points=p) for op, p in signs.items()] * 3
    assert_probabilities(engine, model(SCHEMA, rules, classes, form), TABLE[:6], "a")


@scoring
def test_two_classes_have_one_signed_column_of_points(engine):
    assert engine.run(FRAUD, CLAIMS, output="points", label="fraud") == [8, -4, -2, -4, -44]
    assert engine.run(FRAUD, CLAIMS, output="points", label="clean") == [-8, 4, 2, 4, 44]


@scoring
@pytest.mark.parametrize("form", DECISIONS[2:], ids="-".join)
def test_otherwise_points_are_the_label_s_total(engine, form):
    rules = counted(form, "abc")
    expected = [why.totals["b"] for why in rules.explain(TABLE[:12])]
    assert engine.run(rules, TABLE[:12], output="points", label="b") == expected
    assert varied(expected)


@scoring
def test_reasons_are_what_lifts_a_row_most_above_the_average(engine):
    # They lift by 8 * 0.75, 10 * 0.5 and 4 * 0.9, and the first two by half of 30 * 0.01 more.
    dear, fault, new = "value > 50", "fault != other", "new == yes"
    expected = [[dear, fault, new], [fault], [dear, new], ["fault IS MISSING"], []]
    assert engine.run(FRAUD, CLAIMS, output="reasons", label="fraud") == expected
    first = engine.run(FRAUD, CLAIMS, output="reasons", label="fraud", reasons=1)
    assert first == [codes[:1] for codes in expected]


@scoring
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "new == yes => a\nfault == own => b\nOTHERWISE => b",
            [["new == yes"], ["fault == own"], ["new == yes"], ["OTHERWISE"]],
        ),
        (
            'new == yes => a (covers 9, errors 3)\nfault != "null]" => a (covers 9, errors 1)\n'
            "value > 0 => b\ndecision: any",
            [[NOT_NULL, "new == yes"], [NOT_NULL], [NOT_NULL, "new == yes"], []],
        ),
        ("ALWAYS => b +1\nSTART => a +0", [[]] * 4),
    ],
    ids=["first", "any", "none"],
)
def test_the_reasons_of_other_models(engine, text, expected):
    assert engine.run(RuleSet.parse(text), CLAIMS[:4], output="reasons", label="a") == expected


@scoring
@pytest.mark.parametrize("form", DECISIONS, ids="-".join)
def test_reasons_are_those_of_explain(engine, form):
    for rules, table in [(counted(form, "abc"), TABLE[:12]), (random_card(3, form), TABLE_OF_CARD)]:
        expected = [list(why.reasons) for why in rules.explain(table, label="b", reasons=4)]
        assert engine.run(rules, table, output="reasons", label="b", reasons=4) == expected
        assert varied(expected)


@only("duckdb", "sqlite", "postgresql")
@pytest.mark.parametrize("pdo", [20, 15])
def test_the_scaled_score_is_that_of_the_card(engine, pdo):
    rules = replace(FRAUD, scale=math.log(2) / 4)
    expected = rules.scorecard(pdo=pdo).score(CLAIMS).tolist()
    assert engine.run(rules, CLAIMS, output="score", pdo=pdo) == expected
    assert expected[1] - expected[0] == pytest.approx(3 * pdo)  # They are 12 points apart.


@only("python", "duckdb", "postgresql")
def test_scores_of_text(engine):
    rules = RuleSet.parse("bike* => a +2\nNOT car => b +1\ncar => c +3\ntext column: body")
    table = pl.DataFrame({"body": ["Bikes", "a car", None]})
    assert varied(assert_probabilities(engine, rules, table, "a"))
    assert engine.run(rules, table, output="reasons", label="a") == [["bike*"], [], []]
    rules = RuleSet.parse("ANY OF {bike, car} AND NOT bus => a +2\nNOT car => b +1\na => a +3")
    table = pl.DataFrame({"text": ["a car", "car or bike", "a car or bus", None]})
    expected = [["a", "car"], ["bike"], ["a"], []]
    assert [list(why.reasons) for why in rules.explain(table, label="a")] == expected
    assert engine.run(rules, table, output="reasons", label="a") == expected


@scoring
def test_next_year_s_claims(engine, data_dir):
    rules, later = fitted_before_1996(data_dir)
    assert varied(assert_probabilities(engine, rules, later[::100], 1))


@cache
def fitted_before_1996(data_dir):
    claims = pl.read_csv(data_dir / "risk" / "fraud-claims.csv.gz")
    X, earlier = claims.drop("Year", "FraudFound_P"), claims["Year"] < 1996
    fitted = RuleClassifier().fit(X.filter(earlier), claims["FraudFound_P"].filter(earlier))
    return fitted.rules_, X.filter(~earlier)


def test_of_two_labels_the_second_is_scored():
    for output in ("points", "probability", "reasons"):
        assert FRAUD.to_sql(output=output) == FRAUD.to_sql(output=output, label="fraud")
    assert FRAUD.to_pmml() == FRAUD.to_pmml(label="fraud") != FRAUD.to_pmml(label="clean")


@pytest.mark.parametrize(
    ("rules", "asked", "cause"),
    [
        (FRAUD, {"output": "risk"}, "label, points, probability, reasons, score"),
        (FRAUD, {"output": "probability", "pdo": 20}, "must be score"),
        (FRAUD, {"output": "score", "odds": 0}, "odds must be a number"),
        (counted(VOTE, "abc"), {"output": "score", "label": "a"}, "needs two classes"),
        (FRAUD, {"output": "points", "label": "frod"}, 'no label "frod".*"clean", "fraud"'),
        (FRAUD, {"label": "fraud"}, "only for points"),
        (FRAUD, {"output": "reasons", "reasons": 0}, "at least 1"),
        (FRAUD, {"output": "reasons", "reasons": 10**9}, "at most 100"),
        (counted(VOTE, "abc"), {"output": "probability"}, "name the label"),
        (counted(DECISIONS[0], "ab"), {"output": "points"}, "no points"),
    ],
)
def test_bad_requests(rules, asked, cause):
    with pytest.raises(InputError, match=cause):
        rules.to_sql(**asked)


@only("elasticsearch")
def test_an_index_of_more_than_1000_columns(engine):
    names = [f"c{n}" for n in range(1100)]
    rules = [Rule((Condition(name, ">", 0.5),), "a", points=1) for name in names]
    table = pl.DataFrame({name: [0.0, 1.0] for name in names})
    schema = schema_of(**dict.fromkeys(names, "number"))
    assert engine.check(model(schema, rules, "ab", VOTE, [0, 9]), table) == ["b", "a"]
