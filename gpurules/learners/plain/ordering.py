"""From each label's rules to one model: their order, their counts and the defaults."""

from collections.abc import Mapping, Sequence
from functools import partial

from gpurules.backends.scores import laplace
from gpurules.learners.counting import unmatched, weigh_classes, weigh_sides
from gpurules.learners.plain.clauses import Rules, is_lacked_term
from gpurules.learners.search import Search, together
from gpurules.learners.task import ClassTask
from gpurules.learners.theory import ItemRule, Theory, rule_for


def theory_of(task: ClassTask, learned: Mapping[int, Rules]) -> Search[Theory]:
    """The user's rules come first, then the positive class's, then the most reliable."""
    engine, given = task.engine, (yield from task.counted_given())
    counted = yield from together(_counted(task, label, learned[label]) for label in learned)
    rules = [rule for label_rules in counted for rule in label_rules]
    first = task.judged if task.target else [task.positive]
    rules.sort(key=lambda rule: (rule.label not in first, -laplace(rule.p, rule.n)))
    if task.multi_label:
        rest = [unmatched(engine, learned[k], task.undecided[k]) for k in task.labels]
        counts = yield from together(map(weigh_sides, ([rows] for rows in rest), engine.classes))
        # The default of a label is to withhold it, so its errors are the rows that have it.
        defaults = [ItemRule((), label, n, p) for label, ((p, n),) in enumerate(counts)]
        return Theory(given + rules, defaults, "any", "smoothed")
    left = yield from _left_by(task, rules)
    # The rows that no rule matches would spoil the precision of a class that has a target.
    eligible = [k for k in task.labels if not (task.target and k in task.judged)] or task.labels
    if len(undescribed := set(task.labels) - set(learned)) == 1 and rules:
        (default,) = undescribed
    elif rules and not any(left) and rules[-1].label in eligible:
        default = rules[-1].label
    else:
        default = max(eligible, key=left.__getitem__)
    while rules and rules[-1].label == default and not task.abstains:
        rules.pop()
    last = rule_for(default, (), (yield from _left_by(task, rules)))
    return Theory(given + rules, [last], "first", "smoothed")


def _left_by(task: ClassTask, rules: Sequence[ItemRule]) -> Search[list[float]]:
    """Each class's weight among the rows that neither these rules nor the user's match."""
    rows = unmatched(task.engine, [rule.conditions for rule in rules], task.undecided[0])
    return (yield from weigh_classes(task.engine, [rows]))[0]


def _counted(task: ClassTask, label: int, rules: Rules) -> Search[list[ItemRule]]:
    """The rules with their counts, and with the terms to lack after the other conditions."""
    if not rules:
        return []
    counts = yield from weigh_sides(list(map(task.engine.cover, rules)), task.engine.classes[label])
    in_order = (tuple(sorted(rule, key=partial(is_lacked_term, task))) for rule in rules)
    return [ItemRule(rule, label, p, n) for rule, (p, n) in zip(in_order, counts, strict=True)]
