"""PMML's elements: fields, expressions, predicates, and models."""

import datetime
import re
from collections.abc import Iterable, Mapping, Sequence
from xml.etree.ElementTree import Element, indent, tostring
from xml.sax.saxutils import unescape

from gpurules.encoding.inputs.cells import to_microseconds
from gpurules.encoding.strings.words import spelling_key
from gpurules.export.plan import ALWAYS, All, Either, Formula, Plan, conditions_in, refuse
from gpurules.export.rewriting import with_decomposed
from gpurules.rules.conditions import Equality, Missing, OneOf, Scalar, Threshold
from gpurules.rules.rule import Label
from gpurules.rules.spelling import shown

_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_TYPES = {
    "flag": ("continuous", "double"),
    "number": ("continuous", "double"),
    "boolean": ("categorical", "boolean"),
    "category": ("categorical", "string"),
    "text": ("categorical", "string"),
}


def document(*parts: Element) -> str:
    header = node("Header", node("Application", name="gpurules"))
    root = node("PMML", header, *parts, xmlns="http://www.dmg.org/PMML-4_4", version="4.4")
    indent(root)
    # Outside CDATA, pypmml keeps only what follows a constant's last bracket or entity.
    text = re.sub(
        r'(?<=<Constant dataType="string">)[^<]*[]&][^<]*',
        lambda constant: f"<![CDATA[{unescape(constant[0])}]]>",
        tostring(root, encoding="unicode"),
    )
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{text}\n'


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


def derived_field(name: str, formula: Element, kind: str = "number") -> Element:
    optype, data_type = _TYPES[kind]
    return node("DerivedField", formula, name=name, optype=optype, dataType=data_type)


def value_field(plan: Plan, name: str) -> str:
    """The field that predicates test: the column's value, once it has been read from a string.

    In a field of any other type, pypmml takes what it cannot convert for missing. So only a typed
    table has such fields, and even there dates are strings, since pypmml can convert none.
    """
    kind = plan.columns.get(name)
    is_read = kind == "date" or (kind not in (None, "text") and not plan.typed)
    return f"{plan.fresh_name('value(')}{name})" if is_read else name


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
    """A RuleSetModel in which the first match decides. The rules' ids count from 1."""
    # The default is a rule too, since `defaultScore` would also need a confidence.
    simple = [
        node("SimpleRule", predicate(plan, when), id=number, score=label)
        for number, (when, label) in enumerate([*rules, (ALWAYS, default)], 1)
    ]
    rule_set = node("RuleSet", node("RuleSelectionMethod", criterion="firstHit"), *simple)
    return node("RuleSetModel", *head, rule_set, functionName="classification")


def characteristic(plan: Plan, when: Formula, met: int, unmet: int, **more: Scalar) -> Element:
    """One row of a scorecard. Its scores are floats, since JPMML cuts integers to 32 bits."""
    cases = ((when, met), (ALWAYS, unmet))
    attributes = (node("Attribute", predicate(plan, w), partialScore=float(p)) for w, p in cases)
    return node("Characteristic", *attributes, **more)


def coded_characteristic(plan: Plan, score: str, codes: Iterable[tuple[Formula, str]]) -> Element:
    """A row that scores the value of the field ``score``, under the first code that applies."""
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


def identity(name: str, *head: Element) -> Element:
    """The model that predicts the value of this field."""
    term = node("NumericPredictor", name=name, coefficient=1)
    table = node("RegressionTable", term, intercept=0)
    return node("RegressionModel", *head, table, functionName="regression")


def chain(models: Sequence[Element], *head: Element) -> Element:
    segments = [node("Segment", node("True"), m, id=str(n)) for n, m in enumerate(models, 1)]
    segmentation = node("Segmentation", *segments, multipleModelMethod="modelChain")
    return node("MiningModel", *head, segmentation, functionName=models[-1].attrib["functionName"])


def predicate(plan: Plan, formula: Formula) -> Element:
    match formula:
        case All(parts=()) | Either(parts=()):
            return node("True" if formula == ALWAYS else "False")
        case All() | Either():
            parts = (predicate(plan, part) for part in formula.parts)
            operator = "and" if isinstance(formula, All) else "or"
            return node("CompoundPredicate", *parts, booleanOperator=operator)
        case Missing():
            name = value_field(plan, formula.feature)
            return node("SimplePredicate", field=name, operator="isMissing")
        case OneOf():
            return predicate(plan, plan.spread(formula))
        case Equality():
            operator = "notEqual" if formula.negated else "equal"
        case Threshold():
            operator = "greaterThan" if formula.above else "lessOrEqual"
        case _:
            raise plan.unknown_kind(formula)
    name, values = value_field(plan, formula.feature), [formula.value]
    if isinstance(formula.value, datetime.datetime):
        values = [to_microseconds(formula.value)]
    elif isinstance(formula.value, str) and name != formula.feature and plan.tidies_strings:
        values = list(with_decomposed([spelling_key(formula.value)]))
    tests = [node("SimplePredicate", field=name, operator=operator, value=v) for v in values]
    joiner = "and" if formula.negated else "or"
    return node("CompoundPredicate", *tests, booleanOperator=joiner) if tests[1:] else tests[0]


def _constant(value: float | str) -> Element:
    return _holding("Constant", value, dataType="string" if isinstance(value, str) else "double")


def _holding(tag: str, text: Scalar, **attributes: Scalar) -> Element:
    element = node(tag, **attributes)
    element.text = _spelled(text)
    return element


def _spelled(value: Scalar) -> str:
    if not isinstance(value, str):
        return str(value).lower().replace("inf", "Infinity")
    if _NOT_XML.search(value):
        refuse("PMML", f"XML cannot hold one of the characters in {shown(value)}")
    return value
