"""A learner's numbered rules, turned into a `RuleSet` in the user's own names."""

from gpurules.encoding.targets import Targets
from gpurules.encoding.training import Encoded
from gpurules.learners.theory import ItemRule, Theory
from gpurules.rules import Rule, RuleSet


def name_rules(
    theory: Theory, encoded: Encoded, targets: Targets, class_totals: list[float]
) -> RuleSet:
    classes = tuple(targets.classes.tolist())

    def named(rule: ItemRule) -> Rule:
        mistaken = tuple(
            (classes[k], weight)
            for k, weight in enumerate(rule.by_class)
            # With two classes, the errors can only be of the other one.
            if weight and k != rule.label and len(classes) > 2
        )
        conditions = tuple(map(encoded.condition, rule.conditions))
        return Rule(conditions, classes[rule.label], rule.p + rule.n, rule.n, rule.points, mistaken)

    rules = tuple(map(named, theory.rules))
    return RuleSet(
        rules=rules,
        defaults=tuple(map(named, theory.defaults)),
        classes=classes,
        schema=encoded.schema([condition for rule in rules for condition in rule.conditions]),
        class_totals=tuple(class_totals),
        label_form=targets.form,
        decision=theory.decision,
        estimate=theory.estimate,
    )
