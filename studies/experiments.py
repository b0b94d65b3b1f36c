"""Designed experiments, optima under limits, inverse prediction and totals over stretches."""

import itertools
import warnings

import numpy as np
from common import Page, covers, each
from scipy.optimize import minimize
from scipy.stats import qmc
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, Matern

import kernwise as kw

DESIGNED, LIMITED, READ = 50, 150, 50  # draws
CORNERS = np.array(list(itertools.product([-1.0, 1], repeat=3)))
LATTICE = np.array(list(itertools.product([-1.0, 0, 1], repeat=3)))
DESIGNS = {
    "Box-Behnken, 15 runs": np.vstack([LATTICE[(LATTICE**2).sum(axis=1) == 2], np.zeros((3, 3))]),
    "central composite, 20 runs": np.vstack(
        [CORNERS / 1.682, np.eye(3), -np.eye(3), np.zeros((6, 3))]
    ),
    "three-level factorial, 27 runs": LATTICE,
    "two-level factorial, twice, 16 runs": np.vstack([CORNERS, CORNERS]),
}
BALL = (POINTS := 2 * qmc.Sobol(3, rng=0).random(2**15) - 1)[(POINTS**2).sum(axis=1) <= 1]


def table(x, **more):
    return {f"x{k}": column for k, column in enumerate(np.transpose(x))} | more


def fitted(x, y, **options):
    return kw.fit(table(x, y=y), "y", list(table(x)), **options)


def polynomial(x, squares):
    pairs = (itertools.combinations_with_replacement if squares else itertools.combinations)(x.T, 2)
    return np.column_stack([np.ones(len(x)), x, *(a * b for a, b in pairs)])


def surface(kind, rng):
    """A random truth with a peak, whose range is about 10."""
    centre, turn = rng.uniform(-0.4, 0.4, 3), np.linalg.qr(rng.normal(size=(3, 3)))[0]
    curvature, effects = rng.uniform(1, 4, 3), rng.normal(size=7) * [0, 2, 2, 2, 1, 1, 1]

    bends = 1.5 * rng.normal(size=3)

    def square(x):
        return ((x - centre) @ turn) ** 2 @ curvature

    return {
        "quadratic": lambda x: -square(x),
        "hill": lambda x: 10 * np.exp(-square(x) / 4),
        "skewed": lambda x: -(np.exp(z := (x - centre) @ turn) - z) @ curvature * 2,
        "lines and their products": lambda x: polynomial(x, False) @ effects,
        "the same, with curvature as large": lambda x: (
            polynomial(x, False) @ effects + x**2 @ bends
        ),
    }[kind]


def designed(name, kind):
    x, rows = DESIGNS[name], []
    squares = len(np.unique(x)) > 2
    inside = BALL if squares else np.vstack([POINTS, CORNERS])
    at, box = inside[:200], None if squares else dict.fromkeys(table(x), (-1, 1))
    for seed in range(DESIGNED):
        truth = surface(kind, rng := np.random.default_rng([0, seed]))
        y = rng.normal(truth(x), 0.3)
        fit, slopes = fitted(x, y), np.linalg.lstsq(polynomial(x, squares), y)[0]
        ours, heights = fit.value(table(at)), truth(inside)
        # Both choose among the same places.
        chosen = fit._mean(table(inside)).argmax(), (polynomial(inside, squares) @ slopes).argmax()
        errors = ours.estimate - truth(at), polynomial(at, squares) @ slopes - truth(at)
        best = fit.argmax(box).contains(table(inside[heights.argmax()][None]))
        width = np.mean(ours.high - ours.low)
        losses, covered = heights.max() - heights[[*chosen]], covers(ours, truth(at)).mean()
        rows.append([*np.mean(np.square(errors), axis=1), *losses, covered, width, best])
    own, peer, *rest = np.mean(rows, axis=0)
    return [own**0.5, (own / peer) ** 0.5, *rest]


