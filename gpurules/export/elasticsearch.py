"""The queries that classify documents in Elasticsearch and OpenSearch.

A Boolean query is limited in size and depth. The filters of a ``function_score`` query are limited
one by one, so that form takes long lists of rules as well as votes.
"""

import datetime
import math
from collections.abc import Iterable
from typing import Any

from gpurules.export import analyser, indexing
from gpurules.export.indexing import Json
from gpurules.export.plan import ALWAYS, Either, Formula, Known, Not, negated, require_unicode
from gpurules.export.search import MAX_CLAUSES, SearchPlan, selection, verdicts, wanted_and_barred
from gpurules.export.text import key
from gpurules.rules.conditions import Condition, Contains, Equality, OneOf, Presence, Threshold
from gpurules.rules.model import Model
from gpurules.rules.rule import Label
from gpurules.rules.spelling import shown
from gpurules.rules.tokeniser import is_prefix

MAX_DEPTH = 20
MAX_QUERIES = 20
"""With more classes than this, an export does not repeat the rules in a query for each."""
MAX_SCORE = 2**24
"""Scores are float32, which holds every integer up to this."""
MAX_SPACED_WORD = 255
"""The built-in analyser ``whitespace`` cuts words at this many UTF-16 units."""

_DATES = (datetime.datetime(1970, 1, 1), datetime.datetime(2262, 1, 1))


def to_elasticsearch(model: Model, text_column: str | None, typed: bool) -> Json:
    plan = SearchPlan(model, "Elasticsearch", text_column, typed)
    set_up = indexing.set_up(plan, model.schema.width)
    if not plan.single_label:
        query_of = _by_points if plan.policy.votes else _by_rules
        entries = [{"label": label, "query": query_of(plan, label)} for label in plan.classes]
        return set_up | {"queries": entries}
    classifier = _most_points(plan) if plan.policy.votes else _first_match(plan)
    entries = [_Entry(plan, classifier, label, n) for n, label in enumerate(plan.answers, 1)]
    if len(plan.classes) <= MAX_QUERIES:
        entries = [{**entry, "query": entry["query"]} for entry in entries]
    return set_up | {"classifier": classifier, "queries": entries}


class _Entry(dict[str, Any]):
    """A label and its score. Its query holds all the rules, so it is made only when asked for."""

    def __init__(self, plan: SearchPlan, classifier: Json, label: Label, score: int) -> None:
        super().__init__(label=label, score=score)
        self._plan, self._classifier = plan, classifier

    def __missing__(self, key: str) -> Json:
        if key != "query":
            raise KeyError(key)
        if self._plan.policy.is_ordered:
            return _by_rules(self._plan, self["label"])
        query = _scripted(self._classifier, "_score == params.score ? 1 : 0", score=self["score"])
        return {"script_score": query["script_score"] | {"min_score": 1}}


def _by_rules(plan: SearchPlan, label: Label) -> Json:
    """The query for a label of plain rules. It is a Boolean query if that fits the limits."""
    in_order = verdicts(plan, label)
    formula = plan.lookups(selection(in_order))
    clauses, depth = _extent(formula)
    if clauses <= MAX_CLAUSES and depth <= MAX_DEPTH:
        return _query(plan, formula)
    weights = [(when, 2 if accepts else 1) for when, accepts in in_order]
    return _scored(plan, weights, score_mode="first", min_score=2)


def _by_points(plan: SearchPlan, label: Label) -> Json:
    """The query for the documents in which the label's total is above 0."""
    least, gains = _gains(plan, label)
    weights = [(ALWAYS, 1), *gains]
    _require_float32(plan, sum(weight for _, weight in weights))
    # The score is the total less `least`, plus 1.
    return _scored(plan, weights, score_mode="sum", min_score=max(2 - least, 0))


def _first_match(plan: SearchPlan) -> Json:
    scores = {label: score for score, label in enumerate(plan.answers, 1)}
    weights = [(step.when, scores[step.label]) for step in plan.steps]
    return _scored(plan, [*weights, (ALWAYS, scores[plan.default])], score_mode="first")


