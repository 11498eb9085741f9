"""Plain rules, where a match decides, as in a search query. See docs/plain-rules.md."""

from dataclasses import replace

from gpurules.learners.plain.clauses import Rules, is_lacked_term
from gpurules.learners.plain.majority import against_majority, beating_majority
from gpurules.learners.plain.ordering import theory_of
from gpurules.learners.plain.query import Query
from gpurules.learners.plain.stepwise import Thresholds, learn_queries, rules_of
from gpurules.learners.plain.thresholds import meet_target
from gpurules.learners.progress import Progress
from gpurules.learners.search import Search, together
from gpurules.learners.task import ClassTask
from gpurules.learners.theory import Theory

NO_EVIDENCE = "no condition tells the classes apart better than chance would"
NO_BETTER = (
    "no rule is right more often than the majority class. To flag rows that are only more likely "
    "than others to have a label, set min_precision or min_recall"
)
NOT_PRECISE = "no rule would hold the precision asked for on new rows: lower min_precision"


def learn_plain(task: ClassTask) -> Search[Theory]:
    thresholds: Thresholds = dict.fromkeys(task.labels)
    if task.has_two_classes and task.positive is not None:
        thresholds = {task.positive: None}
    elif task.target and task.positive is None and not task.abstains:
        thresholds = dict.fromkeys(task.judged)
    if task.target:
        thresholds, outcomes = yield from meet_target(task, task.target, thresholds)
        queries = yield from learn_queries(task, thresholds, task.engine.all_rows, Progress(0))
        theory = yield from theory_of(task, rules_of(thresholds, queries))
        why_empty = NOT_PRECISE if task.target.min_precision else NO_EVIDENCE
        return replace(theory, why_empty=why_empty, held_out=outcomes)
    if task.has_two_classes and task.positive is None and not task.abstains:
        learned = yield from _better_side(task)
    else:
        queries = yield from learn_queries(task, thresholds, task.engine.all_rows, Progress(1))
        learned = rules_of(thresholds, queries)
        if not task.abstains:
            learned = yield from beating_majority(task, learned)
    return replace((yield from theory_of(task, learned)), why_empty=NO_BETTER)


def _better_side(task: ClassTask) -> Search[dict[int, Rules]]:
    """Two classes need rules for only one. A tie goes to fewer NOTs, then to the rarer class."""

    def merit(query: Query) -> tuple[float, ...]:
        totals = query.objective.totals
        wins, losses = against_majority(query.covered, totals)
        nats = (wins - losses) / min(totals) * totals.loss - query.penalty * query.size
        n_lacked = sum(is_lacked_term(task, clause) for rule in query.rules for clause in rule)
        return round(nats, 6), -n_lacked, totals.n

    rows = task.engine.all_rows
    sides = yield from together(learn_queries(task, {k: None}, rows, Progress(1)) for k in (1, 0))
    for query in sorted((query for side in sides for query in side), key=merit, reverse=True):
        learned = yield from beating_majority(task, {query.label: query.rules})
        if learned[query.label]:
            return learned
    return {}
