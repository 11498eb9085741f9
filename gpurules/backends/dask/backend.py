"""The contract on a cluster. Sums come from the shards, and the definition chooses from them."""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from gpurules.backends.dask import bounds
from gpurules.backends.dask.counts import Counts, Sum, add_up
from gpurules.backends.dask.shard import Call, flag_runs
from gpurules.backends.dask.team import Team
from gpurules.backends.device import HOST, HostArray
from gpurules.backends.jobs import Jobs, Tally
from gpurules.backends.layout import NONE
from gpurules.backends.matrix import ItemMatrix, Labels, Weights
from gpurules.backends.reference.backend import ArrayBackend
from gpurules.backends.reference.choice import Chooser
from gpurules.backends.shortlist import Listing, shortlist
from gpurules.backends.splits import SplitRules

Result = TypeVar("Result")
Choose = Callable[[int, Tally], HostArray]
"""From a job's number and its fully known items: its line of the result."""
Rivals = Callable[[int, Sum, HostArray], HostArray]
"""From that number, all counts and that line: the places of the items that could change it."""

LARGE_FROM_ENTRIES = 2**21
TERMS_SENT = 256
"""By each large shard, for a side of a cover."""
TERMS_A_LISTED = 8
WIDENING = 4
_REHEARSED = np.zeros((0, 0), np.int64)