def _most_points(plan: SearchPlan) -> Json:
    """The query whose score is the place of a document's label among the answers, from 1.

    A script sees only one score. So each total is multiplied by the number of classes and given a
    rank as its remainder, which tells whose total the highest is, and also breaks ties.
    """
    n_classes = len(plan.classes)
    n_bits = 0 if plan.abstain is None else (n_classes - 1).bit_length()
    if n_classes * (1 + n_bits) > MAX_CLAUSES:
        plan.refuse(f"a vote among {n_classes:,} classes needs more than {MAX_CLAUSES:,} clauses")
    totals = [_gains(plan, label) for label in plan.classes]
    lowest = min(least for least, _ in totals)
    keys, highest = [], 0
    for place, (least, gains) in enumerate(totals):
        weights = [(when, points * n_classes) for when, points in gains]
        weights.append((ALWAYS, (least - lowest + 2) * n_classes - 1 - place))
        highest = max(highest, sum(weight for _, weight in weights))
        keys.append(_scored(plan, weights, score_mode="sum"))
    _require_float32(plan, highest)
    scores = [plan.answers.index(label) + 1 for label in reversed(plan.classes)]
    if plan.abstain is None:
        source = "params.scores[(int) _score % params.classes]"
        return _scripted(_highest(keys), source, classes=n_classes, scores=scores)

    def mirrored(query: Json) -> Json:
        return _scripted(query, "params.top - _score", top=highest + 1)

    # A query can find a maximum, but not the runner-up. So each bit of a class's place splits the
    # classes in two, and the lower of the two maxima is taken. That is never above the runner-up,
    # and equals it for a bit that separates the best two. Mirroring makes a maximum a minimum.
    lower = []
    for bit in range(n_bits):
        sides = ([k for place, k in enumerate(keys) if place >> bit & 1 == side] for side in (0, 1))
        lower.append(mirrored(_highest([mirrored(_highest(side)) for side in sides])))
    _require_float32(plan, 2 * highest)
    top = highest // n_classes
    source = "(params.top - (int) _score / params.classes) * params.classes"
    behind = _scripted(_highest(lower), source, top=top, classes=n_classes)
    source = (
        "int rank = (int) _score % params.classes; "
        "int lead = (int) _score / params.classes - params.top; "
        "return lead < params.leads[rank] ? params.abstain : params.scores[rank];"
    )
    return _scripted(
        {"bool": {"must": [_highest(keys), behind]}},
        source,
        classes=n_classes,
        top=top,
        scores=scores,
        leads=[plan.leads[label] for label in reversed(plan.classes)],
        abstain=plan.answers.index(plan.abstain) + 1,
    )


def _highest(queries: list[Json]) -> Json:
    return {"dis_max": {"queries": queries}}


def _scripted(query: Json, source: str, **params: object) -> Json:
    return {"script_score": {"query": query, "script": {"source": source, "params": params}}}


def _gains(plan: SearchPlan, label: Label) -> tuple[int, list[tuple[Formula, int]]]:
    """The label's lowest total, and the positive weights that add to it.

    The server allows no negative weight. So a rule with negative points counts in the lowest total,
    and a document that does not match it gets the points back.
    """
    steps = plan.steps_of[label]
    gains = [(s.when if s.points > 0 else negated(s.when), abs(s.points)) for s in steps]
    return plan.least_total(label), gains


def _require_float32(plan: SearchPlan, highest_score: int) -> None:
    if highest_score >= MAX_SCORE:
        plan.refuse(f"the points need scores above {MAX_SCORE:,}, which it would round")


def _scored(plan: SearchPlan, weights: Iterable[tuple[Formula, int]], **settings: object) -> Json:
    functions = []
    for when, weight in weights:
        formula = plan.lookups(when)
        if _extent(formula)[0] > MAX_CLAUSES:
            plan.refuse(f"one rule needs more than {MAX_CLAUSES:,} clauses")
        functions.append({"filter": _query(plan, formula), "weight": weight})
    return {"function_score": {"functions": functions, "boost_mode": "replace", **settings}}


