"""`RuleClassifier`."""

import warnings
from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np
from numpy.random import RandomState

from gpurules.backends.arrays.device import HostArray
from gpurules.backends.arrays.matrix import ItemCondition
from gpurules.backends.engine import Engine
from gpurules.backends.engine.selection import Effort
from gpurules.encoding.labels.targets import Targets
from gpurules.encoding.training import Encoded
from gpurules.errors import InputError, RuleWarning
from gpurules.estimators import decisions, parameters, updating
from gpurules.estimators.base import RuleEstimator
from gpurules.estimators.constraints import read_monotone
from gpurules.estimators.importances import DecisionFunctionMixin
from gpurules.estimators.initial_rules import (
    InitialRules,
)
from gpurules.estimators.stepwise import StepwiseLearner
from gpurules.learners.additive.learning import learn_additive
from gpurules.learners.operating_point import N_FOLDS, N_FOLDS_TO_ABSTAIN, Target
from gpurules.learners.plain.learning import learn_plain
from gpurules.learners.search import Search, weigh_classes
from gpurules.learners.task import ClassTask
from gpurules.learners.theory import Theory
from gpurules.rule_set import RuleSet
from gpurules.rules.rule import Label
from gpurules.rules.spelling import spell_label


@dataclass(repr=False, eq=False)
class RuleClassifier(DecisionFunctionMixin, StepwiseLearner, RuleEstimator):
    """The default learner: rules such as ``bike AND NOT honda => x +7``, whose points add up.

    It is a sparse logistic model, chosen stepwise for the most accuracy for each condition. It
    takes two classes, many, or several labels a row, and also the parameters of `RuleEstimator`.
    In text it considers pairs of words and ``prefixes`` by default.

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
        Whether rules may use ``NOT term``, ``!=`` and negative points.
    monotone : dict or None
        ``{"column": +1}``: a rise never lowers the positive class's score. -1: the reverse.
    min_precision : float or None
        Give the most recall at this precision, as judged by cross-validation on the training rows.
        It warns where that cannot be met.
    min_recall : float or None
        Give the most precision at this recall, judged likewise. With few positives, it errs
        towards recall and warns.
    positive : a label or None
        The class that those two, ``monotone`` and the model's scores and reasons speak of, and
        that plain rules describe.
    costs : dict or None
        The price of each kind of error, which moves the decision and leaves the probabilities.
        ``{"bad": 5}`` prices a missed ``bad``, and ``{("bad", "good"): 5}`` a ``bad`` that is
        taken for ``good``. Other errors cost 1.
    abstain : a label or None
        The label of the rows whose best label is not sure enough for ``min_precision``. With
        ``voting=False``, that of the rows that no rule matches.
    forbid : a list of names, or None
        Terms and columns that no learned rule may use.
    initial_rules : a RuleSet, rule text, a Path, or None
        Your own rules. They come first, as they are, and the learner covers what they miss.
    start_from : a RuleSet, a fitted estimator, rule text, a Path, or None
        A model to update. Its rules are refitted, and one leaves only for a clear reason, or never
        if it was edited or has a comment. Its ``positive``, ``monotone`` and ``forbid`` hold unless
        they are given here.
    voting : bool
        False gives plain rules, where a match decides, as a search query needs.
    random_state : int
        Seeds the folds that judge a target or plain rules, and the sample of very large data.

    Attributes
    ----------
    held_out_precision_ : dict
        With a target: each label's precision on the held-out rows, or None if it got none right.
    held_out_recall_ : dict
        Likewise, its recall.
    """

    max_rules: int | None = None
    max_conditions: int | None = 6
    negation: bool = True
    min_precision: float | None = None
    forbid: Collection[str] | None = None
    initial_rules: InitialRules = None
    voting: bool = True
    random_state: int | RandomState | None = 0
    max_size: int | None = field(default=None, kw_only=True)
    min_rows: int = field(default=1, kw_only=True)
    monotone: Mapping[str, int] | None = field(default=None, kw_only=True)
    min_recall: float | None = field(default=None, kw_only=True)
    positive: Label | None = field(default=None, kw_only=True)
    costs: Mapping[Any, float] | None = field(default=None, kw_only=True)
    abstain: Label | None = field(default=None, kw_only=True)
    start_from: updating.StartFrom = field(default=None, kw_only=True)
    prefixes: bool = field(default=True, kw_only=True)

    _learns_multi_label = True

    def check_parameters(self) -> None:
        parameters.check_flag("voting", self.voting)
        for name in ("min_precision", "min_recall"):
            if getattr(self, name) is not None:
                parameters.check_number(name, getattr(self, name), 0, 1)
        parameters.check_label("positive", self.positive)
        parameters.check_label("abstain", self.abstain)
        if self._vote_abstains and not self.min_precision:
            raise InputError("for a vote, abstain needs min_precision, such as 0.9")
        if self._vote_abstains and self.min_recall is not None:
            raise InputError("a vote abstains to meet min_precision, so it cannot take min_recall")
        if decisions.read_costs(self.costs) and not self.voting:
            raise InputError("costs move the threshold of a vote: give plain rules a class_weight")
        if self.costs and self._target:
            raise InputError("costs set the threshold, so leave out min_precision and min_recall")
        if read_monotone(self.monotone) and not self.voting:
            raise InputError("monotone needs rules that vote, and voting is False")
        if self.start_from is not None and not self.voting:
            raise InputError(
                "start_from refits points, which plain rules (voting=False) lack: give the rules "
                "to keep as initial_rules"
            )
        if not self.voting and any(rule.points for rule in self._initial().rules):
            raise InputError("initial_rules have points, which plain rules (voting=False) cannot")
        super().check_parameters()

    def _effort(self) -> Effort:
        n_folds = N_FOLDS_TO_ABSTAIN if self.voting and self.abstain is not None else N_FOLDS
        return Effort(1 + n_folds * bool(self._target), keeps_scores=bool(self.voting))

    def _learn(self, engine: Engine, encoded: Encoded, targets: Targets) -> Search[Theory]:
        """Make the task, learn a vote or plain rules, apply the costs, and warn of shortfalls."""
        classes, multi_label = targets.classes.tolist(), targets.form != "single"
        self._check_against(targets)
        row_weight = min(engine.factor, 1.0)
        (totals,) = yield from weigh_classes(engine, [engine.all_rows])
        n_rows = [n / row_weight for n in decisions.rows_a_weight(targets.class_factors, totals)]
        shared, commented = self._task(engine, encoded, targets)
        positive = (
            None
            if self._constraints.positive is None
            else classes.index(self._constraints.positive)
        )
        has_many_classes = len(classes) > 2 and not multi_label
        if self.min_recall is not None and positive is None and has_many_classes:
            raise InputError("among many classes, min_recall is for one: name it with positive=")
        costs = decisions.read_costs(self.costs)
        moves = decisions.log_odds_for_costs(costs, classes, multi_label) if costs else None
        task = ClassTask(
            **vars(shared),
            multi_label=multi_label,
            is_text=encoded.names is None,
            source_of=_sources(engine, encoded),
            positive=positive,
            abstains=self.abstain is not None,
            target=self._target,
            judged=self._judged(targets, positive, np.multiply(totals, n_rows)),
            real_rows=decisions.by_real_weight(engine, n_rows),
        )
        theory = yield from (learn_additive if self.voting else learn_plain)(task)
        theory = updating.with_comments(theory, commented, classes)
        if moves is not None:
            theory = replace(theory, offsets=decisions.in_points(moves, theory.scale, multi_label))
        elif not (multi_label or task.target) and (start := self._start()) and start.offsets:
            message = "start_from had a threshold, which new points do not keep"
            advice = "Give its costs or its target again, or call with_threshold"
            warnings.warn(f"{message}. {advice}.", RuleWarning, stacklevel=4)

        outcomes = {classes[label]: outcome for label, outcome in theory.held_out.items()}
        self.held_out_precision_ = {k: outcome.precision or None for k, outcome in outcomes.items()}
        self.held_out_recall_ = {label: outcome.recall for label, outcome in outcomes.items()}
        if task.target and self._vote_abstains:
            decisions.warn_of_abstention(task.target, outcomes)
        elif task.target:
            decisions.warn_of_target(task.target, outcomes)
        if theory.rules:
            _warn_of_labels_left_out(theory, classes, multi_label)
        return theory

    @property
    def _target(self) -> Target | None:
        target = Target(self.min_precision, self.min_recall)
        return None if target == (None, None) else target

    @property
    def _vote_abstains(self) -> bool:
        return self.abstain is not None and bool(self.voting)

    def _check_against(self, targets: Targets) -> None:
        """Refuse the parameters that do not suit these labels."""
        if targets.form != "single":
            for name in ("positive", "abstain"):
                if getattr(self, name) is not None:
                    raise InputError(f"{name} needs one label a row, but y is multi-label")
            if self._target and len(set(targets.class_factors)) > 1:
                raise InputError(
                    "with several labels a row, class_weight cannot be undone to count precision "
                    "and recall in real rows: leave it out, since the target sets each threshold"
                )
        if self.abstain is not None:
            parameters.abstention(self.abstain, targets.classes.tolist())

    def _judged(self, targets: Targets, positive: int | None, real_rows: HostArray) -> list[int]:
        """List the labels that ``min_precision`` and ``min_recall`` apply to."""
        classes = targets.classes.tolist()
        if positive is not None:
            return [positive]
        if targets.form != "single":
            return list(range(len(classes)))
        if self.abstain is not None and self.min_recall is None:
            rest = parameters.abstention(self.abstain, classes)
            return [k for k, label in enumerate(classes) if label != rest]
        # The counts are rounded, since undoing class weights leaves noise that must not break a
        # tie.
        return decisions.judged_classes(classes, np.round(real_rows, 2).tolist())

    def _finished(self, rules: RuleSet) -> RuleSet:
        rules = super()._finished(rules)
        if self.abstain is None:
            return rules
        label = parameters.abstention(self.abstain, rules.classes)
        return replace(rules, abstain=label) if self.voting else decisions.abstaining(rules, label)


def _sources(engine: Engine, encoded: Encoded) -> Callable[[int], Hashable]:
    """Make `ClassTask.source_of`, which is the same for terms of one kind and one column."""

    @cache
    def source_of(item: int) -> Hashable:
        if engine.run_of(item) is not None:
            return None
        condition = encoded.condition(ItemCondition(item))
        return (type(condition), condition.column) if condition.terms else None

    return source_of


def _warn_of_labels_left_out(theory: Theory, classes: list[Label], multi_label: bool) -> None:
    served = {rule.label for rule in theory.rules if rule.points >= 0}
    # The class of the highest start needs no rule, since it gets the rows that match none.
    if not multi_label:
        served.add(max(theory.defaults, key=lambda default: default.points).label)
    left_out = [spell_label(label) for k, label in enumerate(classes) if k not in served]
    if left_out and (multi_label or len(classes) > 2):
        message = f"in a model of this size, {len(left_out)} of {len(classes)} labels have no rule"
        warnings.warn(f"{message}: {parameters.first_few(left_out)}", RuleWarning, stacklevel=4)
