"""Small designs beside least squares, and a simulator beside scikit-learn."""

import itertools
import warnings

import numpy as np
from common import Page, covers, each
from experiments import fitted, listed, table
from scipy.stats import qmc
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, Matern

DESIGNED = 50  # draws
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


def design_cases():
    *curved, flat = DESIGNS
    cases = list(itertools.product(curved, ["quadratic", "hill", "skewed"]))
    return [
        *cases,
        (flat, "lines and their products"),
        (flat, "the same, with curvature as large"),
        (flat, "quadratic"),
    ]


def main():
    page = Page("Designs and simulators", "Intervals and sets are nominally 95%.")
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
    page.write()


if __name__ == "__main__":
    main()
