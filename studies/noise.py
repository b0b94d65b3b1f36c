"""Coverage under uneven, clustered, serial and heavy-tailed noise, and for quantiles."""

import warnings

import numpy as np
from common import Page, covers, each, fit_curve
from curves import CURVES, GRID, SPAN, generator
from scipy.signal import lfilter
from scipy.stats import norm

REPLICATES, NULL_DRAWS = 120, 200
SHAPES = ("sine", "f2", "damped")  # taken in turn, each scaled to unit spread
SIGMA = 0.4
QUIET, LOUD = GRID < 0.2, GRID > 0.8


def size(x, uneven):
    return SIGMA * (0.2 + 1.8 * x) if uneven else SIGMA * np.ones_like(x)


def errors(kind, rng, table):
    """Noise of unit scale. Kinds with structure also change the table."""
    n, (name, amount) = len(table["x"]), kind
    normal = rng.normal(size=n)
    if name == "ar1" or name == "ar1, uneven spacing":
        table["x"] = np.linspace(0, 1, n) if name == "ar1" else np.sort(table["x"])
        if name == "ar1":
            return lfilter([np.sqrt(1 - amount**2)], [1, -amount], rng.normal(size=n + 50))[50:]
        carried = amount ** (np.diff(table["x"]) * n)
        for i, phi in enumerate(carried, 1):
            normal[i] = phi * normal[i - 1] + np.sqrt(1 - phi**2) * normal[i]
    if name.startswith("clusters"):
        group = table["group"] = np.arange(n) % amount
        if name == "clusters, each at one x":
            table["x"] = rng.uniform(size=amount)[group]
        tilt = (
            rng.normal(size=amount)[group]
            * (table["x"] - 0.5)
            * 2
            * (name == "clusters, with slopes")
        )
        return 0.7 * (normal + rng.normal(size=amount)[group]) + tilt
    if name in ("gross", "one-sided"):
        sign = 1 if name == "one-sided" else rng.choice([-1, 1], n)
        return normal + 20 * sign * (rng.uniform(size=n) < 0.1)
    if name == "exponential":
        return rng.exponential(size=n)
    return rng.standard_t(amount, n) if name == "t" else normal


def trial(kind, uneven, n, options, i, signal=1.0):
    rng, curve = generator(kind, uneven, n, i), CURVES[SHAPES[i % len(SHAPES)]]
    table = {"x": rng.uniform(size=n)}
    noise, scale = (
        errors(kind, rng, table),
        signal / curve.noise[1] if curve.name != "f2" else signal / 4,
    )
    table["y"] = scale * curve.f(table["x"]) + size(table["x"], uneven) * noise
    level = dict(options).get("quantile", 0.5)
    shift = -np.log(1 - level) if kind[0] == "exponential" else norm.ppf(level)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fit = fit_curve(table, **dict(options))
    return (
        fit,
        lambda x: scale * curve.f(x) + shift * size(x, uneven),
        " ".join(str(w.message) for w in caught),
    )


def measure(kind, uneven, n, options, replicates=REPLICATES):
    rows = []
    for i in range(replicates):
        fit, truth, said = trial(kind, uneven, n, options, i)
        values = fit.value(GRID)
        slopes = covers(fit.slope(GRID), (truth(GRID + 1e-6) - truth(GRID - 1e-6)) / 2e-6)
        area = truth(np.linspace(*SPAN, 4001)[1::2]).mean() * np.diff(SPAN)
        hits = covers(values, truth(GRID))
        rows.append(
            {
                "values": hits.mean(),
                "quiet end": hits[QUIET].mean(),
                "loud end": hits[LOUD].mean(),
                "slopes": slopes.mean(),
                "slopes at the worse end": (slopes[QUIET].mean(), slopes[LOUD].mean()),
                "integral": covers(fit.integral(SPAN), area)[0],
                "squared error": np.mean((values.estimate - truth(GRID)) ** 2),
                **{
                    word: word in said
                    for word in ("one-sided", "ar1", "look like outliers", "converge", "memory")
                },
            }
        )
    return {key: float(np.mean([row[key] for row in rows], axis=0).min()) for key in rows[0]}


def false_alarms(kind, uneven, n, options):
    fits = (trial(kind, uneven, n, options, i, signal=0.0)[0] for i in range(NULL_DRAWS))
    return float(np.mean([fit.slope(fit.grid(50)).test().p_value < 0.05 for fit in fits]))