def borehole(u):
    """The flow through a borehole (Harper and Gupta, 1983), on the unit cube."""
    low = np.array([0.05, 100, 63070, 990, 63.1, 700, 1120, 9855])
    high = np.array([0.15, 50000, 115600, 1110, 116, 820, 1680, 12045])
    rw, r, tu, hu, tl, hl, length, kw_ = (low + u * (high - low)).T
    log = np.log(r / rw)
    return (
        2 * np.pi * tu * (hu - hl) / (log * (1 + 2 * length * tu / (log * rw**2 * kw_) + tu / tl))
    )


def simulated(seed):
    x, at = (
        qmc.LatinHypercube(8, rng=seed).random(80),
        np.random.default_rng(seed).random((1000, 8)),
    )
    ours, truth = fitted(x, borehole(x), noise=0).value(table(at)), borehole(at)
    found = [np.mean((ours.estimate - truth) ** 2), covers(ours, truth).mean()]
    for kernel in (RBF(np.ones(8), (1e-2, 1e3)), Matern(np.ones(8), (1e-2, 1e3), 2.5)):
        peer = GaussianProcessRegressor(
            ConstantKernel() * kernel, normalize_y=True, n_restarts_optimizer=3, random_state=0
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            mean, error = peer.fit(x, borehole(x)).predict(at, return_std=True)
        found += [np.mean((mean - truth) ** 2), np.mean(np.abs(mean - truth) <= 1.96 * error)]
    return found


def gain(x):
    return 10 * np.exp(-((x - 0.6) ** 2).sum(axis=-1) / 0.3)


def cost(x):
    return np.exp(x @ np.array([1.5, 0.8])[: x.shape[-1]] / x.shape[-1] ** 0.5)


def limited(inputs, share):
    """The limit is this share of the cost at the free optimum."""
    most, rows = share * cost(np.full(inputs, 0.6)), []
    met = {"type": "ineq", "fun": lambda x: most - cost(x)}
    best = minimize(lambda x: -gain(x), np.full(inputs, 0.3), constraints=met, tol=1e-12).x
    for seed in range(LIMITED):
        x = (rng := np.random.default_rng([1, seed])).random((30 * inputs, inputs))
        first, second = rng.normal(size=(2, len(x)))  # the two responses' noises are correlated
        other = fitted(x, cost(x) + 0.1 * (0.6 * first + 0.8 * second))
        found = fitted(x, gain(x) + 0.4 * first).argmax(subject_to=[(other, None, most)])
        width = np.mean([found.high[name] - found.low[name] for name in found.low])
        held = found.contains(table(best[None])), covers(found.value, gain(best))[0]
        rows.append([*held, width, found.chance])
    return np.mean(rows, axis=0).tolist()


def response(x):
    return 0.2 + 2 * x**1.5 / (x**1.5 + 5**1.5) + 0.03 * x


READINGS = {
    "normal": ({}, lambda rng, x: rng.normal(response(x), 0.05)),
    "spread that grows, by default": (
        {},
        lambda rng, x: response(x) * rng.normal(1, 0.05, x.shape),
    ),
    "spread that grows, with `spread=True`": (
        {"spread": True},
        lambda rng, x: response(x) * rng.normal(1, 0.05, x.shape),
    ),
    "Poisson": ({"family": "poisson"}, lambda rng, x: rng.poisson(40 * response(x))),
    "gamma": ({"family": "gamma"}, lambda rng, x: rng.gamma(30, response(x) / 30)),
    "Tweedie": (
        {"family": "tweedie"},
        lambda rng, x: rng.gamma(
            3.0 * rng.poisson(12 * response(x) ** 0.5), response(x) ** 0.5 / 36
        ),
    ),
}


def calibrated(name):
    options, draw = READINGS[name]
    x, rows = np.linspace(0, 10, 11).repeat(6), []
    for seed in range(READ):
        rng = np.random.default_rng([2, seed])
        fit, unknown = (
            kw.fit({"x": x, "y": draw(rng, x)}, "y", "x", **options),
            rng.uniform(1, 9, 40),
        )
        found = [fit.inverse(draw(rng, unknown + np.zeros((r, 1))).mean(axis=0), r) for r in (1, 3)]
        rows.append([np.mean((own["low"] <= unknown) & (unknown <= own["high"])) for own in found])
    return np.mean(rows, axis=0).tolist()


def totalled(kind):
    def rate(t):
        return 5 + 2 * np.sin(t) + np.sin(2.3 * t)

    def total(t):
        return 5 * t - 2 * np.cos(t) - np.cos(2.3 * t) / 2.3

    at, rows = np.linspace(1, 19, 50), []
    for seed in range(READ):
        rng = np.random.default_rng([3, seed])
        edges = np.sort(np.r_[0, 20, rng.uniform(0, 20, 29)])
        start, end = edges[:-1], edges[1:]
        if kind == "overlapping, with gaps":
            start = rng.uniform(0, 18, 30)
            end = start + rng.uniform(0.2, 2, 30)
        y = rng.normal(total(end) - total(start), 0.1)
        term = kw.smooth("start", until="end", total=True)
        ours = kw.fit({"start": start, "end": end, "y": y}, "y", term)
        middles = kw.fit({"t": (start + end) / 2, "y": y / (end - start)}, "y", "t")
        rows.append([covers(fit.value(at), rate(at)).mean() for fit in (ours, middles)])
    return np.mean(rows, axis=0).tolist()


def design_cases():
    *curved, flat = DESIGNS
    cases = list(itertools.product(curved, ["quadratic", "hill", "skewed"]))
    return [
        *cases,
        (flat, "lines and their products"),
        (flat, "the same, with curvature as large"),
        (flat, "quadratic"),
    ]


def listed(found):
    return [[*case, *own] for case, own in found.items()]


def main():
    page = Page("Experiments", "Intervals and sets are nominally 95%.")
    page.table(
        "Designs of three factors",
        [
            "design",
            "truth",
            "RMSE",
            "over least squares'",
            "loss",
            "least squares'",
            "values covered",
            "their width",
            "optimum covered",
        ],
        listed(each(designed, design_cases())),
        f"""{DESIGNED} random truths each, with a range of about 10 and a noise of 0.3. Least
        squares fits the full quadratic or, on two levels, lines and their products. Values are
        taken within the unit ball or, on two levels, the cube. The *loss* is the true height that
        is given up at the chosen optimum.""",
    )
    errors, held = (
        np.mean([*each(simulated, [(k,) for k in range(10)]).values()], axis=0).reshape(3, 2).T
    )
    names = ["kernwise, `noise=0`", "scikit-learn, Gaussian kernel", "scikit-learn, Matérn 5/2"]
    page.table(
        "Borehole",
        ["fit", "RMSE", "coverage"],
        list(zip(names, np.sqrt(errors).tolist(), held.tolist(), strict=True)),
        """Ten Latin hypercubes of 80 exact runs in 8 inputs. `GaussianProcessRegressor` has a
        length scale for each input, a normalised y and three restarts.""",
    )
    page.table(
        "An optimum under a limit",
        [
            "inputs",
            "limit, over the cost at the free optimum",
            "location covered",
            "height covered",
            "width of the set",
            "`chance`",
        ],
        listed(each(limited, list(itertools.product((1, 2), (0.75, 1.0, 1.5))))),
        f"""{LIMITED} draws of 30 random runs for each input, in the unit cube. The noises of the
        two responses have a correlation of 0.6. Below 1 the limit binds.""",
    )
    page.table(
        "Inverse prediction",
        ["noise", "coverage, one reading", "mean of three"],
        listed(each(calibrated, [(name,) for name in READINGS])),
        f"{READ} curves through 11 standards of 6 replicates, and 40 unknowns for each.",
    )
    page.table(
        "Totals over stretches",
        ["stretches", "coverage of the rate", "by a fit at midpoints"],
        listed(each(totalled, [("unequal, end to end",), ("overlapping, with gaps",)])),
        f"{READ} draws of 30 totals of a wavy rate.",
    )
    page.write()


if __name__ == "__main__":
    main()
