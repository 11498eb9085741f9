"""One label's plain rules while they are learned, and the edits that would improve them."""

import math
from itertools import accumulate
from operator import and_
from typing import NamedTuple, TypeAlias

from gpurules.backends import scores
from gpurules.backends.matrix import ItemCondition
from gpurules.backends.requests import Best, Candidate, Weigh
from gpurules.backends.rows import Rows
from gpurules.backends.scores import Heuristic
from gpurules.learners.boosted.conjunctions import column_of, size_of
from gpurules.learners.budget import Budget
from gpurules.learners.counting import weigh_sides
from gpurules.learners.covering.growing import forms_of
from gpurules.learners.plain.clauses import Rules, narrowed, replaced, shorter, widened
from gpurules.learners.plain.objective import PENALTY_IN_BUDGET, Counts, Objective
from gpurules.learners.search import Search, together
from gpurules.learners.task import Task
from gpurules.learners.theory import Conjunction

IMAGINED_ROWS = 8.0  # the m of the m-estimate that guides a new rule
MOST_CATEGORIES_WEIGHED = 256
LONGEST_NEW_RULE = 6  # in size: it grows further by edits, which vie with all the others
CONTENDING = 0.5  # of the best merit: what was further behind need not be looked at again yet

Place: TypeAlias = tuple[Conjunction, int | None] | None
"""Where to look for an edit: a rule's condition to loosen, a rule to narrow, or a new rule."""


class Edit(NamedTuple):
    merit: float
    """The rows gained for each unit of size."""
    rules: Rules
    covered: Counts
    cost: Budget


