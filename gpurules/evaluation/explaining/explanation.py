"""The `Explanation` of one row's prediction, and how it prints."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from gpurules.evaluation.tables import rule_body
from gpurules.printable import counted
from gpurules.rules import Condition
from gpurules.rules.conditions import Substring, expanded
from gpurules.rules.rule import Label, Rule
from gpurules.rules.spelling import quote, spell_comments, spell_label, spell_name

LISTED_BLOCKS = 10
"""Only so many blocked rules are listed, since one word can block hundreds of a tree's rules."""
_LEADERS = 2
"""The totals of this many best labels are always shown."""


class Match(NamedTuple):
    number: int
    """The rule's line among the printed rules, counted from 1."""
    rule: Rule
    decided: bool
    """Whether it was the first match, gave a label or an amount, or voted for the outcome."""
    is_default: bool = False


class Block(NamedTuple):
    """A rule that would have matched but for its negations."""

    number: int
    rule: Rule
    by: tuple[Condition, ...]
    """What the row has and the rule forbids: ``honda`` for ``NOT honda``."""


@dataclass(frozen=True)
class Explanation:
    """One row's prediction, and the rules behind it."""

    prediction: Label | list[Label]
    """A list for a multi-label model, and a number for a regression model."""
    matched: tuple[Match, ...]
    """The matching rules, in order. A first-match model's ``OTHERWISE`` is here if it decided."""
    blocked: tuple[Block, ...]
    totals: Mapping[Label, int]
    """The points of each label, highest first. Empty unless the rules vote."""
    start: Mapping[Label, int]
    """The part of ``totals`` that every row begins with."""
    unmet: frozenset[Condition] = frozenset()
    """The members of the matching rules' sets that the row does not meet."""
    prefix_words: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The commonest training words behind each prefix that helped to match or block a rule."""
    needed_lead: int | None = None
    """For a vote that can abstain: the points by which this row's best label must be ahead."""
    reasons: tuple[str, ...] = ()
    """The row's bins, or its terms, that add most to the log-odds, as the exports give them."""
    reasons_for: Label | None = None
    """The label that the reasons speak for, unless the model is a first match or a regression."""
    prints_reasons: bool = field(default=False, repr=False)
    """Whether the reasons tell more than the list of rules, as they do for a table's points."""
    start_rule: Rule | None = None
    """A regression model's ``START``. Its amount and those of ``matched`` make the prediction."""

    @property
    def labels(self) -> list[Label]:
        """The prediction as a list, for a single-label model too."""
        return self.prediction if isinstance(self.prediction, list) else [self.prediction]

    @property
    def words(self) -> list[str]:
        """The terms, or columns of a matrix, that the matching rules found in the row."""
        met = (c for match in self.matched for c in self.met(match.rule))
        return list(dict.fromkeys(term for c in met if not c.negated for term in c.terms))

    def met(self, rule: Rule) -> list[Condition]:
        """The conditions of a matching rule, and of each set only the members that hold."""
        return [member for member in expanded(rule.conditions) if member not in self.unmet]

    def to_dict(self) -> dict[str, Any]:
        """Plain data for ``json.dumps``."""
        behind = {prefix: list(words) for prefix, words in self.prefix_words.items()}
        return {
            "prediction": self.prediction,
            "totals": [
                {"label": label, "start": self.start[label], "points": points}
                for label, points in self.totals.items()
            ],
            **({} if self.start_rule is None else {"start": self.start_rule.amount}),
            **({} if self.needed_lead is None else {"needed_lead": self.needed_lead}),
            "reasons": list(self.reasons),
            **({} if self.reasons_for is None else {"reasons_for": self.reasons_for}),
            "matched": [rule_dict(m.number, m.rule) | {"decided": m.decided} for m in self.matched],
            "words": self.words,
            **({"prefix_words": behind} if behind else {}),
            "blocked": [
                rule_dict(n, rule) | {"by": list(map(str, by))} for n, rule, by in self.blocked
            ],
        }

    def __str__(self) -> str:
        return _narrate(self)


def rule_dict(number: int, rule: Rule) -> dict[str, Any]:
    conditions = list(map(str, rule.conditions))
    data = {"number": number, "conditions": conditions, "label": rule.label, "points": rule.points}
    if rule.scale is not None:
        data = {"number": number, "conditions": conditions, "amount": rule.amount}
    return data | {"comment": rule.comment} if rule.comment else data


def words_behind(
    conditions: Iterable[Condition], prefix_words: Mapping[str, tuple[str, ...]]
) -> dict[str, tuple[str, ...]]:
    """Select the entries of a model's ``prefix_words`` for the terms in these conditions."""
    terms = (term for condition in conditions for term in condition.terms)
    return {
        t: prefix_words[t] for t in terms if prefix_words.get(t) and not isinstance(t, Substring)
    }


