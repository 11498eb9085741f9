"""`RuleRegressor`."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from numpy.random import RandomState
from sklearn.base import RegressorMixin

from gpurules.backends.engine import Engine
from gpurules.backends.engine.selection import Effort
from gpurules.encoding.encoded import Encoded
from gpurules.encoding.inputs.cells import on_host
from gpurules.encoding.labels.quantities import Quantities, encode_quantities, read_quantities
from gpurules.encoding.labels.targets import Targets
from gpurules.encoding.labels.unlabelled import (
    labelled_rows,
    report_unlabelled,
    require_labelled_row,
)
from gpurules.encoding.labels.weights import RowWeights
from gpurules.estimators import updating
from gpurules.estimators.initial_rules import (
    InitialRules,
    labels_of,
)
from gpurules.estimators.naming import name_amounts
from gpurules.estimators.stepwise import StepwiseLearner
from gpurules.learners.additive.regression import learn_regression
from gpurules.learners.search import Search
from gpurules.learners.theory import Theory
from gpurules.rule_set import RuleSet

if TYPE_CHECKING:
    from gpurules.encoding.partitioned import PartitionedData


@dataclass(kw_only=True, repr=False, eq=False)
class RuleRegressor(RegressorMixin, StepwiseLearner):  # type: ignore[misc]
    """Rules such as ``carat > 0.95 => +2140``, whose amounts add up to a number.

    It is the search of `RuleClassifier` under squared error, and it also takes the parameters of
    `RuleLearner`. In text it considers pairs of words and ``prefixes`` by default.

    Parameters
    ----------
    max_size : int or None
        The budget of conditions, where a set counts once for each member. With None, and no
        ``max_rules``, the learner stops where further rules gain too little.
    max_rules : int or None
        The budget of rules, where a rule counts once however long it is.
    max_conditions : int or None
        The most conditions in a learned rule.
    min_rows : int
        The fewest training rows that a learned rule may cover, or leave out by a negation.
    negation : bool
        Whether rules may use ``NOT term`` and ``!=``. Amounts may be negative in any case.
    monotone : dict or None
        ``{"column": +1}``: a rise never lowers the prediction. -1: the reverse.
    forbid : a list of names, or None
        Terms and columns that no learned rule may use.
    initial_rules : a RuleSet, rule text, a Path, or None
        Your own rules with their amounts. They stay as they are, and the learner fits the rest.
    start_from : a RuleSet, a fitted estimator, rule text, a Path, or None
        A model to update. Its rules are refitted, and one leaves only for a clear reason, or never
        if it was edited or has a comment.
    random_state : int
        Seeds the sample of very large data.
    """

    max_size: int | None = None
    max_rules: int | None = None
    max_conditions: int | None = 6
    min_rows: int = 1
    negation: bool = True
    monotone: Mapping[str, int] | None = None
    forbid: Collection[str] | None = None
    initial_rules: InitialRules = None
    start_from: updating.StartFrom = None
    random_state: int | RandomState | None = 0
    prefixes: bool = True

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² on the rows that have a target. It takes what `fit` takes."""
        from gpurules.evaluation.metrics.regression import Estimates, summarise_estimates

        predicted = on_host(self.predict(X))
        summary = summarise_estimates([Estimates.of(self.rules_, predicted, y, sample_weight)])
        # A constant target has no R², so it gets the 1 or 0 that scikit-learn gives it.
        return float(not summary.mean_absolute_error) if summary.r2 is None else summary.r2

    def _read_rows(self, X: Any, y: Any, sample_weight: Any) -> tuple[Any, Targets, RowWeights]:
        X, y, sample_weight, n_left_out = labelled_rows(X, read_quantities(y), sample_weight)
        require_labelled_row(n_left_out, len(y))
        targets, weights = encode_quantities(y, sample_weight)
        report_unlabelled(n_left_out, targets)
        return X, targets, weights

    def _read_partitions(self, X: Any, y: Any, sample_weight: Any) -> "PartitionedData":
        from gpurules.encoding.partitioned import PartitionedData

        return PartitionedData(X, y, sample_weight, None, is_regression=True)

    def _effort(self) -> Effort:
        return Effort(keeps_scores=True)

    def _learn(self, engine: Engine, encoded: Encoded, targets: Targets) -> Search[Theory]:
        assert isinstance(targets, Quantities)
        task, commented = self._task(engine, encoded, targets)
        theory = yield from learn_regression(task, targets.scale)
        if theory.left_out:
            targets.scale.warn_of_left_out(max(round(theory.left_out / engine.factor), 1))
        return updating.with_comments(theory, commented, labels_of(targets))

    def _named(self, engine: Engine, theory: Theory, encoded: Encoded, targets: Targets) -> RuleSet:
        return name_amounts(theory, encoded, targets.row_weight)
