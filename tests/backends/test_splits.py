"""Splits and samples equal a slow and obvious computation."""

import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from gpurules.backends.arrays.matrix import ItemCondition
from gpurules.backends.reductions.splits import SplitRules
from gpurules.backends.requests import BestSplit, Split, Weigh
from tests.backends.problems import random_problem
from tests.backends.test_contract import BruteForce, random_covers
from tests.every_backend import engine_on, every_backend

seeds = st.integers(0, 2**32)


def entropy(weights):
    return -sum(w / sum(weights) * math.log(w / sum(weights)) for w in weights if w)


def c45_ratios(brute, rows, rules):
    """The gain ratio of each split that is clearly eligible, and of each that nearly is."""
    total = brute.weights[rows].sum()

    def measure(branches):
        by_class = [[brute.weights[rows & b & c].sum() for c in brute.classes] for b in branches]
        after = sum(sum(own) / total * entropy(own) for own in by_class)
        return entropy(np.sum(by_class, axis=0)) - after, [sum(own) for own in by_class]

    usable = []  # (the items of equally good splits, gain, sizes, ordinary)
    for item in range(brute.dense.shape[1]):
        if not any(run.start <= item < run.stop for run in brute.runs):
            gain, sizes = measure([brute.dense[:, item], ~brute.dense[:, item]])
            usable += [({item: sizes}, gain, True)] if min(sizes) >= rules.min_weight else []
    for run in brute.runs:
        if not run.ordered:
            gain, sizes = measure(brute.dense[:, run.start : run.stop].T)
            if sum(size >= rules.min_weight for size in sizes) >= 2:
                usable.append(({run.start: sizes}, gain, len(sizes) < rules.many_values))
            continue
        cuts = {}
        for item in range(run.start, run.known_stop):
            low, high = (brute.where(ItemCondition(item, side)) for side in (False, True))
            gain, sizes = measure([low, high, ~low & ~high])
            least = max(min(sum(sizes[:2]) * 0.1 / len(brute.classes), 25), rules.min_weight)
            if brute.weights[rows & brute.dense[:, item]].any() and min(sizes[:2]) >= least:
                cuts[item] = gain, sizes
        top = max((gain for gain, _ in cuts.values()), default=0)
        if cuts and (gain := top - math.log(len(cuts)) / total) > 1e-12:
            usable.append(({i: s for i, (g, s) in cuts.items() if g > top - 1e-12}, gain, True))
    gains = [gain for _, gain, ordinary in usable if ordinary] or [gain for _, gain, _ in usable]
    least_gain = max(np.mean(gains or [0]) - 0.001 * math.log(2), 1e-9)
    return [
        {item: gain / entropy(sizes) for item, sizes in items.items()}
        for items, gain, _ in usable
        if gain >= least_gain
    ]


def splits_on(backend, seed):
    problem, rng = random_problem(seed), np.random.default_rng(seed)
    brute, rules = BruteForce(problem), SplitRules(float(rng.choice([0.001, 2])), 8.0)
    with engine_on(backend, problem) as engine:
        covers = random_covers(rng, engine, brute, 2)
        splits = engine.answer([BestSplit(cover, rules) for cover, _ in covers])
    return brute, rules, [rows for _, rows in covers], splits


@given(seed=seeds)
def test_the_definition_splits_as_c45_does(seed):
    brute, rules, covers, splits = splits_on("numpy", seed)
    for rows, split in zip(covers, splits, strict=True):
        columns = c45_ratios(brute, rows, rules) if brute.weights[rows].any() else []
        if not columns:
            assert split is None
            continue
        ratios = {item: ratio for column in columns for item, ratio in column.items()}
        assert ratios[split.item] >= max(min(column.values()) for column in columns) - 1e-9
        run = brute.run_of(split.item)
        held = np.flatnonzero(brute.dense[rows & (brute.weights > 0)].any(axis=0))
        following = held[held > split.item][0] if run and run.ordered else -1
        assert split == Split(split.item, following)


@every_backend
@given(seed=seeds)
def test_every_backend_makes_the_same_splits(backend, seed):
    *_, splits = splits_on(backend, seed)
    assert splits == splits_on("numba-1" if backend == "numpy" else "numpy", seed)[-1]


def sample_on(backend, problem, seed, one_in):
    with engine_on(backend, problem) as engine:
        positives = engine.classes[0]
        sample = engine.sample([positives, ~positives], seed, one_in)
        engine.answer([Weigh([sample], [positives])])  # brings the mask up to date
        (literal,) = sample.literals
        words = engine.backend.device.download(engine.backend.masks)[literal >> 1]
    flags = np.unpackbits(words.view(np.uint8), bitorder="little") != literal & 1
    return flags[: problem.matrix.n_rows] & (problem.weights.units > 0)


@every_backend
@given(seed=seeds, one_in=st.sampled_from([2, 3, 5]))
def test_samples_are_stratified_and_the_same_everywhere(backend, seed, one_in):
    problem = random_problem(seed)
    sample = sample_on(backend, problem, seed, one_in)
    assert np.array_equal(sample, sample_on("numpy", problem, seed, one_in))
    for stratum in (problem.labels.classes == 0, problem.labels.classes != 0):
        size = np.sum(stratum & (problem.weights.units > 0))
        assert size // one_in <= np.sum(sample & stratum) <= -(-size // one_in)


def test_every_row_is_drawn_about_equally_often():
    problem = next(p for p in map(random_problem, range(99)) if p.matrix.n_rows == 130)
    drawn = np.mean([sample_on("numpy", problem, seed, 3) for seed in range(200)], axis=0)
    assert np.all(np.abs(drawn[problem.weights.units > 0] - 1 / 3) < 0.13)
