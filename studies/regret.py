"""``suggest`` beside Optuna's Gaussian-process sampler. Needs optuna, torch and greenlet."""

import time

import numpy as np
from common import Page, each
from experiments import fitted, table
from scipy.stats import qmc

SEEDS = 20
HARTMANN = (
    np.array([1.0, 1.2, 3.0, 3.2]),
    np.array(
        [
            [10, 3, 17, 3.5, 1.7, 8],
            [0.05, 10, 17, 0.1, 8, 14],
            [3, 3.5, 1.7, 10, 17, 8],
            [17, 8, 0.05, 10, 0.1, 14],
        ]
    ),
    1e-4
    * np.array(
        [
            [1312, 1696, 5569, 124, 8283, 5886],
            [2329, 4135, 8307, 3736, 1004, 9991],
            [2348, 1451, 3522, 2883, 3047, 6650],
            [4047, 8828, 8732, 5743, 1091, 381],
        ]
    ),
)


def branin(u):
    a, b = 15 * u[0] - 5, 15 * u[1]
    bowl = (b - 5.1 * a**2 / (4 * np.pi**2) + 5 * a / np.pi - 6) ** 2
    return bowl + 10 * (1 - 1 / (8 * np.pi)) * np.cos(a) + 10 - 0.39788735773


def hartmann(u):
    heights, widths, centres = HARTMANN
    return 3.32236801142 - heights @ np.exp(-(widths * (u - centres) ** 2).sum(axis=1))


# The height above the least; inputs, first runs, all runs, and the noise.
PROBLEMS = {
    "Branin": (branin, 2, 8, 30, 0.0),
    "Hartmann": (hartmann, 6, 16, 60, 0.0),
    "Branin, with a noise of 2": (branin, 2, 8, 30, 2.0),
}


def ours(x, y, noise, _):
    def step():
        start = time.perf_counter()
        fit = fitted(np.array(x), np.array(y), noise="auto" if noise else 0)
        middle = time.perf_counter()
        run = fit.suggest(goal="min", within=dict.fromkeys(table(x), (0, 1)))
        return np.concatenate([*run.values()]), middle - start

    return step


def optunas(x, y, noise, seed):
    import optuna
    import torch

    torch.set_num_threads(1)
    optuna.logging.set_verbosity("ERROR")
    ranges = dict.fromkeys(table(x), optuna.distributions.FloatDistribution(0, 1))
    sampler = optuna.samplers.GPSampler(
        seed=seed, n_startup_trials=len(x), deterministic_objective=not noise
    )
    study, asked = optuna.create_study(sampler=sampler), []
    for place, value in zip(x, y, strict=True):
        params = dict(zip(ranges, place, strict=True))
        study.add_trial(optuna.trial.create_trial(params=params, distributions=ranges, value=value))

    def step():
        if asked:
            study.tell(asked[-1], y[-1])
        asked.append(study.ask(ranges))
        return np.array([asked[-1].params[name] for name in ranges]), 0.0

    return step


def optimised(name, method, seed):
    """The regret of the run with the least y; and seconds for a step, and for its fit."""
    function, inputs, first, runs, noise = PROBLEMS[name]
    rng, times = np.random.default_rng(seed), []
    x = list(qmc.Sobol(inputs, rng=seed).random(first))
    y = [rng.normal(function(place), noise) for place in x]
    step = method(x, y, noise, seed)
    while len(x) < runs:
        start = time.perf_counter()
        place, fitting = step()
        times.append([time.perf_counter() - start, fitting])
        x.append(place)
        y.append(rng.normal(function(place), noise))
    return [function(x[np.argmin(y)]), *np.median(times, axis=0)]


def main():
    methods = {ours: "kernwise", optunas: "Optuna"}
    found = each(optimised, [(p, m, k) for p in PROBLEMS for m in methods for k in range(SEEDS)])
    rows = []
    for name, (_, _, first, runs, _) in PROBLEMS.items():
        for method, label in methods.items():
            regret, step, fitting = np.transpose([found[name, method, k] for k in range(SEEDS)])
            figures = *np.quantile(regret, [0.5, 0.25, 0.75]), np.median(step)
            alone = f"{np.median(step - fitting):.2g}" if method is ours else ""
            rows.append(
                [name, f"{first} + {runs - first}", label, *(f"{f:.2g}" for f in figures), alone]
            )
    page = Page(
        "The next run",
        f"""Over {SEEDS} seeds, both start from the same Sobol points, and then choose one run at a
        time. Each is told whether the runs are exact. The *regret* is how far the true value at the
        run with the least y lies above the minimum. Times are on one thread, in one run.""",
    )
    header = ["problem", "runs", "by", "median regret", "lower quartile", "upper quartile"]
    page.table("Regret", [*header, "seconds a step, with the fit", "`suggest` alone"], rows)
    page.write()


if __name__ == "__main__":
    main()
