"""The derived fields in which a PMML document reads the columns that it takes as strings."""

from xml.etree.ElementTree import Element

from gpurules.export import rewriting
from gpurules.export.plan import Plan
from gpurules.export.pmml_syntax import apply, derived_field, field, node, value_field
from gpurules.export.rewriting import READ, Rewrite
from gpurules.rules.spelling import shown

_PARAMETER = "text"


def transformations(plan: Plan) -> list[Element]:
    """The dictionary that defines each `value_field`, if the document needs one."""
    functions: dict[tuple[Rewrite, ...], str] = {}
    fields = []
    for name, kind in plan.columns.items():
        if (value := value_field(plan, name)) == name:
            continue
        if kind == "category":
            steps = rewriting.category_rewrites(plan, name)
        else:
            steps = rewriting.rewrites(plan, name, numbers_as_text=True)
        function = functions.setdefault(steps, f"rewrite{len(functions) + 1}")
        marked, known = f"{value}.text", f"{value}.known"
        cell = node("FieldRef", field=name, mapMissingTo=READ)
        fields += [
            derived_field(marked, apply(function, cell), "category"),
            derived_field(known, _is_known(name, marked), "boolean"),
            derived_field(
                value,
                apply("if", field(known), _value(plan, name, marked)),
                kind if kind in ("category", "boolean") else "number",
            ),
        ]
    definitions = [_function("number", "continuous", "double", field(_PARAMETER))]
    for steps, function in functions.items():
        text = field(_PARAMETER)
        for step in steps:
            text = _replaced(text, *step)
        definitions.append(_function(function, "categorical", "string", text))
    return [node("TransformationDictionary", *definitions, *fields)] if fields else []


def _is_known(name: str, marked: str) -> Element:
    """Whether the cell has a value, or an error if it could not be read.

    PMML cannot raise an error. So this gives a message where a boolean is due, which both
    evaluators reject and show.
    """
    column = shown(name).replace("]]>", "]] >")  # That would end the constant's CDATA.
    parts = f"column {column} holds ", field(marked), ", unlike in training"
    has_value = apply("if", apply("equal", field(marked), READ), "false", "true")
    is_read = apply("matches", field(marked), rf"{READ}\z")
    return apply("if", is_read, has_value, apply("concat", *parts))


def _value(plan: Plan, name: str, marked: str) -> Element:
    """The value of a rewritten cell. A date becomes microseconds since 1970."""

    def part(pattern: str) -> Element:
        return apply("number", _replaced(field(marked), f"^{pattern}.*", "$1"))

    if plan.columns[name] == "date":
        year, month, day, hour, minute, second = (
            part(rf"(?:\d+\D){{{place}}}(\d+)") for place in range(6)
        )
        zone = [
            apply("number", _replaced(field(marked), "^.{26}(.)(..):(..).", f"$1${n}"))
            for n in "23"
        ]
        hour, minute = apply("-", hour, zone[0]), apply("-", minute, zone[1])
        seconds = _seconds(_days(year, month, day), hour, minute, second)
        return apply("+", apply("*", seconds, 1e6), part(r".{20}(\d+)"))
    if rewriting.has_times(plan, name):
        *parts, divisor = (part(f"(?:[^:]+:){{{place}}}([^:{READ}]+)") for place in range(5))
        return apply("/", _seconds(*parts), divisor)
    if plan.columns[name] == "category" and not plan.tidies_strings:
        return field(name)
    text = _replaced(field(marked), rf"{READ}\z", "")
    if plan.columns[name] == "boolean":
        return apply("equal", text, "true")
    return text if plan.columns[name] == "category" else apply("number", text)


def _seconds(days: Element, hours: Element, minutes: Element, seconds: Element) -> Element:
    total = days
    for factor, part in ((24.0, hours), (60.0, minutes), (60.0, seconds)):
        total = apply("+", apply("*", total, factor), part)
    return total


def _days(year: Element, month: Element, day: Element) -> Element:
    """The days since 1970. Years are counted from March, so that the leap day comes last."""

    def quotient(dividend: Element, divisor: float) -> Element:
        return apply("number", apply("floor", apply("/", dividend, divisor)))

    is_early = apply("if", apply("lessThan", month, 3.0), 1.0, 0.0)
    years = apply("-", year, is_early)
    months = apply("+", apply("-", month, 3.0), apply("*", is_early, 12.0))
    in_years = apply("*", years, 365.0), quotient(years, 4.0), quotient(years, 400.0)
    in_months = quotient(apply("+", apply("*", months, 153.0), 2.0), 5.0)
    return apply("-", apply("sum", *in_years, in_months, day, -719469.0), quotient(years, 100.0))


def _replaced(text: Element, pattern: str, replacement: str) -> Element:
    if not replacement:  # pypmml takes an empty constant for a missing one.
        pattern, replacement = f"(){pattern}", "$1"
    return apply("replace", text, pattern, replacement)


def _function(name: str, optype: str, data_type: str, body: Element) -> Element:
    parts = node("ParameterField", name=_PARAMETER), body
    return node("DefineFunction", *parts, name=name, optype=optype, dataType=data_type)
