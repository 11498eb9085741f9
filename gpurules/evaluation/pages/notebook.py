"""A rule set as a table for notebooks, which may strip scripts and may have any colours."""

from gpurules.evaluation.pages import rule_parts
from gpurules.evaluation.pages.markup import Html, asset, tag
from gpurules.rules import Model, Rule

SHOWN = 200
"""The most rules, and the most defaults: a notebook stores every output that it shows."""

_DEFAULTS = {"first": "OTHERWISE", "any": "OTHERWISE NOT", "vote": "START"}
# Jupyter would typeset what stands between two dollar signs.
_CLASSES = "gpurules tex2jax_ignore mathjax_ignore"


def rule_table_html(rule_set: Model) -> str:
    """The rules with their training counts, as a fragment that brings its own style."""
    votes = rule_set.decision == "vote"
    has_counts = any(rule.covered for rule in (*rule_set.rules, *rule_set.defaults))
    numeric = ["Points"] * votes + ["Covers", "Errors"] * has_counts

    def row(number: int, rule: Rule, otherwise: str) -> Html:
        figures: list[str] = [rule_parts.points(rule.points)] * votes
        figures += [rule_parts.amount(rule.covered), rule_parts.amount(rule.errors)] * has_counts
        return tag(
            "tr",
            tag("td", str(number), class_="number faint"),
            tag("td", rule_parts.conditions(rule, otherwise), class_="if"),
            tag("td", rule_parts.label(rule.label)),
            (tag("td", figure, class_="number") for figure in figures),
        )

    def group(rules: tuple[Rule, ...], first: int, otherwise: str) -> Html:
        rows = [row(n, rule, otherwise) for n, rule in enumerate(rules[:SHOWN], first)]
        if len(rules) > SHOWN:
            more = f"… and {len(rules) - SHOWN:,} more: print() shows them all"
            rows.append(tag("tr", tag("td", more, colspan=3 + len(numeric), class_="faint")))
        return tag("tbody", rows)

    head = [tag("th", "#", class_="number"), tag("th", "If"), tag("th", "Then")]
    table = tag(
        "table",
        tag("thead", tag("tr", head, (tag("th", name, class_="number") for name in numeric))),
        group(rule_set.rules, 1, "ALWAYS"),
        group(rule_set.defaults, len(rule_set) + 1, _DEFAULTS[rule_set.decision]),
    )
    shown = f" The first {SHOWN} are shown." if len(rule_set) > SHOWN else ""
    if has_counts and any(rule.points < 0 for rule in rule_set):
        shown += " Errors are rows without the label, also where the points speak against it."
    fragment = tag(
        "div",
        tag("style", asset("rules.css"), asset("notebook.css")),
        tag("p", rule_parts.describe(rule_set), shown),
        tag("div", table, class_="window", tabindex=0),
        class_=_CLASSES,
    )
    return str(fragment)
