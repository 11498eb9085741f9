"""One page about a model on labelled rows, which needs no other file and no network."""

import base64
import hashlib
from collections.abc import Iterator
from typing import Any

import narwhals as nw

from gpurules.encoding.inputs import Table, read_input
from gpurules.errors import require_count
from gpurules.evaluation.explaining.rule_scoring import score_rules
from gpurules.evaluation.metrics.labels import label_sets
from gpurules.evaluation.metrics.scoring import evaluate, rules_and_input
from gpurules.evaluation.pages import scores as score_parts
from gpurules.evaluation.pages.curve import chart
from gpurules.evaluation.pages.examples import gallery
from gpurules.evaluation.pages.markup import Content, Html, asset, joined, tag
from gpurules.evaluation.pages.rule_list import rule_list
from gpurules.evaluation.pages.rule_parts import describe
from gpurules.printable import counted

_ERRORS_OF_A_RULE = 3


def report_html(
    model: Any,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    title: str = "Rule report",
    examples: int = 6,
) -> str:
    """The page for a ``RuleSet`` or a fitted estimator.

    It quotes ``examples`` wrong and as many right rows, and up to three errors of each rule.
    With 0 it quotes nothing from ``X``.
    """
    require_count("examples", examples, 0)
    rules, X = rules_and_input(model, X)
    if isinstance(data := read_input(X), Table):
        X = nw.to_native(data.source, pass_through=True)  # A lazy frame runs once, and has rows.
    summary = evaluate(rules, X, y, sample_weight)
    scores = score_rules(rules, X, y, sample_weight, examples=min(examples, _ERRORS_OF_A_RULE))
    truth = label_sets(y, rules.classes, rules.label_form != "single")

    sections: dict[str, Content] = {"Labels": score_parts.by_label(summary)}
    if summary.confusion is not None:
        sections["Confusion matrix"] = score_parts.confusion(summary, summary.confusion)
    sections["Score by number of rules"] = chart(scores.curve, scores.measure)
    sections["Rules"] = rule_list(rules, scores, X, truth)
    if examples:
        sections["Examples"] = gallery(rules, scores, X, truth, examples)
    about = describe(rules)
    if summary.unlabelled:
        about += f" Left out for having no label: {counted(summary.unlabelled, 'row')}."
    top = [tag("h1", title), tag("p", about, class_="faint"), score_parts.overview(summary)]
    return _page(title, [tag("header", top), _with_contents(sections)])


def _with_contents(sections: dict[str, Content]) -> Iterator[Html]:
    anchors = {name: name.lower().replace(" ", "-") for name in sections}
    yield tag("nav", (tag("a", name, href=f"#{anchor}") for name, anchor in anchors.items()))
    for name, content in sections.items():
        yield tag("section", tag("h2", name), content, id=anchors[name])


def _page(title: str, content: Content) -> str:
    style, script = joined([asset("rules.css"), asset("report.css")]), asset("report.js")
    # Nothing may load, and only this style and this script may apply.
    policy = (
        f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}; "
        "base-uri 'none'; form-action 'none'"
    )
    head = [
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", title),
        tag("style", style),
        tag("script", script),
    ]
    body = tag("body", tag("main", content), class_="gpurules")
    return f"<!doctype html>\n{tag('html', tag('head', head), body, lang='en')}\n"


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
