"""Draw the demo's simulated tables."""

import itertools
from pathlib import Path

import numpy as np
import pandas as pd

TARGET = Path(__file__).parent.parent / "src/kernwise/_cli/tables"


def homes(rng, n=800):
    """Area is worth more in the centre, and age costs most at first. The floor does nothing."""
    area, age, baths = rng.uniform(40, 200, n), rng.uniform(0, 80, n), rng.integers(1, 4, n)
    district = rng.choice(["centre", "hills", "port"], n)
    worth = area * np.where(district == "centre", 3, 2) + 90 * np.exp(-age / 15) + 15 * baths
    table = {"id": 1 + np.arange(n), "area": area.round(), "age": age.round(), "baths": baths}
    table |= {"floor": rng.integers(0, 6, n), "district": district}
    table["age"] = np.where(rng.random(n) < 0.1, np.nan, table["age"])
    return table | {"price": rng.normal(worth, 25).round()}


def trial(rng, n=800):
    """The new treatment multiplies the hazard of death by 0.6."""
    age, arm = rng.uniform(40, 85, n).round(), rng.choice(["control", "new"], n)
    hazard = 0.1 * np.exp(((age - 50) / 30) ** 2) * np.where(arm == "new", 0.6, 1)
    death, seen = (rng.exponential(size=n) / hazard) ** (1 / 1.3), rng.uniform(2, 6, n)
    years = np.minimum(death, seen).round(3).clip(0.001)
    return {"age": age, "arm": arm, "years": years, "died": 1 * (death <= seen)}


def reactor(rng):
    """A central composite design in random order. Stirring does nothing."""
    corners = list(itertools.product([-1, 1], repeat=3))
    runs = np.vstack([corners, 1.7 * np.eye(3), -1.7 * np.eye(3), np.zeros((6, 3))])
    a, b, c = rng.permutation(runs).T
    made = 80 + 3 * a + 2 * b - 2.5 * a**2 - 2 * b**2 - 1.5 * a * b
    impurity = 1.9 + 0.6 * a + 0.3 * b + 0.1 * a**2
    table = {"heat": 170 + 10 * a, "minutes": 40 + 10 * b, "stirring": 300 + 100 * c}
    return table | {
        "yield": rng.normal(made, 0.3).round(1),
        "impurity": rng.normal(impurity, 0.03).round(2),
    }


for draw in (homes, trial, reactor):
    rows = pd.DataFrame(draw(np.random.default_rng(0)))
    rows.to_csv(TARGET / f"{draw.__name__}.csv", index=False, float_format="%g")
