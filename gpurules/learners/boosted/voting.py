"""Rules that vote. Each is grown on what the rules before it still get wrong.

This is boosting on the logistic loss, in whole points: a covered positive is not removed, but
weighs only as much as its residual. See docs/rule-classifier.md.
"""

import math
from collections.abc import Sequence
from functools import reduce
from itertools import groupby, zip_longest
from operator import and_

from gpurules.backends.logarithm import ln
from gpurules.backends.losses import LOGISTIC, LONGEST_LEAD, POINT, SOFTMAX
from gpurules.backends.requests import Margins, gradients_of
from gpurules.backends.rows import Rows
from gpurules.backends.scores import laplace
from gpurules.learners.boosted.goal import Goal, Proposal
from gpurules.learners.boosted.precision import Cut, loosest_cut
from gpurules.learners.boosted.rounds import Budget, in_rounds
from gpurules.learners.boosted.seeds import N_LISTED, SeededGoal
from gpurules.learners.boosted.task import DECISIVE, Task
from gpurules.learners.counting import recount, unmatched, weigh_sides
from gpurules.learners.search import Search, together
from gpurules.learners.theory import Conditions, ItemRule, Theory

IMAGINED_ROWS = 2  # on each side of a rule, each with an average residual
FULL_STEP = 0.5  # of a rule's log-odds, which is about the best step for that rule alone
SMALLEST_STEP = 0.2
RULES_A_CLASS_AT_FULL_STEP = 50
STRONG = 8  # times a goal's price
FEWEST_TO_OPPOSE = 10  # positives: fewer lack most words by chance
TERM_PRICE = 0.25
TERM_PRICE_AMONG_MANY = 1.0  # there, the other classes' rules do most of what a negation would
SETTLING_WEIGHT = 4.0  # imagined on each side when points are revised
UNSETTLED = 3  # points
MOST_REVISIONS = 10


