"""Text and 0/1 data to the item matrix: ``python -m benchmarks.text [imdb|genomes|matrices ...]``.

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
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer

from benchmarks import datasets
from gpurules import RipperClassifier, RuleClassifier
from gpurules.backends.arrays.matrix import Weights
from gpurules.backends.engine.hardware import Hardware
from gpurules.encoding import placement
from gpurules.encoding.features import ColumnNames
from gpurules.encoding.inputs import read_input
from gpurules.encoding.matrices import encode_binary, encode_sparse
from gpurules.encoding.options import TextOptions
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


def prepare(numba: str, on_a_little: Callable[[], object]) -> None:
    """Numba is "warm", "cold" (its loading is timed too) or "absent"."""
    if numba != "cold":
        placement.pay_for = lambda size: numba == "warm"
        on_a_little()


def tokenise(numba: str, copies: int = 1, new_words: bool = False) -> Cost:
    texts, options = reviews(copies, new_words), TextOptions(ngrams=(1, 2), prefixes=True)
    one = Hardware("numba", n_jobs=1)
    prepare(numba, lambda: encode_texts(read_input(texts[:100]), np.ones(100), options, one))

    def work() -> str:
        _, matrix = encode_texts(read_input(texts), np.ones(len(texts)), options, one)
        return f"{matrix.n_items:,} terms, {matrix.n_entries:,} entries"

    return cost_of(work)


def vectorise() -> Cost:
    texts = reviews(1)

    def work() -> str:
        X = CountVectorizer(ngram_range=(1, 2)).fit_transform(texts)
        return f"{X.shape[1]:,} terms, {X.nnz:,} entries"

    return cost_of(work)


def find_motif(learner: type, mutations: float | None) -> Cost:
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
        model = learner(analyzer="char", ngrams=(31, 31), lowercase=False, n_jobs=1)
        rules = model.fit(genomes, y).rules_
        found = rules[0].conditions[0].feature == planted
        return f"{'found' if found else 'NOT FOUND'}; {len(rules)} rules, the first {rules[0]}"

    return cost_of(work)


def check_rows(numba: str) -> Cost:
    """Rows as `CountVectorizer` leaves them: 10^8 entries, distinct but in no order."""
    rng, n_rows, length, width = np.random.default_rng(0), 10**6, 100, 10**6
    steps = rng.permutation(length).astype(np.int32) * (width // length)
    indices = steps + rng.integers(width // length, size=(n_rows, length), dtype=np.int32)
    offsets = np.arange(n_rows + 1, dtype=np.int32) * length
    X = sparse.csr_array((np.ones(indices.size, bool), indices.ravel(), offsets), (n_rows, width))
    prepare(numba, lambda: encode_sparse(read_input(X[: width // length])))
    return cost_of(lambda: f"{encode_sparse(read_input(X)).n_entries:,} entries")


def list_ones(share: float) -> Cost:
    rng, X = np.random.default_rng(0), np.empty((300, 3_000_000), np.uint8)
    for row in X:
        row[:] = rng.random(len(row), np.float32) < share

    def work() -> str:
        weights = Weights(np.ones(len(X), np.int32))
        matrix = encode_binary(read_input(X), ColumnNames(X.shape[1], None), weights)
        return f"{X.nbytes / 1e6:,.0f} MB of cells, {matrix.items.nbytes / 1e6:,.0f} MB of items"

    return cost_of(work)


def measured(name: str, case: Callable[..., Cost], *arguments: Any) -> Cost:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        cost = process.submit(case, *arguments).result()
    print(f"{name}: {cost}", flush=True)
    return cost


def imdb() -> None:
    """The cases take turns, and each one's fastest run counts."""
    cases: dict[str, tuple[Any, ...]] = {
        "IMDB": (tokenise, "warm"),
        "with loading Numba": (tokenise, "cold"),
        "without Numba": (tokenise, "absent"),
        "CountVectorizer": (vectorise,),
        "ten times the text": (tokenise, "warm", 10),
        "ten times the text and the words": (tokenise, "warm", 10, True),
    }
    rounds = [[measured(name, *case) for name, case in cases.items()] for _ in range(ROUNDS)]
    own, *others = map(min, zip(*rounds, strict=True))
    for name, cost in zip(list(cases)[1:], others, strict=True):
        times, memory = cost.seconds / own.seconds, cost.megabytes / own.megabytes
        print(f"{name}: {times:.1f} times the time, and {memory:.1f} times the memory")


def genomes() -> None:
    for learner in (RuleClassifier, RipperClassifier):
        measured(f"{learner.__name__}, unrelated genomes", find_motif, learner, None)
        measured(f"{learner.__name__}, related genomes", find_motif, learner, 0.01)


def matrices() -> None:
    for numba in ("warm", "absent"):
        measured(f"unsorted rows, Numba {numba}", check_rows, numba)
    for share in (0.1, 0.3):
        measured(f"300 rows by 3 million columns, {share:.0%} ones", list_ones, share)


if __name__ == "__main__":
    cases = {case.__name__: case for case in (imdb, genomes, matrices)}
    for chosen in sys.argv[1:] or cases:
        cases[chosen]()
