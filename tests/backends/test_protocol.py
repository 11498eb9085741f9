"""A backend that knows only the protocol, on dense arrays, gives every learner the same rules."""

from unittest import mock

import numpy as np
import pytest

from gpurules import RuleRegressor
from gpurules.backends.arrays import bits, sampling
from gpurules.backends.arrays.device import HOST
from gpurules.backends.contract import LONGEST_MARGIN, Backend, Histogram, Layout
from gpurules.backends.engine import selection
from gpurules.backends.losses import SOFTMAX
from gpurules.estimators import LEARNERS
from tests.backends import oracle
from tests.backends.problems import Problem


class DenseBackend:
    name, device, mask_bytes = "dense", HOST, 2**20

    def __init__(self, matrix, labels, weights, *settings):
        self.layout = Layout(HOST, matrix.n_items, matrix.runs)
        self.n_rows, self.n_classes = matrix.n_rows, labels.n_classes
        self._cells, self._weights = Problem(matrix, labels, weights).dense(), weights.units
        self._values = labels.values.astype(np.int64)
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

    def sketch(self, literals, size):
        sums = self._cells @ sampling.hash_items(np, np.arange(self.layout.n_items))
        return sampling.sketch(HOST, sums, self._weights, self._each(literals), size)

    def derivatives(self, model, width):
        gradients, curvatures, losses = self._scored(model).derived(model.shift)
        result = np.zeros((len(gradients) + len(model.rules), 3 + width), np.int64)
        result[: len(gradients), :3] = np.sum([gradients, curvatures, losses], axis=2).T
        outputs, covers = model.rules[:, 0], self._each(model.rules[:, 1])
        for rule, line in enumerate(result[len(gradients) :]):
            line[:2] = [own[outputs[rule]] @ covers[rule] for own in (gradients, curvatures)]
            block = slice(first := rule - rule % max(width, 1), first + width)
            shared = covers[block] @ (curvatures[outputs[rule]] * covers[rule])
            line[3 : 3 + len(shared)] = shared * (outputs[block] == outputs[rule])
        return result

    def reduce_gradients(self, model, covers, reduction):
        rows = self._scored(model)
        groups = np.stack([*rows.derived(model.shift)[:2], rows.units * rows.truth, rows.units], 1)
        by_row = np.array([groups[output] * self._rows(literals) for output, *literals in covers])
        return reduction(self.layout, self._histogram(by_row), slice(None))

    def reduce_pairs(self, model, outputs, literals, reduction):
        by_row = np.stack(self._scored(model).derived(model.shift)[:2], axis=1)[outputs]
        flags = self._each(literals)
        return reduction(HOST, np.tril((by_row[:, :, None] * flags) @ flags.T))

    def margins(self, model, step):
        loss, scores, truth, units, _ = self._scored(model)
        steps, outputs = scores.astype(np.int64) // step, np.arange(len(scores))
        result = np.zeros((len(scores), 2, 2 * LONGEST_MARGIN + 1), np.int64)
        for k in outputs:
            # An output must beat the earlier rivals, and only equal the later ones.
            rivals = np.delete(steps - (outputs > k)[:, None], k, axis=0)
            margins = steps[k] - (rivals.max(axis=0) if loss == SOFTMAX else 0)
            columns = np.clip(margins, -LONGEST_MARGIN, LONGEST_MARGIN) + LONGEST_MARGIN
            np.add.at(result[k], (1 - truth[k], columns), units[k])
        return result.reshape(2 * len(scores), -1)

    def weigh(self, jobs):
        return self._by_row(jobs).sum(axis=2)

    def histogram(self, jobs):
        return self._histogram(self._by_row(jobs))

    def reduce(self, jobs, reduction):
        return reduction(self.layout, self.histogram(jobs), slice(None))

    def row_minima(self, literal, keys):
        lowest = np.where(self._cells[self._rows([literal])], keys, len(keys)).min(axis=1)
        return np.isin(np.arange(len(keys) + 1), lowest).astype(np.uint8)

    def fetch(self, results):
        return list(results)

    def _rows(self, literals):
        return np.all([self._masks[own >> 1] != own & 1 for own in (0, *literals)], axis=0)

    def _each(self, literals):
        return np.array([self._rows([own]) for own in literals], bool).reshape(-1, self.n_rows)

    def _by_row(self, jobs):
        lines = zip(jobs.groups, jobs.covers, strict=True)
        rows = [self._each(groups) & self._rows(cover) for groups, cover in lines]
        return np.array(rows, np.int64) * self._weights

    def _histogram(self, by_row):
        counts = (by_row @ self._cells).transpose(0, 2, 1).reshape(-1, by_row.shape[1])
        job, item = np.divmod(np.arange(len(counts)), self.layout.n_items)
        return Histogram(job, item, counts, by_row.sum(axis=2))

    def _scored(self, model):
        scores = np.repeat(model.start[:, None], self.n_rows, axis=1)
        for (output, literal), points in zip(model.rules, model.points, strict=True):
            scores[output] += points * self._rows([literal])
        units = self._each(model.rows) * self._weights.astype(np.int64)
        return oracle.Rows(model.loss, scores, self._each(model.truth), units, self._values)


def test_it_has_nothing_but_the_protocol():
    def public(kind):
        return {name for name, own in vars(kind).items() if callable(own) and name[0] != "_"}

    assert public(DenseBackend) == public(Backend)


@pytest.mark.parametrize("name", [*LEARNERS, "regressor"])
def test_every_learner_runs_on_it(name):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.random((150, 5)) < 0.4, rng.integers(0, 9, 150)]).astype(float)
    y = np.where(X[:, 0] > X[:, 1], 0, np.where(X[:, 5] > 5, 1, 2))
    Learner = LEARNERS.get(name, RuleRegressor)
    expected = Learner(backend="numpy").fit(X, y)
    with mock.patch.object(selection, "ArrayBackend", DenseBackend):
        model = Learner(backend="numpy").fit(X, y)
    assert (model.backend_, model.rules_) == ("dense", expected.rules_)
    assert model.rules_.profile == expected.rules_.profile
    assert len(model.rules_) > 0 or name == "zeror"
