"""`mine_rules`, and the `MinedRules` that it returns."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal, NamedTuple, Self, overload

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.backends.arrays.matrix import ItemCondition
from gpurules.backends.engine import Engine
from gpurules.backends.requests import Weigh
from gpurules.encoding.labels.targets import Targets
from gpurules.errors import InputError
from gpurules.estimators.base import warn_of_ignored, warn_of_no_rules
from gpurules.estimators.classics import AssociationRuleClassifier
from gpurules.estimators.naming import in_user_weight
from gpurules.estimators.parameters import check_choice, check_count, check_flag, check_number
from gpurules.evaluation.tables import figure, table
from gpurules.learners.mining.miner import PADDING, Mined, mine, mine_each
from gpurules.learners.mining.query import MEASURES, Consequent, Query, offered_codes, p_value
from gpurules.learners.search import Progress, run
from gpurules.rules import Condition, Rule
from gpurules.rules.rule import Label
from gpurules.rules.spelling import spell_label

SHORT_LIST = 20
"""``top="auto"`` shares so many rules among the labels."""
ROWS_IN_REPR = 20


class Origin(NamedTuple):
    """What the numbers of a search stand for."""

    conditions: Mapping[int, Condition]
    """The condition of each code."""
    consequents: Sequence[tuple[Label, bool]]
    """Each consequent's label, and whether it is negated."""
    totals: HostArray
    """``[consequents, 2]``: the weight of the positives and of the negatives."""
    unit: float
    """A weight of 1, in the user's weights."""
    n_hypotheses: float
    """The number of possible rules, by which each p-value is multiplied."""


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
            return self._rule(*(values[int(index)].tolist() for values in self._mined[:4]))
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
            "covered": [
                in_user_weight(count, origin.unit) for count in (mined.p + mined.n).tolist()
            ],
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
        covered, errors = (
            in_user_weight(count, origin.unit) for count in (p + n, p if against else n)
        )
        return Rule(conditions, label, covered, errors, points=-against)


def _cells(conditions: str, label: Label, against: bool, covered: float, *rest: float) -> list[str]:
    *measures, p = rest
    rule = f"{conditions} => {'NOT ' * against}{spell_label(label)}"
    return [figure(covered), *(f"{measure:.3f}" for measure in measures), f"{p:.2g}", rule]


def mine_rules(
    X: Any,
    y: Any,
    *,
    min_support: float = 0.0,
    min_confidence: float = 0.0,
    max_conditions: int = 2,
    negation: bool = True,
    top: int | Literal["auto"] | None = "auto",
    by: str = "correlation",
    redundant: bool = False,
    min_improvement: float = 0.0,
    label: Label | None = None,
    against: bool | None = None,
    max_candidates: int = 10**8,
    sample_weight: Any = None,
    feature_names: Sequence[str] | None = None,
    **settings: Any,
) -> MinedRules:
    """Every strong rule for or against a label, by an exact search, with the best first.

    ``X``, ``y``, ``sample_weight`` and ``feature_names`` are as in a fit, and ``y`` may be
    multi-label. ``settings`` are parameters of `RuleEstimator`; ``max_bins`` is 16 unless given.

    Parameters
    ----------
    min_support : float
        The least share of all rows that satisfy both sides of a rule.
    min_confidence : float
        The least share of the rows that a rule covers that satisfy its right side.
    max_conditions : int
        The most conditions in a rule, up to 12.
    negation : bool
        Whether rules may use ``NOT term`` and ``!=``.
    top : int, "auto" or None
        How many rules to give, of all labels together. None gives all. "auto" shares 20 out evenly,
        but gives at least one for each label and one against it.
    by : "correlation", "confidence", "lift", "certainty_factor" or "support"
        What ranks the rules.
    redundant : bool
        Whether to keep a rule although a subset of its conditions is at least as confident.
    min_improvement : float
        A rule also counts as redundant unless it is more confident than each subset by over this.
    label : a label or None
        Give only the rules about this one.
    against : bool or None
        Whether there are also rules ``conditions => NOT label``. None follows ``negation``.
    max_candidates : int
        A search is refused if it would count more rules of one length for one label.
    """
    given = {
        "min_support": min_support,
        "min_confidence": min_confidence,
        "max_conditions": max_conditions,
        "negation": negation,
        "top": top,
        "by": by,
        "redundant": redundant,
        "min_improvement": min_improvement,
        "label": label,
        "against": against,
        "max_candidates": max_candidates,
    }
    return Mining.of(given | settings).mine(X, y, sample_weight, feature_names)


