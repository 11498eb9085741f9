"""The index settings, and a query for each label, for Elasticsearch and OpenSearch.

A Boolean query is limited in size and depth. The filters of a ``function_score`` query are limited
one by one, so that form takes long lists of rules as well as votes.
"""

import datetime
import math
from collections.abc import Iterable
from functools import cache
from typing import Any, TypeAlias

from gpurules.export import analyser
from gpurules.export.formula import ALWAYS, Either, Formula, Known, Not, negated
from gpurules.export.plan import Plan, require_unicode
from gpurules.export.selection import (
    MAX_CLAUSES,
    as_lookups,
    selection,
    verdicts,
    wanted_and_barred,
)
from gpurules.export.text import key
from gpurules.rules.conditions import (
    Condition,
    Contains,
    Equality,
    OneOf,
    Presence,
    Threshold,
)
from gpurules.rules.model import Model
from gpurules.rules.rule import Label
from gpurules.rules.spelling import shown
from gpurules.rules.tokeniser import is_prefix

Json: TypeAlias = dict[str, Any]

MAX_DEPTH = 20
MAX_FIELDS = 1000
"""In an index, unless its settings allow more."""
MAX_SCORE = 2**24
"""Scores are float32, which holds every integer up to this."""
MAX_SPACED_WORD = 255
"""The built-in analyser ``whitespace`` cuts words at this many UTF-16 units."""

_FIELDS: dict[str, Json] = {
    "text": {"type": "text", "analyzer": analyser.WORDS},
    "category": {"type": "keyword"},
    "boolean": {"type": "boolean"},
    "flag": {"type": "double"},
    "number": {"type": "double"},
    "date": {"type": "date_nanos"},  # `date` drops the microseconds.
}
_DATES = (datetime.datetime(1970, 1, 1), datetime.datetime(2262, 1, 1))


def to_elasticsearch(model: Model, text_column: str | None, typed: bool) -> Json:
    plan = Plan(model, "Elasticsearch", text_column, typed=typed)
    plan.require_typed()
    analyser.check_fields(plan)
    fields = {name: dict(_FIELDS[kind]) for name, kind in plan.columns.items()}
    for name in plan.substrings:
        subfield = {"type": "text", "analyzer": analyser.CHARACTERS}
        fields[name]["fields"] = {analyser.SUBFIELD: subfield}
    index: Json = {"mappings": {"properties": fields}}
    if "text" in plan.columns.values():
        index["settings"] = {"analysis": analyser.analysis(plan.tokeniser)}
    if (needed := _field_count(plan, model.schema.width)) > MAX_FIELDS:
        index.setdefault("settings", {})["mapping.total_fields.limit"] = needed + MAX_FIELDS
    if plan.decision != "vote":
        queries = [_by_rules(plan, label) for label in plan.classes]
    elif plan.single_label:
        queries = _by_most_points(plan)
    else:
        queries = [_by_own_points(plan, label) for label in plan.classes]
    pairs = zip(plan.answers, queries, strict=True)
    return {"index": index, "queries": [{"label": label, "query": query} for label, query in pairs]}


def _field_count(plan: Plan, width: int | None) -> int:
    """A dot in a name makes an object, and a string that no rule tests is mapped as two fields."""
    untested = max((width or 0) - len(plan.columns), 0)
    own = sum(1 + name.count(".") for name in plan.columns) + len(plan.substrings)
    return own + 2 * untested


def _by_rules(plan: Plan, label: Label) -> Json:
    in_order = verdicts(plan, label)
    formula = as_lookups(selection(in_order))
    clauses, depth = _extent(formula)
    if clauses <= MAX_CLAUSES and depth <= MAX_DEPTH:
        return _query(plan, formula)
    weights = [(when, 2 if accepts else 1) for when, accepts in in_order]
    return _scored(plan, weights, score_mode="first", min_score=2)


def _by_own_points(plan: Plan, label: Label) -> Json:
    least, gains = _gains(plan, label)
    weights = _within_float32(plan, [(ALWAYS, 1), *gains])
    # The score is the total less `least`, plus 1.
    return _scored(plan, weights, score_mode="sum", min_score=max(2 - least, 0))


def _by_most_points(plan: Plan) -> list[Json]:
    """A query for each of the answers. That of abstention finds what no other does."""
    n_classes = len(plan.classes)
    ranks = range(n_classes - 1, -1, -1)
    totals = [_gains(plan, label) for label in plan.classes]
    lowest = min(least for least, _ in totals) - max(plan.leads.values())

    @cache
    def ranked(place: int, less: int, rank: int) -> Json:
        """A total with a rank as its remainder, which tells whose it is, and also breaks ties."""
        least, gains = totals[place]
        weights = [(when, points * n_classes) for when, points in gains]
        weights.append((ALWAYS, (least - less - lowest + 1) * n_classes + rank))
        return _scored(plan, _within_float32(plan, weights), score_mode="sum")

    def wins(own: int, lead: int) -> Json:
        rank, keys = ranks[own], [ranked(place, 0, rank) for place, rank in enumerate(ranks)]
        if lead:  # To have the lead is to be no lower than any other without it.
            rank, keys = 1, [ranked(place, 0, 0) for place in range(n_classes)]
            keys[own] = ranked(own, lead, rank)
        source = "(long) _score % params.classes == params.rank ? 1 : 0"
        script = {"source": source, "params": {"classes": n_classes, "rank": rank}}
        best = {"dis_max": {"queries": keys}}
        return {"script_score": {"query": best, "script": script, "min_score": 1}}

    queries = {label: wins(n, lead) for n, (label, lead) in enumerate(plan.leads.items())}
    if plan.abstain is not None:
        others = [query for label, query in queries.items() if label != plan.abstain]
        queries[plan.abstain] = {"bool": {"must_not": others}}
    return [queries[label] for label in plan.answers]


