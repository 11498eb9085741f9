"""Lazy prediction, refusals, and workers with a GPU."""

from contextlib import closing

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from gpurules import (
    FeatureSelector,
    NegationRuleClassifier,
    RipperClassifier,
    RuleClassifier,
    RuleWarning,
)
from gpurules.backends.dask import backend as dask_backend
from gpurules.backends.dask.engine import ClusterEngine
from gpurules.backends.engine.hardware import ANY_HARDWARE
from gpurules.backends.requests import Weigh
from gpurules.encoding.options import Options
from gpurules.encoding.partitioned import PartitionedData
from gpurules.errors import BackendError, InputError
from gpurules.prediction.partitioned import evaluate
from gpurules.rules.conditions import Condition
from tests.cluster.data import CUTS, assert_same_fit, cut, documents, table


def never(*_, **__):
    raise AssertionError("something was computed")


def computed(lazy):
    return lazy.compute(scheduler="synchronous")


@pytest.mark.parametrize("form", ["single", "matrix", "lists"])
@pytest.mark.parametrize("kind", ["frame", "series", "array", "bag"])
def test_prediction_is_lazy_and_keeps_the_kind_of_collection(kind, form):
    X, y = table()
    X.index += 1000
    X = {
        "frame": X[["real", "colour"]],
        "series": X["note"],
        "array": X[["real", "gappy"]].to_numpy(),
        "bag": X["note"].tolist(),
    }[kind]
    y = {"single": y, "matrix": pd.get_dummies(y).to_numpy(), "lists": [[k] for k in y]}[form]
    model = RuleClassifier(backend="numpy", max_rules=4).fit(X, y)
    parts = cut(X, CUTS[7]).rechunk({1: 1}) if kind == "array" else cut(X, CUTS[7])
    for method in (model.predict, model.predict_proba):
        with dask.config.set(scheduler=never):
            lazy = method(parts)
        result, expected = computed(lazy), method(X)
        if kind in ("frame", "series"):
            assert result.index.equals(X.index)
            result = result.to_numpy()
        assert list(map(np.ndarray.tolist, map(np.asarray, result))) == [
            np.asarray(row).tolist() for row in expected
        ]


def test_without_a_client_nothing_is_fetched():
    X, y = (cut(data, [9]) for data in documents())
    with dask.config.set(scheduler=never):
        with pytest.raises(BackendError, match=r"create a dask\.distributed\.Client"):
            RuleClassifier().fit(X, y)
        with pytest.raises(InputError, match="only in a fit on a Dask X"):
            RuleClassifier().fit(documents()[0], y)
        with pytest.raises(InputError, match="take a Dask collection"):
            FeatureSelector().fit(da.ones((4, 2)), da.ones(4))


def blocks(*parts):
    return da.concatenate([da.from_array(np.array(part, object), -1) for part in parts])


@pytest.mark.parametrize(
    ("y", "weights", "cause"),
    [
        ([0, 1, 0, 1], None, "y must be one too"),
        (blocks([0, 1], [0, 1]), [1, 1, 1, 1], "sample_weight must be one too"),
        (blocks([0, 1, 0, 1]), None, "X has 2 partitions, but y has 1"),
        (blocks([0], [1, 0, 1]), None, "In partition 0: X has 2 rows and y has 1"),
        (blocks([None] * 2, [None] * 2), None, "every label in y is missing"),
        (blocks([0, 1], ["a", "b"]), None, "mixes labels of different types"),
        (blocks([0, 1], [0, 1]), blocks([1, 1], [1, -1]), "In partition 1: .* negative weight"),
        (blocks([0, 1], [0, 1]), 0, "Every weight is zero"),
        (da.ones((4, 2), chunks=2), None, "takes one label a row"),
    ],
)
def test_bad_input_is_named(client, y, weights, cause):
    with pytest.raises(InputError, match=cause):
        RipperClassifier().fit(da.ones((4, 2), chunks=2), y, sample_weight=weights)


def test_strings_and_missing_labels_are_read_as_on_one_machine(client):
    X, y = table()
    written = pd.DataFrame(
        {
            "cost": [f"{value * 1000:_.2f} €".translate({46: ",", 95: "."}) for value in X.real],
            "day": X.when.dt.strftime("%d %b %Y") + X.when.dt.strftime(" %H:%M"),
            "note": X.note.where(X.flag, "No comment").mask(X.colour == "red", " "),
        }
    )
    with pytest.warns(RuleWarning, match="left out 71 rows"):
        fitted = assert_same_fit(RipperClassifier(), written, y.where(y.index > 70), CUTS[7])
    assert fitted.column_types_ == {"cost": "number", "day": "date", "note": "text"}


