"""The rules' Hessian in blocks, and stepwise regression on it by the sweep operator.

Sweeping a rule takes it into the model (Goodnight, 1979). The swept part of a block is then the
negated inverse of those rules' Hessian, and the rest is what they leave unexplained. Sweeping it
again takes it out. Nothing here calls BLAS, whose last digits differ between machines.
"""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from gpurules.backends.device import HostArray
from gpurules.backends.requests import Differentiate
from gpurules.encoding import kernels
from gpurules.learners.additive import constants
from gpurules.learners.additive.model import Fit, Model
from gpurules.learners.additive.problem import Problem
from gpurules.learners.search import Search

TINY = 1e-9


class Blocks:
    """Of the objective, once the intercepts have followed. Its arrays have a line a block."""

    def __init__(self, problem: Problem, fit: Fit) -> None:
        votes, n_outputs, measured = fit.model.votes, problem.n_outputs, fit.derivatives
        self.n_rules, self.width = measured.overlaps.shape
        self.n_blocks = -(-self.n_rules // self.width)
        output, own = self.of(votes.output), self.of(measured.curvatures[n_outputs:])
        total = self.of(measured.curvatures[votes.output])
        shared, same_output = self.of(measured.overlaps), output[:, :, None] == output[:, None, :]
        self._measured = (shared, same_output, own, total)
        self.matrix = shared - same_output * ((own / (total + TINY))[:, :, None] * own[:, None, :])
        self.diagonal[...] += self.of(votes.ridge) * problem.stiffness + TINY
        self.vector = np.zeros_like(own)
        """What is swept along: gradients, which become Newton steps, or weights."""
        self.is_swept = np.zeros(own.shape, bool)

    @classmethod
    def around(cls, problem: Problem, model: Model) -> Search[tuple[Fit, "Blocks"]]:
        width = int(math.sqrt(constants.SWEPT_CELLS / max(len(model.votes), 1)))
        width = min(max(width, constants.NARROWEST_BLOCK), constants.WIDEST_BLOCK)
        width = max(min(width, len(model.votes)), 1)
        (derivatives,) = yield [Differentiate(model.on(problem), width)]
        fit = Fit(model, derivatives)
        return fit, cls(problem, fit)

    @cached_property
    def twins(self) -> HostArray:
        """Whether two rules have the same rows, or each has just those that the other lacks."""
        shared, same_output, own, total = self._measured
        is_equal = (shared == own[:, :, None]) & (shared == own[:, None, :])
        is_opposite = (shared == 0) & (own[:, :, None] + own[:, None, :] == total[:, :, None])
        return np.asarray((is_equal | is_opposite) & same_output & (own > 0)[:, :, None])

    def of(self, by_rule: HostArray) -> HostArray:
        padded = np.zeros((self.n_blocks * self.width, *by_rule.shape[1:]), by_rule.dtype)
        padded[: self.n_rules] = by_rule
        return padded.reshape(self.n_blocks, self.width, *by_rule.shape[1:])

    def by_rule(self, in_blocks: HostArray) -> HostArray:
        return in_blocks.reshape(-1)[: self.n_rules]

    @property
    def diagonal(self) -> HostArray:
        return np.asarray(self.matrix.reshape(self.n_blocks, self.width**2)[:, :: self.width + 1])

    def sweep(self, blocks: HostArray, pivots: HostArray) -> None:
        """Some rules of some blocks, which rise. Those of one block are swept in turn."""
        if kernels.are_loaded():
            from gpurules.learners.additive.compiled_sweeps import sweep_in_turn

            return sweep_in_turn(self.matrix, self.vector, self.is_swept, blocks, pivots)
        turns = np.arange(len(blocks)) - np.searchsorted(blocks, blocks)
        for turn in range(turns.max(initial=-1) + 1):
            self._sweep_one_each(blocks[turns == turn], pivots[turns == turn])
        return None

    def _sweep_one_each(self, blocks: HostArray, pivots: HostArray) -> None:
        column = self.matrix[blocks, pivots]
        pivot, value = self.diagonal[blocks, pivots], self.vector[blocks, pivots]
        sign = np.where(self.is_swept[blocks, pivots], -1.0, 1.0)
        scaled = column / pivot[:, None]
        own = slice(None) if len(blocks) == self.n_blocks else blocks  # a slice spares two copies
        self.matrix[own] -= scaled[:, :, None] * column[:, None, :]
        self.matrix[blocks, pivots] = self.matrix[blocks, :, pivots] = scaled * sign[:, None]
        self.matrix[blocks, pivots, pivots] = -1 / pivot
        self.vector[own] -= scaled * value[:, None]
        self.vector[blocks, pivots] = sign * value / pivot
        self.is_swept[blocks, pivots] ^= True

    def sweep_all(self, is_wanted: HostArray) -> None:
        self.sweep(*np.divmod(np.flatnonzero(is_wanted), self.width))

    def solver(self, is_member: HostArray) -> Callable[[HostArray], HostArray]:
        """From the gradients of the rules flagged to their Newton step. Only swept rules move."""
        moves = self.by_rule(self.is_swept)[is_member]
        places = np.flatnonzero(is_member)[moves]
        lines, blocks = self.matrix.reshape(-1, self.width)[places], places // self.width
        spread = np.zeros(self.is_swept.shape)

        def solve(gradients: HostArray) -> HostArray:
            spread.reshape(-1)[places], step = gradients[moves], np.zeros(len(moves))
            step[moves] = -(lines * spread.take(blocks, axis=0)).sum(axis=1)
            return step

        return solve