def _notes(explanation: Explanation, rule: Rule, conditions: Iterable[Condition]) -> str:
    """Spell the rule's comment and its prefixes' words, as they follow a printed rule."""
    behind = words_behind(conditions, explanation.prefix_words).items()
    return spell_comments(
        [rule.comment, *(f"{term}: {', '.join(words)}" for term, words in behind)]
    )


def _narrate(explanation: Explanation) -> str:
    lines = [f"Prediction: {spell_labels(explanation.labels)}"]
    if explanation.needed_lead is not None:
        (best, first), (second, next_most) = list(explanation.totals.items())[:2]
        ahead = f"is {counted(first - next_most, 'point')} ahead of {spell_label(second)}"
        lines[0] += f" ({spell_label(best)} {ahead}, and needs {explanation.needed_lead})"
    if explanation.prints_reasons and explanation.reasons:
        label = explanation.reasons_for
        title = "Reasons" if label is None else f"Reasons for {spell_label(label)}"
        lines.append(f"{title}: {'; '.join(explanation.reasons)}")
    listed, left_out = abridged(explanation)
    if explanation.start_rule is not None:
        lines[0] = lines[0].removesuffix(".0")
        lines += _amounts(explanation, explanation.start_rule)
    else:
        lines += _votes(listed, bool(explanation.matched)) if listed.totals else _matches(listed)
    if left_out:
        lines.append(f"  {left_out}")
    if listed.words:
        words = (quote(w) if isinstance(w, Substring) else spell_name(w) for w in listed.words)
        lines.append(f"Words: {', '.join(words)}")
    if explanation.blocked:
        lines.append("Blocked:")
    for number, rule, by in nearest_blocks(explanation):
        blockers = ", ".join(map(str, by))
        notes = _notes(explanation, rule, by)
        lines.append(f"    rule {number}: {headline(rule)}  (by {blockers}){notes}")
    if len(explanation.blocked) > LISTED_BLOCKS:
        lines.append(f"    and {len(explanation.blocked) - LISTED_BLOCKS:,} more")
    return "\n".join(lines)


def spell_labels(labels: Iterable[Label]) -> str:
    return ", ".join(map(spell_label, labels)) or "(no label)"


def headline(rule: Rule, *, is_default: bool = False) -> str:
    """The rule without its training counts."""
    return f"{'OTHERWISE' if is_default else rule_body(rule)} => {rule.outcome(rule.points != 0)}"


def nearest_blocks(explanation: Explanation) -> list[Block]:
    """The blocked rules to list: those that came nearest to matching, and would weigh most."""

    def remoteness(block: Block) -> tuple[int, int]:
        return len(block.by), -abs(block.rule.points)

    return sorted(explanation.blocked, key=remoteness)[:LISTED_BLOCKS]


def abridged(explanation: Explanation, keep: Collection[Label] = ()) -> tuple[Explanation, str]:
    """Drop the matches of labels that only got negative points, and return a note about them.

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
    """Group the matches by label, strongest first. The leading and predicted labels always show."""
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
        text = headline(rule, is_default=is_default) + _notes(
            explanation, rule, explanation.met(rule)
        )
        yield f"  {'*' if decided else ' '} rule {number}: {text}"


def _votes(explanation: Explanation, any_matched: bool) -> Iterator[str]:
    yield "Points (* spoke for the outcome):" if any_matched else "No rule matched. Points:"
    for label, matches in votes_by_label(explanation).items():
        total, start = explanation.totals[label], explanation.start[label]
        yield f"  {spell_label(label)} {total:+d}, from {start:+d} at the start"
        for match in matches:
            vote = f"{'*' if match.decided else ' '} {match.rule.points:+3d}"
            notes = _notes(explanation, match.rule, explanation.met(match.rule))
            yield f"    {vote}  rule {match.number}: {rule_body(match.rule)}{notes}"


def _amounts(explanation: Explanation, start: Rule) -> Iterator[str]:
    lines = [(start.outcome().removeprefix("+"), "START")]
    for number, rule, *_ in sorted(explanation.matched, key=lambda m: -abs(m.rule.points)):
        notes = _notes(explanation, rule, explanation.met(rule))
        lines.append((rule.outcome(), f"rule {number}: {rule_body(rule)}{notes}"))
    width = max(len(amount) for amount, _ in lines)
    yield "Amounts:"
    yield from (f"  {amount:>{width}}  {text}" for amount, text in lines)
