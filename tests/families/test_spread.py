"""``spread=``: a Gaussian y whose standard deviation is a second predictor."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import assert_agree
from scipy.optimize import minimize

import kernwise as kw
from kernwise._cli.main import main

AT = np.linspace(0.05, 0.95, 7)


def sigma(x, arm="a"):
    return 0.2 * np.exp(1.5 * x) * np.where(np.asarray(arm) == "b", 2, 1)


def table(n=600, seed=0):
    rng = np.random.default_rng(seed)
    x, arm = rng.uniform(size=n), rng.choice(["a", "b"], n)
    y = rng.normal(np.sin(6 * x) + (arm == "b"), sigma(x, arm))
    return pd.DataFrame({"x": x, "arm": arm, "y": y})


@pytest.fixture(scope="module")
def fit():
    return kw.fit(table(), "y", "x", linear="arm", spread=True)


def test_straight_lines_are_the_restricted_maximum_likelihood():
    """With terms held straight, the model is a line for the mean and a line for the log spread."""
    rng = np.random.default_rng(0)
    x = rng.uniform(size=400)
    y, lines = 2 * x + sigma(x) * rng.uniform(-2, 2, 400), np.vander(x, 2)

    def solved(slopes):
        weights = np.exp(-2 * lines @ slopes)
        information = lines.T * weights @ lines
        return weights, information, np.linalg.solve(information, lines.T * weights @ y)

    def cost(slopes):
        weights, information, mean = solved(slopes)
        squares = weights @ (y - lines @ mean) ** 2
        return squares - np.log(weights).sum() + np.linalg.slogdet(information)[1]

    best, at = minimize(cost, [0.0, 0.0]).x, np.vander(AT, 2)
    straight = kw.smooth("x", nu=np.inf, length_scale=1e12)
    fit = kw.fit({"x": x, "y": y}, "y", straight, spread=straight, tune="reml")
    mean, spread = fit.value(AT), fit.value(AT, part="spread", scale="link")
    assert_allclose((mean.estimate - at @ solved(best)[2]) / mean.std_error, 0, atol=0.02)
    assert_allclose((spread.estimate - at @ best) / spread.std_error, 0, atol=0.02)
    for found, information in ((mean, solved(best)[1]), (spread, 2 * lines.T @ lines)):
        wanted = np.diag(at @ np.linalg.solve(information, at.T)) ** 0.5
        assert_allclose(found.std_error, wanted, rtol=0.02)


def test_the_spread_answers_every_question(fit):
    at = {"x": AT, "arm": "b"}
    found = fit.value(at, part="spread")
    assert (np.abs(found.estimate - sigma(AT, "b")) < 3 * found.std_error).all()
    assert "Standard deviation of y" in str(found)
    assert_allclose(np.log(found.low), fit.value(at, part="spread", scale="link").low)
    moved = fit.value(at | {"x": AT + 1e-6}, part="spread").estimate - found.estimate
    assert_allclose(fit.slope(at, part="spread").estimate, moved / 1e-6, rtol=1e-3)
    ratio = np.exp(fit.difference({"arm": ("b", "a")}, part="spread", scale="link"))
    assert ratio.low[0] < 2 < ratio.high[0]
    assert fit.argmax(part="spread").contains(table().x.max())
    assert fit.crossing(sigma(0.5), at={"arm": "a"}, part="spread").contains(0.5)


def test_omitted_columns_are_averaged_on_the_scale_that_is_asked(fit):
    rows = table().assign(x=0.4)
    each = fit.value(rows, part="spread").estimate
    assert fit.value({"x": 0.4}, part="spread").estimate[0] == pytest.approx(each.mean())
    whole = fit.value(table(), part="spread").estimate.mean()
    assert fit.average(part="spread").estimate[0] == pytest.approx(whole)
    new = fit.prediction({"x": 0.4}).std_error[0] ** 2 - fit.value({"x": 0.4}).std_error[0] ** 2
    assert new == pytest.approx(np.mean(each**2) + fit.value(rows).estimate.var())


def test_new_rows_are_covered_where_it_is_quiet_and_where_it_is_loud(fit):
    new = table(8000, 1)
    found = fit.prediction(new)
    covered = (found.low < new.y) & (new.y < found.high)
    assert_allclose(covered.groupby([new.arm, new.x > 0.5]).mean(), 0.95, atol=0.025)


@pytest.mark.parametrize(("factor", "shift"), [(1e-6, 0), (1e6, 1e9)])
def test_the_units_of_y_change_nothing(fit, factor, shift):
    other = kw.fit(
        table().assign(y=table().y * factor + shift), "y", "x", linear="arm", spread=True
    )
    assert_agree(other.value(AT, part="spread") / factor, fit.value(AT, part="spread"))


def test_the_spread_does_not_collapse_onto_a_row():
    for seed in range(6):
        found = kw.fit(table(10, seed), "y", "x", spread=True).value(table(10, seed), part="spread")
        assert (found.estimate > 0.01).all()


def test_rows_without_noise_are_followed():
    rows = table(300).assign(y=lambda t: t.x**2)
    assert_allclose(kw.fit(rows, "y", "x", spread=True).value(AT).estimate, AT**2, atol=1e-4)


def test_a_long_table_starts_from_a_sample():
    rows = table(60_000)
    found = kw.fit(rows, "y", "x", linear="arm", spread=True).value(rows[:9], part="spread")
    assert_allclose(found.estimate, sigma(rows.x[:9], rows.arm[:9]), rtol=0.02)


def test_its_own_terms_may_name_other_columns():
    rows = table().assign(z=lambda t: t.x, x=np.linspace(0, 1, 600))
    rows["y"] -= np.sin(6 * rows.z) + (rows.arm == "b")
    found = kw.fit(rows, "y", "x", spread=["z", "arm"]).value({"z": AT, "arm": "a"}, part="spread")
    assert (np.abs(found.estimate - sigma(AT)) < 3 * found.std_error).all()


def test_it_is_saved_checked_and_reported(fit, tmp_path):
    fit.save(tmp_path / "model")
    loaded = kw.load(tmp_path / "model")
    assert_agree(loaded.value(AT, part="spread"), fit.value(AT, part="spread"), 1e-6, 1e-6)
    assert_agree(loaded.prediction(AT), fit.prediction(AT), 1e-6, 1e-6)
    assert loaded.check()["passed"].all()
    loaded.report(tmp_path / "page.html")
    assert "in its spread" in (tmp_path / "page.html").read_text("utf-8")
    plain = kw.fit(table(), "y", "x", linear="arm", noise="constant")
    assert kw.compare({"plain": plain, "spread": fit})["model"][0] == "spread"


def test_the_command_line_and_the_estimator(fit, tmp_path, capsys):
    table().to_csv(data := tmp_path / "rows.csv", index=False)
    model, wanted = str(tmp_path / "model"), fit.value({"x": 0.5}, part="spread").estimate[0]
    main(["fit", str(data), "--y", "y", "--x", "x", "--linear", "arm", "--spread", "--save", model])
    capsys.readouterr()
    main(["ask", model, "value", "--at", "x=0.5", "--part", "spread", "--json"])
    assert json.loads(capsys.readouterr().out)["rows"][0]["estimate"] == pytest.approx(wanted)
    own = kw.KernelRegressor(linear="arm", spread=[0, 1]).fit(table()[["x", "arm"]], table().y)
    assert own.result_.value({"x": 0.5}, part="spread").estimate[0] == pytest.approx(wanted)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"spread": True, "loss": "welsch"}, "Leave out loss"),
        ({"spread": True, "noise": "ar1"}, "Leave out noise"),
        ({"spread": True, "family": "poisson"}, "mean sets its spread"),
        ({"spread": "y"}, "is y"),
        ({"spread": []}, "names no column"),
        ({"spread": kw.smooth("arm")}, "holds labels"),
        ({"spread": kw.smooth("x", breaks=0.5)}, "no shape, breaks"),
    ],
)
def test_what_does_not_go_with_it_is_refused(options, words):
    with pytest.raises(kw.KernwiseError, match=words):
        kw.fit(table(), "y", "x", **options)


def test_a_fit_without_it_has_no_such_part():
    with pytest.raises(kw.KernwiseError, match="spread=True"):
        kw.fit(table(), "y", "x").value(0.5, part="spread")
