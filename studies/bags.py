"""Distribution regression: accuracy, rates, robustness and coverage."""

import numpy as np
from bag_tasks import TASKS, chi_square, chi_square_sizes, fit, noisy
from common import Page, covers, each
from curves import generator
from scipy.special import gammaln, softmax

NEW_SIZES = (5, 20, 200, 2000)
FIXED = {
    "inner": "gaussian",
    "inner_scale": 1.0,
    "outer": "gaussian",
    "outer_scale": 0.5,
    "shrink": False,
    "noise": "constant",
}


def rmse(fitted, table, truth):
    return float(np.sqrt(np.mean((fitted.value(table).estimate - truth) ** 2)))


def chi_square_error(small, seed):
    """The test MSE of the default fit, of the paper's estimator, and of Bayes's rule."""
    rng, sizes = generator("chi", small, seed), chi_square_sizes(1000, small)
    train, (test, truth) = chi_square(rng, rng.permutation(sizes))[0], chi_square(rng, sizes)
    paper = {"inner": "gaussian", "outer": "gaussian", "shrink": False, "tune": "reml", "rank": 128}
    errors = [rmse(fit(train, **options), test, truth) ** 2 for options in ({}, paper)]
    x, half = np.array([test[f"x{k}"] for k in range(5)]), np.linspace(2, 4, 400)[:, None]
    sums = np.bincount(test["bag"], (np.log(x) - x).sum(axis=0))
    chances = softmax(half * sums + 5 * sizes * (half * np.log(half) - gammaln(half)), axis=0)
    return [*errors, np.mean((2 * half[:, 0] @ chances - truth) ** 2)]


def robustness(task, ragged, seed):
    """Errors and coverage by size: least squares on clean labels, and Welsch on wrong ones."""
    rng, rows = generator("new", task, seed), []
    sizes = rng.choice([5, 20, 100, 400], 300) if ragged else np.full(300, 100)
    test, new = TASKS[task](rng, sizes), TASKS[task](rng, np.repeat(NEW_SIZES, 50))
    for wrong, loss in ((0.0, "squared"), (0.1, "welsch")):
        fitted = fit(noisy(task, generator(task, seed), sizes, wrong), loss=loss)
        rows.append(
            [
                rmse(fitted, *test) ** 2,
                *covers(fitted.value(new[0]), new[1]).reshape(4, -1).mean(axis=1),
            ]
        )
    return rows


def learning(task, bags, size):
    errors = []
    for seed in range(3):
        rng = generator("learning", task, bags, size, seed)
        errors.append(
            rmse(fit(noisy(task, rng, np.full(bags, size))), *TASKS[task](rng, np.full(200, size)))
        )
    return float(np.mean(errors))


def at_sigma(loss, sigma, wrong, penalty, seed):
    rng = generator("sigma", seed)
    table, (test, truth) = (
        noisy("moments", rng, np.full(150, 40), wrong),
        TASKS["moments"](rng, np.full(100, 40)),
    )
    options = {"loss": loss, "loss_scale": sigma} if sigma else {}
    return fit(table, **FIXED, penalty=penalty, **options).value(test).estimate - truth


def accuracy(page):
    found = each(
        chi_square_error, [(small, seed) for small in (0.0, 0.25, 0.5) for seed in range(5)]
    )
    page.table(
        "The chi-square task",
        ["bags of 5 points", "default", "one embedding, unshrunk", "Bayes's rule"],
        [
            [f"{small:.0%}", *np.mean([found[small, seed] for seed in range(5)], axis=0)]
            for small in (0.0, 0.25, 0.5)
        ],
        """Test MSE on the task of Law, Sutherland, Sejdinovic and Flaxman, with 1,000 training
        bags. Means over five seeds. Bayes's rule knows how the bags were drawn, and no model can do
        better on average.""",
    )


