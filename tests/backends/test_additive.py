"""The operations of an additive model, on every backend, against a row-by-row oracle."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy.special import expit, softmax, xlogy

from gpurules.backends.contract import LONGEST_MARGIN
from gpurules.backends.handles.additive import Additive, Covers, Masks
from gpurules.backends.losses import LOGISTIC, LOSSES, SOFTMAX, SQUARED, Totals
from gpurules.backends.reductions.gains import Prior
from gpurules.backends.requests import Differentiate, Entropies, Margins, Propose, Sketch, Weigh
from tests.backends import oracle
from tests.backends.problems import random_problem
from tests.backends.test_contract import BruteForce, random_covers
from tests.cuda.comparison import uneven_problem
from tests.every_backend import engine_on, every_backend

seeds, few = st.integers(0, 2**32), settings(max_examples=15, phases=[Phase.generate])


def any_problem(seed):
    """One in three is a regression."""
    problem = random_problem(seed)
    if seed // 3 % 3:
        return problem
    values = np.random.default_rng(seed).integers(-(2**22), 2**22, problem.matrix.n_rows, np.int32)
    return problem._replace(labels=replace(problem.labels, values=values))


class Case:
    """A random model: as the engine takes it, and as the oracle does."""

    def __init__(self, engine, problem, rng):
        self.brute = BruteForce(problem)
        self.covers = random_covers(rng, engine, self.brute, 8)
        n_outputs, n_rules = len(engine.classes), rng.choice([0, 2, 9, 70])
        loss = SOFTMAX if n_outputs > 1 and rng.random() < 0.5 else LOGISTIC
        counted = self.some(rng, n_outputs) if rng.random() < 0.5 else self.covers[:1] * n_outputs
        outputs, rules = np.sort(rng.integers(0, n_outputs, n_rules)), self.some(rng, n_rules)
        largest = rng.choice([2, 300, 300, 40_000])
        precision, values = 1.0, problem.labels.values
        if len(values):
            loss, largest, precision = SQUARED, 300 * largest, rng.choice([1.0, 44.0, 2.0**25])
        start, points = (rng.integers(-largest, largest, n) for n in (n_outputs, n_rules))
        rows, covers = (
            Masks([own for own, _ in counted]),
            Covers(outputs, Masks(r for r, _ in rules)),
        )
        self.model = Additive(loss, Masks(engine.classes), rows, start, covers, points, precision)
        self.fixed_point = engine.fixed_point._replace(precision=precision)
        self.rules = [(k, flags) for k, (_, flags) in zip(outputs, rules, strict=True)]
        scores = np.repeat(start[:, None], len(self.brute.dense), axis=1)
        for (output, flags), own in zip(self.rules, points, strict=True):
            scores[output] += own * flags
        units = problem.weights.units.astype(np.int64) * [flags for _, flags in counted]
        self.rows = oracle.Rows(
            loss, scores, np.array(self.brute.classes), units, values.astype(np.int64)
        )

    def some(self, rng, count):
        return [self.covers[k] for k in rng.integers(0, len(self.covers), count)]


@every_backend
@few
@given(seed=seeds, width=st.sampled_from([0, 1, 4, 50, 67]))
def test_derivatives(backend, seed, width):
    problem = any_problem(seed)
    with engine_on(backend, problem) as engine:
        case = Case(engine, problem, np.random.default_rng(seed))
        (found,) = engine.answer([Differentiate(case.model, width)])
    fixed_point = case.fixed_point
    gradients, curvatures, losses = case.rows.derived(fixed_point.shift)
    unit, everything = fixed_point.gradient_unit, slice(None)
    lines = [(output, everything) for output in range(len(gradients))] + case.rules
    assert found.gradients.tolist() == [gradients[line].sum() * unit for line in lines]
    assert found.curvatures.tolist() == [curvatures[line].sum() * unit for line in lines]
    assert found.loss == int(losses.sum()) * unit * (
        2**-7 if case.rows.loss == SQUARED else np.log(2)
    )
    overlaps = np.zeros((len(case.rules), width))
    for rule, place in np.ndindex(overlaps.shape):
        output, flags = case.rules[rule]
        for other, shared in case.rules[rule - rule % width + place :][:1]:
            overlaps[rule, place] = curvatures[output, flags & shared].sum() * (other == output)
    np.testing.assert_array_equal(found.overlaps, overlaps * unit)


@pytest.mark.parametrize("loss", [SOFTMAX, LOGISTIC])
@pytest.mark.parametrize("largest", [300, 9000])
def test_the_integers_stand_for_the_real_loss(loss, largest):
    rng = np.random.default_rng(0)
    scores, truth = (
        rng.integers(-largest, largest, (4, 500)),
        np.eye(4, dtype=bool)[:, [0, 1] * 250],
    )
    rows = oracle.Rows(loss, scores, truth, np.ones_like(scores))
    for whole, real in zip(rows.derived(shift=0), rows.real(), strict=True):
        np.testing.assert_allclose(whole / 2**24, real, rtol=0, atol=2**-23)


@pytest.mark.parametrize("loss", [SOFTMAX, LOGISTIC])
def test_a_model_without_rules_predicts_the_shares_of_the_positives(loss):
    positives, weights = np.array([7000.0, 0.0, 2750.5, 249.5]), np.full(4, 10_000.0)
    totals = Totals(weights, positives, positives)
    baseline, shares = LOSSES[loss].baseline(totals), positives / weights
    predicted = softmax(baseline) if loss == SOFTMAX else expit(baseline)
    np.testing.assert_allclose(predicted, shares, atol=2e-4)
    nats = xlogy(positives, shares) + (loss == LOGISTIC) * xlogy(weights - positives, 1 - shares)
    assert LOSSES[loss].null_loss(totals) == pytest.approx(-nats.sum())
    assert LOSSES[loss].null_loss(Totals(*np.zeros((3, 4)))) == 0


def test_a_regression_without_rules_predicts_the_mean():
    y = np.random.default_rng(0).normal(0.1, 0.02, 500)
    totals = Totals(*np.array([[len(y)], [y.sum()], [y @ y]]))
    assert LOSSES[SQUARED].baseline(totals) == pytest.approx([y.mean()])
    assert LOSSES[SQUARED].null_loss(totals) == pytest.approx(len(y) * y.var() / 8)


@every_backend
def test_the_rows_that_count_may_be_in_a_slot_that_others_had(backend):
    problem = uneven_problem(100, 20, heaviest=9)
    with engine_on(backend, problem) as engine:
        no_rules, truth, literals = Covers(np.zeros(0), Masks([])), Masks(engine.classes[:1]), set()
        for label in (1, 2, 1, 2):
            rows = Masks([engine.all_rows - engine.classes[label]])
            model = Additive(LOGISTIC, truth, rows, np.zeros(1), no_rules, np.zeros(0))
            (found,) = engine.answer([Differentiate(model)])
            units = problem.weights.units[problem.labels.classes != label]
            assert found.curvatures[0] == units.sum() * problem.weights.unit / 4
            literals.add(rows.literals[0])
            del rows, model
            engine.answer([Weigh([engine.all_rows], engine.classes)])  # frees the slot
    assert len(literals) == 1


@every_backend
@few
@given(seed=seeds, step=st.sampled_from([1, 64]))
def test_a_margin_is_what_an_output_can_lose_and_still_be_predicted(backend, seed, step):
    problem = random_problem(seed)
    with engine_on(backend, problem) as engine:
        case = Case(engine, problem, np.random.default_rng(seed))
        (margins,) = engine.answer([Margins(case.model, step)])
    loss, scores, truth, units, _ = case.rows
    for output, sides in enumerate(margins / problem.weights.unit):
        own = [units[output] * side for side in (truth[output], ~truth[output])]
        assert sides.sum(axis=1).tolist() == [side.sum() for side in own]
        for lost in (-LONGEST_MARGIN, -6, -1, 0, 1, 4, LONGEST_MARGIN - 1):
            lowered = scores // step - lost * (np.arange(len(scores)) == output)[:, None]
            wins = lowered.argmax(axis=0) == output if loss == SOFTMAX else lowered[output] > 0
            found = sides[:, LONGEST_MARGIN + lost + 1 :].sum(axis=1)
            assert found.tolist() == [side[wins].sum() for side in own]


@every_backend
@few
@given(seed=seeds, size=st.sampled_from([1, 4, 30, 700]), only_roots=st.booleans())
def test_proposals(backend, seed, size, only_roots):
    problem, rng = any_problem(seed), np.random.default_rng(seed)
    asked = (size, [-0.5, 0.0, 1e-3][seed % 3], rng.random() < 0.6, Prior(3.0, 0.03, 2.0, 0.3))
    mean_weight = problem.weights.units.mean() * problem.weights.unit
    asked += (rng.choice([0, 2 * problem.weights.unit, 2.5 * mean_weight, 12 * mean_weight]),)
    forbidden = np.flatnonzero(rng.random(problem.matrix.n_items) < rng.choice([0, 0.2]))
    with engine_on(backend, problem) as engine:
        case = Case(engine, problem, rng)
        covers = case.covers[:1] * 3 if only_roots else case.some(rng, 3)
        outputs = rng.integers(0, len(engine.classes), 3).tolist()
        parents = [(output, rows) for output, (rows, _) in zip(outputs, covers, strict=True)]
        engine.forbid(forbidden)
        # The second finds the scratch memory used.
        replies = [engine.answer([Propose(case.model, parents, *asked)])[0] for _ in range(2)]
    expected = [
        (parent, *line)
        for parent, (output, (_, flags)) in enumerate(zip(outputs, covers, strict=True))
        for line in oracle.proposals(
            case.brute, case.rows.sums(output, case.fixed_point) * flags, forbidden, *asked
        )
    ]
    for found in replies:
        columns = (found.parent, found.item, found.negated, *found.sums, *found.totals)
        assert list(zip(*(column.tolist() for column in columns), strict=True)) == expected


@every_backend
@few
@given(seed=seeds, size=st.sampled_from([1, 5, 400]))
def test_a_sketch_has_the_distinct_rows_of_the_smallest_hashes(backend, seed, size):
    problem = random_problem(seed)
    brute = BruteForce(problem)
    hashes = np.array([oracle.hash_of_row(np.flatnonzero(row)) for row in brute.dense])
    with engine_on(backend, problem) as engine:
        covers = random_covers(np.random.default_rng(seed), engine, brute, 3)
        (samples,) = engine.answer([Sketch([rows for rows, _ in covers], size)])
    for sample, (_, flags) in zip(samples, covers, strict=True):
        members = flags & (brute.weights > 0)
        smallest = np.unique(hashes[members])[:size]
        equal = members & (hashes == smallest[:, None])
        assert sample.hashes.tolist() == smallest.tolist()
        assert sample.n_rows.tolist() == equal.sum(axis=1).tolist()
        assert sample.weights.tolist() == (equal @ brute.weights).tolist()
        assert sample.n_distinct == len(smallest) or len(smallest) == size


@every_backend
@few
@given(seed=seeds)
def test_the_entropy_of_columns_and_terms(backend, seed):
    problem = random_problem(seed)
    brute, n_items = BruteForce(problem), problem.matrix.n_items
    spans = [(0, n_items), (0, 0), (n_items // 2, n_items), *(r[:2] for r in problem.matrix.runs)]
    with engine_on(backend, problem) as engine:
        (found,) = engine.answer([Entropies(spans)])
        shares = brute.weights @ brute.dense / brute.weights.sum()
        by_item = -xlogy(shares, shares) - xlogy(1 - shares, 1 - shares) * ~engine.in_run
    assert found == pytest.approx([by_item[slice(*span)].sum() for span in spans], abs=1e-5)