def test_measurements_in_a_sparse_matrix(client):
    X, y = table()
    matrix = scipy.sparse.csr_array(np.column_stack([X.real, pd.get_dummies(X.colour)]))
    fitted = assert_same_fit(RipperClassifier(), matrix, y.to_numpy(object), CUTS[2])
    assert fitted.column_types_ == {"x0": "number"}


def test_a_column_of_two_types_is_refused_as_on_one_machine(client):
    X = pd.DataFrame({"a": pd.Series([1, 2, "x", "y"], dtype=object)})
    with pytest.raises(InputError, match="Column 'a' mixes values of different types"):
        RuleClassifier().fit(cut(X, [2]), cut(np.arange(4) % 2, [2]))


def test_conditions_are_tested_on_the_workers_and_adopted(client):
    X, y = table()
    data = PartitionedData(cut(X[["real"]], CUTS[7]), cut(y, CUTS[7]), None, None)
    encoded, pieces = data.encode(Options(), None, keep_source=True)
    conditions = [Condition("real", ">", 1.234), Condition("real", "<=", -0.5)]
    truth = evaluate(encoded.source, encoded.schema(conditions), conditions, ANY_HARDWARE)
    with closing(ClusterEngine(pieces, "numpy", None, None)) as engine:
        adopted = [engine.adopt(truth.masks[k, :], truth.device) for k in (0, 1)]
        (weights,) = engine.answer([Weigh(adopted, engine.classes)])
    met = X["real"] > 1.234, X["real"] <= -0.5
    assert weights == [rows.groupby(y).sum().tolist() for rows in met]


def test_initial_rules(client):
    estimator = RuleClassifier(backend="numpy", max_rules=5, initial_rules="real > 1.234 => ham")
    X, y = table()
    rules = assert_same_fit(estimator, X[["real", "colour"]], y, CUTS[7]).rules_
    assert rules[0].covered == (X["real"] > 1.234).sum()


@pytest.mark.parametrize("is_text", [False, True])
def test_an_update(client, is_text):
    X, y = documents() if is_text else table()
    old = RuleClassifier(backend="numpy", max_size=4).fit(X[:100], y[:100]).rules_
    estimator = RuleClassifier(backend="numpy", max_size=6, start_from=old)
    rules = assert_same_fit(estimator, X, y, [120]).rules_
    assert {rule.conditions for rule in old} & {rule.conditions for rule in rules}


def test_large_shards_send_some_terms_and_are_asked_again(client, traffic, monkeypatch):
    estimator, (X, y) = RipperClassifier(backend="numpy"), documents(n_terms=900)
    assert_same_fit(estimator, X, y, [120])
    for name, value in {"LARGE_FROM_ENTRIES": 0, "TERMS_SENT": 30}.items():
        monkeypatch.setattr(dask_backend, name, value)
    assert_same_fit(estimator, X, y, [120])
    assert traffic[1].round_trips > traffic[0].round_trips


def plug_in_an_emulated_gpu(dask_worker):
    from tests.cuda.devices import EmulatedDevice, as_the_gpu

    dask_worker.gpu = EmulatedDevice(may_wait=True)
    dask_worker.plugged_in = as_the_gpu(dask_worker.gpu)
    dask_worker.plugged_in.__enter__()


def unplug(dask_worker):
    dask_worker.plugged_in.__exit__(None, None, None)
    return set(dask_worker.gpu.launches)


def test_workers_count_on_their_own_gpu_which_the_client_need_not_have(client):
    X, y = documents()
    client.run(plug_in_an_emulated_gpu)
    try:
        for estimator in (RuleClassifier(max_rules=4), NegationRuleClassifier(min_coverage=0.2)):
            assert len(assert_same_fit(estimator.set_params(backend="cupy"), X, y, [120]).rules_)
    finally:
        launched = client.run(unplug)
    assert [{"derive", "flag_minima"} <= own for own in launched.values()] == [True, True]


def test_a_backend_that_a_worker_lacks_is_an_error(client):
    X, y = documents()
    with pytest.raises(BackendError, match="'cupy:99' cannot run"):
        RuleClassifier(backend="cupy:99").fit(cut(X, [9]), cut(y, [9]))