class VotingLearner:
    def __init__(self, task: Task) -> None:
        self.task, self.engine = task, task.engine
        self.goals: list[Goal] = []
        self.start: list[int] = []
        self.rules: dict[tuple[int, frozenset[object]], Conditions] = {}
        self.points: dict[tuple[int, Conditions], int] = {}
        self.n_rounds, self.next_centring = 0, 1
        # A large budget is best spent on small steps, spread over many terms.
        plenty = max((task.max_rules or 0) / len(task.labels) / RULES_A_CLASS_AT_FULL_STEP, 1)
        self.step = max(FULL_STEP / math.sqrt(plenty), SMALLEST_STEP)
        self.strong = STRONG * min(plenty, (FULL_STEP / SMALLEST_STEP) ** 2)

    def learn(self) -> Search[Theory]:
        task = self.task
        yield from self.begin()
        # Points for every class at once would cancel out.
        winners_a_round = len(task.labels) if task.multi_label else max(len(task.labels) // 2, 1)
        learnable = [goal for goal in self.goals if min(goal.totals) > 0]
        budget = Budget.of(task)
        yield from in_rounds(learnable, budget, winners_a_round, self.adopt)
        yield from self.settle()
        precisions = yield from self.meet_precision()
        return (yield from self.theory(precisions))

    def begin(self) -> Search[None]:
        """Start every row at the log-odds of the classes, and add the user's own rules."""
        task, engine = self.task, self.engine
        growing = yield from task.growing()
        heaviest = max(p for _, (p, _) in growing)
        for label, (rows, (p, n)) in enumerate(growing):
            self.goals.append(self.goal(label, rows, p, n))
            against = n if task.multi_label else heaviest
            self.start.append(round(ln((p + 0.5) / (against + 0.5)) / POINT + task.multi_label / 2))
        engine.start_scores(LOGISTIC if task.multi_label else SOFTMAX, self.start)
        if task.given:
            voting = [
                (r.label, max(r.points, -DECISIVE), r.rows) for r in task.given if not r.decides
            ]
            engine.update_scores(
                voting + [(k, DECISIVE, rows) for k, rows in enumerate(task.decided)]
            )
            yield from self.centre()

    def goal(self, label: int, rows: Rows, p: float, n: float) -> Goal:
        task, engine = self.task, self.engine
        # With one label a row, the other classes' rules already speak against this one.
        may_oppose = task.multi_label and task.steering.negation and p >= FEWEST_TO_OPPOSE
        signs = (1, -1) if may_oppose else (1,)
        share = laplace(p, n)
        smoothing = IMAGINED_ROWS * share * (1 - share)
        counting = (gradients_of(label), smoothing, p * (1 - share))
        settings = (engine, task.steering, label, rows, (p, n), *counting, signs, self.strong)
        if engine.runs or engine.n_items <= N_LISTED:
            return Goal(*settings)
        return SeededGoal(*settings, TERM_PRICE_AMONG_MANY if task.has_many_classes else TERM_PRICE)

    def adopt(self, winners: Sequence[tuple[Goal, Proposal]]) -> Search[int]:
        steps = []
        for goal, (_, conditions, sign, p, n) in winners:
            rule = self.rules.setdefault((goal.label, frozenset(conditions)), conditions)
            points = max(1, round(self.step * goal.log_odds(p, n) / POINT))
            steps.append((goal.label, rule, sign * points))
        self.award(steps)
        self.n_rounds += 1
        if self.n_rounds == self.next_centring:
            self.next_centring += 1 + self.n_rounds // 4
            yield from self.centre()
        return len(self.points)

    def award(self, steps: Sequence[tuple[int, Conditions, int]]) -> None:
        """For each (label, rule, points). The empty rule stands for the start."""
        for label, rule, points in steps:
            if rule:
                self.points[label, rule] = self.points.get((label, rule), 0) + points
            else:
                self.start[label] += points
        self.engine.update_scores(
            [(k, points, self.engine.cover(r)) for k, r, points in steps if points]
        )

    def centre(self) -> Search[None]:
        """Move the start to where rules have left the rest, or junk rules would do it instead."""
        many = self.task.has_many_classes
        goals = self.goals if many or self.task.multi_label else self.goals[1:]
        counts = yield from together(goal.weigh([()]) for goal in goals)
        self.award(
            [
                (goal.label, (), _revision(p, n))
                for goal, ((p, n),) in zip(goals, counts, strict=True)
                # Among many classes, small shifts only follow the rows learned by heart.
                if not many or goal.is_strong(max(p, n), min(p, n))
            ]
        )

    def settle(self) -> Search[None]:
        """Revise each rule's points, now that the others are known, until they move little."""
        unsettled = [self.rules_of(label) for label in self.task.labels]
        for _ in range(MOST_REVISIONS):
            if not any(unsettled):
                return
            layers, unsettled = zip_longest(*unsettled), [[] for _ in unsettled]
            for layer in layers:
                rules = [(goal, rule) for goal, rule in zip(self.goals, layer, strict=True) if rule]
                counts = yield from together(goal.weigh([rule]) for goal, rule in rules)
                steps = []
                for (goal, rule), ((p, n),) in zip(rules, counts, strict=True):
                    held, revision = self.points[goal.label, rule], _revision(p, n)
                    turns = (held + revision) * held <= 0
                    steps.append((goal.label, rule, -held if turns else revision))
                    unsettled[goal.label] += [rule] * (abs(revision) >= UNSETTLED and not turns)
                self.award(steps)
            yield from self.centre()

    def meet_precision(self) -> Search[dict[int, float | None]]:
        """Move each label's start to the most recall at `Task.min_precision`."""
        task, min_precision = self.task, self.task.min_precision
        if min_precision is None:
            return {}
        # One class's loss is another's gain, so among many, starts then fall until all hold.
        may_rise = True
        while True:
            (margins,) = yield [Margins(task.held_out)]
            moves, precisions = [], {}
            for label, (right, wrong) in enumerate(margins):
                if label != task.fallback:
                    move, precisions[label] = _move(right, wrong, min_precision, may_rise)
                    moves += [(label, (), move)] * (move != 0)
            self.award(moves)
            if not (moves and task.has_many_classes):
                return precisions
            may_rise = False

    def theory(self, precisions: dict[int, float | None]) -> Search[Theory]:
        engine, labels = self.engine, self.task.labels
        by_label = [self.rules_of(label) for label in labels]
        counts = yield from together(map(recount, [engine] * len(labels), by_label, engine.classes))
        counted = {
            (label, rule): (p, n)
            for label in labels
            for rule, (p, n) in zip(by_label[label], counts[label], strict=True)
        }
        learned = [
            ItemRule(rule, label, *counted[label, rule], points=points)
            for (label, rule), points in self.points.items()
            if points
        ]
        starts = yield from self.starts(by_label)
        given = yield from self.task.counted_given()
        rules = _with_decisive_points(given, [*learned, *starts], self.task.multi_label) + learned
        why_empty = "no condition tells the classes apart better than chance would"
        return Theory(rules, starts, "vote", scale=POINT, why_empty=why_empty, held_out=precisions)

    def starts(self, by_label: Sequence[Sequence[Conditions]]) -> Search[list[ItemRule]]:
        """Like every default, a start counts the rows that no rule matches."""
        task, engine = self.task, self.engine
        rest = [unmatched(engine, rules, engine.all_rows) for rules in by_label]
        for rule in task.given:
            rest[rule.label] -= rule.rows
        if not task.multi_label:
            rest = [reduce(and_, rest).stored()] * len(rest)
        counts = yield from together(map(weigh_sides, ([rows] for rows in rest), engine.classes))
        return [ItemRule((), k, p, n, points=self.start[k]) for k, ((p, n),) in enumerate(counts)]

    def rules_of(self, label: int) -> list[Conditions]:
        return [rule for (own, rule), points in self.points.items() if own == label and points]


def _revision(p: float, n: float) -> int:
    return round(FULL_STEP * ln((p + SETTLING_WEIGHT) / (n + SETTLING_WEIGHT)) / POINT)


def _move(
    positives: Sequence[float], negatives: Sequence[float], min_precision: float, may_rise: bool
) -> tuple[int, float | None]:
    """The points to add to a label's start, from its rows by margin, and the precision then."""
    steps = list(zip(positives, negatives, strict=True))[:0:-1]
    cut = loosest_cut(steps if may_rise else steps[:LONGEST_LEAD], min_precision)
    if cut == Cut(0, None):  # no positive is within reach, so every row that it gets is wrong
        first_wrong = next((at for at, (_, n) in enumerate(steps[:LONGEST_LEAD]) if n), None)
        return (first_wrong - LONGEST_LEAD if first_wrong else 0), None
    # Any margin in the gap below the last accepted row would do: take the nearest to no move.
    gap = next((k for k, step in enumerate(steps[cut.n_steps :]) if any(step)), len(steps))
    lowest = cut.n_steps - LONGEST_LEAD
    return max(lowest, min(0, lowest + gap)), cut.precision


def _with_decisive_points(
    given: list[ItemRule], others: list[ItemRule], multi_label: bool
) -> list[ItemRule]:
    """Give the user's rules without points enough to outvote the rest, and the later ones too."""
    unit = DECISIVE
    while unit <= sum(abs(rule.points) for rule in [*given, *others]):
        unit *= 10
    runs = [list(run) for _, run in groupby(given, key=lambda rule: multi_label or rule.label)]
    return [
        rule._replace(points=rule.points or unit * (len(runs) - position))
        for position, run in enumerate(runs)
        for rule in run
    ]
