import re

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure
from samples import bags, hill, long, sine

import kernwise as kw

NASTY = "<script>$\\frac{$ \"&'\x1b[31m"


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (
            lambda: kw.fit(sine(), "y", "x"),
            r"y rises as x goes from .* It falls as x .*highest point is at x = 0\.2",
        ),
        (lambda: kw.fit(sine(), "y", "x", nu=0.5, quantile=0.5), "0.5 quantile"),
        (lambda: kw.fit(sine() | {"x": np.arange(120).astype("m8[h]")}, "y", "x"), r"\) a day"),
        (
            lambda: kw.fit(hill(), "y", ["a", "b"], loss="welsch", tune="reml"),
            "One input at a time.*Welsch",
        ),
        (
            lambda: kw.fit(hill(80, inputs=4), "y", list("abcd"), tune="reml"),
            "Observed against fitted",
        ),
        (
            lambda: kw.fit_bags(long(*bags()), "y", ["a", "b"], "bag"),
            "Baselines.*Influence along.*Suspect labels",
        ),
    ],
)
def test_reports_are_whole_and_self_contained(make, said, tmp_path):
    make().report(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert re.search(said, page, re.DOTALL)
    assert {source[:22] for source in re.findall(r'src="([^"]*)', page)} == {
        "data:image/png;base64,"
    }
    assert len(page) < 1e6


def test_users_text_stays_text(tmp_path):
    table, before = sine(), dict(matplotlib.rcParams)
    fit = kw.fit(
        {NASTY: table["x"], NASTY + "y": table["y"], "g": [NASTY, "$"] * 60},
        NASTY + "y",
        NASTY,
        linear="g",
    )
    fit.report(tmp_path / "page.html")
    for html in (
        (tmp_path / "page.html").read_text("utf-8"),
        fit._repr_html_(),
        fit.coefficients()._repr_html_(),
        fit.argmax()._repr_html_(),
    ):
        assert "<script>" not in html
        assert "&lt;script&gt;" in html
    assert "\x1b" not in repr(fit) + repr(fit.coefficients())
    for drawn in (fit.coefficients(), fit.argmax()):
        drawn.plot(Figure().subplots()).figure.savefig(
            tmp_path / "plot.png"
        )  # bad mathematics would raise
    assert dict(matplotlib.rcParams) == before


def test_plots_take_and_return_labelled_axes(fit):
    ax = Figure().subplots()
    assert fit.slope(fit.grid()).interval(simultaneous=True).plot(ax) is ax
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("x", "slope of y along x")
    assert ax.get_legend_handles_labels()[1] == [
        "95% band",
        "estimate",
        "surely above zero",
        "surely below zero",
    ]
    surface = kw.fit(hill(), "y", ["a", "b"]).argmax().plot()
    assert (surface.get_xlabel(), surface.get_ylabel()) == ("a", "b")
