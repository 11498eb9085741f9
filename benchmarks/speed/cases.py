"""A function for each speed target. Contestants have one thread and are warm, unless said."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from benchmarks.speed import storage
from benchmarks.speed.arena import Arena
from benchmarks.speed.checks import Check, Figure, faster, score_beside, time_ratio
from benchmarks.speed.contestants import JRIP, SECO, TREE, WITTGENSTEIN, linear_svc, ours, worker
from benchmarks.speed.data import Generated, Messages, Mushrooms, Newsgroups, Space, Table
from gpurules.bench.corpora import RULES_A_CLASS

Checks = Iterator[Check]
BEST_C = 0.1  # on 20 Newsgroups, LinearSVC is both quicker and more accurate than at its default
MEDIUM = Generated(10**7, 10**6, 20)
LARGE = Generated(10**8, 10**6, 20)
MAX_RULES = RULES_A_CLASS * MEDIUM.n_classes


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
    for peer, times in ((linear_svc(), 2), (linear_svc(C=BEST_C), 2), (TREE, 8)):
        yield faster(own, arena.measure(peer, Newsgroups()), times)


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
        one, two = (arena.measure(ours(threads=n, max_rules=MAX_RULES), corpus) for n in (1, 2))
        what = f"times faster on two threads, {n_classes} classes"
        yield Check(what, time_ratio(one, two), least=1.6)


def counting(arena: Arena) -> Checks:
    fit = arena.measure(ours(program="visits.CountedFit", max_rules=MAX_RULES), LARGE)
    bare = arena.measure(worker("a bare counting loop", "visits.BareLoop"), LARGE)
    bare_rate = bare.entries / bare.seconds
    yield Check("millions of entries a second in a bare loop", Figure.of(bare_rate / 1e6))
    share = None if fit.capped else fit.entries / fit.seconds / bare_rate
    yield Check("a whole fit's share of that rate", Figure.of(share), least=1 / 3)


def host(arena: Arena) -> Checks:
    own = arena.measure(ours(program="visits.HostTime"), Newsgroups())
    yield Check("batched steps", Figure.of(own.steps))
    a_step = None if own.capped else 1e6 * own.host_seconds / own.steps
    yield Check("microseconds a step on the host", Figure.of(a_step))


def rows(arena: Arena) -> Checks:
    few, many = (arena.measure(ours(max_rules=MAX_RULES), corpus) for corpus in (MEDIUM, LARGE))
    yield Check("time, for ten times the rows", time_ratio(many, few), most=12)
    growth = None if few.capped else many.extra_bytes / max(few.extra_bytes, 1)
    yield Check("memory beyond the input, likewise", Figure.of(growth, many.capped), most=12)


def vocabulary(arena: Arena) -> Checks:
    corpora = (replace(MEDIUM, n_terms=MEDIUM.n_terms // 10), MEDIUM)
    few, many = (arena.measure(ours(max_rules=MAX_RULES), corpus) for corpus in corpora)
    yield Check("time, for ten times the terms", time_ratio(many, few), most=1.5)


def million(arena: Arena) -> Checks:
    corpus = replace(LARGE, n_classes=100)
    own = arena.measure(ours(max_rules=RULES_A_CLASS * corpus.n_classes), corpus)
    documents = len(storage.labels(arena.folder(corpus), "train"))
    yield Check("documents", Figure.of(documents), least=10**6)
    extra = Figure.of(own.extra_bytes / corpus.n_entries, own.capped)
    yield Check("peak bytes an entry, beyond the input", extra, most=16)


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


CASES: dict[str, Callable[[Arena], Checks]] = {
    "ripper-adult": partial(ripper_on_table, "adult"),
    "ripper-letter": partial(ripper_on_table, "letter"),
    "ripper-space": ripper_on_space,
    "newsgroups": newsgroups,
    "space": space,
    "negation": negation,
    "text": text,
    "numpy": numpy_backend,
    "threads": threads,
    "counting": counting,
    "host": host,
    "rows": rows,
    "vocabulary": vocabulary,
    "million": million,
    "predict": predict,
    "start-up": start_up,
}
