"""The Hessian of the rules' weights, in blocks. Sweeping a rule takes it into the model, or out."""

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
"""Blocks are as wide as so much work on the host allows."""
TABLE_BLOCK = 256
"""Most rules on a table overlap, so its blocks are wider."""


class Hessian:
    """The objective's block-diagonal Hessian, with the intercepts eliminated.

    A block holds neighbouring rules of one output, and the arrays have a line for each block.
    ``places`` says where each rule lies in them when they are flattened.
    """

    def __init__(
        self, places: HostArray, overlaps: HostArray, totals: HostArray, ridges: HostArray
    ) -> None:
        """``overlaps`` has the curvature of each pair's rows, and ``totals`` of each output's."""
        self.places, self.shape = places, overlaps.shape[:2]
        self._overlaps, self._totals = overlaps, totals[:, None]
        self._curvatures = curvatures = overlaps.diagonal(axis1=1, axis2=2)
        shares = curvatures / (self._totals + TINY)
        self.matrix = overlaps - shares[:, :, None] * curvatures[:, None, :]
        self.diagonal = self.matrix.reshape(-1, self.shape[1] ** 2)[:, :: self.shape[1] + 1]
        self.diagonal += self.in_blocks(ridges) + TINY
        self.vector = np.zeros(self.shape)
        """This is swept along with the matrix, which turns gradients into Newton steps."""
        self.is_swept = np.zeros(self.shape, bool)

    @classmethod
    def at(cls, problem: Problem, model: Model, sample: Problem) -> Search[tuple[Fit, "Hessian"]]:
        """The model's fit to a sample, which may be the problem, and the Hessian scaled up."""
        rules, n_outputs = model.rules, problem.n_outputs
        counts = np.bincount(rules.output, minlength=n_outputs)
        widest = max(math.isqrt(SWEPT_CELLS // max(len(rules), 1)), NARROWEST_BLOCK)
        if problem.engine.runs:
            widest = max(widest, int(TABLE_BLOCK / math.sqrt(math.sqrt(n_outputs))))
        most = max(int(counts.max()), 1)
        width = math.ceil(most / math.ceil(most / widest))
        # Each output begins a block, so its last block is filled up with rules that have no rows.
        n_blocks = -(-counts // width)
        padding = np.cumulative_sum(n_blocks * width - counts, include_initial=True)
        places = np.arange(len(rules)) + padding[rules.output]
        output = np.repeat(np.arange(n_outputs), n_blocks * width)
        source = np.full(len(output), len(rules))
        source[places] = np.arange(len(rules))
        masks = rules.masks.joined(Masks([~problem.engine.all_rows])).only(source)
        padded, scale = model.on(sample), problem.weights.sum() / max(sample.weights.sum(), TINY)
        points = np.append(padded.points, 0)[source]
        padded = padded._replace(
            rules=Covers(output, masks), points=points, precision=problem.precision
        )
        ((loss, gradients, curvatures, overlaps),) = yield [Differentiate(padded, width)]
        lines = np.append(np.arange(n_outputs), n_outputs + places)
        fit = Fit(model, Derivatives(loss, gradients[lines], curvatures[lines], overlaps[:0]))
        overlaps, totals = overlaps.reshape(-1, width, width), curvatures[output[::width]]
        return fit, cls(places, overlaps * scale, totals * scale, rules.ridge * problem.stiffness)

    @cached_property
    def twins(self) -> HostArray:
        """Whether two rules have the same rows, or each has just those that the other lacks."""
        one, other = self._curvatures[:, :, None], self._curvatures[:, None, :]
        is_equal = (self._overlaps == one) & (one == other)
        is_opposite = (self._overlaps == 0) & (one + other == self._totals[:, :, None])
        return np.asarray((is_equal | is_opposite) & (one > 0))

    def in_blocks(self, by_rule: HostArray) -> HostArray:
        padded = np.zeros(self.shape, by_rule.dtype)
        padded.reshape(-1)[self.places] = by_rule
        return padded

    def by_rule(self, in_blocks: HostArray) -> HostArray:
        return np.asarray(in_blocks.reshape(-1)[self.places])

    def sweep(self, blocks: HostArray, pivots: HostArray) -> None:
        """Sweep the rule at each pivot of its block, in turn. The blocks must be in order."""
        sweep(self.matrix, self.vector, self.is_swept, blocks, pivots)

    def sweep_all(self, is_wanted: HostArray) -> None:
        self.sweep(*np.divmod(self.places[is_wanted], self.shape[1]))

    def solver(self, is_member: HostArray) -> Callable[[HostArray], HostArray]:
        """A function from the flagged rules' gradients to their Newton step. Swept rules move."""
        moves = self.by_rule(self.is_swept)[is_member]
        places, width = self.places[is_member][moves], self.shape[1]
        lines, blocks = self.matrix.reshape(-1, width)[places], places // width
        spread = np.zeros(self.shape)

        def solve(gradients: HostArray) -> HostArray:
            spread.reshape(-1)[places], step = gradients[moves], np.zeros(len(moves))
            step[moves] = -(lines * spread.take(blocks, axis=0)).sum(axis=1)
            return step

        return solve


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
    turns = np.arange(len(blocks)) - np.searchsorted(blocks, blocks)
    for turn in range(turns.max(initial=-1) + 1):
        block, at = blocks[turns == turn], pivots[turns == turn]
        column, pivot, value = matrices[block, at], matrices[block, at, at], vectors[block, at]
        sign, scaled = np.where(is_swept[block, at], -1.0, 1.0), column / pivot[:, None]
        changed = slice(None) if len(block) == len(matrices) else block  # a slice spares a copy
        matrices[changed] -= scaled[:, :, None] * column[:, None, :]
        matrices[block, at] = matrices[block, :, at] = scaled * sign[:, None]
        matrices[block, at, at] = -1 / pivot
        vectors[changed] -= scaled * value[:, None]
        vectors[block, at] = sign * value / pivot
        is_swept[block, at] ^= True
