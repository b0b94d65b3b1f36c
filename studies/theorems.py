"""Tuo and Zou beyond their first table: interpolation, normality, optima and integrals."""

import numpy as np
from common import Page, each
from curves import generator
from rates import NU, PAPER, exponent
from scipy.fft import irfft, rfftfreq
from scipy.stats import chi2, skew

import kernwise as kw

M = NU + 0.5  # the Sobolev order


def even(n):
    return (np.arange(n) + 0.5) / n


def paper_fit(y, penalty, scale=0.1, **options):
    table = {"x": even(len(y)), "y": y}
    return kw.fit(table, "y", "x", length_scale=scale, penalty=penalty, **PAPER | options)


def interpolation(nu):
    """The exponent of n in the worst bias midway between two rows, and its gain from lambda."""
    sizes = np.array([20, 40, 80, 160])
    low, lower = (
        np.array([paper_fit(np.zeros(n), p, nu=nu).value(0.5).worst_bias[0] for n in sizes])
        for p in (1e-10, 1e-12)
    )
    return [nu, exponent(sizes, lower), -nu, float((low / lower).max())]


def normality(n, penalty, draws=2000):
    """Under exponential noise: one value's skewness and coverage, and three slopes' ellipsoid."""
    rng, values, lengths = generator("normality", n, penalty), [], []
    for _ in range(draws):
        fit = paper_fit(rng.exponential(size=n) - 1, penalty, solver="state-space")
        value, slopes = fit.value(even(n)[n // 2]), fit.slope([0.45, 0.5, 0.7])
        values.append(value.estimate[0] / value.sampling_error[0])
        covariance = slopes.interval(bias="none").cov()
        lengths.append(slopes.estimate @ np.linalg.solve(covariance, slopes.estimate))
    below, above = np.mean(np.array(values) < -1.96), np.mean(np.array(values) > 1.96)
    return [float(skew(values)), below, above, np.mean(lengths <= chi2.ppf(0.95, 3))]


def rough_functional(kappa):
    """Exponents of lambda for a sum of values whose weights only just meet condition 28."""
    count, penalties, found = 2048, np.geomspace(1e-6, 1e-9, 4), []
    frequency = 2 * np.pi * rfftfreq(count, 1 / count)
    weights = np.roll(irfft((500 + frequency**2) ** (M * (1 - kappa) / 2 - 0.25)), count // 2)
    for penalty in penalties:
        values = paper_fit(np.zeros(20_000), penalty).value(np.arange(count) / count)
        total = values.combine(weights[None] / np.abs(weights).max())
        found.append([total.sampling_error[0] ** 2, total.worst_bias[0]])
    variance, bias = (exponent(penalties, column) for column in np.transpose(found))
    return [kappa, variance, kappa - 1, bias, kappa / 2]


def optimum_errors(n, draws=100):
    """The root mean square error of the place, and the mean loss in f."""
    at, errors = np.linspace(0.35, 0.65, 3001), []
    for i in range(draws):
        y = generator("optimum", n, i).normal(np.sin(np.pi * even(n)) ** 2, 0.1)
        errors.append(at[paper_fit(y, "pointwise", 0.3).value(at).estimate.argmax()] - 0.5)
    return np.sqrt(np.mean(np.square(errors))), np.mean(np.sin(np.pi * np.array(errors)) ** 2)


def integral_bias(penalty):
    """With f and h each a kernel's bump, so that both norms are one."""

    def bump(x, centre):
        z = 5**0.5 * np.abs(x - centre) / 0.1
        return (1 + z + z**2 / 3) * np.exp(-z)

    x = even(4000)
    return abs(np.mean(paper_fit(bump(x, 0.45), penalty).residuals * bump(x, 0.5)))


def main():
    page = Page(
        "Theorems",
        """The estimator of Tuo and Zou on an even design, with nu = 5/2 unless stated. Exponents
        are slopes of log-log fits. See also [the rates](rates.md).""",
    )
    page.table(
        "Theorem 1: the interpolation regime",
        ["nu", "exponent of n", "theory", "gain from a hundredth of the penalty, at most"],
        each(interpolation, [(0.5,), (1.5,), (2.5,)]).values(),
        "The worst-case bias of a value between two rows, at lambda = 1e-12 and n from 20 to 160.",
    )
    cases = [(50, 0.02), (500, 0.002), (5000, 0.0002), (50, 1e-10)]
    page.table(
        "Lemma 3, and Theorems 4 and 7: normality",
        ["n", "lambda", "skewness", "below -1.96", "above 1.96", "95% ellipsoid covers"],
        [[n, f"{p:g}", *found] for (n, p), found in each(normality, cases).items()],
        """2,000 draws of exponential noise, whose skewness is 2. The value is over its
        `sampling_error`, and the ellipsoid is that of three slopes. The last row interpolates, so
        the theorems do not cover it.""",
    )
    page.table(
        "Corollary 7: general functionals",
        ["kappa", "exponent of lambda in VAR", "theory", "in the worst-case bias", "theory"],
        each(rough_functional, [(0.4,), (0.6,), (0.8,)]).values(),
    )
    sizes = [1000, 8000, 64_000]
    place, loss = np.transpose(list(each(optimum_errors, [(n,) for n in sizes]).values()))
    page.table(
        "Theorem 10(1): the optimum, under lambda = 1/n",
        ["error", "exponent of n", "theory"],
        [
            ["in the place", exponent(sizes, place), -0.5 + 3 / (4 * M)],
            ["in f", exponent(sizes, loss), -1 + 3 / (2 * M)],
        ],
        "100 draws at each of 1,000, 8,000 and 64,000 rows.",
    )
    found = each(integral_bias, [(p,) for p in (1e-2, 1e-4, 1e-6)])
    page.table(
        "Theorem 11: the bias of an integral",
        ["lambda", "bias over its bound"],
        [[f"{penalty:g}", bias / penalty] for (penalty,), bias in found.items()],
        "The bound is lambda times the norms of f and of the weight. The rows hold no noise.",
    )
    page.write()


if __name__ == "__main__":
    main()