class DaskBackend(ArrayBackend):
    """It holds what there is one of an item, and no rows. ``n_rows`` is the largest shard's."""

    name = "dask"

    def __init__(self, team: Team, most_rows: int, n_entries: int, total_ticks: int) -> None:
        setup, none = team.setup, np.zeros(0, np.int64)
        blank = ItemMatrix(np.zeros(2, np.int64), none.astype(np.int32), setup.n_items, setup.runs)
        weights = Weights(np.ones(1, np.int32), setup.tick)
        super().__init__(blank, Labels(none, none, setup.n_classes), weights)
        self.team, self.n_rows, self.total_ticks = team, most_rows, total_ticks
        self.residual_shift, self._n_slots = setup.residual_shift, 1 + setup.n_classes
        self._rehearsed: list[Call] | None = None
        self._answers: deque[tuple[Any, ...]] = deque()
        self._in_run = flag_runs(setup)
        self._is_large = n_entries >= LARGE_FROM_ENTRIES

    def close(self) -> None:
        self.team.close()

    def batch_limit(self, n_groups: int) -> int:
        return sys.maxsize  # each shard keeps to its own budget

    def share_forms(self) -> None:
        """Tell the shards which items offer conditions. Call it whenever that changes."""
        self.team.tell("allow", np.packbits(self.layout.forms != 0))

    def in_one_trip(self, operations: Callable[[], Result]) -> Result:
        """Rehearse the operations to learn their questions, ask all, and then do them."""
        questions: list[Call] = []
        self._rehearsed = questions
        try:
            operations()
        finally:
            self._rehearsed = None
        self._answers = deque(self.team.ask(questions) if questions else ())
        return operations()

    def reserve(self, n_slots: int) -> None:
        if n_slots > self._n_slots:
            self._n_slots = n_slots
            self.team.tell("reserve", n_slots)

    def mark(self, ranges: HostArray) -> None:
        self.team.tell("mark", ranges)

    def combine(self, program: HostArray) -> None:
        self.team.tell("combine", program)

    def start_votes(self, start: Sequence[int], multi_label: bool) -> None:
        self.team.tell("start_votes", tuple(start), multi_label)

    def award(self, awards: HostArray) -> None:
        self.team.tell("award", awards)

    def sample(
        self, slot: int, literals: tuple[int, ...], seed: int, one_in: int, before: int = 0
    ) -> None:
        sizes: tuple[int, ...] = (0,)
        if len(self.team) > 1:
            self.combine(np.array([(slot, *literals)], np.int32))
            sizes = self._ask("n_rows", slot)
        starts = np.cumsum([before, *sizes[:-1]]).tolist()
        self.team.tell("sample", slot, literals, seed, one_in, starts)

    def weigh(self, jobs: Jobs) -> HostArray:
        return self._added("weigh", jobs)

    def margins(self, literals: HostArray) -> HostArray:
        return self._added("margins", literals)

    def leaders(self, literal: int, places: HostArray) -> HostArray:
        items = np.flatnonzero(places != self.n_items).astype(np.int32)
        leads = np.zeros(self.n_items + 1, np.uint8)
        leads[np.concatenate(self._ask("leaders", literal, items, places[items]))] = 1
        return leads

    def tally(self, jobs: Jobs) -> Tally:
        tallies = [own.tally() for own in self._sums(self._ask("count", jobs, False, None))]
        job = np.repeat(np.arange(len(tallies)), [len(own.item) for own in tallies])
        _, *columns = zip(*tallies, strict=True)
        return Tally(job, *map(np.concatenate, columns))

    def tabulate(self, jobs: Jobs, min_bucket: float) -> HostArray:
        is_ready = self._is_ready("count", jobs, False, None)
        return super().tabulate(jobs, min_bucket) if is_ready else _REHEARSED

    def best_split(self, jobs: Jobs, rules: SplitRules) -> HostArray:
        if not self._is_ready(*(question := ("count", jobs, False, None))):
            return _REHEARSED
        sums = self._sums(self._ask(*question))
        return np.concatenate([self.splitter.best(own.tally(), rules) for own in sums])

    def best(self, jobs: Jobs, heuristics: HostArray) -> HostArray:
        tick, chooser = self.tick_of(jobs), self.chooser

        def choose(job: int, tally: Tally) -> HostArray:
            return np.asarray(chooser.choose(tally, heuristics[job : job + 1], tick)[0])

        def rivals(job: int, counted: Sum, line: HostArray) -> HostArray:
            return bounds.rivals_of_best(chooser, counted, heuristics[job], line, tick)

        n_terms = TERMS_SENT if bounds.can_be_bounded(heuristics) else None
        return self._choose(jobs, n_terms, choose, rivals)

    def shortlist(self, jobs: Jobs, smoothing: HostArray, listing: Listing) -> HostArray:
        tick = self.tick_of(jobs)

        def choose(job: int, tally: Tally) -> HostArray:
            # The definition scans every item, so it is shown a vocabulary of the counted ones.
            layout = self.layout._replace(forms=self.layout.forms[tally.item])
            renumbered = tally._replace(item=np.arange(len(tally.item)))
            chooser = Chooser(HOST, layout, has_runs=False)
            (line,) = shortlist(chooser, renumbered, smoothing[job : job + 1], listing, tick)
            line[::3] = np.append(tally.item, NONE)[line[::3]]
            return np.asarray(line)

        def rivals(job: int, counted: Sum, line: HostArray) -> HostArray:
            either_side = listing.either_side
            return bounds.rivals_of_shortlist(counted, smoothing[job], either_side, line, tick)

        return self._choose(jobs, max(TERMS_SENT, TERMS_A_LISTED * listing.size), choose, rivals)

    def _choose(self, jobs: Jobs, n_terms: int | None, choose: Choose, rivals: Rivals) -> HostArray:
        """A line a job. Large shards send only some terms, and are asked again if in doubt."""
        n_terms = n_terms if self._is_large else None
        if not self._is_ready(*(question := ("count", jobs, True, n_terms))):
            return _REHEARSED
        lines: dict[int, HostArray] = {}
        sums: Iterable[tuple[int, Sum]] = enumerate(self._sums(self._ask(*question)))
        sizes = [n_terms or 0] * len(jobs.table)
        while True:
            doubts, questions = [], list[Call]()
            for job, counted in sums:
                lines[job] = line = choose(job, counted.tally())
                if not counted.unsent.any() or not len(places := rivals(job, counted, line)):
                    continue
                own, listed = jobs.part([job]), places[places < len(counted.item)]
                doubts.append((job, counted, listed))
                if len(listed):
                    questions.append(("count_items", (own, counted.item[listed])))
                else:  # only a term that no shard has listed could still win
                    sizes[job] *= WIDENING
                    questions.append(("count", (own, True, sizes[job])))
            if not doubts:
                return np.stack(list(lines.values()))
            sums = [
                (job, next(self._sums(answer)) if name == "count" else counted.settled(at, answer))
                for (job, counted, at), (name, _), answer in zip(
                    doubts, questions, self.team.ask(questions), strict=True
                )
            ]

    def _added(self, *question: Any) -> HostArray:
        return np.sum(self._ask(*question), axis=0) if self._is_ready(*question) else _REHEARSED

    def _sums(self, by_shard: Iterable[Sequence[Sequence[Counts]]]) -> Iterator[Sum]:
        return (add_up(job, self._in_run) for job in zip(*by_shard, strict=True))

    def _is_ready(self, name: str, *arguments: Any) -> bool:
        """False in a rehearsal, which only notes the question."""
        if self._rehearsed is not None:
            self._rehearsed.append((name, arguments))
        return self._rehearsed is None

    def _ask(self, name: str, *arguments: Any) -> tuple[Any, ...]:
        return self._answers.popleft() if self._answers else self.team.ask([(name, arguments)])[0]
