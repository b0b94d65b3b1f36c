"""Optima under limits and over levels, the next runs, readings, and the report of a design."""

import itertools

import numpy as np
import pandas as pd
import pytest
from designs import DESIGNS
from experiments import fitted, table
from numpy.testing import assert_allclose
from scipy import stats
from scipy.integrate import quad
from scipy.optimize import minimize

import kernwise as kw
from kernwise._inference.acquisition import _log_excess
from kernwise._report.experiment import Experiment

LEVELS = {"A": 0.0, "B": 3.0, "C": 2.0}


def gain(heat, time, cat="A"):
    return 80 - ((heat - 180) / 12) ** 2 - ((time - 40) / 10) ** 2 + LEVELS[cat]


def waste(heat, time, cat="A"):
    return 2 * np.exp((heat - 170) / 30 + (time - 35) / 60) + 1.5 * (cat == "B")


@pytest.fixture(scope="module")
def fits():
    rng, places = (
        np.random.default_rng(0),
        itertools.product([140, 160, 180, 200], [10, 30, 60], "ABC"),
    )
    runs = pd.DataFrame(list(places), columns=["heat", "time", "cat"])
    rows = runs.to_numpy()
    runs["gain"] = rng.normal([gain(*row) for row in rows], 0.1)
    runs["waste"] = rng.normal([waste(*row) for row in rows], 0.02)
    return [kw.fit(runs, y, ["heat", "time"], linear="cat") for y in ("gain", "waste")]


def test_a_limit_that_binds_agrees_with_a_general_optimiser(fits):
    first, second = fits
    best = first.argmax(at={"cat": "A"}, subject_to=[(second, None, 2)])

    def value(fit, place):
        return fit.value({"heat": 100 * place[0], "time": 100 * place[1], "cat": "A"}).estimate[0]

    met = {"type": "ineq", "fun": lambda place: 2 - value(second, place)}
    wanted = minimize(
        lambda p: -value(first, p), [1.6, 0.3], constraints=met, options={"eps": 1e-6}
    )
    assert_allclose([*best.location.values()], 100 * wanted.x, atol=0.1)
    assert best.chance == pytest.approx(0.5, abs=0.01)
    met = {"type": "ineq", "fun": lambda place: 2 - waste(*place)}
    truth = minimize(lambda place: -gain(*place), [160, 30], constraints=met)
    places = {"heat": [truth.x[0], 180, 150], "time": [truth.x[1], 40, 20]}
    assert best.contains(places).tolist() == [True, False, False]
    assert best.value.low[0] < -truth.fun < best.value.high[0]
    assert "limits fail" in best.plot().get_legend_handles_labels()[1]


def test_a_limit_that_does_not_bind_changes_nothing(fits):
    first, second = fits
    free, limited = (
        first.argmax(along="heat", at={"time": 40, "cat": "A"}, subject_to=limits)
        for limits in ((), [(second, 0.1, 50)])
    )
    assert_allclose(limited.pieces, free.pieces, atol=0.05)
    assert free.chance == 1
    assert limited.chance > 0.999


def test_levels_are_searched_and_a_limit_can_rule_the_best_one_out(fits):
    first, second = fits
    asked = {"along": ["heat", "cat"], "at": {"time": 30}}
    free, limited = first.argmax(**asked), first.argmax(**asked, subject_to=[(second, None, 2.5)])
    assert (free.location["cat"], free.levels) == ("B", {"cat": ["B"]})
    assert (limited.location["cat"], limited.levels) == ("C", {"cat": ["C"]})
    assert free.contains({"heat": 180, "cat": ["A", "B"]}).tolist() == [False, True]
    assert "cat C" in repr(limited)
    lowest = first.argmin({"cat": ["B", "C"]}, along="cat", at={"heat": 160, "time": 30})
    assert (lowest.location["cat"], lowest.contains("A")) == ("C", False)
    assert lowest.plot().get_ylabel() == "cat"


def test_sets_under_a_limit_cover():
    held = []
    for seed in range(15):
        x = (rng := np.random.default_rng(seed)).random(40)
        counts = kw.fit({"x": x, "y": rng.poisson(np.exp(3 + 2 * x))}, "y", "x", family="poisson")
        best = kw.fit({"x": x, "y": rng.normal(5 * x, 0.05)}, "y", "x").argmax(
            subject_to=[(counts, None, np.exp(4))]
        )
        held.append([best.contains(0.5), best.value.low[0] < 2.5 < best.value.high[0]])
        assert best.high["x"] - best.low["x"] < 0.2
    assert (np.sum(held, axis=0) >= 13).all()