def case(name, amount=0, uneven=False, n=300, **options):
    return (name, amount), uneven, n, tuple(options.items())


def describe(kind, uneven, n, options):
    noise = (
        f"{kind[0]} {kind[1] or ''}".strip().replace("t 1", "Cauchy") + ", tenfold uneven" * uneven
    )
    return [
        noise,
        f"{n:,}",
        ", ".join(f"`{key}={value!r}`" for key, value in options) or "defaults",
    ]


DEPENDENT = [
    case("normal", uneven=True),
    case("normal", uneven=True, n=1000),
    case("normal", uneven=True, penalty=1e-4),
    *(
        case(name, groups, cluster="group")
        for name in ("clusters", "clusters, with slopes")
        for groups in (12, 50)
    ),
    case("clusters, each at one x", 50, cluster="group"),
    *(case("ar1", phi, noise="ar1") for phi in (0.3, 0.7, 0.85, 0.95)),
    case("ar1, uneven spacing", 0.7, noise="ar1"),
]
ROBUST = [
    *(
        case(*kind, n=n, loss=loss)
        for loss in ("welsch", "cauchy")
        for kind in (("t", 3), ("t", 1), ("gross",))
        for n in (300, 3000)
    ),
    *(case("one-sided", n=n, loss="welsch") for n in (300, 3000)),
    *(case(*kind, uneven=True, loss="welsch") for kind in (("t", 3), ("gross",))),
]
QUANTILES = [
    *(
        case("normal", uneven=uneven, n=1000, quantile=q)
        for uneven in (False, True)
        for q in (0.1, 0.5, 0.9)
    ),
    *(case("exponential", n=1000, quantile=q) for q in (0.1, 0.9)),
]
WARNED = [
    *(case("one-sided", loss=loss) for loss in ("cauchy", "huber", "fair")),
    case("gross"),
    *(case("ar1", phi) for phi in (0.3, 0.7)),
    *(case("ar1", phi, noise="ar1") for phi in (0.7, 0.85, 0.95)),
    case("normal"),
    case("normal", loss="welsch"),
]
PURE = [
    case("normal", noise="constant"),
    case("normal", noise=SIGMA),
    case("normal", uneven=True),
    case("normal", uneven=True, noise="varying"),
    *(case("clusters", groups, cluster="group") for groups in (12, 50)),
    *(case("ar1", phi, noise="ar1") for phi in (0.3, 0.7)),
    case("gross", loss="welsch"),
    case("normal", quantile=0.9),
]


def main():
    found = each(measure, list(dict.fromkeys(DEPENDENT + ROBUST + QUANTILES + WARNED)))
    page = Page(
        "Coverage under difficult noise",
        f"""Nominal 95%, over {REPLICATES} draws that take the curves
        {", ".join(SHAPES)} in turn, with noise of about 0.4 times their spread. Uneven noise grows
        tenfold from left to right, and the ends are the outer fifths. Gross noise adds ±20 standard
        deviations to a tenth of the rows, and one-sided noise adds +20.""",
    )
    front, columns = (
        ["noise", "n", "options"],
        ["values", "quiet end", "loud end", "slopes", "slopes at the worse end", "integral"],
    )
    for heading, cases in (
        ("Noise models", DEPENDENT),
        ("Robust losses", ROBUST),
        ("Quantiles", QUANTILES),
    ):
        page.table(
            heading,
            front + columns,
            [describe(*c) + [found[c][key] for key in columns] for c in cases],
        )
    said = ["one-sided", "look like outliers", "ar1", "memory"]
    page.table(
        "How often the fit warns",
        [*front, "of one-sided outliers", "of outliers", "of serial correlation", "of long memory"],
        [describe(*c) + [found[c][key] for key in said] for c in WARNED],
        "Across every case above, the largest share of fits that failed to converge was "
        f"{max(r['converge'] for r in found.values()):.3f}.",
    )
    clean = found[case("normal")]["squared error"]
    compared = [case("normal", loss="welsch"), case("gross", loss="welsch"), case("gross")]
    rows = [[*describe(*c), (found[c]["squared error"] / clean) ** 0.5] for c in compared]
    page.table("RMSE relative to least squares on clean data", [*front, "ratio"], rows)
    rows = [[*describe(*c), share] for c, share in each(false_alarms, PURE).items()]
    page.table(
        f"Pure noise: the joint test of zero slope, over {NULL_DRAWS} draws",
        [*front, "rejects"],
        rows,
    )
    page.write()


if __name__ == "__main__":
    main()
