"""The report's table of rules, which ``report.js`` sorts, searches and pages."""

from collections.abc import Iterator, Sequence
from typing import Any

from gpurules.evaluation.explaining.excerpts import Request, excerpts
from gpurules.evaluation.explaining.rule_table import RuleScore, RuleTable, signed
from gpurules.evaluation.metrics.labels import LabelSet
from gpurules.evaluation.pages import rule_parts
from gpurules.evaluation.pages.examples import shown_row
from gpurules.evaluation.pages.markup import Content, Html, joined, number, table, tag
from gpurules.evaluation.pages.rule_parts import amount, percent
from gpurules.rules import Model

_WORDS = 24


def rule_list(rules: Model, scores: RuleTable, X: Any, truth: Sequence[LabelSet | None]) -> Html:
    optional = {"vote": ["Points"], "first": ["Matches"], "any": []}[rules.decision]
    names = [*optional, "Covers", "Errors", "Precision", "Contribution"]
    requests = [Request(row, score.rule.conditions) for score in scores for row in score.examples]
    shown = iter(excerpts(rules, X, requests, _WORDS))

    def error(row: int) -> Html:
        about = tag("span", f"Row {row + 1} is ", rule_parts.labels(truth[row] or ()))
        return tag("li", about, shown_row(next(shown)))

    def line(score: RuleScore) -> Html:
        test = rule_parts.conditions(score.rule, "OTHERWISE" if score.is_default else "ALWAYS")
        body = tag("span", test, class_="test")
        if score.examples:
            body = tag("details", tag("summary", body), tag("ul", map(error, score.examples)))
        figures = _figures(score)
        return tag(
            "tr",
            number(str(score.number), data_value=score.number),
            tag("td", body),
            tag("td", tag("span", rule_parts.label(score.rule.label), class_="then")),
            (number(figures[n][0], data_value=figures[n][1], data_name=n) for n in names),
        )

    head = [
        number(tag("button", "#"), "th", aria_sort="ascending"),
        (tag("th", tag("button", name)) for name in ("If", "Then")),
        (number(tag("button", name), "th") for name in names),
    ]
    search = tag("input", type="search", placeholder="Search words and labels", aria_label="Search")
    return joined(
        [
            tag("p", " ".join(_notes(rules, scores)), class_="faint"),
            _starting_points(rules),
            tag("div", search, tag("output", class_="faint"), id="search", hidden=""),
            table(head, map(line, scores), id="rule-table"),
            tag("button", id="more", hidden=""),
        ]
    )


def _figures(score: RuleScore) -> dict[str, tuple[Content, float | None]]:
    """What each column shows, and what it is sorted by."""
    precision, contribution = score.precision, score.contribution
    change: Content = "–"
    if contribution is not None:
        change = tag("span", signed(100 * contribution, 2), class_=rule_parts.tone(contribution))
    return {
        "Points": (rule_parts.points(score.rule.points), score.rule.points),
        "Matches": (amount(score.matched), score.matched),
        "Covers": (amount(score.covered), score.covered),
        "Errors": (amount(score.errors), score.errors),
        "Precision": ("–" if precision is None else percent(precision), precision),
        "Contribution": (change, contribution),
    }


def _notes(rules: Model, scores: RuleTable) -> Iterator[str]:
    yield f"Contribution is the percentage points of {scores.measure} lost without the rule."
    if rules.decision == "first":
        yield "A rule covers the rows that it matches and no earlier rule does."
    if any(rule.points < 0 for rule in rules):
        yield "A rule with negative points errs on the rows that do have its label."
    if any(score.examples for score in scores):
        yield "Open a rule to see some of its errors."


def _starting_points(rules: Model) -> Html | None:
    starts = [
        tag("li", rule_parts.label(rule.label), " ", rule_parts.points(rule.points))
        for rule in rules.defaults
    ]
    summary = tag("summary", "The points that every row starts with")
    return (
        tag("details", summary, tag("ul", starts), id="start") if rules.decision == "vote" else None
    )
