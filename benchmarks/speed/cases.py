"""A function for each speed target. Contestants have one thread and are warm, unless said."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from benchmarks.speed.arena import Arena, Result
from benchmarks.speed.checks import Check, Figure, faster, score_beside, time_ratio
from benchmarks.speed.contestants import (
    JRIP,
    SECO,
    TFIDF,
    TREE,
    WITTGENSTEIN,
    light_gbm,
    linear_svc,
    ours,
    released,
    worker,
)
from benchmarks.speed.data import (
    Generated,
    Markers,
    Measurements,
    Messages,
    Mushrooms,
    Newsgroups,
    Reviews,
    Space,
    Table,
)
from gpurules.bench.corpora import RULES_A_CLASS

Checks = Iterator[Check]
BEST_C = 0.1  # on 20 Newsgroups, LinearSVC is both quicker and more accurate than at its default
MEDIUM = Generated(10**7, 10**6, 20)
DENSE, WIDE = Measurements(10**6), Markers(3 * 10**6)


def ripper_on_table(name: str, arena: Arena) -> Checks:
    own, jrip = (arena.measure(who, Table(name)) for who in (ours("RipperClassifier"), JRIP))
    yield faster(own, jrip, 50)
    yield score_beside(own, jrip, slack=1)


def ripper_on_space(arena: Arena) -> Checks:
    own = arena.measure(ours("RipperClassifier"), Space(top=1000))
    yield Check("test F1", Figure.of(own.score), least=0.74)
    for peer in (JRIP, WITTGENSTEIN):
        yield faster(own, arena.measure(peer, Space(top=1000)), 200)


def newsgroups(arena: Arena) -> Checks:
    own = arena.measure(ours(), Newsgroups())
    for peer, times in ((linear_svc(C=BEST_C), 3), (TREE, 8)):
        yield faster(own, arena.measure(peer, Newsgroups()), times)


def imdb(arena: Arena) -> Checks:
    yield faster(arena.measure(ours(), Reviews()), arena.measure(TFIDF, Reviews()), 5)


def dense(arena: Arena) -> Checks:
    rules = partial(ours, program="programs.FitProbabilities", max_size=100)
    one, two = (arena.measure(rules(threads=n), DENSE) for n in (1, 2))
    trees, trees_on_two = (arena.measure(light_gbm(n), DENSE) for n in (1, 2))
    yield faster(one, trees, 1)
    yield score_beside(one, trees, slack=0)
    extra = Figure.of(one.extra_bytes / DENSE.n_bytes, one.capped)
    yield Check("memory beyond the input, over the input's", extra, most=2)
    yield Check("times faster on two threads", time_ratio(one, two), least=1.6)
    yield Check("the same for LightGBM", time_ratio(trees, trees_on_two))


def wide(arena: Arena) -> Checks:
    own = arena.measure(ours(), WIDE)
    peak = Figure.of(own.peak_bytes / WIDE.n_bytes, own.capped)
    yield Check("the process's peak memory, over the input's", peak, most=2)
    yield Check("test accuracy", Figure.of(own.score))


def space(arena: Arena) -> Checks:
    own, seco = (arena.measure(who, Space()) for who in (ours(), SECO))
    yield faster(own, seco, 100)
    yield score_beside(own, seco, slack=0)


def negation(arena: Arena) -> Checks:
    tree = arena.measure(TREE, Newsgroups())
    for backend, times in (("numba", 5), ("numpy", 1)):
        learner = ours("NegationRuleClassifier", backend=backend, max_features=None)
        own = arena.measure(learner, Newsgroups())
        yield faster(own, tree, times)
        yield Check(f"peak MB, {backend}", Figure.of(own.peak_bytes / 1e6, own.capped), most=600)


def text(arena: Arena) -> Checks:
    tokeniser = worker("the tokeniser", "programs.Tokenise")
    own = arena.measure(tokeniser, Messages())
    yield faster(own, arena.measure(worker("CountVectorizer", "programs.Vectorise"), Messages()), 3)
    more = arena.measure(tokeniser, Messages(copies=4))
    added = 3 * (arena.folder(Messages()) / "documents.jsonl").stat().st_size
    growth = Figure.of((more.extra_bytes - own.extra_bytes) / added, more.capped)
    yield Check("bytes of memory for each further byte of text", growth)


def numpy_backend(arena: Arena) -> Checks:
    numpy, numba = (arena.measure(ours(backend=name), Newsgroups()) for name in ("numpy", "numba"))
    yield Check("NumPy's time over Numba's", time_ratio(numpy, numba), most=8)


def threads(arena: Arena) -> Checks:
    for n_classes in (2, 20):
        corpus = Generated(3 * 10**7, 250_000, n_classes)
        rules = partial(ours, max_rules=RULES_A_CLASS * MEDIUM.n_classes)
        one, two = (arena.measure(rules(threads=n), corpus) for n in (1, 2))
        what = f"times faster on two threads, {n_classes} classes"
        yield Check(what, time_ratio(one, two), least=1.6)


def host(arena: Arena) -> Checks:
    own = arena.measure(ours(program="host.HostTime"), Newsgroups())
    yield Check("batched steps", Figure.of(own.steps), most=300)
    yield Check("seconds outside the backend", Figure.of(own.host_seconds), most=0.15)


def tenfold(what: str, few: Generated, many: Generated, arena: Arena) -> Checks:
    small, large = (_on_generated(arena, corpus) for corpus in (few, many))
    yield Check(f"time, for ten times the {what}", time_ratio(large, small), most=12)
    growth = None if small.capped else large.extra_bytes / max(small.extra_bytes, 1)
    yield Check("memory beyond the input, likewise", Figure.of(growth, large.capped), most=12)


def large(arena: Arena) -> Checks:
    for n_classes in (20, 100):
        corpus = replace(MEDIUM, n_entries=10**8, n_classes=n_classes)
        own = _on_generated(arena, corpus)
        extra = Figure.of(own.extra_bytes / corpus.n_entries, own.capped)
        yield Check(f"peak bytes an entry beyond the input, {n_classes} classes", extra, most=16)
        if arena.released:
            earlier = released(arena.released, max_rules=RULES_A_CLASS * n_classes)
            yield faster(own, arena.measure(earlier, corpus), 1.5)
            yield score_beside(own, arena.measure(earlier, corpus), slack=0)
    unbounded = arena.measure(ours(), replace(MEDIUM, n_entries=10**8))
    yield Check("test accuracy with no budget, 20 classes", Figure.of(unbounded.score))


def predict(arena: Arena) -> Checks:
    own = arena.measure(ours(program="programs.Predicting", max_rules=2000), Newsgroups())
    svc = arena.measure(linear_svc("programs.PredictingLinear", C=BEST_C), Newsgroups())
    yield Check("rules", Figure.of(own.size), least=2000)
    yield Check("time to predict, over LinearSVC's", time_ratio(own, svc), most=2)


def start_up(arena: Arena) -> Checks:
    commands = {
        "gpurules fit": ["-m", "gpurules", "fit", str(Mushrooms()), "--target", "type"],
        "import sklearn.svm": ["-c", "import sklearn.svm"],
    }
    fit, importing = (
        arena.measure(worker(name, "programs.FirstRun", arguments=arguments), Mushrooms())
        for name, arguments in commands.items()
    )
    yield Check("a first fit's time, over the import's", time_ratio(fit, importing), most=3)


def _on_generated(arena: Arena, corpus: Generated) -> Result:
    """With as many rules as were planted."""
    return arena.measure(ours(max_rules=RULES_A_CLASS * corpus.n_classes), corpus)


_CLASSES = [replace(MEDIUM, n_classes=n) for n in (10, 100)]
CASES: dict[str, Callable[[Arena], Checks]] = {
    "ripper-adult": partial(ripper_on_table, "adult"),
    "ripper-letter": partial(ripper_on_table, "letter"),
    "ripper-space": ripper_on_space,
    "newsgroups": newsgroups,
    "imdb": imdb,
    "dense": dense,
    "wide": wide,
    "space": space,
    "negation": negation,
    "text": text,
    "numpy": numpy_backend,
    "threads": threads,
    "host": host,
    "rows": partial(tenfold, "rows", MEDIUM, replace(MEDIUM, n_entries=10**8)),
    "terms": partial(tenfold, "terms", replace(MEDIUM, n_terms=10**5), MEDIUM),
    "classes": partial(tenfold, "classes", *_CLASSES),
    "labels": partial(tenfold, "labels", *(replace(own, as_labels=True) for own in _CLASSES)),
    "large": large,
    "predict": predict,
    "start-up": start_up,
}