class Query:
    """A row gets the label if any rule matches it."""

    def __init__(self, task: Task, label: int, rows: Rows, objective: Objective) -> None:
        self.task, self.label, self.rows, self.objective = task, label, rows, objective
        self.engine, self.positives = task.engine, task.engine.classes[label]
        self.forms = forms_of(task.steering.negation)
        self.penalty = objective.penalty(task.engine.n_items)
        self.penalty *= 1 if task.budget.is_open else PENALTY_IN_BUDGET
        # A rule that only lacks terms would match the very documents to abstain on.
        self._needs_term = task.abstains and task.is_text
        self._discount = 0.0
        if task.target and task.target.min_recall:
            # The last few positives are never enough evidence, and must be reached all the same.
            self._discount = max(1 - objective.threshold(Counts()) / objective.base_rate, 0.0)
        self.rules: Rules = ()
        self.covered, self._unmatched = Counts(), [rows]
        self._promise: dict[Place, float] = {}

    @property
    def size(self) -> int:
        return sum(map(size_of, self.rules))

    def apply(self, edit: Edit) -> None:
        self.rules, self.covered = edit.rules, edit.covered
        misses = [~self.engine.cover(rule) for rule in self.rules]
        *before, by_any = accumulate(misses, _both, initial=self.rows)
        *after, _ = accumulate(misses[::-1], _both, initial=self.engine.all_rows)
        # For each rule, the rows that no other rule matches. Last, those that none does.
        self._unmatched = [*map(and_, before, after[::-1]), by_any]

    def best_addition(self, room: Budget) -> Search[Edit | None]:
        """Edits seldom get better as others are made, so the most promising places come first."""
        places: list[Place] = [(r, at) for r in self.rules for at in (*range(len(r)), None)]
        promise = self._promise = {k: self._promise.get(k, math.inf) for k in [*places, None]}
        waiting, found = dict(promise), list[Edit]()
        while waiting:
            best = max((edit.merit for edit in found), default=0.0)
            known = (merit for merit in waiting.values() if merit < math.inf)
            bar = best or CONTENDING * max(known, default=0.0)
            asked = [place for place, merit in waiting.items() if merit >= bar]
            if not asked:
                break
            replies = yield from together(self._additions(place, room) for place in asked)
            for place, options in zip(asked, replies, strict=True):
                edits = [self._edit(*option) for option in options]
                edits = [edit for edit in edits if room.allows(edit.cost)]
                edits = [e for e in edits if self._pays(self.covered, e.covered, e.cost.size)]
                promise[place] = max((edit.merit for edit in edits), default=0.0)
                found += edits
                del waiting[place]
        return max(found, key=lambda edit: edit.merit, default=None)

    def best_deletion(self) -> Search[Edit | None]:
        """That which loses least. Its merit is infinite if what it deletes does not pay its way."""
        options: list[tuple[Rules, Rows]] = []
        for at, rule in enumerate(self.rules):
            rows = self._unmatched[at]
            options.append((replaced(self.rules, at), rows & self.engine.cover(rule)))
            for other in filter(self._is_allowed, shorter(rule)):
                options.append((replaced(self.rules, at, other), rows & self.engine.cover(other)))
        if not options:
            return None
        counts = yield from weigh_sides([rows for _, rows in options], self.positives)
        edits, others = [], Counts()
        for (rules, _), (p, n) in zip(options, counts, strict=True):
            if len(rules) < len(self.rules):
                others, p, n = self.covered.plus(-p, -n), 0.0, 0.0
            covered, saved = others.plus(p, n), self.size - sum(map(size_of, rules))
            loss = self.objective.gain(covered, self.covered) / saved
            pays = self._pays(covered, self.covered, saved)
            edits.append((not pays, Edit(-loss, rules, covered, Budget(0, -saved))))
        is_useless, edit = max(edits, key=lambda option: (option[0], option[1].merit))
        return edit._replace(merit=math.inf) if is_useless else edit

    def _additions(self, place: Place, room: Budget) -> Search[list[tuple[Rules, Counts]]]:
        if place is None:
            return (yield from self._new_rules(room))
        rule, position = place
        at = self.rules.index(rule)
        if position is None:
            return (yield from self._with_best_condition(at, rule))
        clause, others = rule[position], replaced(rule, position)
        run = column_of(self.engine, clause)
        if run and run.ordered:
            return (yield from self._with_best_condition(at, others))
        if clause.negated:
            return []
        blocked = self._unmatched[-1] & self.engine.cover(others)
        if run and run.known_stop - run.start <= MOST_CATEGORIES_WEIGHED:
            members = list(map(ItemCondition, range(run.start, run.known_stop)))
            covers = [blocked & self.engine.where(member) for member in members]
            counts = yield from weigh_sides(covers, self.positives)
            found = [Candidate(c, p, n) for c, (p, n) in zip(members, counts, strict=True) if p]
        else:
            (choice,) = yield [Best(blocked, self.positives, (self._gain(scores.PRESENT),))]
            found = list(filter(None, choice.candidates))
        return [
            (
                widened(self.task, self.rules, narrowed(self.task, others, c)),
                self.covered.plus(p, n),
            )
            for c, p, n in found
        ]

    def _with_best_condition(
        self, at: int, stem: Conjunction
    ) -> Search[list[tuple[Rules, Counts]]]:
        """In place of a rule: all or part of it, and one condition more."""
        rows, cover = self._unmatched[at], self.engine.cover
        choice, ((p, n),) = yield [
            Best(rows & cover(stem), self.positives, (self._gain(self.forms),)),
            Weigh([rows & cover(self.rules[at])], (self.positives, ~self.positives)),
        ]
        return [
            (replaced(self.rules, at, rule), self.covered.plus(best.p - p, best.n - n))
            for best in filter(None, choice.candidates)
            if self._is_allowed(rule := narrowed(self.task, stem, best.condition))
        ]

    def _new_rules(self, room: Budget) -> Search[list[tuple[Rules, Counts]]]:
        """FOIL's first condition is often too broad to end in a precise rule, and on an exact XOR
        there is none. So the most precise condition is a seed too, as is that of most gain."""
        if room.n_rules < 1:
            return []
        forms = scores.PRESENT if self._needs_term else self.forms
        foil = self._foil()._replace(forms=forms)
        seeds = (self._gain(forms), foil, foil._replace(kind=scores.LAPLACE))
        (choice,) = yield [Best(self._unmatched[-1], self.positives, seeds)]
        distinct = dict.fromkeys(filter(None, choice.candidates))
        return (yield from together(self._grown(seed, room) for seed in distinct))

    def _grown(self, seed: Candidate, room: Budget) -> Search[tuple[Rules, Counts]]:
        """Add conditions by FOIL's gain, and keep the prefix that is best net of its penalty."""

        def net(rule: Conjunction, p: float, n: float) -> float:
            evidence = self.objective.evidence(self.covered, self.covered.plus(p, n))
            return evidence - self.penalty * size_of(rule)

        rule = narrowed(self.task, (), seed.condition)
        _, p, n = seed
        best = (rule, p, n)
        while n and net(rule, p, 0.0) - self.penalty > max(net(*best), 0.0):
            cover = self._unmatched[-1] & self.engine.cover(rule)
            (choice,) = yield [Best(cover, self.positives, (self._foil(),))]
            if choice.candidates[0] is None:
                break
            condition, p, n = choice.candidates[0]
            rule = narrowed(self.task, rule, condition)
            if not self._is_allowed(rule) or size_of(rule) > min(room.size, LONGEST_NEW_RULE):
                break
            best = max(best, (rule, p, n), key=lambda stage: net(*stage))
        return widened(self.task, self.rules, best[0]), self.covered.plus(*best[1:])

    def _edit(self, rules: Rules, covered: Counts) -> Edit:
        cost = Budget(len(rules) - len(self.rules), sum(map(size_of, rules)) - self.size)
        gain = self.objective.gain(self.covered, covered)
        return Edit(gain / max(cost.size, 1), rules, covered, cost)

    def _pays(self, before: Counts, after: Counts, size: float) -> bool:
        charged = max(size, 1) - self._discount * (after.p > before.p)
        return self.objective.evidence(before, after) > self.penalty * charged

    def _is_allowed(self, rule: Conjunction) -> bool:
        is_short = len(rule) <= (self.task.steering.max_conditions or math.inf)
        return is_short and not (self._needs_term and all(clause.negated for clause in rule))

    def _gain(self, forms: int) -> Heuristic:
        return Heuristic(scores.COST, forms, self.objective.threshold(self.covered), 1.0)

    def _foil(self) -> Heuristic:
        imagined = IMAGINED_ROWS * self.objective.base_rate
        return Heuristic(scores.GAIN, self.forms, imagined, IMAGINED_ROWS)


def _both(one: Rows, other: Rows) -> Rows:
    return (one & other).stored()
