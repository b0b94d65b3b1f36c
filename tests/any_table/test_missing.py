"""Rows that lack cells, in a fit and in a question; and levels that a fit has not seen."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import kernwise as kw

RNG, N = np.random.default_rng(5), 300
WHOLE = pd.DataFrame({"a": RNG.random(N), "b": RNG.random(N), "z": RNG.normal(size=N)})
WHOLE["g"] = RNG.choice(["p", "q", "r"], N)
F = np.sin(4 * WHOLE.a) + WHOLE.b + 0.3 * WHOLE.z + (WHOLE.g == "q")
WHOLE["y"] = RNG.normal(F, 0.2)
LACKS = RNG.random((N, 4)) < 0.15
GAPPED = WHOLE.assign(y=WHOLE.y + 2 * LACKS[:, 0] - 1.5 * LACKS[:, 3])
GAPPED = GAPPED.mask(np.pad(LACKS, ((0, 0), (0, 1))))
MODELS = {
    "any table": {},
    "sum": {"x": ["a", "b"], "additive": True, "linear": ["z", "g"]},
    "surface": {"x": ["a", "b"], "linear": ["z", "g"]},
    "curve": {"x": "a", "linear": ["z", "g"]},
}


@pytest.mark.parametrize("model", MODELS)
def test_being_missing_has_its_own_effect(model, tmp_path):
    kw.fit(GAPPED, "y", missing="keep", **MODELS[model]).save(tmp_path / "model.kw")
    fit = kw.load(tmp_path / "model.kw")
    assert fit.settings["n"] == N
    shift = fit.difference({"a": (np.nan, 0.0)})
    assert abs(shift.estimate - 2 - np.sin(4 * WHOLE.a).mean()) < 3 * shift.std_error < 1
    assert fit.difference({"g": (None, "p")}).estimate == pytest.approx(-1.5 + 1 / 3, abs=0.3)
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        assert fit.value(GAPPED).estimate == pytest.approx(GAPPED.y - fit.residuals)
    assert not any("rows asked at" in str(own.message) for own in said)


def test_a_row_without_y_is_still_dropped():
    table = GAPPED.assign(y=GAPPED.y.where(np.arange(N) >= 10))
    assert np.isnan(kw.fit(table, "y").held_out()).tolist() == [True] * 10 + [False] * (N - 10)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize("model", MODELS)
def test_a_missing_cell_is_as_if_its_column_were_left_out(model, family):
    table = WHOLE.assign(y=np.random.default_rng(0).poisson(np.exp(F)))
    fit = kw.fit(table, "y", family=family, **MODELS[model])
    rows = WHOLE[:5].drop(columns="y")
    rows.loc[[1, 3], "a"], rows.loc[[2, 3], "g"], rows.loc[4, "z"] = np.nan, None, np.nan
    with pytest.warns(kw.KernwiseWarning, match="4 had no value of 'a', 'z', 'g'"):
        values, new = fit.value(rows), fit.prediction(rows)
    for k, row in rows.iterrows():
        alone = fit.value(row.dropna().to_dict())
        assert [values.low[k], values.high[k]] == pytest.approx([alone.low[0], alone.high[0]])
        assert new.high[k] == pytest.approx(fit.prediction(row.dropna().to_dict()).high[0], rel=0.1)
    assert fit.average(rows).estimate == pytest.approx(values.estimate.mean())


@pytest.mark.parametrize("model", MODELS)
def test_a_new_level_is_as_uncertain_as_the_levels_differ(model):
    fit, rows = kw.fit(WHOLE, "y", **MODELS[model]), WHOLE[:3].assign(g=["p", "new", "new"])
    with pytest.warns(kw.KernwiseWarning, match="2 held a new level of 'g'"):
        found = fit.value(rows)
    assert found.estimate[1:] == pytest.approx(fit.value(rows[1:].drop(columns="g")).estimate)
    assert found.std_error[0] < 0.1 < 0.47 < found.std_error[1] < 0.8
    assert (found[1] - found[2]).std_error < 0.15  # both rows are of one level
    with pytest.raises(kw.KernwiseError, match="'new', which the fit has not seen"):
        fit.value(rows.to_dict("list"))
    with pytest.raises(kw.KernwiseError, match="'colour' is no column"):
        fit.value({"a": 0.5, "colour": "red"})


def test_a_long_table_streams_with_its_gaps(tmp_path, monkeypatch):
    whole = kw.fit(GAPPED, "y", interactions=0)
    for k, rows in enumerate(np.array_split(np.arange(N), 3)):
        GAPPED.iloc[rows].assign(c=1.0).to_parquet(tmp_path / f"{k}.parquet")
    monkeypatch.setattr("kernwise._io.sources.SAMPLE", 50)
    monkeypatch.setattr("kernwise._io.streamed.SAMPLE", 1000)
    streamed = kw.fit(tmp_path, "y", interactions=0)
    assert type(streamed._model.observed).__name__ == "Streamed"
    assert streamed.held_out() == pytest.approx(whole.held_out(), abs=0.1)


@pytest.mark.parametrize("kind", [kw.KernelRegressor, kw.KernelClassifier])
def test_the_estimators_take_text_and_gaps_in_a_pipeline(kind):
    model = make_pipeline(
        FunctionTransformer(), kind(additive=True, interactions="auto", missing="keep")
    )
    X, y = GAPPED.drop(columns="y"), GAPPED.y > 1.5 if kind is kw.KernelClassifier else GAPPED.y
    assert model.fit(X[:200], y[:200]).score(X[200:], y[200:]) > 0.75
    assert len(model.predict(X[:2].assign(g="new"))) == 2
