"""`start_from`: a search from an earlier model's rules, which leave only for a clear reason."""

import math
from collections.abc import Hashable, Sequence

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.backends.arrays.logarithm import host_ln, ln
from gpurules.backends.losses import LOGISTIC, SOFTMAX
from gpurules.backends.reductions.gains import TINY, Sums, gain, net_of_total, ridge
from gpurules.learners.additive.candidates import too_few_rows
from gpurules.learners.additive.extensions import Extender
from gpurules.learners.additive.model import Fit, Model, Rule, Rules
from gpurules.learners.additive.problem import Problem
from gpurules.learners.additive.stepwise import Stepwise
from gpurules.learners.additive.tuning import TUNING
from gpurules.learners.search import Progress, Search, together, weigh_classes, weigh_sides
from gpurules.learners.task import Budget, Start, Task

CLEAR_GAIN = 2.0
"""A new rule must gain so many nats more than an old one, as in a likelihood-ratio test at 5%."""
LEAST_START = 0.1
"""An old rule starts with at least this weight, since at 0 it would be outside the model."""


def update(task: Task, start: Start, fresh: Stepwise, found: Model, empty: Model) -> Search[Fit]:
    """Search on from the old rules, with the settings that a search without them arrived at.

    ``fresh`` is that search, which began at the model ``empty`` and ended at ``found``. A search
    takes its ridges, its penalty and its size from the rules that it has so far. Old rules would
    raise the size at every update, so all three come from the fresh search.
    """
    problem = fresh.problem
    old = yield from _old_rules(task, start, problem, max(CLEAR_GAIN, fresh.penalty))
    # The limit has room for all the old rules or for the fresh model, within the user's budget.
    n_rules, size = max(found.n_rules, len(old)), max(found.size, int(old.size.sum()))
    most_rules, most_size = problem.budget
    limit = Budget(
        min(most_rules, n_rules) if most_rules < math.inf else math.inf,
        min(most_size, size) if most_size < math.inf or problem.budget.is_open else math.inf,
    )
    least = LEAST_START * problem.weight_unit
    weights = [max(abs(rule.old.weight), least) * rule.sign for rule in old.records]
    if start.intercepts:
        intercepts = np.array(start.intercepts)
        empty = empty._replace(
            intercepts=np.diff(intercepts) if task.has_two_classes else intercepts
        )
    model = empty.joined(old, np.array(weights))
    fit = yield from Fit.of(problem, model.snapped(problem))
    search = _Update(problem, fit, old)
    search.penalty, search.limit = fresh.penalty, limit
    return (yield from search.run())


class _Update(Stepwise):
    """A search that keeps offering the old rules."""

    def __init__(self, problem: Problem, fit: Fit, old: Rules) -> None:
        super().__init__(problem, fit, Progress(0))
        self._old = old
        # Counting as full keeps the search from changing the scale of the ridges.
        self.shadow_price = TINY

    def run(self) -> Search[Fit]:
        # The weights must suit the new rows before the limit chooses among the rules.
        limit, self.limit = self.limit, Budget()
        yield from self.drop(0.0, 4 * TUNING.refit_steps)
        self.limit = limit
        yield from self.drop(self.penalty, 2 * TUNING.refit_steps)
        if min(limit) > 0:
            yield from self.proposer.screen_pairs(self.problem, self.fit)
            yield from self._converge(self.problem.chance_scale)
        yield from self.drop(0.0, 2 * TUNING.refit_steps)
        return self.fit

    def _with_candidates(self, n_wanted: int, exchange_penalty: float) -> Search[Model]:
        """Before any new rule, propose each old one that has left and would gain again."""
        problem, model, old = self.problem, self.fit.model, self._old
        present = {rule.identity for rule in model.rules.records}
        absent = old.only(np.array([rule.identity not in present for rule in old.records], bool))
        fit = yield from Fit.of(problem, model.joined(absent, np.zeros(len(absent))))
        rules = fit.model.rules
        is_present = np.array([rule.identity in present for rule in rules.records], bool)
        would_gain = fit.gradients(problem)[problem.n_outputs :] * rules.sign > 0
        fit = fit.only(is_present | would_gain)
        return (
            yield from self.proposer.propose(problem, fit, n_wanted, self.penalty, exchange_penalty)
        )


