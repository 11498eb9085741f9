"""`initial_rules`: reads the user's rules, checks them against the data, and finds their rows.

`updating` does the same for the rules of ``start_from`` with these functions.
"""

import os
from collections.abc import Iterable, Sequence
from functools import reduce
from operator import and_
from typing import NamedTuple, TypeAlias

from gpurules.backends.arrays.logarithm import LN2
from gpurules.backends.engine import Engine
from gpurules.backends.engine.hardware import Hardware
from gpurules.encoding.encoded import Encoded, Lookup
from gpurules.encoding.labels.quantities import Quantities
from gpurules.encoding.labels.targets import Targets
from gpurules.errors import InputError
from gpurules.estimators.parameters import first_few
from gpurules.learners.task import GivenRule
from gpurules.prediction.partitioned import evaluate
from gpurules.rule_set import RuleSet
from gpurules.rules import Model, Rule
from gpurules.rules.conditions import expanded
from gpurules.rules.parsing import parse
from gpurules.rules.policies import SUM
from gpurules.rules.rule import NO_LABEL, Label
from gpurules.rules.spelling import spell_label
from gpurules.rules.storage import load
from gpurules.rules.validation import Fault, validate

InitialRules: TypeAlias = RuleSet | str | os.PathLike[str] | Sequence[Rule | str] | None


class UserRules(NamedTuple):
    """Rules that the user has supplied, with the scale of their points."""

    rules: tuple[Rule, ...] = ()
    scale: float = 1.0
    votes: bool = False
    """Whether the rules are a vote, where a rule of 0 points adds nothing. Otherwise it decides."""

    def point(self, targets: Targets) -> float:
        """Return the weight of one point. Unless a vote says otherwise, four double the odds."""
        if isinstance(targets, Quantities):
            return self.scale / targets.scale.unit
        return LN2 / 4 if self.scale == 1 else self.scale

    @property
    def size(self) -> int:
        return sum(condition.size for rule in self.rules for condition in rule.conditions)


def read_initial(initial: InitialRules, for_regressor: bool = False) -> UserRules:
    if initial is None:
        return UserRules()
    if isinstance(initial, RuleSet | os.PathLike | str):
        model = read_model("initial_rules", initial, for_regressor)
        return UserRules(model.rules, model.scale, model.policy.adds_points)
    if isinstance(initial, Sequence) and all(isinstance(r, Rule) and not r.scale for r in initial):
        return UserRules(tuple(rule for rule in initial if isinstance(rule, Rule)))
    if isinstance(initial, Sequence) and all(isinstance(r, Rule | str) for r in initial):
        return read_initial("\n".join(map(str, initial)), for_regressor)
    raise InputError(f"initial_rules must be a RuleSet, rule text or a Path, not {initial!r}")


def require_kind(parameter: str, rules: Sequence[Rule], for_regressor: bool) -> None:
    """Refuse rules with labels for a regressor, and rules with amounts for a classifier."""
    for rule in rules:
        if for_regressor and rule.amount is None:
            needed = "a regressor needs amounts, as in carat > 1 => +2000"
            raise InputError(f"{parameter} has a label in {brief(rule)}, but {needed}")
        if not for_regressor and rule.amount is not None:
            raise InputError(f"{parameter} is a regression model, so it needs RuleRegressor")


def labels_of(targets: Targets) -> list[Label]:
    """List the labels that rules may have."""
    return [NO_LABEL] if isinstance(targets, Quantities) else targets.classes.tolist()


def read_model(
    parameter: str, source: RuleSet | str | os.PathLike[str], for_regressor: bool
) -> Model:
    """Read a model from a `RuleSet`, rule text or a file. An error names the parameter."""
    decision = SUM.name if for_regressor else None
    if isinstance(source, RuleSet):
        return source
    try:
        if not isinstance(source, str):
            return load(source, needs_default=False, decision=decision)
        if "=>" not in source and "\n" not in source:
            advice = f"Give a file as a pathlib.Path, or with --{parameter.replace('_', '-')}"
            raise InputError(f"{source!r} is no rule. {advice}")
        return parse(source, needs_default=False, decision=decision)
    except InputError as error:
        raise InputError(f"{parameter}: {error}") from None


def given_rules(
    engine: Engine,
    encoded: Encoded,
    classes: Sequence[Label],
    hardware: Hardware,
    initial: UserRules,
) -> list[GivenRule]:
    """Check the rules against the data, and find their rows as `predict` would."""
    if not (rules := initial.rules):
        return []
    for rule in rules:
        if why := why_untestable(rule, encoded, classes):
            raise InputError(f"initial_rules: {brief(rule)}: {why}")
    conditions = list(dict.fromkeys(c for rule in rules for c in rule.conditions))
    truth = evaluate(encoded.source, encoded.schema(conditions), conditions, hardware)
    where = {c: engine.adopt(truth.masks[k, :], truth.device) for k, c in enumerate(conditions)}
    numbers, lookup = class_numbers(rules, classes), Lookup(encoded)
    return [
        GivenRule(
            rule.conditions,
            lookup.items(rule.conditions),
            numbers[rule.label],
            rule.points if rule.points or initial.votes else None,
            reduce(and_, map(where.__getitem__, rule.conditions), engine.all_rows).stored(),
        )
        for rule in rules
    ]


def class_numbers(rules: Iterable[Rule], classes: Sequence[Label]) -> dict[Label, int]:
    """Map each of the rules' labels that is a class to that class's number."""
    return {
        written: number
        for written in {rule.label for rule in rules}
        for spelled in [spell_label(written)]
        for number, label in reversed(list(enumerate(classes)))
        # Typed without quotes, the label "7" reads as a number.
        if label in (written, spelled) or str(label) == written
    }


def why_untestable(rule: Rule, encoded: Encoded, classes: Sequence[Label]) -> str | None:
    """Return the reason why the data cannot test the rule, or None if it can."""
    if not class_numbers([rule], classes):
        return f"y has no such label; it has {first_few(list(map(spell_label, classes)))}"
    for condition in expanded(rule.conditions):
        name = condition.subject
        if name in encoded.ignored and name not in encoded.types:
            return f"the column {name!r} is not used: {encoded.ignored[name]}"
        if encoded.names is not None and encoded.names.position(name) is None:
            return f"there is no column {name!r}"
    bare, schema = Rule(rule.conditions, 0), encoded.schema(rule.conditions)
    try:
        validate(Model(rules=(bare,), defaults=(Rule((), 0),), classes=(0,), schema=schema))
    except Fault as fault:
        return fault.cause
    return None


def brief(rule: Rule) -> str:
    """Print the rule for a message, without its counts or its comment."""
    return str(Rule(rule.conditions, rule.label, points=rule.points, scale=rule.scale))
