"""Conditions that add nothing to a rule."""

from gpurules.backends.engine import Engine
from gpurules.learners.theory import Conditions


def without_implied(engine: Engine, conditions: Conditions) -> Conditions:
    """Drop the conditions that follow from others: the looser of two thresholds, for example."""

    def implies(other: int, this: int) -> bool:
        (item, negated), (other_item, other_negated) = conditions[this], conditions[other]
        if conditions[this] == conditions[other]:
            return other < this
        run = runs[this]
        if run is None or run != runs[other] or run.known_stop in (item, other_item):
            return False
        if run.ordered:
            return negated == other_negated and (other_item > item) == negated
        return negated and not other_negated and item != other_item

    runs = [engine.run_of(condition.item) for condition in conditions]
    in_columns = [position for position, run in enumerate(runs) if run is not None]
    return tuple(
        condition
        for this, condition in enumerate(conditions)
        if not any(implies(other, this) for other in in_columns)
    )
