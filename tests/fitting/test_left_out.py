"""What a plain model leaves out: wild rows, steps, groups, few rows, atoms and skew.

Each is one table with a known answer. Their coverage is in ``studies/right_answers.py``.
"""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, optimize, special, stats

import kernwise as kw
from kernwise._families.binomial import BetaBinomial
from kernwise._fitting.dependence_search import among_ties
from kernwise._io.rows import Block
from kernwise._solvers.dependence import Dependence


@pytest.fixture
def rng():
    return np.random.default_rng(8)


def size(fit):
    return fit.settings["effective_dimension"]


def near(answers, truth, errors=3):
    return (np.abs(answers.estimate - truth) <= errors * answers.std_error).all()


def reloaded(fit, folder):
    fit.save(folder / "model.kw")
    return kw.load(folder / "model.kw")


def test_grouped_trials_answer_as_their_single_rows_do(rng):
    x, arm = np.linspace(0, 1, 24), np.resize(["a", "b"], 24)
    tried = np.where((x < 0.3) & (arm == "a"), 60, 4)
    won = rng.binomial(tried, special.expit(4 * x - 2 + (arm == "b")))
    options = {"x": [kw.smooth("x", by="arm")], "family": "binomial", "noise": 1, "penalty": 1e-3}
    options["length_scale"] = 0.5
    grouped = kw.fit({"x": x, "arm": arm, "y": won, "n": tried}, "y", trials="n", **options)
    each = np.concatenate([np.arange(n) < k for k, n in zip(won, tried, strict=True)])
    single = kw.fit({"x": x.repeat(tried), "arm": arm.repeat(tried), "y": each}, "y", **options)
    assert grouped.average().estimate == pytest.approx(won.sum() / tried.sum(), rel=1e-3)
    for ask in (
        lambda fit: fit.average_slope("x"),
        lambda fit: fit.value({"arm": "b"}, scale="link"),
        lambda fit: fit.value({"x": 0.5}),
        lambda fit: fit.term("x", 0.5),
    ):
        assert ask(grouped).estimate == pytest.approx(ask(single).estimate, rel=0.01)


@pytest.mark.parametrize("unit", [1, 0.37])
def test_sample_weights_count_in_averages_and_are_no_evidence(rng, unit):
    x = rng.random((300, 1))
    y, weights = np.sin(4 * x[:, 0]) + rng.normal(0, 0.5, 300), unit * np.where(x[:, 0] > 0.5, 6, 1)
    fit = kw.KernelRegressor().fit(x, y, sample_weight=weights).result_
    assert fit.average().estimate == pytest.approx(np.average(y, weights=weights), abs=0.005)
    error = 0.5 * np.linalg.norm(weights) / weights.sum()
    assert fit.average().std_error == pytest.approx(error, rel=0.1)
    assert size(kw.KernelClassifier().fit(x, y > 0.3, sample_weight=weights).result_) < 8


def test_copies_among_real_ties_are_found_and_real_ties_are_kept(rng):
    dose = np.arange(30).repeat(6)
    rows = pd.DataFrame({"dose": dose, "dead": rng.random(180) < special.expit(dose / 8 - 2)})
    once = kw.fit(rows, "dead", "dose", family="binomial")
    assert "copies" not in str(once.summary())
    often = kw.fit(pd.concat([rows] * 5), "dead", "dose", family="binomial")
    assert often.value(9).std_error == pytest.approx(once.value(9).std_error, rel=1e-6)


@pytest.mark.parametrize("options", [{"link": "log"}, {"family": "gamma"}])
def test_a_few_vast_costs_do_not_bend_the_curve(rng, options):
    x = rng.random(1500)
    fit = kw.fit(
        {"x": x, "y": np.exp(3 + x) * rng.lognormal(-1.28, 1.6, 1500)}, "y", "x", **options
    )
    assert size(fit) < 7
    assert near(fit.value([0.2, 0.8]), np.exp([3.2, 3.8]))


