"""The public face of a model: it predicts, explains, saves and exports.

The exports and pages are imported on use, so that predicting does not wait for them.
"""

import os
import warnings
from functools import cached_property
from typing import TYPE_CHECKING, Any

from gpurules.backends.arrays.device import Array
from gpurules.backends.engine.hardware import ANY_HARDWARE, Hardware
from gpurules.errors import RuleWarning
from gpurules.prediction.attribution import checked_reasons
from gpurules.prediction.census import Census
from gpurules.prediction.decisions import doubt_about_counts
from gpurules.prediction.matching import Matches
from gpurules.prediction.predictor import Predictor
from gpurules.prediction.thresholds import with_threshold
from gpurules.rules import Model, parsing, storage
from gpurules.rules.rule import Label

if TYPE_CHECKING:
    from gpurules.evaluation.explaining.contributions import Contributions
    from gpurules.evaluation.explaining.explanation import Explanation
    from gpurules.evaluation.scorecard import Scorecard


class RuleSet(Model):
    """Rules, and all that it takes to apply them to new data.

    Its length, iteration and indexing leave out the default rules.
    """

    def predict(self, X: object) -> Any:
        """An array of labels, a 0/1 matrix or a list of label lists, as ``label_form`` says.

        A regression model gives an array of float64.
        For a Dask collection, this and `predict_proba` give another, and compute nothing yet.
        Otherwise both warn if a large batch lacks a category or column that the rules test.
        """
        return apply_rules(self, X, ANY_HARDWARE)

    def predict_proba(self, X: object) -> Array:
        """The probability of each of ``classes``, for each row."""
        return apply_rules(self, X, ANY_HARDWARE, probabilities=True)

    def matches(self, X: object) -> Matches:
        """Every (rule, row) pair whose conditions all hold, by row and then by rule."""
        return self._predictor.matches(X)

    def explain(
        self, X: object, *, label: Label | None = None, reasons: int = 3
    ) -> "list[Explanation]":
        """For each row, the rules that matched or were blocked, and the words that did it.

        Each also has its strongest ``reasons`` for ``label``, which is as in `contributions`.
        """
        from gpurules.evaluation.explaining.explain import explain

        return explain(self, X, label=label, reasons=reasons)

    def contributions(self, X: object, label: Label | None = None) -> "Contributions":
        """What each column or term adds to a row's log-odds, against the average training row.

        They are those of ``label``: by default the positive class or, among many without one,
        each row's best. A regression model gives amounts.
        """
        from gpurules.evaluation.explaining.contributions import contributions

        self._warn_of_stale_counts()
        return contributions(self, X, label)

    def scorecard(
        self,
        label: Label | None = None,
        *,
        base: float | None = None,
        odds: float | None = None,
        pdo: float | None = None,
    ) -> "Scorecard":
        """The points of each column's bins, with the probability at each total, or by label.

        Between two classes, points count towards ``label``: by default the positive one. Any of
        the other three scales them to a score, which is ``base`` (600) at ``odds`` (50) to 1
        against the label, and rises by ``pdo`` (20) when those odds double.
        """
        from gpurules.evaluation.scorecard import scorecard

        self._warn_of_stale_counts()
        return scorecard(self, label, base, odds, pdo)

    def to_frame(self, backend: str | None = None) -> Any:
        """A data frame with a row for each rule, and then for each default.

        ``backend`` is ``pandas``, ``polars`` or ``pyarrow``: by default pandas, if it is installed.
        """
        from gpurules.evaluation.tables import rules_frame

        return rules_frame(self, backend)

    def with_threshold(self, probability: float, label: Label | None = None) -> "RuleSet":
        """The same vote, which gives ``label`` where its probability is at least this.

        ``label`` is by default the positive class or, with several labels a row, each of them.
        Among many classes, it is weighed against its strongest rival alone. Only the decision
        moves: the rules and the probabilities stay.
        """
        return with_threshold(self, probability, label)

    def recount(
        self, X: object, y: object, sample_weight: object = None, *, points: bool = False
    ) -> "RuleSet":
        """The same rules with their counts, and if asked a vote's ``points``, from these rows.

        The rows also become what `drift` compares with. It warns of a category that they lack.
        """
        from gpurules.evaluation.recounting import recount

        return RuleSet(**recount(Model(**self.fields()), X, y, sample_weight, points).fields())

    @staticmethod
    def parse(text: str) -> "RuleSet":
        """Read printed or hand-written rules. An error names the line."""
        rules = RuleSet(**parsing.parse(text).fields())
        rules._warn_of_stale_counts()
        return rules

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, whole or not at all."""
        storage.save(self, path)

    # Each export raises InputError, with the reason, if it cannot give the labels that `predict`
    # gives. ``text_column`` names the column of documents, for rules learned from text alone.

    def to_sql(
        self,
        dialect: str = "duckdb",
        output: str = "label",
        *,
        label: Label | None = None,
        reasons: int = 3,
        base: float | None = None,
        odds: float | None = None,
        pdo: float | None = None,
        text_column: str | None = None,
        typed: bool = False,
    ) -> str:
        """One expression over the columns, for ``duckdb``, ``postgresql`` or ``sqlite``.

        ``output`` is ``label``, or the ``points``, ``probability``, ``reasons`` or ``score`` of
        ``label``, which of two classes is by default the positive one. ``reasons`` is the most
        reason codes. ``base``, ``odds`` and ``pdo`` scale the score, as in `scorecard`.
        In every export, ``typed`` says that the columns will hold tidy values of their types,
        however they were written in training.
        """
        from gpurules.export.sql import to_sql

        if output != "label":
            self._warn_of_stale_counts()
        most, scaled = checked_reasons(reasons), {"base": base, "odds": odds, "pdo": pdo}
        return to_sql(self, dialect, text_column, output, label, most, typed, scaled)

    def to_lucene(self, *, text_column: str | None = None, typed: bool = False) -> dict[Label, str]:
        """For each label, the query string that finds its documents."""
        from gpurules.export.lucene import to_lucene

        return to_lucene(self, text_column, typed)

    def to_elasticsearch(
        self, *, text_column: str | None = None, typed: bool = False
    ) -> dict[str, Any]:
        """``index``, the body that creates an index, and ``queries``, one for each label."""
        from gpurules.export.elasticsearch import to_elasticsearch

        return to_elasticsearch(self, text_column, typed)

    def to_pmml(self, *, label: Label | None = None, reasons: int = 3, typed: bool = False) -> str:
        """A PMML 4.4 document, which also gives probabilities, points and ``label``'s reasons."""
        from gpurules.export.pmml import to_pmml

        self._warn_of_stale_counts()
        return to_pmml(self, label, checked_reasons(reasons), typed)

    def to_python(self, *, typed: bool = False) -> str:
        """The source of a module with no dependencies, whose functions take one row.

        They are ``predict``, ``predict_proba``, ``reasons`` and, for a vote, ``points``.
        """
        from gpurules.export.python import to_python

        self._warn_of_stale_counts()
        return to_python(self, typed)

    def __repr__(self) -> str:
        return f"<RuleSet rules={len(self)} classes={len(self.classes)} decision={self.decision}>"

    def _repr_html_(self) -> str:
        """The table that a notebook shows."""
        from gpurules.evaluation.pages.notebook import rule_table_html

        return rule_table_html(self)

    def __getstate__(self) -> dict[str, Any]:
        """Pickle only the model's fields, and not its cached `Predictor`."""
        return self.fields()

    def _warn_of_stale_counts(self, stacklevel: int = 3) -> None:
        if self._doubt is not None:
            warnings.warn(self._doubt, RuleWarning, stacklevel=stacklevel)

    @cached_property
    def _doubt(self) -> str | None:
        return doubt_about_counts(self)

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(Model(**self.fields()))


def apply_rules(rules: RuleSet, X: object, hardware: Hardware, probabilities: bool = False) -> Any:
    """Run `RuleSet.predict` or `RuleSet.predict_proba` on the hardware that an estimator names."""
    predictor = rules._predictor
    if probabilities:
        rules._warn_of_stale_counts(stacklevel=4)
    census = Census(predictor.expected)
    result = (predictor.predict_proba if probabilities else predictor.predict)(X, census, hardware)
    census.warn(stacklevel=3)
    return result


def load(path: str | os.PathLike[str], *, needs_default: bool = True) -> RuleSet:
    """Read a model that `RuleSet.save` wrote, or a text file of rules. Runs nothing from it."""
    rules = RuleSet(**storage.load(path, needs_default).fields())
    rules._warn_of_stale_counts()
    return rules
