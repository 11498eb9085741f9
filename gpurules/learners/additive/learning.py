"""The entry for classes: from a task, through the search, to a vote of rules with whole points."""

from collections.abc import Sequence
from functools import reduce
from itertools import groupby
from operator import and_

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.backends.arrays.logarithm import LN2
from gpurules.backends.handles.additive import Masks
from gpurules.backends.losses import LOGISTIC, SOFTMAX
from gpurules.backends.requests import Propose
from gpurules.learners.additive.extensions import Extender
from gpurules.learners.additive.model import Model, Rule, Rules
from gpurules.learners.additive.points import Points, in_points, rounded
from gpurules.learners.additive.problem import Language, Problem
from gpurules.learners.additive.stepwise import search
from gpurules.learners.additive.thresholds import leads_for_target, meet_target, offsets_for_f1
from gpurules.learners.additive.updating import update
from gpurules.learners.search import Progress, Search, together, weigh_sides
from gpurules.learners.task import DECISIVE, ClassTask, GivenRule
from gpurules.learners.theory import ItemRule, Theory

FEW_ROWS = 5
"""If fewer rows lie outside the largest class, that is given as the reason for no rules."""
SCALES = [LN2 / points_a_doubling for points_a_doubling in (4, 8, 16, 32)]
"""The log-odds that one point may be worth, the coarsest first."""


def learn_additive(task: ClassTask) -> Search[Theory]:
    """Search, round the weights to points, set the thresholds, and count the rules."""
    problem = yield from _problem(task)
    sample = yield from problem.sample(task.seed)
    empty = _given_alone(task, sample)
    fresh = yield from search(problem, sample, empty, Progress(1.0))
    # A vote abstains by a lead in whole points, and a coarse point could cost a tenth of its
    # answers.
    coarsest = SCALES[2] if task.abstains else SCALES[0]
    model, scale = yield from rounded(task, problem, fresh.fit, _scales(task, coarsest))
    if task.start:
        fit = yield from update(task, task.start, fresh, model.only(model.weights != 0), empty)
        model, scale = yield from rounded(task, problem, fit, _scales(task, task.start.point))
    starts, learned = in_points(task, model, scale)
    offsets, leads = list[int](), list[int]()
    if task.abstains:
        leads, outcomes = yield from leads_for_target(task, sample, model, scale)
    else:
        offsets, outcomes = yield from meet_target(task, sample, model, scale)
    offsets = offsets or (yield from offsets_for_f1(task, sample, model, scale))

    rules = yield from _counted(task, learned)
    defaults = yield from _defaults(task, starts, learned)
    other_points = [*(rule.points for rule in rules + defaults), *offsets, max(leads, default=0)]
    given = _with_decisive_points((yield from task.counted_given()), other_points, task)
    why_empty = None if rules else (yield from _why_empty(problem, model))
    return Theory(
        given + rules, defaults, "vote", "laplace", scale, why_empty, outcomes, offsets, leads
    )


def _scales(task: ClassTask, coarsest: float) -> list[float]:
    """List the scales to try. If the user's rules have points, those fix the scale."""
    if any(not rule.decides for rule in task.given):
        return [task.point]
    return [max(coarsest, SCALES[-1]), *(scale for scale in SCALES if scale < coarsest)]


def _problem(task: ClassTask) -> Search[Problem]:
    """Set up the problem. Two classes need one score, and lowering it speaks for the first."""
    outputs = slice(task.has_two_classes, None)
    # Among many classes, the rules of the other classes already speak against each.
    may_lower = task.has_two_classes or (task.negation and task.multi_label)
    language = Language.of(task, may_lower)
    loss = SOFTMAX if task.has_many_classes else LOGISTIC
    truth, rows = Masks(task.engine.classes[outputs]), Masks(task.undecided[outputs])
    return Problem(task.engine, loss, language, task.budget, truth, rows).weighed()


def _given_alone(task: ClassTask, problem: Problem) -> Model:
    """Make a model of the user's rules that vote. Those that decide only remove rows."""
    given = [rule for rule in task.given if not rule.decides]
    weights = np.array([max(rule.points or 0, -DECISIVE) * task.point for rule in given])
    if task.has_two_classes:
        weights *= [1 if rule.label else -1 for rule in given]
    return without_learned_rules(problem, given, weights)