def coverage(page, seeds=16):
    groups = [(task, ragged) for task in TASKS for ragged in (False, True)]
    found, rows = (
        each(robustness, [(*group, seed) for group in groups for seed in range(seeds)]),
        [],
    )
    for task, ragged in groups:
        clean, robust = np.mean(
            [found[task, ragged, seed] for seed in range(seeds)], axis=0
        ).tolist()
        front = [task, "5 to 400" if ragged else 100]
        rows += [
            [*front, "least squares, clean", "", *clean[1:]],
            [*front, "Welsch, 10% wrong", (robust[0] / clean[0]) ** 0.5, *robust[1:]],
        ]
    page.table(
        "Wrong labels, and coverage for new bags",
        [
            "task",
            "training sizes",
            "fit",
            "RMSE / clean",
            *(f"covers, {m:,} points" for m in NEW_SIZES),
        ],
        rows,
        f"""300 training bags, {seeds} seeds, and 50 new bags of each size for each. The tasks are
        in `studies/bag_tasks.py`; "entropy" predicts a rotated Gaussian's marginal entropy.""",
    )


def curves(page):
    counts, sizes = (25, 50, 100, 200, 400), (5, 15, 50, 150, 500)
    tasks = ("entropy", "moments")
    found = each(
        learning,
        [
            (t, *pair)
            for t in tasks
            for pair in [(n, 500) for n in counts] + [(100, m) for m in sizes[:-1]]
        ],
    )
    page.text("## Rates, and the role of sigma")
    (by_count, by_size), (limit, trade) = page.figure("bag_rates", 2, 2, (10, 7.5))
    for task in tasks:
        by_count.loglog(counts, [found[task, n, 500] for n in counts], "o-", label=task)
        by_size.loglog(sizes, [found[task, 100, m] for m in sizes], "o-", label=task)
    by_count.set(xlabel="bags, of 500 points each", ylabel="RMSE")
    by_size.set(xlabel="points a bag, for 100 bags", ylabel="RMSE")
    for ax, ticks in ((by_count, counts), (by_size, sizes)):
        ax.set_xticks(ticks, ticks)
        ax.set_xticks([], minor=True)
    large, losses, rows = (10.0, 30.0, 100.0, 300.0), {"welsch": -2, "cauchy": -2, "fair": -1}, []
    found = each(
        at_sigma, [(loss, sigma, 0.0, 1e-3, 0) for loss in losses for sigma in (*large, 0)]
    )
    for loss, theory in losses.items():
        gaps = [
            np.std(found[loss, sigma, 0.0, 1e-3, 0] - found[loss, 0, 0.0, 1e-3, 0])
            for sigma in large
        ]
        limit.loglog(large, gaps, "o--" if loss == "cauchy" else "s-", label=loss)
        rows.append([loss, float(np.polyfit(np.log(large), np.log(gaps), 1)[0]), theory])
    limit.set(xlabel="sigma", ylabel="distance to least squares")
    sigmas = (0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 20.0)
    found = each(
        at_sigma,
        [
            ("welsch", s, wrong, 1e-3, seed)
            for s in sigmas
            for wrong in (0.0, 0.1)
            for seed in range(5)
        ],
    )
    for wrong in (0.0, 0.1):
        errors = [
            np.sqrt(np.mean([found["welsch", s, wrong, 1e-3, seed] ** 2 for seed in range(5)]))
            for s in sigmas
        ]
        trade.loglog(sigmas, errors, "o-", label=f"{wrong:.0%} of labels wrong")
    trade.set(xlabel="sigma of the Welsch loss", ylabel="RMSE")
    for ax in (by_count, by_size, limit, trade):
        ax.legend()
    page.table(
        "Distance to least squares as sigma grows",
        ["loss", "measured exponent", "implied by condition 2.6"],
        rows,
    )


def main():
    page = Page("Bags", "Default settings and a nominal 95%, unless a section says otherwise.")
    for section in (accuracy, coverage, curves):
        section(page)
    page.write()


if __name__ == "__main__":
    main()
