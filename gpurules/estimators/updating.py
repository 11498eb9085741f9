"""`start_from`: finds the rules of an earlier model that can stay, and hands them to the learner.

A rule that the user has edited or commented is *pinned*: it stays whatever the data says.
"""

import math
import os
import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

from sklearn.base import BaseEstimator

from gpurules.encoding.encoded import Encoded
from gpurules.encoding.labels.targets import Targets
from gpurules.errors import InputError, RuleWarning
from gpurules.estimators.initial_rules import (
    UserRules,
    brief,
    class_numbers,
    labels_of,
    read_model,
    why_untestable,
)
from gpurules.learners.task import DECISIVE, Budget, GivenRule, OldRule, Start
from gpurules.learners.theory import ItemRule, Theory
from gpurules.printable import counted
from gpurules.rule_set import RuleSet
from gpurules.rules import Model, Rule, checksums
from gpurules.rules.conditions import Condition, Presence, Substring, expanded
from gpurules.rules.model import with_edits_noted
from gpurules.rules.rule import Label
from gpurules.rules.tokeniser import Tokeniser, is_prefix

StartFrom: TypeAlias = RuleSet | BaseEstimator | str | os.PathLike[str] | None

MOST_LISTED = 3
"""A message gives at most so many reasons for dropping rules."""


class Limits(NamedTuple):
    """The parameters that limit what a learned rule may say."""

    forbidden: Sequence[str]
    monotone: Collection[str]
    negation: bool
    max_conditions: int | None
    min_rows: int


def read_start(start: Any, for_regressor: bool = False) -> Model | None:
    """Read the model. An edited rule gets a comment, which pins it, and loses stale counts."""
    if start is None:
        return None
    if isinstance(start, BaseEstimator):
        if not hasattr(start, "rules_"):
            raise InputError(f"start_from is a {type(start).__name__} without rules: fit it first")
        start = start.rules_
    if not isinstance(start, RuleSet | str | os.PathLike):
        kinds = "a RuleSet, a fitted estimator, rule text or a Path"
        raise InputError(f"start_from must be {kinds}, not {start!r}")
    model = read_model("start_from", start, for_regressor)
    rules = list(with_edits_noted(model))
    for index in model.stale & set(range(len(rules))):
        rules[index] = replace(rules[index], covered=0, errors=0)
    return replace(model, rules=tuple(rules))


def fixed_and_refitted(old: Iterable[Rule], initial: UserRules) -> tuple[UserRules, list[Rule]]:
    """Divide the rules into those that must not change and the old ones that are refitted.

    No rule is there twice. An old rule that decides was once among the user's `initial_rules`, and
    goes on deciding.
    """
    fixed = set(map(_key, initial.rules))
    deciding, distinct = [], dict[tuple[str, str], Rule]()
    for rule in old:
        if (key := _key(rule)) in fixed:
            continue
        if _decides(rule):
            deciding.append(rule)
        elif (twin := distinct.get(key)) is None:
            distinct[key] = rule
        else:
            comment = "; ".join(dict.fromkeys(filter(None, [twin.comment, rule.comment])))
            distinct[key] = replace(twin, points=twin.points + rule.points, comment=comment)
    return initial._replace(rules=(*initial.rules, *deciding)), list(distinct.values())


def _decides(rule: Rule) -> bool:
    return rule.amount is None and rule.points >= DECISIVE


def _without_repeats(rules: Sequence[Rule]) -> list[Rule]:
    """Merge each two rules that differ only in that one has a prefix of the other's term.

    Earlier releases learned such pairs. The term stays if it has most of the prefix's rows.
    """
    kept: dict[int, Rule] = dict(enumerate(rules))
    places = {_form(rule, rule.conditions): at for at, rule in kept.items()}
    for at, rule in enumerate(rules):
        for other in (places.get(_form(rule, wider), -1) for wider in _widened(rule.conditions)):
            if at not in kept or other not in kept or (rule.comment and kept[other].comment):
                continue
            narrow, wide = kept[at], kept[other]
            share = narrow.covered / max(wide.covered, narrow.covered, 1)
            if narrow.comment or (share > 0.5 and not wide.comment):
                kept[at] = replace(narrow, points=narrow.points + kept.pop(other).points)
            else:
                kept[other] = replace(wide, points=wide.points + round(kept.pop(at).points * share))
    return list(kept.values())


def _widened(conditions: Sequence[Condition]) -> Iterator[tuple[Condition, ...]]:
    """Yield the conditions with each prefix of one term in that term's place, longest first."""
    for at, old in enumerate(conditions):
        if isinstance(old, Presence):
            word = old.feature.partition(" ")[0].rstrip("*")
            for prefix in (word[:length] + "*" for length in range(len(word), 0, -1)):
                if prefix != old.feature:
                    wider = Presence.of(prefix, column=old.column, negated=old.negated)
                    yield (*conditions[:at], wider, *conditions[at + 1 :])


def _form(rule: Rule, conditions: Iterable[Condition]) -> Hashable:
    return rule.label, rule.points > 0, frozenset(conditions)


def _key(rule: Rule) -> tuple[str, str]:
    return checksums.of_conditions(rule), str(rule.label)


def check_budget(rules: Sequence[Rule], budget: Budget) -> None:
    """Refuse a budget that has no room for the pinned rules."""
    pinned = UserRules(tuple(rule for rule in rules if rule.comment))
    if not budget.allows(Budget(len(pinned.rules), pinned.size)):
        raise InputError(
            f"start_from has {counted(len(pinned.rules), 'rule')}, with "
            f"{counted(pinned.size, 'condition')}, that must stay since they were edited or have a "
            "comment, and the budget has no room for them"
        )


