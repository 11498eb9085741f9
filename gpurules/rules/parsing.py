"""Turns printed or hand-written rules into a `Model`, and infers what the text does not declare."""

import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from gpurules.errors import InputError, RuleWarning
from gpurules.printable import mention
from gpurules.rules import amounts, grammar
from gpurules.rules.conditions import Condition, Contains, Substring, expanded, with_order
from gpurules.rules.document import checked, to_document
from gpurules.rules.grammar import DraftRule
from gpurules.rules.limits import MAX_FILE_BYTES, MAX_LINE_LENGTH, MAX_RULES
from gpurules.rules.model import Model
from gpurules.rules.policies import ANY, FIRST, POLICIES, SUM, VOTE, Decision, Policy
from gpurules.rules.rule import NO_LABEL, Label, Rule
from gpurules.rules.schema import Column, ColumnType, Schema, orders_of
from gpurules.rules.spelling import read_comment, read_prefix_words, shown
from gpurules.rules.tokeniser import Tokeniser, english_stop_words
from gpurules.rules.validation import Fault, validate
from gpurules.rules.words import Line, Word

_UNNAMED = re.compile(r"x([0-9]{1,12})")
"""What the columns of an array without names are called."""
_NARROWEST_FIRST: tuple[ColumnType, ...] = ("number", "date", "boolean", "category", "flag", "text")


def infer_schema(settings: Mapping[str, Any], conditions: Sequence[Condition]) -> Schema:
    """The input that the rules need, as the settings declare it or the conditions imply it."""
    kind = settings.get("input", "text" if _reads_documents(settings, conditions) else "columns")
    columns = tuple(settings.get("columns", ()))
    if kind == "columns" and not columns:
        columns = _infer_columns(conditions)
    has_text = kind == "text" or any(column.type == "text" for column in columns)
    terms = [c.feature for c in conditions if kind == "text" or c.column is not None]
    has_tokeniser = has_text or "tokeniser" in settings or "stop words" in settings
    tokeniser = _tokeniser(settings, terms) if has_tokeniser else None
    width, strings = settings.get("width"), settings.get("strings", "exact")
    return Schema(kind, columns, width, tokeniser, settings.get("text column"), strings)


def _reads_documents(settings: Mapping[str, Any], conditions: Sequence[Condition]) -> bool:
    if "columns" in settings or "width" in settings:
        return False
    only_terms = all(c.terms and c.column is None for c in conditions)
    unnamed = all(_UNNAMED.fullmatch(c.feature) and not isinstance(c, Contains) for c in conditions)
    return "text column" in settings or (only_terms and not unnamed)


def _infer_columns(conditions: Sequence[Condition]) -> tuple[Column, ...]:
    uses = defaultdict(list)
    for condition in conditions:
        uses[condition.subject].append(condition)
    unnamed = all(_UNNAMED.fullmatch(name) for name in uses)
    return tuple(
        Column(name, _infer_type(tests), int(name[1:]) if unnamed else None)
        for name, tests in uses.items()
    )


def _infer_type(tests: Sequence[Condition]) -> ColumnType:
    """The type that suits the tests best. Validation reports any that it does not suit."""
    fit = {
        kind: sum(1 + test.value_suits(kind) for test in tests if test.can_test(kind))
        for kind in _NARROWEST_FIRST
    }
    return "category" if len(set(fit.values())) == 1 else max(fit, key=fit.__getitem__)


def _tokeniser(settings: Mapping[str, Any], terms: Sequence[str]) -> Tokeniser:
    options = dict(settings.get("tokeniser", ()))
    stop_words = frozenset(settings.get("stop words", ()))
    # Capitals in a word are a mistake, but if all terms are substrings, their case is meant.
    keeps_case = all(isinstance(t, Substring) for t in terms) and any(t != t.lower() for t in terms)
    return Tokeniser(
        lowercase=options.get("lowercase", not keeps_case),
        stop_words=stop_words | english_stop_words() if "english" in options else stop_words,
        # The text of version 1 always gave its ngrams, and never an analyzer.
        analyzer=options.get("analyzer", "alphanumeric" if "ngrams" in options else "word"),
        fold_forms="fold_forms" in options,
    )


