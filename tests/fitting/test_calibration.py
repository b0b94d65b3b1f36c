"""Small seeded parts of the studies."""

import calibration
import noise
import numpy as np
import pytest
import surfaces

import kernwise as kw


def pooled(names, draws):
    found = [calibration.measure(name, 1, 200, draws) for name in names]
    return {key: np.mean([row[key] for row in found if key in row]) for key in found[0]}


def test_default_intervals_hold():
    found = pooled(("f2", "narrow bump", "step", "runge"), 15)
    assert 0.935 <= found["value"] <= 0.98
    assert found["slope"] >= 0.93
    assert min(found["value band"], found["peak"], found["integral"]) >= 0.9


def test_the_joint_test_has_its_size_and_power():
    """It is conservative: the study finds a size of 0.025, or three of these draws."""
    assert 0 < calibration.weak_signal(0.0, 0, 120, 30)[1] <= 0.07
    assert calibration.weak_signal(2.0, 0, 15, 30)[1] >= 0.9


def test_the_worst_case_interval_holds_where_the_others_fail():
    worst, _, none = surfaces.least_favourable(10.0, 400)
    assert 0.92 <= worst <= 0.98
    assert none < 0.5


def test_serial_noise_that_was_fitted_as_signal_is_noticed():
    said = [noise.trial(*noise.case("ar1", 0.8, n=200), i, signal=0.0)[2] for i in range(12)]
    assert np.mean(["noise='ar1'" in text for text in said]) >= 0.9


def test_a_long_memory_draws_a_warning():
    cases = (noise.case("ar1", phi, noise="ar1") for phi in (0.7, 0.95))
    short, long = (noise.measure(*case, replicates=9) for case in cases)
    assert short["memory"] == 0
    assert long["memory"] >= 0.5


def test_a_binary_input_on_pure_uneven_noise():
    x, errors = 1.0 * (np.arange(100) < 25), []
    for seed in range(20):
        y = np.random.default_rng(seed).normal(0, 1 + 2 * x)
        errors.append(kw.fit({"x": x, "y": y}, "y", "x").value([0, 1]).combine([-1, 1]).std_error)
    assert np.mean(errors) == pytest.approx((9 / 25 + 1 / 75) ** 0.5, rel=0.1)


def test_errors_of_a_tuned_surface_agree_between_slopes_and_differences():
    rng = np.random.default_rng(0)
    a, b = rng.uniform(size=(2, 100))
    fit = kw.fit({"a": a, "b": b, "y": a + rng.normal(size=100)}, "y", ["a", "b"])
    values = fit.value({"a": [0.299, 0.3, 0.301], "b": 0.5})
    for order, weights in ((1, [-500, 0, 500]), (2, [1e6, -2e6, 1e6])):
        exact = fit.derivative({"a": 0.3, "b": 0.5}, {"a": order})
        np.testing.assert_allclose(values.combine([weights]).std_error, exact.std_error, rtol=0.02)
