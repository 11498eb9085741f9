"""``show`` and ``backends``."""

from typing import Annotated, Any

import typer

from gpurules.cli import options, terminal
from gpurules.errors import InputError


def show(
    model: options.ModelFile,
    scorecard: Annotated[
        bool, typer.Option("--scorecard", help="Give each column's bins with their points.")
    ] = False,
    label: options.ScoredLabel = None,
    base: options.Base = None,
    odds: options.Odds = None,
    pdo: options.Pdo = None,
) -> None:
    """Print a model's rules."""
    from gpurules.rule_set import load

    settings: dict[str, Any] = {"label": label, "base": base, "odds": odds, "pdo": pdo}
    for name, value in settings.items():
        if value is not None and not scorecard:
            raise InputError(f"--{name} goes with --scorecard")
    rules = load(model)
    terminal.result(rules.scorecard(**settings) if scorecard else rules)


def backends() -> None:
    """List the backends that can run here, and why the rest cannot."""
    from gpurules.backends.engine.selection import survey

    for backend in survey():
        state = "available" if backend.available else "unavailable"
        terminal.result(f"{backend.name:<8}{state:<13}{backend.detail}")