@pytest.mark.parametrize(
    ("ask", "said"),
    [
        (lambda f, g: f.argmax(subject_to=[(g, None, 0.1)]), "nearest is heat = 140.*waste is"),
        (lambda f, g: f.argmax(subject_to=[(g, 2, 1)]), "no range"),
        (lambda f, g: f.argmax(subject_to=[(g, 2)]), r"\(fit, low, high\)"),
        (lambda f, g: f.argmax(subject_to=[(g, 1, 2)], method="wald"), "neither limits"),
        (lambda f, g: f.argmax(along="cat", at={"cat": "A"}), "is searched"),
        (lambda f, g: f.suggest(goal="most"), "goal='most'"),
        (lambda f, g: f.suggest(4, within={"heat": 150, "time": 20}), "only 3 distinct"),
        (lambda f, g: f.inverse(70), "one input"),
        (lambda f, g: f.inverse([70, np.nan], along="heat"), "missing"),
    ],
)
def test_refusals(fits, ask, said):
    with pytest.raises(kw.KernwiseError, match=said):
        ask(*fits)


@pytest.mark.parametrize("z", [-30.0, -4.0, -1.0, 0.5, 6.0])
def test_expected_improvement_against_quadrature(z):
    wanted = quad(lambda t: t * np.exp(t * z - t * t / 2), 0, 30)[0]
    assert _log_excess(np.array([z]))[0] == pytest.approx(np.log(wanted) + stats.norm.logpdf(z))


def test_suggested_runs_are_distinct_and_keep_to_the_box_and_the_limits(fits):
    first, second = fits
    runs = first.suggest(4, within={"time": (20, 45)}, subject_to=[(second, None, 2)]).to_pandas()
    assert len(runs.drop_duplicates()) == 4
    assert runs.time.between(20, 45).all()
    assert runs.cat[0] == "C"
    assert waste(*runs.iloc[0]) < 2.2
    assert first.suggest(goal="min", within={"cat": "B"})["heat"] == pytest.approx(140, abs=3)


def test_suggestions_find_a_hidden_minimum_of_exact_runs():
    def forrester(x):
        return (6 * x - 2) ** 2 * np.sin(12 * x - 4)

    x = np.linspace(0, 1, 6)
    for _ in range(8):
        fit = kw.fit({"x": x, "y": forrester(x)}, "y", "x", noise=0)
        x = np.append(x, fit.suggest(goal="min")["x"])
    assert forrester(x).min() < -6.01


def test_learning_goes_where_there_are_no_rows():
    x = np.r_[np.linspace(0, 0.3, 30), np.linspace(0.7, 1, 30)]
    y = np.random.default_rng(0).normal(np.sin(14 * x), 0.05)
    runs = kw.fit({"x": x, "y": y}, "y", "x").suggest(3, "learn")["x"]
    assert (np.abs(runs - 0.5) < 0.2).all()
    assert np.diff(np.sort(runs)).min() > 0.01


@pytest.fixture(scope="module")
def curve():
    x = np.linspace(0, 10, 11).repeat(4)
    y = np.random.default_rng(0).normal(np.tanh(x / 6), 0.02)
    return kw.fit({"x": x, "y": y}, "y", "x", noise="constant")


@pytest.mark.parametrize("replicates", [1, 3])
def test_a_reading_lies_on_the_band_at_its_bounds(curve, replicates):
    found = curve.inverse([0.3, 0.6], replicates)
    assert found["status"].tolist() == ["single"] * 2
    assert_allclose(curve.value(found["estimate"]).estimate, [0.3, 0.6], atol=1e-6)
    for end, sign in (("low", 1), ("high", -1)):
        value = curve.value(found[end])
        t = (value.high - value.estimate) / value.std_error
        reach = t * np.sqrt(value.std_error**2 + curve.settings["noise_sd"] ** 2 / replicates)
        assert_allclose(value.estimate + sign * reach, [0.3, 0.6], atol=1e-5)


def test_a_reading_past_the_curve_gives_an_open_set_and_says_so(curve):
    with pytest.warns(
        kw.KernwiseWarning, match="of 1.5 or -1, the curve does not reach it.*is open"
    ):
        found = curve.inverse([1.5, -1, 0.92])
    assert found["status"].tolist() == ["boundary"] * 3
    assert found["low"][:2].tolist() == [10, -np.inf]
    assert found["high"].tolist() == [np.inf, 0, np.inf]


def test_a_peak_is_met_twice_or_not_at_all():
    x = np.linspace(-1, 1, 60)
    y = np.random.default_rng(0).normal(1 - x**2, 0.02)
    found = kw.fit({"x": x, "y": y}, "y", "x").inverse([0.5, 2])
    assert found["status"].tolist() == ["multiple", "none"]
    assert found["low"][0] < -(0.5**0.5) < 0.5**0.5 < found["high"][0]


