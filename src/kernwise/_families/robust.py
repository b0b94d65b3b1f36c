"""A robust loss or a quantile, as least squares on the working response z = f + psi(r) / kappa.

kappa is the mean curvature of the loss. At a fixed point with the ridge n lambda / kappa,
alpha = psi(r) / (n lambda), which is stationarity of the robust objective. One factorisation
serves every step, and the curvature of single rows, which may be negative, is never a divisor.
The drafts use Huber's convex loss, until the spread stops falling.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal, Self

import numpy as np

from kernwise._design.design import Design
from kernwise._families.atoms import Atoms
from kernwise._families.family import Predictor, Progress
from kernwise._families.least_squares import LeastSquares
from kernwise._families.loss import Loss, WorkingResponse
from kernwise._families.noise_model import noiseless_spread
from kernwise._families.spread import FAR, robust_spread
from kernwise._families.windowed import LOSSES
from kernwise._io.rows import Block, Rows, floored_inverse
from kernwise._types import Array

_CAP = 6.0  # the cap on a squared residual, in local variances
_DRAFTS = 12
# Masked outliers are sought where edf / n is at least _SUPPLE, and n is at most _UNMASKED.
_SUPPLE, _UNMASKED = 0.1, 5000
_LEAST_PENALTY = 1e-12  # without noise, a quantile's curvature is vast


def _clipped(middle: float, slopes: Array, reach: float, block: Block) -> Block:
    plane = middle + slopes @ block.terms
    return replace(block, y=block.y.clip(plane - reach, plane + reach))


def _known(values: Array, _: Block) -> Array:
    return values


def _clipping(sample: Block) -> tuple[Callable[[Block], Block], float]:
    """Return a function that clips y for the first fit, and a floor on the residual spread.

    Clipping keeps one wild value from setting that fit's scale.
    """
    terms, middle = sample.terms, float(np.median(sample.y))
    gaps, slopes = sample.y - middle, np.zeros(len(terms))
    spread = robust_spread(gaps)
    if len(terms) > 1 and np.abs(gaps).max() > 8 * spread:  # a rare level may just lie far away
        for _ in range(4):
            weighted = terms / np.maximum(np.abs(gaps - slopes @ terms), spread)
            slopes = floored_inverse(weighted @ terms.T) @ (weighted @ gaps)
    return partial(_clipped, middle, slopes, 8 * spread), 8e-9 * spread or 1e-100


def _lattice_step(y: Array) -> float:
    """The gap between the common values of y, if most rows share a few, as ratings do. Or zero."""
    values, counts = np.unique(y[:: len(y) // 5000 + 1], return_counts=True)
    repeated = counts > 2
    if counts[repeated].sum() < 0.9 * counts.sum() or np.count_nonzero(repeated) < 2:
        return 0.0
    return float(np.diff(values[repeated]).min())


@dataclass(frozen=True, eq=False)
class Robust(LeastSquares):
    loss: Loss = field(kw_only=True)
    about: Any = None  # the ``WorkingResponse`` of the last round
    floor: float = 0.0  # the least spread that the residuals are taken to have
    spread: float = math.inf  # the residuals' spread at the start of the last round
    step: float = 0.0  # the spacing of y's values, if that exceeds its noise
    shift: float = 0.0  # the change in the fit's level from the last loss to this one
    unmasked: Array | None = None  # fitted values to tune about, with outliers' pull removed
    penalty: float | None = None  # the user's penalty, rescaled for the working rows
    cut_at: Atoms | None = None

    @property
    def steps(self) -> Literal["mixed"]:
        return "mixed"

    @property
    def drafts(self) -> bool:
        return True

    @property
    def height_variance(self) -> float:
        return self.about.height_variance

    @property
    def atoms(self) -> Atoms | None:
        return self.cut_at

    def observed(self, rows: Rows) -> tuple[Self, Rows]:
        """For a tuned quantile of points, spread out y's tied values first. See ``Atoms``."""
        design, sample = self.design, rows.sample
        opens = design.quantile and design.tunes_penalty and isinstance(sample.x, np.ndarray)
        atoms = Atoms.of(sample.y) if opens else None
        return super(Robust, replace(self, cut_at=atoms)).observed(
            rows.mapped(atoms.opened) if atoms else rows
        )

    def started(self, rows: Rows) -> tuple[Self, Rows]:
        clip, floor = _clipping(rows.sample)
        return replace(self, floor=floor, penalty=self.design.penalty), rows.mapped(clip)

    def working(self, rows: Rows, predictor: Predictor, tuning: bool = False) -> Rows:
        if tuning and self.unmasked is not None:
            predictor = partial(_known, self.unmasked)
        return self.about.rows(self.noise_model.weighted(rows), predictor, self.shift * tuning)

    def for_tuning(self) -> Design:
        return replace(self.design, penalty=self.penalty)

    def _with_floor(self, fit: Progress, residuals: Array) -> Self:
        """Put a floor on the spread if y lies on a lattice or is free of noise.

        Most rows could then be fitted exactly, which would leave no spread and huge weights.
        """
        sample, fixed = fit.rows.sample, replace(self.noise_model, estimated=False)
        clipped = _clipping(sample)[0](sample)
        if (step := _lattice_step(sample.y)) > robust_spread(residuals):
            self = replace(self, step=step, floor=step / 2, noise_model=fixed)
        least = noiseless_spread(clipped, clipped.y - fit.predictor(sample))
        if self.design.penalty is not None or not least:
            return self
        floor = self.floor if self.step else max(self.floor, least)
        return replace(self, exact=True, floor=floor, noise_model=fixed)

    def _unmasked(self, fit: Progress, residuals: Array) -> Array | None:
        """Return fitted values, with leave-one-out ones at outliers, or None if not needed.

        A flexible fit bends toward an outlier, whose small residual then hides it from the loss.
        """
        sample = fit.rows.sample
        if fit.share < _SUPPLE or len(sample) > _UNMASKED or self.design.penalty is not None:
            return None
        if fit.rows is not sample or fit.dependence.correlation or sample.clusters:
            return None
        leverages = fit.leverages().clip(max=0.95)
        working = fit.working_residuals() / self.noise_model.standardised(
            sample, np.ones(len(sample))
        )
        bent = working * leverages / (1 - leverages)
        scores = self.noise_model.standardised(sample, (residuals + bent) * np.sqrt(1 - leverages))
        return sample.y - residuals - bent * (np.abs(scores) > FAR * robust_spread(scores))

    def _under(self, loss: Loss, sigma: float | None, fit: Progress, residuals: Array) -> Self:
        model, given = self.noise_model, self.design.penalty
        self = replace(
            self, unmasked=self._unmasked(fit, residuals) if self.loss.models_noise else None
        )
        if model.reweighs and loss.models_noise:
            # An early round's misfit can pass for uneven noise, so test afresh.
            model = replace(model, function=None).updated(fit, residuals, _CAP)
        residuals = model.standardised(fit.rows.sample, residuals)
        fresh = self.about is None or type(self.about.loss) is not type(loss)
        shift = loss.centre(residuals) if fresh else 0.0
        about = loss.working(residuals - shift, sigma, fit.share, self.floor)
        penalty = None
        if given is not None:  # a given penalty is divided by the mean curvature
            own = (
                given
                if loss is self.loss
                else self.loss.start_penalty(given, residuals, self.floor)
            )
            penalty = max(own / about.curvature, min(given, _LEAST_PENALTY))
        elif not fresh:
            about = loss.debiased(about, residuals, fit.share)
        spread = max(robust_spread(residuals), self.floor)
        return replace(
            self, noise_model=model, about=about, spread=spread, shift=shift, penalty=penalty
        )

    def updated(self, fit: Progress) -> Self | None:
        if fit.rounds == (self.loss.rounds if fit.final else _DRAFTS):
            return None
        residuals = self.residuals(fit)
        if fit.final:
            return self._under(self.loss, self.design.loss_scale, fit, residuals)
        if not fit.rounds:
            return self._with_floor(fit, residuals)._under(LOSSES["huber"], None, fit, residuals)
        spread = robust_spread(self.noise_model.standardised(fit.rows.sample, residuals))
        if spread > 0.8 * self.spread and (fit.rounds > 1 or self.noise is None):
            return None
        return self._under(LOSSES["huber"], None, fit, residuals)

    def tolerance(self, fit: Progress) -> float:
        last = fit.final and fit.rounds == self.loss.rounds
        return (
            self.spread * math.sqrt(fit.share) * ((3e-8 if fit.exact else 0.003) if last else 0.1)
        )

    @property
    def reach(self) -> tuple[float, float]:
        """The damping and first leap for mixing. Below 2 kappa / max psi' no step overshoots."""
        about = self.about
        steepest = float(about.loss.curvature(np.zeros(1), about.sigma)[0])
        return min(1.0, 1.5 * about.curvature / steepest), 3 * about.sigma

    def finished(self, fit: Progress) -> Self:
        """If rows were not reweighted, fit a noise model for the errors.

        It allows for the loss's mean curvature, which varies with the noise too.
        """
        if self.reweighted:
            return self
        sample, residuals = fit.rows.sample, self.residuals(fit)
        about: WorkingResponse = self.about
        model = self.noise_model.updated(fit, residuals, _CAP)
        if model.function is None:
            return self
        sizes, residuals = np.sqrt(model.function(sample)), model.standardised(sample, residuals)
        knots, psi = np.geomspace(sizes.min(), sizes.max() * 1.001, 12), about.psi(residuals)
        table = [about.loss.curvature(residuals / sizes * s, about.sigma).mean() for s in knots]
        local = psi / np.maximum(np.interp(sizes, knots, table), 0.05 * about.curvature)
        model = model.updated(fit, local / np.sqrt(sample.precision))
        squares = np.mean((psi / about.curvature) ** 2)
        if model.function is not None and squares > 0:
            factor = float(np.mean(local**2 / model.function(sample)) / squares)
            model = replace(model, function=model.function.times(factor))
        return replace(self, noise_model=model)

    def _spent(self, fit: Progress) -> float:
        return super()._spent(fit) + self.about.spent

    def variances(self, fit: Progress) -> tuple[Array, float]:
        """Return sigma^2 and its dof, with Huber's correction for the sampling error of kappa."""
        variances, dof = super().variances(fit)
        if self.design.noise == "plug-in":
            return variances, dof
        variances = variances * (1 + fit.share * self.about.curvature_variance)
        return np.maximum(variances, (1e-12 * self.floor) ** 2), dof  # psi's rounding error

    def influence(self, block: Block, residuals: Array) -> Array:
        return self.about.loss.weight(
            self.noise_model.standardised(block, residuals), self.about.sigma
        )

    def settings(self, residuals: Callable[[], Array], penalty: float) -> dict[str, Any]:
        own = super().settings(residuals, penalty * self.about.curvature)
        return (
            own
            | {"loss": self.loss.name, "loss_scale": self.about.sigma}
            | self.loss.settings(residuals)
        )

    def scores(self, fit: Progress) -> Array | None:
        residuals = super().scores(fit)
        return None if residuals is None else self.about.psi(residuals)

    def notes(self, fit: Progress, converged: bool) -> list[str]:
        notes = self._fit_notes(fit)
        if not converged:
            notes.append(
                "The robust fit did not converge, so its answers may be off. Raise loss_scale or "
                "penalty, or use loss='huber'."
            )
        if self.step:
            notes.append(
                f"y takes a few whole numbers or steps of {self.step:g}, which is more than its "
                "noise. A robust loss or a quantile would follow those steps, so it was smoothed "
                "over half a step, and the fit lies between the mean and what was asked for. For "
                "ratings and counts, prefer the squared loss."
            )
        if (residuals := self._evened(fit)) is None:
            return notes
        return notes + self.loss.notes(residuals, self.design.loss_scale, fit.rows.n)
