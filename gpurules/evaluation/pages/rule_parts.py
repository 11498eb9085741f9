"""The pieces of a rule, as the notebook table and the report both show them."""

from collections.abc import Collection, Iterable

from gpurules.evaluation.pages.markup import Html, joined, tag
from gpurules.printable import counted
from gpurules.rules import Condition, Model, Rule
from gpurules.rules.rule import Label
from gpurules.rules.spelling import spell_label

_DECISIONS = {
    "first": "The first rule that matches decides.",
    "any": "A row gets every label that has a matching rule.",
    "vote": "Matching rules add up their points, and the label with most wins.",
}
_MULTI_LABEL_VOTE = "Matching rules add up their points, and a row gets every label above 0."


def describe(rule_set: Model) -> str:
    sizes = f"{counted(len(rule_set), 'rule')} for {counted(len(rule_set.classes), 'label')}."
    each_label = rule_set.decision == "vote" and rule_set.label_form != "single"
    return f"{sizes} {_MULTI_LABEL_VOTE if each_label else _DECISIONS[rule_set.decision]}"


def conditions(rule: Rule, otherwise: str = "ALWAYS", failed: Collection[Condition] = ()) -> Html:
    """``otherwise`` stands in for a rule without conditions."""
    parts: list[str] = []
    for condition in rule.conditions:
        kind = "failed" if condition in failed else "not" if condition.op == "absent" else "is"
        parts += [" ", keyword("AND"), " ", tag("bdi", str(condition), class_=kind)]
    return joined(parts[3:]) or keyword(otherwise)


def keyword(word: str) -> Html:
    return tag("small", word)


def label(name: Label) -> Html:
    return tag("bdi", spell_label(name), class_="label")


def labels(names: Iterable[Label]) -> Html:
    listed = [part for name in names for part in (", ", label(name))]
    return joined(listed[1:] or "no label")


def points(number: int) -> Html:
    return tag("b", f"{number:+d}", class_=tone(number))


def tone(change: float) -> str:
    return "plus" if change > 0 else "minus" if change < 0 else "faint"


def amount(weight: float) -> str:
    """A number of rows, which weights may make fractional."""
    return f"{weight:z,.2f}".rstrip("0").rstrip(".") if weight >= 0.1 else f"{weight:z.2g}"


def percent(share: float) -> str:
    return f"{share:z.1%}"
