"""Whether new rows are like those of training, as far as the rules can tell."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from statistics import NormalDist
from typing import Any, Literal, NamedTuple

import numpy as np

from gpurules.encoding.values import on_host
from gpurules.errors import InputError
from gpurules.evaluation.metrics.layout import table
from gpurules.evaluation.metrics.scoring import rules_and_input
from gpurules.prediction.census import Census, Expectation
from gpurules.prediction.decisions import FirstMatch
from gpurules.prediction.estimates import doubt_about_counts
from gpurules.prediction.predictor import Predictor
from gpurules.printable import counted, percent, printable
from gpurules.rules import Model, checksums
from gpurules.rules.spelling import shown

FALSE_ALARMS = 0.001
"""The chance that any comparison of a batch is significant, where nothing has changed."""
LEAST_CHANGE = 0.005
MOST_SHOWN = 30
MOST_EXAMPLES = 3


@dataclass(frozen=True)
class Comparison:
    """One share of the rows, in training and now."""

    kind: Literal["rule", "missing", "unseen", "vanished"]
    """A rule's rows; a column's missing values; its categories that training lacked, or had in
    under 5 rows; or a category that the rules test and the data lacks."""
    subject: str
    """The rule's conditions, or the column."""
    training: float | None
    now: float
    drifted: bool
    detail: str = ""
    """The rule's number, the commonest unseen categories, or what has vanished."""

    def describe(self) -> str:
        if self.kind == "rule":
            return f"rule {self.detail}: {self.subject}"
        if self.kind == "vanished":
            return self.detail
        what = "missing values" if self.kind == "missing" else "unseen categories"
        return f"{what} in {shown(self.subject)}" + f": {self.detail}" * bool(self.detail)


@dataclass(frozen=True)
class Drift:
    """The outcome of `drift`. It prints as a table, and is true if anything has drifted."""

    rows: int
    comparisons: tuple[Comparison, ...]
    """All that were made: first of columns, then of rules."""
    uncompared: int
    """The rules whose share of the training rows is not known."""

    @property
    def drifted(self) -> tuple[Comparison, ...]:
        """The comparisons that failed."""
        return tuple(one for one in self.comparisons if one.drifted)

    def to_dict(self) -> dict[str, Any]:
        """As JSON values."""
        comparisons = list(map(asdict, self.comparisons))
        return {"drifted": bool(self), **asdict(self), "comparisons": comparisons}

    def __bool__(self) -> bool:
        return bool(self.drifted)

    def __str__(self) -> str:
        made, rows = counted(len(self.comparisons), "comparison"), counted(self.rows, "row")
        found = f"Drift in {len(self.drifted):,} of" if self else "No drift in"
        lines = [f"{found} {made} of {rows} with training."]
        if self:
            # Columns are the causes, so they come before the rules.
            worst = sorted(
                self.drifted, key=lambda c: (c.kind == "rule", -abs(c.now - (c.training or 0)))
            )
            cells = [
                ["?" if c.training is None else percent(c.training), percent(c.now), c.describe()]
                for c in worst[:MOST_SHOWN]
            ]
            lines += ["", table([["training", "now", "of the rows"], *cells], ">")]
            lines += [f"and {len(worst) - MOST_SHOWN:,} more"] * (len(worst) > MOST_SHOWN)
        if self.uncompared:
            lines += ["", f"Not compared, for want of counts: {counted(self.uncompared, 'rule')}."]
        return printable("\n".join(lines))

    __repr__ = __str__


def drift(rules: Any, X: Any, *, factor: float = 2.0) -> Drift:
    """Compare the rows ``X``, which need no labels, with the training data of a model.

    ``rules`` is a ``RuleSet`` or a fitted estimator. A share of the rows has drifted when its odds
    have changed by ``factor`` or more, by at least 0.5% of the rows, and by more than chance.
    """
    return drift_of_batches([rules_and_input(rules, X)], factor)


def drift_of_batches(batches: Iterable[tuple[Model, Any]], factor: float) -> Drift:
    """Each batch comes with the same rules, which may find their columns in other places."""
    if isinstance(factor, bool) or not isinstance(factor, int | float) or not factor >= 1:
        raise InputError(f"factor must be a number of at least 1, not {factor!r}.")
    counts = None
    for rules, X in batches:
        counts = counts or _Counts(rules)
        counts.add(rules, X)
    if counts is None or not counts.census.rows:
        raise InputError("there are no rows to compare with training")
    return counts.compared(factor)


class _Share(NamedTuple):
    kind: Literal["rule", "missing", "unseen"]
    subject: str
    training: float
    n_rows: int
    detail: str = ""


