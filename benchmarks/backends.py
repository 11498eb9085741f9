"""Plot the default learner's time on every backend against the size of a generated corpus."""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from gpurules.bench.timing import Size, compare, fastest_device, hardware, same_rules
from gpurules.estimators import DEFAULT_LEARNER, LEARNERS

ENTRIES = (10**5, 10**6, 10**7, 10**8)
Point = dict[str, Any]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.backends", description=__doc__)
    parser.add_argument("--entries", type=int, nargs="+", default=ENTRIES)
    parser.add_argument("--cap", type=float, default=120, help="the most seconds of one fit")
    parser.add_argument("--plot", type=Path, default=Path("backends.svg"))
    parser.add_argument("-o", "--output", type=Path, default=Path("backends.json"))
    options = parser.parse_args(arguments)
    estimator = LEARNERS[DEFAULT_LEARNER]()
    title = f"{type(estimator).__name__}, 20 classes\n{hardware()}"
    print(f"{title}\n\n| entries | backend | seconds |\n|---|---|---|")
    points = [p for n in options.entries for p in measure(estimator, Size.of(n), options.cap)]
    options.output.write_text(json.dumps({"hardware": hardware(), "points": points}, indent=1))
    save(plot(points, title), options.plot)


def save(figure: Figure, path: Path) -> None:
    # With text as text and nothing random or dated, the file is small and changes with its data.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}):
        figure.savefig(path, metadata={"Date": None})


def measure(estimator: Any, size: Size, cap: float) -> list[Point]:
    corpus = size.corpus(fastest_device())
    timings = dict(compare(estimator, corpus.to_scipy(), corpus.labels, cap))
    if same_rules(timings.values()) is False:
        raise SystemExit(f"the backends' rules differ at {size.n_entries:,} entries")
    for contender, timing in timings.items():
        seconds = f"{'over ' if timing.capped else ''}{timing.seconds:.3g}"
        print(f"| {size.n_entries:,} | {contender} | {seconds} |", flush=True)
    return [
        {"entries": size.n_entries, "backend": str(who), "seconds": t.seconds, "capped": t.capped}
        for who, t in timings.items()
    ]


def plot(points: list[Point], title: str) -> Figure:
    figure = Figure(figsize=(6.4, 4), layout="constrained")
    axes = figure.subplots()
    for backend in dict.fromkeys(point["backend"] for point in points):
        own = [point for point in points if point["backend"] == backend]
        (line,) = axes.loglog(*_coordinates(own, capped=False), "o-", label=backend)
        if any(point["capped"] for point in own):
            label = f"{backend}: stopped at the cap"
            axes.loglog(*_coordinates(own, capped=True), "^", color=line.get_color(), label=label)
    axes.set(xlabel="entries in the matrix", ylabel="seconds to fit", title=title)
    axes.grid(alpha=0.3)
    axes.legend()
    return figure


def _coordinates(points: list[Point], capped: bool) -> list[list[float]]:
    return [[p[key] for p in points if p["capped"] == capped] for key in ("entries", "seconds")]


if __name__ == "__main__":
    main()
