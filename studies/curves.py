"""Test curves on [0, 1], and seeded draws from them."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import beta as beta_function

GRID = np.linspace(0.02, 0.98, 97) + 0.001  # the offset keeps the cusp itself off the grid
SPAN = (0.2, 0.7)  # limits of the integral


@dataclass(frozen=True)
class Curve:
    name: str
    f: Callable
    group: str = "smooth"  # or "sharp", "faint" or "other"
    held_out: bool = False  # never used to choose a prior of the method
    peaked: bool = True  # has one interior maximum
    sigmas: tuple = ()
    knots: int = 40  # mgcv's k

    @cached_property
    def noise(self):
        """Low and high noise: a quarter of, and equal to, the curve's own spread."""
        spread = self.f(np.linspace(0, 1, 2001)).std()
        return self.sigmas or (spread / 4, spread)

    def sigma(self, loud, n):
        """A faint bend's noise gives t = 4, or 2, to a test that knows the bend's shape."""
        if self.group != "faint":
            return self.noise[loud]
        x = np.linspace(0, 1, 2001)
        bend = self.f(x) - np.polyval(np.polyfit(x, self.f(x), 1), x)
        return bend.std() * np.sqrt(n) / (4, 2)[loud]

    def slope(self, x):
        return (self.f(x + 1e-6) - self.f(x - 1e-6)) / 2e-6

    @cached_property
    def area(self):
        edges = np.linspace(*SPAN, 200_001)
        return self.f((edges[1:] + edges[:-1]) / 2).mean() * (SPAN[1] - SPAN[0])

    @cached_property
    def peak(self):
        x = np.linspace(0, 1, 20_001)
        top = x[self.f(x).argmax()]
        bounds = (max(top - 1e-4, 0), min(top + 1e-4, 1))
        return minimize_scalar(lambda t: -self.f(t), bounds=bounds, options={"xatol": 1e-9}).x


def beta(x, a, b):
    return x ** (a - 1) * (1 - x) ** (b - 1) / beta_function(a, b)


def f1(x):
    return 1.8 * (beta(x, 10, 5) + beta(x, 7, 7) + beta(x, 5, 10))


def f2(x):
    return 2.4 * beta(x, 30, 17) + 2.8 * beta(x, 4, 11)


def f3(x):
    waves = 8 * np.sin(32 * np.pi * x - 4 * np.pi / 3) - 6 * np.cos(16 * np.pi * x)
    return 1.4 * beta(x, 15, 30) + waves - 0.2 * np.cos(64 * np.pi * x)


def bell(x, centre, width):
    return np.exp(-0.5 * ((x - centre) / width) ** 2)


def faint(name, bend, held_out=False):
    return Curve(name, lambda x: bend(x) + x, "faint", held_out, peaked=False)


CURVES = {
    curve.name: curve
    for curve in [
        Curve("f1", f1, sigmas=(0.5, 5.0)),
        Curve("f2", f2, sigmas=(0.5, 5.0)),
        Curve("sine", lambda x: np.sin(2 * np.pi * x)),
        Curve("skewed peak", lambda x: 8 * x * np.exp(-8 * x)),
        Curve("growth", lambda x: np.exp(3 * x), peaked=False),
        Curve("logistic", lambda x: np.tanh((x - 0.4) / 0.2), peaked=False),
        Curve("three cycles", lambda x: np.sin(6 * np.pi * x) + x, peaked=False),
        Curve("late peak", lambda x: beta(x, 9, 2.5), held_out=True),
        Curve("two bells", lambda x: bell(x, 0.3, 0.1) + 0.8 * bell(x, 0.7, 0.07), held_out=True),
        Curve("damped", lambda x: np.exp(-3 * x) * np.sin(5 * np.pi * x), held_out=True),
        Curve("runge", lambda x: 1 / (1 + 60 * (x - 0.45) ** 2), held_out=True),
        Curve("saturating", lambda x: x / (0.15 + x), held_out=True, peaked=False),
        Curve("narrow bump", lambda x: bell(x, 0.55, 0.04), "sharp"),
        Curve("step", lambda x: np.tanh((x - 0.5) / 0.04), "sharp", peaked=False),
        Curve("chirp", lambda x: np.sin(8 * np.pi * x**2), "sharp", peaked=False),
        Curve("fast rise", lambda x: 1 - np.exp(-25 * x), "sharp", peaked=False),
        Curve("spike on a slope", lambda x: x + 1.5 * bell(x, 0.27, 0.025), "sharp", True),
        Curve("late step", lambda x: np.tanh((x - 0.78) / 0.03) - x, "sharp", True, False),
        Curve("slowing waves", lambda x: np.sin(4 / (x + 0.2)), "sharp", True, False),
        Curve("late surge", lambda x: np.exp(18 * (x - 1)) + 0.3 * x, "sharp", True, False),
        faint("arch", lambda x: 4 * (x - 0.5) ** 2),
        faint("one cycle", lambda x: np.sin(2 * np.pi * x)),
        faint("bump", lambda x: bell(x, 0.35, 0.1)),
        faint("2.5 cycles", lambda x: np.sin(5 * np.pi * x)),
        faint("skew", lambda x: 10 * x * np.exp(-6 * x), held_out=True),
        faint("ripple", lambda x: np.cos(11 * x**1.3), held_out=True),
        Curve("f3", f3, "other", sigmas=(0.5, 5.0), knots=100),
        Curve("cusp", lambda x: -np.abs(x - 0.4), "other"),
        Curve("line", lambda x: 2 * x, "other", peaked=False),
    ]
}


def generator(*key):
    """A random generator that depends on the key alone."""
    return np.random.default_rng(zlib.crc32(repr(key).encode()))


def draw(name, loud, n, replicate, tails="normal"):
    """One table: uniform x, and noise that is normal or t3 with the curve's low or high sigma."""
    curve, rng = CURVES[name], generator(name, loud, n, replicate, tails)
    x = rng.uniform(size=n)
    noise = rng.normal(size=n) if tails == "normal" else rng.standard_t(3, n) / np.sqrt(3)
    return {"x": x, "y": curve.f(x) + curve.sigma(loud, n) * noise}
