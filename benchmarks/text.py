"""Raw text to the item matrix, and a planted 31-mer: ``python -m benchmarks.text [CASE ...]``.

Each measurement has a fresh process and one thread. Times are processor time, and memory is the
peak resident size, which Linux reports.
"""

import multiprocessing
import re
import string
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer

from benchmarks import datasets
from gpurules import RuleClassifier
from gpurules.encoding.text.options import TextOptions
from gpurules.encoding.text.selection import encode_texts

ROUNDS = 3


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    """Beyond what the process held before."""
    peak_megabytes: float
    outcome: str

    def __str__(self) -> str:
        memory = f"{self.megabytes:,.0f} MB more, {self.peak_megabytes:,.0f} MB in all"
        return f"{self.seconds:.2f} s, {memory}: {self.outcome}"


def cost_of(work: Callable[[], str]) -> Cost:
    def megabytes(field: str) -> float:
        return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 977

    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before, start = megabytes("VmRSS"), time.process_time()
    outcome = work()
    seconds, peak = time.process_time() - start, megabytes("VmHWM")
    return Cost(seconds, peak - before, peak, outcome)


def reviews(copies: int, new_words: bool = False) -> list[str]:
    """For ``new_words``, each copy has its alphabet rotated, so the vocabulary grows too."""
    texts = [row["text"] for row in datasets.records("text/imdb") if row["split"] == "train"]
    cases = (string.ascii_lowercase, string.ascii_uppercase)
    rotations = [
        str.maketrans("".join(cases), "".join(case[k:] + case[:k] for case in cases))
        for k in (range(copies) if new_words else [0] * copies)
    ]
    return [text.translate(rotation) for rotation in rotations for text in texts]


def tokenise(copies: int, new_words: bool = False) -> Cost:
    texts, options = reviews(copies, new_words), TextOptions(ngrams=(1, 2), prefixes=True)

    def work() -> str:
        _, matrix = encode_texts(texts, np.ones(len(texts)), options)
        return f"{matrix.n_items:,} terms, {matrix.n_entries:,} entries"

    return cost_of(work)


def vectorise() -> Cost:
    texts = reviews(1)

    def work() -> str:
        X = CountVectorizer(ngram_range=(1, 2)).fit_transform(texts)
        return f"{X.shape[1]:,} terms, {X.nnz:,} entries"

    return cost_of(work)


def find_motif(mutations: float | None) -> Cost:
    """The genomes are unrelated, or differ from one ancestor at this share of their bases."""
    rng = np.random.default_rng(0)
    bases, motif = rng.integers(0, 4, (300, 10_000)), rng.integers(0, 4, 31)
    if mutations is not None:
        bases = np.where(rng.random(bases.shape) < mutations, bases, bases[0])
    y = np.arange(len(bases)) % 2
    for row in np.flatnonzero(y):
        start = rng.integers(bases.shape[1] - len(motif))
        bases[row, start : start + len(motif)] = motif
    planted, *genomes = ("".join(np.array(list("ACGT"))[row]) for row in (motif, *bases))

    def work() -> str:
        learner = RuleClassifier(analyzer="char", ngrams=(31, 31), lowercase=False, backend="numpy")
        rules = learner.fit(genomes, y).rules_
        found = rules[0].conditions[0].feature == planted
        return f"{'found' if found else 'NOT FOUND'}; {len(rules)} rules, the first {rules[0]}"

    return cost_of(work)


def measured(name: str, case: Callable[..., Cost], *arguments: Any) -> Cost:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        cost = process.submit(case, *arguments).result()
    print(f"{name}: {cost}", flush=True)
    return cost


def imdb() -> None:
    """The cases take turns, and each one's fastest run counts."""
    cases: dict[str, tuple[Any, ...]] = {
        "IMDB": (tokenise, 1),
        "CountVectorizer": (vectorise,),
        "ten times the text": (tokenise, 10),
        "ten times the text and the words": (tokenise, 10, True),
    }
    rounds = [[measured(name, *case) for name, case in cases.items()] for _ in range(ROUNDS)]
    own, *others = map(min, zip(*rounds, strict=True))
    for name, cost in zip(list(cases)[1:], others, strict=True):
        times, memory = cost.seconds / own.seconds, cost.megabytes / own.megabytes
        print(f"{name}: {times:.1f} times the time, and {memory:.1f} times the memory")


def genomes() -> None:
    measured("unrelated genomes", find_motif, None)
    measured("related genomes", find_motif, 0.01)


if __name__ == "__main__":
    for chosen in sys.argv[1:] or ["imdb", "genomes"]:
        {"imdb": imdb, "genomes": genomes}[chosen]()
