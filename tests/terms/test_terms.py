"""Each kind of term, as a user meets it."""

import json

import numpy as np
import pandas as pd
import pytest
from samples import SHARED, needs_shared

import kernwise as kw
from kernwise._cli.main import main


def trial(n=300, seed=0):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({name: rng.uniform(0, 1, n) for name in "xzw"})
    rows["arm"], rows["who"] = rng.choice(["new", "old"], n), np.arange(n) % 20
    rows["y"] = np.sin(5 * rows.x) + rows.z**2 + 2 * (rows.arm == "new") + rng.normal(0, 0.2, n)
    return rows


@pytest.fixture(scope="module")
def arms():
    return kw.fit(trial(), "y", [kw.smooth("x", by="arm"), "z"], random={"who": ["z"]})


def test_groups_a_constant_apart_show_that_constant(arms):
    gap = arms.difference({"arm": ("new", "old")}, arms.grid(30, along="x"))
    band = gap.interval(simultaneous=True)
    assert (band.low < 2).all() and (band.high > 2).all() and np.ptp(gap.estimate) < 0.1
    assert arms.difference({"arm": ("old", "new")}).estimate == pytest.approx([-2], abs=0.06)
    with pytest.raises(kw.KernwiseError, match="names groups"):
        arms.slope({"x": 0.5}, wrt="arm")


def test_terms_add_up_to_the_value(arms):
    at = {"x": [0.2, 0.7], "z": [0.9, 0.1], "arm": ["new", "old"]}
    parts = arms.average() + arms.term("x", at) + arms.term("z", at)
    assert parts.estimate == pytest.approx(arms.value(at).estimate)
    assert parts.std_error == pytest.approx(arms.value(at).std_error, rel=1e-4)
    assert arms.term("z", trial()).estimate.mean() == pytest.approx(0, abs=1e-9)


def test_the_tests_of_terms_and_the_summary(arms):
    found = arms.terms()
    assert list(found["term"]) == ["x", "z"] and (found["p_value_bend"] < 1e-4).all()
    assert found["p_value_by"][0] > 0.05 and np.isnan(found["p_value_by"][1])
    for words in ("p: one shape", "Random effects", "Held-out error  0.2"):
        assert words in str(arms)


def test_naming_the_by_column_in_linear_is_harmless():
    plain, named = (
        kw.fit(trial(), "y", kw.smooth("x", by="arm"), linear=c, noise="constant")
        for c in ((), "arm")
    )
    at = {"x": [0.1, 0.6], "arm": "new"}
    assert named.value(at).high == pytest.approx(plain.value(at).high, abs=1e-3)
    gap = named.difference({"arm": ("old", "new")})
    assert named.coefficients().high == pytest.approx(gap.high, abs=1e-6)


def test_a_new_group_is_a_typical_one_with_the_groups_spread():
    rows = trial()
    rows["y"] += np.random.default_rng(1).normal(0, 3, 20)[rows.who]
    fit = kw.fit(rows, "y", "x", linear="arm", random="who")
    typical, known, new = (fit.value({"x": 0.5} | own) for own in ({}, {"who": 3}, {"who": 99}))
    assert new.estimate == pytest.approx(typical.estimate) and known.std_error < typical.std_error
    extra = np.sqrt(new.std_error**2 - typical.std_error**2)
    assert extra == pytest.approx(fit.settings["random"]["who"], rel=0.12)
    same, other = (new - fit.value({"x": 0.5, "who": label}) for label in (99, 98))
    assert same.std_error < 1e-6 and other.std_error == pytest.approx(2**0.5 * extra)
    assert fit.prediction([0.5]).std_error > new.std_error


def test_optima_along_one_column(arms):
    top = arms.argmax(along="x", at={"arm": "new"})
    assert top.contains({"x": np.pi / 10}) and list(top.location) == ["x"]
    assert top.value.estimate == pytest.approx([3 + 1 / 3], abs=0.1)


