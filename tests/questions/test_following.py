"""The questions that follow a fit: crossings, transforms, checks and comparisons."""

import json
import re

import numpy as np
import pandas as pd
import pytest
import questions
from samples import SHARED, needs_shared, sine
from scipy import stats

import kernwise as kw
from kernwise._checks.left_out import log_scores
from kernwise._cli.main import main

# A made-up dilution series, with controls at zero.
DOSES = np.repeat([0, 0, 0.94, 1.88, 3.75, 7.5, 15, 30], 3)
ROOTS = np.repeat([7.75, 7.75, 7.67, 6.41, 3.01, 1.03, 0.68, 0.3], 3) + np.tile([-0.4, 0.1, 0.3], 8)


def test_a_crossings_set_is_where_the_height_is_not_rejected(fit):
    found = fit.crossing(0.5)
    assert found.status == "multiple" and len(found.locations) == len(found.pieces) == 2
    assert fit.value([own["x"] for own in found.locations]).estimate == pytest.approx([0.5, 0.5])
    ends = fit.value(np.ravel(found.pieces))
    assert np.minimum(abs(ends.low - 0.5), abs(ends.high - 0.5)).max() < 1e-3
    assert found.contains([found.location["x"], 0.26]).tolist() == [True, False]
    assert fit.crossing(0.5, (0, 0.25)).status == "single"
    assert found.plot().get_xlabel() == "x" and "Status multiple" in str(found)


def test_a_height_out_of_reach_and_an_estimated_one(fit):
    none = fit.crossing(9)
    assert (none.status, none.location, none.low, none.pieces) == ("none", None, None, [])
    assert not none.contains(0.3) and none.plot() and "rule out" in str(none)
    assert fit.crossing(fit.value(0.1)).location["x"] == pytest.approx(0.1)
    assert fit.crossing(0, of="slope").location["x"] == pytest.approx(
        fit.argmax().location["x"], abs=1e-4
    )
    with pytest.raises(kw.KernwiseError, match="this same fit"):
        fit.crossing(kw.fit(sine(), "y", "x").value(0.1))


@needs_shared
def test_half_of_the_girls_reach_menarche_at_thirteen():
    fit = kw.fit(SHARED / "models" / "menarche.csv", "Menarche", "Age", trials="Total")
    assert fit.crossing(0.5).location["Age"] == pytest.approx(13.0, abs=0.15)


def test_transforms_map_the_bounds(fit):
    values = fit.value([0.2, 0.7])
    mapped, falling = np.exp(values), values.transform(lambda v: 10**-v)
    assert mapped.low == pytest.approx(np.exp(values.low)) and mapped.p_value == pytest.approx(
        values.p_value
    )
    assert mapped.std_error == pytest.approx(mapped.estimate * values.std_error)
    assert falling.low == pytest.approx(10**-values.high)
    assert np.log(mapped)[1].interval(0.5).high == pytest.approx(values.interval(0.5).high[1])
    assert (np.array([1.0, 2.0]) * mapped).high == pytest.approx([1, 2] * mapped.high)
    assert (np.ones(2) - values).low == pytest.approx(1 - values.high)
    assert (mapped[0] / mapped[1]).std_error == pytest.approx(
        np.exp(values[0] - values[1]).std_error
    )
    assert mapped[0].test(mapped.low[0]).p_value == pytest.approx(0.05)
    with pytest.raises(kw.KernwiseError, match="no finite value"):
        np.sqrt(values)
    with pytest.raises(kw.KernwiseError, match="rises and falls"):
        (values - values.estimate).transform(np.abs)


@pytest.mark.parametrize(
    "fault",
    ["shape", "interaction", "distribution", "dispersion", "serial", "overlap", "influence"],
)
def test_each_check_catches_its_own_fault(fault):
    found = questions.checked(fault, 0)[0].check()
    assert fault in found["check"][~found["passed"]]


def test_a_right_model_passes_and_its_checks_are_drawn():
    fit = questions.checked("right: Poisson", 0)[0]
    assert fit.check()["passed"].all() and len(fit.check()["check"]) == 7
    assert [ax.get_xlabel() for ax in fit.plot(kind="checks")][1:5] == ["the fitted values", *"abz"]


def test_advice_suits_binary_data():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=300)
    with pytest.warns(kw.KernwiseWarning) as said:
        found = kw.fit({"x": x, "y": rng.random(300) < 0.1 * x}, "y", "x").check()
    advice = " ".join([*found["finding"], *(str(warning.message) for warning in said)])
    assert "family='binomial'" in advice and "welsch" not in advice


