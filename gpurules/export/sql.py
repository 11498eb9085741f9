"""A rule set as one SQL expression over the columns."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from gpurules.errors import InputError
from gpurules.export import scores
from gpurules.export.plan import ALWAYS, All, Either, Formula, Plan, conditions_in, either
from gpurules.export.sql_cells import read_columns, stray_cells
from gpurules.export.sql_dialects import DIALECTS
from gpurules.export.sql_syntax import Dialect, chained, first_case, grouped
from gpurules.export.text import key
from gpurules.prediction.attribution import most_reasons
from gpurules.prediction.points import Scaling, chosen_label, has_two_sides, offset_for, points_for
from gpurules.rules.amounts import scaling_of
from gpurules.rules.conditions import Contains, Equality, Missing, OneOf, Presence, Threshold
from gpurules.rules.model import Model
from gpurules.rules.rule import NO_LABEL, Label
from gpurules.rules.spelling import shown

OUTPUTS = ("label", "points", "probability", "reasons", "score")
_MAX_REPEATS = 50
"""A column that is tested more often than this is converted once, in a subquery."""
_MAX_BOUND = 1000
"""The most values in that subquery. PostgreSQL selects at most 1,664, and SQLite 2,000."""


def to_sql(
    model: Model,
    dialect: str,
    text_column: str | None,
    output: str,
    label: Label | None,
    n_reasons: int,
    typed: bool,
    scaled: Mapping[str, float | None],
) -> str:
    """``scaled`` has the ``base``, ``odds`` and ``pdo`` of a score, or None for the defaults."""
    if dialect not in DIALECTS:
        raise InputError(f"dialect must be one of {', '.join(DIALECTS)}, not {dialect!r}.")
    if output not in OUTPUTS:
        raise InputError(f"the output must be one of {', '.join(OUTPUTS)}, not {output!r}.")
    if output == "label" and label is not None:
        raise InputError("a label can be named only for points, probability, reasons or a score.")
    asked = [name for name, value in scaled.items() if value is not None]
    if asked and output not in ("points", "score"):
        raise InputError(f"{asked[0]} scales points, so the output must be score, not {output}.")
    if output not in ("label", "reasons"):
        model.require_classes("points, probabilities or scaled scores")
    sql = DIALECTS[dialect]
    writer = _Writer(Plan(model, sql.title, text_column, typed=typed), sql)
    if output == "label":
        return writer.whole(writer.decision())
    score = _Score(writer, model, chosen_label(model, label))
    if output == "reasons":
        return writer.whole(score.reasons(n_reasons))
    if output == "score" or asked:
        return writer.whole(score.scaled(Scaling.score(model, label, **scaled)))
    return writer.whole(score.points() if output == "points" else score.probability())


class _Writer:
    """Writes the conditions and the decision. What several need is computed in a subquery."""

    def __init__(self, plan: Plan, sql: Dialect) -> None:
        self.plan, self.sql = plan, sql
        self.columns = read_columns(plan, sql)
        self.alias = plan.fresh_name("input")
        self.bound: dict[str, str] = {}
        self.words = {
            name: self.bind(sql.tokenised(name, plan.tokeniser.for_words(), terms))
            for name, terms in plan.terms.items()
        }
        self.texts = {
            name: self.bind(sql.folded(name, plan.tokeniser.for_substrings(), substrings))
            for name, substrings in plan.substrings.items()
        }
        tested = Counter(c.subject for step in plan.steps for c in conditions_in(step.when))
        for name, count in tested.most_common(_MAX_BOUND):
            column = self.columns[name]
            if column != sql.name(name) and (count > _MAX_REPEATS or "\n" in column):
                self.columns[name] = self.bind(column, name)
        known_as: dict[bytes, str] = {}
        for name in plan.columns:
            if (other := known_as.setdefault(sql.identity(name), name)) != name:
                plan.refuse(f"it takes {shown(other)} and {shown(name)} for the same column")

    def bind(self, expression: str, column: str = "") -> str:
        """Have an expression computed once a row, and return the name that stands for it."""
        words = re.findall("[a-z0-9]+", column[:40].lower())
        name = "_".join([self.alias, str(len(self.bound) + 1), *words])
        self.bound[name] = expression
        return name

    def whole(self, expression: str) -> str:
        """The expression, after the check for stray cells and with the values that it needs."""
        expression = self.given(self.bound, self.alias, expression)
        if strays := list(stray_cells(self.plan, self.sql)):
            # Each case raises an error, so the check is either that or 0.
            return f"CASE WHEN {first_case(strays, '0')} = 0\nTHEN {expression} END"
        return expression

    def given(self, values: dict[str, str], alias: str, expression: str) -> str:
        """The expression, in which the names of ``values`` stand for them."""
        if not values:
            return expression
        bound = ",\n  ".join(f"{value} AS {name}" for name, value in values.items())
        return f"(SELECT {expression}\nFROM (SELECT\n  {bound}{self.sql.fence}) AS {alias})"

    def decision(self) -> str:
        plan, sql = self.plan, self.sql
        if plan.scale is not None:
            return self.amount(plan.scale)
        if not plan.single_label:
            return sql.label_list({label: self.has_label(label) for label in plan.classes})
        if plan.policy.votes:
            return self.winner() if plan.abstain is None else self.sure_winner(plan.abstain)
        cases = ((step.when, sql.label(step.label)) for step in plan.steps)
        return self.first_of(cases, sql.label(plan.default))

    def amount(self, scale: float) -> str:
        """A regression model's prediction: the exact total of its points, times the scale."""
        total = f"CAST({self.total(NO_LABEL)} AS double precision)"
        operator, operand = scaling_of(scale)
        return total if scale == 1 else f"({total} {operator} {self.sql.number(operand)})"

    def first_of(self, cases: Iterable[tuple[Formula, str]], otherwise: str) -> str:
        """The value that goes with the first formula to hold."""
        lines = [f"  WHEN {self.holds(when)} THEN {value}\n" for when, value in cases]
        return f"CASE\n{''.join(lines)}  ELSE {otherwise}\nEND" if lines else otherwise

    def has_label(self, label: Label) -> str:
        if self.plan.policy.votes:
            return f"{self.total(label)} > 0"
        return self.holds(either(step.when for step in self.plan.steps_of[label]))

    def winner(self) -> str:
        return self.of_winner(self.lifted_totals(), self.plan.classes)

    def sure_winner(self, abstain: Label) -> str:
        """The winner if it leads every other class by enough points, and else ``abstain``."""
        plan, sql, alias = self.plan, self.sql, self.alias
        if len(plan.classes) > _MAX_BOUND:
            plan.refuse(f"a vote that abstains can have at most {_MAX_BOUND:,} classes")
        totals = {f"{alias}_total_{n}": total for n, total in enumerate(self.lifted_totals(), 1)}
        names, bar = list(totals), f"{alias}_bar"
        lead = self.of_winner(names, list(plan.leads.values()))
        near = sql.sum([f"CASE WHEN {name} > {bar} THEN 1 ELSE 0 END" for name in names])
        winner = self.of_winner(names, plan.classes)
        answer = f"CASE WHEN {near} > 1 THEN {sql.label(abstain)}\nELSE {winner} END"
        answer = self.given({bar: f"{self.greatest(names)} - {lead}"}, f"{alias}_best", answer)
        return self.given(totals, f"{alias}_totals", answer)

    def of_winner(self, totals: Sequence[str], by_class: Sequence[Label]) -> str:
        """The entry of ``by_class`` for the class with the highest total.

        Each total is multiplied by the number of classes, and its class's rank is added. The
        remainder of the maximum then names the winner, so no total is written twice. A tie goes to
        the earlier class.
        """
        n_classes = len(totals)
        keys = [f"{total} * {n_classes} + {n_classes - n}" for n, total in enumerate(totals, 1)]
        return self.sql.pick(self.sql.remainder(self.greatest(keys), n_classes), by_class[::-1])

    def greatest(self, numbers: Sequence[str]) -> str:
        return grouped(
            numbers, lambda group: f"{self.sql.greatest}(\n  " + ",\n  ".join(group) + ")"
        )

    def lifted_totals(self) -> list[str]:
        plan, n_classes = self.plan, len(self.plan.classes)
        # The remainder of a negative number is negative, so all totals are raised to 0 or more.
        lift = max(-min(map(plan.least_total, plan.classes)), 0)
        if (lift + max(map(self.reach, plan.classes)) + 1) * n_classes >= 2**63:
            plan.refuse("its points and classes together do not fit a 64-bit integer")
        return [f"CAST({self.total(label, lift)} AS BIGINT)" for label in plan.classes]

    def reach(self, label: Label) -> int:
        """An upper bound on the size of the label's total."""
        return abs(self.plan.start[label]) + sum(abs(s.points) for s in self.plan.steps_of[label])

    def total(self, label: Label, lift: int = 0) -> str:
        steps = [(step.when, step.points) for step in self.plan.steps_of[label]]
        return self.sum(self.plan.start[label] + lift, steps)

    def sum(self, start: int, steps: list[tuple[Formula, int]]) -> str:
        """The start plus the points of each formula that holds."""
        reach = abs(start) + sum(abs(points) for _, points in steps)
        number = "{}" if reach < 2**31 else "CAST({} AS BIGINT)"
        parts = [number.format(start)] + [
            f"CASE WHEN {self.holds(when)} THEN {number.format(points)} ELSE 0 END"
            for when, points in steps
        ]
        return self.sql.sum(parts)

    def holds(self, formula: Formula) -> str:
        """The SQL test for a formula."""
        sql = self.sql
        match formula:
            case All():
                return chained(list(map(self.holds, formula.parts)) or [sql.true], " AND ")
            case Either():
                return chained(list(map(self.holds, formula.parts)) or [sql.false], "\n    OR ")
            case Presence():
                document = self.words[formula.subject]
                return sql.has_term(
                    document, key(self.plan.tokeniser, formula.feature), formula.negated
                )
            case Contains():
                document = self.texts[formula.subject]
                return sql.has_substring(document, formula.feature, formula.negated)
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
        return f"{self.columns[formula.feature]} {operator} {sql.operand(formula.value)}"


