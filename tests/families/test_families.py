"""Families, against a penalised-likelihood oracle and as a user meets them."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from scipy.special import expit
from sklearn.gaussian_process.kernels import Matern

import kernwise as kw
from kernwise._cli.main import main
from kernwise._families.binomial import BetaBinomial
from kernwise._families.links import LINKS


def rows(n=200, seed=0):
    rng = np.random.default_rng(seed)
    t = pd.DataFrame({"x": rng.uniform(0, 1, n), "z": rng.normal(size=n)})
    t["size"], t["arm"] = rng.integers(1, 9, n), rng.choice(["a", "b"], n)
    eta = np.sin(5 * t.x) + 0.4 * t.z
    return t.assign(
        binomial=1 * (rng.random(n) < expit(eta)),
        successes=rng.binomial(t["size"], expit(eta)),
        poisson=rng.poisson(np.exp(eta) * t["size"]),
        gamma=rng.gamma(4, np.exp(eta) / 4),
        beta=rng.beta(12 * expit(eta), 12 * expit(-eta)),
    ).assign(**{"negative-binomial": rng.negative_binomial(3, 3 / (3 + np.exp(1 + eta)))})


# The log density at unit dispersion, of y given the predictor and the fit's dispersion.
DENSITIES = {
    ("binomial", "logit"): lambda y, f, _: stats.bernoulli.logpmf(y, expit(f)),
    ("binomial", "probit"): lambda y, f, _: stats.bernoulli.logpmf(y, stats.norm.cdf(f)),
    ("binomial", "cloglog"): lambda y, f, _: stats.bernoulli.logpmf(y, 1 - np.exp(-np.exp(f))),
    ("poisson", "log"): lambda y, f, _: stats.poisson.logpmf(y, np.exp(f)),
    ("negative-binomial", "log"): lambda y, f, k: stats.nbinom.logpmf(y, k, k / (k + np.exp(f))),
    ("gamma", "log"): lambda y, f, _: stats.expon.logpdf(y, scale=np.exp(f)),
    ("beta", "logit"): lambda y, f, k: stats.beta.logpdf(y, k * expit(f), k * expit(-f)) / k,
}


@pytest.mark.parametrize(("family", "link"), DENSITIES)
def test_a_given_kernel_maximises_the_penalised_likelihood(family, link):
    t = rows(60)
    fit = kw.fit(t, family, "x", family=family, link=link, penalty=0.003, length_scale=0.3)
    kernel, y = Matern(0.3, nu=2.5)(t[["x"]]), t[family].to_numpy()

    def stationarity(point):
        """Of deviance / n + penalty |f|^2, with f = K alpha plus a constant."""
        f = kernel @ point[1:] + point[0]
        above, below = (
            DENSITIES[family, link](y, f + h, fit.settings["dispersion"]) for h in (1e-5, -1e-5)
        )
        score = (above - below) / 2e-5
        return np.append(score.sum(), score - 60 * 0.003 * point[1:])

    found = np.append(np.log(y.mean()) if link == "log" else 0.0, np.zeros(60))
    for step in [0.5] * 6 + [1.0] * 8:  # Newton's method
        slopes = optimize.approx_fprime(found, stationarity, 1e-4)
        found -= step * np.linalg.solve(slopes, stationarity(found))
    assert np.abs(stationarity(found)).max() < 1e-7
    assert fit.value(t.x, scale="link").estimate == pytest.approx(
        kernel @ found[1:] + found[0], abs=1e-6
    )


@pytest.mark.parametrize("name", LINKS)
def test_each_links_derivatives(name):
    link, at = LINKS[name], np.linspace(-2, 2, 7)
    assert link.of(link.mean(at)) == pytest.approx(at)
    for order in range(3):
        slope = (link.mean(at + 1e-5, order) - link.mean(at - 1e-5, order)) / 2e-5
        assert link.mean(at, order + 1) == pytest.approx(slope, abs=1e-7)


@pytest.mark.parametrize(
    ("options", "gap"), [({"penalty": 1e-3, "length_scale": 0.3}, 1e-6), ({}, 0.02)]
)
def test_grouped_trials_agree_with_one_trial_a_row(options, gap):
    t = rows(40)
    single = t.loc[t.index.repeat(t["size"])]
    single = single.assign(y=single.groupby(level=0).cumcount() < single.successes)
    grouped = kw.fit(t, "successes", "x", trials="size", noise=1, **options).value([0.2, 0.7])
    alone = kw.fit(single, "y", "x", family="binomial", **options).value([0.2, 0.7])
    assert grouped.high == pytest.approx(alone.high, abs=gap)
    assert grouped.estimate == pytest.approx(alone.estimate, abs=gap)


@pytest.fixture(
    scope="module", params=["x", [kw.smooth("x", by="arm"), "z"]], ids=["kernel", "sum"]
)
def counts(request):
    linear = "z" if request.param == "x" else ()
    return kw.fit(rows(), "poisson", request.param, linear=linear, exposure="size")


def test_averages_are_taken_on_the_scale_asked_for(counts):
    t = rows().drop(columns="size")
    each, short = counts.value(t.assign(x=0.3)), counts.value({"x": 0.3})
    shares = rows()["size"].to_numpy() / rows()["size"].sum()
    whole = each.combine(shares)
    assert short.estimate == pytest.approx(whole.estimate)
    assert short.std_error == pytest.approx(whole.std_error, rel=1e-5)
    assert short.estimate > 1.03 * np.exp(counts.value({"x": 0.3}, scale="link").estimate)
    assert counts.average().estimate == pytest.approx(counts.value(t).estimate @ shares)
    nodes = counts.value({"x": (np.arange(100) + 0.5) / 200}).estimate
    assert counts.integral({"x": (0, 0.5)}).estimate == pytest.approx(nodes.mean() / 2, rel=1e-4)


def test_a_long_tables_rows_are_merged_without_moving_an_average():
    t = rows(20_000)[["x", "z", "arm", "poisson"]]
    fit = kw.fit(t, "poisson", [kw.smooth("x", by="arm"), "z"], family="poisson", tune="reml")
    short, whole = fit.value({"x": 0.3}), fit.average(t.assign(x=0.3))
    assert short.estimate == pytest.approx(whole.estimate, rel=1e-6)
    assert short.std_error == pytest.approx(whole.std_error, rel=1e-5)
    assert all(len(each.shares) < 5000 for each in fit._answerer.on("response")._omitted.values())


def test_slopes_follow_the_chain_rule(counts):
    near = counts.value({"x": 0.4 + np.array([-1e-3, 0, 1e-3])})
    for order, weights in {1: [-500, 0, 500], 2: [1e6, -2e6, 1e6]}.items():
        own, differenced = counts.derivative({"x": 0.4}, {"x": order}), near.combine(weights)
        assert own.estimate == pytest.approx(differenced.estimate, rel=0.01)
        assert own.std_error == pytest.approx(differenced.std_error, rel=0.02)
    top = counts.argmax(along="x")
    assert top.contains({"x": np.pi / 10})
    assert top.value.estimate == pytest.approx(counts.value(top.location).estimate)


def test_counts_scale_with_the_exposure_and_are_whole(counts, tmp_path):
    at = {"x": 0.3, "z": 0.0, "arm": "a", "size": [1, 1000]}
    values, new = counts.value(at), counts.prediction(at)
    assert values.high[1] == pytest.approx(1000 * values.high[0])
    assert np.diff(counts.value(at, scale="link").estimate) == pytest.approx(np.log(1000))
    assert [new.low[0], new.high[0]] == pytest.approx(
        stats.poisson.interval(0.95, values.estimate[0]), abs=1
    )
    assert not (new.low % 1).any() and new.low[1] < values.low[1] and new.high[1] > values.high[1]
    assert new[1].interval(0.5).high < new.high[1]
    counts.save(tmp_path / "counts.kw")
    again = kw.load(tmp_path / "counts.kw")
    assert again.prediction(at).to_dict() == new.to_dict() and again.settings == counts.settings


def test_an_offset_is_an_exposure_on_the_link_scale():
    t = rows().assign(logged=lambda t: np.log(t["size"]))
    one, other = (
        kw.fit(
            t, "poisson", "x", family="poisson", noise=1, penalty=1e-3, length_scale=0.3, **options
        )
        for options in ({"exposure": "size"}, {"offset": "logged"})
    )
    assert one.value(t).high == pytest.approx(other.value(t).high)
    shifted = kw.fit(t.assign(y=t.gamma + t.z), "y", "x", offset="z")
    plain = kw.fit(t, "gamma", "x").value([0.5])
    assert shifted.value({"x": 0.5, "z": 2}).high == pytest.approx(plain.high + 2)


@pytest.mark.parametrize("link", ["logit", "log", "identity"])
@pytest.mark.filterwarnings("error:The fit did not converge")
def test_no_chance_leaves_its_range(link):
    rng = np.random.default_rng(0)
    x = rng.uniform(size=300)
    fit = kw.fit({"x": x, "y": rng.random(300) < x**3}, "y", "x", family="binomial", link=link)
    band = fit.value(np.linspace(-1, 2, 50)).interval(simultaneous=True)
    for answers in (band, fit.average((0, 0.1)), 1 - band, fit.prediction([0.01, 0.99])):
        assert (answers.low >= 0).all() and (answers.high <= 1).all()


def test_a_monotone_count_never_falls():
    t = rows().assign(y=lambda t: np.random.default_rng(1).poisson(1 + 9 * (t.x > 0.5)))
    fit = kw.fit(t, "y", kw.smooth("x", shape="increasing"), family="poisson")
    assert np.diff(fit.value(np.linspace(-1, 2, 2000)).estimate).min() > -1e-9


def test_labels_in_any_case_are_a_binomial_y(tmp_path, capsys):
    t = rows().assign(said=lambda t: np.where(t.binomial, np.where(t.z > 1, "YES", "Yes"), "No"))
    t.to_csv(tmp_path / "said.csv", index=False)
    words, numbers = kw.fit(tmp_path / "said.csv", "said", "x"), kw.fit(t, "binomial", "x", event=0)
    assert (words.settings["family"], words.settings["event"]) == ("binomial", "Yes")
    assert words.value(0.3).low == pytest.approx(1 - numbers.value(0.3).high)
    model = str(tmp_path / "said.kw")
    main(
        [
            "fit",
            str(tmp_path / "said.csv"),
            "--y",
            "said",
            "--x",
            "x",
            "--link",
            "probit",
            "--save",
            model,
        ]
    )
    main(["ask", model, "value", "--at", "0.3", "--scale", "link"])
    assert "probit of chance of said = Yes" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("y", "family"), [("binomial", "binomial"), ("negative-binomial", "poisson")]
)
def test_least_squares_on_a_count_names_the_family(y, family):
    with pytest.warns(kw.KernwiseWarning, match=f"Use family='{family}'"):
        assert kw.fit(rows(), y, "x", tune="reml").settings["family"] == "gaussian"


def test_overdispersion_widens_unless_it_is_forbidden():
    with pytest.warns(kw.KernwiseWarning, match="overdispersed"):
        wide = kw.fit(rows(), "negative-binomial", "x", family="poisson")
    narrow = kw.fit(rows(), "negative-binomial", "x", family="poisson", noise=1)
    assert narrow.settings["dispersion"] == 1 < 2 < wide.settings["dispersion"]
    assert wide.average().std_error > 1.4 * narrow.average().std_error


@pytest.mark.parametrize("kind", ["level", "step", "zeros"])
def test_separation_is_finite_and_named(kind):
    t = rows()
    y = {
        "level": t.binomial | (t.arm == "a"),
        "step": t.x > 0.5,
        "zeros": t.poisson * (t.arm == "a"),
    }
    with pytest.warns(kw.KernwiseWarning, match="separation"):
        family = "poisson" if kind == "zeros" else "binomial"
        fit = kw.fit(t.assign(y=y[kind]), "y", "x", linear="arm", family=family)
    shift = fit.coefficients()
    assert np.abs([shift.low, shift.high]).max() < 20
    assert shift.high < -1 or (
        kind == "step" and fit.value([0.2, 0.8]).estimate.round(1).tolist() == [0, 1]
    )


@pytest.mark.parametrize(
    ("cell", "options", "message"),
    [
        (-1, {"y": "poisson", "family": "poisson"}, "holds -1 at row 3.*negative"),
        (1.2, {"y": "beta", "family": "beta"}, "holds 1.2 at row 3.*below 1"),
        (0, {"y": "gamma", "family": "gamma"}, "holds 0 at row 3.*above zero"),
        (99, {"y": "successes", "trials": "size"}, "row 3.*more successes"),
        (2, {"y": "binomial", "family": "binomial"}, "row 3.*more than two levels"),
        ("c", {"y": "arm", "family": "binomial"}, "3 levels"),
        (0, {"y": "poisson", "exposure": "z0"}, "holds 0 at row 0.*exposure"),
        (0, {"y": "z0", "family": "poisson"}, "all zeros"),
        (0, {"y": "z0", "family": "binomial"}, "all zeros"),
        ("a", {"y": "arm", "loss": "huber"}, "robust loss"),
        (1, {"y": "gamma", "family": "gamma", "quantile": 0.5}, "quantile"),
        (1, {"y": "poisson", "family": "poisson", "link": "logit"}, "does not suit"),
        ("a", {"y": "arm", "event": "c"}, "no level"),
    ],
)
def test_an_outcome_that_the_family_cannot_have_is_refused(cell, options, message):
    t = rows(30).assign(z0=0)
    t.loc[3, options["y"]] = cell
    with pytest.raises(kw.KernwiseError, match=message):
        kw.fit(t, x="x", **options)


def test_the_plot_shows_binned_proportions():
    ax = kw.fit(rows(), "binomial", "x", family="binomial").plot()
    assert "binned proportions" in [text.get_text() for text in ax.get_legend().get_texts()]
    assert len(np.unique(ax.collections[0].get_offsets()[:, 1])) > 4


def test_a_streamed_table_gives_the_same_fit():
    import dask.dataframe

    t, options = rows(600), {"exposure": "size", "linear": "z", "solver": "grid", "tune": "reml"}
    streamed = kw.fit(dask.dataframe.from_pandas(t, 2), "poisson", "x", **options)
    assert streamed.average().high == pytest.approx(
        kw.fit(t, "poisson", "x", **options).average().high
    )


def test_bags_with_a_family(tmp_path):
    rng = np.random.default_rng(0)
    spread = rng.uniform(1, 3, 60)
    votes = rng.binomial(50, expit(3 * (spread - 2)))
    long = {
        "bag": np.arange(1800) // 30,
        "x": rng.normal(0, spread.repeat(30)),
        "n": 50 + 0 * votes.repeat(30),
    }
    fit = kw.fit_bags(long | {"y": votes.repeat(30)}, "y", "x", "bag", trials="n")
    new = {"bag": np.arange(600) // 300, "x": rng.normal(0, np.repeat([1.0, 3.0], 300))}
    chances = fit.value(new)
    assert 0 < chances.low[0] < chances.high[0] < 0.5 < chances.low[1] < chances.high[1] < 1
    assert fit.prediction(new | {"n": 50}).high[1] in range(40, 51)
    fit.report(tmp_path / "bags.html")
    assert "binomial, with the logit link" in (tmp_path / "bags.html").read_text("utf-8")


@pytest.mark.parametrize(("trials", "gap"), [(12, 1e-9), (300, 0.005)])
def test_overdispersed_trials_are_beta_binomial(trials, gap):
    y = np.arange(-1.0, trials + 1)
    found = BetaBinomial(20.0).cdf(y, np.full(len(y), 0.3), float(trials))
    assert found == pytest.approx(stats.betabinom.cdf(y, trials, 6, 14), abs=gap)


@pytest.mark.parametrize("seed", [4, 5, 7])
def test_serial_noise_is_not_found_in_independent_counts_at_uneven_times(seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 10, 150)
    table = {"x": x, "y": rng.poisson(3 * np.exp(np.sin(x / 2)))}
    serial, plain = (
        kw.fit(table, "y", "x", family="poisson", noise=n).value(3) for n in ("ar1", 1)
    )
    assert abs(serial.estimate - plain.estimate) < plain.std_error
    assert serial.std_error < 1.6 * plain.std_error


def test_separated_rows_get_no_advice_about_their_noise():
    x = np.random.default_rng(0).uniform(0, 10, 240)
    fit = kw.fit({"x": x, "y": np.where(x > 5, "yes", "no")}, "y", "x")
    assert not any("ar1" in text for text in (*fit._model.notes, *fit.check()["finding"]))


def test_a_draft_on_a_sample_gives_the_same_fit():
    """From 60,000 rows, a sample is fitted first. It misses the ripple by many standard errors."""
    rng = np.random.default_rng(0)
    a, b = rng.random((2, 60_000))
    table = {"a": a, "b": b, "y": rng.poisson(np.exp(2 + np.sin(6 * a) + 0.03 * np.sin(20 * b)))}
    at = dict.fromkeys("ab", np.linspace(0.05, 0.95, 19))
    drafted, whole = (
        kw.fit(rows, "y", ["a", "b"], additive=True, family="poisson", noise=1).value(at)
        for rows in (table, {name: column[1:] for name, column in table.items()})
    )
    assert (abs(drafted.estimate - whole.estimate) < 0.2 * whole.std_error).all()