@pytest.mark.parametrize(
    ("options", "draw"),
    [
        ({"family": "poisson"}, lambda rng, mean: rng.poisson(20 * mean)),
        ({"spread": True}, lambda rng, mean: rng.normal(mean, 0.1 * mean)),
        ({"family": "box-cox"}, lambda rng, mean: rng.lognormal(np.log(mean), 0.2)),
    ],
    ids=["poisson", "spread", "box-cox"],
)
def test_readings_are_covered(options, draw):
    rng = np.random.default_rng(0)
    x, unknown = rng.random(500), rng.uniform(0.2, 0.8, 500)
    fit = kw.fit({"x": x, "y": draw(rng, 1 + 4 * x)}, "y", "x", **options)
    for count in (1, 3):
        found = fit.inverse(draw(rng, np.tile(1 + 4 * unknown, (count, 1))).mean(axis=0), count)
        assert 0.91 < np.mean((found["low"] < unknown) & (unknown < found["high"])) < 0.985


def test_two_levels_leave_room_for_curvature_and_the_runs_stay_sharp():
    x = DESIGNS["two-level factorial, twice, 16 runs"]
    y = np.random.default_rng(0).normal(x @ [2, 1, 0] - 1.5 * x[:, 0] ** 2, 0.1)
    values = fitted(x, y).value(table([[0, 0, 0], [1, 1, 1]]))
    assert values.low[0] < 0 < values.high[0]
    assert values.std_error[1] < 0.1


def test_the_report_of_a_design_says_what_to_do(tmp_path):
    a, b, _ = (x := DESIGNS["central composite, 20 runs"]).T
    y = np.random.default_rng(1).normal(2 * a + b - 3 * a * a - 3 * b * b + 2 * a * b, 0.1)
    fitted(x, y).report(path := tmp_path / "design.html")
    page = path.read_text()
    for words in ("that matter, by their shares", "an effect of x2.", "x0 and x1 interact"):
        assert words in page
    assert "To raise y, run next at x0 = 0." in page
    assert "x2 interact" not in page


def test_a_cycle_has_no_ends_for_readings_or_runs():
    hour = (rng := np.random.default_rng(0)).uniform(0, 24, 120)
    rows = {"hour": hour, "y": rng.normal(np.cos(hour * np.pi / 12), 0.05)}
    fit = kw.fit(rows, "y", kw.smooth("hour", period=24))
    found = fit.inverse(0.97)
    assert found["status"][0] == "single"
    assert found["high"][0] < 3 < 21 < found["low"][0]
    runs = np.sort(fit.suggest(4)["hour"])
    assert np.diff(runs, append=runs[0] + 24).min() > 1


@pytest.fixture(scope="module")
def plates():
    x, plate = np.tile([0, 1, 2, 4, 8, 16], 6), np.repeat(["A", "B"], 18)
    y = np.random.default_rng(0).normal(3 * x / (x + 5) + 0.2 * (plate == "B"), 0.02)
    rows = {"x": x, "plate": plate, "y": y}
    return kw.fit(rows, "y", ["x", "plate"]), kw.fit(rows, "y", "x")


def test_each_reading_takes_its_own_rows_columns(plates):
    found = plates[0].inverse({"y": [1.0, 1.0, 1.5], "plate": ["A", "B", "A"]})
    apart = [
        plates[0].inverse(y, at={"plate": p})["low"][0]
        for y, p in zip(found["reading"], "ABA", strict=True)
    ]
    assert_allclose(found["low"], apart, atol=1e-4)
    assert_allclose(found["estimate"], [2.5, 1.82, 5], rtol=0.05)


def test_a_level_that_is_lower_everywhere_leaves_the_set(plates):
    assert plates[0].argmax(along=["x", "plate"]).levels == {"plate": ["B"]}


def test_a_column_may_be_held_for_a_limit_alone(plates):
    both, lone = plates
    best = lone.argmax(at={"plate": "B"}, subject_to=[(both, None, 1.7)])
    assert best.location["x"] == pytest.approx(5, abs=0.2)


def test_a_design_without_x_keeps_its_curvature_and_gains_no_interaction():
    a, b, c = (x := np.tile(DESIGNS["Box-Behnken, 15 runs"], (2, 1))).T
    cat = np.repeat(["Ni", "Pd"], 15)
    y = 4 * a + 2 * b + c - 4 * a * a - 3 * b * b - 2 * c * c + 3 * (cat == "Pd")
    rows = table(x, cat=cat, y=np.random.default_rng(0).normal(y, 0.5))
    for fit in (kw.fit(rows, "y"), kw.fit(rows, "y", ["x0", "x1", "x2", "cat"])):
        centre = fit.value(table([[0, 0, 0]], cat="Pd"))
        assert centre.estimate[0] == pytest.approx(3, abs=0.7)
        assert not any(
            "interact:" in s or "cat interact" in s for s in Experiment(fit)._what_matters()
        )
