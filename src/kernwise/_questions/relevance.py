"""Sobol's indices: each input's share of the variance of the predictor, with inputs independent.

Columns that no term joins add their variances, so each group is taken alone: a single column over
its quantiles, and several by pick-and-freeze on scrambled Sobol points (Saltelli, 2010). A variance
is a quadratic form in the fit, and its error is that of its tangent, which is one more question.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.special import chdtri

from kernwise._design.schema import Schema
from kernwise._errors import KernwiseError
from kernwise._fitting.model import Model
from kernwise._inference import critical
from kernwise._kernels.questions import Question
from kernwise._present.columns import Columns
from kernwise._questions.asking import Places, ask
from kernwise._questions.omitted import linked_to
from kernwise._runtime.limits import at_most
from kernwise._runtime.threads import serial_blas
from kernwise._types import Array

_LEVEL = 0.95
_NODES = 400  # quantiles that stand for a column
_BATCHES, _POINTS = 8, 4096  # scramblings of a group's points; and the points of one, at most
_TANGENT_NODES, _TANGENT_POINTS = 48, 1600  # the same for the errors, which need far fewer
_CHECKED = 32  # pairs of points at which a column's own error is measured
_JOINED = 100  # columns of one group

Names = tuple[str, ...]


@dataclass(frozen=True, eq=False)
class _Inputs:
    """Each column's distribution: uniform over the box, or else as in the data."""

    schema: Schema
    model: Model
    box: dict[int, Array]
    held: Places

    @cached_property
    def _data(self) -> Array:
        return self.schema.training_rows(self.model.observed.sample)

    @cached_property
    def _usual(self) -> Array:
        """One full row, at which the other groups stand."""
        full = self._data[:, :1].copy()
        if self.schema.window:
            full[self.schema.first - 1] = np.nan  # questions are about single places
        for name in self.held.given:
            full[self.schema.rows_of(name)] = self.held.full[self.schema.rows_of(name)]
        return full

    @cached_property
    def _sorted(self) -> dict[str, tuple[list[int], Array, Array]]:
        """By column: its places in the full row, its distinct values there, and their shares."""
        found, length = {}, self.schema.first - 1 if self.schema.window else -1
        for name in self.names:
            own = [k for k in self.schema.rows_of(name) if k != length]
            values, codes = np.unique(self._data[own], axis=1, return_inverse=True)
            found[name] = own, values, np.bincount(codes, self.model.observed.sample.shares)
        return found

    @cached_property
    def names(self) -> list[str]:
        """In the order of the terms. A random column stands for a typical group."""
        schema = self.schema
        named = [name for term in schema.terms for name in (*term.columns, term.by) if name]
        random = {group.name for group in schema.groups if group.random}
        ordered = dict.fromkeys([*named, *schema.every_column])
        return [n for n in ordered if n not in random | self.held.given and schema.rows_of(n)]

    @property
    def groups(self) -> list[Names]:
        links = (linked_to(self.schema, frozenset([name])) for name in self.names)
        return list(dict.fromkeys(tuple(n for n in self.names if n in own) for own in links))

    def _limits(self, name: str) -> Array | None:
        return self.box.get(self.schema.place(name)) if name in self.schema.names else None

    def at(self, names: Names, levels: Array) -> Question:
        """The predictor at these columns' quantiles, of levels (points, columns)."""
        schema, full = self.schema, self._usual.repeat(len(levels), axis=1)
        for name, level in zip(names, levels.T, strict=True):
            own, values, shares = self._sorted[name]
            if (limits := self._limits(name)) is None:
                full[own] = values[:, shares.cumsum()[:-1].searchsorted(level)]
                continue
            low, high = (axis := schema.axes[schema.place(name)]).unscaled(limits)
            full[own] = np.nan
            full[1 + schema.place(name)] = axis.scaled(low + level * (high - low))
        return ask(schema, schema.aligned(full)).question

    def nodes(self, name: str, count: int) -> tuple[Array, Array]:
        """Levels and weights for one column. Where it has few values, each is taken once."""
        shares = self._sorted[name][2]
        if self._limits(name) is not None or len(shares) > 2 * count:
            shares = np.full(count, 1 / count)
        return shares.cumsum() - shares / 2, shares


