"""`explain`: finding the rules that match each row, and those that a negation blocks."""

import gc
import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from gpurules.backends.arrays import bits
from gpurules.backends.arrays.device import HOST, HostArray
from gpurules.evaluation.applying import Trace, predictor_of, rules_and_input
from gpurules.evaluation.explaining.contributions import reasons_by_row
from gpurules.evaluation.explaining.explanation import Block, Explanation, Match, words_behind
from gpurules.prediction.attribution import checked_reasons
from gpurules.prediction.bins import is_table
from gpurules.prediction.decisions import Vote
from gpurules.rules import Model, Rule
from gpurules.rules.conditions import Condition, expanded
from gpurules.rules.rule import Label

_NO_CONDITIONS = frozenset[Condition]()


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Explanations form no cycles, so the collector would only scan them again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def explain(
    rule_set: Any, X: Any, *, label: Label | None = None, reasons: int = 3
) -> list[Explanation]:
    """An explanation for each row of ``X``, by a ``RuleSet`` or a fitted estimator.

    Each has at most ``reasons`` reasons for ``label``, whose default is that of `contributions`.
    """
    rules, X = rules_and_input(rule_set, X)
    return _explanations(rules, X, label, checked_reasons(reasons))


@_without_garbage_collection()
def _explanations(rules: Model, X: Any, label: Label | None, most: int) -> list[Explanation]:
    attribution = predictor_of(rules).attribution
    members = list(expanded(c for rule in rules for c in rule.conditions))
    opposites = (c.opposite() for c in members if c.negated)
    trace = Trace(rules, X, extra=[*members, *opposites, *attribution.conditions], warns=True)
    reasons_for, strongest = reasons_by_row(attribution, trace, label, most)
    alternatives = [_alternatives(trace, rule) for rule in rules]
    blocked = _blocked(trace)
    start = {rule.label: rule.points for rule in rules.defaults if rules.policy.votes}
    start_rule = None if rules.policy.has_classes else rules.defaults[0]
    # All rows share these `Match` records, which would otherwise take most of the memory.
    matches = [[Match(n, rule, flag) for flag in (False, True)] for n, rule in enumerate(rules, 1)]
    prints_reasons = rules.policy.adds_points and is_table(rules)
    explanations, lead_of = [], dict(rules.leads)
    for row, (labels, indices, totals) in enumerate(_outcomes(trace)):
        prediction = (labels or rules.answers)[-1] if rules.label_form == "single" else labels
        lead = None if rules.abstain is None else lead_of.get(next(iter(totals)), 0)
        matched, blocks = _matched(rules, matches, indices, labels, totals), blocked.pop(row, ())
        unmet = frozenset(
            member
            for index in indices
            for member, mask in alternatives[index]
            if not int(mask[row // 64]) >> row % 64 & 1
        )
        behind = {}
        if rules.prefix_words:
            met = (c for m in matched for c in expanded(m.rule.conditions) if c not in unmet)
            blockers = (c for block in blocks for c in block.by)
            found = [*(c for c in met if not c.negated), *blockers]
            behind = words_behind(found, rules.prefix_words)
        explanation = Explanation(
            prediction=prediction,
            matched=matched,
            blocked=tuple(blocks),
            totals=totals,
            start=start,
            unmet=unmet or _NO_CONDITIONS,
            prefix_words=behind,
            needed_lead=lead,
            reasons=strongest[row],
            reasons_for=reasons_for[row] if rules.classes and not rules.policy.is_ordered else None,
            prints_reasons=prints_reasons,
            start_rule=start_rule,
        )
        explanations.append(explanation)
    return explanations


def _alternatives(trace: Trace, rule: Rule) -> list[tuple[Condition, HostArray]]:
    """List the members of the rule's sets with their masks. A match needs only one of each set."""
    members = list(expanded(c for c in rule.conditions if len(c.members) > 1 and not c.negated))
    return list(zip(members, trace.masks(members), strict=True))


def _outcomes(trace: Trace) -> Iterator[tuple[list[Label], list[int], dict[Label, int]]]:
    """Yield each row's predicted labels or number, its matching rules and its totals of points."""
    classes, decider = trace.model.classes, trace.decider
    for _, matches in trace.blocks():
        votes = isinstance(decider, Vote) and decider.totals(matches).tolist()
        offsets = np.searchsorted(matches.row, np.arange(matches.n_rows + 1))
        if classes:
            rows = [list(itertools.compress(classes, row)) for row in trace.given(matches).tolist()]
        else:
            rows = decider.choice(matches)[:, None].tolist()
        for row, predicted in enumerate(rows):
            totals = zip(classes, votes[row], strict=True) if votes else ()
            yield (
                predicted,
                matches.rule[offsets[row] : offsets[row + 1]].tolist(),
                dict(sorted(totals, key=lambda total: -total[1])),
            )


def _matched(
    rules: Model,
    matches: Sequence[Sequence[Match]],
    indices: Sequence[int],
    labels: list[Label],
    totals: Mapping[Label, int],
) -> tuple[Match, ...]:
    """Pick the record of each matching rule that says whether it spoke for the outcome."""
    if rules.policy.is_ordered and not indices:
        return (Match(len(rules) + 1, rules.defaults[0], decided=True, is_default=True),)
    # With one label per row, negative points help the winner only if they hit the runner-up.
    losers = list(totals)[1:2] if rules.label_form == "single" else totals.keys() - labels

    if rules.abstain is not None and labels != list(totals)[:1]:
        labels = losers = []  # No rule speaks for an abstention.

    def decided(index: int, rule: Rule) -> bool:
        if rules.policy.votes:
            return rule.points != 0 and rule.label in (labels if rule.points > 0 else losers)
        return not rules.policy.is_ordered or index == indices[0]

    return tuple(matches[i][decided(i, rules.rules[i])] for i in indices)


def _blocked(trace: Trace) -> dict[int, list[Block]]:
    """Find each row's blocked rules. A missing value fails a negation too, but is no blocker."""
    blocked = defaultdict(list)
    for number, rule in enumerate(trace.model, 1):
        negations = [c for c in dict.fromkeys(expanded(rule.conditions)) if c.negated]
        if not negations:
            continue
        opposites = [condition.opposite() for condition in negations]
        against = trace.masks(opposites)
        others = trace.masks([c for c in rule.conditions if not c.negated])
        against &= np.bitwise_and.reduce([*others, *(trace.masks(negations) | against)])
        if not against.any():
            continue
        by_row, blocks = defaultdict[int, list[int]](list), dict[tuple[int, ...], Block]()
        which, rows = bits.members(HOST, against)
        for k, row in zip(which.tolist(), rows.tolist(), strict=True):
            by_row[row].append(k)
        for row, by in by_row.items():
            if (key := tuple(by)) not in blocks:
                blocks[key] = Block(number, rule, tuple(opposites[k] for k in key))
            blocked[row].append(blocks[key])
    return blocked
