"""The steps of a prediction, kept on the host so that they can be looked into."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from gpurules.backends.arrays.device import HOST, HostArray
from gpurules.backends.engine.hardware import ANY_HARDWARE
from gpurules.prediction.census import Census, Expectation
from gpurules.prediction.decisions import DECIDERS
from gpurules.prediction.masks.evaluator import Truth, evaluate
from gpurules.prediction.matching import Matcher, Matches
from gpurules.rules import Condition, Model


class Trace:
    """Encodes ``X`` once, for the rules' conditions and any ``extra`` ones.

    With ``warns``, it reports the values that it may have misread, as a prediction does.
    """

    def __init__(
        self, rule_set: Model, X: object, extra: Iterable[Condition] = (), *, warns: bool = False
    ) -> None:
        self.rule_set = rule_set
        self.decider = DECIDERS[rule_set.decision](rule_set)
        self._matcher = Matcher(rule_set.rules, len(rule_set.classes))
        conditions = list(dict.fromkeys([*self._matcher.conditions, *extra]))
        self._slot = {condition: slot for slot, condition in enumerate(conditions)}
        census = Census(Expectation(rule_set))
        observe = census.count if warns else None
        device, self.n_rows, masks, _ = evaluate(
            X, rule_set.schema, conditions, ANY_HARDWARE, observe
        )
        census.warn_of_misreadings(stacklevel=4)
        self._masks: HostArray = HOST.receive(masks, device)

    def masks(self, conditions: Sequence[Condition]) -> HostArray:
        """``[conditions, words]``: the rows that meet each, as bits."""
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
        """Each block's first row, and its matches by row and then by rule."""
        start, n_rules = 0, max(len(self.rule_set), 1)
        for block in self._matcher.blocks(Truth(HOST, self.n_rows, self._masks)):
            row, rule = np.divmod(np.sort(block.row * n_rules + block.rule), n_rules)
            yield start, Matches(HOST, block.n_rows, rule, row)
            start += block.n_rows

    def given(self, matches: Matches) -> HostArray:
        """A boolean ``[rows, classes]``: the labels that each row gets, or none on abstention."""
        choice = self.decider.choice(matches)
        if self.rule_set.label_form == "single":
            choice = choice[:, None] == np.arange(len(self.rule_set.classes))
        return np.asarray(choice)