def without_learned_rules(
    problem: Problem, given: Sequence[GivenRule], weights: HostArray
) -> Model:
    """Make the model that a search begins with, which has the user's rules at their weights."""
    extender, records = Extender(problem), []
    for rule in given:
        record = Rule(output=0 if problem.n_outputs == 1 else rule.label, sign=0)
        if rule.items:
            # It gets the identity that a search would give it, so that it is not learned again.
            record = extender.with_conditions(record, rule.items)._replace(size=0)
        records.append(record)
    rules = Rules.of(records, [rule.rows for rule in given])
    return Model.without_rules(problem.baseline).joined(rules, weights).snapped(problem)


def _counted(task: ClassTask, learned: Sequence[Points]) -> Search[list[ItemRule]]:
    """Count the rules, and put those that do most to set their label apart first."""
    engine = task.engine
    by_label: list[list[Points]] = [[] for _ in task.labels]
    for rule in learned:
        by_label[rule.label].append(rule)
    covers = ([engine.all_rows, *(rule.rows for rule in rules)] for rules in by_label)
    counts = yield from together(map(weigh_sides, covers, engine.classes))
    # The key is a rule's points, times its positives beyond those that the base rate would give.
    ranked = [
        (-rule.points * (p - (p + n) * all_p / (all_p + all_n)), rule, p, n)
        for rules, ((all_p, all_n), *sides) in zip(by_label, counts, strict=True)
        for rule, (p, n) in zip(rules, sides, strict=True)
    ]
    ranked.sort(key=lambda line: line[0])
    return [ItemRule(r.conditions, r.label, p, n, (), r.points, r.written) for _, r, p, n in ranked]


def _defaults(
    task: ClassTask, starts: Sequence[int], learned: Sequence[Points]
) -> Search[list[ItemRule]]:
    """Make each label's start. Like every default, it counts the rows that no rule matches."""
    rest = [task.engine.all_rows for _ in task.labels]
    matched: list[GivenRule | Points] = [*task.given, *learned]
    for rule in matched:
        rest[rule.label] -= rule.rows
    if not task.multi_label:
        rest = [reduce(and_, rest).stored()] * len(rest)
    counts = yield from together(map(weigh_sides, ([rows] for rows in rest), task.engine.classes))
    return [ItemRule((), k, p, n, points=starts[k]) for k, ((p, n),) in enumerate(counts)]


def _with_decisive_points(
    given: list[ItemRule], others: list[int], task: ClassTask
) -> list[ItemRule]:
    """Give each deciding rule of the user's enough points to outvote all that come after it."""
    unit = DECISIVE
    while unit <= sum(map(abs, [*(rule.points for rule in given), *others])):
        unit *= 10
    pairs = zip(given, task.given, strict=True)
    runs = [list(run) for _, run in groupby(pairs, lambda pair: task.multi_label or pair[0].label)]
    return [
        rule._replace(points=unit * (len(runs) - position)) if written.points is None else rule
        for position, run in enumerate(runs)
        for rule, written in run
    ]


def _why_empty(problem: Problem, model: Model) -> Search[str]:
    if why := (yield from why_no_conditions(problem, model)):
        return why
    if problem.minority < FEW_ROWS:
        return f"the rows outside the largest class are too few: they weigh {problem.minority:.3g}"
    allowed = " that monotone allows" if problem.language.trend else ""
    return f"no condition{allowed} tells the classes apart better than chance would"


def why_no_conditions(problem: Problem, model: Model) -> Search[str | None]:
    """Return the reason why no condition divides the rows at all, or None if one does."""
    roots = [(output, problem.engine.all_rows) for output in range(problem.n_outputs)]
    (proposals,) = yield [Propose(model.as_additive(problem), roots, 1, -0.5, True, problem.prior)]
    if len(proposals.item):
        return None
    if problem.engine.n_forbidden:
        return "forbid leaves no condition that divides the rows"
    return "no condition divides the rows, which are all alike"
