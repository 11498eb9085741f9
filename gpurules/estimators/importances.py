"""What scikit-learn's tools ask of a fitted estimator: importances, and a decision function."""

from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from gpurules.backends.arrays.device import HostArray
from gpurules.backends.engine.hardware import Hardware
from gpurules.prediction.attribution import Attribution
from gpurules.prediction.census import Census
from gpurules.rule_set import RuleSet
from gpurules.rules.conditions import expanded


class ImportancesMixin:
    rules_: RuleSet
    n_features_in_: int

    @property
    def feature_importances_(self) -> HostArray:
        """How much each column of ``X`` matters. They add up to 1, unless there are no rules.

        A rule with points weighs the mean distance of its points from their training average, and
        any other weighs the rows that it gets right. Its columns share that weight equally.
        """
        check_is_fitted(self)
        rules = self.rules_
        if rules.schema.kind == "text":
            raise AttributeError(
                "feature_importances_ needs columns, and the model was fitted to documents: "
                "rules_.contributions(X) has the weight of each term"
            )
        weights = [rule.covered - rule.errors for rule in rules]
        if rules.policy.adds_points:
            shares = zip(rules, Attribution(rules).shares, strict=True)
            weights = [abs(rule.points) * 2 * share * (1 - share) for rule, share in shares]
        position_of = {column.name: column.position or 0 for column in rules.schema.columns}
        importances = np.zeros(self.n_features_in_)
        for rule, weight in zip(rules, weights, strict=True):
            positions = list({position_of[member.subject] for member in expanded(rule.conditions)})
            importances[positions] += weight / max(len(positions), 1)
        return importances / (importances.sum() or 1)


class DecisionFunctionMixin:
    """Gives `decision_function` to a classifier whose parameter ``voting`` is true."""

    rules_: RuleSet

    if TYPE_CHECKING:

        def _hardware(self) -> Hardware: ...

    @available_if(lambda estimator: bool(estimator.voting))  # type: ignore[untyped-decorator]
    def decision_function(self, X: Any) -> Any:
        """The log-odds of the second of two classes, or else a column for each class.

        A threshold that was moved from even odds moves these too, so 0 is where the label changes.
        """
        check_is_fitted(self)
        predictor = self.rules_._predictor
        census = Census(predictor.expected)
        margins = predictor.margins(X, census, self._hardware())
        census.warn(stacklevel=2)
        return margins