class _Design(NamedTuple):
    """Blocks of points for one group. Each block but the first two takes some columns from the second."""

    question: Question
    weights: Array  # of the points of a block
    contrasts: Array  # (effects, blocks), for each column and then each pair. None for one column.

    def forms(self, values: Array) -> tuple[Array, Array]:
        """The variance, the effects' own parts and their totals; and the gradients of those."""
        blocks, weights = values.reshape(-1, len(self.weights)), self.weights
        centred = blocks[:2] - (blocks[:2] @ weights).mean()
        variance, whole = (centred**2 @ weights).mean(), np.zeros(blocks.shape)
        whole[:2] = 2 * centred * weights / len(centred)
        if len(blocks) == 1:
            return np.full(3, variance), whole.repeat(3, axis=0)
        changes, halves = self.contrasts @ blocks, 1 / np.abs(self.contrasts).sum(axis=1)
        own = self.contrasts[:, :, None] * (centred[1] * weights)
        own[:, 1] += changes * weights
        own[:, :2] -= (changes @ weights)[:, None, None] * weights / 2
        total = (
            2 * halves[:, None, None] * self.contrasts[:, :, None] * (changes * weights)[:, None]
        )
        found = [[variance], changes * centred[1] @ weights, halves * (changes**2 @ weights)]
        return np.concatenate(found), np.vstack([whole[None], own, total]).reshape(-1, len(values))


def _design(inputs: _Inputs, names: Names, effects: list[Names], points: int, seed: int) -> _Design:
    from scipy.stats import qmc

    if len(names) == 1:
        levels, weights = inputs.nodes(names[0], _NODES if points == _POINTS else _TANGENT_NODES)
        return _Design(inputs.at(names, levels[:, None]), weights, np.ones((1, 1)))
    swapped = [(), names, *((name,) for name in names), *(own for own in effects if len(own) > 1)]
    count = 2 ** max(int(np.log2(points / len(swapped))), 4)
    first, second = np.split(qmc.Sobol(2 * len(names), rng=seed).random(count), 2, axis=1)
    levels = np.vstack([np.where(np.isin(names, own), second, first) for own in swapped])
    contrasts = np.zeros((len(effects), len(swapped)))
    for row, effect in zip(contrasts, effects, strict=True):
        row[len(swapped) - 1 - swapped[::-1].index(effect)], row[0] = 1, (-1) ** len(effect)
        row[[2 + names.index(name) for name in effect if len(effect) > 1]] = -1
    return _Design(inputs.at(names, levels), np.full(count, 1 / count), contrasts)


class _Group(NamedTuple):
    """Each array has the variance first, then the effects' own parts, then their totals."""

    values: Array
    sampling: Array  # their covariance, from the choice of points
    covariance: Array  # and from the fit's error
    noise: Array  # for each effect: the total that the fit's error alone would have


def _group(inputs: _Inputs, names: Names, effects: list[Names]) -> _Group:
    at_most(len(names), _JOINED, "inputs that act together", "Fit with additive=True.")
    posterior, batches = inputs.model.posterior, _BATCHES if len(names) > 1 else 1
    each = []
    for seed in range(batches):
        design = _design(inputs, names, effects, _POINTS, posterior.seed + seed)
        each.append(design.forms(posterior.mean(design.question))[0])
    sampling = np.cov(np.transpose(each)) / batches if batches > 1 else np.zeros((3, 3))
    design = _design(inputs, names, effects, _TANGENT_POINTS, posterior.seed)
    question, count = design.question, len(design.weights)
    gradients = design.forms(posterior.mean(question))[1]
    if len(names) == 1:
        changes, weights = np.eye(count) - design.weights, design.weights[None]
    else:
        some = np.eye(count)[:_CHECKED]
        changes, halves = np.kron(design.contrasts, some), 1 / np.abs(design.contrasts).sum(axis=1)
        weights = np.kron(np.diag(halves), np.full(len(some), 1 / len(some)))
    asked = question.combine(np.vstack([gradients, changes]))
    covariance, split = posterior.answer(asked, True)[1], len(gradients)
    noise = weights @ covariance.diagonal()[split:].clip(0)
    return _Group(np.mean(each, axis=0), sampling, covariance[:split, :split], noise)


