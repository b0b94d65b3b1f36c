import numpy as np
import oracle
import pytest
from samples import AT, assert_agree, sine
from scipy.optimize import minimize

import kernwise as kw


def spoiled(n=300, sides=(-1, 1), size=4.0):
    table = sine(n)
    table["y"][::10] += size * np.resize(sides, len(table["y"][::10]))
    return table


@pytest.mark.parametrize("solver", ["dense", "state-space"])
@pytest.mark.parametrize("loss", oracle.LOSSES)
def test_a_general_optimiser_finds_the_same_stationary_point(loss, solver):
    table = spoiled(50)
    x, y = table["x"], table["y"]
    settings = {
        "nu": 1.5,
        "length_scale": 0.3,
        "penalty": 0.01,
        "intercept": False,
        "solver": solver,
    }
    fitted = kw.fit(table, "y", "x", loss=loss, loss_scale=0.4, **settings).value(x).estimate
    root = np.linalg.cholesky(oracle.matern(x, x, 1.5, 0.3))
    best = minimize(
        lambda v: oracle.LOSSES[loss](root @ v - y, 0.4).mean() + 0.01 * v @ v,
        np.zeros(50),
        jac="3-point",
        tol=1e-11,
    )
    np.testing.assert_allclose(fitted, root @ best.x, atol=1e-6)


def test_a_given_windowing_function_is_the_named_one():
    pair = (lambda s: 2 * np.log1p(s / 2), lambda s: 1 / (1 + s / 2))
    own, named = (kw.fit(spoiled(), "y", "x", loss=loss) for loss in (pair, "cauchy"))
    assert_agree(own.value(AT), named.value(AT), 0.05, 0.02)
    with pytest.raises(kw.KernwiseError, match="derivative of V"):
        kw.fit(spoiled(), "y", "x", loss=(pair[0], np.sqrt))


@pytest.mark.parametrize("size", [4.0, 1e8, 1e30])
def test_welsch_ignores_and_lists_outliers(size):
    fit = kw.fit(spoiled(sides=(1,), size=size), "y", "x", loss="welsch")
    assert_agree(fit.value(AT), kw.fit(sine(300), "y", "x").value(AT), 1.5, 0.35)
    found = fit.outliers()
    planted, clean = found["row"] % 10 == 0, sine(300)
    assert found["row"][planted].tolist() == list(range(0, 300, 10))
    assert found["weight"][planted].max() < 0.01
    # Any other row that is listed has noise of over three standard deviations.
    assert (np.abs(clean["y"] - np.sin(6 * clean["x"]))[found["row"][~planted]] > 0.6).all()


def test_a_tall_narrow_peak_is_signal_and_not_outliers():
    table = sine(600, noise=0.02)
    table["y"] += 30 * np.exp(-(((table["x"] - 0.5) / 0.03) ** 2))
    assert kw.fit(table, "y", "x", loss="welsch").value(0.5).estimate[0] == pytest.approx(
        30 + np.sin(3), abs=0.3
    )


def test_outliers_are_warned_of_with_the_option_to_use():
    with pytest.warns(kw.KernwiseWarning, match="outliers.*welsch"):
        kw.fit(spoiled(), "y", "x")
    with pytest.warns(kw.KernwiseWarning, match="one-sided.*welsch"):
        kw.fit(spoiled(sides=(1,)), "y", "x", loss="huber")


def test_failure_to_converge_is_reported():
    with pytest.warns(kw.KernwiseWarning, match="did not converge"):
        kw.fit(spoiled(), "y", "x", loss="huber", loss_scale=1e-4, penalty=1e-9, length_scale=0.3)


@pytest.mark.parametrize("level", [0.1, 0.5, 0.9])
def test_a_quantile_fit_leaves_its_share_below(level):
    fit = kw.fit(sine(2000), "y", "x", quantile=level)
    assert np.mean(fit.residuals < 0) == pytest.approx(level, abs=0.015)
    with pytest.raises(kw.KernwiseError, match="quantile"):
        fit.prediction(0.5)
