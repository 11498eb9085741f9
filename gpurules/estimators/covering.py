"""`RuleClassifier`."""

import warnings
from collections.abc import Collection
from dataclasses import dataclass, field, replace

from numpy.random import RandomState

from gpurules.backends.engine import Engine
from gpurules.encoding.targets import Targets
from gpurules.encoding.training import Encoded, Options
from gpurules.errors import InputError, RuleWarning
from gpurules.estimators import parameters, steering
from gpurules.estimators.base import RuleEstimator
from gpurules.learners.boosted.goal import Steering
from gpurules.learners.boosted.plain import learn_plain
from gpurules.learners.boosted.task import Task
from gpurules.learners.boosted.voting import VotingLearner
from gpurules.learners.counting import weigh_classes
from gpurules.learners.search import Search
from gpurules.learners.theory import Theory, heaviest
from gpurules.rules.spelling import spell_label

YES_OR_NO = [
    pair.split() for pair in ("0 1", "-1 1", "0.0 1.0", "-1.0 1.0", "false true", "no yes", "n y")
]


@dataclass(repr=False, eq=False)
class RuleClassifier(RuleEstimator):
    """The default learner: rules such as ``bike AND NOT honda => x +7``, whose points add up.

    Each rule is grown on what the earlier ones still get wrong. It takes two classes, many, or
    several labels a row, and also the parameters of `RuleEstimator`. In text it considers pairs of
    words and ``prefixes`` by default.

    Parameters
    ----------
    max_rules : int or None
        The most rules. A larger budget is spent on more, weaker rules. With None, learning stops
        when a rule no longer pays for itself, or at 2,000.
    max_conditions : int or None
        The most conditions in a learned rule.
    negation : bool
        Whether rules may use ``NOT term``, ``!=`` and negative points.
    min_precision : float or None
        Give the most recall at this precision, as judged on a quarter of the rows that no rule
        is grown on. It warns where that cannot be met.
    forbid : a list of names, or None
        Terms and columns that no learned rule may use.
    initial_rules : a RuleSet, rule text, a Path, or None
        Your own rules. They come first, as they are, and the learner covers what they miss.
    voting : bool
        False gives plain rules, where a match decides, as a search query needs.
    random_state : int
        Seeds the choice of rows for ``min_precision``. Nothing else is random.

    Attributes
    ----------
    held_out_precision_ : dict
        With ``min_precision``: each label's precision on the held-out rows, or None if it got none.
    """

    max_rules: int | None = None
    max_conditions: int | None = 6
    negation: bool = True
    min_precision: float | None = None
    forbid: Collection[str] | None = None
    initial_rules: steering.InitialRules = None
    voting: bool = True
    random_state: int | RandomState | None = 0
    prefixes: bool = field(default=True, kw_only=True)

    _learns_multi_label = True
    _longest_phrase = 2

    def check_parameters(self) -> None:
        parameters.check_count("max_rules", self.max_rules, optional=True)
        parameters.check_count("max_conditions", self.max_conditions, optional=True)
        parameters.check_flag("negation", self.negation)
        parameters.check_flag("voting", self.voting)
        parameters.check_random_state(self.random_state)
        if self.min_precision is not None:
            parameters.check_number("min_precision", self.min_precision, 0, 1)
        steering.read_forbidden(self.forbid)
        initial = steering.read_initial(self.initial_rules)
        if self.max_rules is not None and len(initial) > self.max_rules:
            raise InputError(
                f"there are {len(initial)} initial_rules, but max_rules is {self.max_rules}"
            )
        if not self.voting and any(rule.points for rule in initial):
            raise InputError("initial_rules have points, which plain rules (voting=False) cannot")
        super().check_parameters()

    def _encoding(self) -> Options:
        return replace(super()._encoding(), binary_is_presence=True)

    def _learn(self, engine: Engine, encoded: Encoded, targets: Targets) -> Search[Theory]:
        classes, multi_label = targets.classes.tolist(), targets.form != "single"
        if forbidden := steering.read_forbidden(self.forbid):
            engine.forbid(steering.forbidden_items(forbidden, encoded))
        initial = steering.read_initial(self.initial_rules)
        (totals,) = yield from weigh_classes(engine, [engine.all_rows])
        is_yes_or_no = [str(label).lower() for label in classes] in YES_OR_NO
        task = Task(
            engine,
            multi_label,
            Steering(bool(self.negation), self.max_conditions),
            self.max_rules,
            steering.given_rules(initial, engine, encoded, classes),
            self.min_precision,
            fallback=None if multi_label else 0 if is_yes_or_no else heaviest(totals),
            seed=parameters.seed_from(self.random_state),
        )
        theory = yield from (VotingLearner(task).learn() if self.voting else learn_plain(task))
        self.held_out_precision_ = {classes[k]: value for k, value in theory.held_out.items()}
        self._warn_of_missed_precision()
        return theory

    def _warn_of_missed_precision(self) -> None:
        missed = [
            f"{spell_label(label)} "
            + ("gets no row right" if own is None else f"reaches {own:.3f}")
            for label, own in self.held_out_precision_.items()
            if own is None or own < (self.min_precision or 0)
        ]
        if missed:
            listed = ", ".join(missed[:10]) + f" and {len(missed) - 10} more" * (len(missed) > 10)
            message = f"min_precision={self.min_precision} cannot be met on the held-out rows"
            warnings.warn(f"{message}: {listed}", RuleWarning, stacklevel=4)
