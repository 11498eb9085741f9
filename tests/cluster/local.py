"""Shards in this process."""

import pickle
from collections import Counter
from itertools import pairwise

import numpy as np

from gpurules.backends.dask.shards import Piece, Setup, Shard, Shards, _Member


class LocalShards(Shards):
    """Calls its shards directly."""

    def __init__(self, problem, cuts, backend):
        matrix, labels, weights = problem
        setup = Setup(matrix.n_items, matrix.runs, labels.n_classes, backend, 1, None)
        super().__init__(None, [], setup)
        self.asked = Counter()
        for a, b in pairwise(cuts):
            offsets = matrix.offsets[a : b + 1]
            entries = offsets - offsets[0], matrix.items[offsets[0] : offsets[-1]]
            by_row = (labels.classes, weights.units, labels.values)
            rows = Piece(*entries, np.arange(b - a), *(array[a:b] for array in by_row))
            self._members.append(_Member(None, [], actor=Shard(rows, [], setup)))

    def _send(self, position, message):
        self.asked.update(
            name if name != "count" else given[-1] for name, given in pickle.loads(message)
        )
        member = self._members[position]
        return member.actor.step(position, self._log[member.n_applied :], message)

    def _receive(self, member, pending):
        return pending
