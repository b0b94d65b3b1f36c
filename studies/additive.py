"""The two additive examples, beside mgcv."""

import numpy as np
from common import interval_score
from mgcv import run_script
from scipy.special import expit
from sum_tasks import ADDITIVE, uniform_inputs

import kernwise as kw

DRAWS = 60
THETA, SHAPE, PRECISION = 3, 4, 12
RESPONSES = {
    "binomial": lambda rng, eta: 1.0 * (rng.random(len(eta)) < expit(eta)),
    "poisson": lambda rng, eta: rng.poisson(np.exp(eta)),
    "negative-binomial": lambda rng, eta: rng.negative_binomial(
        THETA, THETA / (THETA + np.exp(eta))
    ),
    "gamma": lambda rng, eta: rng.gamma(SHAPE, np.exp(eta) / SHAPE),
    "beta": lambda rng, eta: rng.beta(PRECISION * expit(eta), PRECISION * expit(-eta)),
}
COUNTS = 1.0  # the log of a typical count


def draw(example, family, seed):
    """A table, 200 new places, and the predictor there."""
    function, noise, binary, other = ADDITIVE[example]
    rng = np.random.default_rng([seed, len(family)])
    table, at = uniform_inputs(rng, 1000 if family == "binomial" else 400), uniform_inputs(rng, 200)
    if family == "gaussian":
        return table | {"y": function(table) + rng.normal(0, noise, 400)}, at, function(at)

    def predictor(rows):
        counted = family in ("poisson", "negative-binomial")
        return function(rows) * (binary if family == "binomial" else other) + COUNTS * counted

    return table | {"y": RESPONSES[family](rng, predictor(table))}, at, predictor(at)


def peer(example, family):
    """mgcv's estimates and errors: (draws, 2, places)."""
    draws = [draw(example, family, seed) for seed in range(DRAWS)]
    numbers = [column for table, at, _ in draws for column in (*table.values(), *at.values())]
    flat = run_script("mgcv_sums.R", numbers, len(numbers[0]), DRAWS, family)
    return flat.reshape(DRAWS, 2, -1)


def compared(example, family):
    """Our coverage and mgcv's, and our interval score over its."""
    rows = []
    for seed, (estimate, error) in enumerate(peer(example, family)):
        table, at, truth = draw(example, family, seed)
        options, scale = (
            ({}, {}) if family == "gaussian" else ({"family": family}, {"scale": "link"})
        )
        ours = kw.fit(table, "y", list("abcd"), additive=True, **options).value(at, **scale)
        bounds = (ours.low, ours.high), (estimate - 1.96 * error, estimate + 1.96 * error)
        rows.append(
            [
                [np.mean((low <= truth) & (truth <= high)), interval_score(low, high, truth)]
                for low, high in bounds
            ]
        )
    (cover, score), (peers_cover, peers_score) = np.mean(rows, axis=0)
    return float(cover), float(peers_cover), float(score / peers_score)