def testable(rules: Sequence[Rule], encoded: Encoded, classes: Sequence[Label]) -> list[Rule]:
    """Return the rules that the data can test. A warning names the others, which leave."""
    kept, lost = [], defaultdict[str, list[Rule]](list)
    for rule in rules:
        if (why := why_untestable(rule, encoded, classes)) is None:
            kept.append(rule)
        elif rule.comment or _decides(rule):
            advice = "The rule is yours, or has a comment, so it leaves only if you delete it"
            raise InputError(f"start_from: {brief(rule)}: {why}. {advice}")
        else:
            lost[why].append(rule)
    reasons = [f"{brief(first)}: {why}" for why, (first, *_) in lost.items()]
    listed = "; ".join(reasons[:MOST_LISTED]) + "; ..." * (len(reasons) > MOST_LISTED)
    if lost and not kept:
        raise InputError(f"start_from: none of its rules suits this data: {listed}")
    if lost:
        share = f"{len(rules) - len(kept):,} of {counted(len(rules), 'rule')}"
        message = f"start_from: dropped {share} that this data cannot test: {listed}"
        warnings.warn(message, RuleWarning, stacklevel=5)
    return kept


def _allowed(rules: Sequence[Rule], limits: Limits, encoded: Encoded) -> list[Rule]:
    """Return the rules that are pinned, or that the parameters would still let a search learn."""

    def is_barred(member: Condition) -> bool:
        is_text = bool(member.terms) and (encoded.names is None or member.column is not None)
        return (member.negated and not limits.negation) or any(
            member.subject == name
            or (is_text and _lets_in(member.feature, name, encoded.tokeniser))
            for name in limits.forbidden
        )

    def is_allowed(rule: Rule) -> bool:
        is_short = len(rule.conditions) <= (limits.max_conditions or math.inf)
        may_count = limits.negation or rule.points >= 0 or rule.amount is not None
        return is_short and may_count and not any(map(is_barred, expanded(rule.conditions)))

    return [rule for rule in rules if rule.comment or is_allowed(rule)]


def _lets_in(term: str, name: str, tokeniser: Tokeniser) -> bool:
    """Whether a term stands for a forbidden name. This compares text, as the data may lack both."""
    name = tokeniser.fold(name)
    if isinstance(term, Substring):
        return name in term or term in name
    words, banned = (" ".join(tokeniser.word.findall(one.rstrip("*"))) for one in (term, name))
    pattern = rf"(?<!\w){re.escape(banned)}" + r"(?!\w)" * (not is_prefix(name))
    ending = words.split()[-len(banned.split()) :]
    is_completed = (
        is_prefix(term)
        and len(ending) == len(banned.split())
        and banned.startswith(" ".join(ending))
    )
    return bool(banned) and (is_completed or bool(re.search(pattern, words)))


def start_of(
    model: Model | None,
    rules: Sequence[Rule],
    limits: Limits,
    find_rows: Callable[[UserRules], list[GivenRule]],
    factor: float,
    encoded: Encoded,
    targets: Targets,
) -> Start | None:
    """Describe the earlier model to the learner, or return None if no rule of it can stay.

    ``rules`` are those of its rules that are to be refitted, and ``factor`` is the engine's.
    """
    if model is None or not (rules := _without_repeats(_allowed(rules, limits, encoded))):
        return None
    classes, old = labels_of(targets), UserRules(tuple(rules), model.scale)
    point = old.point(targets)
    # In a list of rules, a rule's counts leave out the rows of earlier ones, so they are not used.
    unit = factor / targets.row_weight * (model.policy.adds_points)
    found = [
        OldRule(
            given.conditions,
            given.items,
            given.label,
            rule.points * point,
            ((rule.covered - rule.errors) * unit, rule.errors * unit),
            given.rows,
            is_pinned=bool(rule.comment),
        )
        for rule, given in zip(rules, find_rows(old), strict=True)
    ]
    # Without items, nothing shows which way a rule moves with its columns.
    found = [r for r in found if r.items or r.is_pinned or not _tests_any(r, limits.monotone)]
    numbers = class_numbers(model.defaults, classes)
    starts = {numbers.get(r.label): r.points - model.offset_of(r.label) for r in model.defaults}
    knows_all = model.policy.adds_points and starts.keys() >= set(range(len(classes)))
    intercepts = [starts[k] * point for k in range(len(classes))] if knows_all else []
    total = sum(model.class_totals) if model.classes else model.defaults[0].covered
    return Start(found, intercepts, point, total * unit, limits.min_rows > 1)


def _tests_any(rule: OldRule, columns: Collection[str]) -> bool:
    return any(member.subject in columns for member in expanded(rule.conditions))


def with_comments(theory: Theory, commented: Sequence[Rule], classes: Sequence[Label]) -> Theory:
    """Give the theory's rules and defaults the comments that they had when they were supplied.

    Of equal rules the last counts, so a merged rule must come after its parts.
    """
    numbers = class_numbers(commented, classes)
    comments = {(r.conditions, numbers.get(r.label)): r.comment for r in commented if r.comment}

    def annotated(rule: ItemRule) -> ItemRule:
        comment = "" if rule.conditions else comments.get((rule.written, rule.label), "")
        return rule._replace(comment=comment)

    rules, defaults = (list(map(annotated, part)) for part in (theory.rules, theory.defaults))
    return replace(theory, rules=rules, defaults=defaults)
