"""Coverage where a bend along one input is near the limit of detection."""

import numpy as np
from common import Page, covers, each, fit_curve
from curves import generator
from scipy.stats import qmc

import kernwise as kw

ROWS, NOISE, DRAWS = 300, 0.7, 20
BENDS = {
    "arch": lambda u: (u - 0.5) ** 2,
    "one cycle": lambda u: np.sin(2 * np.pi * u),
    "bump": lambda u: np.exp(-((u - 0.35) ** 2) / 0.02),
    "2.5 cycles": lambda u: np.sin(5 * np.pi * u),
    "skew (held out)": lambda u: u * np.exp(-6 * u),
    "ripple (held out)": lambda u: np.cos(11 * u**1.3),
}


def measure(name, t, inputs, replicates, size=ROWS):
    """Coverage of values and of slopes along the bend."""
    bend, u = BENDS[name], np.linspace(0, 1, 1000)
    height = t * NOISE / size**0.5 / np.std(bend(u) - np.polyval(np.polyfit(u, bend(u), 1), u))

    def f(x):
        return height * bend(x[:, 0]) + 0.5 * x[:, 0] + np.sin(5 * x[:, 1:]).sum(axis=1)

    names, rows = ["x", "z"][:inputs], []
    at, step = 0.02 + 0.96 * qmc.Sobol(inputs, rng=0).random(64), 1e-6 * np.eye(inputs)[0]
    columns, slope = dict(zip(names, at.T, strict=True)), (f(at + step) - f(at - step)) / 2e-6
    for i in range(replicates):
        rng = generator("faint", name, t, inputs, i)
        x = rng.uniform(size=(size, inputs))
        table = dict(zip(names, x.T, strict=True)) | {"y": f(x) + NOISE * rng.normal(size=size)}
        fit = fit_curve(table) if inputs == 1 else kw.fit(table, "y", names)
        pairs = (fit.value(columns), f(at)), (fit.slope(columns, "x"), slope)
        rows.append([covers(*pair).mean() for pair in pairs])
    return np.mean(rows, axis=0).tolist()


def main():
    page = Page(
        "Faint bends in a surface",
        f"""Default fits at a nominal 95%, on {ROWS} uniform rows with normal noise, over {DRAWS}
        draws. A bend is added to a line in the first input, and a second input has a clear effect.
        The bend's strength t is the expected t statistic of a test that knew its shape, so 2 is
        barely detectable. [Calibration](calibration.md) has the same bends with one input.""",
    )
    strengths = (2, 3, 4, 6)
    for size, heading in ((ROWS, "Coverage"), (1500, "The same on 1,500 rows, with landmarks")):
        draws = DRAWS if size == ROWS else DRAWS // 4
        found = each(measure, [(name, t, 2, draws, size) for name in BENDS for t in strengths])
        rows = [
            [name, *("{:.2f}, {:.2f}".format(*found[name, t, 2, draws, size]) for t in strengths)]
            for name in BENDS
        ]
        note = f"Mean coverage of values, then of slopes along the bend: 64 points, {draws} draws."
        page.table(heading, ["bend", *(f"t = {t}" for t in strengths)], rows, note)
    page.write()


if __name__ == "__main__":
    main()
