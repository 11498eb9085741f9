import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpurules import InputError, RuleSet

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
