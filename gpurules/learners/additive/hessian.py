"""The Hessian of the rules' weights, in blocks, and the sweep operator that solves with it.

The sweep operator (Goodnight, 1979) is the classic tool of stepwise regression. Sweeping a variable
takes it into the regression, and sweeping it again takes it out. At any time, with a vector that
began as the gradients:

- The swept part of the matrix is the negated inverse of those variables' Hessian, so its diagonal
  holds their negated variances. Their part of the vector is their Newton step.
- For each other variable, the diagonal and the vector hold the curvature and the gradient that are
  left once the swept variables have adjusted. These give the gain of adding it.

Nothing here calls BLAS, whose last digits differ between machines.
"""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.backends.engine.selection import is_numba_loaded
from gpurules.backends.handles.additive import Covers, Masks
from gpurules.backends.reductions.gains import TINY
from gpurules.backends.requests import Derivatives, Differentiate
from gpurules.learners.additive.model import Fit, Model
from gpurules.learners.additive.problem import Problem
from gpurules.learners.search import Search

SWEPT_CELLS, NARROWEST_BLOCK = 2**21, 16
"""Blocks are as wide as sweeping so many cells on the host allows, but no narrower than this."""
TABLE_BLOCK = 256
"""Most rules on a table overlap, so its blocks are wider."""


