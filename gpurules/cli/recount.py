"""``recount``."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from gpurules.cli import options, terminal
from gpurules.cli.data import read_for_scoring
from gpurules.cli.output import check_output
from gpurules.readers.options import ReadOptions


@options.reads_data
def recount(
    model: options.ModelFile,
    data: options.DataFile,
    target: options.OtherTarget = None,
    text: options.OtherText = None,
    points: Annotated[
        bool, typer.Option("--points", help="Refit the points or amounts too.")
    ] = False,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="MODEL", help="Save the model here.")
    ] = None,
    *,
    reading: ReadOptions,
) -> None:
    """Renew the counts of a model's rules from labelled data, and print it."""
    from gpurules.rule_set import RuleSet
    from gpurules.rules import storage

    if output is not None:
        check_output(output, model, data)
    given = RuleSet(**storage.load(model).fields())  # `load` would advise a recount.
    rules, dataset = read_for_scoring(data, given, target, text, reading)
    rules = rules.recount(dataset.X, dataset.y, dataset.weights, points=points)
    rules = replace(rules, schema=given.schema, target=given.target or dataset.target)
    if output is not None:
        rules.save(output)
    terminal.result(rules)
