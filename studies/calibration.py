"""Coverage and interval scores of the default answers, beside mgcv on the same draws."""

import numpy as np
from common import Page, covers, each, fit_curve, geometric_mean, interval_score
from curves import CURVES, GRID, SPAN, draw, generator

REPLICATES = {100: 200, 300: 200, 1000: 200, 10_000: 40}


def measure(name, loud, n, replicates):
    """Means over the draws of one curve, noise level and size."""
    curve, rows = CURVES[name], []
    for i in range(replicates):
        fit = fit_curve(draw(name, loud, n, i))
        row = {"integral": covers(fit.integral(SPAN), curve.area)[0]}
        for kind, answers, truth in (
            ("value", fit.value(GRID), curve.f(GRID)),
            ("slope", fit.slope(GRID), curve.slope(GRID)),
        ):
            row[kind] = covers(answers, truth).mean()
            row[f"{kind} score"] = interval_score(answers.low, answers.high, truth)
            row[f"{kind} band"] = covers(answers.interval(simultaneous=True), truth).all()
        if curve.peaked:
            top = fit.argmax()
            row["peak"] = top.contains(curve.peak)
            row["peak length"] = np.diff(top.pieces).sum()
            row["peak span"] = top.high["x"] - top.low["x"]
            row["height"] = covers(top.value, curve.f(curve.peak))[0]
        rows.append(row)
    return {key: float(np.mean([row[key] for row in rows])) for key in rows[0]}


def peer(name, loud, n, replicates):
    from mgcv import curve_answers

    curve, size, result = CURVES[name], len(GRID), {}
    estimates, errors, peaks = curve_answers(name, loud, n, replicates)
    low, high = estimates - 1.96 * errors, estimates + 1.96 * errors
    for kind, part, truth in (
        ("value", slice(size), curve.f(GRID)),
        ("slope", slice(size, -1), curve.slope(GRID)),
    ):
        result[kind] = np.mean((low[:, part] <= truth) & (truth <= high[:, part]))
        result[f"{kind} score"] = interval_score(low[:, part], high[:, part], truth)
    result["peak"] = np.mean((peaks[:, 0] <= curve.peak) & (curve.peak <= peaks[:, 1]))
    result["peak length"] = result["peak span"] = np.diff(peaks).mean()
    return result


def weak_signal(slope, replicates=1000):
    """Coverage of slopes, and how often the joint test of zero slope rejects."""
    rows = []
    for i in range(replicates):
        rng = generator("weak", slope, i)
        x = rng.uniform(size=200)
        fit = fit_curve({"x": x, "y": slope * x + rng.normal(size=200)})
        slopes = fit.slope(fit.grid())
        rows.append([covers(slopes, slope).mean(), slopes.test().p_value < 0.05])
    return np.mean(rows, axis=0).tolist()


def main():
    cases = [
        (name, loud, n, r) for n, r in REPLICATES.items() for name in CURVES for loud in (0, 1)
    ]
    ours, theirs = each(measure, cases), each(peer, cases)

    def mean(key, chosen, results=ours):
        values = [results[case][key] for case in chosen if key in ours[case]]
        return float(np.mean(values)) if values else ""

    def ratio(key, chosen):
        values = [ours[case][key] / theirs[case][key] for case in chosen if key in ours[case]]
        return geometric_mean(values) if values else ""

    def line(label, chosen):
        covered = [
            mean(key, chosen) for key in ("value", "slope", "integral", "value band", "slope band")
        ]
        peers = [mean(key, chosen, theirs) for key in ("value", "slope")]
        return [label, *covered, *peers, ratio("value score", chosen), ratio("slope score", chosen)]

    page = Page(
        "Calibration beside mgcv",
        """Default fits at a nominal 95%, on the curves of `studies/curves.py` with uniform x and
        normal noise, low and high. There are 200 draws at n = 100, 300 and 1,000, and 40 at 10,000.
        mgcv fits `s(x, k=40, bs="cr")` by REML (k = 100 for f3) to the same draws. Pointwise
        coverage is a mean over 97 points. A score is the interval's width plus 40 times any miss,
        given as the geometric mean of its ratio to mgcv's: below 1 is better.""",
    )
    header = ["", "values", "slopes", "integral", "value band", "slope band"]
    header += ["mgcv values", "mgcv slopes", "value score", "slope score"]
    large = [case for case in cases if case[2] >= 200]
    for heading, held_out in (
        ("Curves used to choose constants", False),
        ("Held-out curves", True),
    ):
        chosen = [case for case in large if CURVES[case[0]].held_out == held_out]
        names = dict.fromkeys(case[0] for case in chosen)
        rows = [line(name, [case for case in chosen if case[0] == name]) for name in names]
        page.table(f"{heading}, n ≥ 300", header, [*rows, line("**all**", chosen)])
    rows = [line(f"n = {n:,}", [case for case in cases if case[2] == n]) for n in REPLICATES]
    rows += [
        line(f"{word} noise", [c for c in cases if c[1] == k])
        for k, word in enumerate(("low", "high"))
    ]
    rows += [
        line("smooth curves", [c for c in cases if CURVES[c[0]].smooth]),
        line("**all**", cases),
    ]
    page.table("Pooled over curves", header, rows)
    peaked = [case for case in cases if CURVES[case[0]].peaked]
    groups = {name: [case for case in peaked if case[0] == name] for name, *_ in peaked}
    groups["**smooth curves**"] = [case for case in peaked if CURVES[case[0]].smooth]
    page.table(
        "The optimum, all sizes",
        ["", "set covers", "lowest cell", "height covers", "mgcv covers", "length", "span"],
        [
            [
                name + " (held out)" * (name in CURVES and CURVES[name].held_out),
                mean("peak", chosen),
                min(ours[case]["peak"] for case in chosen),
                mean("height", chosen),
                mean("peak", chosen, theirs),
                ratio("peak length", chosen),
                ratio("peak span", chosen),
            ]
            for name, chosen in groups.items()
        ],
        """Length adds up the set's pieces, and span runs from `low` to `high`. Both are relative to
        the central 95% of the peaks of 1,000 draws from mgcv's posterior.""",
    )
    weak = each(weak_signal, [(0.0,), (0.3,), (2.0,)])
    page.table(
        "Weak signals",
        ["b", "slopes cover", "joint test of zero slope rejects"],
        [[f"{slope:g}", *result] for (slope,), result in weak.items()],
        "y = bx + N(0, 1) at n = 200, with 1,000 draws.",
    )
    page.write()


if __name__ == "__main__":
    main()
