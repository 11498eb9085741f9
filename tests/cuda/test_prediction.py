"""On a GPU, the way from conditions to labels and probabilities has no wait in it."""

from unittest import mock

import numpy as np
from hypothesis import given, settings

from gpurules.backends.arrays.device import HOST
from gpurules.prediction import matching
from gpurules.prediction.masks.evaluator import Evaluator, Truth
from tests.cuda.devices import EmulatedDevice
from tests.rules.test_predict import as_list, matrices, models


@settings(max_examples=25)
@given(models, matrices)
def test_deciding_gives_the_same_without_a_wait(model, X):
    device = EmulatedDevice()  # which refuses hidden waits

    def on_device(*arguments, evaluate=Evaluator.evaluate):
        truth = evaluate(*arguments)
        return Truth(device, truth.n_rows, device.upload(truth.masks))

    with (
        mock.patch.object(Evaluator, "evaluate", on_device),
        mock.patch.object(matching, "GPU_BLOCK_CELLS", 1),
    ):
        probabilities = model.predict_proba(X)
        assert not device.downloads
        assert device.launches == ["tally"] * -(-len(X) // 64)
        labels = model.predict(X)
    np.testing.assert_array_equal(device.download(probabilities), model.predict_proba(X))
    if hasattr(labels, "_array"):
        labels = device.download(labels)
    assert as_list(labels) == as_list(model.predict(X))


@settings(max_examples=25)
@given(models, matrices)
def test_answers_for_uploaded_data_come_back_to_the_host(model, X):
    device = EmulatedDevice(may_wait=True)

    def uploaded(*arguments, evaluate=Evaluator.evaluate):
        truth = evaluate(*arguments)
        return Truth(device, truth.n_rows, device.upload(truth.masks), is_uploaded=True)

    with mock.patch.object(Evaluator, "evaluate", uploaded):
        labels, probabilities, matches = model.predict(X), model.predict_proba(X), model.matches(X)
    assert "tally" in device.launches or not len(X)
    assert type(labels) is type(model.predict(X))
    assert as_list(labels) == as_list(model.predict(X))
    np.testing.assert_array_equal(probabilities, model.predict_proba(X), strict=True)
    assert matches.device is HOST
    np.testing.assert_array_equal(matches[2:], model.matches(X)[2:])
