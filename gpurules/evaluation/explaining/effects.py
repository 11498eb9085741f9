"""What each match of a rule on a row changes in the labels that the row is given."""

from typing import NamedTuple

import numpy as np

from gpurules.backends.device import HostArray
from gpurules.prediction.decisions import Decider, FirstMatch, Vote
from gpurules.prediction.matching import Matches


class Change(NamedTuple):
    """For each match: how many more right labels, and how many more labels, its row gets."""

    hits: HostArray
    given: HostArray


class Effects(NamedTuple):
    effective: HostArray
    """Whether the match counts: in a decision list, only a row's first match does."""
    alone: Change
    """Between all the other rules, and all the rules."""
    in_order: Change
    """Between the rules above this one, and those with this one."""


def effects(decider: Decider, matches: Matches, has: HostArray) -> Effects:
    """``matches`` go by row and then by rule. ``has[row, class]`` is 1 for a true label, else 0."""
    if isinstance(decider, FirstMatch):
        return _first_match(decider, matches, has)
    if isinstance(decider, Vote) and decider.single_label:
        alone = _vote_alone(decider, matches, has)
        in_order = _vote_in_order(decider, matches, has)
        return Effects(np.ones(len(alone), bool), _swap(alone), _swap(in_order))
    return _each_label(decider, matches, has)


def _swap(hits: HostArray) -> Change:
    """One label takes the place of another."""
    return Change(hits, np.zeros_like(hits))


def _first_match(decider: FirstMatch, matches: Matches, has: HostArray) -> Effects:
    row = matches.row
    is_first = np.diff(row, prepend=-1) != 0
    is_last = np.roll(is_first, -1)
    right, by_default = has[row, decider.labels[matches.rule]], has[row, decider.labels[-1]]
    by_next = np.where(is_last, by_default, np.roll(right, -1))
    return Effects(
        is_first, _swap(is_first * (right - by_next)), _swap(is_first * (right - by_default))
    )


def _vote_alone(vote: Vote, matches: Matches, has: HostArray) -> HostArray:
    """Only the rule's own label loses points, so only the best of the others can overtake it."""
    row, label = matches.row, vote.labels[matches.rule]
    totals = vote.totals(matches)
    winner = totals.argmax(axis=1)
    losers = totals.copy()
    losers[np.arange(matches.n_rows), winner] = np.iinfo(np.int64).min
    rival = np.where(label == winner[row], losers.argmax(axis=1)[row], winner[row])
    lead = totals[row, label] - vote.points[matches.rule] - totals[row, rival]
    without = np.where((lead > 0) | ((lead == 0) & (label < rival)), label, rival)
    return np.asarray(has[row, winner[row]] - has[row, without])


def _vote_in_order(vote: Vote, matches: Matches, has: HostArray) -> HostArray:
    """Replays the vote: every row's first match at once, then every row's second, and so on."""
    offsets = np.searchsorted(matches.row, np.arange(matches.n_rows + 1))
    lengths = np.diff(offsets)
    totals = np.tile(vote.start, (matches.n_rows, 1))
    right = has[:, vote.start.argmax()].copy()
    hits = np.zeros(len(matches.row), has.dtype)
    rows = np.arange(matches.n_rows)
    for n in range(lengths.max(initial=0)):
        rows = rows[lengths[rows] > n]
        at = offsets[rows] + n
        rule = matches.rule[at]
        totals[rows, vote.labels[rule]] += vote.points[rule]
        now = has[rows, totals[rows].argmax(axis=1)]
        hits[at] = now - right[rows]
        right[rows] = now
    return hits


def _each_label(decider: Decider, matches: Matches, has: HostArray) -> Effects:
    """A label is given above 0 points. "Any match" is that, with one point for each rule."""
    cell = decider.cells(matches)
    if isinstance(decider, Vote):
        points, start = decider.points[matches.rule], decider.start[decider.labels[matches.rule]]
    else:
        points, start = np.ones_like(cell), np.zeros_like(cell)
    order = np.argsort(cell, stable=True)
    sums = np.bincount(cell, points, has.size).astype(np.int64)
    so_far = np.empty_like(points)
    so_far[order] = np.cumsum(points[order])
    so_far -= (np.cumsum(sums) - sums)[cell]

    def change(total: HostArray) -> Change:
        given = (total > 0).astype(has.dtype) - (total - points > 0)
        return Change(given * has.ravel()[cell], given)

    return Effects(np.ones(len(cell), bool), change(start + sums[cell]), change(start + so_far))
