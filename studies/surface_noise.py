"""How well a surface on few rows measures its noise, and what that does to its average."""

import numpy as np
from common import Page, covers, each
from curves import generator
from scipy.stats import norm, qmc
from surfaces import SURFACES

import kernwise as kw

ROWS, DRAWS = 200, 200


def measure(name, loudness):
    f, inputs, _ = SURFACES[name]
    names, rows = [f"x{k}" for k in range(inputs)], []
    sigma = loudness * f(qmc.Sobol(inputs, rng=0).random(4096)).std()
    for i in range(DRAWS):
        rng = generator("surface noise", name, loudness, i)
        x, new = rng.uniform(size=(2, ROWS, inputs))
        noise, new_noise = sigma * rng.normal(size=(2, ROWS))
        fit = kw.fit(dict(zip(names, x.T, strict=True)) | {"y": f(x) + noise}, "y", names)
        predicted = fit.prediction(dict(zip(names, new.T, strict=True)))
        rows.append(
            [
                fit.settings["effective_dimension"] / ROWS,
                fit.settings["noise_sd"] / sigma,
                covers(fit.average(), f(x).mean())[0],
                abs(noise.mean()) <= norm.ppf(0.975) * sigma / ROWS**0.5,
                covers(predicted, f(new) + new_noise).mean(),
            ]
        )
    return np.mean(rows, axis=0)


def main():
    page = Page(
        "The noise of a surface on few rows",
        f"""Default fits at a nominal 95% to the [surfaces](surfaces.md), on {ROWS} rows, with
        {DRAWS} draws a cell (simulation error 0.015). *Spent* is the effective dimension over the
        rows. *Noise* is its fitted standard deviation over the true one. The other columns are
        coverage: of `average()`, of the mean of y with the true noise given, on the same draws,
        and of prediction intervals for new rows.""",
    )
    found = each(measure, [(name, loudness) for name in SURFACES for loudness in (0.25, 1.0)])
    for heading, inputs in (("Two inputs", 2), ("Five inputs", 5)):
        cells = {case: row for case, row in found.items() if SURFACES[case[0]][1] == inputs}
        page.table(
            heading,
            ["surface", "noise / spread", "spent", "noise", "average", "noise given", "new rows"],
            [
                *([name, f"{loudness:g}", *row] for (name, loudness), row in cells.items()),
                ["**pooled**", "", *np.mean(list(cells.values()), axis=0)],
            ],
        )
    page.write()


if __name__ == "__main__":
    main()
