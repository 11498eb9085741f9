"""``evaluate`` and ``cv``."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gpurules.cli import options, terminal
from gpurules.cli.data import read_for_scoring
from gpurules.cli.terminal import check_output, write
from gpurules.errors import InputError
from gpurules.readers.options import ReadOptions

if TYPE_CHECKING:
    from gpurules.evaluation import RegressionSummary, Summary

AsJson = Annotated[bool, typer.Option("--json", help="Print the unrounded figures as JSON.")]


@options.reads_data
def evaluate(
    model: options.ModelFile,
    data: options.DataFile,
    target: options.OtherTarget = None,
    text: options.OtherText = None,
    as_json: AsJson = False,
    *,
    reading: ReadOptions,
) -> None:
    """Score a model on labelled data."""
    from gpurules import evaluation
    from gpurules.rule_set import load

    rules, dataset = read_for_scoring(data, load(model), target, text, reading)
    print_summary(evaluation.evaluate(rules, dataset.X, dataset.y, dataset.weights), as_json)


def print_summary(summary: "Summary | RegressionSummary", as_json: bool) -> None:
    terminal.result(json.dumps(summary.to_dict(), ensure_ascii=False) if as_json else summary)


@options.reads_data
def report(
    model: options.ModelFile,
    data: options.DataFile,
    target: options.OtherTarget = None,
    text: options.OtherText = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="PAGE.html", help="Write the full report here."),
    ] = None,
    examples: Annotated[
        int | None,
        typer.Option(
            min=0,
            metavar="N",
            help="Errors to list for each rule (3) or, on a page, wrong and right rows to quote "
            "(6). With 0, a page holds none of your rows.",
        ),
    ] = None,
    label: Annotated[
        str | None,
        typer.Option(
            "--label",
            metavar="LABEL",
            help="On a page, the label whose thresholds to show. By default the positive one.",
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the table as JSON.")] = False,
    *,
    reading: ReadOptions,
) -> None:
    """Score each rule on labelled data: as a table, or with -o as an HTML page."""
    from gpurules.evaluation import report_html, score_rules
    from gpurules.rule_set import load

    if output is not None:
        if as_json:
            raise InputError("--json prints the table and -o writes a page: give one of them")
        check_output(output, model, data)
    elif label is not None:
        raise InputError("--label applies to the page: give -o PAGE.html")
    rules, dataset = read_for_scoring(data, load(model), target, text, reading)
    labelled = (rules, dataset.X, dataset.y, dataset.weights)
    how_many = {} if examples is None else {"examples": examples}
    if output is None:
        table = score_rules(*labelled, **how_many)
        terminal.result(json.dumps(table.to_dict(), ensure_ascii=False) if as_json else table)
        return
    page = report_html(*labelled, title=f"{model.name} on {data.name}", label=label, **how_many)
    write([page], output)
    terminal.note(f"Wrote {output}")
