"""A rule set as a PMML 4.4 document.

The document is a chain of models. Plain rules are a RuleSetModel, and a vote is a Scorecard for
each label. A regression model has one Scorecard. The last model of the chain makes the decision,
and has all the output fields.
"""

from collections.abc import Mapping, Sequence
from xml.etree.ElementTree import Element

from gpurules.encoding.strings.forms import DOTTED
from gpurules.export import pmml_syntax as pmml
from gpurules.export import rewriting, scores
from gpurules.export.plan import ALWAYS, All, Formula, Plan
from gpurules.export.pmml_reading import transformations
from gpurules.export.pmml_syntax import apply, field, mining_schema, node, output_field
from gpurules.prediction.attribution import rule_codes
from gpurules.prediction.points import chosen_label, has_two_sides, positive_label
from gpurules.rules.amounts import scaling_of
from gpurules.rules.conditions import Equality, Threshold
from gpurules.rules.limits import MAX_POINTS
from gpurules.rules.model import Model
from gpurules.rules.rule import NO_LABEL, Label

_LABEL_TYPES = {str: "string", bool: "boolean", int: "integer", float: "double"}


def to_pmml(rules: Model, label: Label | None, n_reasons: int, typed: bool) -> str:
    plan = Plan(rules, "PMML", typed=typed)
    if plan.terms or plan.substrings:
        plan.refuse(
            "the rules test words or substrings, and it cannot normalise Unicode as the tokeniser "
            "does. Fit on a matrix of terms, or export to another form"
        )
    if "" in plan.columns:
        plan.refuse("a field needs a name")
    # An evaluator prints the number 1.234 as the same string that means 1234 in a dotted column.
    plan.require_typed(lambda form: form != DOTTED and rewriting.can_read(form))
    fields = [
        pmml.data_field(name, kind if pmml.value_field(plan, name) == name else "category")
        for name, kind in plan.columns.items()
    ]
    explained = positive_label(rules) if label is None else chosen_label(rules, label)
    writer = _Writer(plan, rules, explained if rules.classes else NO_LABEL, n_reasons)
    if not rules.policy.adds_points:
        fields.append(pmml.data_field(writer.rule_number, "category"))
    if plan.single_label:
        fields.append(writer.target_field())
        deciders = {"first": writer.first_match, "vote": writer.winner, "sum": writer.amount}
        model = deciders[plan.policy.name]()
    else:
        model = writer.each_label()
    # The standard allows no empty MiningSchema, though a model may test no column.
    if empty := [schema for schema in model.iter("MiningSchema") if len(schema) == 0]:
        unused = writer.name("unused", "field")
        fields.append(pmml.data_field(unused, "number"))
        for schema in empty:
            schema.append(node("MiningField", name=unused, usageType="supplementary"))
    return pmml.document(node("DataDictionary", *fields), *transformations(plan), model)


