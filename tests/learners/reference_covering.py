"""Olex, REP, IREP and Swap-1, slowly and obviously, on rows that are sets of column numbers.

A condition is (column, negated). An example is (row, is it positive, weight).
"""

from itertools import count

import numpy as np

from gpurules.backends.arrays.device import HOST
from gpurules.backends.arrays.logarithm import ln
from gpurules.backends.arrays.sampling import stratified_sample
from tests.learners.reference_negation import matches


def covered(rules, examples):
    """The weight of the positives, and of the negatives, that any of the rules covers."""
    hit = [e for e in examples if any(matches(rule, e[0]) for rule in rules)]
    return sum(e[2] for e in hit if e[1]), sum(e[2] for e in hit if not e[1])


def errors(rules, examples):
    (p, n), (total_p, _) = covered(rules, examples), covered([()], examples)
    return total_p - p + n


def size(rules):
    return sum(map(len, rules))


def without(things, k):
    return things[:k] + things[k + 1 :]


def replaced(rules, k, rule):
    return [*rules[:k], rule, *rules[k + 1 :]] if rule else without(rules, k)


def extensions(rule, examples, negation):
    """The rule with each condition that keeps a positive, on a column that its rows have."""
    columns = {column for row, _, _ in examples if matches(rule, row) for column in row}
    longer = [(*rule, (c, negated)) for c in sorted(columns) for negated in {False, negation}]
    return [rule for rule in longer if covered([rule], examples)[0] > 0]


def olex(examples, vocabulary, negation):
    def as_rules(pos, neg):
        return [((term, False), *[(other, True) for other in neg]) for term in pos]

    def f_measure(terms):
        p, n = covered(as_rules(*terms), examples)
        return 2 * p / (p + n + covered([()], examples)[0]) if p else 0

    pos, neg = now = (), ()
    while True:
        moves = [((*pos, term), neg) for term in sorted(vocabulary)]
        moves += [(pos, (*neg, term)) for term in sorted(vocabulary) if negation]
        pos, neg = best = max([now, *moves], key=f_measure)
        if best == now:
            return as_rules(pos, neg)
        now = best


def decision_list(learn_class, records, seed, **parameters):
    """The conditions of the rules, from records of (row, label, weight)."""
    split_numbers = count(seed << 32)

    def split(examples):
        number, drawn = next(split_numbers), np.zeros(len(examples), bool)
        for k, side in enumerate((True, False)):
            flags = np.array([positive == side for _, positive, _ in examples], bool)
            own_seed = (2 * number + k) * 0x9E3779B97F4A7C15 % 2**62
            drawn |= stratified_sample(HOST, flags, own_seed, 3, 0)
        return [[examples[k] for k in np.flatnonzero(part)] for part in (~drawn, drawn)]

    labels = sorted({label for _, label, _ in records}, reverse=True)
    labels.sort(key=lambda label: sum(weight for _, own, weight in records if own == label))
    rules = []
    for label in labels[:-1]:
        examples = [(row, own == label, weight) for row, own, weight in records]
        for rule in learn_class(examples, split, **parameters):
            if any(matches(rule, row) for row, _, _ in records):
                rules.append(rule)
                records = [record for record in records if not matches(rule, record[0])]
    return rules


def grow(examples, negation, max_conditions, min_p=0):
    def gain(longer):
        (p, n), (p0, n0) = covered([longer], examples), covered([longer[:-1]], examples)
        return p * ln((p / (p + n)) / (p0 / (p0 + n0)))

    rule = ()
    while len(rule) != max_conditions:
        best = max(extensions(rule, examples, negation), key=gain, default=None)
        if best is None or gain(best) <= 0 or covered([best], examples)[0] < min_p:
            break
        rule = best
    return rule


def covering_set(examples, learn_rule):
    rules = []
    while rule := learn_rule(examples):
        rules.append(rule)
        examples = [e for e in examples if not (e[1] and matches(rule, e[0]))]
    return rules


