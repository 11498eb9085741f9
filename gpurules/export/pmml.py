"""A rule set as a PMML 4.4 document.

Plain rules are a RuleSetModel. A vote is a chain: a Scorecard for each label, then the decision.
Multi-label rules are a chain with a boolean output field for each label.
"""

import datetime
import re
from collections.abc import Iterable, Sequence
from xml.etree.ElementTree import Element, indent, tostring

from gpurules.export.formula import ALWAYS, All, Either, Formula, conditions_in
from gpurules.export.plan import Plan, refuse
from gpurules.rules.conditions import (
    Equality,
    Missing,
    OneOf,
    Scalar,
    Threshold,
)
from gpurules.rules.model import Model
from gpurules.rules.rule import Label
from gpurules.rules.spelling import shown

_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_TYPES = {
    "flag": ("continuous", "double"),
    "number": ("continuous", "double"),
    "date": ("continuous", "dateTime"),
    "boolean": ("categorical", "boolean"),
    "category": ("categorical", "string"),
    "text": ("categorical", "string"),
}
_LABEL_TYPES = {str: "string", bool: "boolean", int: "integer", float: "double"}


def to_pmml(rules: Model) -> str:
    plan = Plan(rules, "PMML")
    if plan.terms or plan.substrings:
        plan.refuse(
            "the rules test words or substrings, and it cannot normalise Unicode as the tokeniser "
            "does. Fit on a matrix of terms, or export to another form"
        )
    if "" in plan.columns:
        plan.refuse("a field needs a name")
    fields = [_data_field(name, kind) for name, kind in plan.columns.items()]
    if plan.single_label:
        if any(type(label) is int and abs(label) >= 2**31 for label in plan.classes):
            plan.refuse("evaluators hold an integer label in 32 bits, and these are larger")
        target = rules.target or "prediction"
        target = plan.fresh_name(target) if target in plan.columns else target
        values = [_node("Value", value=label) for label in plan.classes]
        kind = _LABEL_TYPES[type(plan.classes[0])]
        fields.append(_node("DataField", *values, name=target, optype="categorical", dataType=kind))
        model = _first_match(plan, target) if plan.decision == "first" else _winner(plan, target)
    else:
        model = _each_label(plan)
    header = _node("Header", _node("Application", name="gpurules"))
    parts = (header, _node("DataDictionary", *fields), model)
    root = _node("PMML", *parts, xmlns="http://www.dmg.org/PMML-4_4", version="4.4")
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _first_match(plan: Plan, target: str) -> Element:
    rules = [(step.when, step.label) for step in plan.steps]
    return _rule_model(plan, rules, plan.default, _schema(plan.columns, target))


def _winner(plan: Plan, target: str) -> Element:
    stem = plan.fresh_name(f"{target} ")
    totals = {label: f"{stem}points({label})" for label in plan.classes}
    behind = {label: f"{stem}behind({label})" for label in plan.classes}
    best = f"{stem}most points"
    derived = [_derived(best, "max", totals.values())]
    derived += [_derived(behind[label], "-", [best, totals[label]]) for label in plan.classes]
    rules = [(Equality.of(behind[label], 0.0), label) for label in plan.classes]
    head = (_schema(totals.values(), target), _node("LocalTransformations", *derived))
    models = [_scorecard(plan, label, name) for label, name in totals.items()]
    return _chain(
        [*models, _rule_model(plan, rules, plan.default, *head)], _schema(plan.columns, target)
    )


def _each_label(plan: Plan) -> Element:
    points, has = plan.fresh_name("points("), plan.fresh_name("label(")
    models, outputs = [], []
    for label, steps in plan.steps_of.items():
        rules, inputs = [(step.when, True) for step in steps], _inputs(plan, label)
        if plan.decision == "vote":
            inputs = [f"{points}{label})"]
            models.append(_scorecard(plan, label, inputs[0]))
            rules = [(Threshold.of(inputs[0], 0.0, negated=True), True)]
        models.append(_rule_model(plan, rules, False, _schema(inputs)))
        outputs.append(_output_field(f"{has}{label})", "boolean", segmentId=str(len(models))))
    return _chain(models, _schema(plan.columns), _node("Output", *outputs))


