"""Turns a learner's numbered rules into a `RuleSet`, in the user's names and weights."""

import heapq
import math
from dataclasses import replace
from functools import partial

from gpurules.encoding.labels.targets import Targets
from gpurules.encoding.training import Encoded
from gpurules.learners.conjunctions import without_implied_terms
from gpurules.learners.theory import ItemRule, Theory
from gpurules.rule_set import RuleSet
from gpurules.rules import Condition, Rule
from gpurules.rules.amounts import exponent_of
from gpurules.rules.model import regression_model
from gpurules.rules.rule import MOST_MISTAKEN


def in_user_weight(count: float, unit: float) -> float:
    """Convert a count to the user's weights. A fraction keeps seven digits; the rest is noise."""
    weight = count * unit
    return round(weight, max(0, 6 - math.floor(math.log10(weight)))) if weight else 0.0


def before_rescaling(theory: Theory, factor: float) -> Theory:
    """Return the theory with the counts that it would have outside `Engine.rescaled`."""

    def counted(rule: ItemRule) -> ItemRule:
        by_class = [weight / factor for weight in rule.by_class]
        return rule._replace(p=rule.p / factor, n=rule.n / factor, by_class=by_class)

    if factor == 1:
        return theory
    rules, defaults = (list(map(counted, part)) for part in (theory.rules, theory.defaults))
    return replace(theory, rules=rules, defaults=defaults)


def name_rules(
    theory: Theory, encoded: Encoded, targets: Targets, class_totals: list[float], unit: float
) -> RuleSet:
    """Make a classifier's model. ``unit`` is a learner's weight of 1, in the user's weights."""
    classes, weight_of = tuple(targets.classes.tolist()), partial(in_user_weight, unit=unit)

    def named(rule: ItemRule) -> Rule:
        # With two classes, the errors can only be of the other one.
        others = [
            k for k, w in enumerate(rule.by_class) if w and k != rule.label and len(classes) > 2
        ]
        # Only the commonest errors are kept, except by ZeroR, whose whole model is those counts.
        if theory.estimate != "add-one":
            others = sorted(heapq.nlargest(MOST_MISTAKEN, others, key=rule.by_class.__getitem__))
        mistaken = tuple((classes[k], weight_of(rule.by_class[k])) for k in others)
        conditions = _conditions(rule, encoded)
        covered, errors = weight_of(rule.p + rule.n), weight_of(rule.n)
        label = classes[rule.label]
        return Rule(conditions, label, covered, errors, rule.points, mistaken, rule.comment)

    rules = tuple(map(named, theory.rules))
    offsets = {k: int(points) for k, points in enumerate(theory.offsets) if points}
    starts = (d._replace(points=d.points + offsets.get(d.label, 0)) for d in theory.defaults)
    conditions = [condition for rule in rules for condition in rule.conditions]
    return RuleSet(
        rules=rules,
        defaults=tuple(map(named, starts)),
        classes=classes,
        schema=encoded.schema(conditions),
        prefix_words=encoded.prefix_words(conditions),
        class_totals=tuple(map(weight_of, class_totals)),
        label_form=targets.form,
        decision=theory.decision,
        estimate=theory.estimate,
        scale=theory.scale,
        offsets=tuple((classes[k], points) for k, points in offsets.items()),
        leads=tuple((classes[k], points) for k, points in enumerate(theory.leads)),
    )


def name_amounts(theory: Theory, encoded: Encoded, unit: float) -> RuleSet:
    """Do as `name_rules` does, for a regression."""
    by_rule, (start,) = [_conditions(rule, encoded) for rule in theory.rules], theory.defaults
    conditions = [condition for rule in by_rule for condition in rule]
    model = regression_model(
        by_rule,
        [rule.points for rule in theory.rules],
        [in_user_weight(rule.p, unit) for rule in theory.rules],
        start=start.points,
        exponent=exponent_of(theory.scale),
        total=in_user_weight(start.p, unit),
        comments=[rule.comment for rule in theory.rules],
        schema=encoded.schema(conditions),
        prefix_words=encoded.prefix_words(conditions),
    )
    defaults = (replace(model.defaults[0], comment=start.comment),)
    return RuleSet(**replace(model, defaults=defaults).fields())


def _conditions(rule: ItemRule, encoded: Encoded) -> tuple[Condition, ...]:
    simplest = without_implied_terms(rule.conditions, encoded.implies)
    return rule.written or tuple(map(encoded.condition, simplest))
