"""CuPy data in and out: with a stand-in for CuPy, and with CuPy itself where there is a card."""

import os
import pickle
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse

from gpurules import NegationRuleClassifier
from gpurules.bench.corpora import generate
from tests.every_backend import on_a_card, real_gpu

CORPUS = generate(700, 60, 3, mean_length=8)
SPARSE, LABELS = CORPUS.to_scipy(), CORPUS.labels
NUMBERS = np.column_stack([LABELS + np.cos(np.arange(len(LABELS))), np.arange(len(LABELS)) % 7])
NUMBERS[::9, 0] = np.nan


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
