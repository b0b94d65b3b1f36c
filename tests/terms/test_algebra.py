"""A sum's bases and block elimination, against dense algebra."""

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import block_diag

import kernwise as kw


def table(n=240, levels=40, seed=0):
    rng = np.random.default_rng(seed)
    who, x = np.arange(n) % levels, rng.uniform(0, 10, n)
    y = np.sin(x) + rng.normal(size=levels)[who] * (1 + np.cos(x) / 2) + rng.normal(0, 0.4, n)
    rest = {"site": who // 4, "z": rng.normal(size=n), "w": rng.uniform(0.5, 2, n)}
    return {"x": x, "who": who.astype(str), "batch": rng.integers(7, size=n), "y": y} | rest


def noise_covariance(block, dependence):
    scale = block.precision**-0.5
    if dependence.correlation:
        steps = np.abs(block.clock[:, None] - block.clock) / dependence.spacing
        if dependence.by_row:
            rows, apart = np.arange(len(block)), np.abs(block.clock[:, None] - block.clock) > 2
            steps = np.where(apart, np.inf, np.abs(rows[:, None] - rows))
        serial = (1 - dependence.independent) * abs(dependence.correlation) ** steps
        return (serial + dependence.independent * np.eye(len(block))) * scale * scale[:, None]
    shared = 0 if block.cluster is None else block.cluster[:, None] == block.cluster
    return np.diag(scale**2) + dependence.ratio * shared


@pytest.mark.parametrize(
    ("options", "eliminated"),
    [
        ({"random": "batch"}, True),
        ({"cluster": "who", "random": "who"}, True),
        ({"cluster": "site", "random": "who"}, False),
        ({"noise": "ar1", "random": "who"}, True),
    ],
)
def test_one_setting_is_generalised_least_squares(options, eliminated):
    data, options = table(levels=16), {"noise": "constant"} | options
    if options["noise"] == "ar1":
        data["y"] = data["y"] + np.sin(5 * data["x"] + data["who"].astype(int))
    terms = kw.smooth("x", by="who")
    fit = kw.fit(data, "y", terms, linear="z", weights="w", tune="reml", **options)
    part = fit._model.posterior.mixture.parts[0]
    basis, block, kernel = part.solver.basis, part.rows, part.system.kernel
    assert (basis.local is not None) == eliminated
    # Least squares on the whitened rows, with the prior as further rows.
    order = np.concatenate(basis.places, axis=None)
    pairs = zip(basis.pieces, kernel.roots, strict=True)
    root = block_diag(*(np.kron(np.eye(piece.levels), own) for piece, own in pairs))
    design = np.hstack([basis.design(block.x).toarray()[:, order] @ root, block.terms.T])
    lower = np.linalg.cholesky(noise_covariance(block, part.solver.dependence))
    white = np.linalg.solve(lower, np.column_stack([design, block.y]))
    stacked = np.vstack([white[:, :-1], np.eye(root.shape[1], design.shape[1])])
    inverse = np.linalg.pinv(stacked, rcond=1e-15)
    hat = design @ inverse[:, : len(block)]
    assert part.fitted()(block) == pytest.approx(hat @ white[:, -1], abs=1e-5)
    forms = ((design @ inverse) ** 2).sum(axis=1)
    assert part.leverages(block) == pytest.approx((forms * block.precision).clip(0, 1), rel=1e-4)
    assert part.dimension == pytest.approx(np.trace(np.linalg.solve(lower, hat)), rel=1e-4)


def test_a_random_intercept_matches_the_balanced_analysis_of_variance():
    rng = np.random.default_rng(1)
    who, x = np.divmod(np.arange(150), 5)
    y = (2 * rng.normal(size=30)[who] + rng.normal(size=150)).reshape(30, 5)
    y -= y.mean(axis=0)  # so that the curve has nothing to fit
    fit = kw.fit({"who": who, "x": x, "y": y.ravel()}, "y", "x", random="who", tune="reml")
    within = ((y - y.mean(axis=1)[:, None]) ** 2).sum() / (150 - 30 - 1)
    between = y.mean(axis=1).var(ddof=1) - within / 5
    assert fit.settings["random"]["who"] == pytest.approx([between**0.5], rel=0.02)


@pytest.mark.parametrize(
    "term",
    [
        kw.smooth("x", period=4),
        kw.smooth("x", by="z", warp="sqrt"),
        kw.smooth("x", breaks=5),
        kw.smooth("x", "z", period={"x": 6}),
    ],
    ids=repr,
)
def test_derivatives_are_those_of_the_values(term):
    fit, x, step = kw.fit(table(), "y", term, tune="reml"), np.array([1.03, 3.3, 7.71]), 1e-4
    below, above = (fit.value({"x": x + k * step, "z": 0.3}).estimate for k in (-1, 1))
    at = {"x": x, "z": 0.3} if "z" in fit._schema.names else {"x": x}
    assert fit.slope(at, "x").estimate == pytest.approx((above - below) / (2 * step), abs=1e-5)
    # Second differences would magnify the rounding of a surface's values, 1e-10, by 1 / step^2.
    lower, upper = (fit.slope(at | {"x": x + k * step}, "x").estimate for k in (-1, 1))
    second = (upper - lower) / (2 * step)
    assert fit.derivative(at, {"x": 2}).estimate == pytest.approx(second, abs=0.002)


@pytest.mark.parametrize("x", [["x", "z"], [kw.smooth("x", "z"), kw.smooth("w", by="half")]])
def test_an_omitted_column_is_the_mean_over_the_rows(x):
    rows = pd.DataFrame(table(90, 1)).assign(half=lambda t: t.batch > 3)
    rows["y"] += rows.z * np.cos(rows.x / 2)
    fit = kw.fit(rows, "y", x, linear="batch")
    for name, place in (("x", 3.0), ("z", 0.5), ("batch", 2)):
        short, whole = fit.value({name: place}), fit.average(rows.assign(**{name: place}))
        assert short.estimate == pytest.approx(whole.estimate, abs=0.06 * whole.std_error[0])
        assert short.std_error == pytest.approx(whole.std_error, rel=0.03)
    slope = fit.average_slope("x", rows.assign(z=0.5))
    assert fit.slope({"z": 0.5}, "x").estimate == pytest.approx(slope.estimate, abs=0.01)


def test_many_answers_at_once_equal_a_few():
    fit = kw.fit(table(), "y", kw.smooth("x", period=5), cluster="site")
    many = fit.value(fit.grid(400))
    assert many.std_error[:3] == pytest.approx(fit.value(fit.grid(400)["x"][:3]).std_error)


@pytest.mark.parametrize(
    "options",
    [
        {"x": [kw.smooth("x", breaks=[3, 7]), kw.smooth("z", period=1.5)], "linear": "site"},
        {"x": kw.smooth("x", by="who"), "random": {"batch": ["z"]}, "weights": "w"},
        {"x": [kw.smooth("x", by="z"), kw.smooth("w", period=1, by="who")]},
        {"x": kw.smooth("x", by="half", pool=False), "random": ["who", "batch"]},
    ],
)
def test_the_compiled_pass_equals_products_of_the_design(options):
    data = table()
    data |= {"x": np.append(data["x"][:-2], [3, 7]), "half": data["site"] > 4}
    solver = kw.fit(data, "y", penalty=0.01, **options)._model.posterior.mixture.solver
    basis, many = solver.basis, solver.rows.take(np.arange(24_000) % 240)
    assert basis.stencils(many.x) is not None
    design = np.hstack([basis.design(solver.rows.x).toarray(), solver.rows.columns.T])
    wanted = 100 * design.T * solver.rows.precision @ design
    found = solver.on(many).gram.times(np.eye(len(wanted)))
    np.testing.assert_allclose(found, wanted, atol=1e-11 * np.abs(wanted).max())
    coefficients = np.cos(np.arange(basis.size))
    np.testing.assert_allclose(
        basis.values(many.x, coefficients)[:240], design[:, : basis.size] @ coefficients, atol=1e-11
    )
