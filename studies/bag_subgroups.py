"""Bags with many idle features, subgroups, and labels that are noise."""

import numpy as np
from bag_tasks import fit, long_table, rare_population
from common import Page, covers, each
from curves import generator
from sklearn.metrics import roc_auc_score


def rare(shift, family, seed):
    table, labels = rare_population(generator("rare", shift, seed), shift)
    fold, scores = np.arange(len(labels)) % 5, np.empty(len(labels))
    for k in range(5):
        train, test = (
            {name: values[(fold[table["bag"]] == k) == held] for name, values in table.items()}
            for held in (False, True)
        )
        scores[fold == k] = fit(train, family=family).value(test).estimate
    first = fit(table, family=family).relevance()["feature"][0]
    return roc_auc_score(labels, scores), first in ("x0", "x1")


def population(rng, size, bags=150):
    """Bags that differ in their ages, incomes and share of graduates, which go together."""
    tilt = rng.normal(size=(bags, 3)) @ [[1, 0.4, 0], [0, 1, 0.4], [0, 0, 1]]
    tilt = np.repeat(tilt, size, axis=0)
    graduate = 1.0 * (rng.logistic(size=len(tilt)) < 0.8 * tilt[:, 0] - 0.5)
    age = rng.normal(0.5 * tilt[:, 1], 1)
    income = rng.normal(0.4 * tilt[:, 2] + 0.6 * graduate + 0.3 * age, 1)
    return np.column_stack([graduate, age, income]).reshape(bags, size, 3)


OUTCOMES = {
    "additive": lambda x: 0.5 * x[..., 0] + np.sin(x[..., 1]) + 0.3 * x[..., 2],
    "logistic, with an interaction": lambda x: (
        1 / (1 + np.exp(1 - 2 * x[..., 0] - x[..., 1] * (1 - x[..., 0]) + 0.5 * x[..., 2]))
    ),
}


def subgroups(outcome, listed, contextual, seed):
    """Labels average 1,000 points, or the ``listed`` points themselves where that is zero."""
    rng = generator("subgroups", outcome, listed, seed)
    points = population(rng, 1000 if listed else 100)
    values = OUTCOMES[outcome](points) + contextual * points[..., :1].mean(axis=1)
    labels = values.mean(axis=1) + rng.normal(0, 0.1 * values.mean(axis=1).std(), len(points))
    points, values = points[:, : listed or 100], values[:, : listed or 100].ravel()
    table = long_table(points, labels)
    fitted, rows = fit(table, outer="linear", **({} if listed else {"shrink": False})), []
    for groups in (table["x0"], np.digitize(table["x1"], [-1, 0, 1])):
        found = fitted.subgroups(table | {"group": groups}, "group")
        truth = np.array([values[groups == level].mean() for level in np.unique(groups)])
        rows += zip(covers(found, truth), found.std_error, found.estimate - truth, strict=True)
    return rows


def noise_labels(bags, features, seed):
    rng = generator("noise labels", bags, features, seed)
    points = rng.normal(rng.normal(size=(bags, 1, features)), size=(bags, 50, features))
    own, mean = fit(long_table(points, rng.normal(size=bags))).baselines()["rmse"][:2]
    return own / mean


def main(seeds=60):
    page = Page("Bags: rare populations and subgroups", "Default settings, unless stated.")
    cases = [(shift, family) for shift in (0.0, 0.5) for family in ("gaussian", "binomial")]
    found = each(rare, [(*case, seed) for case in cases for seed in range(4)])
    results = {case: np.array([found[*case, seed] for seed in range(4)]) for case in cases}
    page.table(
        "A rare population",
        ["sd of a bag's centre", "family", "mean AUC", "least AUC", "one of the two is first"],
        [[*case, r[:, 0].mean(), r[:, 0].min(), r[:, 1].mean()] for case, r in results.items()],
        """In half of 60 bags, 3% of 500 points lie 3.5 standard deviations out in 2 of 20 features.
        Five folds, on four tables a row. The last column is from `relevance()`.""",
    )
    cases = [(outcome, listed, 0) for outcome in OUTCOMES for listed in (0, 30, 200)]
    cases.append(("additive", 0, 0.5))
    found, rows = each(subgroups, [(*case, seed) for case in cases for seed in range(seeds)]), []
    for outcome, listed, contextual in cases:
        hits, errors, gaps = np.vstack(
            [found[outcome, listed, contextual, seed] for seed in range(seeds)]
        ).T
        rows.append(
            [
                f"{outcome}, and the bag's share of graduates" if contextual else outcome,
                f"{listed} of 1,000" if listed else "all 100, `shrink=False`",
                *(hits.mean(), errors.mean(), float(np.sqrt(np.mean(gaps**2)))),
            ]
        )
    page.table(
        "Subgroup means",
        ["a point's outcome", "points listed", "95% intervals cover", "mean std_error", "RMSE"],
        rows,
        f"""`outer="linear"` on 150 bags; {seeds} tables a row. The subgroups are graduates and
        others, and four bands of age. The last row breaks the assumption.""",
    )
    cases = [(30, 10), (100, 3), (100, 20)]
    found = each(noise_labels, [(*case, seed) for case in cases for seed in range(10)])
    page.table(
        "Labels that are noise",
        ["bags", "features", "held-out RMSE over the mean's"],
        [[*case, float(np.mean([found[*case, seed] for seed in range(10)]))] for case in cases],
        "From `baselines()`, over ten tables a row.",
    )
    page.write()


if __name__ == "__main__":
    main()
