"""Olex (Rullo, Cumbo and Policicchio, 2007).

A document is in a category if it has any of the positive terms, and none of the negative terms.
Each category is learned against all other rows, and all categories advance together.
"""

from gpurules.backends import scores
from gpurules.backends.engine import Engine
from gpurules.backends.handles.rows import Rows
from gpurules.backends.requests import Best
from gpurules.backends.scores import Heuristic
from gpurules.learners.decision_list import most_reliable_first, rules_for
from gpurules.learners.search import HALF_A_ROW, Progress, Search, together, weigh_classes
from gpurules.learners.theory import Conditions, ItemRule, Theory
from gpurules.rules.limits import MAX_CONDITIONS


def learn_olex(
    engine: Engine, multi_label: bool, max_features: int | None, feature_score: str, negation: bool
) -> Search[Theory]:
    (sizes,) = yield from weigh_classes(engine, [engine.all_rows])
    engine.restrict(engine.rank(engine.classes, max_features, feature_score))
    progress = Progress(len(sizes))

    def learn_category(label: int) -> Search[list[ItemRule]]:
        positive_terms, negative_terms = yield from choose_terms(
            engine, engine.classes[label], sizes[label], negation
        )
        rules = yield from rules_for(
            engine, label, [(term, *negative_terms) for term in positive_terms]
        )
        progress.advance(1)
        return [rule for rule in rules if rule.p + rule.n >= HALF_A_ROW]

    by_class = yield from together(map(learn_category, range(len(sizes))))
    why_empty = "no labelled row has any feature"
    return (yield from most_reliable_first(engine, by_class, multi_label, why_empty))


def choose_terms(
    engine: Engine, category: Rows, size: float, negation: bool
) -> Search[tuple[Conditions, Conditions]]:
    """Add the positive or negative term that raises the F-measure most, while any does."""
    positive_terms: Conditions = ()
    negative_terms: Conditions = ()
    # The rows that are neither accepted nor undecided have a negative term.
    accepted, undecided = ~engine.all_rows, engine.all_rows
    p = n = 0.0

    def f_measure(p: float, n: float) -> float:
        return 2 * p / (p + n + size)

    while size > 0:
        # Half the F-measure is a Laplace estimate, whose pseudo-counts are the counts that the new
        # term does not change.
        gaining = Heuristic(scores.LAPLACE, scores.PRESENT | scores.MISSING, p, p + n + size)
        requests = [Best(undecided, category, (gaining,))]
        if negation and n > 0 and 1 + len(negative_terms) < MAX_CONDITIONS:
            losing = Heuristic(scores.LAPLACE, scores.ABSENT, 0.0, size)
            requests.append(Best(accepted, category, (losing,)))
        offers = [best for choice in (yield requests) for best in choice.candidates if best]
        moves = [
            (term, term_p, term_n) if term.negated else (term, p + term_p, n + term_n)
            for term, term_p, term_n in offers
        ]
        move = max(moves, key=lambda move: f_measure(*move[1:]), default=None)
        if move is None or f_measure(*move[1:]) <= f_measure(p, n):
            break
        term, p, n = move
        rows = engine.where(term)
        if term.negated:
            negative_terms += (term,)
            accepted, undecided = (accepted & rows).stored(), (undecided & rows).stored()
        else:
            positive_terms += (term,)
            accepted, undecided = accepted | (undecided & rows), undecided - rows
    return positive_terms, negative_terms
