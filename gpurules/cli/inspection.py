"""``show`` and ``backends``."""

from gpurules.cli import terminal
from gpurules.cli.options import ModelFile


def show(model: ModelFile) -> None:
    """Print a model's rules."""
    from gpurules.rule_set import load

    terminal.result(load(model))


def backends() -> None:
    """List the backends that can run here, and why the rest cannot."""
    from gpurules.backends.selection import survey

    for backend in survey():
        state = "available" if backend.available else "unavailable"
        terminal.result(f"{backend.name:<8}{state:<13}{backend.detail}")
