"""Times to events, against Kaplan and Meier, Cox's partial likelihood and known hazards."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import kernwise as kw
from kernwise._cli.main import main


def trial(seed=0, n=600, shape=1.5):
    rng = np.random.default_rng(seed)
    dose, ends = rng.random(n), rng.uniform(0.5, 2.5, n)
    times = (rng.exponential(size=n) / np.exp(dose - 0.5)) ** (1 / shape)
    return pd.DataFrame({"dose": dose, "years": np.minimum(times, ends), "died": times <= ends})


def fitted(rows, **options):
    return kw.fit(rows, "years", [], linear="dose", status="died", **options)


def cox(rows, entry=0.0):
    years, dose, died = (rows[name].to_numpy() for name in ("years", "dose", "died"))
    at_risk = (years >= years[died, None]) & (entry < years[died, None])

    def loss(b):
        return np.log(at_risk @ np.exp(b * dose)).sum() - b * dose[died].sum()

    b = optimize.minimize_scalar(loss).x
    return b, ((loss(b + 1e-3) - 2 * loss(b) + loss(b - 1e-3)) / 1e-6) ** -0.5


@pytest.mark.parametrize("late", [False, True])
def test_a_hazard_ratio_matches_cox(late):
    rows = trial().assign(entry=np.random.default_rng(1).uniform(0, 0.6 * late, 600))
    rows = rows[rows.years > rows.entry]
    found = fitted(rows, entry="entry" if late else None).coefficients()[-1]
    estimate, error = cox(rows, rows.entry.to_numpy())
    assert_allclose(found.estimate, estimate, atol=0.1 * error)
    assert_allclose(found.std_error, error, rtol=0.03)


@pytest.mark.parametrize("shape", [0.6, 1.5, 3])
def test_survival_follows_kaplan_and_meier_from_the_first_events(shape):
    rows = trial(n=3000, shape=shape)
    curve = stats.ecdf(stats.CensoredData.right_censored(rows.years, ~rows.died)).sf
    times = rows.years[rows.died].quantile([0.01, 0.03, 0.1, 0.5, 0.9]).to_numpy()
    found, expected = fitted(rows).value({"years": times}).estimate, curve.evaluate(times)
    assert np.all(abs(found - expected) < 2 * np.sqrt(expected * (1 - expected) / 3000))


def test_a_restricted_mean_and_a_median_are_read_off_the_curve():
    fit, grid = fitted(trial()), np.linspace(0, 1.5, 301)
    curve = fit.value({"years": grid}).estimate
    assert_allclose(fit.integral({"years": (0, 1.5)}).estimate, np.trapezoid(curve, grid), 1e-3)
    median = fit.crossing(0.5, along="years")
    assert median.contains(np.interp(-0.5, -curve, grid))
    assert not median.contains(np.interp(-0.6, -curve, grid))


def test_cutting_a_subject_into_spells_changes_little():
    rows = trial().assign(subject=np.arange(600))
    first = rows.assign(start=0.0, years=rows.years / 3, died=False)
    spells = pd.concat([first, rows.assign(start=rows.years / 3)])
    expected = fitted(rows).value({"years": [0.5, 1]})
    found, clustered = (
        fitted(spells, entry="start", cluster=cluster).value({"years": [0.5, 1]})
        for cluster in (None, "subject")
    )
    assert_allclose(found.std_error, expected.std_error, rtol=0.15)
    for own in (found, clustered):
        assert np.all(abs(own.estimate - expected.estimate) < 0.3 * expected.std_error)


def test_competing_events_share_what_survival_loses():
    rng = np.random.default_rng(0)
    times = rng.exponential(size=(3, 2000)) / [[1], [0.5], [0.3]]
    end = np.array(["relapse", "death", "none"])[times.argmin(axis=0)]
    rows = {"t": times.min(axis=0), "end": end, "x": rng.random(2000)}
    fit = kw.fit(rows, "t", "x", status="end", censored="none")
    found = fit.value({"t": 1, "end": ["relapse", "death"]})
    assert_allclose(found.estimate.sum() + fit.value({"t": 1}).estimate, 1)
    truth = np.array([2, 1]) / 3 * -np.expm1(-1.5)
    assert np.all(abs(found.estimate - truth) < 3 * found.std_error)


def test_a_frailty_is_a_random_effect():
    rng = np.random.default_rng(0)
    centre, shifts = np.arange(1500) % 50, rng.normal(0, 0.7, 50)
    rows = trial(n=1500).assign(centre=centre, died=True)
    rows["years"] = rng.exponential(np.exp(-rows.dose - shifts[centre]))
    fit = fitted(rows, random="centre")
    assert_allclose(fit.settings["random"]["centre"], shifts.std(), rtol=0.15)
    assert abs(fit.coefficients()[-1].estimate - 1) < 0.3


def test_the_check_tells_crossing_hazards_from_proportional_ones():
    rows = pd.concat([trial(1, shape=0.7).assign(dose=0.0), trial(2, shape=2).assign(dose=1.0)])
    assert "changes in time" in str(fitted(rows).check())
    assert "changes in time" not in str(fitted(trial()).check())


def test_a_late_time_gets_a_wide_interval():
    fit = fitted(trial())
    with pytest.warns(kw.KernwiseWarning, match="outside"):
        found = fit.value({"years": 50, "dose": 0.5}, scale="link")
    assert found.std_error > 3 * fit.value({"years": 1, "dose": 0.5}, scale="link").std_error


def test_it_is_streamed_saved_and_run_from_the_command_line(tmp_path, capsys):
    rows, model = trial(), str(tmp_path / "model.kw")
    (folder := tmp_path / "parts").mkdir()
    for k in range(2):
        rows[k::2].to_parquet(folder / f"{k}.parquet")
    flags = ["--y", "years", "--x", "dose", "--status", "died", "--save", model]
    main(["fit", str(folder), *flags])
    assert f"{rows.died.sum()}" in capsys.readouterr().out
    expected = kw.fit(rows, "years", "dose", status="died").value({"years": [0.5, 1]})
    found = kw.load(model).value({"years": [0.5, 1]})
    assert np.all(abs(found.estimate - expected.estimate) < 0.3 * expected.std_error)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"years": lambda r: r.years.mask(r.index == 7, -1)}, "(?s)row.*negative"),
        ({"entry": lambda r: r.entry.mask(r.index == 7, 9)}, "(?s)row.*before its entry"),
        ({"died": False}, "no event"),
        ({"died": lambda r: r.died.map({True: "dead", False: "alive"})}, "censored"),
    ],
)
def test_refusals_name_the_cause(change, words):
    with pytest.raises(kw.KernwiseError, match=words):
        fitted(trial().assign(entry=0.0).assign(**change), entry="entry")


def test_a_value_needs_a_time():
    with pytest.raises(kw.KernwiseError, match="needs a time"):
        fitted(trial()).value({"dose": 0.5})
