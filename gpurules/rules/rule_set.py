"""The model: rules, and all that it takes to apply them to new data."""

import itertools
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, overload

import numpy as np

from gpurules.backends.device import HOST, Array, Device, HostArray
from gpurules.encoding.prediction import Truth, evaluate
from gpurules.encoding.schema import Schema
from gpurules.encoding.values import is_partitioned
from gpurules.rules.decisions import DECIDERS, Decider
from gpurules.rules.estimates import Estimate
from gpurules.rules.matching import Matcher, Matches
from gpurules.rules.printing import spell_rule_set
from gpurules.rules.rule import Label, Rule

if TYPE_CHECKING:
    from gpurules.evaluation.explaining.explanation import Explanation

Decision: TypeAlias = Literal["first", "any", "vote"]
LabelForm: TypeAlias = Literal["single", "matrix", "lists"]


@dataclass(frozen=True, kw_only=True, repr=False)
class RuleSet:
    """A model as plain data. Its length, iteration and indexing leave out the default rules."""

    rules: tuple[Rule, ...]
    """In prediction order."""
    defaults: tuple[Rule, ...]
    """One for ``first``. One per class, in class order, for ``any`` and ``vote``."""
    classes: tuple[Label, ...]
    """Sorted: the columns of `predict_proba`."""
    schema: Schema
    decision: Decision = "first"
    label_form: LabelForm = "single"
    estimate: Estimate = "laplace"
    """How ``first`` and ``any`` turn a rule's counts into probabilities."""
    scale: float = 1.0
    """The log-odds that one point of a vote is worth."""
    target: str | None = None
    """The name of the label column."""
    class_totals: tuple[float, ...] = ()
    """The training weight of each class, where known."""

    def predict(self, X: object) -> Any:
        """An array of labels, a 0/1 matrix or a list of label lists, as ``label_form`` says.

        For a Dask collection, this and `predict_proba` give another, and compute nothing yet.
        """
        if is_partitioned(X):
            shape = (0,) if self.label_form == "single" else (0, len(self.classes))
            return self._lazily(self.predict, X, self._as_labels(HOST, np.zeros(shape, np.int64)))
        truth = self._evaluate(X)
        with truth.device.active():
            choices = [self._decider.choice(block) for block in self._matcher.blocks(truth)]
            return self._as_labels(truth.device, truth.device.xp.concat(choices))

    def predict_proba(self, X: object) -> Array:
        """The probability of each of ``classes``, for each row."""
        if is_partitioned(X):
            return self._lazily(self.predict_proba, X, np.zeros((0, len(self.classes))))
        truth = self._evaluate(X)
        with truth.device.active():
            blocks = self._matcher.blocks(truth)
            return truth.device.xp.concat([self._decider.probabilities(b) for b in blocks])

    def matches(self, X: object) -> Matches:
        """Every (rule, row) pair whose conditions all hold, by row and then by rule."""
        truth = self._evaluate(X)
        with truth.device.active():
            return self._matcher.matches(truth)

    def explain(self, X: object) -> "list[Explanation]":
        """For each row, the rules that matched or were blocked, and the words that did it."""
        from gpurules.evaluation.explaining.explanation import explain  # Late: a layer above.

        return explain(self, X)

    @staticmethod
    def parse(text: str) -> "RuleSet":
        """Read printed or hand-written rules. An error names the line."""
        from gpurules.rules.parsing import parse  # Late: that module builds this class.

        return parse(text)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, whole or not at all."""
        from gpurules.rules.storage import save  # Late: that module builds this class.

        save(self, path)

    # The exports are a layer above this one, and imported late. Each raises InputError, with the
    # reason, if it cannot give the labels that `predict` gives. ``text_column`` names the column
    # or field of documents, for rules learned from text alone.

    def to_sql(self, dialect: str = "duckdb", *, text_column: str | None = None) -> str:
        """One expression over the columns, for ``duckdb``, ``postgresql`` or ``sqlite``."""
        from gpurules.export.sql import to_sql

        return to_sql(self, dialect, text_column)

    def to_lucene(self, *, text_column: str | None = None) -> dict[Label, str]:
        """For each label, the query string that finds its documents."""
        from gpurules.export.lucene import to_lucene

        return to_lucene(self, text_column)

    def to_elasticsearch(self, *, text_column: str | None = None) -> dict[str, Any]:
        """``index``, the body that creates an index, and ``queries``, one for each label."""
        from gpurules.export.elasticsearch import to_elasticsearch

        return to_elasticsearch(self, text_column)

    def to_pmml(self) -> str:
        """A PMML 4.4 document."""
        from gpurules.export.pmml import to_pmml

        return to_pmml(self)

    def to_python(self) -> str:
        """The source of a module with a function ``predict`` for one row, and no dependencies."""
        from gpurules.export.python import to_python

        return to_python(self)

    def __len__(self) -> int:
        return len(self.rules)

    def __iter__(self) -> Iterator[Rule]:
        return iter(self.rules)

    @overload
    def __getitem__(self, index: int) -> Rule: ...
    @overload
    def __getitem__(self, index: slice) -> tuple[Rule, ...]: ...
    def __getitem__(self, index: int | slice) -> Rule | tuple[Rule, ...]:
        return self.rules[index]

    def __str__(self) -> str:
        return spell_rule_set(self)

    def __repr__(self) -> str:
        return f"<RuleSet rules={len(self)} classes={len(self.classes)} decision={self.decision}>"

    def _repr_html_(self) -> str:
        """The table that a notebook shows."""
        from gpurules.evaluation.pages.notebook import rule_table_html  # Late: a layer above.

        return rule_table_html(self)

    def __getstate__(self) -> dict[str, object]:
        """Leaves out the cached index arrays."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def _matcher(self) -> Matcher:
        return Matcher(self.rules, len(self.classes))

    @cached_property
    def _decider(self) -> Decider:
        return DECIDERS[self.decision](self)

    def _evaluate(self, X: object) -> Truth:
        return evaluate(X, self.schema, self._matcher.conditions)

    def _lazily(self, apply: Callable[[Any], Any], X: object, blank: object) -> Any:
        from gpurules.encoding.partitioned.prediction import lazily

        return lazily(apply, X, blank, self.classes)

    def _as_labels(self, device: Device, choice: Array) -> Any:
        if self.label_form == "matrix":
            return device.xp.astype(choice, device.xp.int64)
        if self.label_form == "lists":
            rows = device.download(choice).tolist()
            return [list(itertools.compress(self.classes, row)) for row in rows]
        classes = _label_array(self.classes)
        if classes.dtype.kind in "biuf":
            return device.upload(classes)[choice]
        return classes[device.download(choice)]


def _label_array(labels: tuple[Label, ...]) -> HostArray:
    """NumPy's own type for the labels, unless it would round an integer or trim a string."""
    array = np.array(labels)
    return array if tuple(array.tolist()) == labels else np.array(labels, dtype=object)
