"""An explanation as plain text."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from gpurules.encoding.spelling import spell_label, spell_name
from gpurules.evaluation.explanation import Block, Explanation, Match
from gpurules.rules.rule import Label, Rule

LISTED_BLOCKS = 10
"""Rules from a tree are mostly negations, and one word can block hundreds of them."""


def narrate(explanation: Explanation) -> str:
    lines = [f"Prediction: {spell_labels(explanation.labels)}"]
    lines += _votes(explanation) if explanation.totals else _matches(explanation)
    if explanation.words:
        lines.append(f"Words: {', '.join(map(spell_name, explanation.words))}")
    if explanation.blocked:
        lines.append("Blocked:")
    for number, rule, by in nearest_blocks(explanation):
        blockers = ", ".join(map(str, by))
        lines.append(f"    rule {number}: {headline(rule)}  (by {blockers})")
    if len(explanation.blocked) > LISTED_BLOCKS:
        lines.append(f"    and {len(explanation.blocked) - LISTED_BLOCKS:,} more")
    return "\n".join(lines)


def spell_labels(labels: Iterable[Label]) -> str:
    return ", ".join(map(spell_label, labels)) or "(no label)"


def headline(rule: Rule, *, is_default: bool = False) -> str:
    """The rule without its training counts."""
    points = f" {rule.points:+d}" if rule.points else ""
    return f"{'OTHERWISE' if is_default else _body(rule)} => {spell_label(rule.label)}{points}"


def nearest_blocks(explanation: Explanation) -> list[Block]:
    """The blocked rules to list: those that came nearest to matching, and would weigh most."""

    def remoteness(block: Block) -> tuple[int, int]:
        return len(block.by), -abs(block.rule.points)

    return sorted(explanation.blocked, key=remoteness)[:LISTED_BLOCKS]


def votes_by_label(explanation: Explanation) -> dict[Label, list[Match]]:
    """The two leading labels and all that were given or voted on, with their strongest first."""
    votes = defaultdict(list)
    for match in sorted(explanation.matched, key=lambda match: -abs(match.rule.points)):
        votes[match.rule.label].append(match)
    return {
        label: votes[label]
        for rank, label in enumerate(explanation.totals)
        if rank < 2 or label in votes or label in explanation.labels
    }


def _matches(explanation: Explanation) -> Iterator[str]:
    yield "Matched (* decided):" if explanation.matched else "No rule matched."
    for number, rule, decided, is_default in explanation.matched:
        yield f"  {'*' if decided else ' '} rule {number}: {headline(rule, is_default=is_default)}"


def _votes(explanation: Explanation) -> Iterator[str]:
    yield "Points (* spoke for the outcome):" if explanation.matched else "No rule matched. Points:"
    for label, matches in votes_by_label(explanation).items():
        total, start = explanation.totals[label], explanation.start[label]
        yield f"  {spell_label(label)} {total:+d}, from {start:+d} at the start"
        for match in matches:
            vote = f"{'*' if match.decided else ' '} {match.rule.points:+3d}"
            yield f"    {vote}  rule {match.number}: {_body(match.rule)}"


def _body(rule: Rule) -> str:
    return " AND ".join(map(str, rule.conditions)) or "ALWAYS"
