"""What `RuleClassifier` and `RuleRegressor` share: from their parameters to a learner's `Task`."""

import math
import warnings
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import Self

from numpy.random import RandomState
from sklearn.base import is_regressor

from gpurules.backends.engine import Engine
from gpurules.encoding.labels.targets import Targets
from gpurules.encoding.labels.weights import RowWeights
from gpurules.encoding.training import Encoded, Options
from gpurules.errors import InputError, RuleWarning
from gpurules.estimators import parameters, updating
from gpurules.estimators.base import RuleLearner
from gpurules.estimators.constraints import Constraints, read_forbidden, read_monotone
from gpurules.estimators.initial_rules import (
    InitialRules,
    UserRules,
    given_rules,
    labels_of,
    read_initial,
    require_kind,
)
from gpurules.learners.conjunctions import Nesting
from gpurules.learners.evidence import evidence_factor
from gpurules.learners.search import run
from gpurules.learners.task import Budget, Task
from gpurules.rule_set import RuleSet
from gpurules.rules import Model, Rule
from gpurules.rules.schema import orders_of


class StepwiseLearner(RuleLearner):
    """The base of `RuleClassifier` and `RuleRegressor`.

    It is no dataclass. Each subclass declares these parameters again, with its defaults and in its
    order.
    """

    max_rules: int | None
    max_size: int | None
    max_conditions: int | None
    min_rows: int
    negation: bool
    monotone: Mapping[str, int] | None
    forbid: Collection[str] | None
    initial_rules: InitialRules
    start_from: updating.StartFrom
    random_state: int | RandomState | None

    _longest_phrase = 2

    def check_parameters(self) -> None:
        parameters.check_count("max_rules", self.max_rules, optional=True)
        parameters.check_count("max_size", self.max_size, optional=True)
        parameters.check_count("max_conditions", self.max_conditions, optional=True)
        parameters.check_count("min_rows", self.min_rows)
        parameters.check_flag("negation", self.negation)
        parameters.check_random_state(self.random_state)
        read_forbidden(self.forbid)
        read_monotone(self.monotone)
        initial, old = updating.fixed_and_refitted(self._start() or (), self._initial())
        if self._budget(initial).n_rules < 0:
            raise InputError(
                f"there are {len(initial.rules)} initial_rules, but max_rules is {self.max_rules}"
            )
        if self._budget(initial).size < 0:
            raise InputError(
                f"initial_rules have {initial.size} conditions, but max_size is {self.max_size}"
            )
        updating.check_budget(old, self._budget(initial))
        super().check_parameters()

    def _initial(self) -> UserRules:
        initial = read_initial(self.initial_rules, is_regressor(self))
        require_kind("initial_rules", initial.rules, is_regressor(self))
        return initial

    def _start(self) -> Model | None:
        if (start := updating.read_start(self.start_from, is_regressor(self))) is not None:
            require_kind("start_from", start.defaults, is_regressor(self))
        return start

    def __sklearn_clone__(self) -> Self:
        """Keep ``start_from`` as it is, since the clone of a fitted estimator has no rules."""
        return super().__sklearn_clone__().set_params(start_from=self.start_from)  # type: ignore[no-any-return]

    def _budget(self, initial: UserRules) -> Budget:
        """Return the budget that the user's rules leave for learned ones."""
        whole = Budget(self.max_rules or math.inf, self.max_size or math.inf)
        return whole.less(len(initial.rules), initial.size)

    def _encoding(self) -> Options:
        orders: dict[str, tuple[str, ...]] = dict.fromkeys(read_monotone(self.monotone), ())
        # The new rows may not carry the order of a column's categories, but the old model does.
        if (start := self._start()) is not None:
            orders |= dict.fromkeys(dict(start.monotone), ()) | orders_of(start.schema.columns)
        return replace(
            super()._encoding(),
            binary_is_presence=True,
            orders_columns=True,
            reads_frequencies=True,
            orders=orders,
        )

    def _evidence_factor(
        self, engine: Engine, encoded: Encoded, targets: Targets, weights: RowWeights
    ) -> float:
        return run(engine, evidence_factor(engine, encoded, targets, weights))

    def _finished(self, rules: RuleSet) -> RuleSet:
        return replace(rules, **self._constraints.as_fields())

    def _task(self, engine: Engine, encoded: Encoded, targets: Targets) -> tuple[Task, list[Rule]]:
        """Make the task. Also return the user's rules, whose comments the model is to keep."""
        start, initial, labels = self._start(), self._initial(), labels_of(targets)
        self._constraints = constraints = Constraints.of(self, start, targets)
        if constraints.forbid:
            engine.forbid(constraints.forbidden_items(encoded))

        initial = initial._replace(rules=tuple(map(encoded.respelled, initial.rules)))
        old = list(map(encoded.respelled, start or ()))
        commented = [*old, *(() if start is None else start.defaults), *initial.rules]
        initial, old = updating.fixed_and_refitted(updating.testable(old, encoded, labels), initial)
        find_rows = partial(given_rules, engine, encoded, labels, self._hardware())
        limits = updating.Limits(
            constraints.forbid,
            constraints.monotone,
            self.negation,
            self.max_conditions,
            self.min_rows,
        )
        task = Task(
            engine=engine,
            negation=bool(self.negation),
            max_conditions=self.max_conditions,
            # A copied row weighs less than 1 in the search, but still counts as a row here.
            min_rows=self.min_rows * min(engine.factor, 1.0),
            budget=self._budget(initial),
            given=find_rows(initial),
            point=initial.point(targets),
            trend=constraints.trend(engine, encoded, targets),
            seed=parameters.seed_from(self.random_state),
            nesting=Nesting(encoded.prefix_items(), encoded.implies),
            start=updating.start_of(start, old, limits, find_rows, engine.factor, encoded, targets),
        )
        if min(task.budget) <= 0:
            message = "initial_rules fill the budget, so no rule was learned"
            advice = "Raise it or, to refit and exchange rules, give them as start_from"
            warnings.warn(f"{message}. {advice}.", RuleWarning, stacklevel=5)
        return task, [*commented, *old]
