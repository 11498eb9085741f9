"""What `RuleClassifier` and `RuleRegressor` share: the parameters that steer their search."""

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
from gpurules.estimators import initial_rules as steering
from gpurules.estimators import parameters, updating
from gpurules.estimators.base import RuleLearner
from gpurules.estimators.constraints import Asked, read_forbidden, read_monotone
from gpurules.learners.conjunctions import Nesting
from gpurules.learners.evidence import evidence_factor
from gpurules.learners.search import run
from gpurules.learners.task import Budget, Task
from gpurules.rule_set import RuleSet
from gpurules.rules import Model, Rule
from gpurules.rules.schema import orders_of


class Steered(RuleLearner):
    """Each subclass declares these parameters again, with its defaults and in its order."""

    max_rules: int | None
    max_size: int | None
    max_conditions: int | None
    min_rows: int
    negation: bool
    monotone: Mapping[str, int] | None
    forbid: Collection[str] | None
    initial_rules: steering.InitialRules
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
        initial, old = updating.divided(self._start() or (), self._initial())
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

    def _initial(self) -> steering.Initial:
        initial = steering.read_initial(self.initial_rules, is_regressor(self))
        steering.require_kind("initial_rules", initial.rules, is_regressor(self))
        return initial

    def _start(self) -> Model | None:
        if (start := updating.read_start(self.start_from, is_regressor(self))) is not None:
            steering.require_kind("start_from", start.defaults, is_regressor(self))
        return start

    def __sklearn_clone__(self) -> Self:
        """A clone of a fitted estimator in ``start_from`` would have lost its rules."""
        return super().__sklearn_clone__().set_params(start_from=self.start_from)  # type: ignore[no-any-return]

    def _budget(self, initial: steering.Initial) -> Budget:
        whole = Budget(self.max_rules or math.inf, self.max_size or math.inf)
        return whole.less(len(initial.rules), initial.size)

    def _encoding(self) -> Options:
        orders: dict[str, tuple[str, ...]] = dict.fromkeys(read_monotone(self.monotone), ())
        if (start := self._start()) is not None:  # A file of new rows may not hold the order.
            orders |= dict.fromkeys(dict(start.monotone), ()) | orders_of(start.schema.columns)
        return replace(
            super()._encoding(),
            binary_is_presence=True,
            orders_columns=True,
            reads_frequencies=True,
            orders=orders,
        )

    def _evidence(
        self, engine: Engine, encoded: Encoded, targets: Targets, weights: RowWeights
    ) -> float:
        return run(engine, evidence_factor(engine, encoded, targets, weights))

    def _finished(self, rules: RuleSet) -> RuleSet:
        return replace(rules, **self._asked.as_fields())

    def _task(self, engine: Engine, encoded: Encoded, targets: Targets) -> tuple[Task, list[Rule]]:
        """The task, and the user's rules, whose comments the learned rules are to keep."""
        start, initial, labels = self._start(), self._initial(), steering.labels_of(targets)
        self._asked = asked = Asked.of(self, start, targets)
        if asked.forbid:
            engine.forbid(asked.forbidden_items(encoded))
        initial = initial._replace(rules=tuple(map(encoded.respelled, initial.rules)))
        old = list(map(encoded.respelled, start or ()))
        commented = [*old, *(() if start is None else start.defaults), *initial.rules]
        initial, old = updating.divided(updating.testable(old, encoded, labels), initial)
        find_rows = partial(steering.given_rules, engine, encoded, labels, self._hardware())
        limits = (asked.forbid, asked.monotone, self.negation, self.max_conditions, self.min_rows)
        # A copy is still one of the user's rows. A count has become as many rows as it says.
        min_rows = self.min_rows * min(engine.factor, 1.0)
        task = Task(
            engine=engine,
            negation=bool(self.negation),
            max_conditions=self.max_conditions,
            min_rows=min_rows,
            budget=self._budget(initial),
            given=find_rows(initial),
            point=initial.point(targets),
            trend=asked.trend(engine, encoded, targets),
            seed=parameters.seed_from(self.random_state),
            nesting=Nesting(encoded.prefix_items(), encoded.implies),
            start=updating.for_learner(
                start, old, updating.Limits(*limits), find_rows, engine.factor, encoded, targets
            ),
        )
        if min(task.budget) <= 0:
            message = "initial_rules fill the budget, so no rule was learned"
            advice = "Raise it or, to refit and exchange rules, give them as start_from"
            warnings.warn(f"{message}. {advice}.", RuleWarning, stacklevel=5)
        return task, [*commented, *old]
