"""Designs and noises on which an interval is easily narrow and wrong."""

import warnings

import numpy as np
from common import Page, covers, each
from curves import GRID, generator
from scipy import stats

import kernwise as kw

DRAWS = 100


def wave(x):
    return np.sin(5 * x)


def serial(rng, own=0.0, by_row=False, tied=False, n=300):
    """AR(1) noise of sd 1 and correlation 0.7 on uneven times, plus ``own`` independent noise."""
    x = np.sort(rng.uniform(size=n))
    x = x.round(2) if tied else x
    carried = np.full(n - 1, 0.7) if by_row else 0.7 ** (np.diff(x) * n / (3 if tied else 1))
    noise = rng.normal(size=n)
    for i, phi in enumerate(carried, 1):
        noise[i] = phi * noise[i - 1] + np.sqrt(1 - phi**2) * noise[i]
    y = 2 * wave(x) + noise + own * rng.normal(size=n)
    return {"x": x, "y": y}, {"noise": "ar1"}, lambda x: 2 * wave(x), GRID


def rare(rng, n=300, top=0.1):
    def rate(x):
        return 0.005 + top * x**4

    x = rng.uniform(size=n)
    y = rng.poisson(rate(x)) if top > 0.1 else rng.uniform(size=n) < rate(x)
    return {"x": x, "y": 1.0 * y}, {}, rate, GRID


def skewed(rng, n=300):
    """Positive and skewed, with a spread that grows with the mean."""
    x = rng.uniform(size=n)
    return {"x": x, "y": np.exp(2 * x) * rng.gamma(0.5, 2, n)}, {}, lambda x: np.exp(2 * x), GRID


def ratings(rng, loss):
    x = rng.uniform(size=500)
    return {"x": x, "y": np.round(wave(x) + 0.3 * rng.normal(size=500))}, {"loss": loss}, wave, GRID


def long_tail(rng, n=300, noise=0.3):
    def f(x):
        return np.log(x + 0.05)

    x = rng.lognormal(0, 2, n)
    return {"x": x, "y": f(x) + noise * rng.normal(size=n)}, {}, f, stats.lognorm.ppf(GRID, 2)


def stray(rng):
    x = np.append(rng.uniform(size=299), 1e4)
    return {"x": x, "y": wave(x) + 0.3 * rng.normal(size=300)}, {}, wave, GRID


def paired(rng, n=300):
    x, shared = rng.uniform(size=n).repeat(2), rng.normal(size=n).repeat(2)
    return {"x": x, "y": wave(x) + 0.5 * shared + 0.1 * rng.normal(size=2 * n)}, {}, wave, GRID


def replicated(rng, correlation, places=20, each=8):
    x, shared = np.linspace(0, 1, places).repeat(each), rng.normal(size=places).repeat(each)
    noise = correlation**0.5 * shared + (1 - correlation) ** 0.5 * rng.normal(size=len(x))
    return {"x": x, "y": wave(x) + 0.5 * noise}, {}, wave, GRID


def two_values(rng):
    x = np.arange(200) % 2.0
    return {"x": x, "y": wave(x) + 0.3 * rng.normal(size=200)}, {}, wave, GRID


def confounded(rng):
    x = rng.uniform(size=300)
    z = wave(x) + 0.05 * rng.normal(size=300)
    return {"x": x, "z": z, "y": wave(x) + 0.3 * rng.normal(size=300)}, {"linear": "z"}, wave, GRID


NOISES = {"exponential": stats.expon(), "lognormal": stats.lognorm(1), "normal": stats.norm()}


def quantile(rng, level, noise, n):
    x, shift = rng.uniform(size=n), 0.5 * NOISES[noise].ppf(level)
    y = wave(x) + 0.5 * NOISES[noise].rvs(n, random_state=rng)
    return {"x": x, "y": y}, {"quantile": level}, lambda x: wave(x) + shift, GRID


