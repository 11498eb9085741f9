"""By how much each match of a rule on a row lowers that row's log-loss."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.evaluation.metrics.ranking import log_losses
from gpurules.prediction.decisions import AnyMatch, Decider, FirstMatch, Vote
from gpurules.prediction.matching import Matches


class Effects(NamedTuple):
    """For each match. With several labels a row, the loss is that of the rule's own label."""

    alone: HostArray
    """Between all the other rules, and all the rules."""
    in_order: HostArray
    """Between the rules above this one, and those with this one."""


def effects(decider: Decider, matches: Matches, has: HostArray) -> Effects:
    """``matches`` go by row and then by rule. ``has[row, class]`` is whether the label is true."""
    match decider:
        case FirstMatch():
            return _first_match(decider, matches, has)
        case Vote(single_label=True):
            return _vote(decider, matches, has)
        case Vote():
            return _vote_by_label(decider, matches, has)
        case AnyMatch():
            return _any_match(decider, matches, has)
    raise NotImplementedError(type(decider).__name__)


def is_first(matches: Matches) -> HostArray:
    """Whether each match is the first of its row."""
    return np.asarray(np.diff(matches.row, prepend=-1) != 0)


def _first_match(decider: FirstMatch, matches: Matches, has: HostArray) -> Effects:
    first, true = is_first(matches), has.argmax(axis=1)[matches.row]
    default = np.full_like(matches.rule, len(decider.rules) - 1)
    following = np.where(np.roll(first, -1), default, np.roll(matches.rule, -1))
    own, by_next, by_default = (
        log_losses(decider.distributions[rule, true]) for rule in (matches.rule, following, default)
    )
    counts = first & has[matches.row, true]  # No rule can give an unseen label.
    return Effects(counts * (by_next - own), counts * (by_default - own))


def _vote(vote: Vote, matches: Matches, has: HostArray) -> Effects:
    true = has.argmax(axis=1)

    def loss(totals: HostArray, rows: HostArray) -> HostArray:
        probabilities = vote.probabilities_of(np, totals)[np.arange(len(rows)), true[rows]]
        return log_losses(probabilities * has[rows, true[rows]])  # 0 for an unseen label

    every_row = np.arange(matches.n_rows)
    final = vote.totals(matches) - vote.offsets
    so_far = np.tile(vote.start - vote.offsets, (matches.n_rows, 1))
    final_loss, loss_so_far = loss(final, every_row), loss(so_far, every_row)
    alone, in_order = np.zeros((2, len(matches.row)))
    for at in _in_turn(matches.row):
        rows, rule = matches.row[at], matches.rule[at]
        label, points = vote.labels[rule], vote.points[rule]
        without = final[rows]
        without[np.arange(len(rows)), label] -= points
        alone[at] = loss(without, rows) - final_loss[rows]
        so_far[rows, label] += points
        now = loss(so_far[rows], rows)
        in_order[at], loss_so_far[rows] = loss_so_far[rows] - now, now
    return Effects(alone, in_order)


def _vote_by_label(vote: Vote, matches: Matches, has: HostArray) -> Effects:
    cell, points = vote.cells(matches), vote.points[matches.rule]
    totals, so_far = np.tile(vote.start - vote.offsets, matches.n_rows), np.empty_like(points)
    for at in _in_turn(cell):
        totals[cell[at]] += points[at]
        so_far[at] = totals[cell[at]]

    def saved(total: HostArray) -> HostArray:
        without, own = (vote.probabilities_of(np, t) for t in (total - points, total))
        return _saved(without, own, has.ravel()[cell])

    return Effects(saved(totals[cell]), saved(so_far))


def _any_match(decider: AnyMatch, matches: Matches, has: HostArray) -> Effects:
    """A label has the highest probability that its default or a matching rule gives it."""
    cell, own = decider.cells(matches), decider.if_matched[matches.rule]
    best = np.tile(decider.otherwise, matches.n_rows)
    second, before = best.copy(), np.empty_like(own)
    for at in _in_turn(cell):
        before[at] = best[cell[at]]
        second[cell[at]] = np.maximum(second[cell[at]], np.minimum(before[at], own[at]))
        best[cell[at]] = np.maximum(before[at], own[at])
    without, true = np.where(own < best[cell], best[cell], second[cell]), has.ravel()[cell]
    return Effects(_saved(without, best[cell], true), _saved(before, np.maximum(before, own), true))


def _saved(before: HostArray, after: HostArray, happened: HostArray) -> HostArray:
    return np.asarray(log_losses(before, happened) - log_losses(after, happened))


def _in_turn(groups: HostArray) -> Iterator[HostArray]:
    """The positions of every group's first member, then of every group's second, and so on."""
    order = np.argsort(groups, stable=True)
    at = np.flatnonzero(np.diff(groups[order], prepend=-1))
    ends = np.append(at[1:], len(order))
    while len(at):
        yield order[at]
        goes_on = at + 1 < ends
        at, ends = at[goes_on] + 1, ends[goes_on]
