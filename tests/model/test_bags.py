import bag_tasks
import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose
from samples import assert_agree, bags, long

import kernwise as kw

POINTS, LABELS = bags()
NEW = bags(4, seed=1)[0]
PAPER = {
    "inner": "gaussian",
    "inner_scale": [1.0, 2.0],
    "outer": "gaussian",
    "outer_scale": 0.8,
    "shrink": False,
    "penalty": 1e-3,
    "intercept": False,
    "noise": "plug-in",
}


def fitted(table=None, **options):
    return kw.fit_bags(
        long(POINTS, LABELS) if table is None else table, "y", ["a", "b"], "bag", **options
    )


@pytest.mark.parametrize("outer", ["linear", "gaussian", "laplace", "cauchy"])
@pytest.mark.parametrize("inner", ["gaussian", "laplace", "matern", "linear"])
def test_the_papers_estimator(inner, outer):
    fit, kernels = (
        fitted(**PAPER | {"inner": inner, "outer": outer}),
        (inner, np.array([1.0, 2.0]), outer, 0.8),
    )
    gram, *blocks = (
        oracle.bag_kernel(a, b, *kernels) for a, b in ((POINTS, POINTS), (NEW, POINTS), (NEW, NEW))
    )
    estimate, spread, bias = oracle.ridge(gram, LABELS, 1e-3, *blocks)
    found = fit.value(long(NEW))
    assert_allclose(found.estimate, estimate, rtol=1e-6)
    assert_allclose(
        found.sampling_error**2, np.mean(fit.residuals**2) * spread.diagonal(), rtol=1e-6
    )
    assert_allclose(found.worst_bias**2, bias.diagonal(), rtol=1e-5)
    assert fit.settings["effective_dimension"] == pytest.approx(
        np.trace(np.linalg.solve(gram + 0.03 * np.eye(30), gram))
    )
    apart = fit.value(long(NEW[:1])) - fit.value(long(NEW[1:2]))
    assert_agree(apart, found[0] - found[1], 1e-6, 1e-6)


def test_a_robust_fit_is_stationary():
    labels = LABELS + 5 * (np.arange(30) == 3)
    fit = fitted(long(POINTS, labels), **PAPER, loss="welsch", loss_scale=0.5)
    gram, r = (
        oracle.bag_kernel(POINTS, POINTS, "gaussian", np.array([1.0, 2.0]), "gaussian", 0.8),
        fit.residuals,
    )
    assert_allclose(labels - r, gram @ (r * np.exp(-2 * r**2)) / 0.03, atol=1e-6)
    assert fit.outliers()["bag"].tolist() == ["3"]


@pytest.mark.parametrize(
    "options",
    [
        PAPER,
        PAPER | {"outer": "cauchy"},
        PAPER | {"outer": "linear"},
        PAPER | {"solver": "nystrom"},
        {"inner": "linear", "shrink": False},
    ],
)
def test_influence_is_the_rate_of_change(options):
    table = long(POINTS, LABELS)
    fit, bag = fitted(table | {"w": np.ones(len(table["y"]))}, point_weights="w", **options), NEW[0]

    def mixed(share):
        return fit.value(
            long([np.vstack([bag, [0.5, -1]])])
            | {"w": [*[(1 - share) / len(bag)] * len(bag), share]}
        )

    found, difference = (
        fit.influence({"a": 0.5, "b": -1}, long([bag])),
        (mixed(1e-3) - mixed(0)) / 1e-3,
    )
    assert_allclose(found.estimate, difference.estimate, rtol=5e-3)
    assert_allclose(found.sampling_error, difference.sampling_error, rtol=5e-3)
    assert_allclose(found.worst_bias, difference.worst_bias, rtol=1e-2, atol=1e-6)


def test_landmarks_come_close_to_exact():
    table = long(*bags(60, 60))
    exact, approximate = (
        fitted(table, **PAPER, solver=s).value(long(NEW)) for s in ("exact", "nystrom")
    )
    assert_agree(approximate, exact, 0.1, 0.1)
    with pytest.warns(kw.KernwiseWarning, match="distances between bags"):
        fitted(table, **PAPER, rank=4)


@pytest.mark.parametrize("options", [PAPER, {}, {"solver": "exact"}])
def test_order_changes_nothing(options):
    table = long(POINTS, LABELS)
    order = np.random.default_rng(0).permutation(len(table["y"]))
    shuffled = {name: values[order] for name, values in table.items()}
    fit, other = fitted(table, **options), fitted(shuffled, **options)
    assert_agree(other.prediction(long(NEW)), fit.prediction(long(NEW)), 1e-4, 1e-4)
    first = list(dict.fromkeys(shuffled["bag"].tolist()))
    assert_allclose(other.residuals, fit.residuals[first], atol=1e-5)
    assert fit.value(shuffled).to_dict()["bag"] == first


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_units_change_nothing(scale):
    def moved(table):
        return table | {"a": (table["a"] + 1e4) * scale}

    assert_agree(
        fitted(moved(long(POINTS, LABELS * scale))).value(moved(long(NEW))) / scale,
        fitted().value(long(NEW)),
    )


def test_a_second_table_linear_terms_and_categories():
    points, labels = bags(80)
    z, table = np.arange(80) % 2, long(points)
    table["kind"] = np.where(table["a"] > 0, "high", "low")
    second = {"bag": np.arange(80)[::-1], "y": (labels + 3 * z)[::-1], "z": z[::-1]}
    apart = kw.fit_bags(table, "y", ["kind", "b"], "bag", labels=second, linear="z")
    together = kw.fit_bags(
        table | {"y": (labels + 3 * z)[table["bag"]], "z": z[table["bag"]]},
        "y",
        ["kind", "b"],
        "bag",
        linear="z",
    )
    assert_agree(apart.coefficients(), together.coefficients(), 1e-9, 1e-9)
    assert apart.coefficients().low < 3 < apart.coefficients().high
    errors = dict(zip(*list(apart.baselines().values())[:2], strict=True))
    assert errors["kernwise"] < errors["mean"] / 3


