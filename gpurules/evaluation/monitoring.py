"""`drift`: whether new rows are like those of training, in what the rules test and predict."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy.special import chdtri, expit

from gpurules.encoding.inputs.cells import on_host
from gpurules.errors import InputError
from gpurules.evaluation.applying import predictor_of, rules_and_input
from gpurules.evaluation.tables import rule_body, table
from gpurules.prediction.census import Census, Expectation
from gpurules.prediction.decisions import FirstMatch, doubt_about_counts
from gpurules.prediction.distribution import SAMPLED_ROWS, Distribution, in_bands, known_profile
from gpurules.prediction.points import chosen_label, has_two_sides, positive_label
from gpurules.printable import counted, percent, printable
from gpurules.rules import Model, checksums
from gpurules.rules.amounts import spell_amount
from gpurules.rules.spelling import shown, spell_label

FALSE_ALARMS = 0.001
"""If nothing has changed, this is the chance that any of the comparisons is significant."""
LEAST_CHANGE = 0.005
"""A share must change by at least this much of all the rows."""
LEAST_PSI = 0.05
"""At ``factor=2``, the score has drifted from this population stability index (PSI) upwards."""
MOST_SHOWN = 30
MOST_EXAMPLES = 3


@dataclass(frozen=True)
class Comparison:
    """One share of the rows, in training and now."""

    kind: Literal["rule", "missing", "unseen", "vanished", "label", "score"]
    """What is counted: the rows that a ``rule`` matches; a column's ``missing`` values; its
    ``unseen`` categories, which training had in under 5 rows; a tested category that has
    ``vanished``; the rows that get a ``label``; or those beyond the ``score`` at which training
    and the data differ most."""
    subject: str
    """The rule's conditions, the column, the label or the range of scores."""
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
        if self.kind in ("label", "score"):
            return f"the label {self.subject}" if self.kind == "label" else self.subject
        what = "missing values" if self.kind == "missing" else "unseen categories"
        return f"{what} in {shown(self.subject)}" + f": {self.detail}" * bool(self.detail)


@dataclass(frozen=True)
class Band:
    """The share of the rows in about a decile of the training scores, in training and now."""

    scores: str
    training: float
    now: float


@dataclass(frozen=True)
class Drift:
    """The outcome of `drift`. It prints as a table, and is true if anything has drifted."""

    rows: int
    comparisons: tuple[Comparison, ...]
    """Every comparison: first those of the columns, then the score, the labels and the rules."""
    uncompared: int
    """The number of rules whose share of the training rows is not known."""
    psi: float | None = None
    """The population stability index over ``bands``, or over the labels of plain rules."""
    bands: tuple[Band, ...] = ()

    @property
    def drifted(self) -> tuple[Comparison, ...]:
        """The comparisons that failed."""
        return tuple(one for one in self.comparisons if one.drifted)

    def to_dict(self) -> dict[str, Any]:
        """Plain data for ``json.dumps``."""
        comparisons, bands = list(map(asdict, self.comparisons)), list(map(asdict, self.bands))
        return {"drifted": bool(self), **asdict(self), "comparisons": comparisons, "bands": bands}

    def __bool__(self) -> bool:
        return bool(self.drifted)

    def __str__(self) -> str:
        made, rows = counted(len(self.comparisons), "comparison"), counted(self.rows, "row")
        found = f"Drift in {len(self.drifted):,} of" if self else "No drift in"
        lines = [f"{found} {made} of {rows} with training."]
        if self.psi is not None:
            what = "score" if self.bands else "labels"
            lines.append(f"Population stability index of the {what}: {self.psi:.3f}")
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
        if any(one.kind == "score" for one in self.drifted):
            cells = [
                [percent(band.training), percent(band.now), band.scores] for band in self.bands
            ]
            lines += ["", table([["training", "now", "by score"], *cells], ">")]
        if not self.bands and all(one.kind != "label" for one in self.comparisons):
            lines += ["", "The predictions are not compared, for want of counts: run recount."]
        if self.uncompared:
            lines += ["", f"Not compared, for want of counts: {counted(self.uncompared, 'rule')}."]
        return printable("\n".join(lines))

    __repr__ = __str__


def drift(rules: Any, X: Any, *, factor: float = 2.0) -> Drift:
    """Compare the rows ``X``, which need no labels, with the training data of a model.

    ``rules`` is a ``RuleSet`` or a fitted estimator. A share of the rows has drifted when its odds
    have changed by ``factor`` or more, by at least 0.5% of the rows, and by more than chance.
    A label's odds need change only by the root of ``factor``, and the score goes by its PSI.
    """
    return drift_of_batches([rules_and_input(rules, X)], factor)


def drift_of_batches(batches: Iterable[tuple[Model, Any]], factor: float) -> Drift:
    """Run `drift` on a file in batches. Each brings the rules, aligned to its order of columns."""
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
    """A share of the training rows, with the number of new rows to compare it with."""

    kind: Literal["rule", "missing", "unseen", "label"]
    subject: str
    training: float
    n_rows: int
    detail: str = ""