def test_a_cycle_joins_up_and_has_no_edge():
    hour = np.random.default_rng(0).uniform(0, 72, 300)
    y = np.cos(2 * np.pi * (hour - hour.min()) / 24) + np.random.default_rng(1).normal(0, 0.3, 300)
    fit = kw.fit({"hour": hour, "y": y}, "y", kw.smooth("hour", period=24))
    for order in range(3):
        seam = fit.derivative([24 - 1e-8, 24, 24 + 1e-8, 2400], order).estimate
        assert np.ptp(seam) < 1e-6
    top = fit.argmax()
    assert top.status == "interior" and top.contains(hour.min() + 48)


def test_dates_follow_the_calendar_and_the_local_clock():
    t = pd.date_range("2019-01-01", "2021-06-01", freq="37h", tz="America/New_York")
    y = np.cos(t.hour * np.pi / 12) + np.sin(t.day_of_year * np.pi / 182.5)
    y = y + np.random.default_rng(0).normal(0, 0.1, len(t))
    terms = [kw.smooth("t", period="day"), kw.smooth("t", period="year")]
    fit = kw.fit({"t": t, "y": y}, "y", terms, tune="reml")
    assert np.ptp(fit.term("t (day)", ["2020-01-15 06:00", "2020-07-15 06:00"]).estimate) < 1e-6
    assert np.ptp(fit.term("t (year)", ["2019-10-01", "2020-10-01", "2100-10-01"]).estimate) < 0.001


@pytest.mark.parametrize("by", [None, "arm"])
def test_a_monotone_curve_never_falls(by):
    rows = trial().assign(y=lambda t: t.y - np.sin(5 * t.x) + np.maximum(t.x - 0.6, 0) * 4)
    terms = [kw.smooth("x", shape="increasing", by=by), "z"]
    fit = kw.fit(rows, "y", terms, linear="arm")
    assert not any("contradict" in note for note in fit._model.notes)
    for arm in ("new", "old"):
        assert (
            np.diff(fit.value({"x": np.linspace(-6, 7, 4000), "arm": arm}).estimate).min() > -1e-9
        )


def test_a_shape_that_the_data_contradict_is_named():
    with pytest.warns(kw.KernwiseWarning, match="contradict shape='increasing'"):
        kw.fit(trial(), "y", kw.smooth("x", shape="increasing"), linear="arm")


def test_a_row_at_a_break_is_above_it():
    x = np.arange(60.0).repeat(3)
    y = x / 20 + 3 * (x >= 20) - (x >= 45) + np.random.default_rng(0).normal(0, 0.1, 180)
    fit = kw.fit({"x": x, "y": y}, "y", kw.smooth("x", breaks=[45, 20]))
    assert fit.jump().to_dict()["x"] == pytest.approx([20, 45])
    assert fit.jump().estimate == pytest.approx([3, -1], abs=0.2)
    assert fit.value(20).estimate == pytest.approx([4], abs=0.1)
    assert fit.integral((10, 30)).estimate == pytest.approx([50], abs=0.6)


def test_a_basis_follows_fine_detail():
    t = np.arange(2500.0)
    y = np.sin(t / 9) + np.random.default_rng(0).normal(0, 0.5, 2500)
    fit = kw.fit({"t": t, "g": t % 6, "y": y}, "y", "t", random="g", noise="constant")
    assert np.std(fit.value(t).estimate - np.sin(t / 9)) < 0.15


def test_a_lone_row_and_mimics_give_wide_intervals():
    rows = trial(100).assign(twin=lambda t: 2 * t.x)
    rows.loc[0, "arm"] = "lone"
    fit = kw.fit(rows, "y", [kw.smooth("x", by="arm", pool=False)])
    assert fit.slope({"x": 0.5, "arm": "lone"}).std_error > 1000
    fit = kw.fit(rows, "y", ["x", "twin"], additive=True, linear="arm")
    assert fit.term("x", [0.1]).std_error > 100 and fit.value(rows[1:]).std_error.max() < 0.3


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: kw.smooth("x", period=0), "period=0 is not allowed"),
        (lambda: kw.smooth("x", period="year"), "is for dates"),
        (lambda: kw.smooth("who", period=1), "same point of the cycle"),
        (lambda: kw.smooth("x", period=1, shape="increasing"), "comes back"),
        (lambda: kw.smooth("x", "z", breaks=[0.5]), "along one column"),
        (lambda: kw.smooth("x", breaks=[2]), "no data on one side"),
        (lambda: kw.smooth("who", breaks=[19]), "no data on one side"),
        (lambda: kw.smooth("x", breaks=["0.3;0.6"]), "are not places along"),
        (lambda: kw.smooth("x", by="one"), "has one level"),
        (lambda: kw.smooth("x", by="z", pool=False), "holds numbers"),
        (lambda: [kw.smooth("x"), "x"], "is repeated"),
        (lambda: [kw.smooth("x", name="z"), "z"], "Two terms are named"),
    ],
)
def test_bad_terms_name_their_cause(make, message):
    with pytest.raises(kw.KernwiseError, match=message):
        kw.fit(trial(60).assign(one="a"), "y", make())


