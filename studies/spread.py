"""Coverage of the mean, of the standard deviation and of new rows, under ``spread=True``."""

import numpy as np
from common import Page, covers, each, fit_curve

DRAWS, AT = 100, np.linspace(0.03, 0.97, 25)
SPREADS = {
    "constant": lambda x: 0.3 + 0 * x,
    "sevenfold rise": lambda x: 0.1 + 0.6 * x,
    "wave": lambda x: 0.3 * np.exp(np.sin(7 * x)),
}


def measure(name, noise, n):
    sigma, rows = SPREADS[name], []
    for seed in range(DRAWS):
        rng = np.random.default_rng([1, seed])
        x = rng.uniform(size=n + 500)
        errors = rng.normal(size=len(x)) if noise == "normal" else rng.standard_t(5, len(x))
        y = np.sin(6 * x) + sigma(x) * errors * (1 if noise == "normal" else 0.6**0.5)
        fit = fit_curve({"x": x[:n], "y": y[:n]}, spread=True)
        pairs = [
            (fit.value(AT), np.sin(6 * AT)),
            (fit.value(AT, part="spread"), sigma(AT)),
            (fit.prediction(x[n:]), y[n:]),
        ]
        rows.append([covers(*pair).mean() for pair in pairs])
    return np.mean(rows, axis=0).tolist()


def main():
    kinds = [*((name, "normal") for name in SPREADS), ("sevenfold rise", "t, 5")]
    found = each(measure, [(*kind, n) for kind in kinds for n in (100, 500)])
    page = Page(
        "A spread that changes",
        f"""Nominal 95%, over {DRAWS} draws about sin(6x), with `spread=True`.""",
    )
    header = ["spread", "noise", "n", "mean", "standard deviation", "new rows"]
    page.table("Coverage", header, [[*case, *row] for case, row in found.items()])
    page.write()


if __name__ == "__main__":
    main()
