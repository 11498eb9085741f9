"""Rules that vote: a sparse logistic model with whole points. See docs/rule-classifier.md."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from itertools import groupby
from operator import and_

import numpy as np

from gpurules.backends.additive import Masks
from gpurules.backends.logarithm import LN2
from gpurules.backends.losses import LOGISTIC, SOFTMAX
from gpurules.backends.requests import Propose
from gpurules.learners.additive import constants
from gpurules.learners.additive.bodies import Bodies
from gpurules.learners.additive.candidates import ANY_GAIN
from gpurules.learners.additive.f1 import offsets_for_f1
from gpurules.learners.additive.model import Drafts, Model, Votes
from gpurules.learners.additive.problem import Language, Problem
from gpurules.learners.additive.rounding import rounded
from gpurules.learners.additive.sizing import best_stage
from gpurules.learners.additive.stepwise import Stepwise
from gpurules.learners.additive.tally import Points, in_points
from gpurules.learners.additive.thresholds import meet_target
from gpurules.learners.budget import Budget
from gpurules.learners.counting import weigh_sides
from gpurules.learners.progress import Progress
from gpurules.learners.search import Search, together
from gpurules.learners.task import DECISIVE, Task
from gpurules.learners.theory import ItemRule, Theory

FEW_ROWS = 5


def learn_votes(task: Task) -> Search[Theory]:
    problem = yield from _problem(task)
    search = yield from _searched(task, problem)
    has_points = any(not rule.decides for rule in task.given)
    grains = [task.point] if has_points else [LN2 / n for n in constants.POINTS_A_DOUBLING]
    model, point, _ = yield from rounded(search.problem, search.fit, grains, task.multi_label)
    if search.problem.rows is not problem.rows:
        problem = replace(problem, stiffness=search.problem.stiffness)
        fit = yield from search.refit_on(problem)
        model, _, _ = yield from rounded(problem, fit, [point], task.multi_label)
    starts, learned = in_points(task, model, point)
    offsets, outcomes = yield from meet_target(task, search.problem, model, point)
    offsets = offsets or (yield from offsets_for_f1(task, search.problem, model, point))

    rules = yield from _counted(task, learned)
    defaults = yield from _defaults(task, starts, learned)
    others = [*(rule.points for rule in rules + defaults), *offsets]
    given = _with_decisive_points((yield from task.counted_given()), others, task)
    why_empty = None if rules else (yield from _why_empty(task, problem, model))
    return Theory(given + rules, defaults, "vote", "laplace", point, why_empty, outcomes, offsets)


def _problem(task: Task) -> Search[Problem]:
    """Two classes need one score. A rule that lowers it is a rule for the first class."""
    outputs = slice(task.has_two_classes, None)
    negation, max_conditions, _ = task.steering
    # Among many classes, the other classes' rules already speak against each.
    against = task.has_two_classes or (negation and task.multi_label)
    language = Language(negation, against, max_conditions, task.trend)
    loss, truth = SOFTMAX if task.has_many_classes else LOGISTIC, task.engine.classes[outputs]
    rows = task.undecided[outputs]
    return (yield from Problem.of(task.engine, loss, language, Masks(truth), rows))


def _searched(task: Task, problem: Problem) -> Search[Stepwise]:
    penalty, budget, progress = constants.LEAST_PENALTY, task.budget, Progress(1.0)
    most = max(constants.MOST_SIZE, constants.MOST_SIZE_AN_OUTPUT * problem.n_outputs)
    problem = yield from problem.sample(most if budget.is_open else min(budget), task.seed)
    model = _without_learned_rules(task, problem)
    if budget.is_open:
        stage = yield from best_stage(problem, model, Budget(size=most), task.seed, progress)
        problem = replace(problem, stiffness=stage.stiffness)
        model, penalty = stage.model, stage.penalty
        if penalty < problem.naming_cost:  # the folds had fewer rows, and so fewer rules
            most = min(most, math.ceil(stage.size * constants.N_FOLDS / (constants.N_FOLDS - 1)))
        budget = Budget(size=most)
    search = yield from Stepwise.starting_from(problem, model)
    n_rounds = constants.ROUNDS_AFTER_FOLDS if task.budget.is_open else constants.POLISHING_ROUNDS
    if min(budget) > 0:
        yield from search.converge(penalty, budget, n_rounds, progress)
    return search


def _without_learned_rules(task: Task, problem: Problem) -> Model:
    given, bodies = [rule for rule in task.given if not rule.decides], Bodies(task.engine)
    label = np.array([rule.label for rule in given], np.int64)
    weights = np.array([max(rule.points, -DECISIVE) * task.point for rule in given])
    if task.has_two_classes:
        label, weights = 0 * label, np.where(label == 0, -weights, weights)
    drafts = Drafts(label, np.full(len(given), bodies.number_of(())), *np.zeros((3, len(given))))
    votes = Votes.of(bodies, drafts, Masks(rule.rows for rule in given))
    model = Model(votes, problem.log_odds, weights).in_order()
    return model.at(model.parameters)


def _counted(task: Task, learned: Sequence[Points]) -> Search[list[ItemRule]]:
    """With their counts, and by how much each sets its label's rows apart, the most first."""
    engine, by_label = task.engine, [list[Points]() for _ in task.labels]
    for rule in learned:
        by_label[rule.label].append(rule)
    covers = ([engine.all_rows, *(rule.rows for rule in own)] for own in by_label)
    counts = yield from together(map(weigh_sides, covers, engine.classes))
    ranked = [
        (-rule.points * (p - (p + n) * all_p / (all_p + all_n)), rule, p, n)
        for own, ((all_p, all_n), *sides) in zip(by_label, counts, strict=True)
        for rule, (p, n) in zip(own, sides, strict=True)
    ]
    ranked.sort(key=lambda line: line[0])
    return [ItemRule(r.conditions, r.label, p, n, points=r.points) for _, r, p, n in ranked]


