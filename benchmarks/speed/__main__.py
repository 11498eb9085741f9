"""Measure gpurules' speed targets beside its peers, which `make bench` installs.

It prints each figure beside its target, then every measurement, as Markdown. It exits with 1 if
a contestant could not run; a missed target is a result like any other.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from benchmarks.speed.arena import LONG_SECONDS, Arena, Failed, Result
from benchmarks.speed.cases import CASES
from benchmarks.speed.checks import Figure, spell
from gpurules.bench.timing import hardware
from gpurules.files import atomic_write

CHECK_COLUMNS = ("case", "figure", "measured", "target", "verdict")
RESULT_COLUMNS = ("case", "data", "contestant", "seconds", "runs", "peak MB", "size", "test score")
FAILED = "FAILED"


def main(arguments: Sequence[str] | None = None) -> int:
    options = parse(arguments)
    saved: dict[str, Any] = {"hardware": hardware(), "cap": options.cap, "checks": []}
    results: list[tuple[str, Result]] = []
    print(f"{saved['hardware']}\n\n{header(CHECK_COLUMNS)}", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        arena = Arena(Path(scratch), options.repeats, options.cap, options.released)
        for case in options.cases or CASES:
            for cells in check_rows(case, arena):
                print(row(cells), flush=True)
                saved["checks"].append(dict(zip(CHECK_COLUMNS, cells, strict=True)))
            results += [(case, result) for result in list(arena.results.values())[len(results) :]]
            saved["measurements"] = [
                {"case": case, "seconds": result.seconds, **asdict(result)}
                for case, result in results
            ]
            with atomic_write(options.output) as file:  # after each case, so a crash loses little
                file.write(json.dumps(saved, indent=1).encode() + b"\n")
    print(f"\n{header(RESULT_COLUMNS)}")
    for case, result in results:
        print(row([case, *result_cells(result)]))
    return int(any(check["verdict"] == FAILED for check in saved["checks"]))


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of: {', '.join(CASES)}")
    parser.add_argument(
        "--repeats", type=int, default=3, help=f"runs of each; none begins after {LONG_SECONDS} s"
    )
    parser.add_argument("--cap", type=float, default=150, help="the most seconds of one run")
    parser.add_argument(
        "--released",
        type=Path,
        metavar="FOLDER",
        help="an earlier version's source, to compare with",
    )
    parser.add_argument("-o", "--output", type=Path, default=Path("speed.json"))
    options = parser.parse_intermixed_args(arguments)
    if unknown := [case for case in options.cases if case not in CASES]:
        parser.error(f"there is no case {unknown[0]!r}; choose from {', '.join(CASES)}")
    if not (options.repeats > 0 and options.cap > 0):
        parser.error("--repeats and --cap must be above 0")
    if options.released and not (options.released / "gpurules").is_dir():
        parser.error(f"there is no folder {options.released / 'gpurules'}")
    if not options.output.parent.is_dir():
        parser.error(f"there is no folder {options.output.parent}")
    return options


def check_rows(case: str, arena: Arena) -> Iterator[list[str]]:
    try:
        for check in CASES[case](arena):
            yield [case, check.what, str(check.figure), check.target, check.verdict]
    except Failed as failure:
        yield [case, str(failure), "", "", FAILED]


def result_cells(result: Result) -> list[str]:
    return [
        result.data,
        result.contestant,
        str(Figure.of(result.seconds, result.capped)),
        str(len(result.runs)),
        spell(result.peak_bytes / 1e6),
        "" if result.size is None else f"{result.size:,}",
        "" if result.score is None else f"{result.metric} {result.score:.3f}",
    ]


def header(columns: Sequence[str]) -> str:
    return f"{row(columns)}\n{'|---' * len(columns)}|"


def row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    sys.exit(main())
