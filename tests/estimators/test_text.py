"""What the learners make of text, from the parameters to the rules."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from gpurules import NegationRuleClassifier, RuleClassifier, RuleSet
from gpurules.errors import InputError
from gpurules.estimators import LEARNERS
from gpurules.rules import Condition


def learner(**parameters):
    return RuleClassifier(backend="numpy", **parameters)


def terms(estimator):
    return {term for rule in estimator.rules_ for c in rule.conditions for term in c.terms}


@pytest.mark.parametrize("name", sorted(set(LEARNERS) - {"zeror", "oner"}))
def test_no_learner_drops_a_stop_word(name):
    texts = ["the food is good"] * 50 + ["the food is not good"] * 30
    y = ["yes"] * 50 + ["no"] * 30
    assert "not" in terms(LEARNERS[name](backend="numpy").fit(texts, y))


@pytest.mark.parametrize(
    ("yes", "no", "term"),
    [
        (["I don’t"], ["I do", "I don t"], "don't"),
        (["plan b"], ["plan"], "b"),
        (["win $5"], ["win 5"], "$"),
        (["ok 👍"], ["ok"], "👍"),
        (["很好吃"], ["吃很好", "好很吃"], "好吃"),
        (["not good but cheap"], ["good but not cheap"], "but cheap"),
        (["my refund", "my refunds", "my refunded"], ["my refusal", "my"], "refund*"),
    ],
)
def test_the_default_learner_tells_these_apart(yes, no, term):
    texts, y = (yes + no) * 30, ([1] * len(yes) + [0] * len(no)) * 30
    fitted = learner(voting=False).fit(texts, y)
    assert terms(fitted) == {term}
    assert RuleSet.parse(str(fitted.rules_)).predict(texts).tolist() == y


def test_only_the_default_learner_takes_phrases_and_prefixes_unasked():
    texts, y = ["refund it", "refunds it", "it is", "is it"] * 20, [1, 1, 0, 0] * 20
    plain = NegationRuleClassifier(backend="numpy")
    assert terms(plain.fit(texts, y)) == {"refund", "refunds", "is"}
    assert terms(plain.set_params(prefixes=True).fit(texts, y)) == {"refund*", "is"}
    assert all(
        " " in term for term in terms(plain.set_params(ngrams=(2, 2), prefixes=False).fit(texts, y))
    )


def test_a_forbidden_word_stays_out():
    texts, y = ["a refund now", "a refund's due", "a refusal", "now due"] * 30, [1, 1, 0, 0] * 30
    assert terms(learner(voting=False).fit(texts, y)) == {"refund*"}
    assert not any(
        "refu" in t and "refusal" not in t for t in terms(learner(forbid=["refund"]).fit(texts, y))
    )


def test_a_planted_motif_comes_back_with_its_equivalents():
    rng = np.random.default_rng(0)
    motif, *genomes = ("".join(rng.choice(list("ACGT"), n)) for n in (33, *[500] * 60))
    y = np.arange(60) % 2
    genomes = [g[:k] + motif + g[k:] if y[k] else g for k, g in enumerate(genomes)]
    fitted = learner(analyzer="char", ngrams=(31, 31), lowercase=False, voting=False)
    ((condition,),) = (rule.conditions for rule in fitted.fit(genomes, y).rules_)
    found = [condition, *fitted.equivalents(condition, genomes)]
    assert list(map(str, found)) == sorted(f'CONTAINS "{motif[k : k + 31]}"' for k in range(3))
    assert fitted.predict(["A" + motif, motif[3:], None]).tolist() == [1, 0, 0]
    opposites = fitted.equivalents(condition.opposite(), genomes)
    assert opposites == [other.opposite() for other in found[1:]]


@pytest.mark.parametrize("form", [np.array, sparse.csr_array, pd.DataFrame])
def test_equivalent_columns(form):
    X = form(np.array([[1, 1, 1, 0, 1], [0, 1, 0, 0, 0], [1, 1, 0, 1, 1]] * 20))
    fitted = learner(voting=False).fit(X, [1, 0, 1] * 20)
    (condition,) = fitted.rules_[0].conditions
    assert [str(c) for c in (condition, *fitted.equivalents(condition, X))] == ["x0", "x4"]
    for other in ("x0", Condition("x0", "<=", 1.0)):
        with pytest.raises(InputError, match="one term or one 0/1 column"):
            fitted.equivalents(other, X)
    with pytest.raises(InputError, match="No rule tests the column 'x3'"):
        fitted.equivalents(Condition("x3", "present"), X)


def test_a_column_without_spaces_is_text_unless_it_holds_names():
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 200)
    notes = ["".join(rng.choice(list("今天的外卖送到了味道很快分量"), 8)) + "好差"[k] for k in y]
    fitted = learner().fit(pd.DataFrame({"note": notes, "name": [n[:3] for n in notes]}), y)
    assert list(fitted.ignored_columns_) == ["name"]
    assert fitted.predict(pd.DataFrame({"note": ["味道好", "味道差"]})).tolist() == [0, 1]


def test_text_columns():
    X = pd.DataFrame(
        {"size": [1, 2] * 40, "title": ["red bike", "old bike", "red car", "car"] * 20}
    )
    y = [1, 1, 0, 0] * 20
    assert not terms(learner().fit(X, y))
    for table in (X, X.astype({"title": "category"})):
        fitted = learner(text_columns=["title"], voting=False).fit(table, y)
        (condition,) = fitted.rules_[0].conditions
        assert str(condition) == "title HAS bike"
        assert list(map(str, fitted.equivalents(condition, table[::2]))) == ['title HAS "red bike"']
    assert fitted.predict(pd.DataFrame({"title": ["new bike"]})).tolist() == [1]
    for names, data, cause in [
        (["titel"], X, "no such column"),
        (["size"], X, "'size' holds numbers"),
        ("title", X["title"], "X is no table"),
        ([1], X, "list of column names"),
    ]:
        with pytest.raises(InputError, match=cause):
            learner(text_columns=names).fit(data, y)
