"""Seeded tables, and a comparison in standard errors."""

from pathlib import Path

import numpy as np
import pytest

SHARED = Path(__file__).parents[2] / "shared" / "data"
needs_shared = pytest.mark.skipif(not SHARED.exists(), reason="the real tables are absent")
AT = np.array([0.1, 0.35, 0.5, 0.9])


def sine(n=120, seed=0, noise=0.2):
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=n)
    return {"x": x, "y": np.sin(6 * x) + noise * rng.normal(size=n)}


def hill(n=150, seed=0, inputs=2):
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=(n, inputs))
    y = np.exp(-6 * ((x - 0.5) ** 2).sum(axis=1)) + 0.05 * rng.normal(size=n)
    return dict(zip("abcde", x.T, strict=False)) | {"y": y}


def bags(count=30, size=12, seed=0):
    """A list of bags of two features, and their labels."""
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=(count, 2))
    points = [rng.normal(c, 0.7, (rng.integers(max(size // 2, 1), size + 1), 2)) for c in centres]
    return points, np.sin(centres[:, 0]) + centres[:, 1] / 2 + 0.1 * rng.normal(size=count)


def long(points, labels=None):
    index = np.arange(len(points)).repeat([len(bag) for bag in points])
    table = {"bag": index, "a": np.vstack(points)[:, 0], "b": np.vstack(points)[:, 1]}
    return table if labels is None else table | {"y": labels[index]}


def assert_agree(found, wanted, errors=0.01, widths=0.01):
    assert (np.abs(found.estimate - wanted.estimate) <= errors * wanted.std_error).all()
    np.testing.assert_allclose(found.std_error, wanted.std_error, rtol=widths)
