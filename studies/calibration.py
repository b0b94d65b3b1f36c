"""Coverage and interval scores of the default answers, beside mgcv on the same draws."""

import numpy as np
from common import Page, covers, each, fit_curve, geometric_mean, interval_score
from curves import CURVES, GRID, SPAN, draw, generator

DRAWS = {200: 100, 2000: 50}
# mgcv's other bases take far longer, so they are compared on the first of those draws.
RIVALS = {"ad": {200: 20, 2000: 10}, "bs": {200: 40, 2000: 20}}
GROUPS = ("smooth", "sharp", "faint")
KINDS = ("value", "slope")


def truths(curve):
    return {"value": curve.f(GRID), "slope": curve.slope(GRID)}


def measure(name, loud, n, draws=None):
    """Each figure on each draw of one curve, noise level and size."""
    curve, rows = CURVES[name], []
    for i in range(draws or DRAWS[n]):
        fit = fit_curve(draw(name, loud, n, i))
        row = {"integral": covers(fit.integral(SPAN), curve.area)[0]}
        for kind, truth in truths(curve).items():
            answers = getattr(fit, kind)(GRID)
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
    return {key: np.array([row[key] for row in rows], dtype=float) for key in rows[0]}


def peer(name, loud, n, basis="cr"):
    from mgcv import curve_answers

    curve, size, result = CURVES[name], len(GRID), {}
    estimates, errors, peaks = curve_answers(name, loud, n, RIVALS.get(basis, DRAWS)[n], basis)
    for k, (kind, truth) in enumerate(truths(curve).items()):
        part = slice(k * size, (k + 1) * size)
        low, high = (estimates[:, part] + side * 1.96 * errors[:, part] for side in (-1, 1))
        result[kind] = np.mean((low <= truth) & (truth <= high), axis=1)
        result[f"{kind} score"] = np.array(
            [interval_score(*ends, truth) for ends in zip(low, high, strict=True)]
        )
    result["peak"] = (peaks[:, 0] <= curve.peak) & (curve.peak <= peaks[:, 1])
    result["peak length"] = result["peak span"] = np.diff(peaks)[:, 0]
    return result


def mean(results, key, cases):
    return float(np.mean([results[case][key].mean() for case in cases]))


def ratio(ours, theirs, key, cases):
    """On the draws that both have."""
    pairs = [(ours[case][key], theirs[case][key]) for case in cases]
    return geometric_mean(a[: len(b)].mean() / b[: len(a)].mean() for a, b in pairs)


def ratio_error(ours, theirs, key, cases):
    """The simulation error of that ratio, relative to it."""
    pairs = [(ours[case][key][: len(theirs[case][key])], theirs[case][key]) for case in cases]
    variances = [np.var(a / a.mean() - b / b.mean(), ddof=1) / len(a) for a, b in pairs]
    return float(np.sqrt(np.sum(variances)) / len(cases))


HEADER = ["", "values", "slopes", "integral", "value band", "slope band"]
HEADER += ["mgcv values", "mgcv slopes", "value score", "slope score"]


def line(label, cases, ours, theirs):
    covered = [mean(ours, k, cases) for k in (*KINDS, "integral", "value band", "slope band")]
    scores = [ratio(ours, theirs, f"{kind} score", cases) for kind in KINDS]
    return [label, *covered, *(mean(theirs, kind, cases) for kind in KINDS), *scores]


def peak_line(label, cases, ours, theirs):
    return [
        label,
        mean(ours, "peak", cases),
        min(ours[case]["peak"].mean() for case in cases),
        mean(ours, "height", cases),
        mean(theirs, "peak", cases),
        *(ratio(ours, theirs, key, cases) for key in ("peak length", "peak span")),
    ]


def weak_signal(slope, part, draws=250, points=200):
    """Coverage of slopes, and how often the joint test of zero slope rejects."""
    rows = []
    for i in range(part * draws, (part + 1) * draws):
        rng = generator("weak", slope, i)
        x = rng.uniform(size=200)
        fit = fit_curve({"x": x, "y": slope * x + rng.normal(size=200)})
        slopes = fit.slope(fit.grid(points))
        rows.append([covers(slopes, slope).mean(), slopes.test().p_value < 0.05])
    return np.mean(rows, axis=0)


