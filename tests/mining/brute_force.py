"""Every rule of a small table, from the definitions, in exact fractions."""

from fractions import Fraction
from itertools import combinations

import numpy as np
import pandas as pd

from tests.estimators.samples import holds


def problem(seed, n_rows=40, n_classes=3):
    """Numbers, categories and words, with missing values, and rows that are often alike."""
    rng = np.random.default_rng(seed)
    size, colour = rng.integers(0, 4, n_rows), rng.choice(["red", "green", "blue"], n_rows)
    words = rng.random((n_rows, 4)) < rng.random(4)
    y = np.where(rng.random(n_rows) < 0.3, rng.integers(0, 9, n_rows), (size > 1) + words[:, 0])
    columns = {
        "size": np.where(rng.random(n_rows) < 0.15, np.nan, size + 2),
        "colour": np.where(rng.random(n_rows) < 0.15, None, colour),
        "sex": rng.choice(["f", "m"], n_rows),
        "note": [" ".join(np.array(["aa", "bb", "cc", "dd"])[own]) for own in words],
    }
    return pd.DataFrame(columns), np.array(list("xyz"))[y % n_classes]


def conditions_of(table, negation):
    """Each is known by its feature, its operator and its rows."""
    for name in ("size", "colour", "sex"):
        cells, known = table[name], table[name].notna()
        values = sorted(set(cells[known]))
        if not known.all():
            yield name, "missing", ~known
        for value in values[:-1] if name == "size" else ():
            yield from ((name, "<=", cells <= value), (name, ">", cells > value))
        for value in values if name != "size" else ():
            yield name, "==", cells == value
            if negation and len(values) > 2:
                yield name, "!=", known & (cells != value)
    for word in sorted(set(" ".join(table["note"]).split())):
        has = table["note"].str.contains(word)
        yield from [(word, "present", has), (word, "absent", ~has)][: 1 + negation]


def every_rule(table, sides, weights, negation, max_conditions, redundant, **least):
    """``sides`` has the rows of each (label, against). Gives each rule's p and n."""
    conditions = {
        (*key, tuple(rows)): rows.to_numpy() for *key, rows in conditions_of(table, negation)
    }
    sets = [frozenset(s) for k in range(max_conditions + 1) for s in combinations(conditions, k)]
    covers = np.array([np.prod([weights, *map(conditions.get, s)], axis=0) for s in sets])
    rules = {}
    for side, positives in sides.items():
        counts = zip((covers @ positives).tolist(), (covers @ ~positives).tolist(), strict=True)
        counts = {s: (p, n) for s, (p, n) in zip(sets, counts, strict=True) if p}
        confidence = {s: Fraction(p, p + n) for s, (p, n) in counts.items()}
        for s, (p, n) in counts.items():
            subsets = (frozenset(c) for k in range(len(s)) for c in combinations(s, k))
            gains = (confidence[s] - confidence[subset] for subset in subsets)
            if (
                s
                and Fraction(p, int(weights.sum())) >= least.get("min_support", 0)
                and confidence[s] >= least.get("min_confidence", 0)
                and (redundant or all(gain > least.get("min_improvement", 0) for gain in gains))
            ):
                rules[s, *side] = (p, n)
    return rules


def as_brute_force(mined, table):
    rows = table.to_dict("records")
    used = {condition for rule in mined for condition in rule.conditions}
    keys = {c: (c.feature, c.op, tuple(bool(holds(c, row)) for row in rows)) for c in used}
    rules = {}
    for rule in mined:
        against, right = rule.points < 0, rule.covered - rule.errors
        counts = (rule.errors, right) if against else (right, rule.errors)
        rules[frozenset(map(keys.get, rule.conditions)), rule.label, against] = counts
    assert len(rules) == len(mined)
    return rules