def _old_rules(task: Task, start: Start, problem: Problem, handicap: float) -> Search[Rules]:
    """Make records of the old rules that may stay.

    A new rule must have ``handicap`` more merit than an old one in order to displace it.
    """
    engine, counted = task.engine, problem.rows.sets
    extender = Extender(problem)
    outputs = [0 if task.has_two_classes else old.label for old in start.rules]
    # A rule's first condition is counted too, since its share of the rows is the block key.
    covers = [
        (old.rows, engine.cover(old.items[:1]) if old.items else old.rows) for old in start.rules
    ]
    counts = yield from together(
        weigh_sides([rows & counted[output] for rows in pair], problem.truth.sets[output])
        for pair, output in zip(covers, outputs, strict=True)
    )
    # This is Bonferroni's correction, since every rule is tested.
    level = CLEAR_GAIN + ln(max(len(start.rules), 1))
    (totals,) = yield from weigh_classes(engine, [engine.all_rows])
    growth = sum(totals) / start.total if start.total else 0.0
    rules, seen = list[Rule](), set[Hashable]()
    misfits = yield from _misfits(start, problem)
    for old, output, ((p, n), first), misfit in zip(
        start.rules, outputs, counts, misfits, strict=True
    ):
        # With two classes, a rule for the first one lowers the only score.
        is_turned = task.has_two_classes and not old.label
        sign = -1 if (old.weight < 0) != is_turned else 1
        before = old.sides[::-1] if is_turned else old.sides
        its_ridge, kept_share = _ridge_and_anchor(
            problem, output, sign, before, (p, n), level - misfit, growth
        )
        share = sum(first) / max(problem.weights[output], TINY)
        rule = Rule(output, sign, its_ridge, min(share, 1 - share), chance_gain=math.inf)
        rule = (
            extender.with_conditions(rule, old.items)
            if old.items
            else rule._replace(chance_gain=0.0)
        )
        # Two old thresholds may fall between the same two values of the new rows.
        if rule.identity is None or rule.identity in seen:
            rule = rule._replace(identity=(output, old.conditions, old.label))
        seen.add(rule.identity)
        price = problem.prices(np.array(old.size), np.array(rule.chance_gain), handicap)
        anchor = sign * abs(old.weight) * kept_share
        rules.append(rule._replace(size=old.size, old=old, anchor=anchor, credit=float(price)))
    refused = yield from _refused(start, problem, rules, [p + n for (p, n), _ in counts])
    rules = [rule for rule in rules if rule.is_pinned or rule.identity not in refused]
    return Rules.of(rules, [rule.old.rows for rule in rules if rule.old])


def _misfits(start: Start, problem: Problem) -> Search[list[float]]:
    """Return the nats by which the new rows contradict each old amount of a regression.

    For classes it is 0, since the old and new counts show that.
    """
    if problem.loss in (SOFTMAX, LOGISTIC):
        return [0.0] * len(start.rules)
    records = [Rule(output=0, sign=0)] * len(start.rules)
    rules = Rules.of(records, [old.rows for old in start.rules])
    model = Model(rules, np.array(start.intercepts), np.array([old.weight for old in start.rules]))
    _, (_, gradients, curvatures, _) = yield from Fit.of(problem, model)
    cover, total = (Sums(gradients[at], curvatures[at], 0, 0) for at in (slice(1, None), 0))
    gradient, curvature = net_of_total(cover, total)
    return list(gain(gradient, curvature + TINY))


def _ridge_and_anchor(
    problem: Problem,
    output: int,
    sign: int,
    old_sides: Sequence[float],
    new_sides: Sequence[float],
    level: float,
    growth: float,
) -> tuple[float, float]:
    """Return an old rule's ridge, and the share of its old weight that the ridge pulls towards.

    Where the rule has as many rows as before, they may well be the same rows, and the old weight is
    no further evidence. Where it has fewer, the old weight stands in for those that are gone,
    unless the new ones differ from them by over ``level`` nats. The data is ``growth`` times as
    large as it was.
    """
    before, now = np.array(old_sides), np.array(new_sides)
    gone = max(1 - now.sum() / max(before.sum(), 1), 0.0)
    if _half_g_statistic(np.array([before, now])) > level:
        gone = 0.0
    p, n = now + gone * before
    # The output's totals grow in step, since they must include the rule's rows.
    positives, weight = problem.positives[output], problem.weights[output]
    factor = max(p / max(positives, TINY), n / max(weight - positives, TINY), 1.0)
    cover = Sums(0, 0, np.array([p]), np.array([p + n]))
    total = Sums(0, 0, max(positives * factor, p), max(weight * factor, p + n))
    plain = ridge(host_ln, problem.prior, cover, total, sign).item()
    curvature = problem.curvature_alone(before)
    # A rule that has fallen out of use keeps its weight, but not its claim on the budget.
    curvature *= min((now.sum() + 1) / max(growth * before.sum(), 1), 1.0)
    held = plain + gone * curvature
    return held / problem.ridge_scale, gone * (plain + curvature) / held


def _half_g_statistic(counts: HostArray) -> float:
    """Return the nats by which the lines of a contingency table differ in their shares."""
    expected = counts.sum(axis=1)[:, None] * counts.sum(axis=0) / max(counts.sum(), TINY)
    return float((counts * host_ln((counts + TINY) / (expected + TINY))).sum())


def _refused(
    start: Start, problem: Problem, rules: Sequence[Rule], covered: Sequence[float]
) -> Search[set[Hashable]]:
    """Return the identities of the rules that `monotone` or `min_rows` would not allow."""
    refused = {r.identity for r in rules if not problem.keeps_trends(r.conditions, r.sign)}
    if start.limits_rows:
        least = problem.language.min_rows
        refused |= {r.identity for r, rows in zip(rules, covered, strict=True) if rows < least}
        refused |= yield from too_few_rows(problem, [rule for rule in rules if rule.conditions])
    return refused
