"""Each guarantee, on each kind of model, under a Gaussian, a robust and a count family."""

import functools
import warnings

import numpy as np
import pandas as pd
import pytest

import kernwise as kw

FAMILIES = {"gaussian": {}, "robust": {"loss": "huber"}, "counts": {"family": "poisson"}}
MODELS = {"curve": {"x": "x"}, "sum": {"x": ["x", "z"], "additive": True}}
MODELS |= {"surface": {"x": ["x", "z"]}, "bags": {"x": "point", "bag": "id", "inner": "linear"}}
AT = {"x": [0.1, 0.8], "z": [0.3, 0.6]}
GUARANTEES = {}


@functools.cache
def table(family):
    """x leaves a gap, ``echo`` follows x, and the levels of ``dose`` are not in sorted order."""
    rng = np.random.default_rng(4)
    x, z = np.append(rng.uniform(0, 0.3, 45), rng.uniform(0.7, 1, 45)), rng.random(90)
    dose = pd.Categorical(rng.choice(["low", "mid", "high"], 90), ["low", "mid", "high"])
    spent, f = np.exp(2 * z), np.sin(3 * x) + 0.5 * dose.codes - z
    y = rng.poisson(spent * np.exp(f)) if family == "counts" else f + rng.normal(0, 0.2, 90)
    echo = np.sin(12 * x) + rng.normal(0, 0.02, 90)
    return pd.DataFrame({"x": x, "z": z, "dose": dose, "spent": spent, "y": y, "echo": echo})


def in_bags(rows):
    long = rows.assign(id=np.arange(len(rows))).loc[rows.index.repeat(3)]
    return long.assign(point=long.x + np.tile([-0.01, 0, 0.01], len(rows)))


def fitted(model, family, rows=None, **options):
    rows, options = table(family) if rows is None else rows, FAMILIES[family] | options
    options = {"linear": "dose"} | ({"exposure": "spent"} if family == "counts" else {}) | options
    with warnings.catch_warnings(action="ignore"):
        if model == "bags":
            return kw.fit_bags(in_bags(rows), "y", **MODELS[model], **options)
        return kw.fit(rows, "y", **MODELS[model], **options)


usual = functools.cache(fitted)


def values(fit, **held):
    asked = pd.DataFrame(AT | held)
    return fit.value(in_bags(asked) if isinstance(fit, kw.BagFit) else asked)


def assert_alike(found, wanted, errors=1e-6):
    assert found.estimate == pytest.approx(wanted.estimate, abs=errors * wanted.std_error.min())
    assert found.std_error == pytest.approx(wanted.std_error, rel=errors)


def guarantee(*models):
    return lambda check: GUARANTEES.setdefault(check.__name__, (check, models or MODELS))[0]


@guarantee()
def weighted_averages(model, family, _):
    """A column that is left out is averaged by exposure, and never by precision."""
    rows = table(family)
    fit = usual(model, family) if family == "counts" else fitted(model, family, weights="spent")
    masses = rows.spent if family == "counts" else rows.spent * 0 + 1
    shares = masses.groupby(rows.dose, observed=True).sum() / masses.sum()
    each = sum(share * values(fit, dose=level).estimate for level, share in shares.items())
    assert values(fit).estimate == pytest.approx(each)
    if model != "bags":
        at_rows = fit.value(rows[["x", "z", "dose"]]).estimate
        assert fit.average().estimate == pytest.approx(np.average(at_rows, weights=masses))


@guarantee("curve", "sum", "surface")
def copies(model, family, _):
    fit = fitted(model, family, pd.concat([table(family)] * 3))
    assert_alike(values(fit), values(usual(model, family)))
    assert "Only 90 of the 270 rows differ" in str(fit.summary())
    assert fit.residuals == pytest.approx(np.tile(usual(model, family).residuals, 3), abs=1e-6)


@guarantee("curve", "sum", "surface")
def confounding(model, family, _):
    fit = fitted(model, family, linear=["echo", "dose"])
    with pytest.warns(kw.KernwiseWarning, match="'echo' follows the inputs"):
        effect = fit.coefficients()[0]
    assert effect.low < 0 < effect.high


@guarantee("curve", "sum", "surface")
def gaps(model, family, _):
    with pytest.warns(kw.KernwiseWarning, match="in a gap: no row has x"):
        usual(model, family).value({"x": 0.5, "z": 0.5})


@guarantee()
def order_of_levels(model, family, _):
    assert usual(model, family).coefficients().to_dict()["term"] == [
        "dose[mid]",
        "dose[high]",
    ]


@guarantee()
def saving(model, family, folder):
    usual(model, family).save(folder / "model.kw")
    assert_alike(values(kw.load(folder / "model.kw")), values(usual(model, family)))


@guarantee()
def rows_in_parts(model, family, folder):
    rows, fit = table(family), usual(model, family)
    rows = in_bags(rows) if model == "bags" else rows
    for k, part in enumerate(np.array_split(np.arange(len(rows)), 4)):
        rows.iloc[part].to_parquet(folder / f"{k}.parquet")
    options = FAMILIES[family] | ({"exposure": "spent"} if family == "counts" else {})
    again = (kw.fit_bags if model == "bags" else kw.fit)(
        folder, "y", linear="dose", **MODELS[model], **options
    )
    assert_alike(values(again), values(fit))
    assert_alike(again.coefficients(), fit.coefficients())


@pytest.mark.parametrize(
    ("model", "family", "name"),
    [
        (model, family, name)
        for model in MODELS
        for family in FAMILIES
        for name, (_, models) in GUARANTEES.items()
        if model in models
    ],
)
def test_a_guarantee_holds(model, family, name, tmp_path):
    GUARANTEES[name][0](model, family, tmp_path)
