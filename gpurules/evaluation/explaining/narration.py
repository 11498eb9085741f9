"""An explanation as plain text."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

from gpurules.evaluation.explaining.explanation import Block, Explanation, Match
from gpurules.printable import counted
from gpurules.rules.rule import Label, Rule
from gpurules.rules.spelling import spell_label, spell_name

LISTED_BLOCKS = 10
"""Rules from a tree are mostly negations, and one word can block hundreds of them."""
_LEADERS = 2


def narrate(explanation: Explanation) -> str:
    lines = [f"Prediction: {spell_labels(explanation.labels)}"]
    listed, left_out = abridged(explanation)
    lines += _votes(listed, bool(explanation.matched)) if explanation.totals else _matches(listed)
    if left_out:
        lines.append(f"  {left_out}")
    if listed.words:
        lines.append(f"Words: {', '.join(map(spell_name, listed.words))}")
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


def abridged(explanation: Explanation, keep: Collection[Label] = ()) -> tuple[Explanation, str]:
    """Without the labels that never had a chance, and a note of them, if there are any.

    In a multi-label vote, a common word such as "said" speaks against dozens of rare labels.
    """
    if not (explanation.totals and isinstance(explanation.prediction, list)):
        return explanation, ""
    contenders = {*keep, *list(explanation.totals)[:_LEADERS]}
    contenders |= {label for label, points in explanation.start.items() if points > 0}
    contenders |= {match.rule.label for match in explanation.matched if match.rule.points > 0}
    others = {match.rule.label for match in explanation.matched} - contenders
    matched = tuple(match for match in explanation.matched if match.rule.label in contenders)
    note = f"and {counted(len(others), 'label')} that no rule spoke for, only against"
    return replace(explanation, matched=matched), note if others else ""


def votes_by_label(explanation: Explanation) -> dict[Label, list[Match]]:
    """The two leading labels and all that were given or voted on, with their strongest first."""
    votes = defaultdict(list)
    for match in sorted(explanation.matched, key=lambda match: -abs(match.rule.points)):
        votes[match.rule.label].append(match)
    return {
        label: votes[label]
        for rank, label in enumerate(explanation.totals)
        if rank < _LEADERS or label in votes or label in explanation.labels
    }


def _matches(explanation: Explanation) -> Iterator[str]:
    yield "Matched (* decided):" if explanation.matched else "No rule matched."
    for number, rule, decided, is_default in explanation.matched:
        yield f"  {'*' if decided else ' '} rule {number}: {headline(rule, is_default=is_default)}"


def _votes(explanation: Explanation, any_matched: bool) -> Iterator[str]:
    yield "Points (* spoke for the outcome):" if any_matched else "No rule matched. Points:"
    for label, matches in votes_by_label(explanation).items():
        total, start = explanation.totals[label], explanation.start[label]
        yield f"  {spell_label(label)} {total:+d}, from {start:+d} at the start"
        for match in matches:
            vote = f"{'*' if match.decided else ' '} {match.rule.points:+3d}"
            yield f"    {vote}  rule {match.number}: {_body(match.rule)}"


def _body(rule: Rule) -> str:
    return " AND ".join(map(str, rule.conditions)) or "ALWAYS"
