import hard_cases
import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose
from samples import AT, assert_agree, hill, sine
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, Matern
from sklearn.kernel_ridge import KernelRidge

import kernwise as kw

PAPER = {"length_scale": 0.3, "penalty": 1e-3, "intercept": False, "noise": "plug-in"}
SOLVERS = ["dense", "state-space"]


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("nu", [0.5, 1.5, 2.5, 3.5])
def test_the_papers_estimator_with_ties(solver, nu):
    table = sine(80)
    x, y = table["x"].round(2), table["y"]
    fit, at = (
        kw.fit({"x": x, "y": y}, "y", "x", nu=nu, solver=solver, **PAPER),
        np.array([0.5, x[0], -0.2, 0.5, 0.31]),
    )
    gram = oracle.matern(x, x, nu, 0.3)
    variance = np.mean((y - oracle.ridge(gram, y, 1e-3, gram, gram)[0]) ** 2)
    questions = [(fit.value(at), oracle.matern(at, x, nu, 0.3), oracle.matern(at, at, nu, 0.3))]
    if nu > 1:
        questions.append((fit.slope(at), *oracle.matern_slopes(at, x, nu, 0.3)))
    for found, cross, prior in questions:
        estimate, spread, bias = oracle.ridge(gram, y, 1e-3, cross, prior)
        assert_allclose(found.estimate, estimate, rtol=1e-6)
        assert_allclose(found.sampling_error**2, variance * spread.diagonal(), rtol=1e-6)
        assert_allclose(found.worst_bias**2, bias.diagonal(), rtol=1e-6)
        assert_allclose(found.interval(bias="none").cov(), variance * spread, rtol=1e-6, atol=1e-11)
        assert_allclose(found.cov(), variance * (spread + bias / 0.08), rtol=1e-6, atol=1e-11)
    coefficients = np.linalg.solve(gram + 0.08 * np.eye(80), y)
    assert fit.settings["norm"] ** 2 == pytest.approx(coefficients @ gram @ coefficients)
    assert fit.settings["solver"] == solver


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("noise", [0.2, "ar1"])
def test_linear_terms_weights_and_serial_noise(solver, noise):
    rng, table = np.random.default_rng(1), sine(70)
    x, z, w = table["x"], rng.normal(size=70), rng.uniform(0.5, 2, 70)
    y = table["y"] + z + np.sin(70 * x) / 3
    settings = {"length_scale": 0.3, "penalty": 1e-3, "solver": solver, "noise": noise}
    fit = kw.fit({"x": x, "y": y, "z": z, "w": w}, "y", "x", linear="z", weights="w", **settings)
    steps = np.abs(x[:, None] - x) / np.median(np.diff(np.sort(x)))
    omega = fit.settings.get("correlation", 0.0) ** steps / np.sqrt(np.outer(w, w)) * w.mean()
    blocks = oracle.matern(AT, x, 2.5, 0.3), oracle.matern(AT, AT, 2.5, 0.3)
    terms, linear = np.column_stack([np.ones(70), z]), np.tile([1, 0.5], (4, 1))
    estimate, spread, bias = oracle.ridge(
        oracle.matern(x, x, 2.5, 0.3), y, 1e-3, *blocks, terms, linear, omega
    )
    found = fit.value({"x": AT, "z": 0.5})
    assert_allclose(found.estimate, estimate, rtol=1e-6)
    assert_allclose(found.cov(), fit.settings["noise_sd"] ** 2 * (spread + bias / 0.07), rtol=1e-6)
    assert_allclose(found.worst_bias**2, bias.diagonal(), rtol=1e-6)


@pytest.mark.parametrize("solver", [*SOLVERS, "grid"])
@pytest.mark.parametrize("kind", [{"own": 0.6, "tied": True}, {"by_row": True}])
def test_serial_noise_with_an_independent_part_or_by_row(solver, kind):
    table = hard_cases.serial(np.random.default_rng(0), n=200, **kind)[0]
    x, y = table.values()
    fit = kw.fit(table, "y", "x", noise="ar1", length_scale=0.3, penalty=1e-2, solver=solver)
    settings, gaps = fit.settings, np.diff(x)
    assert (settings["correlation_step"] == "row") == ("by_row" in kind)
    assert (settings["independent_share"] > 0.1) == ("own" in kind)
    times = np.arange(200) if "by_row" in kind else x / np.median(gaps[gaps > 0])
    own, serial = (
        settings["independent_share"],
        settings["correlation"] ** np.abs(times[:, None] - times),
    )
    gram, cross, prior = (oracle.matern(*pair, 2.5, 0.3) for pair in ((x, x), (AT, x), (AT, AT)))
    omega, terms = own * np.eye(200) + (1 - own) * serial, (np.ones((200, 1)), np.ones((4, 1)))
    estimate, spread, bias = oracle.ridge(gram, y, 1e-2, cross, prior, *terms, omega)
    found, tolerance = fit.value(AT), 0.01 if solver == "grid" else 1e-6
    assert_allclose(found.estimate, estimate, atol=tolerance)
    variances = settings["noise_sd"] ** 2 * (spread + bias / 2).diagonal()
    assert_allclose(found.std_error**2, variances, rtol=tolerance)


@pytest.mark.parametrize("options", [{"nu": 1.7}, {"kernel": "gaussian"}])
def test_dense_agrees_with_scikit_learn(options):
    table, at = hill(60), hill(5, seed=1)
    x, new = (np.column_stack([t["a"], t["b"]]) for t in (table, at))
    kernel = Matern([0.4, 0.9], nu=1.7) if "nu" in options else RBF([0.4, 0.9])
    settings = {"length_scale": [0.4, 0.9], "penalty": 1e-3, "intercept": False, "noise": 0.06**0.5}
    found = kw.fit(table, "y", ["a", "b"], **settings, **options).value(at)
    ridge = KernelRidge(alpha=0.06, kernel="precomputed").fit(kernel(x), table["y"])
    process = GaussianProcessRegressor(kernel, alpha=0.06, optimizer=None).fit(x, table["y"])
    assert_allclose(found.estimate, ridge.predict(kernel(new, x)), rtol=1e-7)
    assert_allclose(found.cov(), process.predict(new, return_cov=True)[1], rtol=1e-6, atol=1e-10)


@pytest.mark.parametrize(
    "options", [{}, {"noise": "varying"}, {"noise": "ar1"}, {"loss": "welsch"}, {"tune": "loo"}]
)
def test_both_solvers_tune_alike(options):
    dense, filtered = (kw.fit(sine(), "y", "x", solver=s, nu=2.5, **options) for s in SOLVERS)
    assert_agree(filtered.slope(AT), dense.slope(AT))
    assert_agree(filtered.integral((0.2, 0.7)), dense.integral((0.2, 0.7)))


def test_worst_bias_keeps_its_digits_at_large_n():
    def bias(n, solver):  # the ridge falls as the rows thin, so the fit's bandwidth stays the same
        x = (np.arange(n) + 0.5) / n
        return (
            kw.fit({"x": x, "y": x}, "y", "x", **PAPER | {"penalty": 1e-9}, solver=solver)
            .value(0.5)
            .worst_bias
        )

    assert_allclose(bias(200_000, "state-space"), bias(1000, "dense"), rtol=1e-3)
