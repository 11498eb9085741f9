"""Applying a model to rows, in the ways that the evaluations share.

Every result is brought to the host. A model may be a ``RuleSet``, a fitted estimator, or a pipeline
that ends in one.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from gpurules.backends.arrays.device import HOST, HostArray
from gpurules.backends.engine.hardware import ANY_HARDWARE
from gpurules.errors import InputError
from gpurules.prediction.census import Census
from gpurules.prediction.masks.evaluator import Truth, evaluate
from gpurules.prediction.matching import Downloaded, Matches
from gpurules.prediction.predictor import Predictor
from gpurules.rules import Condition, Model


def rules_of(model: Any) -> Model:
    last_step = _last_step(model)
    rules = getattr(last_step, "rules_", last_step)
    if not isinstance(rules, Model):
        name = type(last_step).__name__
        raise InputError(f"this {name} is neither a RuleSet nor a fitted gpurules estimator")
    return rules


def rules_and_input(model: Any, X: Any) -> tuple[Model, Any]:
    """Return the model's rules, and ``X`` after any earlier steps of a pipeline."""
    rules = rules_of(model)
    return rules, model[:-1].transform(X) if len(getattr(model, "steps", ())) > 1 else X


def predictor_of(rules: Model) -> Predictor:
    """A ``RuleSet`` keeps its predictor, so that a call on a few rows need not prepare one."""
    return getattr(rules, "_predictor", None) or Predictor(rules)


def choices_and_probabilities(model: Any, X: Any) -> tuple[HostArray, HostArray]:
    """Predict on the model's hardware, with the warnings that `RuleSet.predict` gives.

    A row's choice is the index of its answer, its 0/1 labels, or a regression model's number.
    A regression model's probabilities have no rows.
    """
    rules, X = rules_and_input(model, X)
    predictor, last_step = predictor_of(rules), _last_step(model)
    hardware = last_step._hardware() if hasattr(last_step, "_hardware") else ANY_HARDWARE
    census, decider = Census(predictor.expected), predictor.decider
    truth = predictor.evaluate(X, census, hardware)
    choices, probabilities = [], [np.zeros((0, len(rules.classes)))]
    with truth.device.active():
        for block in predictor.matcher.blocks(truth):
            choices.append(truth.device.download(decider.choice(block)))
            if rules.policy.has_classes:
                probabilities.append(decider.probabilities(Downloaded(block)))
    census.warn(stacklevel=5)
    return np.concatenate(choices), np.concatenate(probabilities)


def _last_step(model: Any) -> Any:
    return model.steps[-1][1] if hasattr(model, "steps") else model


class Trace:
    """The intermediate steps of a prediction: which rows meet each condition and each rule.

    It encodes ``X`` once, for the rules' conditions and any ``extra`` ones. With ``warns``, it
    reports the values that it may have misread, as a prediction does.
    """

    def __init__(
        self, model: Model, X: object, extra: Iterable[Condition] = (), *, warns: bool = False
    ) -> None:
        predictor = predictor_of(model)
        self.model, self.decider, self._matcher = model, predictor.decider, predictor.matcher
        conditions = list(dict.fromkeys([*self._matcher.conditions, *extra]))
        self._slot = {condition: slot for slot, condition in enumerate(conditions)}
        census = Census(predictor.expected)
        observe = census.count if warns else None
        device, self.n_rows, masks, _ = evaluate(X, model.schema, conditions, ANY_HARDWARE, observe)
        census.warn_of_misreadings(stacklevel=4)
        self._masks: HostArray = HOST.receive(masks, device)

    def masks(self, conditions: Sequence[Condition]) -> HostArray:
        """The rows that meet each condition, as a ``[conditions, words]`` array of bits."""
        return self._masks[[self._slot[condition] for condition in conditions]]

    def holds(self, conditions: Sequence[Condition], rows: HostArray) -> HostArray:
        """Whether each of these rows meets all the conditions."""
        cover = np.bitwise_and.reduce(self.masks(conditions), axis=0)
        return np.unpackbits(cover.view(np.uint8), bitorder="little").view(bool)[rows]

    def sum(self, steps: Iterable[tuple[Sequence[Condition], float]], rows: HostArray) -> HostArray:
        """For each of these rows, the sum of the numbers whose conditions it meets."""
        total = np.zeros(len(rows))
        for conditions, number in steps:
            total += number * self.holds(conditions, rows)
        return total

    def blocks(self) -> Iterator[tuple[int, Matches]]:
        """Yield each block's first row, with its matches sorted by row and then by rule."""
        start, n_rules = 0, max(len(self.model), 1)
        for block in self._matcher.blocks(Truth(HOST, self.n_rows, self._masks)):
            row, rule = np.divmod(np.sort(block.row * n_rules + block.rule), n_rules)
            yield start, Matches(HOST, block.n_rows, rule, row)
            start += block.n_rows

    def given(self, matches: Matches) -> HostArray:
        """The predicted labels, as a boolean ``[rows, classes]``. An abstention gives none."""
        choice = self.decider.choice(matches)
        if self.model.label_form == "single":
            choice = choice[:, None] == np.arange(len(self.model.classes))
        return np.asarray(choice)


def is_first(matches: Matches) -> HostArray:
    """Whether each match is the first of its row, where matches are sorted by row."""
    return np.asarray(np.diff(matches.row, prepend=-1) != 0)
