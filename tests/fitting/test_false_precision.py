"""Designs on which an interval could be narrow and wrong: it must hold, or the fit must warn."""

import numpy as np
import pytest
from samples import AT, sine

import kernwise as kw


def holds(answer, truth):
    return np.mean((answer.low <= truth) & (truth <= answer.high))


@pytest.mark.parametrize("options", [{}, {"loss": "welsch"}, {"cluster": "g"}])
def test_a_cycle_shorter_than_the_tuning_bins_is_found(options):
    days, at = np.arange(2400) / 12, np.linspace(3, 190, 83)
    noise = np.random.default_rng(0).normal(0, 0.3, 2400)
    table = {"x": days, "y": np.sin(2 * np.pi * days) + noise, "g": np.arange(2400) % 31}
    assert holds(kw.fit(table, "y", "x", **options).value(at), np.sin(2 * np.pi * at)) >= 0.88


@pytest.mark.parametrize("options", [{"loss": "welsch"}, {"loss": "huber"}, {"quantile": 0.5}])
@pytest.mark.parametrize("shift", [20, 1e4])
def test_a_rare_level_far_away_is_no_outlier(options, shift):
    for seed in range(6):
        table = sine(200, seed) | {"rare": np.arange(200) < 6}
        table["y"] += shift * table["rare"]
        found = kw.fit(table, "y", "x", linear="rare", **options).coefficients()
        assert found.estimate[0] == pytest.approx(shift, abs=0.4)


def test_a_level_that_one_cluster_carries_has_that_clusters_error():
    group = np.arange(200) // 10
    table = sine(200) | {"g": group, "treated": group == 0}
    table["y"] += np.random.default_rng(1).normal(0, 0.7, 20)[group]
    fit = kw.fit(table, "y", "x", linear="treated", cluster="g")
    assert fit.coefficients().std_error[0] == pytest.approx(fit.settings["cluster_sd"], rel=0.3)


def test_a_noisier_level_has_wider_intervals(tmp_path):
    hits = []
    for seed in range(60):
        table = sine(200, seed) | {"loud": np.arange(200) < 30}
        table["y"] += table["loud"] * np.random.default_rng([seed, 1]).normal(0, 0.8, 200)
        fit = kw.fit(table, "y", "x", linear="loud")
        hits.append(holds(fit.coefficients(), 0))
    assert np.mean(hits) >= 0.88
    fit.save(tmp_path / "m.kw")
    quiet, loud = kw.load(tmp_path / "m.kw").prediction({"x": 0.5, "loud": [False, True]}).std_error
    assert loud > 2.5 * quiet


def test_a_column_that_follows_the_curve_does_not_take_its_effect():
    hits, warned = [], []
    for seed in range(30):
        table = sine(200, seed, noise=1.0)
        table["z"] = np.sin(6 * table["x"]) + np.random.default_rng([seed, 1]).normal(0, 0.1, 200)
        fit = kw.fit(table, "y", "x", linear="z")
        hits.append(holds(fit.coefficients(), 0))
        warned.append("'z' follows the inputs" in str(fit.summary()))
    assert min(np.mean(hits), np.mean(warned)) >= 0.9


def test_a_column_that_goes_with_small_bags_does_not_take_their_effect():
    hits, bag = [], np.arange(80).repeat(20)
    for seed in range(10):
        rng = np.random.default_rng(seed)
        centre = rng.normal(size=80)
        table = {"bag": bag, "a": rng.normal(centre[bag])}
        table |= {"z": rng.normal(centre, 0.5)[bag], "y": rng.normal(centre, 0.2)[bag]}
        fit = kw.fit_bags(table, "y", "a", "bag", linear="z")
        with pytest.warns(kw.KernwiseWarning, match="'z' goes with the bags"):
            hits.append(holds(fit.coefficients(), 0))
    assert np.mean(hits) >= 0.8
    with pytest.warns(kw.KernwiseWarning, match="outside the data"):
        fit.value({"bag": 0, "a": rng.normal(10, 1, 50)})


def test_a_new_observation_varies_with_the_linear_columns_left_out():
    rng, table = np.random.default_rng(1), sine(200)
    table |= {"z": rng.normal(size=200), "w": np.ones(200)}
    table["y"] += 10 * table["z"]
    fit = kw.fit(table, "y", "x", linear="z", weights="w")
    assert fit.prediction(0.5).std_error[0] == pytest.approx(10 * table["z"].std(), rel=0.02)
    given = fit.prediction({"x": 0.5, "z": 0, "w": [1, 0.25]})
    np.testing.assert_allclose(given.std_error, [0.2, 0.4], rtol=0.15)


def test_an_extreme_quantile_stays_near_the_rows():
    for seed in range(12):
        with pytest.warns(kw.KernwiseWarning, match="Only about 2 rows lie beyond"):
            found = kw.fit(sine(200, seed), "y", "x", quantile=0.99).value(AT)
        np.testing.assert_allclose(found.estimate, np.sin(6 * AT) + 0.2 * 2.33, atol=0.3)


@pytest.mark.parametrize(
    ("x", "options", "ask", "said"),
    [
        (lambda u: u, {"loss": "huber", "loss_scale": 1e-3}, "value", "far below the noise"),
        (lambda u: u + (u > 0.3) * 0.6, {}, "value", "lies in a gap"),
        (lambda u: np.exp(8 * u - 1), {}, "slope", "crowd the low end.*warp='log'"),
    ],
)
def test_what_cannot_hold_draws_a_warning(x, options, ask, said):
    table = sine()
    with pytest.warns(kw.KernwiseWarning, match=said):
        getattr(kw.fit(table | {"x": x(table["x"])}, "y", "x", **options), ask)(0.6)


@pytest.mark.filterwarnings("error")
def test_a_plain_table_draws_none_of_these():
    table = sine(300) | {"z": np.random.default_rng(1).normal(size=300)}
    fit = kw.fit(table, "y", "x", linear="z", loss="welsch")
    answers = fit.coefficients(), fit.slope(AT), fit.average_slope(), fit.prediction(AT)
    assert all(np.isfinite(answer.low).all() for answer in answers)
    assert not fit.summary().notes


def test_a_duration_can_be_warped():
    table = sine()
    hours = (table["x"] * 3.6e9).astype("m8[us]")
    found = kw.fit(table | {"x": hours}, "y", "x", warp="sqrt").value(hours[:4])
    wanted = kw.fit(table, "y", "x", warp="sqrt").value(table["x"][:4])
    np.testing.assert_allclose(found.low, wanted.low, atol=1e-4)
