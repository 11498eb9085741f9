"""`RuleClassifier`."""

import math
import warnings
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from numpy.random import RandomState

from gpurules.backends.engine import Engine
from gpurules.encoding.targets import Targets
from gpurules.encoding.training import Encoded, Options
from gpurules.errors import InputError, RuleWarning
from gpurules.estimators import monotone, parameters, steering
from gpurules.estimators.base import RuleEstimator
from gpurules.learners.boosted.voting import learn_votes
from gpurules.learners.budget import Budget
from gpurules.learners.counting import weigh_classes
from gpurules.learners.plain.covering import learn_plain
from gpurules.learners.search import Search
from gpurules.learners.task import Steering, Task
from gpurules.learners.theory import Theory, heaviest
from gpurules.rules.rule import Label
from gpurules.rules.spelling import spell_label

YES_OR_NO = [
    pair.split() for pair in ("0 1", "-1 1", "0.0 1.0", "-1.0 1.0", "false true", "no yes", "n y")
]


@dataclass(repr=False, eq=False)
class RuleClassifier(RuleEstimator):
    """The default learner: rules such as ``bike AND NOT honda => x +7``, whose points add up.

    It is a sparse logistic model, chosen stepwise for the most accuracy for each condition. It
    takes two classes, many, or several labels a row, and also the parameters of `RuleEstimator`. In
    text it considers pairs of words and ``prefixes`` by default.

    Parameters
    ----------
    max_size : int or None
        The budget of conditions, where a set counts once for each member. With None, and no
        ``max_rules``, cross-validation on the training rows chooses the size.
    max_rules : int or None
        The budget of rules.
    max_conditions : int or None
        The most conditions in a learned rule.
    negation : bool
        Whether rules may use ``NOT term``, ``!=`` and negative points.
    monotone : dict or None
        ``{"column": +1}``: a higher value never lowers the positive class's score, and with -1
        it never raises it.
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
        Seeds the folds, and the rows held out for ``min_precision``. Nothing else is random.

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
    max_size: int | None = field(default=None, kw_only=True)
    monotone: Mapping[str, int] | None = field(default=None, kw_only=True)
    prefixes: bool = field(default=True, kw_only=True)

    _learns_multi_label = True
    _longest_phrase = 2

    def check_parameters(self) -> None:
        parameters.check_count("max_rules", self.max_rules, optional=True)
        parameters.check_count("max_size", self.max_size, optional=True)
        parameters.check_count("max_conditions", self.max_conditions, optional=True)
        parameters.check_flag("negation", self.negation)
        parameters.check_flag("voting", self.voting)
        parameters.check_random_state(self.random_state)
        if self.min_precision is not None:
            parameters.check_number("min_precision", self.min_precision, 0, 1)
        steering.read_forbidden(self.forbid)
        if monotone.read(self.monotone) and not self.voting:
            raise InputError("monotone needs rules that vote, and voting is False")
        initial = steering.read_initial(self.initial_rules)
        if self._budget(initial).n_rules < 0:
            raise InputError(
                f"there are {len(initial.rules)} initial_rules, but max_rules is {self.max_rules}"
            )
        if self._budget(initial).size < 0:
            raise InputError(
                f"initial_rules have {initial.size} conditions, but max_size is {self.max_size}"
            )
        if not self.voting and any(rule.points for rule in initial.rules):
            raise InputError("initial_rules have points, which plain rules (voting=False) cannot")
        super().check_parameters()

    def _budget(self, initial: steering.Initial) -> Budget:
        whole = Budget(self.max_rules or math.inf, self.max_size or math.inf)
        return whole.less(len(initial.rules), initial.size)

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
            self._budget(initial),
            steering.given_rules(initial.rules, engine, encoded, classes),
            initial.point,
            monotone.trend(monotone.read(self.monotone), engine, encoded, targets),
            self.min_precision,
            fallback=None if multi_label else 0 if is_yes_or_no else heaviest(totals),
            seed=parameters.seed_from(self.random_state),
        )
        theory = yield from (learn_votes if self.voting else learn_plain)(task)
        self.held_out_precision_ = {classes[k]: value for k, value in theory.held_out.items()}
        self._warn_of_missed_precision()
        if theory.rules and not task.budget.is_open:
            _warn_of_labels_left_out(theory, classes, multi_label)
        return theory

    def _warn_of_missed_precision(self) -> None:
        missed = [
            f"{spell_label(label)} "
            + ("gets no row right" if own is None else f"reaches {own:.3f}")
            for label, own in self.held_out_precision_.items()
            if own is None or own < (self.min_precision or 0)
        ]
        if missed:
            message = f"min_precision={self.min_precision} cannot be met on the held-out rows"
            warnings.warn(f"{message}: {_first_few(missed)}", RuleWarning, stacklevel=4)


def _warn_of_labels_left_out(theory: Theory, classes: list[Label], multi_label: bool) -> None:
    served = {rule.label for rule in theory.rules if rule.points >= 0}
    if not multi_label:  # this class gets the rows that match no rule
        served.add(max(theory.defaults, key=lambda default: default.points).label)
    left_out = [spell_label(label) for k, label in enumerate(classes) if k not in served]
    if left_out and (multi_label or len(classes) > 2):
        message = f"within this budget, {len(left_out)} of {len(classes)} labels have no rule"
        warnings.warn(f"{message}: {_first_few(left_out)}", RuleWarning, stacklevel=4)


def _first_few(names: list[str]) -> str:
    return ", ".join(names[:10]) + f" and {len(names) - 10} more" * (len(names) > 10)
