"""Simulated tables for sums of terms, each with its truth."""

import numpy as np

import kernwise as kw

GRID = np.linspace(0.02, 0.98, 25)


def narrow(t):
    peak = 5 * np.exp(-(((t["c"] - 0.35) / 0.08) ** 2))
    return 1.5 * np.sin(6 * t["a"]) + np.exp(1.6 * t["b"]) + peak - 3.2


def gentle(t):
    """Gu and Wahba's."""
    c = t["c"]
    bumps = 0.2 * c**11 * (10 * (1 - c)) ** 6 + 10 * (10 * c) ** 3 * (1 - c) ** 10
    return 2 * np.sin(np.pi * t["a"]) + np.exp(2 * t["b"]) + bumps - 7.9


# The function, its Gaussian noise, and its multiplier for binary data and for other families.
ADDITIVE = {"narrow": (narrow, 1.5, 0.7, 0.3), "gentle": (gentle, 2.0, 1 / 3, 0.15)}


def uniform_inputs(rng, n):
    return {name: rng.uniform(size=n) for name in "abcd"}


def arms(gap):
    def task(rng):
        x, new = rng.uniform(size=300), rng.random(300) < 0.5
        y = np.sin(5 * x) + new * gap(x) + rng.normal(0, 0.5, 300)
        fit = kw.fit(
            {"x": x, "arm": np.where(new, "new", "old"), "y": y}, "y", kw.smooth("x", by="arm")
        )
        return fit.difference({"arm": ("new", "old")}, GRID), gap(GRID)

    return task


def subjects(rng):
    """Two of 60 subjects' own curves."""
    who, x = np.arange(900) // 15, rng.uniform(size=900)
    sizes = rng.normal(size=(3, 60)) * [[1], [0.5], [0.3]]

    def curve(k, x):
        return (
            np.sin(5 * x) + sizes[0, k] + sizes[1, k] * np.cos(3 * x) + sizes[2, k] * np.sin(7 * x)
        )

    table = {"x": x, "who": who.astype(str), "y": curve(who, x) + rng.normal(0, 0.3, 900)}
    fit = kw.fit(table, "y", kw.smooth("x", by="who"))
    return fit.difference({"who": ("0", "1")}, GRID), curve(0, GRID) - curve(1, GRID)


def varying(rng):
    x, z = rng.uniform(size=300), rng.normal(size=300)
    y = x**2 + z * np.sin(5 * x) + rng.normal(0, 0.7, 300)
    fit = kw.fit({"x": x, "z": z, "y": y}, "y", kw.smooth("x", by="z"))
    return fit.slope({"x": GRID}, "z"), np.sin(5 * GRID)


def jump(curve, noise):
    def task(rng):
        x = 2 * rng.beta(2, 4, 500) - 1
        y = curve(x) + rng.normal(0, noise, 500)
        fit = kw.fit({"x": x, "y": y}, "y", kw.smooth("x", breaks=[0]))
        return fit.jump(), np.diff(curve(np.array([-1e-12, 0])))

    return task


def _polynomials(below, above):
    return lambda x: np.where(x < 0, np.polyval(below[::-1], x), np.polyval(above[::-1], x))


# Fitted by others to Lee's elections and to Ludwig and Miller's mortality, as standard hard cases.
LEE = _polynomials([0.48, 1.27, 7.18, 20.21, 21.54, 7.33], [0.52, 0.84, -3.0, 7.99, -9.01, 3.56])
LUDWIG = _polynomials(
    [3.71, 2.3, 3.28, 1.45, 0.23, 0.03], [0.26, 18.49, -54.81, 74.3, -45.02, 9.83]
)


def seasonal(cycle, correlation=0.0):
    def task(rng):
        t, noise = np.arange(360.0), rng.normal(0, 0.5, 360)
        for k in range(1, 360):
            noise[k] = correlation * noise[k - 1] + (1 - correlation**2) ** 0.5 * noise[k]
        y = np.sin(t / 90) + cycle(t / 45 % 1) + noise
        terms = [kw.smooth("t"), kw.smooth("t", period=45, name="season")]
        fit = kw.fit({"t": t, "y": y}, "y", terms, noise="ar1" if correlation else "auto")
        return fit.term("season", 45 * GRID), cycle(GRID) - cycle(t / 45 % 1).mean()

    return task


def monotone(curve, where=GRID, slope=None):
    def task(rng):
        x, z = rng.uniform(size=(2, 200))
        y = curve(x) + np.sin(5 * z) + rng.normal(0, 0.3, 200)
        fit = kw.fit({"x": x, "z": z, "y": y}, "y", [kw.smooth("x", shape="increasing"), "z"])
        if slope is not None:
            return fit.slope({"x": where}, "x"), slope
        return fit.value({"x": where}), curve(where) + np.sin(5 * z).mean()

    return task


