"""A term of a sum: its columns, the functions in it that are free, and a prior on the rest."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from kernwise._saving import saved
from kernwise._terms.basis import Basis
from kernwise._terms.piece import Piece
from kernwise._terms.prior import FixedPrior, Prior
from kernwise._terms.table import Setting
from kernwise._types import Array


@saved("term")
@dataclass(frozen=True, eq=False)
class Term:
    """A piece with its prior, which all its levels share.

    Standard deviations are in units of the noise.
    """

    piece: Piece
    free: Array  # (basis, count): coefficients of the functions that have a flat prior
    prior: Prior = field(default_factory=FixedPrior)
    centre: Array | None = None  # the basis's means over the data, if the term is centred
    flat: float = 1.0  # the standard deviation that stands for a flat prior
    extra: Array | None = None  # (basis, count): more functions with standard normal coefficients
    one_of_many: bool = False  # whether its amplitude has the learnt prior that many terms share

    @property
    def is_centred(self) -> bool:
        return self.prior.centres and bool(self.piece.basis.columns)

    @property
    def is_random_effect(self) -> bool:
        """Whether it holds a random column's intercepts and slopes."""
        return self.piece.random and self.piece.term is None

    def centred(self, columns: Array) -> Array:
        """Return the coefficients of the same functions, less their means over the data."""
        if self.centre is None:
            return columns
        return columns - self.piece.basis.constant[:, None] * (self.centre @ columns)

    @cached_property
    def is_constant(self) -> Array:
        """A mask of the free functions that equal the constant 1."""
        return np.abs(self.free - self.piece.basis.constant[:, None]).max(axis=0, initial=0) < 1e-9

    @cached_property
    def fixed_root(self) -> Array:
        """The columns of its root that no setting changes, with the free ones first."""
        free = self.flat * np.where(self.is_constant, self.free, self.centred(self.free))
        return free if self.extra is None else np.hstack([free, self.extra])

    def tuned_root(self, setting: Setting, columns: slice = slice(None)) -> Array:
        """Return a slice of the root's columns that depend on the setting, scaled and centred."""
        root = self.prior.root(setting.shape, self.piece.basis)
        return self.centred(root.rows[columns].T * math.exp(setting.log_amplitude))

    def root(self, setting: Setting, rank: int | None = None) -> Array:
        """Return the root at a setting: the fixed columns, then the first ``rank`` tuned ones."""
        return np.concatenate([self.fixed_root, self.tuned_root(setting, slice(rank))], axis=1)

    def on(self, basis: Basis) -> "Term":
        """Return this term on a finer or a coarser basis."""
        free = self.piece.basis.carried(self.free, basis)
        return Term(
            replace(self.piece, basis=basis), free, self.prior, one_of_many=self.one_of_many
        )
