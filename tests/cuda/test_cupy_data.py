"""CuPy data in and out: with a stand-in for CuPy, and with CuPy itself where there is a card."""

import os
import pickle
import subprocess
import sys
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score

from gpurules import NegationRuleClassifier, OlexClassifier, RuleClassifier, RuleSet
from gpurules.backends.engine.selection import device_of
from gpurules.bench.corpora import generate
from gpurules.estimators import LEARNERS
from gpurules.evaluation import cross_validate, evaluate, score_rules
from tests.every_backend import on_a_card, real_gpu

CORPUS = generate(700, 60, 3, mean_length=8)
SPARSE, LABELS = CORPUS.to_scipy(), CORPUS.labels
NUMBERS = np.column_stack([LABELS + np.cos(np.arange(len(LABELS))), np.arange(len(LABELS)) % 7])
NUMBERS[::9, 0] = np.nan


def measurements(n_rows=400):
    """More distinct values than there are bins, beside zeros of both signs, gaps and flags."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 4))
    X[:, 2], X[:, 3] = X[:, 2].round(), X[:, 3] > 0
    y = np.where(X[:, 0] > 0.3, 0, 1 + (X[:, 1] + X[:, 2] > 0))
    X[::11, 1] = np.nan
    return X, np.where(rng.random(n_rows) < 0.03, 0, y)


@pytest.fixture(params=["stand-in", on_a_card("cupy")])
def cupy(request):
    if request.param == "cupy":
        real_gpu()
        import cupy
        from cupyx.scipy.sparse import csr_matrix

        def sparse(matrix):
            return csr_matrix(scipy.sparse.csr_matrix(matrix, dtype=np.float32))

        yield SimpleNamespace(dense=cupy.asarray, sparse=sparse, module=cupy)
    else:
        from tests.cuda import fake_cupy

        with fake_cupy.installed():
            yield SimpleNamespace(
                dense=fake_cupy.cupy_array, sparse=fake_cupy.csr_matrix, module=fake_cupy.MODULE
            )


floats = st.floats(allow_nan=False)


@given(st.lists(floats, min_size=3, max_size=3), st.lists(st.tuples(st.integers(0, 2), floats)))
def test_scatter_max_is_exact(cupy, start, updates):
    index = np.array([place for place, _ in updates], np.int64)
    values, expected = np.array([value for _, value in updates]), np.array(start)
    target = cupy.dense(expected)
    device_of(target).scatter_max(target, cupy.dense(index), cupy.dense(values))
    np.maximum.at(expected, index, values)
    np.testing.assert_array_equal(target.get(), expected)


@given(st.lists(st.floats(width=32)))
def test_float32_is_widened_exactly(cupy, numbers):
    narrow = np.array([1e-45, -3e-39, *numbers], np.float32)
    column = cupy.dense(np.column_stack([narrow, narrow]))[:, 1]
    np.testing.assert_array_equal(device_of(column).widened(column).get(), narrow)


@pytest.mark.filterwarnings("ignore::gpurules.errors.RuleWarning")
@pytest.mark.parametrize("form", ["dense", "sparse"])
@pytest.mark.parametrize("name", LEARNERS)
def test_every_learner_gives_the_same_model_on_a_gpu_that_is_not_the_current_one(cupy, name, form):
    X, y = measurements() if form == "dense" else (SPARSE, LABELS)
    weights = 1 + np.arange(len(y)) % 3
    settings = {"max_bins": 32} | ({"max_size": 8} if LEARNERS[name] is RuleClassifier else {})
    expected = LEARNERS[name](backend="numpy", **settings).fit(X, y, weights)
    with cupy.module.cuda.Device(cupy.module.cuda.runtime.getDeviceCount() - 1):
        data = getattr(cupy, form)(X), cupy.dense(y), cupy.dense(weights)
    model = LEARNERS[name](backend="cupy", **settings).fit(*data)
    assert model.backend_ == "cupy"
    assert len(model.rules_) > 0 or name == "zeror"
    assert model.rules_ == expected.rules_
    np.testing.assert_array_equal(model.predict(data[0]).get(), expected.predict(X))
    # A GPU's exponential may differ from the host's in the last place.
    np.testing.assert_allclose(model.predict_proba(data[0]).get(), expected.predict_proba(X), 1e-14)
    assert model.score(*data) == expected.score(X, y, weights)


@pytest.mark.parametrize("discretise", ["class-aware", "equal-width"])
def test_intervals_are_the_same(cupy, discretise):
    X, y = measurements()
    model = NegationRuleClassifier(discretise=discretise, max_conditions=2)
    assert model.fit(X, y).rules_ == model.fit(cupy.dense(X), y).rules_


@pytest.mark.parametrize("Learner", [partial(RuleClassifier, max_size=8), OlexClassifier])
def test_several_labels_a_row(cupy, Learner):
    Y = np.column_stack([LABELS == 0, LABELS < 2]).astype(np.int64)
    expected, X = Learner(backend="numpy").fit(SPARSE, Y), cupy.sparse(SPARSE)
    for y in (cupy.dense(Y), cupy.sparse(scipy.sparse.csr_array(Y))):
        model = Learner().fit(X, y)
        assert model.rules_ == expected.rules_
        assert model.score(X, y) == expected.score(SPARSE, Y)
    np.testing.assert_allclose(model.predict_proba(X).get(), expected.predict_proba(SPARSE), 1e-14)


def selection_scores(X, y, cv, backend="auto"):
    model, settings = NegationRuleClassifier(backend=backend), {"cv": cv, "error_score": "raise"}
    search = GridSearchCV(model, {"max_conditions": [1, 2]}, **settings).fit(X, y)
    by_fold = cross_val_score(model, X, y, **settings)
    return [*by_fold, *search.cv_results_["mean_test_score"], search.score(X, y)]


@pytest.mark.parametrize(
    ("y_on_gpu", "cv", "dispatch"), [(False, 2, False), (True, KFold(2), False), (True, 2, True)]
)
def test_scikit_learn_selects_models_on_a_cupy_array(cupy, y_on_gpu, cv, dispatch):
    if dispatch:  # Version 1.7 takes the stand-in for array-api-strict, and cannot copy its labels.
        pytest.importorskip("sklearn", minversion="1.8")
    y = cupy.dense(LABELS) if y_on_gpu else LABELS
    with sklearn.config_context(array_api_dispatch=dispatch):
        found = selection_scores(cupy.dense(NUMBERS), y, cv)
    assert found == selection_scores(NUMBERS, LABELS, cv)


def test_scikit_learn_selects_models_on_a_sparse_matrix_only_from_the_host(cupy):
    on_gpu = cupy.sparse(SPARSE)
    # scikit-learn reads the matrix's device before it calls the estimator. The manual says so.
    with pytest.raises(NotImplementedError):
        cross_val_score(NegationRuleClassifier(), on_gpu, LABELS, cv=2)
    found = selection_scores(on_gpu.get(), LABELS, 2, backend="cupy")
    assert found == selection_scores(SPARSE, LABELS, 2, backend="numpy")


@pytest.mark.parametrize(("form", "X"), [("sparse", SPARSE), ("dense", NUMBERS)])
def test_rules_are_scored_and_explained(cupy, form, X):
    model = NegationRuleClassifier(max_conditions=2).fit(X, LABELS)

    def printed(X, y):
        scores = evaluate(model, X, y), score_rules(model.rules_, X, y)
        return list(map(str, [*scores, cross_validate(model, X, y, 2), *model.rules_.explain(X)]))

    assert printed(getattr(cupy, form)(X), cupy.dense(LABELS)) == printed(X, LABELS)


def test_a_matrix_may_be_a_strided_view(cupy):
    X = cupy.sparse(SPARSE)
    X.indices = cupy.dense(np.repeat(SPARSE.indices.astype(np.int32), 2))[::2]
    model = NegationRuleClassifier()
    assert model.fit(X, LABELS).rules_ == model.fit(SPARSE, LABELS).rules_


@pytest.mark.parametrize("backend", ["auto", "cupy", "numpy"])
@pytest.mark.parametrize(
    ("form", "X"), [("sparse", SPARSE), ("dense", SPARSE.toarray()), ("dense", NUMBERS)]
)
def test_cupy_in_gives_cupy_out_and_the_same_rules(cupy, form, X, backend):
    expected = NegationRuleClassifier(backend="numpy").fit(X, LABELS)
    on_gpu = getattr(cupy, form)(X)
    model = NegationRuleClassifier(backend=backend).fit(on_gpu, cupy.dense(LABELS))
    assert model.backend_ == backend.replace("auto", "cupy")
    assert len(model.rules_) > 0
    assert str(model.rules_) == str(expected.rules_)
    for method in ("predict", "predict_proba"):
        result = getattr(model, method)(on_gpu)
        assert isinstance(result, cupy.module.ndarray)
        np.testing.assert_array_equal(cupy.module.asnumpy(result), getattr(expected, method)(X))
        assert isinstance(getattr(model, method)(X), np.ndarray)


def test_the_callers_matrix_is_not_changed(cupy):
    on_gpu, on_host = cupy.sparse(SPARSE), SPARSE.copy()
    for X in (on_gpu, on_host):
        NegationRuleClassifier(backend="cupy").fit(X, LABELS)
    np.testing.assert_array_equal(cupy.module.asnumpy(on_gpu.indices), SPARSE.indices)
    np.testing.assert_array_equal(on_host.indices, SPARSE.indices)


def test_a_model_from_a_gpu_unpickles_and_predicts_without_cupy(cupy):
    model = NegationRuleClassifier(backend="cupy").fit(cupy.dense(NUMBERS), LABELS)
    script = (
        "import pickle, sys; sys.modules.update(cupy=None, array_api_strict=None);"
        "model, X = pickle.load(sys.stdin.buffer); print(model.predict(X).tolist())"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", script],
        input=pickle.dumps((model, NUMBERS)),
        env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
    )
    assert printed.decode().strip() == str(model.predict(NUMBERS).tolist())


@pytest.mark.gpu
def test_the_cards_memory_is_flat_over_100_fits():
    real_gpu()
    import cupy

    used = []
    for _ in range(100):
        NegationRuleClassifier(backend="cupy").fit(SPARSE, LABELS)
        used.append(cupy.get_default_memory_pool().used_bytes())
    assert max(used) == used[0]


def test_amounts_add_up_on_a_gpu_as_on_the_host(cupy):
    rules = RuleSet.parse("x0 > 0 => +0.1\nx1 <= 1 AND x2 > 0 => -2140.7\nSTART => 123456789012.3")
    X, _ = measurements()
    expected = rules.predict(X)
    y = expected + X[:, 0]
    on_gpu = cupy.dense(X), cupy.dense(y)
    np.testing.assert_array_equal(rules.predict(on_gpu[0]).get(), expected, strict=True)
    assert evaluate(rules, *on_gpu) == evaluate(rules, X, y)
    assert score_rules(rules, *on_gpu) == score_rules(rules, X, y)
    assert rules.recount(*on_gpu, points=True) == rules.recount(X, y, points=True)
