import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpurules import InputError, RuleClassifier, RuleSet, load

CARD = """\
Points towards fraud == yes. Every row starts at -2.

fault
  -2  fault == other
  +0  fault != other
  +0  fault IS MISSING

age
  +1  age <= 25
  +0  age IN (25, 60]
  -2  age > 60
  +0  age IS MISSING

Combinations
  +1  age <= 25 AND fault == own

total  probability of yes
   -6  1.5%
   -5  3.0%
   -4  5.9%
   -3  11.1%
   -2  20.0%
   -1  33.3%
   +0  50.0%

The prediction is yes from a total of +1."""


def test_a_table_gets_one_signed_column_by_input_column():
    rules = RuleSet.parse(f"""
        age <= 25 AND fault == own => yes +1
        fault == other => no +3
        age > 60 => yes -2
        age <= 25 => no -1
        fault == other => yes +1
        START => no +2
        scale: {math.log(2)}
        target: fraud
    """)
    assert str(rules.scorecard()) == CARD


@given(
    st.lists(st.tuples(st.integers(0, 2), st.booleans(), st.integers(-9, 9)), max_size=6),
    st.booleans(),
)
def test_adding_up_the_card_gives_the_prediction(rules, label):
    lines = [f"x{column} > 0 => {own} {points:+d}" for column, own, points in rules]
    model = RuleSet.parse(
        "\n".join([*lines, "START => true +1", "START => false +0", "scale: 0.1"])
    )
    card, X = model.scorecard(label), np.indices((2, 2, 2)).reshape(3, -1).T
    for row, risks, given_label in zip(X, model.predict_proba(X), model.predict(X), strict=True):
        met = (bins[row[int(name[1])]].points for name, bins in card.by_column.items())
        total = card.start[label] + sum(met)
        assert (total >= card.cut) == (given_label == label)
        below, above = (
            max(t for t in card.risks if t <= total),
            min(t for t in card.risks if t >= total),
        )
        assert card.risks[below] - 1e-12 <= risks[int(label)] <= card.risks[above] + 1e-12


def test_text_is_listed_by_label_and_strength():
    text = "fun => pos +2\ndull => pos -3\nawful => neg +5\ngreat AND NOT but => pos +4"
    assert "pos\n  great AND NOT but +4; fun +2\n\nneg\n  awful -5; dull -3" in str(
        RuleSet.parse(text).scorecard()
    )
    three = RuleSet.parse(f"{text}\nokay => meh +1\nSTART => meh +2")
    assert str(three.scorecard("meh")) == "meh (starts at +2)\n  okay +1"


def test_a_thousand_rules_fit_a_few_screens():
    rules = RuleSet.parse("\n".join(f"word{n} => {n % 5} {n % 9 + 1:+d}" for n in range(1000)))
    lines = str(rules.scorecard()).splitlines()
    assert len(lines) < 150
    assert max(map(len, lines)) <= 100
    assert " ".join(lines).count("word") == 1000


def test_plain_rules_have_none():
    with pytest.raises(InputError, match="no points"):
        RuleSet.parse("bike => a\nOTHERWISE => b").scorecard()


@pytest.mark.parametrize("label", ["no", "yes"])
def test_risks_leave_out_the_offset(label):
    rules = RuleSet.parse("x0 => yes +3\nSTART => no +2\noffsets: yes +4\nscale: 0.5")
    risks, sign = rules.scorecard(label).risks, 1 if label == "yes" else -1
    expected = rules.predict_proba(np.array([[0], [1]]))[:, rules.classes.index(label)]
    assert [risks[-2 * sign], risks[sign]] == pytest.approx(expected)


def test_rules_that_pull_against_each_other_are_an_interval():
    rules = RuleSet.parse("age > 30 => yes +4\nage > 50 => no +4\nage > 70 => no +0")
    assert "age\n  +0  age <= 30\n  +4  age IN (30, 50]\n  +0  age > 50\n" in str(rules.scorecard())


def test_ordered_categories_keep_their_order():
    rules = RuleSet.parse("""
        grade > B => yes +2
        grade > D => yes +3
        columns: grade category order {B, A, C, D, E}
        classes: no, yes
    """)
    assert [(entry.points, entry.text) for entry in rules.scorecard().by_column["grade"]] == [
        (0, "grade == B"),
        (2, "grade > B AND grade <= D"),
        (5, "grade == E"),
        (0, "grade NOT IN {B, A, C, D, E}"),
        (0, "grade IS MISSING"),
    ]


@pytest.mark.filterwarnings("ignore::gpurules.RuleWarning")
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"class_weight": "balanced"},
        {"initial_rules": "age IN (30.2, 41] => True\nage == 50 AND job != nobody => True"},
    ],
)
def test_a_fit_counts_the_bins_as_a_recount_does(settings, tmp_path):
    rng = np.random.default_rng(0)
    age = np.where(rng.random(2000) < 0.1, np.nan, rng.integers(18, 80, 2000))
    job, grade, owns = (
        rng.choice([*"abc", None], 2000),
        rng.integers(0, 5, 2000),
        rng.random(2000) < 0.5,
    )
    y = rng.random(2000) < 0.2 * (age > 40) + 0.3 * (job == "a") * owns + 0.1 * grade
    X = pd.DataFrame({"age": age, "job": job, "owns": owns * 1})
    X["grade"] = pd.Categorical.from_codes(grade, list("VWXYZ"), ordered=True)
    weights = rng.integers(1, 3, 2000)
    RuleClassifier(backend="numpy", **settings).fit(X, y, weights).rules_.save(tmp_path / "m.json")
    fitted = load(tmp_path / "m.json")
    assert {"age", "grade"} <= set(fitted.scorecard().by_column)
    counted = fitted.recount(X, y, weights).profile.bins
    assert fitted.profile.bins == {
        key: pytest.approx(pair, abs=1e-5) for key, pair in counted.items()
    }


def test_rules_as_a_frame():
    rules = RuleSet.parse(
        "a > 1 AND b IN {p, q} => yes +4 (covers 8, errors 2) # agreed\nSTART => no +1\nscale: 0.5"
    )
    first, start, _ = rules.to_frame("polars").rows()
    assert first == (1, "a > 1 AND b IN {p, q}", 3, "yes", 4, 2.0, 8.0, 2.0, 0.75, "agreed")
    assert start == (2, "START", 0, "no", 1, 0.5, 0.0, 0.0, None, "")
    plain = RuleSet.parse("bike => a\nOTHERWISE => b").to_frame()
    assert plain[["rule", "label"]].to_numpy().tolist() == [["bike", "a"], ["OTHERWISE", "b"]]
    assert RuleSet.parse("x > 0 => +0.3\nSTART => 7").to_frame()["amount"].tolist() == [0.3, 7]
