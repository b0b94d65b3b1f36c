"""The rates of Tuo and Zou: Table 1, Theorems 8 and 9, Corollary 5, equation 40."""

import numpy as np
from common import Page, each
from curves import generator
from scipy.fft import irfft, rfftfreq

import kernwise as kw

NU = 2.5
PAPER = {"nu": NU, "intercept": False, "noise": 1.0}


def exponent(x, y):
    return float(np.polyfit(np.log(x), np.log(y), 1)[0])


def table_one(inputs):
    """Variance and worst-case bias against lambda, on an even design."""
    side, scale = (20_000, 0.2) if inputs == 1 else (64, 0.7)
    penalties = np.geomspace(1e-7, 1e-10, 4) if inputs == 1 else np.geomspace(1e-7, 1e-9, 3)
    names, line = ["a", "b"][:inputs], (np.arange(side) + 0.5) / side
    table = dict(zip(names, (v.ravel() for v in np.meshgrid(*[line] * inputs)), strict=True))
    table["y"], middle, found = np.zeros(side**inputs), dict.fromkeys(names, 0.5), {}
    for penalty in penalties:
        fit = kw.fit(table, "y", names, length_scale=scale, penalty=penalty, **PAPER)
        answers = (
            fit.value(middle),
            fit.slope(middle, "a"),
            fit.integral(dict.fromkeys(names, (0.25, 0.75))),
        )
        for kind, answer in zip(("value", "slope", "integral"), answers, strict=True):
            found.setdefault(kind, []).append([answer.sampling_error[0] ** 2, answer.worst_bias[0]])
    m, rows = NU + inputs / 2, []
    for order, (kind, values) in enumerate(found.items()):
        variance, bias = (exponent(penalties, column) for column in np.transpose(values))
        share = (inputs + 2 * order) / (2 * m)
        theory = (0.0, "at least 0.5") if kind == "integral" else (-share, 0.5 - share / 2)
        rows.append([inputs, kind, variance, theory[0], bias, theory[1]])
    return rows


def uniform_error(n, order, replicates=30):
    """The two terms of equation 31: the worst bias, and the largest noise."""
    x, at, noises = (np.arange(n) + 0.5) / n, np.linspace(0.1, 0.9, 400), []
    for i in range(replicates):
        y = generator("uniform", n, i).normal(size=n)
        values = kw.fit(
            {"x": x, "y": y}, "y", "x", length_scale=0.1, penalty="uniform", **PAPER
        ).derivative(at, order)
        noises.append(np.abs(values.estimate).max())
    return values.worst_bias.max(), np.mean(noises)


def smoother_truth(gamma):
    """Bias against lambda, for an f that only just meets Assumption 5 with this gamma."""
    n, m = 2**15, NU + 0.5
    frequency = 2 * np.pi * rfftfreq(n, 1 / n)
    # Its spectrum, peaked at the point, decays as the kernel's does to the power (1 + gamma) / 2.
    f = np.roll(irfft((500 + frequency**2) ** (-m * (1 + gamma) / 2 - 0.25)), n // 2)
    table, penalties = {"x": np.arange(n) / n, "y": f / f.max()}, np.geomspace(1e-5, 1e-8, 4)
    fits = (kw.fit(table, "y", "x", length_scale=0.1, penalty=p, **PAPER) for p in penalties)
    return exponent(penalties, [abs(fit.value(0.5).estimate[0] - 1) for fit in fits])


def limiting_variance(n):
    """n VAR of the integral over [0, 1], where x has the density 0.2 + 1.6 x."""
    x = (np.sqrt(0.04 + 3.2 * (np.arange(n) + 0.5) / n) - 0.2) / 1.6
    fit = kw.fit({"x": x, "y": 0 * x}, "y", "x", length_scale=0.2, penalty="pointwise", **PAPER)
    return n * float(fit.integral((0, 1)).sampling_error[0]) ** 2


def main():
    page = Page(
        "Rates",
        "The paper's estimator with nu = 5/2, so the Sobolev order is m = 5/2 + d/2. Exponents "
        "are slopes of log-log fits.",
    )
    page.table(
        "Table 1: exponents of lambda",
        ["d", "functional", "variance", "theory", "worst-case bias", "theory"],
        [row for rows in each(table_one, [(1,), (2,)]).values() for row in rows],
    )
    sizes = np.array([1000, 4000, 16_000, 64_000, 256_000])
    found = each(uniform_error, [(int(n), order) for n in sizes for order in (0, 1)])
    rate, rows = np.log(sizes) / sizes, []
    for order, name in ((1, "slopes"), (0, "values")):
        bias, noise = np.transpose([found[n, order] for n in sizes])
        theory = 0.5 - (1 + 2 * order) / (4 * NU + 2)
        rows.insert(0, [name, *(exponent(rate, v) for v in (bias, noise, bias + noise)), theory])
    page.table(
        "Theorems 8 and 9: exponents of log n / n, under lambda = log n / n",
        ["uniform error of", "worst-case bias", "noise", "their sum", "theory"],
        rows,
    )
    ax = page.figure("uniform_error", 1, 1, (6, 4))
    for name, values in (
        ("worst-case bias", bias),
        ("largest noise", noise),
        ("theory's slope", noise[0] * (rate / rate[0]) ** theory),
    ):
        ax.loglog(sizes, values, "k:" if name[0] == "t" else "o-", label=name)
    ax.set(xlabel="n", ylabel="uniform error of values")
    ax.legend()
    delta = 1 - 1 / (2 * NU + 1)
    page.table(
        "Corollary 5: smoother f has less bias",
        ["gamma", "exponent of lambda", "theory, (gamma + delta) / 2"],
        [
            [f"{g:g}", found, (g + delta) / 2]
            for (g,), found in each(smoother_truth, [(0.0,), (0.25,), (0.5,), (0.75,)]).items()
        ],
    )
    page.table(
        "Equation 40: the limiting variance of an integral",
        ["n", "n VAR"],
        [
            [f"{n:,}", value]
            for (n,), value in each(limiting_variance, [(1000,), (10_000,), (100_000,)]).items()
        ],
        f"""With h = 1 and the density p = 0.2 + 1.6x. The limit is the integral of h²/p, which is
        {np.log(9) / 1.6:.3f}. The paper prints the integral of (h/p)², which is
        {(1 / 0.2 - 1 / 1.8) / 1.6:.3f}.""",
    )
    page.write()


if __name__ == "__main__":
    main()
