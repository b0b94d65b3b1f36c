import numpy as np
import pytest
from curves import f3
from samples import assert_agree, hill, sine

import kernwise as kw
from kernwise._io.ties import Ties

GRID = np.linspace(0.01, 0.99, 50)


def awkward(kind):
    table = sine(6000)
    x, noise = table["x"], table["y"] - np.sin(6 * table["x"])
    x = {"stray": np.append(x[1:], 500.0), "heaped": x.round(1), "skewed": x**4}.get(kind, x)
    return {"x": x, "y": (f3(x) if kind == "f3" else np.sin(6 * x)) + noise}


@pytest.mark.parametrize(
    ("kind", "nu"),
    [
        ("plain", 2.5),
        ("f3", 2.5),
        ("stray", 2.5),
        ("heaped", 2.5),
        ("skewed", 2.5),
        ("plain", 1.5),
        ("plain", 0.5),
    ],
)
def test_grid_is_close_to_exact_or_falls_back(kind, nu):
    grid, exact = (
        kw.fit(awkward(kind), "y", "x", nu=nu, solver=s) for s in ("grid", "state-space")
    )
    assert_agree(grid.value(GRID), exact.value(GRID), 0.1, 0.1)
    if nu > 1:
        assert_agree(grid.slope(GRID), exact.slope(GRID), 0.1, 0.1)
    assert np.abs(exact.residuals).mean() < 0.18
    assert (grid.settings["solver"] == "grid") == (nu > 1)


@pytest.mark.parametrize(
    "options",
    [{"nu": 3.0}, {"kernel": "gaussian"}, {"noise": "ar1"}, {"cluster": "g"}, {"quantile": 0.3}],
)
@pytest.mark.parametrize("solver", ["grid", "nystrom"])
def test_every_option_on_the_approximate_solvers(solver, options):
    table = sine(250) | {"g": np.arange(250) % 20}
    table["y"] += table["g"] % 3 / 10
    approximate, dense = (kw.fit(table, "y", "x", solver=s, **options) for s in (solver, "dense"))
    assert approximate.settings["solver"] == solver
    assert_agree(approximate.slope(GRID), dense.slope(GRID), 0.1, 0.1)
    assert_agree(approximate.average(), dense.average(), 0.1, 0.1)
    assert approximate.argmax().low["x"] == pytest.approx(dense.argmax().low["x"], abs=0.005)


@pytest.mark.parametrize("options", [{}, {"loss": "cauchy"}, {"noise": "varying"}])
def test_nystrom_grows_until_it_is_close_to_exact(options):
    table, at = hill(1200, inputs=3), hill(40, seed=1, inputs=3)
    given = {"length_scale": 0.6, **options}
    approximate, dense = (
        kw.fit(table, "y", list("abc"), solver=s, **given) for s in ("nystrom", "dense")
    )
    assert_agree(approximate.value(at), dense.value(at), 0.1, 0.1)


@pytest.mark.parametrize(
    ("solver", "said"), [("nystrom", "had not settled"), ("grid", "too coarse")]
)
def test_too_low_a_rank_warns(solver, said):
    with pytest.warns(kw.KernwiseWarning, match=said):
        kw.fit(awkward("f3"), "y", "x", solver=solver, rank=12)


def test_auto_picks_by_size_and_shape():
    fits = (kw.fit(sine(n), "y", "x", tune="reml") for n in (200, 500, 20_000))
    assert [fit.settings["solver"] for fit in fits] == ["dense", "state-space", "grid"]
    assert kw.fit(sine(200), "y", "x").settings["solver"] == "grid"
    assert kw.fit(hill(6000), "y", ["a", "b"], length_scale=0.5).settings["solver"] == "nystrom"


@pytest.mark.parametrize(
    ("table", "options", "said"),
    [
        (sine(500_000), {"solver": "dense"}, r"GB of memory.*solver='grid'"),
        (sine(), {"solver": "state-space", "nu": 2.0}, "nu = 0.5.*'grid'"),
        (
            sine() | {"g": np.arange(120) % 12},
            {"solver": "state-space", "cluster": "g"},
            "cluster.*'dense'",
        ),
        (hill(), {"solver": "grid"}, "one input.*'nystrom'"),
    ],
)
def test_a_solver_that_cannot_work_names_another(table, options, said):
    with pytest.raises(kw.KernwiseError, match=said):
        kw.fit(table, "y", [name for name in table if name in "xab"], **options)


@pytest.mark.parametrize("options", [{}, {"loss": "huber"}, {"weights": "w", "linear": "c"}])
def test_merging_tied_rows_changes_no_answer(options):
    rng = np.random.default_rng(0)
    a, b, c, w = rng.uniform(size=(4, 6000))
    a, b = a.round(1), b.round(2)
    table = {"a": a, "b": b, "c": c, "w": w, "y": np.sin(4 * a) * b + c + rng.normal(0, 0.2, 6000)}
    assert len(Ties.among(np.column_stack([a, b])).distinct) == len(set(zip(a, b, strict=True)))

    given = {"solver": "nystrom", "rank": 60, "length_scale": [0.6, 1.4], "penalty": 3e-5}

    def answers(table):
        fit = kw.fit(table, "y", ["a", "b"], **given, **options)
        return fit.value({"a": GRID, "b": 0.4}), fit.average_slope("a")

    apart = table | {"b": b + 1e-13 * rng.normal(size=6000)}
    for pair in zip(answers(table), answers(apart), strict=True):
        assert_agree(*pair, 0.01, 0.01)


def test_landmarks_keep_a_surfaces_curve_along_each_input(tmp_path):
    rng = np.random.default_rng(0)
    a, b = rng.uniform(size=(2, 1000))
    table = {"a": a, "b": b, "y": rng.normal(0.13 * np.sin(16 * a) + np.sin(5 * b), 0.7)}
    at = {"a": np.linspace(0.05, 0.95, 19), "b": 0.5}
    fit, exact = (kw.fit(table, "y", ["a", "b"], solver=name) for name in ("auto", "dense"))
    assert fit.settings["solver"] == "nystrom"
    found, wanted = fit.slope(at, "a"), exact.slope(at, "a")
    assert (np.abs(found.estimate - wanted.estimate) < 0.15 * wanted.std_error).all()
    ratios = found.std_error / wanted.std_error  # what landmarks miss may only widen them
    assert 0.98 < ratios.min() < ratios.max() < 1.2
    fit.save(tmp_path / "surface.kw")
    assert_agree(kw.load(tmp_path / "surface.kw").slope(at, "a"), fit.slope(at, "a"), 1e-6, 1e-6)