class Hessian:
    """The objective's block-diagonal Hessian, with the intercepts eliminated.

    A block holds neighbouring rules of one output, and overlaps between blocks are ignored. The
    arrays are ``[blocks, width]``, and ``places`` says where each rule lies when they are
    flattened.
    """

    def __init__(
        self, places: HostArray, overlaps: HostArray, totals: HostArray, ridges: HostArray
    ) -> None:
        """Build it from the curvature of the rows that each two rules share, and of each output."""
        self.places, self.shape = places, overlaps.shape[:2]
        self._overlaps, self._totals = overlaps, totals[:, None]
        self._curvatures = curvatures = overlaps.diagonal(axis1=1, axis2=2)
        # The intercept follows any change of a weight, which takes this much off the curvature.
        shares = curvatures / (self._totals + TINY)
        self.matrix = overlaps - shares[:, :, None] * curvatures[:, None, :]
        self.diagonal = self.matrix.reshape(-1, self.shape[1] ** 2)[:, :: self.shape[1] + 1]
        self.diagonal += self.in_blocks(ridges) + TINY
        self.vector = np.zeros(self.shape)
        """The vector that is swept along with the matrix. `Selection` fills it."""
        self.is_swept = np.zeros(self.shape, bool)

    @classmethod
    def at(cls, problem: Problem, model: Model, sample: Problem) -> Search[tuple[Fit, "Hessian"]]:
        """Differentiate a model on a sample of the problem's rows, which may be all of them.

        Returns the fit to the sample, and the Hessian scaled up to the whole problem.
        """
        rules, n_outputs = model.rules, problem.n_outputs
        counts = np.bincount(rules.output, minlength=n_outputs)
        width = _block_width(problem, counts)

        # Each output begins a block, so its last block is padded with rules that have no rows.
        n_blocks = -(-counts // width)
        padding = np.cumulative_sum(n_blocks * width - counts, include_initial=True)
        places = np.arange(len(rules)) + padding[rules.output]
        output = np.repeat(np.arange(n_outputs), n_blocks * width)
        rule_at = np.full(len(output), len(rules))
        rule_at[places] = np.arange(len(rules))
        masks = rules.masks.joined(Masks([~problem.engine.all_rows])).only(rule_at)
        additive = model.as_additive(sample)
        padded = additive._replace(
            rules=Covers(output, masks),
            points=np.append(additive.points, 0)[rule_at],
            precision=problem.precision,
        )

        ((loss, gradients, curvatures, overlaps),) = yield [Differentiate(padded, width)]
        unpadded = np.append(np.arange(n_outputs), n_outputs + places)
        fit = Fit(model, Derivatives(loss, gradients[unpadded], curvatures[unpadded], overlaps[:0]))
        scale = problem.weights.sum() / max(sample.weights.sum(), TINY)
        overlaps = overlaps.reshape(-1, width, width) * scale
        totals = curvatures[output[::width]] * scale
        return fit, cls(places, overlaps, totals, rules.ridge * problem.ridge_scale)

    @cached_property
    def twins(self) -> HostArray:
        """For each two rules of a block, whether they cover the same rows or just the opposite."""
        one, other = self._curvatures[:, :, None], self._curvatures[:, None, :]
        is_equal = (self._overlaps == one) & (one == other)
        is_opposite = (self._overlaps == 0) & (one + other == self._totals[:, :, None])
        return np.asarray((is_equal | is_opposite) & (one > 0))

    def in_blocks(self, by_rule: HostArray) -> HostArray:
        """Arrange an array with an element for each rule as ``[blocks, width]``."""
        padded = np.zeros(self.shape, by_rule.dtype)
        padded.reshape(-1)[self.places] = by_rule
        return padded

    def by_rule(self, in_blocks: HostArray) -> HostArray:
        """Undo `in_blocks`."""
        return np.asarray(in_blocks.reshape(-1)[self.places])

    def sweep(self, blocks: HostArray, pivots: HostArray) -> None:
        """Sweep the rule at each pivot of its block, in turn. The blocks must be in order."""
        sweep(self.matrix, self.vector, self.is_swept, blocks, pivots)

    def sweep_all(self, is_wanted: HostArray) -> None:
        self.sweep(*np.divmod(self.places[is_wanted], self.shape[1]))

    def solver(self, is_member: HostArray) -> Callable[[HostArray], HostArray]:
        """Make a function from the flagged rules' gradients to their Newton step.

        Only the rules that are swept move.
        """
        moves = self.by_rule(self.is_swept)[is_member]
        places, width = self.places[is_member][moves], self.shape[1]
        lines, blocks = self.matrix.reshape(-1, width)[places], places // width
        spread = np.zeros(self.shape)

        def solve(gradients: HostArray) -> HostArray:
            spread.reshape(-1)[places], step = gradients[moves], np.zeros(len(moves))
            step[moves] = -(lines * spread.take(blocks, axis=0)).sum(axis=1)
            return step

        return solve


def _block_width(problem: Problem, counts: HostArray) -> int:
    """Choose a width that divides the longest output into equal blocks, given each one's rules."""
    widest = max(math.isqrt(SWEPT_CELLS // max(int(counts.sum()), 1)), NARROWEST_BLOCK)
    if problem.engine.runs:
        widest = max(widest, int(TABLE_BLOCK / math.sqrt(math.sqrt(problem.n_outputs))))
    most = max(int(counts.max()), 1)
    return math.ceil(most / math.ceil(most / widest))


def sweep(
    matrices: HostArray,
    vectors: HostArray,
    is_swept: HostArray,
    blocks: HostArray,
    pivots: HostArray,
) -> None:
    """Sweep each pivot of its block, in turn and in place. The blocks must be in order."""
    if is_numba_loaded():
        from gpurules.backends.numba.sweeps import sweep_in_turn

        sweep_in_turn(matrices, vectors, is_swept, blocks, pivots)
        return
    # The blocks are independent, so each turn sweeps one pivot in every block that has one left.
    turns = np.arange(len(blocks)) - np.searchsorted(blocks, blocks)
    for turn in range(turns.max(initial=-1) + 1):
        block, at = blocks[turns == turn], pivots[turns == turn]
        column, pivot, value = matrices[block, at], matrices[block, at, at], vectors[block, at]
        sign = np.where(is_swept[block, at], -1.0, 1.0)
        scaled = column / pivot[:, None]
        changed = slice(None) if len(block) == len(matrices) else block  # A slice spares a copy.
        matrices[changed] -= scaled[:, :, None] * column[:, None, :]
        matrices[block, at] = matrices[block, :, at] = scaled * sign[:, None]
        matrices[block, at, at] = -1 / pivot
        vectors[changed] -= scaled * value[:, None]
        vectors[block, at] = sign * value / pivot
        is_swept[block, at] ^= True