def test_a_misspelt_column_does_not_pass(arms):
    with pytest.raises(kw.KernwiseError, match="There is no column"):
        arms.value({"dose": 1})
    with pytest.raises(kw.KernwiseError, match="Did you mean 'arm'"):
        arms.value({"x": 0.5, "arms": "new"})
    with pytest.warns(kw.KernwiseWarning, match="Did you mean 'arm'"):
        arms.value(pd.DataFrame({"x": [0.5], "arms": ["new"]}))


def test_one_panel_a_term(arms):
    axes = arms.plot()
    assert [ax.get_xlabel() for ax in axes] == ["x", "z"]
    assert "partial residuals" in [text.get_text() for text in axes[1].get_legend().get_texts()]


def test_a_model_file_answers_alike(tmp_path):
    terms = [
        kw.smooth("x", breaks=0.5),
        kw.smooth("z", shape="increasing"),
        kw.smooth("x", "w", period={"w": 1}),
    ]
    fit = kw.fit(trial(150), "y", terms, random={"who": "arm"}, tune="reml")
    fit.save(tmp_path / "sum.kw")
    again, at = kw.load(tmp_path / "sum.kw"), trial(9, 1).assign(who=range(15, 24))
    assert str(again) == str(fit) and again.settings == fit.settings
    assert again.value(at).high == pytest.approx(fit.value(at).high, rel=1e-9)


def test_the_command_line_and_the_estimator_agree_with_the_library(arms, tmp_path, capsys):
    data, model = str(tmp_path / "trial.csv"), str(tmp_path / "trial.kw")
    trial().to_csv(data, index=False)
    terms = ["--smooth", "x,by=arm", "--smooth", "z", "--random", "who:z"]
    main(["fit", data, "--y", "y", *terms, "--save", model])
    assert "Smooth terms" in capsys.readouterr().out

    def asked(*words):
        main(["ask", model, *words, "--json"])
        return json.loads(capsys.readouterr().out)

    gaps = asked("difference", "--between", "arm=new,old", "--along", "x")["rows"]
    wanted = arms.difference({"arm": ("new", "old")}, arms.grid(25, "x"))
    assert [row["low"] for row in gaps] == pytest.approx(wanted.low, abs=1e-3)
    assert asked("terms")["rows"][1]["p_value_by"] is None
    assert len(asked("term", "--name", "z", "--at", "z=0.1,0.2")["rows"]) == 2
    assert list(asked("argmax", "--along", "x", "--at", "arm=old")["location"]) == ["x"]
    X = trial().drop(columns="y")
    regressor = kw.KernelRegressor(x=[kw.smooth(0, by="arm"), "z"], random={"who": ["z"]})
    assert regressor.fit(X, trial().y).predict(X) == pytest.approx(arms.value(X).estimate)


@needs_shared
def test_a_trend_and_a_season_follow_the_published_growth_of_carbon_dioxide():
    terms = [kw.smooth("date"), kw.smooth("date", period="year")]
    fit = kw.fit(SHARED / "points" / "co2_mlo.csv", "co2", terms)
    published = pd.read_csv(SHARED / "points" / "co2_mlo_noaa_growth.csv")[:-1]
    ends, starts = ([f"{year + k}-01-01" for year in published.year] for k in (1, 0))
    growth = fit.term("date", ends) - fit.term("date", starts)
    assert np.corrcoef(growth.estimate, published.increase)[0, 1] > 0.95
    assert np.sqrt(np.mean((growth.estimate - published.increase) ** 2)) < 0.2
