"""A rule set as one SQL expression over the columns."""

from collections import Counter

from gpurules.errors import InputError
from gpurules.export.formula import All, Either, Formula, conditions_in, either
from gpurules.export.plan import Plan
from gpurules.export.sql_dialects import DIALECTS
from gpurules.export.sql_syntax import Dialect, chained, grouped
from gpurules.export.sql_text import folded, substring_test, term_test, tokenised
from gpurules.rules.conditions import (
    Contains,
    Equality,
    Missing,
    OneOf,
    Presence,
    Threshold,
)
from gpurules.rules.model import Model
from gpurules.rules.rule import Label
from gpurules.rules.spelling import shown

_MAX_REPEATS = 50
"""A column that is tested more often is converted once."""
_MAX_BOUND = 1000
"""PostgreSQL selects at most 1,664 columns, and SQLite 2,000."""


def to_sql(model: Model, dialect: str, text_column: str | None = None) -> str:
    if dialect not in DIALECTS:
        raise InputError(f"dialect must be one of {', '.join(DIALECTS)}, not {dialect!r}.")
    sql = DIALECTS[dialect]
    return _Writer(Plan(model, sql.title, text_column), sql).expression()


class _Writer:
    def __init__(self, plan: Plan, sql: Dialect) -> None:
        self.plan, self.sql = plan, sql
        self.columns = {name: sql.column(name, kind) for name, kind in plan.columns.items()}
        self.alias = plan.fresh_name("input")
        self.bound: dict[str, str] = {}
        self.words = {
            name: self.bind(tokenised(sql, name, plan.tokeniser.for_words(), terms))
            for name, terms in plan.terms.items()
        }
        self.texts = {
            name: self.bind(folded(sql, name, plan.tokeniser.for_substrings(), substrings))
            for name, substrings in plan.substrings.items()
        }
        tested = Counter(c.subject for step in plan.steps for c in conditions_in(step.when))
        for name, count in tested.most_common(_MAX_BOUND):
            if count > _MAX_REPEATS and plan.columns[name] not in ("category", "text"):
                self.columns[name] = self.bind(self.columns[name])
        known_as: dict[bytes, str] = {}
        for name in plan.columns:
            if (other := known_as.setdefault(sql.identity(name), name)) != name:
                plan.refuse(f"it takes {shown(other)} and {shown(name)} for the same column")

    def bind(self, expression: str) -> str:
        """A name for something that is worked out once a row."""
        name = f"{self.alias}_{len(self.bound) + 1}"
        self.bound[name] = expression
        return name

    def expression(self) -> str:
        plan, sql = self.plan, self.sql
        if not plan.single_label:
            decision = sql.label_list({label: self.has_label(label) for label in plan.classes})
        else:
            decision = self.first_match() if plan.decision == "first" else self.winner()
        if not self.bound:
            return decision
        bound = ",\n  ".join(f"{value} AS {name}" for name, value in self.bound.items())
        return f"(SELECT {decision}\nFROM (SELECT\n  {bound}{sql.fence}) AS {self.alias})"

    def first_match(self) -> str:
        label = self.sql.label
        cases = [f"  WHEN {self.holds(s.when)} THEN {label(s.label)}\n" for s in self.plan.steps]
        default = label(self.plan.default)
        return f"CASE\n{''.join(cases)}  ELSE {default}\nEND" if cases else default

    def has_label(self, label: Label) -> str:
        if self.plan.decision == "vote":
            return f"{self.total(label)} > 0"
        return self.holds(either(step.when for step in self.plan.steps_of[label]))

    def winner(self) -> str:
        """Each total is written once, with its label as a remainder, which also breaks ties."""
        plan, sql = self.plan, self.sql
        n_classes = len(plan.classes)
        ranks = {label: n_classes - 1 - place for place, label in enumerate(plan.classes)}
        # The remainder of a negative number is negative, so the totals are lifted.
        lift = max(-min(self.least(label) for label in plan.classes), 0)
        if (lift + max(map(self.reach, plan.classes)) + 1) * n_classes >= 2**63:
            plan.refuse("its points and classes together do not fit a 64-bit integer")
        keys = [
            f"CAST({self.total(label, lift)} AS BIGINT) * {n_classes} + {rank}"
            for label, rank in ranks.items()
        ]
        best = grouped(keys, lambda group: f"{sql.greatest}(\n  " + ",\n  ".join(group) + ")")
        return sql.pick(f"({best}) % {n_classes}", plan.classes[::-1])

    def least(self, label: Label) -> int:
        return self.plan.start[label] + sum(min(s.points, 0) for s in self.plan.steps_of[label])

    def reach(self, label: Label) -> int:
        return abs(self.plan.start[label]) + sum(abs(s.points) for s in self.plan.steps_of[label])

    def total(self, label: Label, lift: int = 0) -> str:
        number = "{}" if lift + self.reach(label) < 2**31 else "CAST({} AS BIGINT)"
        parts = [number.format(self.plan.start[label] + lift)] + [
            f"CASE WHEN {self.holds(step.when)} THEN {number.format(step.points)} ELSE 0 END"
            for step in self.plan.steps_of[label]
        ]
        return self.sql.sum(parts)

    def holds(self, formula: Formula) -> str:
        sql = self.sql
        match formula:
            case All():
                return chained(list(map(self.holds, formula.parts)) or [sql.true], " AND ")
            case Either():
                return chained(list(map(self.holds, formula.parts)) or [sql.false], "\n    OR ")
            case Presence():
                document = self.words[formula.subject]
                return term_test(
                    sql, document, self.plan.tokeniser, formula.feature, formula.negated
                )
            case Contains():
                document = self.texts[formula.subject]
                return substring_test(sql, document, formula.feature, formula.negated)
            case Missing():
                return f"{self.columns[formula.feature]} IS NULL"
            case OneOf():
                listed = ", ".join(map(sql.string, formula.value))
                return f"{self.columns[formula.feature]} {formula.op.upper()} ({listed})"
            case Equality():
                operator = "<>" if formula.negated else "="
            case Threshold():
                operator = formula.op
            case _:
                raise self.plan.unknown_kind(formula)
        operand = sql.operand(formula.value, self.plan.columns[formula.feature])
        return f"{self.columns[formula.feature]} {operator} {operand}"
