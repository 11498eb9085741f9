"""The report's example rows, each with its explanation."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gpurules.evaluation.explaining.excerpts import Field, Request, excerpts
from gpurules.evaluation.explaining.explanation import Explanation, Match, explain, opposite
from gpurules.evaluation.explaining.narration import abridged, nearest_blocks, votes_by_label
from gpurules.evaluation.explaining.rule_table import RuleTable
from gpurules.evaluation.metrics.folds import take
from gpurules.evaluation.metrics.labels import LabelSet
from gpurules.evaluation.pages import rule_parts
from gpurules.evaluation.pages.markup import Content, Html, joined, tag
from gpurules.printable import counted
from gpurules.rules import Model, Rule

_WORDS = 70
_OPEN_LINES = 8
"""A longer explanation starts folded."""


def gallery(
    rules: Model, scores: RuleTable, X: Any, truth: Sequence[LabelSet | None], each: int
) -> Iterator[Content]:
    """``each`` wrong and ``each`` right rows, spread evenly over the data."""
    matched = tag("mark", "matched", class_="matched")
    blocking = tag("mark", "blocked", class_="blocking")
    yield tag("p", "Marked: what ", matched, " a rule, and what ", blocking, " one.")
    for verdict, positions in (("wrong", scores.wrong), ("right", scores.right)):
        n = min(each, len(positions))
        if not n:
            continue
        rows = [positions[k * len(positions) // n] for k in range(n)]
        some = take(X, np.array(rows))
        explanations = explain(rules, some)
        requests = [
            Request.explaining(k, explanation, truth[rows[k]] or ())
            for k, explanation in enumerate(explanations)
        ]
        shown = zip(rows, explanations, excerpts(rules, some, requests, _WORDS), strict=True)
        cards = (_card(row, truth[row] or (), why, fields, verdict) for row, why, fields in shown)
        yield tag("h3", f"Predicted {verdict}: {n} of {counted(len(positions), 'row')}")
        yield tag("div", cards, class_="cards")


def shown_row(fields: Sequence[Field]) -> Html:
    def shown(field: Field) -> Html:
        name = field.name and [tag("bdi", field.name, class_="faint"), " "]
        value = (tag("mark", text, class_=mark) if mark else text for text, mark in field.pieces)
        return tag("div", name, tag("bdi", value))

    return tag("div", map(shown, fields), class_="row")


def _card(
    row: int, true: LabelSet, explanation: Explanation, fields: Sequence[Field], verdict: str
) -> Html:
    heading = [tag("span", f"Row {row + 1}", class_="faint")]
    heading += [tag("span", "predicted ", rule_parts.labels(explanation.labels))]
    if verdict == "wrong":
        heading += [tag("span", "but is ", rule_parts.labels(true))]
    listed, left_out = abridged(explanation, keep=true)
    lines = list(_matched(listed))
    if left_out:
        lines.append(tag("li", left_out, class_="total faint"))
    lines += _blocked(explanation)
    n_matched = sum(not match.is_default for match in explanation.matched)
    summary = f"{counted(n_matched, 'rule')} matched, {len(explanation.blocked):,} blocked"
    leaders = [
        tag("span", rule_parts.label(label), " ", rule_parts.points(total), class_="leader")
        for label, total in list(explanation.totals.items())[:2]
        if len(lines) > _OPEN_LINES
    ]
    is_open = "" if len(lines) <= _OPEN_LINES else None
    reasons = tag(
        "details", tag("summary", summary, tag("div", leaders)), tag("ul", lines), open=is_open
    )
    if not lines:
        reasons = tag("div", "No rule matched.", class_="total faint")
    return tag("article", tag("header", heading), shown_row(fields), reasons, class_=verdict)


def _matched(explanation: Explanation) -> Iterator[Html]:
    if not explanation.totals:
        contested = not all(match.decided for match in explanation.matched)
        for match in explanation.matched:
            verdict = tag("small", " DECIDED") if contested and match.decided else None
            yield _match(match, [_then(match.rule), verdict])
    for label, matches in votes_by_label(explanation).items():
        start = tag("span", f" from {explanation.start[label]:+d} at the start", class_="faint")
        total = rule_parts.points(explanation.totals[label])
        yield tag("li", rule_parts.label(label), " ", total, start, class_="total")
        for match in matches:
            yield _match(match, [" ", rule_parts.points(match.rule.points)])


def _match(match: Match, outcome: Content) -> Html:
    test = rule_parts.conditions(match.rule, "OTHERWISE" if match.is_default else "ALWAYS")
    return _line(match.number, [test, outcome])


def _blocked(explanation: Explanation) -> Iterator[Html]:
    listed = nearest_blocks(explanation)
    if listed:
        cut = f": {len(listed)} of them" if len(listed) < len(explanation.blocked) else ""
        yield tag("li", f"Blocked{cut}", class_="total faint")
    for number, rule, by in listed:
        test = rule_parts.conditions(rule, failed=list(map(opposite, by)))
        yield _line(number, [test, _then(rule)])


def _then(rule: Rule) -> Html:
    points = [" ", rule_parts.points(rule.points)] if rule.points else None
    return joined([" → ", rule_parts.label(rule.label), points])


def _line(number: int, content: Content) -> Html:
    return tag("li", tag("small", f"#{number}"), tag("span", content), class_="rule")
