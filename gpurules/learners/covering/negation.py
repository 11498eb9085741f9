"""Rule learning with negation (Chua, Coenen and Malcolm, 2010).

Each class is learned against all other rows, and all classes advance together.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from gpurules.backends import scores
from gpurules.backends.arrays.matrix import ItemCondition
from gpurules.backends.engine import Engine
from gpurules.backends.handles.ranking import Ranking
from gpurules.backends.handles.rows import Rows
from gpurules.backends.requests import Best, Candidate, Page
from gpurules.backends.scores import Heuristic, laplace
from gpurules.learners.decision_list import most_reliable_first, rules_for
from gpurules.learners.search import Progress, Search, together, weigh_classes, weigh_sides
from gpurules.learners.theory import Conditions, ItemRule, Theory

# The paper divides the features of a rule's examples into three sub-spaces, and each has its
# heuristic for the best feature.
UP = Heuristic(scores.UNIQUE_POSITIVE, scores.PRESENT | scores.MISSING)
"""These occur only in positives."""
UN = Heuristic(scores.UNIQUE_NEGATIVE, scores.ABSENT)
"""These occur only in negatives, so they are added negated."""
OV = Heuristic(scores.OVERLAP, scores.PRESENT | scores.MISSING)
"""These occur in both."""

STRATEGIES = {
    "UP": (UP,),
    "UN": (UN,),
    "UP-UN-Ov": (UP, UN, OV),
    "UN-UP-Ov": (UN, UP, OV),
    "UP-or-UN": (UN, UP),  # UN comes first because it wins a tie.
}


@dataclass(frozen=True)
class NegationLearner:
    engine: Engine
    multi_label: bool
    strategy: str
    max_features: int | None
    max_conditions: int | None
    min_coverage: float
    min_laplace: float
    feature_score: str = "chi-square"

    def learn(self) -> Search[Theory]:
        """Rank each class's features, cover the class with rules, and keep the good ones."""
        engine = self.engine
        (totals,) = yield from weigh_classes(engine, [engine.all_rows])
        rankings = engine.rank(engine.classes, self.max_features, self.feature_score)
        engine.restrict(rankings)
        progress = Progress(sum(totals))
        learned = yield from together(
            self.cover(positives, ranking, progress)
            for positives, ranking in zip(engine.classes, rankings, strict=True)
        )
        kept = yield from together(
            self.keep_good(label, rules, totals[label]) for label, rules in enumerate(learned)
        )
        why_empty = (
            "no rule reached min_coverage and min_laplace"
            if any(learned)
            else "no labelled row has any feature"
        )
        return (yield from most_reliable_first(engine, kept, self.multi_label, why_empty))

    def cover(
        self, positives: Rows, ranking: Ranking, progress: Progress
    ) -> Search[list[Conditions]]:
        """Start rules from each seed feature in turn, while it occurs in an uncovered positive."""
        # A positive is covered by the time its best-ranked feature has been used, so a feature can
        # start a rule only if it is the best of at least one positive.
        seeds = self.engine.leading(ranking, positives)
        rules: list[Conditions] = []
        examples = self.engine.all_rows
        n_read = 0
        while page := (yield [Page(seeds, n_read)])[0]:
            n_read += len(page)
            for seed in map(ItemCondition, page):
                with_seed = self.engine.where(seed)
                ((left, n),) = yield from weigh_sides([examples & with_seed], positives)
                while left > 0:
                    rule, p = yield from self.refine(Candidate(seed, left, n), examples, positives)
                    rules.append(rule)
                    # Negatives are never removed.
                    examples -= self.engine.cover(rule) & positives
                    left -= p
                    progress.advance(p)
        return rules

    def refine(
        self, seed: Candidate, examples: Rows, positives: Rows
    ) -> Search[tuple[Conditions, float]]:
        """Add features until no negative is covered, the rule is full, or no feature qualifies."""
        rule, last = [seed.condition], seed
        while last.n > 0 and len(rule) != self.max_conditions:
            examples &= self.engine.where(last.condition)
            (choice,) = yield [Best(examples, positives, STRATEGIES[self.strategy])]
            offers: list[Candidate] = [best for best in choice.candidates if best is not None]
            if not offers:
                break
            if self.strategy == "UP-or-UN":
                last = max(offers, key=lambda offer: laplace(offer.p, offer.n))
            else:
                last = offers[0]
            rule.append(last.condition)
        return tuple(rule), last.p

    def keep_good(
        self, label: int, rules: Sequence[Conditions], class_total: float
    ) -> Search[list[ItemRule]]:
        return [
            rule
            for rule in (yield from rules_for(self.engine, label, rules))
            if rule.p + rule.n >= self.min_coverage * class_total
            and laplace(rule.p, rule.n) >= self.min_laplace
        ]