def noiseless(rng):
    x = rng.uniform(size=300)
    return {"x": x, "y": np.sqrt(x)}, {"quantile": 0.5}, np.sqrt, GRID


def case(make, warning="", **options):
    return make, options, warning


CASES = {
    "AR(1) on uneven times, plus independent noise of sd 0.4": case(serial, own=0.4),
    "AR(1) by row order, on uneven times": case(serial, by_row=True),
    "AR(1) on tied times, plus independent noise of sd 0.4": case(serial, own=0.4, tied=True),
    "0/1 at a rate of 0.005 + 0.1x⁴, n = 300": case(rare),
    "The same rate, n = 2,000": case(rare, n=2000),
    "Counts at a rate of 0.005 + 0.6x⁴, n = 300": case(rare, top=0.6),
    "Counts at a rate of 0.005 + 20x⁴, n = 300": case(rare, top=20),
    "Gamma noise of shape 0.5 in proportion to the mean": case(skewed),
    "round(sin 5x + 0.3e), Huber, n = 500": case(ratings, "whole numbers", loss="huber"),
    "The same, Welsch": case(ratings, "whole numbers", loss="welsch"),
    "log(x + 0.05) on lognormal x of sigma 2, n = 300": case(long_tail),
    "The same, n = 3,000": case(long_tail, n=3000),
    "One stray x, 10,000 ranges away": case(stray),
    "Pairs of rows that share x and most of their noise": case(paired, "share part"),
    **{
        f"{places} x with {each} replicates, whose noise has a correlation of {own:g}": case(
            replicated, "share part", correlation=own, places=places, each=each
        )
        for places, each, own in [(20, 8, 0), (20, 8, 0.15), (20, 8, 0.3), (10, 6, 0.3)]
    },
    "Two distinct x": case(two_values, "two distinct"),
    "A linear column of sin 5x plus noise of sd 0.05": case(confounded, "follows the inputs"),
    **{
        f"Quantile {q:g} of {noise} noise, n = {n:,}": case(
            quantile, "lie beyond", level=q, noise=noise, n=n
        )
        for q, noise, n in [
            (0.01, "exponential", 2000),
            (0.01, "exponential", 500),
            (0.99, "lognormal", 1000),
            (0.95, "lognormal", 120),
            (0.95, "normal", 120),
            (0.95, "lognormal", 300),
            (0.05, "exponential", 300),
            (0.01, "normal", 2000),
        ]
    },
    "Median of √x without noise": case(noiseless),
}


def measure(name, draws=DRAWS):
    """Coverage of values, slopes and the average; its bias in standard errors; and the warning."""
    (make, options, warning), rows = CASES[name], []
    for i in range(draws):
        table, given, truth, at = make(generator(name, i), **options)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            fit = kw.fit(table, "y", "x", **given)
            values, slopes, average = fit.value(at), fit.slope(at), fit.average()
        target = truth(table["x"]).mean()
        rows.append(
            [
                covers(values, truth(at)).mean(),
                covers(slopes, (truth(at + 1e-6) - truth(at - 1e-6)) / 2e-6).mean(),
                covers(average, target)[0],
                average.estimate[0] - target,
                average.std_error[0],
                any(warning in str(w.message) for w in caught),
            ]
        )
    *covered, bias, error, warned = np.mean(rows, axis=0).tolist()
    return [*covered, bias / error, warned if warning else ""]


def main():
    found = each(measure, [(name,) for name in CASES])
    page = Page(
        "Hard cases",
        f"""Fits with default tuning at a nominal 95%, over {DRAWS} draws. Values and slopes are
        taken at 97 quantiles of x. *Bias* is the mean error of `average()` over its mean standard
        error. *Warns* is the share of fits whose warning names the case's cause.""",
    )
    header = ["case", "values", "slopes", "average", "bias", "warns"]
    page.table("Coverage", header, [[name, *row] for (name,), row in found.items()])
    page.write()


if __name__ == "__main__":
    main()
