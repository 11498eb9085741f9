"""Data with known rules in it."""

import numpy as np

from gpurules import RuleClassifier

PLANTED = [("bike", "ride", "honda"), ("orbit", "launch", "game"), ("goal", "ice", "cream")]


def planted_text(seed, n_rows=3000, noise=0.02):
    """Documents among a thousand other words, and whether each satisfies each planted rule."""
    rng = np.random.default_rng(seed)
    words = np.array([*np.ravel(PLANTED), *[f"w{k}" for k in range(1000)]])
    shares = np.concatenate([np.full(9, 0.3), np.minimum(0.3, 3 / np.arange(5, 1005))])
    has = rng.random((n_rows, len(words))) < shares
    truth = has[:, 0:9:3] & has[:, 1:9:3] & ~has[:, 2:9:3]
    is_flipped = rng.random(truth.shape) < noise
    # In any order, or a planted pair of words would be one phrase.
    return [" ".join(rng.permutation(words[own])) for own in has], truth, is_flipped


def two_classes(seed, **settings):
    texts, truth, noise = planted_text(seed, **settings)
    return texts, np.where(truth.any(axis=1) ^ noise[:, 0], "x", "other")


def spelled(rules):
    return [frozenset(map(str, rule.conditions)) for rule in rules]


def terms_of(rules):
    return {c.column or c.feature for rule in rules for c in rule.conditions}


WANTED = [frozenset([a, b, f"NOT {c}"]) for a, b, c in PLANTED]


def graded(seed, n_rows):
    """Two scores, each of which makes its own class more likely than the class 0."""
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 20, (n_rows, 2))
    logits = np.column_stack([np.zeros(n_rows), (X - 14) * 0.8])
    return X, (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)


def plain(**settings):
    return RuleClassifier(voting=False, backend="numpy", ngrams=1, prefixes=False, **settings)