def _established(group: _Group) -> Array:
    """Whether each of its parts is larger than the fit's error makes likely, by Satterthwaite."""
    values, noise = group.values[1:].clip(1e-300), np.tile(group.noise, 2)
    along = (group.covariance.diagonal()[1:] / (4 * values)).clip(1e-300, noise + 1e-300)
    beyond = values > along * chdtri((noise / along).clip(1, 1e6), 1 - _LEVEL)
    beyond &= values > 3 * np.sqrt(group.sampling.diagonal()[1:]) + 1e-12 * group.values[0]
    own, total = beyond.reshape(2, -1)
    return np.concatenate([own & total, total])


@serial_blas
def indices(
    schema: Schema, model: Model, box: dict[int, Array], held: Places, pairs: bool
) -> Columns:
    inputs = _Inputs(schema, model, box, held)
    if len(inputs.names) < 1 + pairs:
        raise KernwiseError(
            f"This needs {'two inputs' if pairs else 'an input'} that may vary. Fit more columns, "
            "or hold fewer."
        )
    joined = {
        own for t in schema.terms for own in combinations(sorted({*t.columns, t.by or ""}), 2)
    }
    effects = {
        names: [
            own
            for own in combinations(names, 1 + pairs)
            if not pairs or tuple(sorted(own)) in joined
        ]
        for names in inputs.groups
    }
    groups = [_group(inputs, names, own or [names[:1]]) for names, own in effects.items()]
    values = np.concatenate([group.values for group in groups]).clip(0)
    wholes = np.concatenate([np.eye(len(group.values))[0] for group in groups])
    variance = max(values @ wholes, 1e-300)
    shares = (values / variance).clip(max=1)
    # Groups are taken to err independently.
    turn = (np.eye(len(values)) - shares[:, None] * wholes) / variance
    covariance = block_diag(*(group.covariance + group.sampling for group in groups))
    errors = np.sqrt(np.vecdot(turn @ covariance, turn).clip(0))
    noise = np.concatenate([np.append(0, np.tile(group.noise, 2)) for group in groups])
    sure = np.concatenate([np.append(True, _established(group)) for group in groups])
    # A share's root is nearly linear in the fit. The fit's error may also hide a part of its own.
    roots, reach = (
        np.sqrt(shares),
        critical.two_sided(_LEVEL, min(model.posterior.dof, 30)) * errors,
    )
    step = np.minimum(reach / (2 * roots + 1e-300), np.sqrt(reach))
    others = sum(group.noise.sum() for group in groups) - noise
    low = (roots - step).clip(0) ** 2 * sure * variance / (variance + others.clip(0))
    high = ((roots + step) ** 2 + noise / (variance + noise)).clip(max=1)
    found = {names: np.zeros(6) for names in combinations(inputs.names, 1 + pairs)}
    starts = np.flatnonzero(wholes) + 1
    for start, own in zip(starts.tolist(), effects.values(), strict=True):
        for k, names in enumerate(own, start):
            alone, total = (np.array([shares[j], low[j], high[j]]) for j in (k, k + len(own)))
            found[names] = np.append(np.minimum(alone, total), total)
    table = np.array([*found.values()])
    order = np.argsort(-table[:, 3], kind="stable")
    keys = [kind + end for kind in ("share", "total") for end in ("", "_low", "_high")]
    labels = np.array([":".join(names) for names in found], dtype=object)
    return Columns({"feature": labels[order]} | dict(zip(keys, table[order].T, strict=True)))
