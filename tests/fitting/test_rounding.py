"""Rounding at a tiny ridge must not pass for evidence."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import kernwise as kw
from kernwise._fitting.likelihood import Restricted


def test_a_linear_term_that_is_lost_in_rounding_feigns_no_perfect_fit():
    criterion, ridges = Restricted(100, None, 0.0), np.ones(2)
    grams = np.array([[[size, 1e-7], [1e-7, 5.0]] for size in (1e-8, -1e-8)])
    sound, spoiled = criterion(ridges, np.zeros(2), grams)
    assert spoiled == pytest.approx(sound, abs=0.01)


def test_the_least_ridge_allows_for_the_cancellation_that_clusters_bring():
    hours = Path(kw.__file__).parent / "_cli/tables/hourly_weather.csv"
    options = {"cluster": "day", "length_scale": [30, 10], "noise": "constant", "tune": "reml"}
    fit = kw.fit(hours, "humidity", ["wind_mph", "visibility_miles"], **options)
    fitted, least = fit._model.posterior.mixture.typical.system, []
    for seed in range(8):  # each order of the rows rounds their sums anew
        order = np.random.default_rng(seed).permutation(len(fitted.solver.rows))
        solver = fitted.solver.on(fitted.solver.rows.take(order))
        system = solver.system(replace(fitted.kernel, nu=np.inf))
        least.append(np.linalg.eigvalsh(system.factor(system.least_ridge).gram).min())
    assert np.ptp(least) < 0.15 * np.mean(least)