class _Score:
    """Writes the points, probability, score and reasons of one label."""

    def __init__(self, writer: _Writer, model: Model, label: Label) -> None:
        self.writer, self.sql, self.model, self.label = writer, writer.sql, model, label
        self.whens = [*(step.when for step in writer.plan.steps), ALWAYS]

    def points(self, less: int = 0) -> str:
        start, of_rule = points_for(self.model, self.label)
        total = self.writer.sum(start - less, [(self.whens[i], n) for i, n in of_rule.items()])
        return f"CAST({total} AS BIGINT)"

    def probability(self) -> str:
        model, label, number = self.model, self.label, self.sql.number
        if model.policy.votes:
            return self.from_points()
        if model.policy.is_ordered:
            *by_rule, otherwise = (
                high.get(label, low) for low, high in scores.distributions(model)
            )
            of_rule = dict(enumerate(by_rule))
        else:
            of_rule, otherwise = scores.confidences(model)[label]
        cases = ((self.whens[index], number(p)) for index, p in of_rule.items())
        return self.writer.first_of(cases, number(otherwise))

    def from_points(self) -> str:
        """The softmax of a vote: one over the sum of 1 and each rival's odds against the label."""
        writer, sql, model = self.writer, self.sql, self.model
        alias, bound = f"{writer.alias}_label", {}
        points = self.points(less=offset_for(model, self.label))
        if has_two_sides(model):
            leads = [f"-{points}"]
        elif model.label_form != "single":
            leads = [f"{sql.number(0.5)} - {points}"]
        else:
            bound = {f"{alias}_points": points}
            rivals = (k for k in model.classes if k != self.label)
            leads = [f"{writer.total(k, -model.offset_of(k))} - {alias}_points" for k in rivals]
        one, scale, far = map(sql.number, (1.0, float(model.scale), scores.MAX_EXPONENT))
        odds = [f"exp({sql.greatest}(-{far}, {sql.least}({far}, {scale} * ({x}))))" for x in leads]
        return writer.given(bound, alias, f"({one} / {sql.sum([one, *odds])})")

    def scaled(self, scaling: Scaling) -> str:
        """The scaled score. It is added up in integers, so it equals that of the scorecard."""
        digits = f"({scaling.start} + {self.points()} * ({scaling.factor}))"
        return (
            f"({digits} / {self.sql.number(10.0**scaling.decimals)})"
            if scaling.decimals
            else digits
        )

    def reasons(self, most: int) -> str:
        writer, string = self.writer, self.sql.string
        (reasons,) = scores.reasons(writer.plan, self.model, [self.label]).values()
        ranked = [
            (
                writer.sum(start, steps),
                writer.first_of([(when, string(code)) for when, code in codes], string(otherwise)),
            )
            for start, steps, (*codes, (_, otherwise)) in reasons
        ]
        return self.sql.strongest(ranked or [("0", "''")], most_reasons(self.model, most))