@dataclass
class _Draft:
    """What has been read of the text so far."""

    rules: dict[int, DraftRule] = field(default_factory=dict)
    """The rules and the defaults, by line number."""
    settings: dict[str, Any] = field(default_factory=dict)
    lines: dict[str | int, int] = field(default_factory=dict)
    """The line of each part that a `Fault` can name."""
    needs_default: bool = True
    prefix_words: dict[str, tuple[str, ...]] = field(default_factory=dict)
    above: list[str] = field(default_factory=list)
    """The comments on the lines just read, which belong to a rule if one comes next."""
    in_doubt: list[tuple[int, str]] = field(default_factory=list)
    """The number and text of each line whose ``#`` may not be meant as a comment."""


def parse(text: str, needs_default: bool = True, decision: Decision | None = None) -> Model:
    """Parse and validate rule text.

    Rules that a learner starts from need no default, since it will choose one. ``decision`` is used
    unless the text declares one. Without it or a START line, ``=> +1`` could be a label.
    """
    draft = _read(text)
    if decision is not None:
        draft.settings.setdefault("decision", decision)
    draft.needs_default = needs_default
    model = _build(draft)
    try:
        checked(to_document(model))
        validate(model)
    except Fault as fault:
        line = draft.lines.get(fault.part)
        raise InputError(f"line {line}: {fault.cause}" if line else str(fault)) from None
    return model


@contextmanager
def _on_line(number: int) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"line {number}: {error}") from None


def _read(text: str) -> _Draft:
    if len(text) > MAX_FILE_BYTES or text.count("\n") > 4 * MAX_RULES:
        raise InputError(f"the text is too large for a model of at most {MAX_RULES:,} rules")
    draft = _Draft()
    for number, line in enumerate(re.split(r"\r\n?|\n", text.removeprefix("\ufeff")), start=1):
        with _on_line(number):
            if len(line) > MAX_LINE_LENGTH:
                raise InputError(f"a line may have at most {MAX_LINE_LENGTH:,} characters")
            _read_line(draft, Line(line), number)
    if draft.in_doubt:
        (number, line), n_more = draft.in_doubt[0], len(draft.in_doubt) - 1
        where = f"line {number}" + f" and {n_more:,} more" * bool(n_more)
        advice = f"{grammar.HASH_ADVICE}. If you mean a comment, set the # apart with spaces"
        warnings.warn(f"{where}: in {shown(line)}, {advice}.", RuleWarning, stacklevel=4)
    if not draft.rules:
        raise InputError("there are no rules: a rule is a line such as  bike AND NOT honda => x")
    return draft


def _read_line(draft: _Draft, line: Line, number: int) -> None:
    above, comment = draft.above, read_comment(line.comment)
    if line.hash_is_in_doubt:
        draft.in_doubt.append((number, line.text))
    # A blank line ends a comment, and so does a rule that is commented out.
    if line.words or not line.comment or grammar.is_commented_out(line):
        draft.above = []
    elif comment:
        draft.above.append(comment)
    if grammar.is_rule(line):
        comment = "; ".join(filter(None, [" ".join(above), comment]))
        draft.rules[number] = grammar.read_rule(line)._replace(comment=comment)
        # A rule that was edited may still have the remark on a prefix that it has lost.
        terms = {term for c in draft.rules[number].conditions for term in c.terms}
        listed = read_prefix_words(line.comment)
        draft.prefix_words |= {term: words for term, words in listed.items() if term in terms}
    elif line.words:
        key, value = grammar.read_setting(line)
        if key not in draft.settings:
            draft.settings[key], draft.lines[key] = value, number
        elif key in grammar.LIST_SETTINGS:
            draft.settings[key] += value
        else:
            raise InputError(f"{key} is already set on line {draft.lines[key]}")