@pytest.mark.parametrize("cluster", [None, "id"])
def test_deaths_over_short_spans_are_neither_overdispersed_nor_followed(rng, cluster):
    x = rng.random(4000)
    time = rng.exponential(25 / np.exp(x))
    rows = {"x": x, "spent": time.clip(max=1), "y": 1 * (time < 1), "id": np.arange(4000) // 8}
    fit = kw.fit(rows, "y", "x", exposure="spent", cluster=cluster)
    assert size(fit) < 6
    assert fit.settings["dispersion"] == 1


def test_shares_do_not_depend_on_how_their_ends_were_nudged(rng):
    x = rng.random(200)
    y = rng.beta(5 * special.expit(3 * x - 2.5), 5 * special.expit(2.5 - 3 * x)).round(1)
    first, second = (
        kw.fit({"x": x, "y": y.clip(nudge, 1 - nudge)}, "y", "x", family="beta").value([0.1, 0.9])
        for nudge in (1e-4, 1e-10)
    )
    assert near(first, second.estimate, 0.05)


def test_a_precision_has_no_cap(rng):
    x = rng.random(100)
    y = special.expit(x) + rng.normal(0, 1e-5, 100)
    assert kw.fit({"x": x, "y": y}, "y", "x", family="beta").value(0.5).std_error < 5e-6


@pytest.mark.parametrize("trials", [1, 7, 60, 5000])
def test_the_beta_binomial_agrees_with_scipy(trials):
    y = np.unique(np.linspace(-1, trials, 25).round())
    for mean, precision in itertools.product([0.002, 0.4, 0.97], [0.02, 3, 1e5]):
        wanted = stats.betabinom.cdf(y, trials, precision * mean, precision * (1 - mean))
        assert BetaBinomial(precision).cdf(y, np.array(mean), trials) == pytest.approx(
            wanted, abs=1e-7
        )


@pytest.mark.parametrize("x", ["x", [kw.smooth("x"), kw.smooth("z")]])
def test_a_step_is_found_and_counts_in_every_question(rng, x, tmp_path):
    rows = dict(zip("xz", rng.random((2, 400)), strict=True))
    rows["y"] = np.sin(3 * rows["x"]) + 2 * (rows["x"] > 0.6) + rng.normal(0, 0.2, 400)
    fit, at = reloaded(kw.fit(rows, "y", x), tmp_path), np.array([0.585, 0.615])
    assert near(fit.value({"x": at}), np.sin(3 * at) + 2 * (at > 0.6))
    assert fit.value({"x": at}).std_error.max() < 0.06
    rise = fit.difference({"x": (0.9, 0.1)}).estimate
    assert fit.average_slope("x", {"x": (0.1, 0.9)}).estimate == pytest.approx(rise / 0.8, rel=1e-3)
    assert fit.crossing(2.0, along="x").location["x"] == pytest.approx(0.6, abs=0.01)


def test_a_ripple_on_a_loud_curve_is_kept(rng):
    x, at = rng.random(1500), np.linspace(0.05, 0.95, 91)
    y = 20 * np.sin(2 * np.pi * x) + 0.35 * np.cos(70 * x) + rng.normal(size=1500)
    ripple = kw.fit({"x": x, "y": y}, "y", "x").value(at).estimate - 20 * np.sin(2 * np.pi * at)
    assert np.corrcoef(ripple, np.cos(70 * at))[0, 1] > 0.75


def test_one_level_may_depart_alone(rng):
    x, group = rng.random(900), np.array(list("abcdef")).repeat(150)
    y = np.sin(4 * x) + (group == "c") * 2 * np.exp(-300 * (x - 0.4) ** 2) + rng.normal(0, 0.3, 900)
    fit = kw.fit({"x": x, "group": group, "y": y}, "y", kw.smooth("x", by="group"))
    odd, plain = (fit.difference({"group": (own, "a")}, {"x": 0.4}) for own in "cd")
    assert near(odd, 2.0)
    assert plain.std_error < 0.6 * odd.std_error


def test_slopes_that_differ_by_group_are_fitted_as_if_declared(rng):
    x, group, (height, tilt) = rng.random(300), np.arange(300) // 15, rng.normal(size=(2, 20))
    y = height[group] + (1 + tilt[group]) * x + rng.normal(0, 0.2, 300)
    rows = {"x": x, "group": group, "y": y}
    found, declared = (kw.fit(rows, "y", "x", random=own) for own in ("group", {"group": ["x"]}))
    assert found.average_slope().std_error == pytest.approx(declared.average_slope().std_error)
    assert found.settings["random_slopes_found"] == {"group": ["x"]}
    assert len(found.settings["random"]["group"]) == 1


@pytest.mark.parametrize("noise", [0, 1e-9])
@pytest.mark.parametrize("x", [["a"], ["a", "b"], [kw.smooth("a"), kw.smooth("b")]])
def test_a_simulator_is_passed_through(rng, x, noise):
    def f(a, b):
        return 50 * np.sin(5 * a) + 30 * (len(x) - 1) * np.cos(4 * b)

    runs, new = (dict(zip("ab", rng.random((2, 30)), strict=True)) for _ in range(2))
    fit = kw.fit(runs | {"y": f(**runs)}, "y", x, noise=noise)
    assert np.abs(fit.residuals).max() < 0.005
    assert fit.settings["noise_sd"] == noise
    assert np.mean((fit.value(new).low < f(**new)) & (f(**new) < fit.value(new).high)) > 0.85


def test_a_box_behnken_design_finds_what_least_squares_does(rng):
    runs = [p for p in itertools.product([-1, 0, 1], repeat=3) if np.abs(p).sum() == 2]
    a, b, c = np.array(runs + [(0, 0, 0)] * 3).T
    rows = {"a": a, "b": b, "c": c}
    y = 3 * a - 4 * a * a + 2 * b - 5 * b * b - 3 * c * c + 2 * a * c + rng.normal(0, 0.2, 15)

    def quadratic(a, b, c):
        return np.array([a * 0 + 1, a, b, c, a * a, b * b, c * c, a * b, a * c, b * c]).T

    heights = np.linalg.lstsq(quadratic(a, b, c), y)[0]
    top = optimize.minimize(lambda point: -quadratic(*point) @ heights, np.zeros(3)).x
    found = kw.fit(rows | {"y": y}, "y", list("abc")).argmax().location
    assert list(found.values()) == pytest.approx(top, abs=0.05)
    rising = kw.fit(rows | {"y": a + b + c + rng.normal(0, 0.1, 15)}, "y", list("abc")).argmax()
    assert sum(rising.location.values()) == pytest.approx(2, abs=0.05)  # the hull's face


def test_a_screen_has_the_effects_of_least_squares(rng):
    first = [1, 1, -1, 1, 1, 1, -1, -1, -1, 1, -1]
    runs = np.array([*(np.roll(first, k)[:8] for k in range(11)), [-1] * 8]).T
    y = 2 * runs[0] - 3 * runs[3] + rng.normal(0, 0.4, 12)
    fit = kw.fit(dict(zip("abcdefgh", runs, strict=True)) | {"y": y}, "y", list("abcdefgh"))
    effect = fit.average_slope("d")
    assert effect.estimate == pytest.approx(runs[3] @ y / 12, abs=0.1)
    assert effect.high - effect.low < 1.5


@pytest.mark.parametrize("sign", [1, -1])
def test_a_quantile_stays_on_an_atom_and_then_leaves_it(rng, sign, tmp_path):
    x = rng.random(1000)
    y = 5 + sign * (rng.random(1000) > 0.95 - 0.8 * x) * rng.exponential(2, 1000)
    fit = reloaded(kw.fit({"x": x, "y": y}, "y", "x", quantile=0.5), tmp_path)
    still = fit.value(0.15)
    assert [still.low[0], still.high[0], fit.slope(0.15).estimate[0]] == pytest.approx([5, 5, 0])
    assert near(fit.value(0.9), 5 + sign * 2 * np.log(0.77 / 0.5))
    assert fit.average().estimate == pytest.approx(fit.value(x).estimate.mean())


@pytest.mark.parametrize("options", [{}, {"loss": "huber"}, {"link": "log"}])
def test_a_skewed_amount_is_predicted_by_its_quantiles(rng, options, tmp_path):
    x, at = rng.random(3000), np.array([0.3, 0.7])
    fit = kw.fit({"x": x, "y": rng.lognormal(x, 0.7)}, "y", "x", **options)
    new = reloaded(fit, tmp_path).prediction(at).interval(0.9)
    assert new.low == pytest.approx(np.exp(at - 0.7 * 1.645), rel=0.2)
    assert new.high == pytest.approx(np.exp(at + 0.7 * 1.645), rel=0.12)


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_separated_doses_cross_once(rng, link):
    dose = rng.uniform(0, 10, 50)
    fit = kw.fit({"dose": dose, "alive": 1 * (dose < 6)}, "alive", "dose", link=link)
    ((low, high),) = fit.crossing(0.5).pieces
    assert 4.5 < low < 6 < high < 7.5
    assert fit.value(9.5).high < 0.25


def test_uneven_copies_among_ties_are_not_followed(rng):
    x, counts = rng.random(300).round(2), rng.integers(1, 9, 300)
    y = rng.random(300) < special.expit(2 * np.sin(4 * x))
    with pytest.warns(kw.KernwiseWarning, match="share part of their noise"):
        joined = kw.fit({"x": x.repeat(counts), "y": y.repeat(counts)}, "y", "x", family="binomial")
    weighted = kw.KernelClassifier().fit(x.round(1)[:, None], y, sample_weight=counts).result_
    assert max(size(joined), size(weighted)) < 7


@pytest.mark.parametrize("between", [0.8, 2.0, 9.0])
def test_noise_shared_among_ties_is_averaged_over_its_prior(between):
    groups, each = 30, 6

    def score(dependence):  # the likelihood of the groups' means, with a known noise of one
        inflation = 1 + each * dependence.ratio
        return -groups / 2 * (np.log(inflation) + between / inflation)

    def integral(function, most=1.0):  # over the reciprocal of the inflation, which is uniform
        def weighted(share):
            gain = score(Dependence(ratio=(1 / share - 1) / each)) - score(Dependence())
            return function(share) * np.exp(gain)

        return integrate.quad(weighted, 0, most, points=[0.1, 0.5])[0]

    codes = np.arange(groups).repeat(each)
    rows = Block(codes[:, None], np.ones((1, len(codes))), 0 * codes, None, codes, groups)
    found, factor = among_ties(score, rows), integral(np.ones_like)
    noticeable = integral(np.ones_like, 12 / 13)
    assert found.probability == pytest.approx(noticeable / (1 + factor), abs=0.02)
    inflation = np.exp(-integral(np.log) / (1 + factor))
    assert 1 + each * found.ratio == pytest.approx(inflation, rel=0.02)


def test_precise_means_of_a_rough_curve_are_not_taken_for_noise(rng):
    means, month = np.array([3, 2.5, 4, 4.2, 5, 7, 7.5, 6, 4, 4.5, 5.5, 9]), np.arange(12)
    fit = kw.fit({"x": month.repeat(400), "y": rng.normal(means.repeat(400))}, "y", "x")
    assert fit.value(month).std_error == pytest.approx(400**-0.5, rel=0.1)


@pytest.mark.parametrize("options", [{"x": "a"}, {"x": ["a", "b"], "additive": True}])
def test_replicates_that_share_noise_are_worth_their_means(options, rng):
    a, b, shared = np.arange(24) / 23, rng.permutation(24) / 23, rng.normal(0, 0.4, 24)
    table = {"a": a.repeat(8), "b": b.repeat(8)}
    own = np.sin(4 * table["a"]) + rng.normal(0, 0.4, 192)
    y = own + shared.repeat(8)
    with pytest.warns(kw.KernwiseWarning, match="share part of their noise"):
        fit = kw.fit(table | {"y": y}, "y", **options)
    means = kw.fit({"a": a, "b": b, "y": y.reshape(24, 8).mean(axis=1)}, "y", **options)
    found, wanted = (own.value({"a": a, "b": b}).std_error.mean() for own in (fit, means))
    assert found == pytest.approx(wanted, rel=0.3)
    assert fit.check()["passed"].all()
    new = fit.prediction({"a": a, "b": b})
    # Half of a new row's noise is its own, which is known from 168 degrees of freedom.
    values, reach = fit.value({"a": a, "b": b}), (new.high - new.estimate) / new.std_error
    assert (reach > 1.96).all()
    assert (reach < (values.high - values.estimate) / values.std_error - 0.1).all()
    assert "clusters" not in kw.fit(table | {"y": own}, "y", **options).settings


def test_a_ratio_with_a_doubtful_divisor_has_fiellers_interval(rng):
    x = rng.random(100)
    fit = kw.fit({"x": x, "y": x + rng.normal(0, 0.3, 100)}, "y", "x")
    top, divisors = fit.value(0.9), fit.value([0.2, 0.0])
    with pytest.warns(kw.KernwiseWarning, match="Fieller"):
        ratio = 100 * (top / divisors)
    for end in (ratio[0].low, ratio[0].high):
        assert (top - end / 100 * divisors[0]).p_value == pytest.approx(0.05)
    assert (ratio.low[1], ratio.high[1]) == (-np.inf, np.inf)


@pytest.mark.parametrize(
    "x",
    [kw.smooth("x", period=1), kw.smooth("x", shape="increasing"), ["x", "w"]],
    ids=["period", "shape", "surface"],
)
def test_a_step_is_found_in_every_kind_of_term(rng, x, tmp_path):
    rows = {"x": rng.random(400), "w": rng.random(400)}
    rows["y"] = (rows["x"] > 0.5) + rng.normal(0, 0.25, 400)
    fit = reloaded(kw.fit(rows, "y", x), tmp_path)
    beside = fit.value({"x": [0.01, 0.48, 0.52, 0.99]})
    assert near(beside, [0, 0, 1, 1])
    assert beside.std_error[1:3].max() < 0.12


def test_replicates_on_a_coarse_scale_are_not_taken_for_copies(rng):
    dose = np.arange(1.0, 9).repeat(25)
    deaths = kw.fit({"x": dose, "y": 1 * (dose > 4.5)}, "y", "x", family="binomial")
    assert deaths.value(4).high < 0.25
    readings = kw.fit({"x": dose, "y": np.round(2.3 * dose + rng.normal(0, 0.2, 200))}, "y", "x")
    assert readings.average().std_error < 0.04


def test_copied_bags_count_once(rng):
    centre, bag = rng.random(40), np.arange(40).repeat(10)
    label = np.sin(3 * centre) + rng.normal(0, 0.2, 40)
    rows = pd.DataFrame({"bag": bag, "x": centre[bag] + rng.normal(0, 0.2, 400), "y": label[bag]})
    copies = pd.concat([rows, rows[::-1].assign(bag=lambda own: own.bag + 100)])
    once, twice = (kw.fit_bags(own, "y", "x", "bag") for own in (rows, copies))
    assert twice.settings["noise_sd"] == pytest.approx(once.settings["noise_sd"], rel=0.02)
    assert np.isfinite(twice.held_out()).sum() == 80


def test_separation_in_a_sum_leaves_an_interval():
    rng = np.random.default_rng(0)
    rows = {"dose": rng.uniform(0, 10, 60), "w": rng.random(60)}
    rows["y"] = 1 * (rows["dose"] > 4)
    with pytest.warns(kw.KernwiseWarning, match="separation"):
        fit = kw.fit(rows, "y", ["dose", "w"], additive=True, family="binomial")
    assert fit.value({"dose": [5, 9]}).low.max() < 0.95


def test_every_place_on_a_ceiling_is_an_optimum(rng):
    x = rng.random(600)
    rows = {"x": x, "y": np.minimum(10, 6 + 6 * x + rng.normal(0, 1, 600))}
    top = kw.fit(rows, "y", "x", quantile=0.75).argmax()
    assert top.contains([0.3, 0.6, 0.9]).tolist() == [False, True, True]


def test_exact_rows_that_disagree_are_refused():
    with pytest.raises(kw.KernwiseError, match=r"differ in 'y' by as much as 0\.5"):
        kw.fit({"x": [0, 1, 1, 2, 3, 4], "y": [0, 1, 1.5, 4, 9, 16]}, "y", "x", noise=0)


def test_shares_may_have_uneven_copies(rng):
    x, taken = rng.random(100), np.r_[:100, np.arange(25).repeat(8)]
    mean = special.expit(np.sin(5 * x))
    rows = {"x": x[taken], "y": rng.beta(10 * mean, 10 - 10 * mean)[taken]}
    assert near(kw.fit(rows, "y", "x", family="beta").value(0.3), special.expit(np.sin(1.5)))
