"""Coverage on surfaces of two and five inputs, of the worst-case interval, and at n = 1e6."""

import numpy as np
from common import Page, covers, each
from curves import CURVES, GRID, SPAN, draw, generator
from scipy.stats import qmc
from sklearn.gaussian_process.kernels import Matern

import kernwise as kw


def hill(x):
    return np.exp(-((x[:, 0] - 0.4) ** 2) / 0.08 - (x[:, 1] - 0.6) ** 2 / 0.15)


def waves(x):
    return np.sin(6 * x[:, 0]) * np.cos(4 * x[:, 1])


def friedman(x):
    return (
        10 * np.sin(np.pi * x[:, 0] * x[:, 1])
        + 20 * (x[:, 2] - 0.5) ** 2
        + 10 * x[:, 3]
        + 5 * x[:, 4]
    )


def dome(x):
    return np.exp(-((x - 0.45) ** 2) @ np.array([4, 3, 2, 1, 1.0]))


def faint(x):
    """At high noise, the bend along the first input is too faint to detect."""
    return 0.2 * np.sin(2 * np.pi * x[:, 0]) + np.sin(5 * x[:, 1])


# Each with its number of inputs, and its peak if it has one inside.
SURFACES = {
    "hill": (hill, 2, [0.4, 0.6]),
    "waves": (waves, 2, None),
    "faint": (faint, 2, None),
    "friedman": (friedman, 5, None),
    "dome": (dome, 5, [0.45] * 5),
}


def measure(name, loudness, n, replicates):
    f, inputs, peak = SURFACES[name]
    names, rows = [f"x{k}" for k in range(inputs)], []
    fine = qmc.Sobol(inputs, rng=0).random(2**17)
    at, step = 0.02 + 0.96 * fine[:64], 1e-6 * np.eye(inputs)[0]
    columns, area = dict(zip(names, at.T, strict=True)), f(fine).mean()
    for i in range(replicates):
        rng = generator(name, loudness, n, i)
        x = rng.uniform(size=(n, inputs))
        y = f(x) + loudness * f(fine[:4096]).std() * rng.normal(size=n)
        fit = kw.fit(dict(zip(names, x.T, strict=True)) | {"y": y}, "y", names)
        values = fit.value(columns)
        rows.append(
            [
                covers(values, f(at)).mean(),
                covers(fit.slope(columns, "x0"), (f(at + step) - f(at - step)) / 2e-6).mean(),
                covers(fit.average(), f(x).mean())[0],
                covers(fit.integral(dict.fromkeys(names, (0, 1))), area)[0]
                if inputs == 2
                else np.nan,
                covers(values.interval(simultaneous=True), f(at)).all(),
                fit.argmax().contains(dict(zip(names, peak, strict=True))) if peak else np.nan,
            ]
        )
    return ["" if np.isnan(mean) else mean for mean in np.mean(rows, axis=0).tolist()]


def least_favourable(norm, replicates=2000):
    """Coverage at 0.5 for the f of this norm with most bias there: a multiple of ĝ - g."""
    rng, kernel = generator("worst", norm), Matern(0.3, nu=2.5)
    x = np.append(rng.uniform(size=60), 0.5)[:, None]
    gram = kernel(x)
    coefficients = np.append(np.linalg.solve(gram[:-1, :-1] + 0.6 * np.eye(60), gram[:-1, -1]), -1)
    f = norm * gram @ coefficients / np.sqrt(coefficients @ gram @ coefficients)
    settings = {"nu": 2.5, "length_scale": 0.3, "penalty": 0.01, "intercept": False, "noise": 0.2}
    hits = []
    for _ in range(replicates):
        value = kw.fit(
            {"x": x[:-1, 0], "y": f[:-1] + 0.2 * rng.normal(size=60)}, "y", "x", **settings
        ).value(0.5)
        kinds = value.interval(bias="worst", norm=norm), value, value.interval(bias="none")
        hits.append([covers(kind, f[-1])[0] for kind in kinds])
    return np.mean(hits, axis=0).tolist()


def million(name, replicates=40):
    curve, rows = CURVES[name], []
    for i in range(replicates):
        fit = kw.fit(draw(name, 1, 1_000_000, i), "y", "x")
        pairs = (
            (fit.value(GRID), curve.f(GRID)),
            (fit.slope(GRID), curve.slope(GRID)),
            (fit.integral(SPAN), curve.area),
        )
        rows.append([covers(*pair).mean() for pair in pairs])
    return np.mean(rows, axis=0).tolist()


def main():
    cases = [
        (name, loudness, n, r)
        for name in SURFACES
        for loudness in (0.25, 1.0)
        for n, r in ((200, 60), (500, 15))
    ]
    page = Page(
        "Surfaces, the worst case, and a million rows",
        "Default fits at a nominal 95%, with uniform inputs and normal noise.",
    )
    page.table(
        "Two and five inputs",
        [
            "surface",
            "inputs",
            "noise / spread",
            "n",
            "draws",
            "values",
            "slopes",
            "average",
            "integral",
            "band",
            "optimum",
        ],
        [
            [name, SURFACES[name][1], f"{loud:g}", n, r, *row]
            for (name, loud, n, r), row in each(measure, cases).items()
        ],
        "Values, slopes and the band are taken at 64 fixed points.",
    )
    page.table(
        "The least favourable function",
        ["norm", '`bias="worst"`', '`"expected"`', '`"none"`'],
        [
            [norm, *row]
            for (norm,), row in each(least_favourable, [(0.5,), (2.0,), (10.0,)]).items()
        ],
        """Coverage of one value over 2,000 draws (simulation error 0.005), with fixed settings and
        known noise, for the function of each kernel norm that has the largest bias.""",
    )
    rows = [[name, *row] for (name,), row in each(million, [("sine",), ("runge",)]).items()]
    page.table(
        "A million rows",
        ["curve", "values", "slopes", "integral"],
        rows,
        "One input and high noise, over 40 draws.",
    )
    page.write()


if __name__ == "__main__":
    main()
