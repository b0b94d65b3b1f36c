import numpy as np
import pytest
from numpy.testing import assert_allclose
from samples import AT, assert_agree, sine
from scipy.stats import norm

import kernwise as kw


def test_arithmetic_carries_the_covariance(fit):
    both = fit.value([0.2, 0.25])
    (a, b), covariance = both.estimate, both.cov()
    first, second = fit.value(0.2), fit.value(0.25)
    for found, estimate, gradient in [
        (first - second, a - b, [1, -1]),
        (3 - 2 * first + second / 4, 3 - 2 * a + b / 4, [-2, 0.25]),
        (first * second, a * b, [b, a]),
        (first / second, a / b, [1 / b, -a / b**2]),
        (1 / -first, -1 / a, [a**-2, 0]),
        (both.combine([0.3, 0.7]), 0.3 * a + 0.7 * b, [0.3, 0.7]),
        ((np.array([2, 5]) * both - first)[1], 5 * b - a, [-1, 5]),
    ]:
        assert_allclose(found.estimate, estimate)
        assert_allclose(found.std_error**2, gradient @ covariance @ gradient, rtol=1e-6)


def test_new_observations_are_independent_but_each_is_itself(fit):
    one, other = fit.prediction(0.5), fit.prediction(0.5)
    assert (one - one).std_error[0] < 1e-6
    assert_allclose((one - other).std_error, 2**0.5 * fit.settings["noise_sd"])


def test_bad_combinations_are_refused(fit):
    for wrong, said in [
        (lambda: fit.value(0.5) - kw.fit(sine(seed=1), "y", "x").value(0.5), "different fits"),
        (lambda: fit.value(AT) + fit.value([0.1, 0.2]), "4 values with 2"),
        (lambda: fit.value(AT).combine(np.eye(3)), "4 columns"),
        (lambda: fit.value(0.5) / 0, "zero"),
        (lambda: fit.value(0.5).interval(95), "level"),
        (lambda: fit.value(0.5).interval(bias="worst"), "norm"),
        (lambda: fit.value(fit.grid(6000)).cov(), "limit is 5,000"),
    ]:
        with pytest.raises(kw.KernwiseError, match=said):
            wrong()


def test_interval_kinds():
    value = kw.fit(sine(), "y", "x", noise=0.2, penalty=0.01, length_scale=0.3).value(AT)
    assert_allclose(
        value.interval(0.9, bias="none").high - value.estimate,
        norm.ppf(0.95) * value.sampling_error,
    )
    worst, shift = value.interval(bias="worst", norm=3), 3 * value.worst_bias / value.sampling_error
    reach = (worst.high - value.estimate) / value.sampling_error
    assert_allclose(norm.cdf(reach - shift) - norm.cdf(-reach - shift), 0.95)
    assert_allclose((worst - worst.low).p_value, 0.05)


def test_a_band_has_the_level_that_its_covariance_implies():
    fit = kw.fit(sine(), "y", "x", noise=0.2)
    slopes = fit.slope(np.tile(fit.grid(100)["x"], 2))  # singular twice over
    band = slopes.interval(0.9, simultaneous=True)
    draws = np.random.default_rng(1).multivariate_normal(
        slopes.estimate, slopes.cov(), 5000, check_valid="ignore"
    )
    assert ((band.low < draws) & (draws < band.high)).all(axis=1).mean() == pytest.approx(
        0.9, abs=0.015
    )
    assert_allclose(band.low, slopes.interval(0.9, simultaneous=True).low, rtol=0)


def test_the_joint_test_of_one_kernel_agrees_with_the_band():
    fit = kw.fit(sine(), "y", "x", tune="reml")
    values = fit.value(fit.grid(40))
    band = values.interval(simultaneous=True)
    edge = band.high - values.estimate
    assert (
        values.test(values.estimate + 0.999 * edge).p_value
        > 0.05
        >= values.test(values.estimate + 1.001 * edge).p_value
    )
    assert values.test().statistic == pytest.approx(
        np.abs(values.estimate / values.std_error).max()
    )


def test_exports_and_display(fit):
    values = fit.value(AT)
    assert list(values.to_dict()) == ["x", "estimate", "std_error", "low", "high"]
    assert (
        values.to_pandas().to_dict("list")
        == values.to_polars().to_dict(as_series=False)
        == values.to_dict()
    )
    assert f"  {values.estimate[0]:.3f}  " in repr(values)
    assert values._repr_html_().count("<tr>") == 5
    assert_agree(values[1:3], fit.value(AT[1:3]), 1e-9, 1e-9)


def test_questions_far_from_the_rows_warn():
    table = sine()
    table["x"][0] = 3.0
    fit = kw.fit(table, "y", "x")
    with pytest.warns(kw.KernwiseWarning, match="outside the data"):
        fit.value(-1)
    with pytest.warns(kw.KernwiseWarning, match="few rows carry"):
        fit.value(3.0)