class _Counts:
    def __init__(self, model: Model) -> None:
        self.model, self.census = model, Census(Expectation(model))
        self.matched, self.decided = np.zeros((2, len(model) + 1), np.int64)

    def add(self, model: Model, X: Any) -> None:
        predictor = Predictor(model)
        truth = predictor.evaluate(X, self.census)
        with truth.device.active():
            for block in predictor.matcher.blocks(truth):
                self.matched += np.bincount(on_host(block.rule), minlength=len(self.matched))
                if isinstance(decider := predictor.decider, FirstMatch):
                    first = on_host(decider.deciding_rule(block))
                    self.decided += np.bincount(first, minlength=len(self.decided))

    def compared(self, factor: float) -> Drift:
        model, n_rows = self.model, self.census.rows
        of_rules = list(self._of_rules())
        shares = [*self._of_columns(), *of_rules]
        comparisons = [
            Comparison(
                "vanished", gone.column, gone.share, 0.0, True, str(gone._replace(share=None))
            )
            for gone in self.census.gone()
        ]
        if len(model) and not shares and not comparisons:
            raise InputError(
                "these rules have no counts of training rows to compare with: run recount on "
                "labelled data first"
            )
        n_training = model.profile.rows if model.profile else sum(model.class_totals)
        bar = NormalDist().inv_cdf(FALSE_ALARMS / 2 / max(len(shares), 1)) ** 2
        for kind, subject, training, count, detail in shares:
            now = count / n_rows
            is_harmless = kind == "unseen" and now < training
            has_drifted = (
                not is_harmless
                and _is_material(training, now, factor)
                and _likelihood_ratio(training, n_training, now, n_rows) > bar
            )
            comparisons.append(Comparison(kind, subject, training, now, has_drifted, detail))
        emptied = {
            c.subject for c in comparisons if c.kind == "missing" and c.drifted and c.now == 1
        }
        comparisons = [c for c in comparisons if c.kind != "vanished" or c.subject not in emptied]
        return Drift(n_rows, tuple(comparisons), len(model) - len(of_rules))

    def _of_columns(self) -> Iterator[_Share]:
        census, spelled = self.census, self.census.spelled()
        for name, profile in census.expected.profiles.items():
            if name not in census.missing:
                continue
            yield _Share("missing", name, profile.missing, census.missing[name])
            if name in spelled and profile.rare is not None:
                counts = spelled[name].most_common()
                unseen = [(c, n) for c, n in counts if profile.share_of(c) is None]
                # By subtraction, since the rarest of very many categories are not counted.
                known = sum(n for _, n in counts) - sum(n for _, n in unseen)
                count = census.rows - census.missing[name] - known
                examples = (f"{shown(c)} ({counted(n, 'row')})" for c, n in unseen[:MOST_EXAMPLES])
                yield _Share("unseen", name, profile.rare, count, ", ".join(examples))

    def _of_rules(self) -> Iterator[_Share]:
        model = self.model
        recorded = model.profile.rules if model.profile else {}
        total = sum(model.class_totals) if model.label_form == "single" and not recorded else 0
        if model.decision == "first" and doubt_about_counts(model):
            total = 0  # An edit moves rows between the rules below it.
        # Some learners count the rows that a rule decides. Only those counts add up to all rows.
        counted_rows = sum(rule.covered for rule in model.rules + model.defaults)
        is_partition = model.decision == "first" and counted_rows <= total * (1 + 1e-5)
        for index, rule in enumerate(model):
            share, count = recorded.get(checksums.of_conditions(rule)), self.matched[index]
            if total and rule.covered and index not in model.stale:
                share = min(rule.covered / total, 1.0)
                count = self.decided[index] if is_partition else count
            if share is not None:
                conditions = " AND ".join(map(str, rule.conditions)) or "ALWAYS"
                yield _Share("rule", conditions, share, int(count), str(index + 1))


def _is_material(training: float, now: float, factor: float) -> bool:
    low, high = sorted((training, now))
    return high - low >= LEAST_CHANGE and high * (1 - low) >= factor * low * (1 - high)


def _likelihood_ratio(p: float, n: float, q: float, m: float) -> float:
    """The G statistic for the shares ``p`` of ``n`` rows and ``q`` of ``m``."""
    pooled = (p * n + q * m) / (n + m)
    cells = [(n, p, pooled), (m, q, pooled), (n, 1 - p, 1 - pooled), (m, 1 - q, 1 - pooled)]
    return 2 * sum(rows * own * math.log(own / both) for rows, own, both in cells if own and both)
