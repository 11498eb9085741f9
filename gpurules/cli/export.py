"""``export``."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gpurules.cli import options
from gpurules.cli.output import check_output, write
from gpurules.errors import InputError

if TYPE_CHECKING:
    from gpurules.rule_set import RuleSet

FORMATS = ("duckdb", "postgresql", "sqlite", "lucene", "elasticsearch", "pmml", "python")


def export(
    model: options.ModelFile,
    to: Annotated[str, typer.Option(metavar="FORMAT", help=f"{', '.join(FORMATS)}.")],
    text: options.OtherText = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write the export here.")
    ] = None,
) -> None:
    """Write a model as SQL, search queries, PMML or Python."""
    from gpurules.rule_set import load

    if to.lower() not in FORMATS:
        raise InputError(f"--to must be one of {', '.join(FORMATS)}, not {to!r}")
    if output is not None:
        check_output(output, model)
    write([_exported(load(model), to.lower(), text).removesuffix("\n") + "\n"], output)


def _exported(rules: "RuleSet", to: str, text: str | None) -> str:
    if to in ("pmml", "python"):
        if text is not None:
            raise InputError(f"--text names a column of a database or an index, not of {to}")
        return rules.to_pmml() if to == "pmml" else rules.to_python()
    if to == "lucene":
        queries = rules.to_lucene(text_column=text).items()
        return _one_a_line([{"label": label, "query": query} for label, query in queries])
    if to == "elasticsearch":
        parts = rules.to_elasticsearch(text_column=text)
        index = json.dumps(parts["index"], indent=2)
        return f'{{"index": {index},\n"queries": {_one_a_line(parts["queries"])}}}'
    return rules.to_sql(to, text_column=text)


def _one_a_line(entries: list[dict[str, object]]) -> str:
    """A JSON array. Indenting a vote's queries would multiply their size."""
    return "[\n" + ",\n".join(map(json.dumps, entries)) + "\n]"
