"""A query string for each label, in the syntax of Lucene's classic query parser."""

from gpurules.export.analyser import SUBFIELD
from gpurules.export.plan import Either, Formula, Known, Plan, require_unicode
from gpurules.export.search import MAX_CLAUSES, SearchPlan, selection, verdicts, wanted_and_barred
from gpurules.export.text import key
from gpurules.rules.conditions import Condition, Contains, Equality, OneOf, Presence
from gpurules.rules.model import Model
from gpurules.rules.rule import Label
from gpurules.rules.spelling import shown
from gpurules.rules.tokeniser import is_prefix

_EVERYTHING = "*:*"
_KEYWORDS = ("AND", "OR", "NOT", "TO")


def to_lucene(model: Model, text_column: str | None, typed: bool) -> dict[Label, str]:
    plan = SearchPlan(model, "Lucene", text_column, typed)
    if plan.policy.votes:
        plan.refuse(
            "these rules vote, and a query string cannot add up points. Export to Elasticsearch, "
            "or fit RuleClassifier(voting=False), which gives plain rules (--set voting=false)"
        )
    for name, kind in plan.columns.items():
        if kind in ("number", "date"):
            plan.refuse(
                f"column {shown(name)} holds {kind}s, which the query parser would compare as "
                "text. Export to Elasticsearch"
            )
    plan.require_typed()
    return {
        label: _query(plan, plan.lookups(selection(verdicts(plan, label))))
        for label in plan.classes
    }


def _query(plan: Plan, formula: Formula) -> str:
    """Every operator is written, so that the parser's default one does not matter."""
    if isinstance(formula, Condition | Known):
        return _lookup(plan, formula)
    if isinstance(formula, Either):
        parts = [_query(plan, part) for part in formula.parts]
        while len(parts) > MAX_CLAUSES:
            parts = [*parts[MAX_CLAUSES:], f"({' OR '.join(parts[:MAX_CLAUSES])})"]
        return f"({' OR '.join(parts)})" if parts else f"(+{_EVERYTHING} -{_EVERYTHING})"
    wanted, barred = wanted_and_barred(formula)
    # In Lucene, a group that has only negations matches nothing.
    parts = [f"+{_query(plan, part)}" for part in wanted] or [f"+{_EVERYTHING}"]
    parts += [f"-{_query(plan, part)}" for part in barred]
    while len(parts) > MAX_CLAUSES:
        parts = [f"+({' '.join(parts[:MAX_CLAUSES])})", *parts[MAX_CLAUSES:]]
    return f"({' '.join(parts)})"


def _lookup(plan: Plan, test: Condition | Known) -> str:
    field = _bare(test.subject)
    field = f"\\{field}" if field in _KEYWORDS else field
    kind = plan.columns[test.subject]
    match test:
        case Known() if kind == "text":
            plan.refuse(
                f"a query string cannot tell a missing {shown(test.subject)} from one without "
                "words. Export to Elasticsearch"
            )
        case Known():
            return f"{field}:[* TO *]"
        case Presence(feature=term) if is_prefix(term):
            if len(plan.tokeniser.words_of(term)) > 1:
                plan.refuse(
                    f"the phrase {shown(term)} ends in a prefix, which the classic query parser "
                    "cannot look for. Export to Elasticsearch"
                )
            return f"{field}:{_bare(term[:-1])}*"
        case Presence():
            return f"{field}:{_quoted(plan, key(plan.tokeniser, test.feature))}"
        case Contains():
            return f"{field}.{SUBFIELD}:{_quoted(plan, test.feature)}"
        case Equality(value=str(text)):
            return f"{field}:{_quoted(plan, text)}"
        case OneOf():
            return _query(plan, plan.spread(test))
        case Equality():
            return f"{field}:{str(test.value).lower() if kind == 'boolean' else 0}"
    raise plan.unknown_kind(test)


def _bare(text: str) -> str:
    return "".join(c if c.isalnum() or c in "_." else _escaped(c) for c in text)


def _quoted(plan: Plan, text: str) -> str:
    require_unicode(plan.form, text)
    escaped = (c if c.isprintable() and c not in '"\\' else _escaped(c) for c in text)
    return f'"{"".join(escaped)}"'


def _escaped(character: str) -> str:
    if character.isprintable():
        return f"\\{character}"
    units = character.encode("utf-16-be").hex(" ", 2).split()
    return "".join(f"\\u{unit}" for unit in units)
