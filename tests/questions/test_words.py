"""Headings, summaries and advice. Each remedy is followed, and must mend its case."""

import numpy as np
import pandas as pd
import pytest
import quiet
from samples import sine

import kernwise as kw


@pytest.fixture(scope="module")
def counts():
    rng = np.random.default_rng(0)
    x, site = rng.uniform(-3, 7, 200), rng.choice(["EWR", "JFK"], 200)
    rows = {"x": x, "site": site, "y": rng.poisson(np.exp(1 + np.sin(x) + (site == "EWR")))}
    return kw.fit(rows, "y", "x", linear="site", family="poisson")


@pytest.mark.parametrize(
    ("ask", "heading"),
    [
        (lambda f: f.difference({"site": ("EWR", "JFK")}), "Difference in y, EWR against JFK"),
        (lambda f: np.exp(f.difference({"x": (2, 0)}, scale="link")), "Rate ratio, x 2 against 0"),
        (lambda f: np.exp(f.coefficients()), "Rate ratios"),
        (lambda f: np.exp(f.value(1, scale="link")), "y"),
        (lambda f: f.slope(1) * 7, "7 × slope of y along x"),
        (lambda f: f.value(1) / f.value(2), "Ratio of y"),
        (lambda f: f.integral((0, 5)), "Integral of y over x from 0 to 5"),
    ],
)
def test_headings(counts, ask, heading):
    assert repr(ask(counts)).startswith(f"{heading} (95%")


def test_answers_keep_their_columns_through_arithmetic(counts):
    first, second = (counts.value({"x": [1, 2], "site": site}) for site in ("EWR", "JFK"))
    columns = (100 * (first - second) / 2).to_dict()
    assert (columns["x"], columns["site"], columns["against site"]) == (
        [1, 2],
        ["EWR"] * 2,
        ["JFK"] * 2,
    )
    assert list(first.combine([0.5, 0.5]).to_dict())[:2] == ["site", "estimate"]
    assert counts.integral({"x": (0, 1), "site": "JFK"}).to_dict()["site"] == ["JFK"]


def test_a_summary_leads_with_the_data_and_ends_with_the_kernel(counts):
    text = counts.summary().text()
    parts = ["200 rows", "Held-out error", "What matters", "p_value", "site[JFK]", "matern"]
    assert sorted(parts, key=text.index) == parts
    assert "squared\n" not in text


def failed(fit):
    found = fit.check()
    return dict(
        zip(found["check"][~found["passed"]], found["finding"][~found["passed"]], strict=True)
    )


def batches(rng, rows):
    batch = np.arange(len(rows)) // 20
    return rows.assign(batch=batch, y=rows.y + rng.normal(0, 0.3, 15)[batch])


@pytest.mark.parametrize(
    ("spoil", "options", "check", "words", "mended"),
    [
        (batches, {}, "serial", "to random", {"random": "batch"}),
        (
            lambda rng, rows: rows.assign(
                y=rng.poisson(rng.gamma(2, 5 * np.exp(np.sin(6 * rows.x))))
            ),
            {"family": "poisson", "noise": 1},
            "dispersion",
            "Leave the option noise out",
            {"family": "poisson"},
        ),
        (
            lambda rng, rows: rows.assign(y=rng.normal(rows.x, 0.1 + rows.x) - 5),
            {"noise": "constant"},
            "dispersion",
            "noise='varying'",
            {"noise": "varying"},
        ),
        (
            lambda rng, rows: rows.assign(y=rng.gamma(k := 50**rows.x, 1 / k)),
            {"family": "gamma"},
            "dispersion",
            "spread=True",
            {"family": "gamma", "spread": True},
        ),
        (
            lambda rng, rows: rows.assign(y=rng.gamma(2, np.exp(rows.x))),
            {},
            "distribution",
            "family='gamma'",
            {"family": "gamma"},
        ),
        (
            lambda rng, rows: rows.assign(y=rows.y + 5 * (rows.index % 40 == 0)),
            {},
            "influence",
            "loss='welsch'",
            {"loss": "welsch"},
        ),
    ],
)
def test_a_remedy_mends_its_case(spoil, options, check, words, mended):
    rows = pd.DataFrame(sine(300)).sample(frac=1, random_state=0, ignore_index=True)
    rows = spoil(np.random.default_rng(0), rows)
    assert words in failed(kw.fit(rows, "y", "x", **options))[check]
    assert check not in failed(kw.fit(rows, "y", "x", **mended))


def test_rows_that_were_sorted_by_y_are_not_serial():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.random(200), "y": rng.normal(size=200)}).sort_values("y")
    assert "serial" not in failed(kw.fit(rows, "y", "x"))


def test_a_lone_row_is_named():
    rows = sine()
    rows["x"][7], rows["y"][2] = 3.0, np.nan
    with pytest.warns(kw.KernwiseWarning, match="carry some of these estimates: row 7,"):
        kw.fit(rows, "y", "x").value(3.0)


def test_a_sound_surface_draws_no_warning(monkeypatch):
    monkeypatch.setattr(quiet, "DRAWS", 4)
    assert not quiet.warned("Gaussian", "a surface, 80 rows")