class _Writer:
    """Builds the chain. Only its last model gives results, so the others pass theirs on to it."""

    def __init__(self, plan: Plan, model: Model, explained: Label | None, n_reasons: int) -> None:
        self.plan, self.model, self.explained, self.n_reasons = plan, model, explained, n_reasons
        target = model.target or "prediction"
        self.target = plan.fresh_name(target) if target in plan.columns else target
        self.rule_number = self.name("number", "rule")
        """The target of a model that finds a rule. Without it, pypmml uses the labels' type."""
        self.models: list[Element] = []
        self.passed_on: list[str] = []
        self.outputs: list[Element] = []

    def name(self, stem: str, of: object) -> str:
        """The name ``stem(of)`` for a new field, changed if a column or the target has it."""
        name = f"{self.plan.fresh_name(f'{stem}(')}{of})"
        return f"_{name}" if name == self.target else name

    def give(self, stem: str, of: object, formula: Element, kind: str = "number") -> None:
        """Add the output field ``stem(of)``."""
        self.outputs.append(output_field(self.name(stem, of), kind, formula))

    def target_field(self) -> Element:
        """The target's field. This also adds an output field, since pypmml gives no others."""
        plan, kind = self.plan, {"optype": "continuous", "dataType": "double"}
        if any(type(label) is int and abs(label) >= 2**31 for label in plan.answers):
            plan.refuse("evaluators hold an integer label in 32 bits, and these are larger")
        if plan.classes:
            kind = {"optype": "categorical", "dataType": _LABEL_TYPES[type(plan.classes[0])]}
        name = plan.fresh_name(f"predicted_{self.target}")
        self.outputs.append(node("OutputField", name=name, feature="predictedValue", **kind))
        values = (node("Value", value=label) for label in plan.answers)
        return node("DataField", *values, name=self.target, **kind)

    def amount(self) -> Element:
        """The chain for regression, which adds whole points exactly and then scales the sum."""
        total, amount = field(self.total(NO_LABEL)), self.name("amount", "total")
        operator, operand = scaling_of(self.model.scale)
        scaled = apply(operator, total, operand)
        self.give_reasons()
        head = (
            mining_schema(self.passed_on, self.target),
            node("Output", *self.outputs),
            node("LocalTransformations", pmml.derived_field(amount, scaled)),
        )
        models = [*self.models, pmml.identity(amount, *head)]
        return pmml.chain(models, mining_schema(self.plan.columns, self.target))

    def first_match(self) -> Element:
        """The chain for a decision list. One model finds the rule, and the next its label."""
        plan, least = self.plan, self.name("least", "probability")
        table = dict(enumerate(scores.distributions(self.model), 1))
        columns: dict[str, Mapping[int, float | str]] = {
            least: {number: low for number, (low, _) in table.items()},
            self.name("code", 1): dict(enumerate(rule_codes(self.model), 1)),
        }
        for label in plan.classes:
            terms = [field(least)]
            if more := {n: high[label] - low for n, (low, high) in table.items() if label in high}:
                columns[self.name("more", label)] = more
                terms.append(field(self.name("more", label)))
            # A sum skips a missing term. pypmml would ignore the default value of a table.
            self.give("probability", label, apply("sum", *terms))
        self.give("reason", 1, field(self.name("code", 1)), "category")
        rule = self.first_rule(1, [step.when for step in plan.steps], columns)
        rules = [(Equality.of(rule, str(n)), step.label) for n, step in enumerate(plan.steps, 1)]
        head = mining_schema(self.passed_on, self.target), node("Output", *self.outputs)
        last = pmml.rule_model(plan, rules, plan.default, *head)
        return pmml.chain([*self.models, last], mining_schema(plan.columns, self.target))

    def first_rule(
        self, of: object, whens: Sequence[Formula], columns: Mapping[str, Mapping[int, float | str]]
    ) -> str:
        """Add a model that finds the number of the first rule to hold, and its row of a table.

        The number is the rule's score, because pypmml does not report a rule's id.
        """
        rule = self.name("rule", of)
        outputs = [output_field(rule, "category")]
        for name, column in columns.items():
            kind = "category" if isinstance(next(iter(column.values())), str) else "number"
            outputs.append(output_field(name, kind, pmml.looked_up(rule, column, kind)))
        head = mining_schema(pmml.columns_in(whens), self.rule_number), node("Output", *outputs)
        rules = [(when, number) for number, when in enumerate(whens, 1)]
        self.add(pmml.rule_model(self.plan, rules, len(rules) + 1, *head), [rule, *columns])
        return rule

    def winner(self) -> Element:
        """The chain for a vote. Each label has a scorecard, and the last model compares them."""
        plan = self.plan
        totals = {label: self.total(label) for label in plan.classes}
        behind, odds = ({k: self.name(stem, k) for k in totals} for stem in ("behind", "odds"))
        best, all_odds = self.name("max", "total"), self.name("sum", "odds")
        likeliest = self.name("max", "score")

        def score(label: Label) -> Element:
            return apply("-", field(totals[label]), float(self.model.offset_of(label)))

        derived = {best: apply("max", *map(field, totals.values()))}
        derived[likeliest] = apply("max", *map(score, totals))
        for label, total in totals.items():
            derived[behind[label]] = apply("-", field(best), field(total))
            lead = apply("-", score(label), field(likeliest))
            derived[odds[label]] = apply("exp", apply("*", lead, float(self.model.scale)))
        derived[all_odds] = apply("sum", *map(field, odds.values()))
        for label, other in zip(totals, reversed(totals.values()), strict=True):
            self.give("probability", label, apply("/", field(odds[label]), field(all_odds)))
            points = field(totals[label])
            lead = apply("-", points, field(other)) if has_two_sides(self.model) else points
            self.give("points", label, lead)
        self.give_reasons()
        rules: list[tuple[Formula, Label]] = []
        lead_of_best = self.name("lead", "best")
        if plan.abstain is not None:
            derived |= self.lead(lead_of_best, list(behind.values()))
        for label, needed in plan.leads.items():
            wins = Equality.of(behind[label], 0.0)
            if plan.abstain is not None and needed:
                is_short = Threshold.of(lead_of_best, needed - 1.0)
                rules.append((All((wins, is_short)), plan.abstain))
            rules.append((wins, label))
        head = (
            mining_schema(self.passed_on, self.target),
            node("Output", *self.outputs),
            node("LocalTransformations", *map(pmml.derived_field, derived, derived.values())),
        )
        last = pmml.rule_model(plan, rules, plan.default, *head)
        return pmml.chain([*self.models, last], mining_schema(plan.columns, self.target))

    def lead(self, name: str, behind: Sequence[str]) -> dict[str, Element]:
        """The fields that find how far the runner-up is behind, the last of which is ``name``."""

        def if_best(gap: str, then: float, otherwise: Element | float) -> Element:
            return apply("if", apply("equal", field(gap), 0.0), then, otherwise)

        n_best = self.name("count", "best")
        nearest = apply("min", *(if_best(gap, float(MAX_POINTS), field(gap)) for gap in behind))
        return {
            n_best: apply("sum", *(if_best(gap, 1.0, 0.0) for gap in behind)),
            name: apply("if", apply("equal", field(n_best), 1.0), nearest, 0.0),
        }

    def each_label(self) -> Element:
        """The chain for several labels a row, in which each label has a boolean output."""
        plan = self.plan
        confidences = scores.confidences(self.model) if plan.policy.denies_by_default else {}
        for label in plan.classes:
            if plan.policy.denies_by_default:
                self.best_rule(label, *confidences[label])
            else:
                self.above_zero(label)
        self.give_reasons()
        head = mining_schema(self.passed_on), node("Output", *self.outputs)
        models = [*self.models, pmml.rule_model(plan, [], False, *head)]
        return pmml.chain(models, mining_schema(plan.columns))

    def best_rule(self, label: Label, confidences: dict[int, float], otherwise: float) -> None:
        """Add the outputs of a label that any matching rule gives. The surest rules are first."""
        best, whens = self.name("best", label), [self.plan.steps[i].when for i in confidences]
        probabilities = dict(enumerate([*confidences.values(), otherwise], 1))
        rule = self.first_rule(label, whens, {best: probabilities})
        self.give("probability", label, field(best))
        self.give("label", label, apply("notEqual", field(rule), str(len(whens) + 1)), "boolean")

    def above_zero(self, label: Label) -> None:
        """Add the outputs of a label that a row gets if its total is above 0."""
        total = self.total(label)
        self.give("label", label, apply("greaterThan", field(total), 0.0), "boolean")
        even = self.model.offset_of(label) + 0.5
        against = apply("*", apply("-", even, field(total)), self.model.scale)
        odds = apply("exp", apply("min", against, scores.MAX_EXPONENT))
        self.give("probability", label, apply("/", 1.0, apply("+", 1.0, odds)))
        self.give("points", label, field(total))

    def total(self, label: Label) -> str:
        steps = [(step.when, step.points) for step in self.plan.steps_of[label]]
        return self.sum(self.name("total", label), self.plan.start[label], steps)

    def sum(self, name: str, start: int, steps: Sequence[tuple[Formula, int]]) -> str:
        """Add a scorecard that gives the field ``name``."""
        rows = (pmml.characteristic(self.plan, when, n, 0) for when, n in [(ALWAYS, start), *steps])
        inputs, output = pmml.columns_in(when for when, _ in steps), output_field(name, "number")
        self.add(pmml.scorecard(inputs, [output], rows, useReasonCodes=False), [name])
        return name

    def give_reasons(self) -> None:
        """Add a scorecard for the weight of each possible reason, and one that ranks them."""
        if self.explained is None:
            return
        plan, passed_on = self.plan, list(self.passed_on)
        (reasons,) = scores.reasons(plan, self.model, [self.explained]).values()
        rows = [pmml.characteristic(plan, ALWAYS, -1, -1, reasonCode="none")] * (not reasons)
        inputs = pmml.columns_in(when for reason in reasons for when, _ in reason.codes)
        for number, (start, steps, codes) in enumerate(reasons, 1):
            inputs.append(self.sum(self.name("weight", number), start, steps))
            rows.append(pmml.coded_characteristic(plan, inputs[-1], codes))
        self.passed_on = passed_on  # The last model has no use for the weights.
        names = {rank: self.name("code", rank) for rank in range(1, self.n_reasons + 1)}
        outputs = [
            output_field(n, "category", feature="reasonCode", rank=r) for r, n in names.items()
        ]
        ranking = {"reasonCodeAlgorithm": "pointsAbove", "baselineScore": "0"}
        self.add(pmml.scorecard(inputs, outputs, rows, **ranking), [*names.values()])
        for rank, name in names.items():
            code = field(name)
            if rank > 1:  # pypmml repeats the last code when it has too few.
                is_new = apply("notEqual", code, field(names[rank - 1]))
                is_new.set("mapMissingTo", "false")
                code = apply("if", is_new, code)
            self.give("reason", rank, code, "category")

    def add(self, model: Element, results: Sequence[str]) -> None:
        self.models.append(model)
        self.passed_on += results