@pytest.mark.parametrize("clustered", [False, True])
def test_scores_are_those_of_real_refits(clustered):
    rows = pd.DataFrame(sine()).iloc[::4].reset_index(drop=True).assign(site=np.arange(30) // 3)

    def fitted(table):  # the same prior and noise, whatever the rows
        return kw.fit(table, "y", "x", penalty=0.05 / len(table), length_scale=0.3, noise=0.3)

    units, refits = rows.site if clustered else rows.index, np.zeros(30)
    for unit in set(units):
        new = fitted(rows[units != unit]).prediction(rows.x[units == unit])
        refits[units == unit] = stats.norm.logpdf(
            rows.y[units == unit], new.estimate, new.std_error
        )
    whole = fitted(rows)
    assert log_scores(whole._model, rows.site.to_numpy() if clustered else None) == pytest.approx(
        refits, abs=1e-5
    )
    assert clustered or kw.compare({"one": whole})["log_score"] == pytest.approx([refits.sum()])


def test_a_counts_score_is_near_that_of_real_refits():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": np.linspace(0, 1, 30)})
    rows["y"] = rng.poisson(np.exp(2 + np.sin(5 * rows.x)))

    def fitted(table):
        return kw.fit(
            table, "y", "x", family="poisson", noise=1, penalty=1 / len(table), length_scale=0.4
        )

    total, steps = 0.0, stats.norm.ppf((np.arange(2000) + 0.5) / 2000)
    for k in range(30):
        own = fitted(rows.drop(k)).value(rows.x[k], scale="link")
        total += np.log(
            stats.poisson.pmf(rows.y[k], np.exp(own.estimate + steps * own.std_error)).mean()
        )
    assert kw.compare({"one": fitted(rows)})["log_score"] == pytest.approx([total], abs=0.3)


def test_models_that_cannot_be_compared_are_refused():
    rows = pd.DataFrame(sine()).assign(y=lambda t: (3 * t.y + 5).round().clip(0))
    plain = kw.fit(rows, "y", "x", tune="reml")
    for other, message in [
        (kw.fit(rows[1:], "y", "x", tune="reml"), "other rows"),
        (kw.fit(rows.assign(y=rows.y + 1), "y", "x", tune="reml"), "another y"),
        (
            kw.fit(rows, "y", "x", family="poisson", tune="reml"),
            "a density and the other a probability",
        ),
    ]:
        with pytest.raises(kw.KernwiseError, match=message):
            kw.compare({"plain": plain, "other": other})


def test_an_optimum_and_a_map_keep_to_the_data():
    rng = np.random.default_rng(0)
    a = rng.uniform(size=120)
    rows = {"a": a, "b": a + rng.normal(0, 0.08, 120)}
    rows["y"] = 5 * (rows["b"] - a) + np.sin(3 * a) + rng.normal(0, 0.1, 120)
    fit = kw.fit(rows, "y", ["a", "b"], tune="reml")
    kept, free = fit.argmax(), fit.argmax({"a": (0, 1), "b": (0, 1)})
    assert kept.location["b"] - kept.location["a"] < 0.3 < free.location["b"] - free.location["a"]
    assert kept.status == "boundary" and not kept.contains({"a": 0.1, "b": 0.9})
    filled = fit.plot().collections[0].get_paths()
    assert not any(path.contains_point((0.1, 0.9)) for path in filled if len(path.vertices))


@pytest.mark.parametrize("warp", ["log", "sqrt"])
def test_a_dose_series_with_zero(warp):
    fit = kw.fit({"dose": DOSES, "root": ROOTS}, "root", "dose", warp=warp)
    area = fit.integral((0, 30))
    assert fit.argmin(of="slope").contains(2.2)
    assert 20 < area.low < np.trapezoid(ROOTS[1::3], DOSES[1::3]) < area.high < 70
    assert (
        fit.average_slope().std_error < 2
        and 2.5 < fit.crossing(fit.value(0) / 2).location["dose"] < 3.8
    )


def test_the_report_on_a_sum(tmp_path):
    rng = np.random.default_rng(0)
    t = {
        "hour": rng.uniform(0, 24, 300),
        "age": rng.uniform(size=300),
        "arm": rng.choice(["<a>", "b"], 300),
    }
    t["y"] = rng.poisson(
        np.exp(2 + np.sin(t["hour"] / 3.82) * (1 + (t["arm"] == "b")) / 2 + (t["age"] > 0.5))
    )
    t["y"][7] = 400
    terms = [kw.smooth("hour", period=24, by="arm"), kw.smooth("age", breaks=0.5)]
    kw.fit(t, "y", terms, family="negative-binomial").report(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    order = "How does y.*Findings.*jumps by.*The terms.*Differences between.*Checks"
    order += ".*<td>7</td>.*<td>400</td>.*Methods"
    assert re.search(order, page, re.DOTALL) and "<a>" not in page and "a period of 24" in page


def test_a_seventh_input_is_among_the_findings():
    rng = np.random.default_rng(0)
    t = {name: rng.uniform(size=60) for name in "abcdefg"}
    fit = kw.fit(t | {"y": 5 * t["g"] + rng.normal(0, 0.1, 60)}, "y", list(t), tune="reml")
    assert any("rises as g goes" in sentence for sentence in fit._findings())


def test_on_the_command_line(fit, tmp_path, capsys):
    one, other = str(tmp_path / "one.kw"), str(tmp_path / "other.kw")
    fit.save(one)
    kw.fit(sine(), "y", "x", penalty=1, length_scale=1).save(other)

    def printed(*words):
        assert main([*words, "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    assert (
        printed("ask", one, "crossing", "--height", "-0.5")["location"]
        == fit.crossing(-0.5).location
    )
    assert printed("ask", other, "check")["rows"][0]["passed"] is False
    assert [row["model"] for row in printed("compare", other, one)["rows"]] == [one, other]
    assert main(["ask", one, "crossing", "--height", "9", "--csv"]) == 0
