"""Focused priors that are scored from their leading columns, against all of them scored whole."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import kernwise as kw
from kernwise._fitting import leading

AT = np.linspace(0.02, 0.98, 25)
CURVES = {
    "smooth": lambda x: np.sin(6 * x),
    "peak": lambda x: x + 2 * np.exp(-(((x - 0.3) / 0.02) ** 2)),
    "cusp": lambda x: 2 * np.abs(x - 0.6) ** 0.5,
}


@pytest.mark.parametrize("inputs", [["x"], ["x", "z"]], ids=["curve", "sum"])
@pytest.mark.parametrize("curve", CURVES.values(), ids=CURVES)
def test_leading_columns_give_the_answers_of_whole_roots(monkeypatch, curve, inputs):
    rng = np.random.default_rng(0)
    x, z = rng.uniform(size=(2, 400))
    table = {"x": x, "z": z, "y": rng.normal(curve(x) + z**2 * (len(inputs) - 1), 0.2)}
    at = dict.fromkeys(inputs, AT)
    ranks, evidence = [], leading.Leading._evidence

    def watched(self, roots, ridges, rows, rank):
        ranks.append(rank)
        return evidence(self, roots, ridges, rows, rank)

    monkeypatch.setattr(leading.Leading, "_evidence", watched)
    quick = kw.fit(table, "y", inputs, additive=len(inputs) > 1).value(at)
    assert any(ranks)
    monkeypatch.setattr(leading, "_WORTH", np.inf)
    whole = kw.fit(table, "y", inputs, additive=len(inputs) > 1).value(at)
    assert_allclose((quick.estimate - whole.estimate) / whole.std_error, 0, atol=0.2)
    assert_allclose(quick.std_error, whole.std_error, rtol=0.1)