def _gains(plan: Plan, label: Label) -> tuple[int, list[tuple[Formula, int]]]:
    """The least total, and what adds to it. No weight may be negative, so a loss avoided gains."""
    steps = plan.steps_of[label]
    least = plan.start[label] + sum(min(step.points, 0) for step in steps)
    return least, [(s.when if s.points > 0 else negated(s.when), abs(s.points)) for s in steps]


def _within_float32(plan: Plan, weights: list[tuple[Formula, int]]) -> list[tuple[Formula, int]]:
    if sum(weight for _, weight in weights) >= MAX_SCORE:
        plan.refuse(f"the points need scores above {MAX_SCORE:,}, which it would round")
    return weights


def _scored(plan: Plan, weights: Iterable[tuple[Formula, int]], **settings: object) -> Json:
    functions = []
    for when, weight in weights:
        formula = as_lookups(when)
        if _extent(formula)[0] > MAX_CLAUSES:
            plan.refuse(f"one rule needs more than {MAX_CLAUSES:,} clauses")
        functions.append({"filter": _query(plan, formula), "weight": weight})
    return {"function_score": {"functions": functions, "boost_mode": "replace", **settings}}


def _extent(formula: Formula) -> tuple[int, int]:
    """At most this many clauses and levels. A field may be looked up in two ways at once."""
    if isinstance(formula, Condition | Known):
        return (1 if isinstance(formula, Presence) else 2), 0
    parts = [formula.part] if isinstance(formula, Not) else formula.parts
    extents = [_extent(part) for part in parts] or [(1, 0)]
    clauses = sum(clauses for clauses, _ in extents) + isinstance(formula, Not)
    return clauses, 1 + max(depth for _, depth in extents)


def _query(plan: Plan, formula: Formula) -> Json:
    if isinstance(formula, Condition | Known):
        return _lookup(plan, formula)
    if isinstance(formula, Either):
        should = [_query(plan, part) for part in formula.parts]
        return {"bool": {"should": should}} if should else {"match_none": {}}
    groups = zip(("filter", "must_not"), wanted_and_barred(formula), strict=True)
    clauses = {role: [_query(plan, part) for part in parts] for role, parts in groups if parts}
    return {"bool": clauses} if clauses else {"match_all": {}}


def _lookup(plan: Plan, test: Condition | Known) -> Json:
    field = test.subject
    match test:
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


def _prefix(plan: Plan, field: str, term: str) -> Json:
    words = plan.tokeniser.words_of(term)
    if len(words) == 1:
        return {"prefix": {field: words[0]}}
    if max(len(word.encode("utf-16-le")) // 2 for word in words) >= MAX_SPACED_WORD:
        plan.refuse(f"a query would cut a word of {shown(term)}")
    # The field's analyser would drop a prefix that spells a stop word. By default, the query would
    # try only the first 50 words that have the prefix.
    phrase = {"query": " ".join(words), "analyzer": "whitespace", "max_expansions": 2**31 - 1}
    return {"match_phrase_prefix": {field: phrase}}


def _range(plan: Plan, test: Equality | Threshold) -> Json:
    field, value = test.feature, test.value
    above = test.above if isinstance(test, Threshold) else None
    bounds: tuple[Json, Json, Json]  # At least, at most, and above.
    if isinstance(value, datetime.datetime):
        start, end = _microsecond(plan, field, value)
        bounds = {"gte": start}, {"lt": end}, {"gte": end}
    elif math.isinf(value := float(value)):  # No field can hold an infinity.
        return {"exists": {"field": field}} if above == (value < 0) else {"match_none": {}}
    else:  # To Lucene, -0.0 is less than 0.0.
        bounds = {"gte": value or -0.0}, {"lte": value or 0.0}, {"gt": value or 0.0}
    return {"range": {field: bounds[0] | bounds[1] if above is None else bounds[1 + above]}}


def _microsecond(plan: Plan, field: str, moment: datetime.datetime) -> list[str]:
    """Its start and its end."""
    if not _DATES[0] <= moment < _DATES[1]:
        plan.refuse(
            f"column {shown(field)} is compared with {moment}, and a field that keeps "
            "microseconds holds only the years 1970 to 2261"
        )
    ends = (moment, moment + datetime.timedelta(microseconds=1))
    return [end.isoformat(timespec="microseconds") + "Z" for end in ends]
