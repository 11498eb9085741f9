"""``show`` and ``backends``."""

from typing import Annotated

import typer

from gpurules.cli import options, terminal
from gpurules.errors import InputError


def show(
    model: options.ModelFile,
    scorecard: Annotated[
        bool, typer.Option("--scorecard", help="Group a vote's points by column, or by label.")
    ] = False,
    label: options.ScoredLabel = None,
) -> None:
    """Print a model's rules."""
    from gpurules.rule_set import load

    if label is not None and not scorecard:
        raise InputError("--label goes with --scorecard")
    rules = load(model)
    terminal.result(rules.scorecard(label) if scorecard else rules)


def backends() -> None:
    """List the backends that can run here, and why the rest cannot."""
    from gpurules.backends.selection import survey

    for backend in survey():
        state = "available" if backend.available else "unavailable"
        terminal.result(f"{backend.name:<8}{state:<13}{backend.detail}")