def _defaults(
    task: Task, starts: Sequence[int], learned: Sequence[Points]
) -> Search[list[ItemRule]]:
    """Like every default, a start counts the rows that no rule matches."""
    rest = [task.engine.all_rows for _ in task.labels]
    for label, rows in [(r.label, r.rows) for r in task.given] + [
        (r.label, r.rows) for r in learned
    ]:
        rest[label] -= rows
    if not task.multi_label:
        rest = [reduce(and_, rest).stored()] * len(rest)
    counts = yield from together(map(weigh_sides, ([rows] for rows in rest), task.engine.classes))
    return [ItemRule((), k, p, n, points=starts[k]) for k, ((p, n),) in enumerate(counts)]


def _with_decisive_points(given: list[ItemRule], others: list[int], task: Task) -> list[ItemRule]:
    """Give the user's rules without points enough to outvote the rest, and the later ones too."""
    unit = DECISIVE
    while unit <= sum(map(abs, [*(rule.points for rule in given), *others])):
        unit *= 10
    runs = [list(run) for _, run in groupby(given, key=lambda r: task.multi_label or r.label)]
    return [
        rule._replace(points=rule.points or unit * (len(runs) - position))
        for position, run in enumerate(runs)
        for rule in run
    ]


def _why_empty(task: Task, problem: Problem, model: Model) -> Search[str]:
    roots = [(output, task.engine.all_rows) for output in range(problem.n_outputs)]
    (proposals,) = yield [Propose(model.on(problem), roots, 1, ANY_GAIN, True, problem.prior)]
    if not len(proposals.item) and task.engine.n_forbidden:
        return "forbid leaves no condition that divides the rows"
    if not len(proposals.item):
        return "no condition divides the rows, which are all alike"
    if problem.minority < FEW_ROWS:
        return f"the rows outside the largest class are too few: they weigh {problem.minority:.3g}"
    allowed = " that monotone allows" if task.trend else ""
    return f"no condition{allowed} tells the classes apart better than chance would"
