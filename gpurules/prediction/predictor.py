"""The one code path that predicts."""

import itertools
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from gpurules.backends.device import HOST, Array, Device, HostArray
from gpurules.encoding.prediction import Truth, evaluate
from gpurules.encoding.values import is_partitioned
from gpurules.prediction.census import Census, Expectation
from gpurules.prediction.decisions import DECIDERS
from gpurules.prediction.matching import Matcher, Matches
from gpurules.rules.model import Model
from gpurules.rules.rule import Label


class Predictor:
    """A model's rules as index arrays, built once. `RuleSet` documents the methods.

    A ``census`` counts the values of the tested columns. Without one, nothing is counted.
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        self.matcher = Matcher(model.rules, len(model.classes))
        self.decider = DECIDERS[model.decision](model)

    @cached_property
    def expected(self) -> Expectation:
        return Expectation(self.model)

    def predict(self, X: object, census: Census | None = None) -> Any:
        if is_partitioned(X):
            shape = (0,) if self.model.label_form == "single" else (0, len(self.model.classes))
            return self._lazily(self.predict, X, self._as_labels(HOST, np.zeros(shape, np.int64)))
        truth = self.evaluate(X, census)
        with truth.device.active():
            choices = [self.decider.choice(block) for block in self.matcher.to_decide(truth)]
            return self._as_labels(truth.device, truth.device.xp.concat(choices))

    def predict_proba(self, X: object, census: Census | None = None) -> Array:
        if is_partitioned(X):
            return self._lazily(self.predict_proba, X, np.zeros((0, len(self.model.classes))))
        truth = self.evaluate(X, census)
        with truth.device.active():
            blocks = self.matcher.to_decide(truth)
            return truth.device.xp.concat([self.decider.probabilities(b) for b in blocks])

    def matches(self, X: object, census: Census | None = None) -> Matches:
        truth = self.evaluate(X, census)
        with truth.device.active():
            return self.matcher.matches(truth)

    def evaluate(self, X: object, census: Census | None = None) -> Truth:
        observe = None if census is None else census.count
        truth = evaluate(X, self.model.schema, self.matcher.conditions, observe)
        if census is not None:
            census.rows += truth.n_rows
        return truth

    def _lazily(self, apply: Callable[[Any], Any], X: object, blank: object) -> Any:
        from gpurules.encoding.partitioned.prediction import lazily

        return lazily(apply, X, blank, self.model.classes)

    def _as_labels(self, device: Device, choice: Array) -> Any:
        if self.model.label_form == "matrix":
            return device.xp.astype(choice, device.xp.int64)
        if self.model.label_form == "lists":
            rows = device.download(choice).tolist()
            return [list(itertools.compress(self.model.classes, row)) for row in rows]
        classes = _label_array(self.model.classes)
        if classes.dtype.kind in "biuf":
            return device.upload(classes)[choice]
        return classes[device.download(choice)]


def _label_array(labels: tuple[Label, ...]) -> HostArray:
    """NumPy's own type for the labels, unless it would round an integer or trim a string."""
    array = np.array(labels)
    return array if tuple(array.tolist()) == labels else np.array(labels, dtype=object)