class _Judge(NamedTuple):
    """Decides whether a change is both material and significant."""

    n_training: float
    n_rows: int
    n_rules: int
    factor: float
    significance: float
    """The significance level of each comparison."""

    @property
    def optimism(self) -> float:
        """The allowance for overfitting, which is twice the number of rules per training row.

        A model is surer of the rows that it was fitted to than of new rows from the same source.
        This is Akaike's estimate of that gap, in deviance per row.
        """
        return 2 * self.n_rules / max(self.n_training, self.n_rules, 1)

    def compare(self, share: _Share) -> Comparison:
        kind, subject, training, count, detail = share
        now, factor, n_training = count / self.n_rows, self.factor, self.n_training
        if kind == "label":
            # Users act on the labels, so half the usual change in log-odds is already material.
            factor = math.sqrt(factor) * math.exp(self.optimism)
            n_training = min(n_training, SAMPLED_ROWS)
        has_drifted = (
            not (kind == "unseen" and now < training)
            and _is_material(training, now, factor)
            and self._is_significant([(training, now), (1 - training, 1 - now)], n_training)
        )
        return Comparison(kind, subject, training, now, has_drifted, detail)

    def has_moved(self, bands: Sequence[Band]) -> bool:
        # The PSI grows with the square of a change in log-odds, and sampling adds ``noise`` to it.
        least = LEAST_PSI * math.log2(self.factor) ** 2
        noise = (len(bands) - 1) / max(self.n_training, 1)
        return _stability_index(bands, self.n_rows) >= least + self.optimism + noise and (
            self._is_significant(
                [(band.training, band.now) for band in bands], min(self.n_training, SAMPLED_ROWS)
            )
        )

    def _is_significant(self, groups: Sequence[tuple[float, float]], n_training: float) -> bool:
        """Run a G-test. The groups partition the rows, and each has its share then and now."""
        n, m = n_training, self.n_rows
        statistic = 2 * sum(
            rows * share * math.log(share * (n + m) / (p * n + q * m))
            for p, q in groups
            for rows, share in ((n, p), (m, q))
            if rows * share > 0
        )
        return bool(statistic > chdtri(len(groups) - 1, self.significance))


