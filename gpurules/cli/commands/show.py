"""``show`` and ``export``, which print a model as rules, a scorecard or another language."""

import json
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from gpurules.cli import options, terminal
from gpurules.cli.options import option, switch
from gpurules.cli.terminal import check_output, write
from gpurules.errors import InputError

if TYPE_CHECKING:
    from gpurules.rule_set import RuleSet

_OTHER_FORMATS = ("lucene", "elasticsearch", "pmml", "python")
_FORMATS_HELP = f"A database, such as duckdb, postgresql or sqlite, or {', '.join(_OTHER_FORMATS)}."
_EXPORT_OPTIONS = {
    "select": ("output", ()),
    "label": ("label", ("pmml",)),
    "reasons": ("reasons", ("pmml",)),
    **{name: (name, ()) for name in ("base", "odds", "pdo")},
    "text": ("text_column", ("lucene", "elasticsearch")),
}
"""For each option: the parameter that it sets, and the formats besides SQL that take it."""


def show(
    model: options.ModelFile,
    scorecard: Annotated[
        bool, switch("--scorecard", "Give each column's bins with their points.")
    ] = False,
    *,
    score: options.ScoreOptions,
) -> None:
    """Print a model's rules."""
    from gpurules.rule_set import load

    settings = options.given(asdict(score))
    if settings and not scorecard:
        raise InputError(f"--{next(iter(settings))} goes with --scorecard")
    rules = load(model)
    terminal.result(rules.scorecard(**settings) if scorecard else rules)


def export(
    model: options.ModelFile,
    to: Annotated[str, option("FORMAT", _FORMATS_HELP)],
    *,
    select: Annotated[
        str | None, option("WHAT", "For SQL: label, points, probability, reasons or score.")
    ] = None,
    score: options.ScoreOptions,
    reasons: Annotated[int | None, option("N", "The most reason codes: 3 unless given.")] = None,
    text: options.OtherText = None,
    typed: Annotated[
        bool, switch("--typed", "The columns will hold tidy, typed values, unlike in training.")
    ] = False,
    output: Annotated[Path | None, options.output("FILE", "Write the export here.")] = None,
) -> None:
    """Write a model as SQL, search queries, PMML or Python."""
    from gpurules.export.sql_dialects import DIALECTS
    from gpurules.rule_set import load

    if to.lower() not in (formats := (*DIALECTS, *_OTHER_FORMATS)):
        raise InputError(f"--to must be one of {', '.join(formats)}, not {to!r}")
    check_output(output, model)
    given = options.given({"select": select, "reasons": reasons, "text": text} | asdict(score))
    settings: dict[str, Any] = {"typed": typed}
    for name, value in given.items():
        parameter, others = _EXPORT_OPTIONS[name]
        if to.lower() not in (formats := (*DIALECTS, *others)):
            raise InputError(f"--{name} is for {', '.join(formats)}, not for {to}")
        settings[parameter] = value
    write([_exported(load(model), to.lower(), settings).removesuffix("\n") + "\n"], output)


def _exported(rules: "RuleSet", to: str, settings: dict[str, Any]) -> str:
    if to in ("pmml", "python"):
        return rules.to_pmml(**settings) if to == "pmml" else rules.to_python(**settings)
    if to == "lucene":
        queries = rules.to_lucene(**settings).items()
        return _one_per_line([{"label": label, "query": query} for label, query in queries])
    if to == "elasticsearch":
        parts = rules.to_elasticsearch(**settings)
        writers: dict[str, Any] = {"index": partial(json.dumps, indent=2), "queries": _one_per_line}
        lines = (f'"{key}": {writers.get(key, json.dumps)(part)}' for key, part in parts.items())
        return "{" + ",\n".join(lines) + "}"
    return rules.to_sql(to, **settings)


def _one_per_line(entries: list[dict[str, object]]) -> str:
    """Write a JSON array without indentation, which would multiply the size of a vote's queries."""
    return "[\n" + ",\n".join(map(json.dumps, entries)) + "\n]"
