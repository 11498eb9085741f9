"""The settings that follow printed rules, so that the text is the whole model."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict

from gpurules.rules.schema import Column, Notation, Schema
from gpurules.rules.spelling import quote, spell_name
from gpurules.rules.tokeniser import Tokeniser, english_stop_words

LIST_WIDTH = 84


def input_settings(schema: Schema) -> Iterator[str]:
    yield f"input: {schema.kind}"
    if schema.text_column is not None:
        yield f"text column: {spell_name(schema.text_column)}"
    if schema.width is not None:
        yield f"width: {schema.width}"
    yield from listed("columns", map(_spell_column, schema.columns))
    if schema.strings != "exact":
        yield f"strings: {schema.strings}"
    if schema.tokeniser is not None:
        yield from _tokeniser_settings(schema.tokeniser)


def _spell_column(column: Column) -> str:
    position = "" if column.position is None else f" at {column.position}"
    return f"{spell_name(column.name)} {column.type}{position}" + "".join(
        _notation(column.notation)
    )


def _notation(notation: Notation) -> Iterator[str]:
    for key, value in asdict(notation).items():
        if value and isinstance(value, tuple):
            yield f" {key} {{{', '.join(map(quote, value))}}}"
        elif value is not None and value != ():
            yield f" {key.replace('_', ' ')} {spell_name(str(value))}"


def _tokeniser_settings(tokeniser: Tokeniser) -> Iterator[str]:
    options = [
        f"analyzer {tokeniser.analyzer}",
        "lower case" if tokeniser.lowercase else "keep case",
        *["fold forms"] * tokeniser.fold_forms,
    ]
    stop_words = tokeniser.stop_words
    if stop_words and stop_words >= english_stop_words():
        options.append("english stop words")
        stop_words -= english_stop_words()
    yield from listed("tokeniser", options)
    yield from listed("stop words", map(spell_name, sorted(stop_words)))


def listed(key: str, entries: Iterable[str]) -> Iterator[str]:
    """A long list takes several lines, each of which repeats the key."""
    line = ""
    for entry in entries:
        if line and len(line) + len(entry) > LIST_WIDTH:
            yield f"{key}: {line}"
            line = ""
        line = f"{line}, {entry}" if line else entry
    if line:
        yield f"{key}: {line}"
