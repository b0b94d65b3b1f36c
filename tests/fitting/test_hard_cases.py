"""A few draws of each case in studies/hard_cases.py."""

import hard_cases
import numpy as np
import pytest
from curves import CURVES, draw, generator

import kernwise as kw


def named(start):
    (name,) = (name for name in hard_cases.CASES if name.startswith(start))
    return name


@pytest.mark.parametrize(
    "start", ["round(", "Two distinct", "A linear column", "Pairs", "Quantile 0.95 of normal"]
)
def test_the_warning_names_the_cause(start):
    assert hard_cases.measure(named(start), 2)[-1] == 1


@pytest.mark.parametrize("options", [{}, {"noise": "varying"}, {"tune": "reml"}])
def test_estimated_weights_leave_the_mean_of_a_mostly_zero_y(options):
    for seed in range(8):
        table = hard_cases.rare(generator("mean", seed))[0]
        average = kw.fit(table, "y", "x", **options).average()
        assert average.estimate[0] == pytest.approx(table["y"].mean(), rel=0.02)


def test_a_robust_fit_of_ratings_does_not_collapse():
    table, options, _, at = hard_cases.ratings(generator("ratings"), "huber")
    robust, plain = (kw.fit(table, "y", "x", nu=2.5, **given).value(at) for given in (options, {}))
    assert np.median(robust.std_error / plain.std_error) == pytest.approx(1, abs=0.25)


def test_a_fast_curve_under_heavy_tails_keeps_its_peak():
    fit, curve = kw.fit(draw("f1", 0, 1500, 9, "t3"), "y", "x"), CURVES["f1"]
    assert fit.argmax().contains(curve.peak)
    assert fit.argmax(method="wald").location["x"] == pytest.approx(curve.peak, abs=0.05)
