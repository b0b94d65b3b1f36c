import datetime

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import AT, assert_agree, hill, sine
from scipy.integrate import quad
from scipy.stats import qmc

import kernwise as kw


@pytest.mark.parametrize(
    "weight",
    [
        None,
        np.cos,
        lambda x: x > 0.3141,
        lambda x: np.exp(-(((x - 0.3141) / 1e-3) ** 2)),
        lambda x: np.sin(200 * x),
    ],
)
def test_integrals_match_adaptive_quadrature(fit, weight):
    found = fit.integral((0.1, 0.8), weight)
    breaks = np.sort(np.append(np.linspace(0.1, 0.8, 9)[1:-1], [0.3141, 0.31, 0.32]))
    wanted = quad(
        lambda x: fit._mean(x)[0] * (weight(x) if weight else 1),
        0.1,
        0.8,
        points=breaks,
        epsabs=1e-8,
    )[0]
    assert abs(found.estimate[0] - wanted) < 1e-3 * found.std_error[0]


def test_two_inputs_against_a_fine_lattice():
    table = hill()
    table["y"] += 1000  # the level must not magnify the error at a jump in the weight
    fit, side = kw.fit(table, "y", ["a", "b"], tune="reml"), (np.arange(60) + 0.5) / 60
    a, b = (values.ravel() for values in np.meshgrid(side, side))
    box = {"a": (0, 1), "b": (0, 1)}
    assert_agree(fit.integral(box), fit.average({"a": a, "b": b}), 0.02)
    assert_agree(
        fit.integral(box, lambda a, b: 2.0 * (a > 0.5)),
        fit.average({"a": (0.5, 1), "b": (0, 1)}),
        0.1,
        0.05,
    )
    crossed = {"a": side.repeat(150) / 2, "b": np.tile(table["b"], 60)}
    assert_agree(2 * fit.integral({"a": (0, 0.5)}), fit.average(crossed), 0.02, 0.05)
    assert_agree(
        fit.average_slope("b"), fit.slope(table, "b").combine(np.full(150, 1 / 150)), 1e-6, 1e-6
    )


def test_five_inputs():
    fit = kw.fit(hill(200, inputs=5), "y", list("abcde"), tune="reml")
    cloud = dict(zip("abcde", qmc.Sobol(5, rng=1).random(2**14).T, strict=True))
    found = fit.average(dict.fromkeys("abcde", (0, 1)))
    assert abs(found.estimate[0] - fit._mean(cloud).mean()) < 0.2 * found.std_error[0]


@pytest.mark.parametrize("warp", [None, "log", "sqrt", {"a": "log"}])
@pytest.mark.parametrize(
    "order", [{"a": 0, "b": 0}, {"a": 1, "b": 0}, {"a": 1, "b": 1}, {"a": 2, "b": 1}]
)
def test_each_derivative_is_the_slope_of_the_one_below(warp, order):
    fit = kw.fit(hill(60), "y", ["a", "b"], nu=6.5, warp=warp, length_scale=1.0)
    above, below = (fit.derivative({"a": 0.4 + step, "b": 0.6}, order) for step in (5e-3, -5e-3))
    assert_agree(
        (above - below) / 0.01,
        fit.derivative({"a": 0.4, "b": 0.6}, order | {"a": order["a"] + 1}),
        0.02,
    )


def test_a_warp_is_a_fit_on_that_scale():
    table = sine()
    warped, plain = (
        kw.fit(table | {"x": table["x"] ** 2}, "y", "x", warp="sqrt"),
        kw.fit(table, "y", "x"),
    )
    assert_agree(warped.value(AT**2), plain.value(AT))
    assert_agree(warped.integral((0, 0.81)), plain.integral((0, 0.9), lambda u: 2 * u))
    assert warped.argmax().location["x"] == pytest.approx(
        plain.argmax().location["x"] ** 2, rel=1e-3
    )
    with pytest.raises(kw.KernwiseError, match="no slope at x = 0"):
        warped.slope(0)