@dataclass(kw_only=True, repr=False, eq=False)
class Mining(AssociationRuleClassifier):
    """The settings of `mine_rules`. It checks and encodes as the classifier does."""

    top: int | Literal["auto"] | None
    by: str
    redundant: bool
    min_improvement: float
    label: Label | None
    against: bool | None
    max_candidates: int

    _learns_multi_label = True

    @classmethod
    def of(cls, given: dict[str, Any]) -> Self:
        """Make the settings, with the defaults of `mine_rules` for those that are not given."""
        known = {field.name for field in fields(cls)} - {"max_features"}
        if unknown := sorted(set(given) - known):
            listed = ", ".join(sorted(known))
            raise InputError(f"mining has no parameter {unknown[0]!r}; it has {listed}")
        defaults = (mine_rules.__kwdefaults__ or {}).items()
        return cls(**{name: value for name, value in defaults if name in known} | given)

    def check_parameters(self) -> None:
        if self.top != "auto":
            check_count("top", self.top, optional=True)
        check_choice("by", self.by, MEASURES)
        check_flag("redundant", self.redundant)
        check_number("min_improvement", self.min_improvement, 0, 1)
        if self.redundant and self.min_improvement:
            raise InputError("min_improvement drops redundant rules, so it needs redundant=False")
        if not isinstance(self.label, Label | np.generic | None):
            raise InputError(f"label must be one label, or None, not {self.label!r}")
        if self.against is not None:
            check_flag("against", self.against)
        check_count("max_candidates", self.max_candidates)
        super().check_parameters()

    def mine(self, X: Any, y: Any, sample_weight: Any, feature_names: Any) -> MinedRules:
        prepared = self._prepared(X, y, sample_weight, feature_names)
        with prepared as (encoded, targets, weights, engine):
            classes, sides = targets.classes.tolist(), self._sides(targets)
            consequents, codes = _consequents(engine, sides), offered_codes(engine, self.negation)
            search, query = mine_each if self.top == "auto" else mine, self._query(len(sides))
            mined = run(engine, search(engine, consequents, codes, query, Progress(len(sides))))
            used = np.flatnonzero(np.bincount(mined.codes[mined.codes != PADDING])).tolist()
            conditions = {code: encoded.condition(ItemCondition.from_code(code)) for code in used}
        self._remember_columns(encoded)
        if not len(mined.p):
            warn_of_no_rules("none passes the thresholds and beats the label's own share", encoded)
        else:
            warn_of_ignored(encoded)
        n_sets = sum(math.comb(len(codes), 1 + k) for k in range(self.max_conditions))
        named = [(classes[k], negated) for k, negated in sides]
        totals = np.array([consequent[2:] for consequent in consequents])
        return MinedRules(
            mined, Origin(conditions, named, totals, weights.scale, float(len(sides) * n_sets))
        )

    def _query(self, n_sides: int) -> Query:
        top = max(1, SHORT_LIST // n_sides) if self.top == "auto" else self.top
        thresholds = (self.min_support, self.min_confidence, self.min_improvement)
        options = (bool(self.redundant), self.max_candidates)
        return Query(MEASURES[self.by], top, int(self.max_conditions), *thresholds, *options)

    def _sides(self, targets: Targets) -> list[tuple[int, bool]]:
        """List the right sides of the rules, each a class's number and whether it is negated."""
        classes = targets.classes.tolist()
        numbers = range(len(classes)) if self.label is None else [_number_of(self.label, classes)]
        against = self.negation if self.against is None else self.against
        if targets.form == "single" and len(numbers) == 2:
            # A rule against one of two classes already appears as a rule for the other.
            against = False
        signs = (False, True) if against else (False,)
        return [(number, negated) for number in numbers for negated in signs]


def _consequents(engine: Engine, sides: Sequence[tuple[int, bool]]) -> list[Consequent]:
    rows = [~engine.classes[k] if negated else engine.classes[k] for k, negated in sides]
    (total,), *weights = engine.answer([Weigh([engine.all_rows, *rows], [engine.all_rows])])[0]
    return [Consequent(side, ~side, p, total - p) for side, (p,) in zip(rows, weights, strict=True)]


def _number_of(label: Label, classes: list[Label]) -> int:
    """Find a label's class. On the command line a label is text, whatever its type in the data."""
    for known in (classes, list[Label](map(str, classes))):
        if label in known:
            return known.index(label)
    names = ", ".join(map(spell_label, classes[:20])) + ", ..." * (len(classes) > 20)
    raise InputError(f"there is no label {label!r}; the labels are {names}")
