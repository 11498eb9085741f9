"""Prefixes mean what they seem to, and no rule or condition says what another says."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpurules
from gpurules import NegationRuleClassifier, RipperClassifier, RuleClassifier, RuleSet
from gpurules.backends.arrays.matrix import ItemCondition, ItemSet
from gpurules.encoding.options import TextOptions
from gpurules.learners.conjunctions import Nesting, without_implied_terms
from tests.encoding.helpers import dense, fit

STEMS = ["refu", "refund", "refunds", "refunded", "refuse", "cancel", "cancels", "now", "not"]


def labelled(bad, ok):
    """Documents from each label's counts of words. Each has a word of its own too."""
    pairs = [
        (w, k) for k, counts in (("bad", bad), ("ok", ok)) for w, n in counts for _ in range(n)
    ]
    return [f"{word} x{row}" for row, (word, _) in enumerate(pairs)], [k for _, k in pairs]


def terms_of(rules):
    return {term for rule in rules for condition in rule.conditions for term in condition.terms}


def noisy_documents(seed):
    rng = np.random.default_rng(seed)
    words = rng.integers(0, len(STEMS), (1500, 3))
    effects = rng.normal(0, 1.5, len(STEMS)) + 2 * (np.arange(len(STEMS)) < 4)
    scores = effects[words].sum(axis=1) - 4 * ((words[:, 0] == 8) & (words[:, 1] == 1))
    y = scores + rng.logistic(size=len(scores)) > np.median(scores)
    return [" ".join(STEMS[k] for k in row) for row in words], y


@pytest.mark.parametrize("n", [5, 20])
@pytest.mark.parametrize("Learner", [RuleClassifier, NegationRuleClassifier])
def test_one_document_does_not_shorten_a_prefix(Learner, n):
    X, y = labelled([("idiot", 2 * n), ("idiots", n), ("idiocy", 1)], [("hello", 100)])
    model = Learner(prefixes=True).fit(X, y)
    assert "idio*" not in terms_of(model.rules_)
    assert model.predict(["idiots", "idiotic"]).tolist() == ["bad", "bad"]
    assert not model.rules_.explain(["idiom"])[0].words


def test_a_shorter_prefix_is_taken_if_the_words_that_it_adds_earn_it():
    bad = [("idiot", 30), ("idiots", 20), ("idiocy", 20)]
    assert "idio*" in terms_of(RuleClassifier().fit(*labelled(bad, [("hello", 100)])).rules_)
    bad, ok = [*bad[:2], ("idiom", 4), ("hello", 40)], [("hello", 100), ("idiom", 4)]
    terms = terms_of(RuleClassifier().fit(*labelled(bad, ok)).rules_)
    assert "idiot*" in terms
    assert "idio*" not in terms


@pytest.mark.parametrize("name", ["idiotic", "IDIOTICALLY", "idiotic*"])
@pytest.mark.parametrize("voting", [True, False])
def test_no_prefix_matches_a_forbidden_word_that_training_lacks(voting, name):
    X, y = labelled([("idiot", 40), ("idiots", 20), ("idiocy", 20)], [("hello", 100)])
    rules = RuleClassifier(voting=voting, forbid=[name]).fit(X, y).rules_
    assert not rules.explain(["idiotic idiotically"])[0].words
    assert rules.predict(["idiot"]).tolist() == ["bad"]


@pytest.mark.parametrize("seed", range(4))
def test_no_rule_lies_under_a_prefix_with_the_same_label(seed):
    rng = np.random.default_rng(seed)
    stems, endings = ["idiot", "idioc", "retard", "retail", "friend"], ["", *"abcdefghijkl"]
    words = rng.choice([stem + ending for stem in stems for ending in endings], (2000, 2))
    effects = dict(zip(stems, [3, 2, 2, 0.5, -5], strict=True))
    effects = {s + e: effects[s] + rng.normal() for s in stems for e in endings}
    y = np.vectorize(effects.get)(words).sum(axis=1) + rng.logistic(size=len(words)) > 2
    rules = RuleClassifier(max_size=40).fit(list(map(" ".join, words)), y).rules_
    lone = [(r.conditions[0].feature, r.label) for r in rules if len(r.conditions) == 1]
    assert any(term.endswith("*") for term, _ in lone)
    for (term, label), (other, other_label) in itertools.permutations(lone, 2):
        assert not (label == other_label and other.endswith("*") and term.startswith(other[:-1]))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "estimator",
    [
        RuleClassifier(max_size=60),
        RuleClassifier(voting=False),
        RipperClassifier(ngrams=2, prefixes=True, negation=True),
        NegationRuleClassifier(ngrams=2, prefixes=True),
    ],
    ids=["vote", "plain", "ripper", "negation"],
)
def test_each_condition_and_member_of_a_set_matters_for_some_text(estimator, seed):
    texts = [" ".join(words) for n in (1, 2, 3, 4) for words in itertools.product(STEMS, repeat=n)]
    texts += [f"{stem}x" for stem in STEMS]
    pairs = [
        pair
        for rule in estimator.fit(*noisy_documents(seed)).rules_
        for pair in itertools.permutations([m for c in rule.conditions for m in c.members], 2)
        if pair[0].negated == pair[1].negated
    ]
    terms = list({condition.feature for pair in pairs for condition in pair})
    lines = [f'"{term}" => a' for term in terms]
    matches = RuleSet.parse("\n".join([*lines, "OTHERWISE => b"])).matches(texts)
    rows = {term: set(matches.row[matches.rule == k].tolist()) for k, term in enumerate(terms)}
    assert not [pair for pair in pairs if rows[pair[0].feature] <= rows[pair[1].feature]]