def test_dates_zones_and_durations(fit):
    table = sine()
    spans = pd.to_timedelta(100 * table["x"], unit="D")
    start = pd.Timestamp("2020-03-01", tz="Europe/Berlin")
    dated, timed = (
        kw.fit(pd.DataFrame(table | {"x": x}), "y", "x") for x in (start + spans, spans)
    )
    moment = (start + pd.Timedelta(days=35)).to_pydatetime()  # after the clocks change
    for at in (moment, moment.astimezone(datetime.UTC), "2020-04-05 01:00", "2020-04-04T23:00Z"):
        assert_agree(100 * dated.slope(at), fit.slope(0.35), 1e-4, 1e-4)
    assert_agree(
        timed.integral((datetime.timedelta(10), np.timedelta64(50, "D"))) / 100,
        fit.integral((0.1, 0.5)),
    )
    assert "per day" in repr(dated.slope(moment))
    assert_allclose(dated.value(dated.grid(5)).estimate, fit.value(fit.grid(5)).estimate, atol=1e-6)
    assert dated.argmax().contains(dated.argmax().location)
    with pytest.raises(kw.KernwiseError, match="fitted as a date"):
        dated.value(5)


def changed(name, row, value):
    table = sine()
    table[name] = [value if k == row else v for k, v in enumerate(table[name].tolist())]
    return table


@pytest.mark.parametrize(
    ("table", "options", "said"),
    [
        (sine(), {"y": "why"}, "no column 'why'.*'x', 'y'"),
        (changed("x", 7, "abc"), {}, "'x' holds 'abc' at row 7.*not a number.*Correct"),
        (changed("y", 7, np.inf), {}, "'y' holds inf at row 7.*Correct"),
        (changed("y", 7, None), {"missing": "error"}, "'y' has a missing value.*missing='drop'"),
        (sine() | {"x": np.ones(120)}, {}, "x is constant.*varies"),
        (sine(2), {}, "Too few rows.*Add rows"),
        (sine() | {"x": np.ones(7)}, {}, "differ in length"),
        (sine(), {"loss": "welsh"}, "Did you mean 'welsch'"),
        (sine(), {"penalty": -1}, "penalty=-1"),
        (sine(), {"quantile": 0.5, "loss": "huber"}, "Leave loss out"),
        (sine() | {"w": -np.ones(120)}, {"weights": "w"}, "negative weight"),
        (changed("x", 7, -1.0), {"warp": "log"}, "cannot take x = -1"),
        (sine(2500) | {"id": np.arange(2500).astype(str)}, {"linear": "id"}, "limit is 1,000"),
        ([1, 2, 3], {}, "as a table"),
    ],
)
def test_bad_input_names_the_cause_and_the_remedy(table, options, said):
    with pytest.raises(kw.KernwiseError, match=said):
        kw.fit(table, **{"y": "y", "x": "x"} | options)


def test_bad_questions(fit):
    for wrong, said in [
        (lambda: fit.derivative(0.5, 3), "needs nu above 3.*nu=3.5"),
        (lambda: kw.fit(sine(30), "y", "x", kernel="gaussian").derivative(0.5, 99), "limit"),
        (lambda: fit.value([0.5, np.nan]), "missing value"),
        (lambda: fit.value([]), "no rows"),
        (lambda: fit.integral((0.8, 0.2)), "low first"),
        (lambda: fit.integral((0, 1), lambda x: x * np.nan), "NaN"),
        (lambda: fit.slope(0.5, "z"), "wrt='z'"),
    ]:
        with pytest.raises(kw.KernwiseError, match=said):
            wrong()


def test_incomplete_rows_are_counted_and_marked():
    with pytest.warns(kw.KernwiseWarning, match="Dropped 1 row"):
        fit = kw.fit(changed("y", 7, None), "y", "x")
    assert np.flatnonzero(np.isnan(fit.residuals)).tolist() == [7]
