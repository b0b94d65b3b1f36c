"""Small seeded parts of the studies."""

import calibration
import faint_bends
import noise
import numpy as np
import pytest
import surfaces

import kernwise as kw


def pooled():
    found = [
        calibration.measure(name, 1, 300, 30) for name in ("f2", "narrow bump", "step", "runge")
    ]
    return {key: np.mean([row[key] for row in found if key in row]) for key in found[0]}


def test_default_intervals_hold():
    found = pooled()
    assert 0.94 <= found["value"] <= 0.98
    assert found["slope"] >= 0.95
    assert min(found["value band"], found["peak"], found["integral"]) >= 0.9


def test_they_fail_without_the_bias_term(monkeypatch):
    monkeypatch.setattr("kernwise._fitting.pipeline.bias_allowance", lambda *_: (0.0, 0.0))
    found = pooled()
    assert found["value"] < 0.94
    assert found["slope"] < 0.91


def test_weak_signals():
    assert calibration.weak_signal(0.3, 100)[0] >= 0.92
    assert calibration.weak_signal(0.0, 100)[1] <= 0.07
    assert calibration.weak_signal(2.0, 100)[1] >= 0.9


def test_the_worst_case_interval_holds_where_the_others_fail():
    worst, _, none = surfaces.least_favourable(10.0, 400)
    assert 0.92 <= worst <= 0.98
    assert none < 0.5


@pytest.mark.parametrize(
    "case",
    [
        noise.case("normal", uneven=True),
        noise.case("clusters, with slopes", 12, cluster="group"),
        noise.case("ar1", 0.7, noise="ar1"),
        noise.case("one-sided", loss="welsch"),
        noise.case("normal", n=1000, quantile=0.9),
    ],
)
def test_difficult_noise(case, monkeypatch):
    monkeypatch.setattr(noise, "REPLICATES", 45)
    found = noise.measure(*case)
    assert 0.92 <= found["values"] <= 0.99
    assert min(found["quiet end"], found["loud end"], found["slopes"]) >= 0.9


def test_strong_serial_noise_does_not_flatten_the_curve(monkeypatch):
    monkeypatch.setattr(noise, "REPLICATES", 60)
    found = noise.measure(*noise.case("ar1", 0.85, noise="ar1"))
    assert found["slopes at the worse end"] >= 0.93


def test_serial_noise_that_was_fitted_as_signal_is_noticed():
    said = [noise.trial(*noise.case("ar1", 0.8, n=200), i, signal=0.0)[2] for i in range(40)]
    assert np.mean(["noise='ar1'" in text for text in said]) >= 0.9


def test_a_low_quantile_of_skewed_noise_does_not_lean_toward_the_median():
    errors = []
    for i in range(40):
        fit, truth, _ = noise.trial(*noise.case("exponential", n=600, quantile=0.1), i)
        average = fit.average({"x": noise.GRID})
        errors.append((average.estimate - truth(noise.GRID).mean()) / average.std_error)
    assert fit.settings["quantile"] == 0.1
    assert abs(np.mean(errors)) < 0.7


def test_a_long_memory_draws_a_warning(monkeypatch):
    monkeypatch.setattr(noise, "REPLICATES", 21)
    short, long = (noise.measure(*noise.case("ar1", phi, noise="ar1")) for phi in (0.7, 0.95))
    assert short["memory"] == 0
    assert long["memory"] >= 0.5


@pytest.mark.parametrize("noise_model", ["auto", "varying"])
def test_a_binary_input_on_pure_uneven_noise(noise_model):
    x, rejected = 1.0 * (np.arange(100) < 25), []
    for seed in range(300):
        fit = kw.fit(
            {"x": x, "y": np.random.default_rng(seed).normal(0, 1 + 2 * x)},
            "y",
            "x",
            noise=noise_model,
        )
        rejected.append(fit.value([0, 1]).combine([-1, 1]).p_value[0] < 0.05)
    assert 0.02 <= np.mean(rejected) <= 0.085


def test_slopes_hold_along_an_input_whose_bend_is_too_faint_to_detect(monkeypatch):
    assert surfaces.measure("faint", 1, 150, 12)[1] > 0.88
    monkeypatch.setattr("kernwise._fitting.posterior.faint_bends", lambda *_: [])
    assert surfaces.measure("faint", 1, 150, 12)[1] < 0.8


@pytest.mark.parametrize(("inputs", "draws"), [(1, 60), (2, 15)])
def test_a_bend_left_in_the_residuals_widens_the_intervals(monkeypatch, inputs, draws):
    values, slopes = faint_bends.measure("2.5 cycles", 4, inputs, draws)
    assert values > 0.87
    assert slopes > 0.7
    monkeypatch.setattr("kernwise._fitting.faint._SHARE", 0.0)
    assert faint_bends.measure("2.5 cycles", 4, inputs, draws)[1] < slopes - 0.2


def test_binning_the_residuals_hardly_changes_the_room_for_bends(monkeypatch):
    rng = np.random.default_rng(1)
    x = rng.uniform(size=5000)
    ys = x + 0.07 * np.sin(25 * x) + rng.normal(size=(10, 5000))

    def error():
        fits = (kw.fit({"x": x, "y": y}, "y", "x") for y in ys)
        return np.mean([fit.slope([0.2, 0.45, 0.7]).std_error for fit in fits])

    binned = error()
    monkeypatch.setattr("kernwise._fitting.faint._BINS", 5000)
    assert binned == pytest.approx(error(), rel=0.02)
    monkeypatch.setattr("kernwise._fitting.faint._SHARE", 0.0)
    assert binned > 1.1 * error()  # so the waves did matter


def test_errors_of_a_tuned_surface_agree_between_slopes_and_differences():
    rng = np.random.default_rng(0)
    a, b = rng.uniform(size=(2, 100))
    fit = kw.fit({"a": a, "b": b, "y": a + rng.normal(size=100)}, "y", ["a", "b"])
    values = fit.value({"a": [0.299, 0.3, 0.301], "b": 0.5})
    for order, weights in ((1, [-500, 0, 500]), (2, [1e6, -2e6, 1e6])):
        exact = fit.derivative({"a": 0.3, "b": 0.5}, {"a": order})
        np.testing.assert_allclose(values.combine([weights]).std_error, exact.std_error, rtol=0.02)
