"""`RuleClassifier` without votes: classic covering, in which any match decides."""

from collections.abc import Sequence
from dataclasses import replace

from gpurules.backends import scores
from gpurules.backends.logarithm import ln
from gpurules.backends.requests import Best
from gpurules.learners.counting import weigh_sides
from gpurules.learners.decision_list import first_matches
from gpurules.learners.one_against_rest import most_reliable_first, rules_for
from gpurules.learners.plain.goal import NOTHING, Goal, Proposal
from gpurules.learners.plain.rounds import Budget, in_rounds
from gpurules.learners.precision import loosest_cut
from gpurules.learners.search import Search, together
from gpurules.learners.task import Task
from gpurules.learners.theory import Conditions, Theory

SMOOTHING = 0.1


class CoveringGoal(Goal):
    """Counts with the rows' own weights, and removes the positives that a rule covers."""

    def prior(self) -> float:
        return self.totals[0] / sum(self.totals)

    def worth(self, p: float, n: float) -> float:
        """A few pure rows say little about a common class, so its likelihood gain is a cap."""
        share = self.prior()
        precision = scores.laplace(p, n, share, 1.0)
        gain = p * ln(precision / share) + n * ln((1 - precision) / (1 - share))
        return max(min(super().worth(p, n), 2 * gain), 0.0)

    def propose(self) -> Search[Proposal]:
        """The condition of highest gain is often too broad to end in a precise rule, so the most
        precise condition gets a try as well."""
        starts = (self.heuristic(scores.GAIN), self.heuristic(scores.LAPLACE))
        (choice,) = yield [Best(self.rows, self.positives, starts)]
        grown = yield from together(
            self.grow(Proposal(self.worth(p, n), (condition,), 1, p, n))
            for condition, p, n in dict.fromkeys(filter(None, choice.candidates))
        )
        return max(grown, key=lambda proposal: proposal.worth, default=NOTHING)

    def accept(self, proposal: Proposal) -> None:
        self.rows -= self.engine.cover(proposal.conditions) & self.positives


def learn_plain(task: Task) -> Search[Theory]:
    engine = task.engine
    # Two classes make a search query: rules for one, and the other for the rest.
    rest = task.fallback if len(task.labels) == 2 or task.min_precision is not None else None
    goals = [
        CoveringGoal(engine, task.steering, label, rows, (p, n), SMOOTHING, p)
        for label, (rows, (p, n)) in enumerate((yield from task.growing()))
        if p and n and label != rest
    ]
    learned: list[list[Conditions]] = [[] for _ in task.labels]

    def adopt(winners: Sequence[tuple[Goal, Proposal]]) -> Search[int]:
        for goal, proposal in winners:
            learned[goal.label].append(proposal.conditions)
        yield from ()
        return sum(map(len, learned))

    yield from in_rounds(goals, Budget.of(task), len(goals), adopt)
    why_empty = "no rule is right on most of its rows, and covers enough of them"
    why_empty = "no rule kept to min_precision" if any(learned) else why_empty
    precisions = {}
    if task.min_precision is not None:
        judged = [label for label in task.labels if label != rest]
        kept = yield from together(_precise(task, label, learned[label]) for label in judged)
        for label, (rules, precisions[label]) in zip(judged, kept, strict=True):
            learned[label] = rules
    counted = yield from together(rules_for(engine, k, own) for k, own in enumerate(learned))
    has_rules = any(learned) or bool(task.given)
    theory = yield from most_reliable_first(
        engine, counted, task.multi_label, why_empty, task.undecided, rest if has_rules else None
    )
    given = yield from task.counted_given()
    return replace(theory, rules=[*given, *theory.rules], held_out=precisions)


def _precise(
    task: Task, label: int, rules: list[Conditions]
) -> Search[tuple[list[Conditions], float | None]]:
    """Those of the rules, most reliable first, that together keep to the precision."""
    engine, positives, judged = task.engine, task.engine.classes[label], task.held_out[label]
    masks = {rule: engine.cover(rule) for rule in rules}
    counts = yield from weigh_sides([mask & ~judged for mask in masks.values()], positives)
    reliability = {rule: scores.laplace(p, n) for rule, (p, n) in zip(masks, counts, strict=True)}
    rules = sorted(rules, key=lambda rule: -reliability[rule])
    reached, _ = first_matches(map(masks.__getitem__, rules), judged & task.undecided[label])
    steps = yield from weigh_sides([judged & task.decided[label], *reached], positives)
    cut = loosest_cut([(p, n) for p, n in steps], task.min_precision or 0)
    return rules[: max(cut.n_steps - 1, 0)], cut.precision
