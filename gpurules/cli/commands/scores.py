"""``evaluate`` and ``report``, the commands that score a saved model on labelled data."""

from pathlib import Path
from typing import Annotated

from gpurules.cli import options, terminal
from gpurules.cli.data import LabelledData
from gpurules.cli.options import option, switch
from gpurules.errors import InputError


def evaluate(
    model: options.ModelFile, source: LabelledData, as_json: options.AsJson = False
) -> None:
    """Score a model on labelled data."""
    from gpurules import evaluation
    from gpurules.rule_set import load

    rules, dataset = source.read_for(load(model))
    summary = evaluation.evaluate(rules, dataset.X, dataset.y, dataset.weights)
    terminal.text_or_json(summary, as_json)


def report(
    model: options.ModelFile,
    source: LabelledData,
    output: Annotated[
        Path | None, options.output("PAGE.html", "Write the full report here.")
    ] = None,
    examples: Annotated[
        int | None,
        option(
            "N",
            "Errors to list for each rule (3) or, on a page, wrong and right rows to quote (6). "
            "With 0, a page holds none of your rows.",
            min=0,
        ),
    ] = None,
    label: Annotated[
        str | None,
        option(
            "LABEL",
            "On a page, the label whose thresholds to show. By default the positive one.",
            "--label",
        ),
    ] = None,
    as_json: Annotated[bool, switch("--json", "Print the table as JSON.")] = False,
) -> None:
    """Score each rule on labelled data: as a table, or with -o as an HTML page."""
    from gpurules.evaluation import report_html, score_rules
    from gpurules.rule_set import load

    if output is not None and as_json:
        raise InputError("--json prints the table and -o writes a page: give one of them")
    if output is None and label is not None:
        raise InputError("--label applies to the page: give -o PAGE.html")
    terminal.check_output(output, model, source.data)
    rules, dataset = source.read_for(load(model))
    labelled = (rules, dataset.X, dataset.y, dataset.weights)
    how_many = options.given({"examples": examples})
    if output is None:
        terminal.text_or_json(score_rules(*labelled, **how_many), as_json)
        return
    title = f"{model.name} on {source.data.name}"
    terminal.write([report_html(*labelled, title=title, label=label, **how_many)], output)
    terminal.note(f"Wrote {output}")
