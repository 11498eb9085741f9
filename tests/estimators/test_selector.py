import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import chi2_contingency
from sklearn.metrics import mutual_info_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from gpurules import FeatureSelector, InputError, NegationRuleClassifier, OlexClassifier
from gpurules.backends.reductions.feature_scores import FEATURE_SCORES
from tests.cuda.test_cupy_data import cupy  # noqa: F401
from tests.every_backend import every_backend, running_on

every_score = pytest.mark.parametrize("score", FEATURE_SCORES)


def counts(seed, n_rows=60, n_columns=12):
    rng = np.random.default_rng(seed)
    X = rng.poisson(rng.random(n_columns), (n_rows, n_columns))
    return X, rng.integers(0, 3, n_rows)


def textbook_score(score, has, positive):
    table = np.array([[np.sum(h & c) for c in (positive, ~positive)] for h in (has, ~has)])
    (a, b), (c, d) = table
    sign = np.sign(a * d - b * c)
    if score == "odds-ratio":
        return np.log((a + 0.5) / (c + 0.5)) - np.log((b + 0.5) / (d + 0.5))
    if score == "gss":
        return (a * d - b * c) / table.sum() ** 2
    if score == "information-gain":
        return sign * mutual_info_score(None, None, contingency=table)
    return sign and sign * chi2_contingency(table, correction=False).statistic


@every_score
@settings(max_examples=8)
@given(seed=st.integers(0, 2**32))
def test_each_end_of_the_ranking_follows_the_textbook_score(score, seed):
    X, y = counts(seed)
    selector = FeatureSelector(8, score, negative_share=0.4).fit(X, y)
    ends = zip(selector.positive_features_, selector.negative_features_, strict=True)
    for label, (best, worst) in enumerate(ends):
        merits = np.array([textbook_score(score, column > 0, y == label) for column in X.T])
        in_class, in_rest = X[y == label].any(axis=0), X[y != label].any(axis=0)
        assert merits[best] == pytest.approx(np.sort(merits[in_class])[::-1][:5])
        assert merits[worst] == pytest.approx(np.sort(merits[in_rest])[:3])


@every_backend
@every_score
def test_the_same_selection_on_every_backend(backend, score):
    X, y = counts(0, n_rows=20, n_columns=150)  # full of ties, and longer than a page
    weights = np.random.default_rng(0).choice([0, 0.1, 1 / 3, 1], len(y))
    expected = FeatureSelector(140, score, 0.5, backend="numpy").fit(X, y, weights)
    with running_on(backend) as on:
        selector = FeatureSelector(140, score, 0.5, **on).fit(sp.coo_array(X), y, weights)
    assert max(map(len, selector.negative_features_)) == 70
    for name in ("positive_features_", "negative_features_"):
        assert all(map(np.array_equal, getattr(selector, name), getattr(expected, name)))


def test_the_union_is_kept_with_its_values_and_names():
    table = pd.DataFrame({"noise": [1, 0, 1, 0], "against": [0, 0, 2, 3], "for": [4, 5, 0, 0]})
    labels = [["a"], ["a"], [], []]
    for share, names in [(0, ["for"]), (1, ["against"])]:
        selector = FeatureSelector(1, negative_share=share).fit(table, labels)
        assert selector.get_feature_names_out().tolist() == names
    selector = FeatureSelector(2, negative_share=0.5).fit(table, labels)
    assert np.array_equal(selector.transform(table), table[["against", "for"]])
    assert FeatureSelector(10**12).fit(table, [0, 0, 1, 1]).get_support().all()


@pytest.mark.parametrize("form", ["dense", "sparse"])
def test_cupy_in_gives_cupy_out(cupy, form):  # noqa: F811
    X, y = counts(0)
    X = sp.csr_array(X) if form == "sparse" else X
    on_gpu, expected = getattr(cupy, form)(X), FeatureSelector(2).fit_transform(X, y)
    selector = FeatureSelector(2).fit(on_gpu, cupy.dense(y))
    chosen = selector.transform(on_gpu)
    assert (selector.backend_, type(chosen), chosen.shape) == ("cupy", type(on_gpu), expected.shape)
    values, expected = (chosen.data, expected.data) if form == "sparse" else (chosen, expected)
    assert np.array_equal(cupy.module.asnumpy(values), expected)
    with pytest.raises(ValueError, match="12 features"):
        selector.transform(cupy.dense(np.ones((3, 5))))
    with pytest.raises(InputError, match="NaN"):
        FeatureSelector().fit(cupy.dense([[np.nan], [1.0]]), [0, 1])


@pytest.mark.parametrize(
    ("X", "cause"),
    [(["a bike", "a car"], "vectoriser"), ([[1], [np.nan]], "NaN"), ([[1]], "different lengths")],
)
def test_bad_data_is_named(X, cause):
    with pytest.raises(InputError, match=cause):
        FeatureSelector().fit(X, [0, 1])


@pytest.mark.parametrize("name", FeatureSelector().get_params())
def test_every_parameter_refuses_rubbish_by_name(name):
    with pytest.raises(InputError, match=name):
        FeatureSelector(**{name: -1.5}).fit([[0], [1]], [0, 1])


@pytest.mark.parametrize("Learner", [NegationRuleClassifier, OlexClassifier])
@pytest.mark.parametrize(("score", "term"), [("gss", "common"), ("odds-ratio", "rare")])
def test_learners_rank_by_the_chosen_score(Learner, score, term):
    texts = ["common rare"] * 8 + ["common"] * 16 + ["other"] * 20
    labels = [["x"]] * 18 + [[]] * 6 + [["x"]] * 2 + [[]] * 18
    (rule,) = Learner(max_features=1, feature_score=score).fit(texts, labels).rules_
    assert rule.conditions[0].feature == term


@parametrize_with_checks([FeatureSelector(), FeatureSelector(2, "information-gain", 0.5)])
def test_estimator_checks(estimator, check):
    check(estimator)
