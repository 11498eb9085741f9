"""A rule set as text: the rules, then the settings that they need in order to run."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from gpurules.encoding.schema import Column, Schema
from gpurules.encoding.spelling import spell_label, spell_name, spell_number
from gpurules.encoding.tokeniser import Tokeniser
from gpurules.rules.rule import spell_rule

if TYPE_CHECKING:
    from gpurules.rules.rule_set import RuleSet

DEFAULT_ARROWS = {"first": "OTHERWISE =>", "any": "OTHERWISE => NOT", "vote": "START =>"}
LIST_WIDTH = 84


def spell_rule_set(rule_set: "RuleSet") -> str:
    votes = rule_set.decision == "vote"
    default_arrow = DEFAULT_ARROWS[rule_set.decision]
    lines = [
        *(spell_rule(rule, with_points=votes, arrow="ALWAYS =>") for rule in rule_set.rules),
        *(spell_rule(rule, with_points=votes, arrow=default_arrow) for rule in rule_set.defaults),
        "",
        *_output_settings(rule_set),
        *_input_settings(rule_set.schema),
    ]
    return "\n".join(lines)


def english_stop_words() -> frozenset[str]:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS  # Slow to import.

    return frozenset(ENGLISH_STOP_WORDS)


def _output_settings(rule_set: "RuleSet") -> Iterator[str]:
    yield f"decision: {rule_set.decision}"
    if rule_set.estimate != "laplace":
        yield f"estimate: {rule_set.estimate}"
    if rule_set.scale != 1:
        yield f"scale: {spell_number(rule_set.scale)}"
    if rule_set.label_form != "single":
        yield f"labels: {rule_set.label_form}"
    if rule_set.target is not None:
        yield f"target: {spell_name(rule_set.target)}"
    yield from _listed("classes", map(spell_label, rule_set.classes))
    yield from _listed("class totals", map(spell_number, rule_set.class_totals))


def _input_settings(schema: Schema) -> Iterator[str]:
    yield f"input: {schema.kind}"
    if schema.text_column is not None:
        yield f"text column: {spell_name(schema.text_column)}"
    if schema.width is not None:
        yield f"width: {schema.width}"
    yield from _listed("columns", map(_spell_column, schema.columns))
    if schema.tokeniser is not None:
        yield from _tokeniser_settings(schema.tokeniser)


def _spell_column(column: Column) -> str:
    position = "" if column.position is None else f" at {column.position}"
    return f"{spell_name(column.name)} {column.type}{position}"


def _tokeniser_settings(tokeniser: Tokeniser) -> Iterator[str]:
    options = ["lower case" if tokeniser.lowercase else "keep case", f"ngrams {tokeniser.ngrams}"]
    stop_words = tokeniser.stop_words
    if stop_words and stop_words >= english_stop_words():
        options.append("english stop words")
        stop_words -= english_stop_words()
    yield from _listed("tokeniser", options)
    yield from _listed("stop words", map(spell_name, sorted(stop_words)))


def _listed(key: str, entries: Iterable[str]) -> Iterator[str]:
    """A long list takes several lines, each of which repeats the key."""
    line = ""
    for entry in entries:
        if line and len(line) + len(entry) > LIST_WIDTH:
            yield f"{key}: {line}"
            line = ""
        line = f"{line}, {entry}" if line else entry
    if line:
        yield f"{key}: {line}"
