"""PMML's elements: fields, expressions, predicates, and the three kinds of model."""

import datetime
import re
from collections.abc import Iterable, Mapping, Sequence
from xml.etree.ElementTree import Element

from gpurules.export.formula import ALWAYS, All, Either, Formula, conditions_in
from gpurules.export.plan import Plan, refuse
from gpurules.rules.conditions import Equality, Missing, OneOf, Scalar, Threshold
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


def node(tag: str, *children: Element, **attributes: Scalar) -> Element:
    element = Element(tag, {key: _spelled(value) for key, value in attributes.items()})
    element.extend(children)
    return element


def data_field(name: str, kind: str) -> Element:
    optype, data_type = _TYPES[kind]
    missing = [node("Value", value="NaN", property="missing")] if data_type == "double" else []
    return node("DataField", *missing, name=name, optype=optype, dataType=data_type)


def output_field(name: str, kind: str, *formula: Element, **more: Scalar) -> Element:
    optype, data_type = _TYPES[kind]
    feature = "transformedValue" if formula else "predictedValue"
    settings = {"optype": optype, "dataType": data_type, "feature": feature, **more}
    return node("OutputField", *formula, name=name, **settings)


def derived_field(name: str, formula: Element) -> Element:
    return node("DerivedField", formula, name=name, optype="continuous", dataType="double")


def mining_schema(inputs: Iterable[str], target: str | None = None) -> Element:
    fields = [node("MiningField", name=name) for name in inputs]
    fields += [] if target is None else [node("MiningField", name=target, usageType="target")]
    return node("MiningSchema", *fields)


def columns_in(formulas: Iterable[Formula]) -> list[str]:
    return list(dict.fromkeys(c.subject for formula in formulas for c in conditions_in(formula)))


def field(name: str) -> Element:
    return node("FieldRef", field=name)


def apply(function: str, *arguments: Element | float | str) -> Element:
    parts = (one if isinstance(one, Element) else _constant(one) for one in arguments)
    return node("Apply", *parts, function=function)


def looked_up(key: str, table: Mapping[int, float | str], kind: str) -> Element:
    """What ``table`` has for the number in the field ``key``, or else a missing value."""
    rows = [node("row", _holding("key", k), _holding("value", v)) for k, v in table.items()]
    parts = node("FieldColumnPair", field=key, column="key"), node("InlineTable", *rows)
    return node("MapValues", *parts, outputColumn="value", dataType=_TYPES[kind][1])


def rule_model(
    plan: Plan, rules: Sequence[tuple[Formula, Label]], default: Label, *head: Element
) -> Element:
    """The rules' ids count from 1."""
    # The default is a rule too, since `defaultScore` would also need a confidence.
    simple = [
        node("SimpleRule", predicate(plan, when), id=number, score=label)
        for number, (when, label) in enumerate([*rules, (ALWAYS, default)], 1)
    ]
    rule_set = node("RuleSet", node("RuleSelectionMethod", criterion="firstHit"), *simple)
    return node("RuleSetModel", *head, rule_set, functionName="classification")


def characteristic(plan: Plan, when: Formula, met: int, unmet: int, **more: Scalar) -> Element:
    cases = ((when, met), (ALWAYS, unmet))
    attributes = (node("Attribute", predicate(plan, w), partialScore=p) for w, p in cases)
    return node("Characteristic", *attributes, **more)


def coded_characteristic(plan: Plan, score: str, codes: Iterable[tuple[Formula, str]]) -> Element:
    """It scores what the field ``score`` holds, under the first reason code that applies."""
    attributes = (
        node(
            "Attribute",
            predicate(plan, when),
            node("ComplexPartialScore", field(score)),
            reasonCode=code,
        )
        for when, code in codes
    )
    return node("Characteristic", *attributes)


def scorecard(
    inputs: Iterable[str], outputs: Iterable[Element], rows: Iterable[Element], **settings: Scalar
) -> Element:
    parts = mining_schema(inputs), node("Output", *outputs), node("Characteristics", *rows)
    return node("Scorecard", *parts, functionName="regression", **settings)


def chain(models: Sequence[Element], *head: Element) -> Element:
    segments = [node("Segment", node("True"), m, id=str(n)) for n, m in enumerate(models, 1)]
    segmentation = node("Segmentation", *segments, multipleModelMethod="modelChain")
    return node("MiningModel", *head, segmentation, functionName="classification")


def predicate(plan: Plan, formula: Formula) -> Element:
    match formula:
        case All(parts=()) | Either(parts=()):
            return node("True" if formula == ALWAYS else "False")
        case All() | Either():
            parts = (predicate(plan, part) for part in formula.parts)
            operator = "and" if isinstance(formula, All) else "or"
            return node("CompoundPredicate", *parts, booleanOperator=operator)
        case Missing():
            return node("SimplePredicate", field=formula.feature, operator="isMissing")
        case OneOf():
            return predicate(plan, plan.spread(formula))
        case Equality():
            operator = "notEqual" if formula.negated else "equal"
        case Threshold():
            operator = "greaterThan" if formula.above else "lessOrEqual"
        case _:
            raise plan.unknown_kind(formula)
    return node("SimplePredicate", field=formula.feature, operator=operator, value=formula.value)


def _constant(value: float | str) -> Element:
    return _holding("Constant", value, dataType="string" if isinstance(value, str) else "double")


def _holding(tag: str, text: Scalar, **attributes: Scalar) -> Element:
    element = node(tag, **attributes)
    element.text = _spelled(text)
    return element


def _spelled(value: Scalar) -> str:
    if isinstance(value, datetime.datetime):
        return value.isoformat()
    if not isinstance(value, str):
        return str(value).lower().replace("inf", "Infinity")
    if _NOT_XML.search(value):
        refuse("PMML", f"XML cannot hold one of the characters in {shown(value)}")
    return value
