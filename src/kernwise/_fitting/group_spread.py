"""How unsure each row's random effects are, given everything else.

A likelihood is averaged over that spread. Taken at the most probable effects alone, it would
understate their variance, and every coefficient with it, where groups are small.
"""

from typing import Any

import numpy as np

from kernwise._fitting.smoother import Smoother
from kernwise._io.rows import group_sums
from kernwise._types import Array


def _is_within(fine: Array, coarse: Array) -> bool:
    parent = np.zeros(fine.max() + 1, int)
    parent[fine] = coarse
    return bool((parent[fine] == coarse).all())


def random_spread(part: Smoother, noise: float) -> Array | None:
    """The posterior variance of each row's random part, or None if there is none."""
    kernel: Any = part.system.kernel
    pieces = kernel.basis.pieces
    groups = {piece.group: piece.levels for piece in pieces if piece.random}
    if not groups:
        return None
    block: Any = part.rows
    total, weight, finer = np.zeros(len(block)), block.precision, None
    for group in sorted(groups, key=groups.__getitem__, reverse=True):
        own = [k for k, piece in enumerate(pieces) if piece.random and piece.group == group]
        features = np.hstack(
            [pieces[k].values(block.x, (), block.x, []) @ kernel.roots[k] for k in own]
        )
        codes, rank = block.x[:, group].astype(int), features.shape[1]
        # A finer group within this one takes up its share of any change in this one's effect.
        left = 1.0 if finer is None or not _is_within(finer[0], codes) else finer[1]
        weighted = features * (weight * left)[:, None]
        sums = [
            group_sums(codes, weighted * column[:, None], groups[group]) for column in features.T
        ]
        covariance = np.linalg.inv(np.stack(sums, axis=1) + np.eye(rank))
        spread = sum(
            features[:, j] * np.vecdot(covariance[codes, j], features) for j in range(rank)
        )
        total += spread * left**2
        finer = codes, left * (1 - spread * np.bincount(codes, weight * left)[codes]).clip(0)
    return noise * total