def cheapest_deletion(rules, examples, shorter, per_condition):
    """Its cost, and the rules that are left."""
    moves = []
    for k, rule in enumerate(rules):
        for form in [(), *shorter(rule)]:
            after, removed = replaced(rules, k, form), len(rule) - len(form)
            added = errors(after, examples) - errors(rules, examples)
            moves.append((added / removed if per_condition else added, -removed, -k, form, after))
    cost, *_, after = min(moves)
    return cost, after


def rep(examples, split, negation, max_conditions, min_coverage):
    growing, pruning = split(examples)
    min_p = min_coverage * covered([()], growing)[0]
    rules = covering_set(growing, lambda left: grow(left, negation, max_conditions, min_p))
    while rules:
        cost, simpler = cheapest_deletion(rules, pruning, lambda rule: [rule[:-1]], False)
        if cost > 0:
            break
        rules = simpler
    return rules


def irep(examples, split, negation, max_conditions):
    rules = []
    while True:
        growing, pruning = split(examples)
        rule = grow(growing, negation, max_conditions)
        while len(rule) > 1:
            shorter = [without(rule, k) for k in reversed(range(len(rule)))]
            best = min([*shorter, rule], key=lambda rule: errors([rule], pruning))
            if best == rule:
                break
            rule = best
        if not rule or errors([rule], pruning) >= errors([], pruning):
            return rules
        rules.append(rule)
        examples = [e for e in examples if not matches(rule, e[0])]


def swaps(rule, examples, negation):
    stems = [without(rule, k) for k in range(len(rule))]
    return [new for stem in stems for new in [stem, *extensions(stem, examples, negation)] if new]


def swap1_rule(examples, negation, max_conditions, min_coverage):
    min_p = max(min_coverage * covered([()], examples)[0], 0.5)

    def quality(rule):
        p, n = covered([rule], examples)
        return p >= min_p, p / (p + n or 1), p, -len(rule)

    rule = ()
    while True:
        best = max([rule, *swaps(rule, examples, negation)], key=quality)
        if best == rule and len(rule) != max_conditions:
            best = max([rule, *extensions(rule, examples, negation)], key=quality)
        if best == rule:
            return rule
        rule = best


def reoptimised(rules, k, examples, negation):
    """The rule at k after swaps that lower the whole set's errors, or keep them and shorten it."""
    own = [e for e in examples if not any(matches(rule, e[0]) for rule in without(rules, k))]

    def badness(rule):
        return errors(replaced(rules, k, rule), examples), len(rule)

    rule = rules[k]
    while True:
        best = min(swaps(rule, own, negation), key=badness, default=rule)
        if badness(best) >= badness(rule):
            return rule
        # Of the equally good swaps of one component, one that covers no negative is taken.
        equals = [new for new in swaps(rule, own, negation) if badness(new) == badness(best)]
        equals = [new for new in equals if new[:-1] == best[:-1] and len(best) == len(rule)]
        rule = next((new for new in equals if covered([new], own)[1] == 0), best)


def swap1_series(examples, negation, **limits):
    def shorter(rule):
        return [without(rule, k) for k in range(len(rule))]

    rules = covering_set(examples, lambda left: swap1_rule(left, negation, **limits))
    largest = size(rules)
    while True:
        while rules:
            cost, pruned = cheapest_deletion(rules, examples, shorter, True)
            if size(rules) <= largest and cost > 0:
                break
            rules = pruned
        for k in range(len(rules)):
            rules = replaced(rules, k, reoptimised(rules, k, examples, negation))
        yield rules
        if not rules:
            return
        largest = 0.75 * size(rules)


def swap1(examples, split, **parameters):
    training, held_out = split(examples)
    trial = swap1_series(training, **parameters)
    best = min(trial, key=lambda rules: (errors(rules, held_out), size(rules)))
    series = list(swap1_series(examples, **parameters))
    return min(
        (rules for rules in series if size(rules) >= size(best)), key=size, default=series[0]
    )