def _extent(formula: Formula) -> tuple[int, int]:
    """Upper bounds on a query's clauses and depth. One look-up may take two clauses."""
    if isinstance(formula, Condition | Known):
        return (1 if isinstance(formula, Presence) else 2), 0
    parts = [formula.part] if isinstance(formula, Not) else formula.parts
    extents = [_extent(part) for part in parts] or [(1, 0)]
    clauses = sum(clauses for clauses, _ in extents) + isinstance(formula, Not)
    return clauses, 1 + max(depth for _, depth in extents)


def _query(plan: SearchPlan, formula: Formula) -> Json:
    if isinstance(formula, Condition | Known):
        return _lookup(plan, formula)
    if isinstance(formula, Either):
        should = [_query(plan, part) for part in formula.parts]
        return {"bool": {"should": should}} if should else {"match_none": {}}
    groups = zip(("filter", "must_not"), wanted_and_barred(formula), strict=True)
    clauses = {role: [_query(plan, part) for part in parts] for role, parts in groups if parts}
    return {"bool": clauses} if clauses else {"match_all": {}}


def _lookup(plan: SearchPlan, test: Condition | Known) -> Json:
    field = test.subject
    match test:
        case Known() | Equality(value=False) if plan.columns[field] == "boolean":
            found = (
                {"exists": {"field": field}}
                if isinstance(test, Known)
                else {"term": {field: False}}
            )
            blank = {"term": {f"{field}.{indexing.SPELLING}": ""}}
            return {"bool": {"filter": found, "must_not": blank}}
        case Known():
            return {"exists": {"field": field}}
        case Presence(feature=term) if is_prefix(term):
            return _prefix(plan, field, term)
        case Presence():
            words = key(plan.tokeniser, test.feature)
            return {"match_phrase" if " " in words else "term": {field: words}}
        case Contains():
            return {"match_phrase": {analyser.characters_of(field): str(test.feature)}}
        case Equality(value=str() | bool() as value):
            require_unicode(plan.form, str(value))
            return {"term": {field: value}}
        case OneOf():
            require_unicode(plan.form, "".join(test.value))
            return {"terms": {field: list(test.value)}}
        case Equality() | Threshold():
            return _range(plan, test)
    raise plan.unknown_kind(test)


def _prefix(plan: SearchPlan, field: str, term: str) -> Json:
    words = plan.tokeniser.words_of(term)
    if len(words) == 1:
        return {"prefix": {field: words[0]}}
    if max(len(word.encode("utf-16-le")) // 2 for word in words) >= MAX_SPACED_WORD:
        plan.refuse(f"a query would cut a word of {shown(term)}")
    # The field's analyser would drop a prefix that spells a stop word. By default, the query would
    # try only the first 50 words that have the prefix.
    phrase = {"query": " ".join(words), "analyzer": "whitespace", "max_expansions": 2**31 - 1}
    return {"match_phrase_prefix": {field: phrase}}


def _range(plan: SearchPlan, test: Equality | Threshold) -> Json:
    field, value = test.feature, test.value
    above = test.above if isinstance(test, Threshold) else None
    bounds: tuple[Json, Json, Json]  # These mean at least, at most, and above.
    if isinstance(value, datetime.datetime):
        start, end = _microsecond(plan, field, value)
        bounds = {"gte": start}, {"lt": end}, {"gte": end}
    elif math.isinf(value := float(value)):  # No field can hold an infinity.
        return {"exists": {"field": field}} if above == (value < 0) else {"match_none": {}}
    else:  # To Lucene, -0.0 is less than 0.0.
        bounds = {"gte": value or -0.0}, {"lte": value or 0.0}, {"gt": value or 0.0}
    return {"range": {field: bounds[0] | bounds[1] if above is None else bounds[1 + above]}}


def _microsecond(plan: SearchPlan, field: str, moment: datetime.datetime) -> list[str]:
    """The start and the end of the microsecond, since the field holds nanoseconds."""
    if not _DATES[0] <= moment < _DATES[1]:
        plan.refuse(
            f"column {shown(field)} is compared with {moment}, and a field that keeps "
            "microseconds holds only the years 1970 to 2261"
        )
    ends = (moment, moment + datetime.timedelta(microseconds=1))
    return [end.isoformat(timespec="microseconds") + "Z" for end in ends]
