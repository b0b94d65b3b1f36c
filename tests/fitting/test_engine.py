"""The one engine: its evidence and its working rows against dense algebra, and its one route."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import AT, sine

import kernwise as kw
from kernwise._families.family import working_rows
from kernwise._io.rows import Block
from kernwise._solvers.dependence import Dependence
from kernwise._solvers.profiles import Tridiagonal, profiles
from kernwise._solvers.running_system import RunningSystem
from kernwise._terms.curve import CurveShape
from kernwise._terms.curve_roots import curve_root
from kernwise._terms.splines import Splines


def test_profiles_are_the_determinants_and_squares_of_dense_algebra():
    rng = np.random.default_rng(0)
    basis, y = rng.normal(size=(50, 30)), rng.normal(size=50)
    roots = [rng.normal(size=(k, 30)) / np.arange(1, k + 1)[:, None] ** 2 for k in (12, 1, 30, 7)]
    amplitudes, columns = rng.uniform(-4, 3, (4, 5)), np.column_stack([basis, y])
    logdets, squares = profiles(columns.T @ columns, roots, amplitudes)
    for (k, j), amplitude in np.ndenumerate(amplitudes):
        features = np.exp(amplitude) * basis @ roots[k].T
        covariance = np.eye(50) + features @ features.T
        assert logdets[k, j] == pytest.approx(np.linalg.slogdet(covariance)[1], rel=1e-8)
        assert squares[k, j] == pytest.approx(y @ np.linalg.solve(covariance, y), rel=1e-8)


def test_a_tridiagonal_form_gives_a_kernels_likelihood_at_each_ridge():
    rng = np.random.default_rng(0)
    root, columns, ridges = rng.normal(size=(40, 25)), rng.normal(size=(40, 3)), [1e-3, 5.0]
    found = Tridiagonal.of(root @ root.T, columns).likelihood(np.array(ridges))
    for ridge, logdet, gram in zip(ridges, *found, strict=True):
        matrix = root @ root.T + ridge * np.eye(40)
        assert logdet == pytest.approx(np.linalg.slogdet(matrix)[1])
        assert_allclose(gram, columns.T @ np.linalg.solve(matrix, columns), rtol=1e-7)


def test_working_rows_of_three_predictors_hold_their_score_and_information():
    rng = np.random.default_rng(0)
    roots, (predictors, score) = rng.normal(size=(6, 3, 5)), rng.normal(size=(2, 3, 6))
    information = roots @ roots.mT
    block = Block(np.zeros((6, 1)), np.ones((1, 6)), np.zeros(6))
    rows = working_rows(block, predictors, score, information.transpose(1, 2, 0))
    for i in range(6):
        each = np.vstack([[rows.y[i], rows.weight[i], 1, 0, 0], rows.further[i]])
        y, weights, loadings = each[:, 0], each[:, 1], each[:, 2:]
        assert_allclose(loadings.T * weights @ loadings, information[i], atol=1e-12)
        assert_allclose(loadings.T * weights @ (y - loadings @ predictors[:, i]), score[:, i])


@pytest.mark.parametrize("options", [{}, {"loss": "welsch"}, {"link": "log"}], ids=str)
def test_a_curve_is_the_same_however_it_is_written(options):
    table = sine() | {"y": sine()["y"] + 3}
    spellings = [("x", False), ([kw.smooth("x")], False), (["x"], True)]
    first, *others = (kw.fit(table, "y", x, additive=a, **options).slope(AT) for x, a in spellings)
    for other in others:
        assert_array_equal([other.estimate, other.std_error], [first.estimate, first.std_error])


def test_a_factor_of_many_levels_is_eliminated_exactly():
    """At one given setting of the curve, it is the least squares of a column for each level."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.uniform(size=900), "z": rng.uniform(size=900)})
    table["level"] = [f"{k % 150:03}" for k in range(900)]
    table["y"] = np.sin(6 * table.x) + table.z + rng.normal(size=150)[np.arange(900) % 150]
    table["y"] += rng.normal(0, 0.2, 900)
    dummies = pd.get_dummies(table.level, drop_first=True, dtype=float).add_prefix("is ")
    given = {"additive": True, "penalty": 1e-4, "length_scale": 0.4, "noise": "constant"}
    eliminated, plain = (
        kw.fit(table.join(dummies), "y", ["x", "z"], linear=linear, **given).coefficients()
        for linear in ("level", list(dummies))
    )
    assert_allclose(eliminated.estimate, plain.estimate, atol=1e-5)
    assert_allclose(eliminated.std_error, plain.std_error, rtol=1e-4)


def test_a_sum_warns_of_a_confounded_column_as_a_curve_does():
    rng = np.random.default_rng(0)
    x, z = rng.uniform(size=(2, 300))
    table = {"x": x, "z": z, "u": np.sin(6 * x) + rng.normal(0, 0.02, 300)}
    table["y"] = rng.normal(np.sin(6 * x), 0.3)
    for inputs in (["x"], ["x", "z"]):
        with pytest.warns(kw.KernwiseWarning, match="follows the inputs"):
            effect = kw.fit(table, "y", inputs, additive=True, linear="u").coefficients()
        assert effect.low[0] < 0 < effect.high[0]


def test_misfit_is_not_taken_for_uneven_noise():
    """Weights fitted to a missing interaction would let the fit give up where it is worst."""
    rng = np.random.default_rng(0)
    a, b = rng.uniform(size=(2, 4000))
    truth = 30 * (a * b) ** 3
    table = {"a": a, "b": b, "y": rng.normal(truth, 0.3)}
    with pytest.warns(kw.KernwiseWarning, match="structure which the model misses"):
        fit = kw.fit(table, "y", ["a", "b"], additive=True)
    plain = kw.fit(table, "y", ["a", "b"], additive=True, noise="constant")
    assert np.std(fit.residuals) < 1.01 * np.std(plain.residuals)


def test_a_short_kernel_on_splines_keeps_the_variance_of_its_slope():
    """A Matérn 5/2 kernel's slope has the variance 5 / (3 length^2). Two cells hold nine tenths."""
    basis, length = Splines(0, 64), 0.03
    root = curve_root(CurveShape(2.5, length), basis, False).matrix
    slopes = basis.at(np.linspace(-0.3, 0.3, 301), 1) @ root
    assert np.mean(np.sum(slopes**2, axis=1)) == pytest.approx(5 / (3 * length**2), rel=0.1)


def test_the_tuners_evidence_is_restricted_under_any_correlation():
    """Up to a constant, it has the determinant of the linear terms' information too."""
    fit = kw.fit(sine(), "y", "x", noise="ar1")
    own = fit._model.posterior.mixture.typical
    kernel, solver, gaps = own.system.kernel, own.solver, []
    for correlation in (0.1, 0.95):
        under = solver.under(Dependence(correlation, by_row=True))
        running = RunningSystem(under.basis, under.gram, [kernel.terms[0].fixed_root], kernel.roots)
        (logdet,), (gram,) = under.system(kernel).likelihood(np.ones(1))
        gaps.append(running.pieces()[0] - logdet - np.linalg.slogdet(gram[:-1, :-1])[1])
    assert gaps[0] == pytest.approx(gaps[1], abs=1e-4)
