"""The quick looks that decide whether a fit tries a step or a finer basis."""

import numpy as np
from numpy.testing import assert_allclose

import kernwise as kw
from kernwise._fitting.lack_of_fit import hides_detail
from kernwise._fitting.sums.step_search import BINS, FittedCurve, step_places
from kernwise._io.ties import may_be_tied
from kernwise._solvers.sum_gram import Gram
from kernwise._terms.sum_basis import SumBasis


def bump(x):
    return np.exp(-8 * (x + 0.1) ** 2)


def steps_in(x, residuals):
    curve = FittedCurve(bump((np.arange(BINS) + 0.5) / BINS - 0.5), bump)
    return list(step_places(x, x, np.full(len(x), 100.0), residuals, curve, 4.5))


def test_a_smooth_bend_is_no_step_however_many_the_rows():
    for seed in range(5):
        rng = np.random.default_rng(seed)
        assert not steps_in(rng.uniform(-0.5, 0.5, 20_000), rng.normal(0, 0.1, 20_000))


def test_a_step_among_many_rows_is_placed_between_two_of_them():
    rng = np.random.default_rng(0)
    x = rng.uniform(-0.5, 0.5, 50_000)
    place = steps_in(x, rng.normal(x > 0.2, 0.1))[0].place
    assert (place.below, place.above) == (x[x <= 0.2].max(), x[x > 0.2].min())


def test_a_subjects_spans_at_risk_are_no_detail():
    rng = np.random.default_rng(0)
    spans = rng.geometric(0.05, 5000)
    last = np.isin(np.arange(spans.sum()), spans.cumsum() - 1)
    x, residuals = rng.uniform(-0.5, 0.5, 5000).repeat(spans), last - 0.05
    assert not hides_detail(x, residuals, 64, True, last)
    assert hides_detail(x, residuals + 0.05 * np.sin(900 * x), 64, True, last)


def test_a_glance_finds_many_small_ties_and_one_large_one():
    x = np.random.default_rng(0).uniform(size=100_000)
    assert not may_be_tied(x)
    assert may_be_tied(np.append(x, x[:2000]))
    assert may_be_tied(np.where(x < 0.01, 0.3, x))


def test_sums_that_are_reused_are_those_of_the_rows():
    a, b, y = np.random.default_rng(0).uniform(size=(3, 100))
    fit = kw.fit({"a": a, "b": b, "y": y}, "y", ["a", "b"], additive=True)
    solver = fit._model.posterior.mixture.solver
    first, second = solver.basis.pieces
    basis = SumBasis((second, first, second), solver.basis.data)
    wanted = Gram.of(basis, solver.rows, solver.dependence)
    assert_allclose(solver.gram_of(basis).rest, wanted.rest, atol=1e-12)
