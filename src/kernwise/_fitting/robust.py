"""A robust fit as a loop around least squares on the pseudo-responses z = f + psi(r) / kappa.

kappa is the mean curvature of the loss. At a fixed point with the ridge n lambda / kappa,
alpha = psi(r) / (n lambda), which is stationarity of the robust objective. One factorisation
serves every step, and the curvature of single rows, which may be negative, is never a divisor.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from kernwise._families.losses import Loss, Pinball, robust_spread
from kernwise._fitting.smoother import Curve, Smoother
from kernwise._io.rows import Block, Rows, floored_inverse
from kernwise._types import Array

_MEMORY, _STEPS = 8, 400


@dataclass(frozen=True)
class Pull:
    """A loss at one sigma."""

    loss: Loss
    sigma: float
    curvature: float  # kappa
    doubt: float  # the variance of psi', over kappa^2

    @staticmethod
    def of(loss: Loss, residuals: Array, sigma: float | None, share: float, floor: float) -> "Pull":
        """From standardised residuals of a fit that used this share of the rows' freedom."""
        sigma = sigma or max(loss.sigma(residuals, share), floor)
        curvatures, least = loss.curvature(residuals, sigma), min(0.02, len(residuals) ** -0.5)
        if isinstance(loss, Pinball):
            least = min(least, loss.tail / 2)
            # A fit draws residuals toward zero, where the density is read. Put them back.
            left_out = residuals + share * loss.pull(residuals, sigma) / max(
                curvatures.mean(), 1e-300
            )
            curvatures = loss.curvature(left_out, sigma)
        steepest = float(loss.curvature(np.zeros(1), sigma)[0])
        curvature = max(float(curvatures.mean()), steepest * least)
        return Pull(loss, sigma, curvature, float(curvatures.var()) / curvature**2)

    def unbiased(self, residuals: Array, share: float) -> "Pull":
        """Move a quantile's level against the fit's second-order bias, which an area would add up.

        Each row draws the fit toward itself, and so toward the median. Smoothing the loss, and the
        fit's own error, blur the density and push the fit down its slope.
        """
        loss, sigma = self.loss, self.sigma
        if not isinstance(loss, Pinball):
            return self
        pulls = loss.pull(residuals, sigma)
        left_out = residuals + share * pulls / self.curvature
        near = loss.curvature(left_out, sigma)
        inward = 2 * share * np.mean(loss.pull(left_out, sigma) * near) / self.curvature
        blur = 1 + share * np.mean(pulls**2) / (self.curvature * sigma) ** 2
        downhill = blur * np.mean(left_out * near)
        room = loss.tail / 2
        tilt = np.clip(inward + downhill, -room, room)
        return replace(self, loss=Pinball(loss.level + float(tilt)))

    def respond(self, curve: Curve, shift: float, block: Block) -> Block:
        """The block with z for y, about the curve moved by ``shift`` standardised units."""
        root = 1.0 if block.weight is None else np.sqrt(block.weight)
        fitted = curve(block) + shift / root if shift else curve(block)
        pull = self.loss.pull((block.y - fitted) * root, self.sigma)
        return replace(block, y=fitted + pull / (self.curvature * root))

    def responses(self, rows: Rows, curve: Curve, shift: float = 0.0) -> Rows:
        return rows.mapped(partial(self.respond, curve, shift))


def _clipped(middle: float, slopes: Array, reach: float, block: Block) -> Block:
    plane = middle + slopes @ block.terms
    return replace(block, y=block.y.clip(plane - reach, plane + reach))


def tamed(rows: Rows) -> tuple[Rows, float]:
    """Rows for a first fit, whose scale one wild value must not set. Also the least sigma."""
    terms, middle = rows.sample.terms, float(np.median(rows.sample.y))
    gaps, slopes = rows.sample.y - middle, np.zeros(len(terms))
    spread = robust_spread(gaps)
    if len(terms) > 1 and np.abs(gaps).max() > 8 * spread:  # a rare level may just lie far away
        for _ in range(4):
            pulled = terms / np.maximum(np.abs(gaps - slopes @ terms), spread)
            slopes = floored_inverse(pulled @ terms.T) @ (pulled @ gaps)
    return rows.mapped(partial(_clipped, middle, slopes, 8 * spread)), 8e-9 * spread or 1e-100


def settle(smoother: Smoother, rows: Rows, pull: Pull, tolerance: float) -> tuple[Curve, bool]:
    """Iterate to a fixed point with Anderson's mixing. Also says whether it was reached."""
    probes = rows.sample
    if smoother.system.solver.name in ("grid", "nystrom"):
        probes = probes.take(slice(None, None, len(probes) // 1000 + 1))
    root = np.sqrt(probes.precision)
    # A step below 2 kappa / max psi' cannot overshoot.
    safe = min(1.0, 1.5 * pull.curvature / float(pull.loss.curvature(np.zeros(1), pull.sigma)[0]))
    load, best = smoother.factor.loads[:, -1], np.inf
    # Far from the rows a bounded pull looks the same everywhere, and mixing would leap without
    # limit. So its leaps are held within a reach, which grows while they prove too short.
    reach, place, held = 3 * pull.sigma, np.zeros(len(probes)), None
    history: list[tuple[Array, Array, Array]] = []  # a step's target, its fitted values, its change
    for _ in range(_STEPS):
        curve = smoother.curve(load)
        step = smoother.factor.load(pull.responses(rows, curve)) - load
        change = smoother.curve(step)(probes) * root
        size = float(np.sqrt(np.mean(change**2)))
        if size <= tolerance:
            return curve, True
        if held is not None:
            reach, held = reach * (2 if change @ held > 0 else 0.25), None
        if size > 1.5 * best and len(history) > 1:  # the mixing misled: go back to a plain step
            (load, place, _), history, best = history[-1], [], np.inf
            continue
        best, load, place = min(best, size), load + safe * step, place + safe * change
        history = [*history[-_MEMORY:], (load, place, change)]
        if len(history) > 1:
            loads, places, changes = (np.diff(part, axis=0) for part in zip(*history, strict=True))
            mix = -np.linalg.lstsq(changes.T, change, rcond=1e-8)[0]
            mix /= max(1.0, np.abs(mix).max() * safe / 20)
            leap = mix @ places
            if (excess := np.abs(leap).max() / reach) > 1:
                mix, leap, held = mix / excess, leap / excess, leap
            load, place = load + mix @ loads, place + leap
    return curve, False
