"""Input on which regression libraries tend to fail, on every solver."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from samples import AT, assert_agree, hill, sine

import kernwise as kw

solvers = pytest.mark.parametrize("solver", ["dense", "state-space", "grid", "nystrom"])
seeds, powers = st.integers(0, 1000), st.integers(-12, 12)
choices = st.sampled_from([{}, {"loss": "welsch"}, {"noise": "varying"}, {"quantile": 0.8}])


@solvers
@given(seeds, powers, powers, st.sampled_from([0, 1.7e6]), choices)
def test_units_change_nothing_else(solver, seed, x_power, y_power, shift, options):
    table, across, up = sine(seed=seed), 10.0**x_power, 10.0**y_power
    moved = {"x": (table["x"] + shift) * across, "y": (table["y"] + shift) * up}
    plain, other = (kw.fit(t, "y", "x", solver=solver, **options) for t in (table, moved))
    assert_agree(other.value((AT + shift) * across) / up - shift, plain.value(AT))
    assert_agree(other.slope((AT + shift) * across) * across / up, plain.slope(AT))


@given(seeds, powers)
def test_units_and_order_with_two_inputs(seed, power):
    table, order = hill(80, seed), np.random.default_rng(seed).permutation(80)
    moved = {
        name: values[order] * (10.0**power if name == "a" else 1) for name, values in table.items()
    }
    plain, other = (kw.fit(t, "y", ["a", "b"]) for t in (table, moved))
    assert_agree(other.value(moved), plain.value(table)[order])


def assert_same_in_other_units(inputs, y, terms):
    def fitted(unit, zero):
        moved = {name: unit * np.asarray(values) + zero for name, values in inputs.items()}
        between = {name: (values[1:] + values[:-1]) / 2 for name, values in moved.items()}
        return kw.fit({**moved, "y": y}, "y", terms).value(between)

    plain = fitted(1.0, 0.0)
    for unit, zero in [(0.1, 0.3), (7.3, -11.0), (1 / 3, 0.7)]:
        assert_agree(fitted(unit, zero), plain, errors=1e-4, widths=1e-4)


@pytest.mark.parametrize(
    "doses", [[0, 1, 2, 4, 6, 8, 10], [0, 1, 3, 7, 8, 9, 11, 12], [0, *2 ** np.arange(8)]]
)
def test_rounding_settles_no_tie_among_round_doses(doses):
    x = np.repeat(doses, 6)
    y = np.random.default_rng(0).normal(2 * x / (x + 6), 0.05)
    assert_same_in_other_units({"x": x}, y, "x")


@pytest.mark.parametrize("terms", [["a", "b"], [kw.smooth(["a", "b"]), "c"]], ids=["alone", "sum"])
def test_rounding_settles_no_tie_on_a_grid(terms):
    rng = np.random.default_rng(0)
    a, b = (own.ravel() for own in np.meshgrid(np.arange(25), np.arange(5)))
    y = rng.normal(np.sin(a / 4) * np.cos(b / 2) + np.cos(2 * b), 0.1)
    inputs = {"a": a, "b": b} | ({} if terms == ["a", "b"] else {"c": rng.random(len(a))})
    assert_same_in_other_units(inputs, y, terms)


@solvers
@settings(max_examples=6)
@given(seeds)
def test_row_order_and_identities(solver, seed):
    table, order = sine(seed=seed), np.random.default_rng(seed).permutation(120)
    fit, other = (
        kw.fit(t, "y", "x", solver=solver) for t in (table, {k: v[order] for k, v in table.items()})
    )
    assert_allclose(other.residuals, fit.residuals[order], atol=1e-5)
    assert_agree(0.5 * fit.average_slope(over=(0.2, 0.7)), fit.value(0.7) - fit.value(0.2))
    shared = {"nu": 2.5} if solver == "state-space" else {}  # it has no Gaussian kernel
    assert_agree(
        *(kw.fit(table, "y", "x", solver=s, **shared).value(AT) for s in (solver, "auto")), 0.1, 0.1
    )
    slopes = fit.slope(AT)
    band = slopes.interval(simultaneous=True)
    assert ((band.low <= slopes.low) & (slopes.high <= band.high)).all()


@solvers
@pytest.mark.parametrize("kind", [np.int64, np.float32, np.uint16])
def test_narrow_number_types(solver, kind):
    table = sine() | {"x": np.arange(120.0)}
    narrow = kw.fit(table | {"x": (table["x"] + 10_000).astype(kind)}, "y", "x", solver=solver)
    assert_agree(narrow.slope(10_050), kw.fit(table, "y", "x", solver=solver).slope(50))


@solvers
@pytest.mark.parametrize(("places", "sweeps"), [(3, 40), (25, 10), (12, 100)])
def test_near_ties_are_like_ties(solver, places, sweeps):
    rng, x = np.random.default_rng(0), np.tile(np.linspace(0, 1, places), sweeps)
    y = np.sin(4 * x) + 0.2 * rng.normal(size=len(x))
    tied, near = (
        kw.fit({"x": v, "y": y}, "y", "x", solver=solver)
        for v in (x, x + 1e-8 * rng.normal(size=len(x)))
    )
    assert_agree(near.value(AT), tied.value(AT), 0.02, 0.02)
    assert np.isfinite(near.slope(x[:3]).std_error).all()


@solvers
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"loss": "welsch"},
        {"quantile": 0.3},
        {"noise": "varying"},
        {"noise": "ar1"},
        {"tune": "gcv"},
    ],
)
def test_a_constant_or_a_line_is_reproduced(solver, options):
    x = sine()["x"]
    constant, line = (
        kw.fit({"x": x, "y": y}, "y", "x", solver=solver, **options)
        for y in (0 * x + 7.3, 2 * x + 1)
    )
    assert_allclose(
        constant.prediction(AT).high if "quantile" not in options else constant.value(AT).high, 7.3
    )
    assert_allclose(line.slope(AT).estimate, 2, atol=1e-4)
    assert_allclose(line.derivative(AT, 2).estimate, 0, atol=1e-3)
    assert np.isfinite(
        [constant.slope(AT).p_value, line.slope(AT).interval(simultaneous=True).low]
    ).all()
    assert constant.argmax().status == "flat"


@solvers
@pytest.mark.parametrize(
    "options", [{}, {"penalty": 1e-14, "length_scale": 0.3}, {"loss": "cauchy"}]
)
def test_noiseless_data(solver, options):
    table = sine(noise=0)
    fit = kw.fit(table, "y", "x", solver=solver, **options)
    for answers in (fit.value(table), fit.slope(table), fit.integral((0.1, 0.9))):
        assert np.isfinite(
            [answers.std_error, answers.sampling_error, answers.worst_bias, answers.p_value]
        ).all()
        assert (answers.cov().diagonal() >= 0).all()
    assert_allclose(fit.value(AT).estimate, np.sin(6 * AT), atol=1e-3)


@solvers
def test_a_constant_input_is_left_out_and_not_identified(solver):
    fit = kw.fit(sine() | {"c": np.full(120, 5.0)}, "y", ["c", "x"], solver=solver)
    assert_agree(
        fit.value({"x": AT, "c": 5}), kw.fit(sine(), "y", "x", solver=solver).value(AT), 1e-6, 1e-6
    )
    with pytest.warns(kw.KernwiseWarning, match="not identified"):
        unknown = (
            fit.slope({"x": AT, "c": 5}, "c"),
            fit.value({"x": 0.5, "c": 6}),
            fit.average_slope("c"),
        )
    assert all(
        (answers.std_error == np.inf).all() and (answers.low == -np.inf).all()
        for answers in unknown
    )
    assert fit.argmax().location["c"] == 5


@pytest.mark.parametrize("solver", ["dense", "nystrom"])
def test_two_identical_inputs(solver):
    table, at = sine(), {"x": AT, "z": AT}
    fit = kw.fit(table, "y", "x", tune="reml")
    twice = kw.fit(table | {"z": table["x"]}, "y", ["x", "z"], solver=solver, tune="reml")
    assert_agree(twice.value(at), fit.value(AT), 0.6, 0.35)
    assert (twice.slope(at, "x").std_error == np.inf).all()
    assert_agree(twice.slope(at, "x") + twice.slope(at, "z"), fit.slope(AT), 0.6, 0.4)


@pytest.mark.parametrize("nu", [2.2, 2.5, 3, 5])
def test_derivatives_at_training_points(nu):
    table = hill(50, inputs=3)
    fit = kw.fit(table, "y", list("abc"), nu=nu, length_scale=0.7)
    for order in ({"a": 1}, {"a": 1, "b": 1}, {"c": 2}):
        assert_agree(
            fit.derivative(table, order), fit.derivative(table | {"a": table["a"] + 1e-12}, order)
        )


@solvers
def test_copies_are_no_evidence_that_there_is_no_noise(solver):
    twice = {name: np.tile(values, 2) for name, values in sine().items()}
    with pytest.warns(kw.KernwiseWarning, match="exact copies"):
        fit = kw.fit(twice, "y", "x", solver=solver, noise="constant")
    assert_agree(fit.value(AT), kw.fit(sine(), "y", "x", solver=solver).value(AT))


def test_what_a_dropped_term_would_tell_is_not_identified():
    treated = np.arange(120) % 2
    fit = kw.fit(
        sine() | {"site": np.array(["a", "b"])[treated], "t": treated},
        "y",
        "x",
        linear=["site", "t"],
    )
    errors = fit.value({"x": 0.5, "site": "a", "t": [0, 1]}).std_error
    assert errors[0] == pytest.approx(fit.value({"x": 0.5, "site": "a"}).std_error[0])
    assert errors[1] == np.inf


@pytest.mark.parametrize("n", range(140, 160))
def test_residuals_of_mere_rounding_make_no_overflow(n):
    found = kw.fit({"x": np.arange(n), "y": 2.0 * np.arange(n) + 1}, "y", "x").value(7.5)
    np.testing.assert_allclose([found.low, found.high], 16, atol=1e-3)


def test_a_quantile_of_a_constant_is_that_constant():
    table = {"x": np.arange(900) % 4, "z": (np.arange(900) % 4) ** 2, "y": np.ones(900)}
    fit = kw.fit(table, "y", "x", linear="z", quantile=0.99, penalty=1e-3)
    np.testing.assert_allclose(fit.value([0, 3]).high, 1)


def test_uneven_noise_along_two_columns_that_sort_alike():
    rng = np.random.default_rng(0)
    x = rng.lognormal(0, 1, 900)
    table = {"x": x, "z": x**2, "y": rng.normal(0, 0.1 + x)}
    errors = kw.fit(table, "y", "x", linear="z").prediction({"x": [0.4, 3], "z": [0.16, 9]})
    np.testing.assert_allclose(errors.std_error, [0.5, 3.1], rtol=0.25)