@pytest.mark.parametrize("settings", [{"prefixes": True}, {"analyzer": "char"}])
@given(st.data())
def test_the_simplest_conditions_hold_for_the_same_rows(settings, data):
    words = st.lists(st.sampled_from([*STEMS, "北", "京"]), min_size=1, max_size=4).map(" ".join)
    options = TextOptions.from_parameters(ngrams=3, **settings)
    encoded = fit(data.draw(st.lists(words, min_size=2, max_size=12)), text=options)
    has = dense(encoded).astype(bool)
    members = st.lists(st.integers(0, has.shape[1] - 1), min_size=1, max_size=3, unique=True)
    drawn = data.draw(st.lists(st.tuples(members, st.booleans()), min_size=1, max_size=3))
    conditions = tuple(
        ItemSet(tuple(items), negated) if items[1:] else ItemCondition(items[0], negated)
        for items, negated in drawn
    )

    def rows(conditions):
        tests = [
            has[:, np.atleast_1d(items)].any(axis=1) != negated for items, negated in conditions
        ]
        return np.all(tests, axis=0).tolist()

    nesting = Nesting(encoded.prefix_items(), encoded.implies)
    assert rows(without_implied_terms(conditions, encoded.implies)) == rows(conditions)
    for item in range(has.shape[1]):
        assert all(encoded.implies(item, prefix) for prefix in nesting.prefixes(item))


@pytest.mark.parametrize("as_table", [False, True])
def test_a_model_names_the_commonest_words_behind_a_prefix_but_no_rare_one(tmp_path, as_table):
    bad = [("idiot", 20), ("idiots", 30), ("idiotic", 5), ("idiotsmith", 4)]
    X, y = labelled(bad, [("hello", 100)])
    X = pd.DataFrame({"size": np.arange(len(y)) % 3, "note": X}) if as_table else X
    rules = RuleClassifier(text_columns=["note"] * as_table).fit(X, y).rules_
    assert "  # idiot*: idiots, idiot, idiotic\n" in str(rules)
    rules.save(tmp_path / "model.json")
    assert "smith" not in (tmp_path / "model.json").read_text()
    for copy in (gpurules.load(tmp_path / "model.json"), RuleSet.parse(str(rules))):
        assert copy.prefix_words == {"idiot*": ("idiots", "idiot", "idiotic")}
        assert str(copy.recount(X, y)) == str(rules)


def insults():
    return labelled([("idiot", 40), ("idiots", 20), ("idiocy", 2)], [("hello", 100)])


@pytest.mark.parametrize("term", ["idiot*", "idiot"])
def test_no_learned_rule_repeats_an_initial_rule_under_a_prefix(term):
    rules = RuleClassifier(initial_rules=f"{term} => bad +1").fit(*insults()).rules_
    like = terms_of(rule for rule in rules if rule.label == "bad")
    assert like & {"idiot", "idiot*"} == {term}


@pytest.mark.parametrize(
    ("commented", "kept"),
    [([], {"idiot*"}), (["idio*"], {"idio*"}), (["idio*", "idiots"], {"idio*", "idiots"})],
)
def test_an_update_merges_old_rules_under_a_prefix_unless_they_have_comments(commented, kept):
    rows = {"idio*": 62, "idiots": 20, "idiot*": 60}
    lines = [
        f"{term} => bad +8  (covers {n}, errors 0){'  # mine' * (term in commented)}"
        for term, n in rows.items()
    ]
    old = RuleSet.parse("\n".join([*lines, "START => ok +12"]))
    assert terms_of(RuleClassifier(start_from=old).fit(*insults()).rules_) & rows.keys() == kept


def test_a_forbidden_phrase_does_not_bar_an_old_prefix_of_its_first_word():
    old = RuleSet.parse("cancel* => bad +8  (covers 60, errors 0)\nSTART => ok +4")
    for name, stays in [("cancel culture", True), ("cancelled", False)]:
        rules = RuleClassifier(start_from=old, forbid=[name]).fit(*insults()).rules_
        assert ("cancel*" in terms_of(rules)) == stays


def test_a_heavy_document_is_still_one_and_its_word_is_not_named():
    X, y = labelled([("idiotsmith", 1), ("idiot", 20), ("idiots", 30)], [("hello", 100)])
    rules = RuleClassifier().fit(X, y, sample_weight=[9] + [1, 2] * 75).rules_
    assert rules.prefix_words == {"idiot*": ("idiots", "idiot")}
