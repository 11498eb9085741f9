"""A backend that knows only the protocol, on dense arrays, gives every learner the same rules."""

from unittest import mock

import numpy as np
import pytest

from gpurules.backends import bits, sampling, selection
from gpurules.backends.contract import Backend, Histogram
from gpurules.backends.device import HOST
from gpurules.backends.layout import Layout
from gpurules.backends.losses import CERTAIN, LOSSES
from gpurules.estimators import LEARNERS
from tests.backends.problems import Problem


class DenseBackend:
    name, device = "dense", HOST

    def __init__(self, matrix, labels, weights, *settings):
        self.layout = Layout(HOST, matrix.n_items, matrix.runs)
        self.n_rows, self.n_classes = matrix.n_rows, labels.n_classes
        self._cells, self._weights = Problem(matrix, labels, weights).dense(), weights.units[None]
        self._truth = np.zeros((self.n_classes, self.n_rows), bool)
        self._truth[labels.classes, labels.rows] = True
        self._masks = dict(enumerate([weights.units > 0, *self._truth]))

    def reserve(self, n_slots):
        pass

    def close(self):
        pass

    def mark(self, ranges):
        for slot, start, stop in ranges:
            self._masks[slot] = self._cells[:, start:stop].any(axis=1)

    def combine(self, program):
        for slot, *literals in program:
            self._masks[slot] = self._rows(literals)

    def load(self, slot, mask, holder):
        self._masks[slot] = bits.unpack(holder, mask, self.n_rows)

    def sample(self, slot, literals, seed, one_in):
        self._masks[slot] = sampling.stratified_sample(HOST, self._rows(literals), seed, one_in, 0)

    def restrict(self, allowed):
        self.layout.forms *= allowed

    def start_scores(self, loss, start, shift):
        self._loss, self._shift = LOSSES[loss], shift
        self._scores = np.repeat(np.array(start)[:, None], self.n_rows, axis=1)
        self.update_scores([])

    def update_scores(self, updates):
        for label, points, *literals in updates:
            self._scores[label] += points * self._rows(literals)
        probabilities = self._loss.probabilities(np, self._loss.table, self._scores)
        gradients = np.abs(probabilities - CERTAIN * self._truth) * self._weights[0] >> self._shift
        self._weights = np.vstack([self._weights[0], gradients])

    def weigh(self, jobs):
        return self._by_row(jobs).sum(axis=2)

    def histogram(self, jobs):
        counts = (self._by_row(jobs) @ self._cells).transpose(0, 2, 1).reshape(-1, jobs.n_groups)
        job, item = np.divmod(np.arange(len(counts)), self.layout.n_items)
        return Histogram(job, item, counts, self.weigh(jobs))

    def reduce(self, jobs, reduction):
        return reduction(self.layout, self.histogram(jobs), slice(None))

    def row_minima(self, literal, keys):
        lowest = np.where(self._cells[self._rows([literal])], keys, len(keys)).min(axis=1)
        return np.isin(np.arange(len(keys) + 1), lowest).astype(np.uint8)

    def fetch(self, results):
        return list(results)

    def _rows(self, literals):
        return np.all([self._masks[own >> 1] != own & 1 for own in (0, *literals)], axis=0)

    def _by_row(self, jobs):
        lines = zip(jobs.weight_slots, jobs.groups, jobs.covers, strict=True)
        return np.array(
            [
                [self._weights[slot] * self._rows([group, *cover]) for group in groups]
                for slot, groups, cover in lines
            ],
            np.int64,
        )


def test_it_has_nothing_but_the_protocol():
    def public(kind):
        return {name for name, own in vars(kind).items() if callable(own) and name[0] != "_"}

    assert public(DenseBackend) == public(Backend)


@pytest.mark.parametrize("name", LEARNERS)
def test_every_learner_runs_on_it(name):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.random((150, 5)) < 0.4, rng.integers(0, 9, 150)]).astype(float)
    y = np.where(X[:, 0] > X[:, 1], 0, np.where(X[:, 5] > 5, 1, 2))
    expected = LEARNERS[name](backend="numpy").fit(X, y)
    with mock.patch.object(selection, "ArrayBackend", DenseBackend):
        model = LEARNERS[name](backend="numpy").fit(X, y)
    assert (model.backend_, model.rules_) == ("dense", expected.rules_)
    assert len(model.rules_) > 0 or name == "zeror"
