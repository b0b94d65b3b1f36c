"""Dependent noise that is fitted as signal draws a warning on every kind of model."""

import warnings

import numpy as np
import pytest
from quiet import KINDS, series

import kernwise as kw


def fitted(table, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fit = kw.fit(table, "y", **options)
    return fit, " ".join(str(own.message) for own in caught)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("rows", [1, 2])
def test_serial_noise_is_noticed_at_tied_times_too(kind, rows):
    table, _ = series(np.random.default_rng(0), 100, rows, 0.9, 0.7)
    fit, said = fitted(table, **KINDS[kind])
    assert "serially correlated along 'time'" in said
    assert "noise='ar1'" in said
    if rows == 2:
        checks = fit.check()
        assert not checks["passed"][checks["check"] == "serial"].item()


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ({"x": [kw.smooth("time", "z")], "random": "site"}, "noise='ar1', which runs"),
        ({"x": "time", "spread": True}, "noise='ar1' in place of spread."),
    ],
)
def test_it_is_noticed_in_a_sums_surface_and_beside_a_spread(options, remedy):
    table, _ = series(np.random.default_rng(0), 150, 1, 0.9, 0.7)
    assert remedy in fitted(table | {"site": np.arange(150) % 6}, **options)[1]


def test_the_input_is_named_in_a_sum_of_counts_and_the_remedy_mends_it():
    rng = np.random.default_rng(0)
    table, f = series(rng, 120, 1, 1.0, 0.7)
    table["y"] = rng.poisson(30 * np.exp(table["y"]))
    options = {"additive": True, "family": "poisson"}
    assert "serially correlated along 'time'" in fitted(table, x=["z", "time"], **options)[1]
    mended, said = fitted(table, x=["time", "z"], noise="ar1", **options)
    assert "serially" not in said
    values, truth = mended.value(table), 30 * np.exp(f + 0.5**2 / 2)
    assert np.mean((values.low < truth) & (truth < values.high)) > 0.9


def test_rows_that_share_one_input_and_their_noise_are_noticed():
    table, _ = series(np.random.default_rng(0), 60, 4, 0.6, 0.0)
    assert "cluster='time'" in fitted(table, **KINDS["a sum"])[1]
    assert not fitted(table, cluster="time", **KINDS["a sum"])[1]


@pytest.mark.parametrize("rows", [1, 4])
def test_a_short_series_of_independent_noise_is_not_suspected(rows):
    tables = (series(np.random.default_rng(seed), 30, rows, 0.0, 0.0)[0] for seed in range(10))
    assert not any("serially" in fitted(table, x="time")[1] for table in tables)