class _Counts:
    """Counts the new rows batch by batch, and then compares the counts with training."""

    def __init__(self, model: Model) -> None:
        self.model, self.census = model, Census(Expectation(model))
        self.matched, self.decided = np.zeros((2, len(model) + 1), np.int64)
        self.distribution, self.training = Distribution(model), known_profile(model)

    def add(self, model: Model, X: Any) -> None:
        predictor = predictor_of(model)
        truth = predictor.evaluate(X, self.census)
        with truth.device.active():
            for block in predictor.matcher.blocks(truth):
                self.matched += np.bincount(on_host(block.rule), minlength=len(self.matched))
                self.distribution.add(predictor.decider, block)
                if isinstance(decider := predictor.decider, FirstMatch):
                    first = on_host(decider.deciding_rule(block))
                    self.decided += np.bincount(first, minlength=len(self.decided))

    def compared(self, factor: float) -> Drift:
        model, n_rows = self.model, self.census.rows
        of_columns, of_labels, of_rules = map(
            list, (self._of_columns(), self._of_labels(), self._of_rules())
        )
        vanished = [
            Comparison(
                "vanished", gone.column, gone.share, 0.0, True, str(gone._replace(share=None))
            )
            for gone in self.census.gone()
        ]
        if len(model) and not (of_columns or of_rules or vanished or self.training):
            raise InputError(
                "these rules have no counts of training rows to compare with: run recount on "
                "labelled data first"
            )
        n_training = model.profile.rows if model.profile else model.training_weight
        n_tests = len(of_columns) + len(of_labels) + len(of_rules) + 1
        judge = _Judge(n_training, n_rows, len(model), factor, FALSE_ALARMS / n_tests)
        comparisons = list(map(judge.compare, of_columns))
        emptied = {
            c.subject for c in comparisons if c.kind == "missing" and c.drifted and c.now == 1
        }
        comparisons[:0] = [gone for gone in vanished if gone.subject not in emptied]
        bands = self._bands()
        if len(bands) > 1:
            comparisons.append(self._widest_gap(bands, judge.has_moved(bands)))
        comparisons += map(judge.compare, [*of_labels, *of_rules])
        cells = bands or (self._label_bands() if model.label_form == "single" else [])
        psi = _stability_index(cells, n_rows) if cells else None
        return Drift(n_rows, tuple(comparisons), len(model) - len(of_rules), psi, bands)

    def _of_labels(self) -> Iterator[_Share]:
        """Yield each label's share. Of two labels, only the positive one needs comparing."""
        model, shares = self.model, self._label_bands()
        is_pair = has_two_sides(model) and model.abstain is None
        for label, band, count in zip(
            model.answers, shares, self.distribution.labels, strict=False
        ):
            if not is_pair or label == positive_label(model):
                yield _Share("label", spell_label(label), band.training, int(count))

    def _label_bands(self) -> list[Band]:
        """Pair each label's share of the predictions in training with its share now."""
        if self.training is None or not (shares := list(self.training.labels)):
            return []
        model = self.model
        if model.abstain is not None:
            shares += [0.0] * (len(model.answers) - len(shares))
            shares[model.answers.index(model.abstain)] += max(1 - sum(shares), 0)
        now = (self.distribution.labels / self.census.rows).tolist()
        return list(map(Band, map(str, model.answers), shares, now))

    def _bands(self) -> tuple[Band, ...]:
        """Pair each decile of the training scores with its share of the new rows."""
        if self.training is None or not (bands := in_bands(self.training.scores)):
            return ()
        cuts, seen = self._cuts(), self.distribution.scores
        band = np.searchsorted(cuts, list(seen), side="right")
        now = np.bincount(band, list(seen.values()), len(bands)) / self.census.rows
        texts = map(partial(_spell_scores, self.model), [None, *cuts], [*cuts, None])
        return tuple(map(Band, texts, [share for _, share in bands], now.tolist()))

    def _cuts(self) -> list[int]:
        return [lowest for lowest, _ in in_bands(self.training.scores if self.training else ())[1:]]

    def _widest_gap(self, bands: Sequence[Band], has_drifted: bool) -> Comparison:
        """Find the cut between bands that most rows have crossed, and report the side that grew."""
        below = np.cumsum([(band.training, band.now) for band in bands[:-1]], axis=0)
        at = int(np.abs(below[:, 1] - below[:, 0]).argmax())
        (training, now), cut = below[at].tolist(), self._cuts()[at]
        if now > training:
            return Comparison(
                "score", _spell_scores(self.model, None, cut), training, now, has_drifted
            )
        scores = _spell_scores(self.model, cut, None)
        return Comparison("score", scores, 1 - training, 1 - now, has_drifted)

    def _of_columns(self) -> Iterator[_Share]:
        """Yield each tested column's share of missing values, and of unseen categories."""
        census, spelled = self.census, self.census.spelled()
        for name, profile in census.expected.profiles.items():
            if name not in census.missing:
                continue
            yield _Share("missing", name, profile.missing, census.missing[name])
            if name in spelled and profile.rare is not None:
                counts = spelled[name].most_common()
                unseen = [(c, n) for c, n in counts if profile.share_of(c) is None]
                # The census drops the rarest of very many categories, so subtract the known ones.
                known = sum(n for _, n in counts) - sum(n for _, n in unseen)
                count = census.rows - census.missing[name] - known
                examples = (f"{shown(c)} ({counted(n, 'row')})" for c, n in unseen[:MOST_EXAMPLES])
                yield _Share("unseen", name, profile.rare, count, ", ".join(examples))

    def _of_rules(self) -> Iterator[_Share]:
        """Yield each rule's training share, from the profile or else from the rule's own counts."""
        model = self.model
        recorded = model.profile.rules if model.profile else {}
        total = model.training_weight if model.label_form == "single" and not recorded else 0
        if model.policy.is_ordered and doubt_about_counts(model):
            total = 0  # An edit moves rows between the rules below it.
        # Some learners count the rows that a rule decides. Only those counts add up to all rows.
        counted_rows = sum(rule.covered for rule in model.rules + model.defaults)
        is_partition = model.policy.is_ordered and counted_rows <= total * (1 + 1e-5)
        for index, rule in enumerate(model):
            share, count = recorded.get(checksums.of_conditions(rule)), self.matched[index]
            if total and rule.covered and index not in model.stale:
                share = min(rule.covered / total, 1.0)
                count = self.decided[index] if is_partition else count
            if share is not None:
                yield _Share("rule", rule_body(rule), share, int(count), str(index + 1))


def _spell_scores(model: Model, lowest: int | None, beyond: int | None) -> str:
    """Word the scores from ``lowest`` up to ``beyond`` as probabilities, leads or predictions."""
    ends: list[str | None]
    if has_two_sides(model):
        label = chosen_label(model, None)
        what, sign = f"probability of {spell_label(label)}", 1 if label == model.classes[1] else -1
        logits = [None if n is None else sign * (n - 0.5) * model.scale for n in (lowest, beyond)]
        ends = [None if logit is None else f"{expit(logit):.3g}" for logit in logits[::sign]]
    else:
        what, scale = ("lead in points", 1.0) if model.classes else ("prediction", model.scale)
        ends = [n if n is None else spell_amount(n, scale, signed=False) for n in (lowest, beyond)]
    bounds = [f"{word} {end}" for word, end in zip(("from", "below"), ends, strict=True) if end]
    return f"{what} {', '.join(bounds) or 'of any size'}"


def _stability_index(bands: Sequence[Band], n_rows: int) -> float:
    """The PSI. To keep it finite, an empty band gets half a row, or the least share if smaller."""
    shares = np.array([(band.training, band.now) for band in bands])
    least = min(0.5 / n_rows, shares[shares > 0].min())
    training, now = np.maximum(shares, least).T
    return float((now - training) @ np.log(now / training))


def _is_material(training: float, now: float, factor: float) -> bool:
    """Whether a share has changed by `LEAST_CHANGE` of the rows, and its odds by ``factor``."""
    low, high = sorted((training, now))
    return high - low >= LEAST_CHANGE and high * (1 - low) >= factor * low * (1 - high)
