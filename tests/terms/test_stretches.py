"""``until``: rows that saw the mean, or the total, of the predictor over a stretch."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import assert_agree

import kernwise as kw
from kernwise._cli.main import main

AT = np.linspace(1, 9, 9)
MEANS, TOTALS = (kw.smooth("start", until="end", total=total) for total in (False, True))


def readings(n=200, seed=0, longest=3.0):
    """Of 2 + sin(2 t), over stretches that overlap."""
    rng = np.random.default_rng(seed)
    start, length = rng.uniform(-1, 10, n), rng.uniform(0.1, longest, n)
    total = 2 * length + (np.cos(2 * start) - np.cos(2 * (start + length))) / 2
    table = pd.DataFrame({"start": start, "end": start + length, "z": rng.uniform(size=n)})
    table["arm"] = rng.choice(["a", "b"], n)
    return table.assign(mean=rng.normal(total / length, 0.1), total=rng.normal(total, 0.1))


@pytest.mark.parametrize(
    "terms",
    [
        [MEANS],
        [kw.smooth("start", until="end", by="arm"), kw.smooth("z", by="start")],
        [kw.smooth("start", until="end", breaks=4), kw.smooth("start", period=np.pi)],
        [kw.smooth("start", "z", until="end")],
    ],
    ids=["curve", "by", "break and period", "surface"],
)
def test_a_row_is_fitted_by_the_mean_of_the_whole_predictor(terms):
    table = readings()
    fit = kw.fit(table, "mean", terms, tune="reml")
    for row in table[:6].itertuples():
        cuts = np.unique(np.clip([row.start, 4, row.end], row.start, row.end))
        nodes, masses = np.polynomial.legendre.leggauss(200)
        halves = np.diff(cuts)[:, None] / 2
        at = {"start": (cuts[:-1, None] + halves * (1 + nodes)).ravel(), "z": row.z, "arm": row.arm}
        mean = fit.value(at).estimate @ (halves * masses).ravel() / (row.end - row.start)
        assert row.mean - fit.residuals[row.Index] == pytest.approx(mean, abs=1e-6)


@pytest.mark.parametrize(("y", "term"), [("mean", MEANS), ("total", TOTALS)])
def test_the_curve_behind_the_readings_is_covered(y, term):
    hits = []
    for seed in range(30):
        found = kw.fit(readings(100, seed), y, term).value(AT)
        hits.append(np.abs(found.estimate - 2 - np.sin(2 * AT)) < found.high - found.estimate)
    assert 0.92 < np.mean(hits) < 0.995


def test_stretches_of_no_length_are_points():
    table = readings().assign(end=lambda t: t.start)
    stretched = kw.fit(table, "mean", [MEANS, "z"], noise="constant")
    plain = kw.fit(table, "mean", ["start", "z"], additive=True, noise="constant")
    assert_agree(stretched.value(table[:9]), plain.value(table[:9]), 1e-4, 1e-4)


def test_totals_keep_their_units(tmp_path):
    table, new = readings(400), readings(3000, 1)
    table.loc[7, "total"] += 3
    kw.fit(table, "total", TOTALS, loss="welsch").save(tmp_path / "model")
    fit = kw.load(tmp_path / "model")
    assert fit.settings["noise_sd"] == pytest.approx(0.1, rel=0.15)
    assert_allclose(table.total - fit.residuals, fit.prediction(table).estimate, atol=1e-8)
    outliers = fit.outliers()
    assert outliers["residual"][outliers["row"] == 7] == pytest.approx(3, abs=0.4)
    found = fit.prediction(new[new.end < 10])
    covered = (found.low < new.total[new.end < 10]) & (new.total[new.end < 10] < found.high)
    assert_allclose(covered.groupby(new.end - new.start > 1).mean(), 0.95, atol=0.03)
    assert "total per unit of start" in str(fit.value(5))
    assert kw.fit(table, "total", TOTALS, noise=0.1).settings["noise_sd"] == pytest.approx(0.1)
    fit.report(tmp_path / "page.html")
    assert f"<td>{table.total[7]:.3g}" in (tmp_path / "page.html").read_text("utf-8")


def test_counts_over_stretches_of_dates():
    rng, days = np.random.default_rng(0), np.arange(0, 700, 7)
    start, rate = np.datetime64("2020-01-01") + days, 5 + np.sin((days + 3.5) / 60)
    table = {"start": start, "end": start + 7, "calls": rng.poisson(7 * rate)}
    fit = kw.fit(table, "calls", TOTALS, family="poisson", link="identity")
    found = fit.value(start + np.timedelta64(84, "h"))
    assert (np.abs(found.estimate - rate) < 3 * found.std_error).all()
    assert_allclose(table["calls"] - fit.residuals, fit.prediction(table).estimate, atol=1e-6)


def test_on_the_command_line(tmp_path, capsys):
    readings().to_csv(data := tmp_path / "rows.csv", index=False)
    assert main(["fit", str(data), "--y", "total", "--smooth", "start,until=end,total=true"]) == 0
    assert "total as a function of start" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("change", "x", "options", "words"),
    [
        (-1.0, MEANS, {}, "row 5.*'end' is before 'start'"),
        (0.0, TOTALS, {}, "row 5.*a total needs some length"),
        (1.0, MEANS, {"link": "log"}, "identity link"),
        (1.0, MEANS, {"linear": "end"}, "another role"),
        (1.0, MEANS, {"warp": "sqrt"}, "a warp"),
        (1.0, [MEANS, kw.smooth("z", until="end")], {}, "one stretch"),
    ],
)
def test_bad_stretches_are_refused(change, x, options, words):
    table = readings()
    table.loc[5, "end"] = table.start[5] + change
    with pytest.raises(kw.KernwiseError, match=words):
        kw.fit(table, "total", x, **options)


def test_a_new_total_needs_its_end():
    with pytest.raises(kw.KernwiseError, match="Give both 'start' and 'end'"):
        kw.fit(readings(), "total", TOTALS).prediction(5)
