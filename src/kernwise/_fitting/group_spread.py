"""The posterior variance of each row's random effects, given everything else.

A likelihood is averaged over that spread. Taken at the most probable effects alone, it would
understate their variance, and every coefficient with it, where groups are small.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from kernwise._io.rows import Block, Sums, group_sums
from kernwise._posterior.smoother import Smoother
from kernwise._terms.piece import Piece, Population
from kernwise._types import Array


@dataclass(frozen=True, eq=False)
class _Group:
    column: int
    levels: int
    roots: list[tuple[Piece, Array]]
    nested: bool  # whether each level of the group before it lies within one of its own
    covariance: Any = None  # the posterior covariance of each level's effects
    totals: Any = None  # the sum of each level's weights

    def codes(self, block: Block) -> Array:
        return block.x[:, self.column].astype(np.intp)

    def features(self, block: Block) -> Array:
        rows = Population(block.x)
        return np.hstack([p.values(block.x, (), rows, []) @ root for p, root in self.roots])


@dataclass(frozen=True, eq=False)
class RandomSpread:
    """The posterior variance of each row's random part."""

    noise: float
    groups: tuple[_Group, ...] = ()  # ordered from the most levels to the fewest

    def _walk(self, block: Block) -> tuple[Array, Array | float]:
        """Return each row's variance at unit noise, and the share that the groups do not absorb.

        That is the share of a change in a coarser effect that the last group does not take up.
        """
        total, left = np.zeros(len(block)), np.ones(1)
        for group in self.groups:
            codes, features = group.codes(block), group.features(block)
            left = left if group.nested else np.ones(1)
            spread = sum(
                column * np.vecdot(group.covariance[codes, j], features)
                for j, column in enumerate(features.T)
            )
            total += spread * left**2
            left = left * (1 - spread * group.totals[codes]).clip(0)
        return total, left

    def __call__(self, block: Block) -> Array:
        return self.noise * self._walk(block)[0]

    def sums(self, group: _Group, block: Block) -> Sums:
        """Return each level's information matrix and total weight, for a group not yet included."""
        codes, features = group.codes(block), group.features(block)
        weight = block.precision * (self._walk(block)[1] if group.nested else 1.0)
        weighted = features * weight[:, None]
        sums = [group_sums(codes, weighted * own[:, None], group.levels) for own in features.T]
        return np.stack(sums, axis=1), np.bincount(codes, weight, group.levels)


def _is_within(fine: Array, coarse: Array) -> bool:
    parent = np.zeros(fine.max() + 1, int)
    parent[fine] = coarse
    return bool((parent[fine] == coarse).all())


def random_spread(part: Smoother, noise: float) -> RandomSpread:
    kernel: Any = part.system.kernel
    random = [
        pair for pair in zip(kernel.basis.pieces, kernel.roots, strict=True) if pair[0].random
    ]
    sizes, found = {piece.group: piece.levels for piece, _ in random}, RandomSpread(noise)
    sample = part.rows.sample
    for column in sorted(sizes, key=sizes.__getitem__, reverse=True):
        group = _Group(column, sizes[column], [p for p in random if p[0].group == column], False)
        if found.groups:
            nested = _is_within(found.groups[-1].codes(sample), group.codes(sample))
            group = replace(group, nested=nested)
        sums, totals = part.rows.total(partial(found.sums, group))
        covariance = np.linalg.inv(sums + np.eye(sums.shape[1]))
        group = replace(group, covariance=covariance, totals=totals)
        found = RandomSpread(noise, (*found.groups, group))
    return found
