"""`MinedRules`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, overload

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.estimators.naming import in_user_weight
from gpurules.evaluation.tables import figure, table
from gpurules.learners.mining.miner import PADDING, Mined
from gpurules.learners.mining.query import MEASURES, p_value
from gpurules.rules import Condition, Rule
from gpurules.rules.rule import Label
from gpurules.rules.spelling import spell_label

ROWS_IN_REPR = 20


class Origin(NamedTuple):
    """What the numbers of a search stand for."""

    conditions: Mapping[int, Condition]
    """By code."""
    consequents: Sequence[tuple[Label, bool]]
    """Each a label, and whether it is negated."""
    totals: HostArray
    """``[consequents, 2]``: the weight of the positives and of the negatives."""
    unit: float
    n_hypotheses: float


class MinedRules(Sequence[Rule]):
    """What `mine_rules` gives: a sequence of `Rule`, which prints as a table of their measures.

    A rule against its label has -1 as its ``points``. A slice or a list of positions gives
    `MinedRules` again.
    """

    def __init__(self, mined: Mined, origin: Origin) -> None:
        self._mined, self._origin = mined, origin

    def __len__(self) -> int:
        return len(self._mined.p)

    @overload
    def __getitem__(self, index: int) -> Rule: ...
    @overload
    def __getitem__(self, index: slice | Sequence[int] | HostArray) -> "MinedRules": ...
    def __getitem__(self, index: Any) -> "Rule | MinedRules":
        if isinstance(index, int | np.integer):
            return self._rule(*(own[int(index)].tolist() for own in self._mined[:4]))
        places = np.arange(len(self))[index]
        return MinedRules(self._mined.at(places), self._origin)

    def __iter__(self) -> Iterator[Rule]:
        return (self[position] for position in range(len(self)))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, MinedRules) and list(self) == list(other)

    def to_dict(self) -> dict[str, list[Any]]:
        """A list for each column: the rule, in parts, then its counts and its measures."""
        mined, origin = self._mined, self._origin
        spelled = {code: str(condition) for code, condition in origin.conditions.items()}
        sides = [origin.consequents[number] for number in mined.consequent.tolist()]
        counts = (mined.p, mined.n, *origin.totals[mined.consequent].T)
        return {
            "conditions": [
                " AND ".join([spelled[code] for code in codes if code != PADDING])
                for codes in mined.codes.tolist()
            ],
            "label": [label for label, _ in sides],
            "against": [against for _, against in sides],
            "covered": [in_user_weight(own, origin.unit) for own in (mined.p + mined.n).tolist()],
            **{name: measure(*counts).tolist() for name, measure in MEASURES.items()},
            "p_value": np.minimum(p_value(*counts) * origin.n_hypotheses, 1.0).tolist(),
        }

    def to_polars(self) -> Any:
        """`to_dict` as a Polars data frame."""
        import polars

        return polars.DataFrame(self.to_dict())

    def to_pandas(self) -> Any:
        """`to_dict` as a pandas data frame, whose index is each rule's position."""
        import pandas

        return pandas.DataFrame(self.to_dict())

    def __str__(self) -> str:
        head = ["Covers", "Support", "Confidence", "Lift", "Certainty", "Correlation", "p", "Rule"]
        rows = zip(*self.to_dict().values(), strict=True)
        return table([head, *(_cells(*row) for row in rows)], align=">")

    def __repr__(self) -> str:
        more = len(self) - ROWS_IN_REPR
        return str(self[:ROWS_IN_REPR]) + f"\n... and {more:,} more" * (more > 0)

    def _rule(self, codes: list[int], consequent: int, p: float, n: float) -> Rule:
        origin = self._origin
        label, against = origin.consequents[consequent]
        conditions = tuple(origin.conditions[code] for code in codes if code != PADDING)
        covered, errors = (in_user_weight(own, origin.unit) for own in (p + n, p if against else n))
        return Rule(conditions, label, covered, errors, points=-against)


def _cells(conditions: str, label: Label, against: bool, covered: float, *rest: float) -> list[str]:
    *measures, p = rest
    rule = f"{conditions} => {'NOT ' * against}{spell_label(label)}"
    return [figure(covered), *(f"{own:.3f}" for own in measures), f"{p:.2g}", rule]