def _rule_model(
    plan: Plan, rules: Sequence[tuple[Formula, Label]], default: Label, *head: Element
) -> Element:
    # The default is a rule too, since `defaultScore` would also need a confidence.
    simple = [
        _node("SimpleRule", _predicate(plan, when), score=label)
        for when, label in [*rules, (ALWAYS, default)]
    ]
    rule_set = _node("RuleSet", _node("RuleSelectionMethod", criterion="firstHit"), *simple)
    return _node("RuleSetModel", *head, rule_set, functionName="classification")


def _scorecard(plan: Plan, label: Label, output: str) -> Element:
    characteristics: list[list[tuple[Formula, int]]] = [[(ALWAYS, plan.start[label])]]
    characteristics += [[(step.when, step.points), (ALWAYS, 0)] for step in plan.steps_of[label]]
    rows = [
        _node(
            "Characteristic",
            *(_node("Attribute", _predicate(plan, w), partialScore=p) for w, p in row),
        )
        for row in characteristics
    ]
    head = (_schema(_inputs(plan, label)), _node("Output", _output_field(output, "number")))
    table = _node("Characteristics", *rows)
    return _node("Scorecard", *head, table, functionName="regression", useReasonCodes=False)


def _chain(models: Sequence[Element], *head: Element) -> Element:
    segments = [_node("Segment", _node("True"), m, id=str(n)) for n, m in enumerate(models, 1)]
    segmentation = _node("Segmentation", *segments, multipleModelMethod="modelChain")
    return _node("MiningModel", *head, segmentation, functionName="classification")


def _inputs(plan: Plan, label: Label) -> list[str]:
    """The columns that the label's rules test."""
    return list(
        dict.fromkeys(c.subject for s in plan.steps_of[label] for c in conditions_in(s.when))
    )


def _schema(inputs: Iterable[str], target: str | None = None) -> Element:
    fields = [_node("MiningField", name=name) for name in inputs]
    fields += [] if target is None else [_node("MiningField", name=target, usageType="target")]
    return _node("MiningSchema", *fields)


def _data_field(name: str, kind: str) -> Element:
    optype, data_type = _TYPES[kind]
    missing = [_node("Value", value="NaN", property="missing")] if data_type == "double" else []
    return _node("DataField", *missing, name=name, optype=optype, dataType=data_type)


def _output_field(name: str, kind: str, **more: str) -> Element:
    optype, data_type = _TYPES[kind]
    settings = {"optype": optype, "dataType": data_type, "feature": "predictedValue", **more}
    return _node("OutputField", name=name, **settings)


def _derived(name: str, function: str, arguments: Iterable[str]) -> Element:
    applied = _node("Apply", *(_node("FieldRef", field=a) for a in arguments), function=function)
    return _node("DerivedField", applied, name=name, optype="continuous", dataType="double")


def _predicate(plan: Plan, formula: Formula) -> Element:
    match formula:
        case All(parts=()) | Either(parts=()):
            return _node("True" if formula == ALWAYS else "False")
        case All() | Either():
            parts = (_predicate(plan, part) for part in formula.parts)
            operator = "and" if isinstance(formula, All) else "or"
            return _node("CompoundPredicate", *parts, booleanOperator=operator)
        case Missing():
            return _node("SimplePredicate", field=formula.feature, operator="isMissing")
        case OneOf():
            return _predicate(plan, plan.spread(formula))
        case Equality():
            operator = "notEqual" if formula.negated else "equal"
        case Threshold():
            operator = "greaterThan" if formula.above else "lessOrEqual"
        case _:
            raise plan.unknown_kind(formula)
    return _node("SimplePredicate", field=formula.feature, operator=operator, value=formula.value)


def _node(tag: str, *children: Element, **attributes: Scalar) -> Element:
    element = Element(tag, {key: _spelled(value) for key, value in attributes.items()})
    element.extend(children)
    return element


def _spelled(value: Scalar) -> str:
    if isinstance(value, datetime.datetime):
        return value.isoformat()
    if not isinstance(value, str):
        return str(value).lower().replace("inf", "INF")
    if _NOT_XML.search(value):
        refuse("PMML", f"XML cannot hold one of the characters in {shown(value)}")
    return value
