"""From a task to a vote of rules with whole points, and their counts."""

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
SCALES = [LN2 / points_a_doubling for points_a_doubling in (4, 8, 16, 32)]


def learn_additive(task: ClassTask) -> Search[Theory]:
    problem = yield from _problem(task)
    sample = yield from problem.sample(task.seed)
    empty = _given_alone(task, sample)
    fresh = yield from search(problem, sample, empty, Progress(1.0))
    # A lead is in whole points, and one coarse point too many would cost a tenth of the answers.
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
    others = [*(rule.points for rule in rules + defaults), *offsets, max(leads, default=0)]
    given = _with_decisive_points((yield from task.counted_given()), others, task)
    why_empty = None if rules else (yield from _why_empty(problem, model))
    return Theory(
        given + rules, defaults, "vote", "laplace", scale, why_empty, outcomes, offsets, leads
    )


def _scales(task: ClassTask, coarsest: float) -> list[float]:
    if any(not rule.decides for rule in task.given):
        return [task.point]
    return [max(coarsest, SCALES[-1]), *(scale for scale in SCALES if scale < coarsest)]


def _problem(task: ClassTask) -> Search[Problem]:
    """Two classes need one score. A rule that lowers it is a rule for the first class."""
    outputs = slice(task.has_two_classes, None)
    # Among many classes, the other classes' rules already speak against each.
    against = task.has_two_classes or (task.steering.negation and task.multi_label)
    language = Language(*task.steering, against, task.trend, task.nesting)
    loss, truth = SOFTMAX if task.has_many_classes else LOGISTIC, task.engine.classes[outputs]
    rows = Masks(task.undecided[outputs])
    return Problem(task.engine, loss, language, task.budget, Masks(truth), rows).weighed()


def _given_alone(task: ClassTask, problem: Problem) -> Model:
    given = [rule for rule in task.given if not rule.decides]
    weights = np.array([max(rule.points or 0, -DECISIVE) * task.point for rule in given])
    if task.has_two_classes:
        weights *= [1 if rule.label else -1 for rule in given]
    return without_learned_rules(problem, given, weights)


def without_learned_rules(
    problem: Problem, given: Sequence[GivenRule], weights: HostArray
) -> Model:
    """The model that a search begins with: the user's rules, at their weights."""
    outputs = [0 if problem.n_outputs == 1 else rule.label for rule in given]
    records, extender = (
        [Rule(output, 0, 0.0, 0.0, 0, 0.0, (), None) for output in outputs],
        Extender(problem),
    )
    # With the conditions and identity that a search would give it, a rule is not learned again.
    records = [
        extender.shortened(record, rule.items)._replace(size=0) if rule.items else record
        for record, rule in zip(records, given, strict=True)
    ]
    empty = Model(Rules.of([], []), problem.baseline, np.zeros(0))
    model = empty.joined(Rules.of(records, [rule.rows for rule in given]), weights)
    return model.at(model.parameters, problem)


def _counted(task: ClassTask, learned: Sequence[Points]) -> Search[list[ItemRule]]:
    """The rules with their counts. Those that do most to set their label apart come first."""
    engine, by_label = task.engine, [list[Points]() for _ in task.labels]
    for rule in learned:
        by_label[rule.label].append(rule)
    covers = ([engine.all_rows, *(rule.rows for rule in rules)] for rules in by_label)
    counts = yield from together(map(weigh_sides, covers, engine.classes))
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
    """Like every default, a start counts the rows that no rule matches."""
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
    """Give the user's rules without points enough to outvote the rest, and the later ones too."""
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
    roots = [(output, problem.engine.all_rows) for output in range(problem.n_outputs)]
    (proposals,) = yield [Propose(model.on(problem), roots, 1, -0.5, True, problem.prior)]
    if len(proposals.item):
        return None
    if problem.engine.n_forbidden:
        return "forbid leaves no condition that divides the rows"
    return "no condition divides the rows, which are all alike"
