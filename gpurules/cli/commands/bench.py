"""``backends`` and ``bench``, which show what can run here and how fast it is."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gpurules.cli import options, terminal
from gpurules.cli.data import fit_parameters, read_labelled
from gpurules.cli.learners import LearnerOptions
from gpurules.cli.options import Without, option
from gpurules.errors import InputError
from gpurules.readers import Dataset
from gpurules.readers.options import ReadOptions

if TYPE_CHECKING:
    from gpurules.bench.timing import Contender, Timing

DEFAULT_ENTRIES = (10**5, 10**6, 10**7)
RULES_DIFFER = 1
VERDICTS = {
    True: "The rules are the same.",
    False: "THE RULES DIFFER. That is a fault in gpurules: please report it.",
    None: "Fewer than two fits finished, so no rules were compared.",
}


def backends() -> None:
    """List the backends that can run here, and why the rest cannot."""
    from gpurules.backends.engine.selection import survey

    for backend in survey():
        state = "available" if backend.available else "unavailable"
        terminal.result(f"{backend.name:<8}{state:<13}{backend.detail}")


if TYPE_CHECKING:
    pass


def bench(
    data: Annotated[
        Path | None, typer.Argument(metavar="[DATA]", help="Without it, corpora are generated.")
    ] = None,
    target: Annotated[str | None, option("COLUMN", "DATA's column of labels.")] = None,
    text: options.Text = None,
    drop: options.Drop = None,
    *,
    learning: Annotated[
        LearnerOptions, Without({"initial_rules", "start_from", "forbid", "backend"})
    ],
    entries: Annotated[
        list[int] | None,
        option("N", "A generated corpus's size. Repeatable.", min=10**4, max=10**10),
    ] = None,
    cap: Annotated[int, option("SECONDS", "Stop a fit after this long.", min=1)] = 30,
    reading: ReadOptions,
) -> None:
    """Time the same fit on every backend, and check that the rules are the same."""
    from gpurules.bench.timing import compare, hardware

    estimator = learning.estimator()
    if (estimator.backend, estimator.n_jobs) != ("auto", None):
        raise InputError("bench tries every backend and number of threads: set neither")
    jobs: Iterable[tuple[str, Dataset]]
    if data is None:
        if target is not None or text is not None or drop or reading.weight:
            raise InputError(
                "--target, --text, --drop and --weight name columns of DATA: give that file"
            )
        jobs = _generated(entries or DEFAULT_ENTRIES)
    elif target is None:
        raise InputError("give --target, the column of labels in DATA")
    elif entries:
        raise InputError("--entries sizes a generated corpus: leave out either it or DATA")
    else:
        is_quantity = learning.takes_quantity(estimator)
        dataset = read_labelled(
            data, target, text, reading, drop=drop or [], is_quantity=is_quantity
        )
        jobs, estimator = [(str(data), dataset)], learning.suited_to(dataset, estimator)

    terminal.note(f"Timing {type(estimator).__name__} on {hardware()}")
    verdicts = []
    for title, job in jobs:
        extras = fit_parameters(job)
        verdicts.append(_print_table(title, compare(estimator, job.X, job.y, cap, **extras)))
    if False in verdicts:
        raise typer.Exit(RULES_DIFFER)


def _generated(sizes: Sequence[int]) -> Iterator[tuple[str, Dataset]]:
    from gpurules.bench.timing import Size, fastest_device

    for size in map(Size.of, sizes):
        try:
            corpus = size.corpus(fastest_device())
            X = corpus.to_scipy()
        except MemoryError:
            raise InputError(f"{size.n_entries:,} entries do not fit in memory") from None
        shape = f"{X.shape[0]:,} documents, {size.n_terms:,} terms, {size.n_classes} classes"
        yield f"{X.nnz:,} entries: {shape}", Dataset(X, y=corpus.labels.tolist())


def _print_table(title: str, results: Iterable[tuple["Contender", "Timing"]]) -> bool | None:
    """Print each line as it is measured, and return whether the rules agree."""
    from gpurules.bench.timing import same_rules

    timings: list[Timing] = []
    for contender, timing in results:
        if not timings:  # The title waits for a result, so that unusable data prints nothing.
            terminal.result(f"{title}\n{_line('backend', 'seconds', 'speed-up', 'rules')}")
        timings.append(timing)
        terminal.result(_line(str(contender), *_cells(timing, timings[0])))
    verdict = same_rules(timings)
    terminal.result(f"{VERDICTS[verdict]}\n")
    return verdict


def _cells(timing: "Timing", numpy: "Timing") -> tuple[str, str, str]:
    if timing.capped:
        return f"over {timing.seconds:g}", "", ""
    gain = f"{'over ' if numpy.capped else ''}{numpy.seconds / timing.seconds:.1f}"
    return f"{timing.seconds:.3f}", gain, f"{len(timing.models[0]):,}"


def _line(backend: str, *cells: str) -> str:
    return (f"{backend:<20}" + "".join(f"{cell:>12}" for cell in cells)).rstrip()