def _build(draft: _Draft) -> Model:
    settings = draft.settings
    if "label columns" in settings:
        if "classes" in settings:
            raise InputError(f"line {draft.lines['classes']}: give classes or label columns")
        settings["classes"], draft.lines["classes"] = (
            settings["label columns"],
            draft.lines["label columns"],
        )
        settings.setdefault("labels", "matrix")
    _read_cuts(draft)
    policy = _policy(draft)
    classes, label_of = _classes(draft) if policy.has_classes else _no_classes(draft)
    schema = infer_schema(
        settings, [c for r in draft.rules.values() for c in expanded(r.conditions)]
    )
    rules = _rules(draft, label_of)
    if not policy.has_classes:
        rules, settings["scale"] = _with_amounts(draft, rules)
    ordinary = [line for line, rule in draft.rules.items() if not rule.default_arrow]
    in_order = classes if "label columns" in settings else sorted(classes)
    defaults = _default_lines(draft, rules, policy, classes if policy.is_ordered else in_order)
    draft.lines.update(enumerate(ordinary + list(defaults.values())))
    return Model(
        rules=tuple(rules[line] for line in ordinary),
        defaults=tuple(rules.get(line, Rule((), label)) for label, line in defaults.items()),
        classes=tuple(in_order),
        class_totals=_class_totals(draft, classes),
        schema=_with_lines(schema, draft),
        decision=policy.name,
        label_form=settings.get("labels", policy.label_forms[0]),
        estimate=settings.get("estimate", "laplace"),
        scale=settings.get("scale", 1.0),
        offsets=tuple((label_of(word), n) for word, n in settings.get("offsets", ())),
        abstain=label_of(settings["abstain"]) if "abstain" in settings else None,
        leads=tuple((label_of(word), n) for word, n in settings.get("leads", ())),
        positive=label_of(settings["positive"]) if "positive" in settings else None,
        monotone=tuple(settings.get("monotone", ())),
        forbid=tuple(settings.get("forbid", ())),
        target=settings.get("target"),
        prefix_words=draft.prefix_words,
        checksums="".join(settings.get("checksums", ())),
    )


def _read_cuts(draft: _Draft) -> None:
    """A cut such as ``grade <= C`` needs its column's order, which is declared after the rules."""
    if orders := orders_of(draft.settings.get("columns", ())):
        for line, rule in draft.rules.items():
            with _on_line(line):
                rule.conditions[:] = (with_order(c, orders) for c in rule.conditions)


def _with_lines(schema: Schema, draft: _Draft) -> Schema:
    """Note the first line that names each column, for the error if the data lacks that column."""
    names: dict[str, str] = {}
    for line, rule in draft.rules.items():
        for condition in expanded(rule.conditions):
            name = condition.subject
            if schema.columns and name not in names:
                names[name] = mention(name, line)
    columns = (replace(c, name=names.get(c.name, c.name)) for c in schema.columns)
    return replace(schema, columns=tuple(columns))


def _policy(draft: _Draft) -> Policy:
    """The declared or implied way of deciding, which every rule must then be written for."""
    policy = POLICIES.get(draft.settings.get("decision", _implied_policy(draft).name))
    if policy is None:
        *others, last = POLICIES
        known = f"{', '.join(others)} or {last}"
        raise InputError(f"line {draft.lines['decision']}: the decision is {known}")
    for line, rule in draft.rules.items():
        with _on_line(line):
            _check_written_for(policy, rule)
    return policy


def _implied_policy(draft: _Draft) -> Policy:
    """Tell the way of deciding from how the rules and defaults are written."""
    rules = draft.rules.values()
    if any(rule.points is not None for rule in rules):
        return VOTE
    if starts := [rule.label.label() for rule in rules if rule.default_arrow == SUM.default_arrow]:
        return VOTE if "classes" in draft.settings or isinstance(starts[0], str | bool) else SUM
    if any(rule.covered and rule.errors is None and rule.label.text[:1] in "+-" for rule in rules):
        return SUM
    denies = any(rule.default_arrow == ANY.default_arrow for rule in rules)
    return ANY if denies or draft.settings.get("labels", "single") != "single" else FIRST