def hinge(x):
    return 4 * np.maximum(x - 0.5, 0) ** 2 + np.maximum(x - 0.5, 0)


def population_slope(count):
    def task(rng):
        who, day = np.divmod(np.arange(8 * count), 8)
        start, rate = rng.multivariate_normal([0, 0.5], [[1, 0.1], [0.1, 0.09]], count).T
        y = start[who] + rate[who] * day + rng.normal(0, 0.7, len(day))
        fit = kw.fit({"who": who, "day": day, "y": y}, "y", "day", random={"who": ["day"]})
        return fit.average_slope("day"), 0.5

    return task


def interaction(rng):
    t = uniform_inputs(rng, 400)

    def surface(t):
        return np.sin(5 * t["a"]) + t["b"] ** 2 + np.cos(4 * t["a"]) * np.sin(4 * t["b"])

    t["y"], at = surface(t) + rng.normal(0, 0.4, 400), uniform_inputs(rng, 25)
    fit = kw.fit(t, "y", [kw.smooth("a"), kw.smooth("b"), kw.smooth("a", "b")])
    return fit.value({"a": at["a"], "b": at["b"]}), surface(at)


def with_option(errors, truth=0.0, **options):
    def task(rng):
        t = uniform_inputs(rng, 400) | {"site": np.arange(400) // 10}
        t["a"] = np.sort(t["a"])
        t["y"] = np.sin(5 * t["a"]) + t["b"] ** 2 + errors(rng, t)
        fit = kw.fit(t, "y", ["a", "b"], additive=True, **options)
        return fit.value({"a": GRID, "b": GRID[::-1]}), np.sin(5 * GRID) + GRID[::-1] ** 2 + truth

    return task


def _serial(rng, t):
    from scipy.signal import lfilter

    return lfilter([0.4], [1, -0.6], rng.normal(size=450))[50:]


TASKS = {
    "Difference: a constant": arms(lambda x: 0.5 + 0 * x),
    "Difference: a faint line": arms(lambda x: 0.3 * x),
    "Difference: a bump": arms(lambda x: np.exp(-(((x - 0.6) / 0.12) ** 2))),
    "Difference: two of 60 subjects": subjects,
    "A varying coefficient": varying,
    "Jump: a gentle curve": jump(lambda x: np.sin(2 * x) + 0.5 * (x >= 0), 0.3),
    "Jump: Lee's": jump(LEE, 0.13),
    "Jump: Ludwig and Miller's": jump(LUDWIG, 0.13),
    "Jump: none, on a wave (held out)": jump(lambda x: 0.5 * np.sin(7 * x + 1), 0.3),
    "Jump: after a steep rise (held out)": jump(
        lambda x: np.exp(5 * np.minimum(x, 0)) - (x >= 0), 0.2
    ),
    "Season: a wave": seasonal(lambda u: np.sin(2 * np.pi * u)),
    "Season: a peak at the seam": seasonal(lambda u: 2 * np.exp(8 * (np.cos(2 * np.pi * u) - 1))),
    "Season: under serial noise": seasonal(lambda u: np.sin(2 * np.pi * u), 0.6),
    "Monotone: a logistic": monotone(lambda x: 1 / (1 + np.exp(-12 * (x - 0.4)))),
    "Monotone: level, then rising": monotone(hinge),
    "Monotone: its level stretch": monotone(hinge, GRID[:11]),
    "Monotone: slopes there": monotone(hinge, GRID[:11], 0.0),
    "Monotone: level throughout": monotone(lambda x: 0 * x),
    "Population slope: 20 subjects": population_slope(20),
    "Population slope: 6 subjects": population_slope(6),
    "Two main effects and their interaction": interaction,
    "Varying noise": with_option(lambda rng, t: rng.normal(0, 0.1 + t["b"])),
    "Serial noise": with_option(_serial, noise="ar1"),
    "Clusters": with_option(
        lambda rng, t: rng.normal(0, 0.4, 40)[t["site"]] + rng.normal(0, 0.3, 400), cluster="site"
    ),
    "Welsch, under t(2) noise": with_option(
        lambda rng, t: 0.3 * rng.standard_t(2, 400), loss="welsch"
    ),
    "The 0.9 quantile": with_option(lambda rng, t: rng.normal(0, 0.4, 400), 0.5126, quantile=0.9),
}