def _rival_rows(ours, cases):
    rows = []
    for basis, label in (("ad", '`bs="ad"`'), ("bs", '`bs="bs", m=c(5,3)`')):
        for group in GROUPS[:2]:
            chosen = [case for case in cases if CURVES[case[0]].group == group]
            found = each(peer, [(*case, basis) for case in chosen])
            theirs = dict(zip(chosen, found.values(), strict=True))
            scores = [
                "{:.3f} ± {:.3f}".format(
                    *(f(ours, theirs, key, chosen) for f in (ratio, ratio_error))
                )
                for key in ("value score", "slope score")
            ]
            rows.append([label, group, *(mean(theirs, k, chosen) for k in KINDS), *scores])
    return rows


def main():
    cases = [(name, loud, n) for n in DRAWS for name in CURVES for loud in (0, 1)]
    ours, theirs = each(measure, cases), each(peer, cases)
    page = Page(
        "Calibration beside mgcv",
        f"""Default fits at a nominal 95%, on the curves of `studies/curves.py` with uniform x and
        normal noise, low and high. There are {DRAWS[200]} draws at n = 200 and {DRAWS[2000]} at
        2,000. mgcv fits `s(x, k=40, bs="cr")` by REML (k = 100 for f3) to the same draws. Pointwise
        coverage is a mean over 97 points. A score is the interval's width plus 40 times any miss,
        given as the geometric mean of its ratio to mgcv's: below 1 is better. A faint bend's noise
        gives t = 4 or 2 to a test that knows its shape. Held-out curves had no part in any choice
        of the method.""",
    )

    def among(**wanted):
        return [c for c in cases if wanted.items() <= vars(CURVES[c[0]]).items()]

    for heading, held_out in (("Curves used in development", False), ("Held-out curves", True)):
        rows = []
        for group in GROUPS:
            chosen = among(group=group, held_out=held_out)
            rows += [(f"{group}, n = {n:,}", [c for c in chosen if c[2] == n]) for n in DRAWS]
        page.table(heading, HEADER, [line(*row, ours, theirs) for row in rows])
    page.table(
        "Beside mgcv's other bases",
        ["basis", "curves", "its values cover", "its slopes cover", "value score", "slope score"],
        _rival_rows(ours, cases),
        """Our scores over its scores, with their simulation error. At n = 200 and 2,000 these use
        the first {} and {} draws for `ad`, and {} and {} for `bs`.""".format(
            *RIVALS["ad"].values(), *RIVALS["bs"].values()
        ),
    )
    labels = {n: f"{n} ({c.group}{', held out' if c.held_out else ''})" for n, c in CURVES.items()}
    page.table("Each curve", HEADER, [line(labels[n], among(name=n), ours, theirs) for n in CURVES])
    peaked = [(labels[name], among(name=name)) for name in CURVES if CURVES[name].peaked]
    peaked.append(("**smooth curves**", among(group="smooth", peaked=True)))
    page.table(
        "The optimum",
        ["", "set covers", "lowest cell", "height covers", "mgcv covers", "length", "span"],
        [peak_line(*row, ours, theirs) for row in peaked],
        """Length adds up the set's pieces, and span runs from `low` to `high`. Both are relative to
        the central 95% of the peaks of 1,000 draws from mgcv's posterior.""",
    )
    parts = {0.0: 4, 0.3: 1, 1.0: 1, 2.0: 1}
    weak = each(weak_signal, [(b, part) for b in parts for part in range(parts[b])])
    page.table(
        "Weak signals",
        ["b", "draws", "slopes cover", "joint test of zero slope rejects"],
        [
            [f"{b:g}", 250 * count, *np.mean([weak[b, k] for k in range(count)], axis=0).tolist()]
            for b, count in parts.items()
        ],
        "y = bx + N(0, 1) at n = 200.",
    )
    page.write()


if __name__ == "__main__":
    main()
