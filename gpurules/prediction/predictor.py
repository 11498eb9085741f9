"""The one path from data to a prediction, for every learner and for hand-written rules."""

import itertools
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, cast

import numpy as np

from gpurules.backends.arrays.device import HOST, Array, Device, HostArray
from gpurules.backends.engine.hardware import ANY_HARDWARE, Hardware
from gpurules.backends.engine.selection import device_of
from gpurules.encoding.inputs.cells import is_partitioned
from gpurules.prediction.attribution import Attribution
from gpurules.prediction.census import Census, Expectation
from gpurules.prediction.decisions import DECIDERS, Additive
from gpurules.prediction.masks.evaluator import Evaluator, Truth
from gpurules.prediction.matching import Downloaded, Matched, Matcher, Matches
from gpurules.prediction.points import has_two_sides, points_among, require_points
from gpurules.rules.model import Model


class Predictor:
    """A model that has been prepared for prediction. `RuleSet` documents the methods.

    If a ``census`` is given, it counts the values of the tested columns, and the caller gives its
    warnings. Without one, each call warns of the values that it may have misread.
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        self.matcher = Matcher(model.rules, len(model.classes))
        self._evaluator = Evaluator(model.schema, self.matcher.conditions)
        self.decider = DECIDERS[model.decision](model)

    def __reduce__(self) -> tuple[type, tuple[Model]]:
        """Only the model travels to another process, which prepares it again."""
        return Predictor, (self.model,)

    @cached_property
    def expected(self) -> Expectation:
        return Expectation(self.model)

    @cached_property
    def attribution(self) -> Attribution:
        return Attribution(self.model)

    def predict(
        self, X: object, census: Census | None = None, hardware: Hardware = ANY_HARDWARE
    ) -> Any:
        if is_partitioned(X):
            shape = (0,) if self.model.label_form == "single" else (0, len(self.model.classes))
            blank = self._as_labels(HOST, np.zeros(shape, np.int64))
            return self._lazily(self.predict, X, blank, hardware)
        truth = self.evaluate(X, census, hardware)
        is_on_host = truth.home is HOST and self.model.label_form != "lists"

        def answer(block: Matched) -> Array:
            choice = truth.home.receive(self.decider.choice(block), truth.device)
            return self._as_labels(HOST, choice) if is_on_host else choice

        with truth.device.active():
            answers = self.matcher.decide(truth, answer, hardware)
            return answers if is_on_host else self._as_labels(truth.home, answers)

    def predict_proba(
        self, X: object, census: Census | None = None, hardware: Hardware = ANY_HARDWARE
    ) -> Array:
        self.model.require_classes("probabilities")
        if is_partitioned(X):
            blank = np.zeros((0, len(self.model.classes)))
            return self._lazily(self.predict_proba, X, blank, hardware)
        truth = self.evaluate(X, census, hardware)

        def answer(block: Matched) -> Array:
            # A GPU's exponential may differ in the last bit, and hardware must change no result.
            return self.decider.probabilities(Downloaded(block) if truth.is_uploaded else block)

        with truth.device.active():
            return self.matcher.decide(truth, answer, hardware)

    def totals(
        self, X: object, census: Census | None = None, hardware: Hardware = ANY_HARDWARE
    ) -> Array:
        """Return the int64 ``[rows, classes]`` of points, for a model whose points add up."""
        require_points(self.model)
        decider, truth = cast(Additive, self.decider), self.evaluate(X, census, hardware)
        with truth.device.active():
            return self.matcher.decide(
                truth, lambda rows: truth.home.receive(decider.totals(rows), truth.device), hardware
            )

    def margins(
        self, X: object, census: Census | None = None, hardware: Hardware = ANY_HARDWARE
    ) -> Array:
        """Return a vote's totals as log-odds, for scikit-learn's ``decision_function``."""
        model = self.model
        if is_partitioned(X):
            blank = np.zeros(0 if has_two_sides(model) else (0, len(model.classes)))
            return self._lazily(self.margins, X, blank, hardware)
        totals = self.totals(X, census, hardware)
        with (device := device_of(totals)).active():
            if has_two_sides(model):
                totals = points_among(model, totals, model.classes[1])
            needed = 0.5 * (model.label_form != "single")
            return (device.xp.astype(totals, device.xp.float64) - needed) * model.scale

    def matches(self, X: object, census: Census | None = None) -> Matches:
        truth = self.evaluate(X, census)
        with truth.device.active():
            return self.matcher.matches(truth)

    def evaluate(
        self, X: object, census: Census | None = None, hardware: Hardware = ANY_HARDWARE
    ) -> Truth:
        counts = census or Census(self.expected)
        truth = self._evaluator.evaluate(X, counts.count, hardware)
        counts.rows += truth.n_rows
        if census is None:
            counts.warn_of_misreadings(stacklevel=4)
        return truth

    def _lazily(
        self, apply: Callable[..., Any], X: object, blank: object, hardware: Hardware
    ) -> Any:
        from gpurules.prediction.partitioned import lazily

        # A worker's threads already take a partition each.
        hardware = replace(hardware, n_jobs=hardware.n_jobs or 1)
        return lazily(partial(apply, hardware=hardware), X, blank, self.model.classes)

    def _as_labels(self, device: Device, choice: Array) -> Any:
        if not self.model.policy.has_classes:
            return device.xp.astype(choice, device.xp.float64, copy=False)
        if self.model.label_form == "matrix":
            return device.xp.astype(choice, device.xp.int64)
        if self.model.label_form == "lists":
            rows = device.download(choice).tolist()
            return [list(itertools.compress(self.model.classes, row)) for row in rows]
        answers = self._answers
        if answers.dtype.kind in "biuf":
            return device.upload(answers)[choice]
        return answers[device.download(choice)]

    @cached_property
    def _answers(self) -> HostArray:
        """The labels as an array, of objects if NumPy's type would round or trim any of them."""
        array = np.array(labels := self.model.answers)
        return array if tuple(array.tolist()) == labels else np.array(labels, dtype=object)
