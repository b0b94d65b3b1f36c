"""Sobol's indices against known ones, and held-out predictions against fits without each row."""

import numpy as np
import pandas as pd
import pytest

import kernwise as kw

RNG, N = np.random.default_rng(7), 250
TABLE = pd.DataFrame(RNG.uniform(-1, 1, (N, 3)), columns=["a", "b", "c"])
TABLE["y"] = RNG.normal(TABLE.a + 2 * TABLE.a * TABLE.b, 0.1)
BOX, PAIR = dict.fromkeys("abc", (-1, 1)), (4 / 9) / (1 / 3 + 4 / 9)


@pytest.mark.parametrize("x", [None, ["a", "b", "c"]], ids=["sum", "surface"])
def test_the_indices_of_a_product(x):
    fit = kw.fit(TABLE, "y", x)
    found = fit.relevance(BOX)
    assert found["feature"].tolist() == ["a", "b", "c"]
    for kind, truth in {"share": [1 - PAIR, 0, 0], "total": [1, PAIR, 0]}.items():
        assert found[kind] == pytest.approx(truth, abs=0.02)
        assert (found[f"{kind}_low"] <= truth).all()
        assert (found[f"{kind}_high"] >= np.array(truth) - 1e-3).all()
        assert (found[f"{kind}_high"] - found[f"{kind}_low"]).max() < 0.08
    pairs = fit.relevance(BOX, pairs=True).to_pandas().set_index("feature")
    assert pairs.share.to_dict() == pytest.approx({"a:b": PAIR, "a:c": 0, "b:c": 0}, abs=0.02)


def test_the_shares_of_a_linear_model_are_those_of_least_squares():
    table = TABLE.assign(g=np.resize(["p", "q", "r"], N))
    table["y"] = RNG.normal(table.a + (table.g == "q"), 0.3)
    fit = kw.fit(table, "y", [], linear=["a", "g", "c"])
    columns = np.column_stack([np.ones(N), table.a, table.c, table.g == "q", table.g == "r"])
    parts = columns * np.linalg.lstsq(columns, table.y)[0]
    each = np.array([parts[:, 1].var(), parts[:, 3:].sum(axis=1).var(), parts[:, 2].var()])
    found = fit.relevance().to_pandas().set_index("feature").loc[["a", "g", "c"]]
    assert found.total.to_numpy() == pytest.approx(each / each.sum())
    assert (found.total_low > 0).tolist() == [True, True, False]


def test_pure_noise_establishes_nothing():
    found = kw.fit(TABLE.assign(y=RNG.normal(size=N)), "y").relevance()
    assert not found["total_low"].any()
    assert "total_high" in repr(found).splitlines()[0]


@pytest.mark.parametrize("cluster", [None, "group"])
def test_held_out_is_the_fit_without_that_row(cluster):
    table = TABLE[:40].assign(group=np.arange(40) // 4)
    found = kw.fit(table, "y", [], linear=["a", "b"], noise="constant", cluster=cluster)
    ratio = found._model.posterior.mixture.solver.dependence.ratio
    columns, units = np.column_stack([np.ones(40), table.a, table.b]), table.group.to_numpy()
    covariance = np.eye(40) + ratio * (units[:, None] == units)
    for k in (0, 17):
        kept = units != units[k] if cluster else np.arange(40) != k
        weighted = np.linalg.solve(covariance[kept][:, kept], columns[kept])
        slopes = np.linalg.solve(weighted.T @ columns[kept], weighted.T @ table.y[kept])
        assert found.held_out()[k] == pytest.approx(columns[k] @ slopes, abs=1e-5)


def test_held_out_counts_are_on_the_scale_of_y():
    table = TABLE.assign(time=RNG.uniform(5, 20, N))
    table["y"] = RNG.poisson(table.time * np.exp(table.a))
    options = {"x": [], "linear": "a", "exposure": "time", "noise": 1}
    others = kw.fit(table[1:], "y", **options).value(table[:1]).estimate
    assert kw.fit(table, "y", **options).held_out()[0] == pytest.approx(others, rel=1e-4)
