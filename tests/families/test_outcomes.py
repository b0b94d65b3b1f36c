"""Levels, zeros, limits, centiles, known errors and surveys, against their likelihoods."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import SHARED, needs_shared
from scipy import optimize, special, stats

import kernwise as kw

N = 800


def drawn(seed=0):
    rng = np.random.default_rng(seed)
    return rng, rng.random(N)


def most_likely(log_density, start):
    """The estimate and its standard errors, from a numerical Hessian."""
    best = optimize.minimize(lambda b: -log_density(b).sum(), start, method="Nelder-Mead").x
    best = optimize.minimize(lambda b: -log_density(b).sum(), best).x
    steps = 1e-4 * np.eye(len(best))
    hessian = [
        [
            sum(s * t * log_density(best + s * u + t * v).sum() for s in (1, -1) for t in (1, -1))
            for u in steps
        ]
        for v in steps
    ]
    return best, np.sqrt(np.diag(np.linalg.inv(-np.array(hessian) / 4e-8)))


def assert_slope(fit, estimate, error):
    found = fit.coefficients()[-1]
    assert_allclose(found.estimate, estimate, atol=0.15 * error)
    assert_allclose(found.std_error, error, rtol=0.1)


def test_ordered_levels_match_proportional_odds():
    rng, x = drawn()
    y = np.searchsorted([-0.5, 0.7, 1.8], rng.logistic(1.5 * x))

    def log_density(b):
        cuts = np.r_[-np.inf, b[1:], np.inf]
        return np.log(special.expit(cuts[y + 1] - b[0] * x) - special.expit(cuts[y] - b[0] * x))

    best, errors = most_likely(log_density, [1.5, -0.5, 0.7, 1.8])
    fit = kw.fit({"x": x, "y": y}, "y", [], linear="x", family="ordered")
    assert_slope(fit, best[0], errors[0])
    below = special.expit(best[1:] - best[0] * 0.3)
    assert_allclose(fit.value({"x": 0.3}).estimate, np.diff(below, prepend=0, append=1), atol=0.003)


def test_a_detection_limit_matches_tobit():
    rng, x = drawn()
    y = rng.normal(2 * x, 0.7).clip(0.8)

    def log_density(b):
        law = stats.norm(b[0] + b[1] * x, np.exp(b[2]))
        return np.where(y > 0.8, law.logpdf(y), law.logcdf(y))

    best, errors = most_likely(log_density, [0, 2, -0.3])
    fit = kw.fit({"x": x, "y": y}, "y", [], linear="x", censored={"below": 0.8})
    assert_slope(fit, best[1], errors[1])


def test_cells_beyond_a_limit_need_no_option(tmp_path):
    rng, x = drawn()
    y = rng.normal(2 + 2 * x, 0.7).round(3)
    cells = np.where(y <= 2, "<2", np.where(y >= 4.5, "> 4.5", y.astype(str)))
    pd.DataFrame({"x": x, "y": cells}).to_csv(path := tmp_path / "assay.csv", index=False)
    told = kw.fit({"x": x, "y": y}, "y", "x", censored={"below": 2, "above": 4.5})
    found = kw.fit(path, "y", "x").value([0.1, 0.9])
    assert_allclose(found.estimate, told.value([0.1, 0.9]).estimate, atol=0.005)


def test_a_hurdle_matches_its_two_likelihoods():
    rng, x = drawn()
    y = rng.poisson(np.exp(0.5 + x)) * (rng.random(N) < special.expit(1 - x))

    def log_density(b):
        zero, rate = special.expit(b[0] + b[1] * x), np.exp(b[2] + b[3] * x)
        rest = np.log1p(-zero) + stats.poisson.logpmf(y, rate) - np.log(-np.expm1(-rate))
        return np.where(y == 0, np.log(zero), rest)

    b, _ = most_likely(log_density, [-0.5, 0.5, 0.5, 1])
    fit = kw.fit({"x": x, "y": y}, "y", [], linear="x", family="poisson", zeros=True)
    zero, rate = special.expit(b[0] + b[1] * 0.2), np.exp(b[2] + b[3] * 0.2)
    found = [fit.value({"x": 0.2}, part=part).estimate[0] for part in ("zeros", "positive", None)]
    positive = rate / -np.expm1(-rate)
    assert_allclose(found, [zero, positive, (1 - zero) * positive], rtol=0.02)


def test_a_beta_hurdle_matches_its_likelihood():
    rng, x = drawn()
    mean, above = special.expit(2 * x - 3), rng.random(N) < 0.7
    y = rng.beta(12 * mean, 12 * (1 - mean)) * above

    def log_density(b):
        mean, precision = special.expit(b[0] + b[1] * x[above]), np.exp(b[2])
        return stats.beta.logpdf(y[above], precision * mean, precision * (1 - mean))

    best, errors = most_likely(log_density, [-3, 2, 2.5])
    fit = kw.fit({"x": x, "y": y}, "y", [], linear="x", family="beta", zeros=True)
    found = fit.coefficients()[0]
    assert_allclose(found.estimate, best[1], atol=0.15 * errors[1])
    assert_allclose(found.std_error, errors[1], rtol=0.1)


def test_known_errors_match_weighted_least_squares():
    rng, x = drawn()
    errors = rng.uniform(0.1, 1, N)
    y = rng.normal(x, errors)
    (slope, _), covariance = np.polyfit(x, y, 1, w=1 / errors, cov="unscaled")
    fit = kw.fit({"x": x, "y": y, "se": errors}, "y", [], linear="x", std_error="se")
    assert_slope(fit, slope, covariance[0, 0] ** 0.5)


def test_a_surveys_mean_matches_its_linearised_error():
    rng, x = drawn()
    unit = np.arange(N) // 10
    rows = pd.DataFrame({"x": x, "unit": unit, "stratum": unit % 4, "w": 1.0 + unit % 4})
    rows["y"] = rng.normal(3 * x + rows.stratum + rng.normal(0, 0.3, 80)[unit], 0.5)
    mean = np.average(rows.y, weights=rows.w)
    totals = (rows.w * (rows.y - mean) / rows.w.sum()).groupby([rows.stratum, rows.unit]).sum()
    error = (20 * totals.groupby("stratum").var()).sum() ** 0.5
    found = kw.fit(rows, "y", "x", sampling_weights="w", strata="stratum", cluster="unit").average()
    assert_allclose(found.estimate, mean, atol=0.1 * error)
    assert_allclose(found.std_error, error, rtol=0.1)


def classes(rng, x):
    chances = special.softmax([0 * x, 2 * np.sin(4 * x), x - 0.7], axis=0).T
    return (chances.cumsum(axis=1) < rng.random((len(x), 1))).sum(axis=1)


def test_relabelling_the_classes_changes_no_chance():
    rng, x = drawn()
    codes, found = classes(rng, x), []
    for labels in (np.array(["a", "b", "c"]), np.array(["z", "k", "m"])):
        fit = kw.fit({"x": x, "y": labels[codes]}, "y", "x")
        found.append(fit.value({"x": 0.3, "y": list(labels)}))
    assert_allclose(found[0].estimate.sum(), 1)
    assert_allclose(found[0].estimate, found[1].estimate, rtol=1e-6)
    assert_allclose(found[0].low, found[1].low, rtol=1e-6)


def test_a_rare_class_gets_a_wide_interval():
    rng, x = drawn()
    y = np.where(np.arange(N) == 5, "rare", np.where(rng.random(N) < x, "a", "b"))
    found = kw.fit({"x": x, "y": y}, "y", "x").value({"x": 0.5, "y": "rare"})
    assert 0 <= found.low[0] < 1 / N < found.high[0]
    assert found.high[0] > 10 * found.low[0]


def test_the_classifier_takes_three_classes():
    rng, x = drawn()
    model = kw.KernelClassifier().fit(x[:, None], classes(rng, x) + 7)
    truth = special.softmax([0, 2 * np.sin(1.6), -0.3])
    assert_allclose(model.predict_proba([[0.4]])[0], truth, atol=0.07)
    assert model.predict([[0.4]]) == [8]


OUTCOMES = {
    "ordered": (lambda r, x: np.searchsorted([0, 1], r.logistic(2 * x)), {"family": "ordered"}),
    "classes": (lambda r, x: np.array(list("abc"))[classes(r, x)], {}),
    "tweedie": (lambda r, x: r.gamma(r.poisson(1 + x), 1 + x), {"family": "tweedie"}),
    "hurdle": (
        lambda r, x: r.beta(2 + 3 * x, 4) * (r.random(N) < 0.7),
        {"family": "beta", "zeros": True},
    ),
    "limit": (lambda r, x: r.gamma(4, 1 + x), {"family": "gamma", "censored": {"below": 3}}),
    "box-cox": (lambda r, x: r.lognormal(x, 0.3), {"family": "box-cox"}),
    "spread": (lambda r, x: r.gamma(8 - 6 * x), {"family": "gamma", "spread": True}),
}


@pytest.mark.parametrize("name", OUTCOMES)
def test_each_outcome_is_streamed_and_saved(name, tmp_path):
    (rng, x), (draw, options) = drawn(), OUTCOMES[name]
    rows = pd.DataFrame({"x": x, "y": draw(rng, x)})
    fit = kw.fit(rows, "y", "x", **options)
    expected = fit.value([0.2, 0.8])
    fit.save(tmp_path / "model.kw")
    assert_allclose(kw.load(tmp_path / "model.kw").value([0.2, 0.8]).high, expected.high)
    (folder := tmp_path / "parts").mkdir()
    for k in range(2):
        rows[k::2].to_parquet(folder / f"{k}.parquet")
    streamed = kw.fit(folder, "y", "x", **options).value([0.2, 0.8])
    assert np.all(abs(streamed.estimate - expected.estimate) < 0.3 * expected.std_error)


@pytest.mark.parametrize("name", OUTCOMES)
def test_repeats_within_clusters_add_nothing(name):
    (rng, x), (draw, options) = drawn(), OUTCOMES[name]
    rows = pd.DataFrame({"x": x, "y": draw(rng, x), "unit": np.arange(N)})
    once = kw.fit(rows, "y", [], linear="x", **options).value({"x": 0.3})
    thrice = pd.concat([rows.assign(x=x + 1e-6 * k) for k in range(3)])
    found = kw.fit(thrice, "y", [], linear="x", cluster="unit", **options).value({"x": 0.3})
    assert_allclose(found.std_error, once.std_error, rtol=0.25)


@pytest.mark.parametrize("name", ["box-cox", "spread"])
def test_centiles_hold_their_share_and_invert_the_cdf(name):
    (rng, x), (draw, options) = drawn(), OUTCOMES[name]
    fit = kw.fit({"x": x, "y": draw(rng, x)}, "y", "x", **options)
    at = np.array([0.2, 0.8])
    centile = fit.quantile(0.9, at)
    truth = (
        stats.gamma.ppf(0.9, 8 - 6 * at)
        if name == "spread"
        else stats.lognorm.ppf(0.9, 0.3, 0, np.exp(at))
    )
    assert np.all(abs(centile.estimate - truth) < 3 * centile.std_error)
    assert_allclose(fit.cdf({"x": at, "y": centile.estimate}).estimate, 0.9, atol=0.003)


@pytest.mark.parametrize(
    ("y", "options", "words"),
    [
        (["low", "mid", "top"], {"family": "ordered", "levels": ["low", "mid"]}, "top"),
        (["low", "mid", "top"], {"family": "ordered"}, "levels"),
        ([1.0, 2.0, 3.5], {"censored": {"below": 9}}, "censored|beyond"),
        ([1.0, 2.0, 0.0], {"zeros": True}, "family='poisson'"),
        ([1.0, -2.0, 0.0], {"family": "tweedie"}, "zero or more"),
        ([1.0, 2.0, 3.0], {"family": "poisson", "censored": {"above": 3}}, "ordered"),
    ],
)
def test_refusals_name_the_cause(y, options, words):
    with pytest.raises(kw.KernwiseError, match=words):
        kw.fit({"x": np.arange(60), "y": np.tile(y, 20)}, "y", "x", **options)


@needs_shared
@pytest.mark.filterwarnings("ignore::kernwise.KernwiseWarning")
@pytest.mark.parametrize(
    "name", ["retirement", "gammopathy", "poverty", "votes", "articles", "rain", "vaccine"]
)
def test_real_tables_agree_with_r(name):
    case = json.loads((SHARED / "outcomes" / "reference.json").read_text())[name]
    fit = eval(case["fit"], {"kw": kw, "table": pd.read_csv(SHARED / "outcomes" / f"{name}.csv")})
    for question, answer in case["answers"].items():
        found = eval(question, {"fit": fit})
        assert np.all(abs(found.estimate - answer["estimate"]) < 2 * np.array(answer["std_error"]))
        ratio = found.std_error / answer["std_error"]
        assert np.all((ratio > 0.6) & (ratio < 2.2))


def test_too_many_zeros_fail_their_check():
    rng, x = drawn()
    counts = rng.poisson(np.exp(1 + x))
    for share, expected in ((0.0, []), (0.2, [False])):
        rows = {"x": x, "y": counts * (rng.random(N) >= share)}
        checks = kw.fit(rows, "y", "x", family="poisson").check()
        assert checks["passed"][checks["check"] == "zeros"].tolist() == expected


def test_a_cdf_from_residuals_has_the_error_of_their_shares():
    x = (rng := np.random.default_rng(0)).random(1000)
    fit = kw.fit({"x": x, "y": x + rng.exponential(size=1000) - 5}, "y", "x", noise="constant")
    chances = np.linspace(0.3, 0.9, 25)
    found = fit.cdf({"x": 0.5, "y": -4.5 - np.log1p(-chances)})
    moved = (1 - chances) * fit.value(0.5).std_error  # the density times the mean's error
    wanted = np.sqrt(moved**2 + chances * (1 - chances) / 1000)
    assert found.std_error == pytest.approx(wanted, rel=0.3)


def test_a_label_far_in_a_tail_is_surely_there():
    x = (rng := np.random.default_rng(0)).random(40)
    fit = kw.fit({"x": x, "y": rng.normal(x)}, "y", "x", noise="constant")
    low, high = fit.cdf({"x": 0.5, "y": -5}), fit.cdf({"x": 0.5, "y": 6})
    assert low.high < 1e-3 and high.low > 1 - 1e-3