def test_point_weights_count_like_repeats():
    table = long(POINTS, LABELS)
    counts = np.random.default_rng(0).integers(0, 4, len(table["y"]))
    weighted = fitted(table | {"w": counts}, point_weights="w", **PAPER)
    assert_allclose(
        weighted.residuals,
        fitted({k: v.repeat(counts) for k, v in table.items()}, **PAPER).residuals,
        atol=1e-8,
    )


def test_one_wild_value_sets_no_scale():
    table = long(*bags(80))
    wild = table | {"a": np.append(table["a"][:-1], 1e6)}
    assert_allclose(
        fitted(wild, inner="gaussian").settings["inner_scale"],
        fitted(table, inner="gaussian").settings["inner_scale"],
        rtol=0.05,
    )
    assert np.abs(fitted(wild, inner="linear").residuals).mean() < 0.25


def test_shrinkage_helps_small_bags_and_intervals_hold():
    rng = np.random.default_rng(0)
    train = bag_tasks.noisy("chi-square", rng, rng.choice([5, 20, 400], 300))
    test, truth = bag_tasks.chi_square(rng, np.repeat([5, 200], 200))
    shrunk, plain = (
        bag_tasks.fit(train, **options).value(test)
        for options in ({}, {"shrink": False, "rank": 128})
    )
    assert np.std((shrunk.estimate - truth)[:200]) < np.std((plain.estimate - truth)[:200])
    assert (((shrunk.low < truth) & (truth < shrunk.high)).reshape(2, -1).mean(axis=1) > 0.9).all()
    assert shrunk.std_error[:200].mean() > 2 * shrunk.std_error[200:].mean()


@pytest.mark.parametrize(
    "points",
    [
        [bag[:1] for bag in POINTS],
        [POINTS[0]] * 30,
        [np.tile(POINTS[0], (1000, 1)), *POINTS[1:]],
        POINTS[:3],
    ],
    ids=["one point each", "identical", "one vast", "three"],
)
@pytest.mark.parametrize(
    "options", [{}, {"solver": "exact"}, {"loss": "welsch"}, {"quantile": 0.5}]
)
def test_degenerate_bags_still_answer(points, options):
    values = fitted(long(points, LABELS[: len(points)]), **options).value(long(points[:3]))
    assert np.isfinite([values.low, values.high]).all()
    assert np.abs(values.estimate).max() < 2 * np.abs(LABELS).max()


def test_errors_name_the_bag_or_the_column():
    table = long(POINTS, LABELS)
    varying, absent = table["y"].copy(), np.where(table["bag"] == 17, np.nan, table["y"])
    varying[-1] += 1
    for wrong, said in [
        (lambda: fitted(table | {"y": varying}), "'y' varies within bag '29'"),
        (lambda: fitted(table | {"y": absent}), "no label for bag '17'"),
        (
            lambda: fitted(long(POINTS), labels={"bag": np.arange(29), "y": LABELS[:29]}),
            "no label for bag '29'",
        ),
        (lambda: fitted(**PAPER).value({"bag": 1, "a": [1, 2]}), "no column 'b'"),
        (
            lambda: fitted(**PAPER).value({"bag": 1, "a": [1, 2], "b": [1, None]}),
            "'b' has a missing value",
        ),
        (lambda: fitted(**PAPER).influence({"a": 0, "b": 0}, long(NEW)), "one bag"),
        (lambda: fitted(long(POINTS[:2], LABELS)), "Too few bags"),
        (lambda: fitted(noise="ar1"), "no order"),
    ]:
        with pytest.raises(kw.KernwiseError, match=said):
            wrong()


def test_equal_points_under_two_names_are_two_samples():
    fit = fitted(**PAPER)
    twins = fit.value(long([NEW[0], NEW[0]]))
    assert (twins[0] - twins[1]).std_error[0] > 0.01
    assert (twins[0] - fit.value(long(NEW[:1]))).std_error[0] < 1e-4


def test_what_a_dropped_term_would_tell_of_a_bag_is_not_identified():
    table, new = long(POINTS, LABELS), long(NEW, np.zeros(4))
    with pytest.warns(kw.KernwiseWarning, match="redundant"):
        fit = fitted(table | {"dose": np.full(len(table["bag"]), 5.0)}, linear="dose")
    usual, other = (new | {"dose": np.full(len(new["bag"]), dose)} for dose in (5.0, 9.0))
    assert_allclose(fit.value(usual).high, fit.value(new).high)
    with pytest.warns(kw.KernwiseWarning, match="not identified"):
        found = fit.value(other)
    assert np.isinf(found.std_error).all()
    assert np.isfinite((found[0] - found[1]).std_error).all()


def test_labels_whose_keys_were_saved_as_floats(tmp_path):
    table, path = long(POINTS, LABELS), tmp_path / "labels.csv"
    table["bag"] = np.repeat(np.arange(len(POINTS)), [len(bag) for bag in POINTS])
    path.write_text("bag,y\n" + "".join(f"{k}.0,{y:.17g}\n" for k, y in enumerate(LABELS)))
    apart = fitted({name: table[name] for name in ("a", "b", "bag")}, labels=path)
    assert_allclose(apart.residuals, fitted(table).residuals)
