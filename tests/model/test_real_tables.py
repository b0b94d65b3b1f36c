"""Default answers on real tables, beside those of other software."""

import json

import numpy as np
import pandas as pd
import pytest
from samples import SHARED, needs_shared

import kernwise as kw

pytestmark = needs_shared


def table(name):
    return SHARED / "points" / f"{name}.csv"


def assert_near(answer, errors, *keys):
    reference = json.loads((SHARED / "points" / "reference.json").read_text())
    for key in keys:
        reference = reference[key]
    assert abs(answer.estimate[0] - reference["estimate"]) <= errors * reference["se"]


def test_mcycle():
    fit = kw.fit(table("mcycle"), "accel", "times")
    for key, answer in {
        "value_at_30": fit.value(30),
        "slope_at_17": fit.slope(17),
        "integral_15_25": fit.integral((15, 25)),
    }.items():
        assert_near(answer, 2, "mcycle", "heteroskedastic", key)
    assert fit.value(10).std_error < fit.value(30).std_error / 3
    lowest = fit.argmin()
    assert lowest.contains(21)
    assert lowest.location["times"] == pytest.approx(21, abs=1)


def test_meuse():
    soil = pd.read_csv(table("meuse")).assign(log_zinc=lambda t: np.log(t.zinc))
    assert_near(
        kw.fit(soil, "log_zinc", ["x", "y"]).average(table("meuse_grid")),
        2,
        "meuse",
        "xy",
        "mean_log_zinc",
    )


@pytest.mark.parametrize("y", ["co2", "co2_deseasonalized"])
def test_co2(y):
    assert kw.fit(table("co2_mlo"), y, "year").average_slope(over=(2015, 2025)).estimate[
        0
    ] == pytest.approx(2.636, abs=0.05)


def test_optima():
    girl = pd.read_csv(table("berkeley")).query("id == 301 and 5 <= age <= 18")
    spurt = kw.fit(girl, "height", "age").argmax((8, 16), of="slope")
    assert spurt.location["age"] == pytest.approx(10.8, abs=0.2)
    assert kw.fit(table("heady_corn"), "yield", ["N", "P"]).argmax().status != "interior"


def test_theoph():
    area = kw.fit(table("theoph"), "conc", "time", cluster="subject", warp="sqrt").integral((0, 24))
    assert area.estimate[0] == pytest.approx(103.4, abs=10)
    assert 5 <= area.std_error[0] <= 11


def test_gistemp():
    fit = kw.fit(table("gistemp"), "anomaly", "year", noise="ar1")
    assert_near(
        10 * (fit.slope(2015) - fit.slope(1985)), 1, "gistemp", "ar1", "rate_2015_minus_1985"
    )


def test_la_deaths_has_a_small_effect_of_particles():
    deaths = SHARED / "models" / "la_deaths.csv"
    effect = kw.fit(deaths, "tmort", ["week", "tempr"], linear="part").coefficients()
    assert effect.estimate[0] == pytest.approx(0.155, abs=0.06)
    assert effect.std_error[0] == pytest.approx(0.04, rel=0.3)


def test_ties_in_the_elections_do_not_collapse_the_length_scale():
    fit = kw.fit(SHARED / "models" / "elections.csv", "score", "demvoteshare")
    assert fit.value(0.6).estimate[0] == pytest.approx(64.6, abs=1.4)
    assert fit.value(0.6).std_error[0] == pytest.approx(0.7, rel=0.6)
    assert "free of noise" not in str(fit.summary())


ANALYSES = SHARED / "models" / "reference.json"


@pytest.mark.parametrize("name", json.loads(ANALYSES.read_text()) if ANALYSES.exists() else [])
def test_an_analysis_agrees_with_its_peers(name):
    reference = json.loads(ANALYSES.read_text())[name]
    fit = eval(reference["fit"], {"kw": kw, "table": SHARED / "models" / f"{name}.csv"})
    for question, peer in reference["answers"].items():
        ours, errors = eval(question, {"fit": fit}), np.array(peer["std_error"])
        assert (np.abs(ours.estimate - peer["estimate"]) < 2 * errors).all()
        assert (ours.std_error > 0.6 * errors).all() and (ours.std_error < 2.2 * errors).all()


def test_the_model_of_concrete_is_small_and_keeps_its_tests(tmp_path):
    case = json.loads((SHARED / "everyday" / "reference.json").read_text())["concrete"]
    fit = kw.fit(SHARED / "everyday" / "concrete.csv", "y", case["curves"], additive=True)
    fit.save(path := tmp_path / "concrete.kw")
    assert path.stat().st_size < 1e6
    np.testing.assert_equal(kw.load(path).terms(), fit.terms())
