"""``show`` and ``backends``."""

import json
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gpurules.cli import options, terminal
from gpurules.cli.terminal import check_output, write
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


if TYPE_CHECKING:
    from gpurules.rule_set import RuleSet

_OTHER_FORMATS = ("lucene", "elasticsearch", "pmml", "python")
_FORMATS_HELP = f"A database, such as duckdb, postgresql or sqlite, or {', '.join(_OTHER_FORMATS)}."
_OPTIONS = {
    "select": ("output", ()),
    "label": ("label", ("pmml",)),
    "reasons": ("reasons", ("pmml",)),
    **{name: (name, ()) for name in ("base", "odds", "pdo")},
    "text": ("text_column", ("lucene", "elasticsearch")),
}
"""Each one's parameter, and the formats that take it besides the dialects of SQL."""


def export(
    model: options.ModelFile,
    to: Annotated[str, typer.Option(metavar="FORMAT", help=_FORMATS_HELP)],
    select: Annotated[
        str | None,
        typer.Option(metavar="WHAT", help="For SQL: label, points, probability, reasons or score."),
    ] = None,
    label: options.ScoredLabel = None,
    reasons: Annotated[
        int | None, typer.Option(metavar="N", help="The most reason codes: 3 unless given.")
    ] = None,
    base: options.Base = None,
    odds: options.Odds = None,
    pdo: options.Pdo = None,
    text: options.OtherText = None,
    typed: Annotated[
        bool,
        typer.Option(
            "--typed", help="The columns will hold tidy, typed values, unlike in training."
        ),
    ] = False,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write the export here.")
    ] = None,
) -> None:
    """Write a model as SQL, search queries, PMML or Python."""
    from gpurules.export.sql_dialects import DIALECTS
    from gpurules.rule_set import load

    if to.lower() not in (formats := (*DIALECTS, *_OTHER_FORMATS)):
        raise InputError(f"--to must be one of {', '.join(formats)}, not {to!r}")
    if output is not None:
        check_output(output, model)
    given: dict[str, Any] = {"select": select, "label": label, "reasons": reasons, "text": text}
    given |= {"base": base, "odds": odds, "pdo": pdo}
    settings: dict[str, Any] = {"typed": typed}
    for option in (option for option, value in given.items() if value is not None):
        parameter, others = _OPTIONS[option]
        if to.lower() not in (formats := (*DIALECTS, *others)):
            raise InputError(f"--{option} is for {', '.join(formats)}, not for {to}")
        settings[parameter] = given[option]
    write([_exported(load(model), to.lower(), settings).removesuffix("\n") + "\n"], output)


def _exported(rules: "RuleSet", to: str, settings: dict[str, Any]) -> str:
    if to in ("pmml", "python"):
        return rules.to_pmml(**settings) if to == "pmml" else rules.to_python(**settings)
    if to == "lucene":
        queries = rules.to_lucene(**settings).items()
        return _one_a_line([{"label": label, "query": query} for label, query in queries])
    if to == "elasticsearch":
        parts = rules.to_elasticsearch(**settings)
        writers: dict[str, Any] = {"index": partial(json.dumps, indent=2), "queries": _one_a_line}
        lines = (f'"{key}": {writers.get(key, json.dumps)(part)}' for key, part in parts.items())
        return "{" + ",\n".join(lines) + "}"
    return rules.to_sql(to, **settings)


def _one_a_line(entries: list[dict[str, object]]) -> str:
    """A JSON array. Indenting a vote's queries would multiply their size."""
    return "[\n" + ",\n".join(map(json.dumps, entries)) + "\n]"
