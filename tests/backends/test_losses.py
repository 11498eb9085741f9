"""Gradients, margins and shortlists, on every backend, against plain NumPy on dense arrays."""

import numpy as np
import pytest
from scipy.special import expit, softmax

from gpurules.backends.losses import CERTAIN, LOGISTIC, LONGEST_LEAD, POINT, SOFTMAX
from gpurules.backends.matrix import ItemCondition
from gpurules.backends.reductions.shortlist import Listing
from gpurules.backends.requests import OWN_WEIGHTS, Margins, Shortlist, gradients_of
from tests.backends.problems import random_problem
from tests.every_backend import engine_on, every_backend

each_problem = pytest.mark.parametrize("seed", range(12))


def cast_votes(engine, problem, seed, multi_label):
    """Random updates. Returns the points and the truth, both ``[classes, rows]``."""
    rng, dense, n_classes = np.random.default_rng(seed), problem.dense(), problem.labels.n_classes
    start = rng.integers(-9, 9, n_classes)
    points = np.repeat(start[:, None], len(dense), axis=1)
    engine.start_scores(LOGISTIC if multi_label else SOFTMAX, start.tolist())
    plain = [
        i for i in range(dense.shape[1]) if not (engine.run_of(i) and engine.run_of(i).ordered)
    ]
    for _ in range(3 if plain else 0):
        updates = []
        for item in rng.choice(plain, 3).tolist():
            label, amount = int(rng.integers(n_classes)), int(rng.choice([-200, -3, 1, 5, 200]))
            updates.append((label, amount, engine.where(ItemCondition(item))))
            points[label] += amount * dense[:, item]
        engine.update_scores(updates)
    return points, problem.labels.classes == np.arange(n_classes)[:, None]


def gradients(backend, problem, seed, multi_label):
    with engine_on(backend, problem) as engine:
        points, truth = cast_votes(engine, problem, seed, multi_label)
        held = engine.backend.device.download(engine.backend.weights)[1:].astype(np.int64)
        return held << engine.backend.shift, points, truth


@every_backend
@each_problem
@pytest.mark.parametrize("multi_label", [False, True])
def test_gradients_follow_the_points(backend, seed, multi_label):
    problem = random_problem(seed)
    held, points, truth = gradients(backend, problem, seed, multi_label)
    chance = expit((points - 0.5) * POINT) if multi_label else softmax(points * POINT, axis=0)
    units = problem.weights.units.astype(float)
    slack = units + (units.max() >= 2**7) * 2**24  # rounding, and the bits that large weights drop
    assert (np.abs(held - np.abs(truth - chance) * CERTAIN * units) <= slack).all()
    assert (held == gradients("numpy", problem, seed, multi_label)[0]).all()


@every_backend
@each_problem
@pytest.mark.parametrize("multi_label", [False, True])
def test_a_margin_is_what_a_class_can_lose_and_still_be_predicted(backend, seed, multi_label):
    problem = random_problem(seed)
    with engine_on(backend, problem) as engine:
        points, truth = cast_votes(engine, problem, seed, multi_label)
        (margins,) = engine.answer([Margins([engine.all_rows] * len(points))])
    weights = problem.weights.units * problem.weights.unit
    for label, sides in enumerate(np.array(margins)):
        for loss in (-6, -1, 0, 1, 4):
            lowered = points - loss * (np.arange(len(points)) == label)[:, None]
            wins = lowered[label] > 0 if multi_label else lowered.argmax(axis=0) == label
            expected = [weights[wins & side].sum() for side in (truth[label], ~truth[label])]
            assert sides[:, LONGEST_LEAD + loss + 1 :].sum(axis=1).tolist() == expected


@every_backend
@each_problem
@pytest.mark.parametrize("listing", [Listing(3, False), Listing(200, True)])
def test_a_shortlist_has_the_most_unbalanced_items(backend, seed, listing):
    problem = random_problem(seed)
    dense, weights = problem.dense(), problem.weights.units * problem.weights.unit
    with engine_on(backend, problem) as engine:
        requests = [
            Shortlist(engine.all_rows, c, OWN_WEIGHTS, 0.5, listing) for c in engine.classes
        ]
        lists = engine.answer(requests)
        runs = [engine.run_of(item) for item in range(dense.shape[1])]
    offered = [
        k for k, run in enumerate(runs) if not run or not (run.ordered or k == run.known_stop)
    ]
    for label, listed in enumerate(lists):
        is_positive = problem.labels.classes == label
        p, n = (weights * is_positive) @ dense, (weights * ~is_positive) @ dense
        wanted = [k for k in offered if p[k] > n[k] or (listing.either_side and p[k] < n[k])]
        wanted.sort(key=lambda k: -((p[k] - n[k]) * (p[k] - n[k]) / (p[k] + n[k] + 0.5)))
        assert listed == [(ItemCondition(k), p[k], n[k]) for k in wanted[: listing.size]]


@every_backend
def test_gradients_and_own_weights_can_share_a_step(backend):
    problem = random_problem(3)
    with engine_on(backend, problem) as engine:
        cast_votes(engine, problem, 3, multi_label=True)
        requests = [
            Shortlist(engine.all_rows, engine.classes[0], weights, 1.0, Listing(4, True))
            for weights in (OWN_WEIGHTS, gradients_of(0))
        ]
        together = engine.answer(requests)
        assert together == [engine.answer([request])[0] for request in requests]
        assert together[0] != together[1]
