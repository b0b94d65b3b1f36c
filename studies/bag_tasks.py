"""Synthetic tasks for bags. Each gives a long table and the true f of each bag."""

import numpy as np

import kernwise as kw


def long_table(bags, labels):
    sizes = [len(bag) for bag in bags]
    columns = {f"x{k}": column for k, column in enumerate(np.vstack(bags).T)}
    return columns | {"bag": np.arange(len(bags)).repeat(sizes), "y": np.repeat(labels, sizes)}


def relabelled(table, labels):
    return table | {"y": labels[table["bag"]]}


def fit(table, **options):
    return kw.fit_bags(table, "y", [name for name in table if name[0] == "x"], "bag", **options)


def chi_square(rng, sizes):
    """Law, Sutherland, Sejdinovic and Flaxman's task: points are five of chi2(k) / k."""
    k = rng.uniform(4, 8, len(sizes))
    return long_table([rng.chisquare(d, (m, 5)) / d for d, m in zip(k, sizes, strict=True)], k), k


def chi_square_sizes(count, small):
    """A share of 5, a quarter each of 20 and 100, and the rest of 1,000."""
    return np.repeat(
        [5, 20, 100, 1000], np.round(count * np.array([small, 0.25, 0.25, 0.5 - small])).astype(int)
    )


def entropy(rng, sizes):
    """The first coordinate's entropy, for a rotated Gaussian with spreads of 1 and 0.3."""
    angle, bags = rng.uniform(0, np.pi, len(sizes)), []
    for a, m in zip(angle, sizes, strict=True):
        bags.append(
            rng.normal(size=(m, 2)) * [1, 0.3] @ [[np.cos(a), np.sin(a)], [-np.sin(a), np.cos(a)]]
        )
    f = 0.5 * np.log(2 * np.pi * np.e * (np.cos(angle) ** 2 + 0.09 * np.sin(angle) ** 2))
    return long_table(bags, f), f


def moments(rng, sizes):
    """A curved function of a Gaussian's mean and standard deviation."""
    mean, spread = rng.uniform(-1.5, 1.5, len(sizes)), rng.uniform(0.5, 1.5, len(sizes))
    f = np.sin(1.5 * mean) + spread
    return long_table(
        [rng.normal(a, b, (m, 1)) for a, b, m in zip(mean, spread, sizes, strict=True)], f
    ), f


def rare_population(rng, shift, bags=60, size=500, features=20):
    """In half of the bags, 3% of the points lie 3.5 sd out in the first two features."""
    points = rng.normal(rng.normal(0, shift, (bags, 1, features)), size=(bags, size, features))
    labels = rng.permutation(bags) % 2
    points[..., :2] += 3.5 * ((rng.uniform(size=(bags, size)) < 0.03) * labels[:, None])[..., None]
    return long_table(points, labels), labels


TASKS = {"chi-square": chi_square, "entropy": entropy, "moments": moments}


def noisy(task, rng, sizes, wrong=0.0):
    """With label noise of a fifth of f's spread, and a share of labels off by ten spreads."""
    table, f = TASKS[task](rng, sizes)
    noise, gross = (
        rng.normal(0, 0.2, len(f)),
        rng.choice([-10, 10], len(f)) * (rng.uniform(size=len(f)) < wrong),
    )
    return relabelled(table, f + f.std() * (noise + gross))
