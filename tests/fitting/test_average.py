"""The averaged posterior, against dense algebra and its own identities."""

import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose
from samples import AT, assert_agree, bags, hill, long, sine
from scipy.stats import t as student

import kernwise as kw


@pytest.mark.parametrize("noise", [0.2, 1.5])
@pytest.mark.parametrize("solver", ["auto", "dense", "state-space"])
def test_an_average_over_amplitude_is_the_integral(solver, noise):
    table = sine(100, noise=noise)
    given = {"nu": 2.5, "length_scale": 0.3, "noise": "constant", "solver": solver}
    fit = kw.fit(table, "y", "x", **given)
    mean, covariance = oracle.over_amplitude(*table.values(), AT, 2.5, 0.3, fit.settings["trend"])
    found, errors = fit.value(AT), covariance.diagonal() ** 0.5
    assert_allclose(found.estimate / errors, mean / errors, atol=0.04)
    assert_allclose(
        found.cov() / np.outer(errors, errors), covariance / np.outer(errors, errors), atol=0.05
    )
    assert fit.settings["averaged"] > 1


@pytest.mark.parametrize(
    "options", [{"tune": "reml"}, {"tune": "gcv"}, {"penalty": 1e-3}, {"intercept": False}]
)
def test_these_options_give_the_papers_one_kernel(options):
    x, y = sine().values()
    fit = kw.fit(sine(), "y", "x", noise="constant", **options)
    settings, powers = fit.settings, options.get("intercept", True) + fit.settings["trend"]
    gram, cross, prior = (
        oracle.matern(*pair, 2.5, settings["length_scale"]) for pair in ((x, x), (AT, x), (AT, AT))
    )
    terms = (np.vander(places, powers) for places in (x, AT))
    estimate, spread, bias = oracle.ridge(gram, y, settings["penalty"], cross, prior, *terms)
    covariance = settings["noise_sd"] ** 2 * (spread + bias / (len(y) * settings["penalty"]))
    assert (settings["averaged"], settings["nu"]) == (1, 2.5)
    # Either solution loses digits in proportion to the condition number of K + n lambda I.
    condition = np.linalg.cond(gram + len(y) * settings["penalty"] * np.eye(len(y)))
    rounding = np.finfo(float).eps * condition * np.linalg.norm(y)
    assert rounding < 0.01 * np.sqrt(covariance.diagonal()).min()
    assert_allclose(fit.value(AT).estimate, estimate, rtol=1e-7, atol=rounding)
    assert_allclose(fit.value(AT).cov(), covariance, rtol=1e-5, atol=1e-8)


def test_a_narrow_peak_leaves_the_plain_side_plain():
    table = sine(400, noise=0.1)
    table["y"] += 2 * np.exp(-(((table["x"] - 0.2) / 0.02) ** 2))
    averaged, one = (kw.fit(table, "y", "x", tune=tune) for tune in ("auto", "reml"))
    assert (averaged.slope([0.7, 0.9]).std_error < one.slope([0.7, 0.9]).std_error / 3).all()
    assert averaged.value(0.2).estimate[0] == pytest.approx(2 + np.sin(1.2), abs=0.15)


def test_the_papers_quantities_use_the_stationary_setting(fit):
    x, y = sine().values()
    nu, scale = fit.settings["nu"], fit.settings["length_scale"]
    gram, cross, prior = (oracle.matern(*pair, nu, scale) for pair in ((x, x), (AT, x), (AT, AT)))
    terms = (np.vander(places, 2) for places in (x, AT))
    bias = oracle.ridge(gram, y, fit.settings["penalty"], cross, prior, *terms)[2]
    assert_allclose(fit.value(AT).worst_bias, bias.diagonal() ** 0.5, rtol=0.02)


def test_an_interval_without_bias_is_the_sampling_errors(fit):
    found = fit.slope(AT).interval(bias="none")
    quantiles = (found.high - found.estimate) / found.sampling_error
    assert_allclose(quantiles, student.ppf(0.975, 120 - fit.settings["effective_dimension"]))
    assert_allclose(found.estimate - found.low, found.high - found.estimate)


@pytest.mark.parametrize("options", [{}, {"loss": "huber"}, {"cluster": "g"}, {"tune": "reml"}])
@pytest.mark.parametrize("blur", [1.0, 0.05])
def test_a_coefficient_is_a_difference_of_two_values(blur, options):
    table = sine(200) | {"g": np.arange(200) % 25}
    table["z"] = np.sin(6 * table["x"]) + np.random.default_rng(1).normal(0, blur, 200)
    fit = kw.fit(table, "y", "x", linear="z", **options)
    difference = fit.value({"x": 0.3, "z": [0, 1]}).combine([-1, 1])
    assert_agree(fit.coefficients(), difference, 1e-6, 1e-6)


def test_surfaces_and_bags_are_averaged_too():
    fits = kw.fit(hill(), "y", ["a", "b"]), kw.fit_bags(long(*bags()), "y", ["a", "b"], "bag")
    assert all(fit.settings["averaged"] > 1 and fit.settings["tune"] == "auto" for fit in fits)


def test_a_question_does_not_change_the_fit(fit):
    before = str(fit.summary())
    with pytest.warns(kw.KernwiseWarning, match="outside the data"):
        fit.value(3)
    assert str(fit.summary()) == before