def _check_written_for(policy: Policy, rule: DraftRule) -> None:
    where = f"where the decision is {policy.name}"
    if rule.default_arrow not in (None, policy.default_arrow):
        outcome = "label" if policy.has_classes else "amount"
        raise InputError(f"{where}, a default reads: {policy.default_arrow} {outcome}")
    if policy.votes and rule.points is None:
        raise InputError("where rules vote, each needs points after its label, such as +1")
    if not policy.has_classes:
        if rule.points is not None or rule.errors is not None:
            raise InputError(f"{where}, a rule has no label or errors:  x > 1 => +2.5  (covers 9)")
        amounts.check_amount(rule.label.amount())
    elif rule.covered and rule.errors is None:
        raise InputError('expected ", errors" after the rows that the rule covers')


def _classes(draft: _Draft) -> tuple[list[Label], Callable[[Word], Label]]:
    """The classes in the order written, and what each word for one stands for."""
    used = [rule.label for rule in draft.rules.values()]
    used += [word for rule in draft.rules.values() for word, _ in rule.mistaken]
    words = draft.settings.get("classes", used)
    types = {type(word.label()) for word in words}
    are_text = str in types or (bool in types and len(types) > 1)

    def label_of(word: Word) -> Label:
        label = word.text if are_text else word.label()
        return float(word.text) if float in types and type(label) is int else label

    classes = [label_of(word) for word in words]
    return classes if "classes" in draft.settings else sorted(set(classes)), label_of


def _no_classes(draft: _Draft) -> tuple[list[Label], Callable[[Word], Label]]:
    if line := draft.lines.get("classes"):
        raise InputError(f"line {line}: classes are declared, but rules with amounts have none")
    return [], lambda _: NO_LABEL


def _class_totals(draft: _Draft, classes: Sequence[Label]) -> tuple[float, ...]:
    totals = draft.settings.get("class totals", ())
    if len(totals) != len(classes) or "label columns" in draft.settings:
        return tuple(totals)
    return tuple(total for _, total in sorted(zip(classes, totals, strict=True)))


def _rules(draft: _Draft, label_of: Callable[[Word], Label]) -> dict[int, Rule]:
    return {
        line: Rule(
            conditions=tuple(rule.conditions),
            label=label_of(rule.label),
            covered=rule.covered,
            errors=rule.errors or 0,
            points=rule.points or 0,
            mistaken=tuple((label_of(word), weight) for word, weight in rule.mistaken),
            comment=rule.comment,
        )
        for line, rule in draft.rules.items()
    }


def _with_amounts(draft: _Draft, rules: dict[int, Rule]) -> tuple[dict[int, Rule], float]:
    """The rules with their amounts as points, and the amount of one point."""
    if line := draft.lines.get("scale"):
        raise InputError(f"line {line}: amounts are in the target's unit, so they have no scale")
    points, exponent = amounts.as_points([rule.label.amount() for rule in draft.rules.values()])
    pairs = zip(rules.items(), points, strict=True)
    return {at: replace(rule, points=n) for (at, rule), n in pairs}, amounts.power_of_ten(exponent)


def _default_lines(
    draft: _Draft, rules: dict[int, Rule], policy: Policy, classes: Sequence[Label]
) -> dict[Label, int]:
    """The line of each label's default, in class order, or 0 if the text leaves it implicit."""
    lines = [line for line, rule in draft.rules.items() if rule.default_arrow]
    if policy.is_ordered:
        if not lines and not draft.needs_default:
            return {classes[0]: 0}
        if not lines:
            are_signed = all(rule.label.text[:1] in ("+", "-") for rule in draft.rules.values())
            advice = ", or where amounts add up: START => amount" * are_signed
            raise InputError(
                f"line {max(rules)}: the last rule must be: OTHERWISE => label{advice}"
            )
        if later := [line for line in rules if line > lines[0]]:
            raise InputError(f"line {later[0]}: no row gets past OTHERWISE on line {lines[0]}")
        return {rules[lines[0]].label: lines[0]}
    by_label = dict.fromkeys(classes or [NO_LABEL], 0)
    for line in lines:
        label = rules[line].label
        if by_label.get(label):
            owner = shown(label) if classes else "the model"
            raise InputError(f"line {line}: {owner} has a default on line {by_label[label]}")
        by_label[label] = line
    return by_label
