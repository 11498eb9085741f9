"""What Lucene and Elasticsearch share: the documents that get a label, as look-ups in an index."""

import itertools
import re
import unicodedata
from collections.abc import Sequence

from gpurules.export.analyser import MAX_WORD, characters_of
from gpurules.export.plan import (
    ALWAYS,
    All,
    Either,
    Formula,
    Known,
    Not,
    Plan,
    all_of,
    either,
    negated,
    require_unicode,
)
from gpurules.export.rewriting import category_gaps, with_decomposed
from gpurules.rules.characters import RECENT_CAPITALS
from gpurules.rules.conditions import Condition, Equality, Missing, OneOf
from gpurules.rules.model import Model
from gpurules.rules.rule import Label
from gpurules.rules.spelling import shown
from gpurules.rules.tokeniser import is_prefix

MAX_PREFIX = 1000
"""Lucene makes no query of a prefix that has this many bytes."""
MAX_CLAUSES = 1024
"""This is Lucene's default limit on the clauses of a query."""

_NEWER_THAN_JAVA = re.compile(
    f"[\u2c5f\ua7c1\ua7d1\ua7d7\ua7d9\U00010597-\U000105bc{''.join(RECENT_CAPITALS.values())}]"
)
"""These letters got their capitals after Unicode 13, which is the version of Java 17."""

Verdicts = Sequence[tuple[Formula, bool]]
"""The first formula that a row meets says whether it has the label. The last is always met."""


class SearchPlan(Plan):
    """A plan that refuses what no index can find."""

    def __init__(self, model: Model, form: str, text_column: str | None, typed: bool) -> None:
        super().__init__(model, form, text_column, typed=typed)
        if not model.policy.has_classes:
            self.refuse(
                "these rules add up to a number, and a query finds the documents that have a "
                "label. Export to SQL, PMML or Python"
            )
        _check_fields(self)
        self.gaps = {
            name: category_gaps(self, name) for name in self.columns if self.is_tidied(name)
        }
        """The words for missing of each category column that the index tidies."""

    def lookups(self, formula: Formula) -> Formula:
        """Rewrite a formula without negated conditions and `Missing`, which no index looks up."""
        match formula:
            case Not():
                return negated(self.lookups(formula.part))
            case All() | Either():
                parts = map(self.lookups, formula.parts)
                return all_of(parts) if isinstance(formula, All) else either(parts)
            case Missing():
                return negated(self._known(formula.subject))
            case Condition(negated=True):
                lacks = negated(self.lookups(formula.opposite()))
                # A missing document lacks every term, but a missing value meets no comparison.
                return lacks if formula.terms else all_of([self._known(formula.subject), lacks])
            case Equality() | OneOf() if formula.subject in self.gaps:
                return _any_category(formula.subject, [str(c.value) for c in formula.members])
        return formula

    def _known(self, name: str) -> Formula:
        gaps = self.gaps.get(name)
        return All((Known(name), Not(_any_category(name, gaps)))) if gaps else Known(name)


def _any_category(name: str, categories: Sequence[str]) -> Condition:
    """The test for any of the categories. They are not tidied, since the index tidies a query."""
    terms = with_decomposed(categories)
    return OneOf.of(name, terms) if len(terms) > 1 else Equality.of(name, terms[0])


def _check_fields(plan: Plan) -> None:
    """Refuse the names and terms that a query would not find again in an index."""
    taken = set(map(characters_of, plan.substrings))
    for name in plan.columns:
        require_unicode(plan.form, name)
        if "*" in name or name in taken or not all(part.strip() for part in name.split(".")):
            plan.refuse(f"{shown(name)} cannot be the name of a field")
    for term in (term for terms in plan.terms.values() for term in terms):
        words = plan.tokeniser.words_of(term)
        if max(map(len, words)) >= MAX_WORD:
            plan.refuse(f"the analyser would cut a word of {shown(term)}")
        if is_prefix(term) and len(term[:-1].encode()) >= MAX_PREFIX:
            plan.refuse(f"the prefix {shown(term)} has {MAX_PREFIX:,} bytes or more")
        _require_unchanged(plan, " ".join(words))
    for substring in (substring for found in plan.substrings.values() for substring in found):
        _require_unchanged(plan, substring)


def _require_unchanged(plan: Plan, text: str) -> None:
    require_unicode(plan.form, text)
    if not unicodedata.is_normalized("NFC", text):
        plan.refuse(f"the analyser would change the term {shown(text)} in a query")
    if plan.tokeniser.lowercase and _NEWER_THAN_JAVA.search(text):
        plan.refuse(f"Java may not know the capital of a letter in {shown(text)}")


def verdicts(plan: Plan, label: Label) -> Verdicts:
    """The `Verdicts` of plain rules on one label."""
    steps = plan.steps if plan.policy.is_ordered else plan.steps_of[label]
    by_default = plan.policy.is_ordered and plan.default == label
    # The rules after the last that disagrees with the default change nothing.
    found = [(step.when, step.label == label) for step in steps]
    while found and found[-1][1] == by_default:
        found.pop()
    return [*found, (ALWAYS, by_default)]


def selection(verdicts: Verdicts) -> Formula:
    """One formula for the rows that the verdicts accept."""
    runs = itertools.groupby(verdicts, key=lambda verdict: verdict[1])
    return _halved([(either(when for when, _ in run), accepts) for accepts, run in runs])


def _halved(runs: Verdicts) -> Formula:
    """Split the runs in halves, since nesting each inside the last would be too deep to parse."""
    if len(runs) == 1:
        return either(when for when, accepts in runs if accepts)
    early, late = runs[: len(runs) // 2], runs[len(runs) // 2 :]
    passed = [negated(when) for when, accepts in early if not accepts]
    return either([_halved(early), all_of([_halved(late), *passed])])


def wanted_and_barred(formula: All | Not) -> tuple[list[Formula], list[Formula]]:
    """What a row must meet, and what it must not."""
    parts = formula.parts if isinstance(formula, All) else (formula,)
    wanted: list[Formula] = [part for part in parts if not isinstance(part, Not)]
    return wanted, [part.part for part in parts if isinstance(part, Not)]
