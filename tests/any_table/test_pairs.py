"""Interactions that are found by their evidence. Coverage is in ``studies/whole_tables.py``."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import kernwise as kw
from kernwise._terms.stencils import Stencils

PAIRS = {
    "a:b": lambda t: 2.5 * np.sin(5 * t.a) * (t.b - 0.5),
    "b:g": lambda t: 2.5 * (t.b - 0.5) * (t.g == "p") - 2.5 * (t.b - 0.5) * (t.g == "q"),
    "g:h": lambda t: 1.2 * ((t.g == "p") == (t.h == "u")) - 0.6,
}


def drawn(pairs, n=800, family="gaussian"):
    rng = np.random.default_rng(3)
    table = pd.DataFrame(rng.random((n, 3)), columns=["a", "b", "c"])
    table = table.assign(g=rng.choice(["p", "q", "r"], n), h=rng.choice(["u", "v"], n))
    f = (table.a - table.b + sum(PAIRS[name](table) for name in pairs)).to_numpy()
    if family == "gaussian":
        return table.assign(y=rng.normal(f, 0.3)), f
    y = rng.binomial(1, expit(2 * f)) if family == "binomial" else rng.poisson(np.exp(1 + f))
    return table.assign(y=y), f


def pairs_of(fit):
    return {name for name in fit.terms()["term"] if ":" in name}


@pytest.fixture(scope="module")
def fit():
    return kw.fit(drawn(PAIRS)[0], "y")


def test_each_kind_of_pair_is_found_and_no_other(fit):
    table, f = drawn(PAIRS)
    found = fit.value(table)
    assert pairs_of(fit) == {*PAIRS}
    assert np.mean((found.low < f) & (f < found.high)) > 0.9
    assert not pairs_of(kw.fit(drawn([])[0], "y"))


@pytest.mark.parametrize(
    "options",
    [{"family": "binomial"}, {"family": "poisson"}, {"loss": "welsch"}, {"quantile": 0.5}],
)
def test_pairs_are_found_under_every_family(options):
    table = drawn(["a:b"], 1200, options.get("family", "gaussian"))[0]
    assert pairs_of(kw.fit(table, "y", **options)) == {"a:b"}


def test_a_given_sum_gains_pairs_only_if_asked():
    table, options = drawn(["a:b", "b:g"])[0], {"x": ["a", "b"], "additive": True, "linear": "g"}
    assert pairs_of(kw.fit(table, "y", **options)) == set()
    assert pairs_of(kw.fit(table, "y", interactions="auto", **options)) == {"a:b", "b:g"}
    assert len(pairs_of(kw.fit(table, "y", interactions=1, **options))) == 1
    with pytest.raises(kw.KernwiseError, match="interactions=0"):
        kw.fit(table, "y", interactions="auto", tune="reml", **options)


def test_a_pair_counts_in_every_question(fit, tmp_path):
    fit.save(tmp_path / "model.kw")
    loaded, at = kw.load(tmp_path / "model.kw"), {"a": 0.3, "c": 0.5, "g": "p", "h": "u"}
    assert loaded.term("a:b").estimate == pytest.approx(fit.term("a:b").estimate)
    ends = loaded.value(at | {"b": [0.4999, 0.5001]}).estimate
    slope = loaded.slope(at | {"b": 0.5}, "b")
    assert slope.estimate == pytest.approx(np.diff(ends) / 0.0002, rel=1e-4)
    assert abs(slope.estimate - (2.5 * np.sin(1.5) + 1.5)) < 3 * slope.std_error
    rows = drawn(PAIRS)[0].assign(b=0.8)
    assert fit.value({"b": 0.8}).estimate == pytest.approx(fit.value(rows).estimate.mean())
    assert len(fit.plot()) == 8


def test_the_compiled_pass_agrees_with_the_design(fit):
    basis, rng = fit._model.posterior.mixture.solver.basis, np.random.default_rng(0)
    x, weights, y = basis.data, rng.random(len(basis.data)), rng.random(len(basis.data))
    stencils, design = (
        Stencils.of(basis.pieces, basis.places, [], x.shape[1]),
        basis.design(x).toarray(),
    )
    sums = stencils.sums(x, weights, np.ones((1, len(x))), y, basis.size)
    assert np.allclose(sums[: basis.size, : basis.size], design.T * weights @ design)
