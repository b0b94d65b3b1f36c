"""Sobol's indices: each input's share of the variance of the predictor, with inputs independent.

Columns that no term joins add their variances, so each group is taken alone: a single column over
its quantiles, and several on Sobol points. A variance is a quadratic form in the fit, so its error
comes from the delta method, with its gradient asked as one more linear question.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.special import chdtri

from kernwise._design.schema import Schema
from kernwise._errors import KernwiseError
from kernwise._fitting.model import Model
from kernwise._inference import critical
from kernwise._inference.sobol import PickAndFreeze
from kernwise._kernels.questions import Question
from kernwise._present.columns import Columns
from kernwise._questions.asker import Asker
from kernwise._questions.asking import Places, ask
from kernwise._questions.omitted import linked_to
from kernwise._runtime.limits import at_most
from kernwise._runtime.threads import serial_blas
from kernwise._types import Array

_LEVEL = 0.95
# Scrambled Sobol sequences for each group; about how many points each has.
_BATCHES, _POINTS = 8, 4096
_TANGENT_POINTS = 1024  # points for the standard errors, which need far fewer
_SCATTERED = 32  # a single column gets one quantile for this many Sobol points
_JOINED = 100  # the most columns in one group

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
        """One full row, which supplies the columns outside the group that is being varied."""
        full = self._data[:, :1].copy()
        if self.schema.window:
            full[self.schema.first - 1] = np.nan  # questions are about single places
        for name in self.held.given:
            full[self.schema.rows_of(name)] = self.held.full[self.schema.rows_of(name)]
        return full

    @cached_property
    def _sorted(self) -> dict[str, tuple[list[int], Array, Array]]:
        """For each column, its positions in the full row, its distinct values, and their weights.

        A column's flag for missing cells comes first in its positions, so that those sort last.
        """
        found, length = {}, self.schema.first - 1 if self.schema.window else -1
        for name in self.names:
            own = [k for k in self.schema.rows_of(name) if k != length]
            own.sort(key=lambda k: k != (name in self.schema.fills and 1 + self.schema.flag(name)))
            values, codes = np.unique(self._data[own], axis=1, return_inverse=True)
            found[name] = own, values, np.bincount(codes, self.model.observed.sample.shares)
        return found

    @cached_property
    def names(self) -> list[str]:
        """The columns that vary, in the order of the terms.

        Random columns are left out, and so stand at a typical group.
        """
        schema = self.schema
        named = [name for term in schema.terms for name in (*term.columns, term.by) if name]
        random = {group.name for group in schema.groups if group.random}
        ordered = dict.fromkeys([*named, *schema.every_column])
        return [
            n
            for n in ordered
            if n not in random | self.held.given | {schema.y} and schema.rows_of(n)
        ]

    @property
    def groups(self) -> list[Names]:
        links = (linked_to(self.schema, frozenset([name])) for name in self.names)
        return list(dict.fromkeys(tuple(n for n in self.names if n in own) for own in links))

    def _limits(self, name: str) -> Array | None:
        return self.box.get(self.schema.place(name)) if name in self.schema.names else None

    def at(self, names: Names, levels: Array) -> Array:
        """Return full rows with these columns at quantile ``levels``, shape (points, columns)."""
        schema, full = self.schema, self._usual.repeat(len(levels), axis=1)
        for name, level in zip(names, levels.T, strict=True):
            own, values, shares = self._sorted[name]
            if (limits := self._limits(name)) is None:
                full[own] = values[:, shares.cumsum()[:-1].searchsorted(level)]
                continue
            low, high = (axis := schema.axes[schema.place(name)]).unscaled(limits)
            full[own] = np.nan
            full[1 + schema.place(name)] = axis.scaled(low + level * (high - low))
        return schema.aligned(full)

    def nodes(self, name: str, count: int, turn: int) -> tuple[Array, Array]:
        """Return quantile levels and quadrature weights for one column.

        A column with few values gets a node for each. Otherwise the nodes crowd toward the ends,
        where a fit is least sure, and ``turn`` shifts them. Missing cells get a node of their own.
        """
        _, values, shares = self._sorted[name]
        if self._limits(name) is None and len(shares) <= 2 * count:
            return shares.cumsum() - shares / 2, shares
        edges = np.sin(np.linspace(0, np.pi / 2, count + 1)) ** 2
        if self._limits(name) is None and name in self.schema.fills:
            edges = np.append(edges * (1 - shares @ values[0]), 1.0)
        return edges[:-1] + np.diff(edges) * (turn % _BATCHES + 0.5) / _BATCHES, np.diff(edges)


def _design(
    inputs: _Inputs, names: Names, effects: list[Names], points: int, seed: int
) -> PickAndFreeze:
    if len(names) == 1:
        return PickAndFreeze.of_nodes(*inputs.nodes(names[0], points // _SCATTERED, seed))
    at_most(len(names), _JOINED, "inputs that act together", "Fit with additive=True.")
    return PickAndFreeze.scattered(
        len(names), [tuple(map(names.index, own)) for own in effects], points, seed
    )


class _Variances(NamedTuple):
    """Sobol variances: each group's whole variance, its effects' own parts, and their totals."""

    values: Array
    sampling: Array  # their covariance from the choice of points
    covariance: Array  # their covariance from the fit's error
    noise: Array  # the totals that the fit's error alone would have, and zero for each variance

    @staticmethod
    def of(inputs: _Inputs, effects: dict[Names, list[Names]], asker: Asker) -> "_Variances":
        posterior = inputs.model.posterior

        def evaluated(points: int, seed: int) -> tuple[list[PickAndFreeze], Question, list[Any]]:
            designs = [_design(inputs, *pair, points, seed) for pair in effects.items()]
            full = np.hstack(
                [inputs.at(n, d.levels) for n, d in zip(effects, designs, strict=True)]
            )
            question, ends = (
                ask(inputs.schema, full).question,
                np.cumsum([len(d.levels) for d in designs]),
            )
            question = asker._of_part(question)
            heights = np.split(posterior.mean(question), ends[:-1])
            return designs, question, list(map(PickAndFreeze.forms, designs, heights))

        seeds = range(posterior.seed, posterior.seed + _BATCHES)
        each = np.array(
            [np.concatenate([own for own, _ in evaluated(_POINTS, s)[2]]) for s in seeds]
        )
        designs, question, forms = evaluated(_TANGENT_POINTS, _BATCHES // 2)
        tangents = question.combine(block_diag(*(gradients for _, gradients in forms)))
        changes, weights = (
            block_diag(*own) for own in zip(*map(PickAndFreeze.changes, designs), strict=True)
        )
        noise = weights @ posterior.answer(question.combine(changes), False)[1].clip(0)
        gaps = each - each.mean(axis=0)
        sampling = gaps.T @ gaps / (_BATCHES * (_BATCHES - 1))
        return _Variances(
            each.mean(axis=0).clip(0), sampling, posterior.answer(tangents, True)[1], noise
        )

    @property
    def established(self) -> Array:
        """A mask of the values too large to be the fit's error alone, by Satterthwaite's rule."""
        values, noise = self.values.clip(1e-300), self.noise + 1e-300
        along = (self.covariance.diagonal() / (4 * values)).clip(1e-6 * noise, noise)
        beyond = values > along * chdtri(noise / along, 1 - _LEVEL)
        return beyond & (values > 3 * np.sqrt(self.sampling.diagonal()) + 1e-12 * values.max())

    def shares(self, wholes: Array, dof: float) -> Array:
        """Return each value's share of the variance with its bounds, shape (values, 3).

        The mask ``wholes`` marks the groups' variances, which add up to the denominator.
        """
        variance = max(float(self.values @ wholes), 1e-300)
        shares = (self.values / variance).clip(max=1)
        turn = (np.eye(len(shares)) - shares[:, None] * wholes) / variance
        fitted, sampled = (critical.two_sided(_LEVEL, own) ** 2 for own in (dof, _BATCHES - 1))
        reaches = (
            np.vecdot(turn @ (fitted * self.covariance + sampled * self.sampling), turn).clip(0)
            ** 0.5
        )
        # A share's root is nearly linear in the fit, whose error may also hide a part of its own.
        roots, others = np.sqrt(shares), (self.noise.sum() / 2 - self.noise).clip(0)
        step = np.minimum(reaches / (2 * roots + 1e-300), np.sqrt(reaches))
        low = (roots - step).clip(0) ** 2 * self.established * variance / (variance + others)
        high = (roots + step) ** 2 + self.noise / (variance + self.noise)
        return np.column_stack([shares, low, high.clip(max=1)])


@serial_blas
def indices(
    schema: Schema, model: Model, box: dict[int, Array], held: Places, pairs: bool
) -> Columns:
    inputs, count = _Inputs(schema, model, box, held), 1 + pairs
    if len(inputs.names) < count:
        raise KernwiseError(
            f"This needs {'two inputs' if pairs else 'an input'} that may vary. Fit more columns, "
            "or hold fewer."
        )
    terms = [{*term.columns, term.by} for term in schema.terms]
    effects = {
        names: [
            own
            for own in combinations(names, count)
            if not pairs or any({*own} <= t for t in terms)
        ]
        or [names[:1]]
        for names in inputs.groups
    }
    wholes = np.concatenate([np.arange(1 + 2 * len(own)) == 0 for own in effects.values()])
    # Several classes add their variances, each about the mean of all classes. Their errors are
    # taken as independent.
    each = np.array([*(model.law.contrasts if model.law else {}).values()])
    if model.settings["family"] == "multinomial":
        each = (each := np.vstack([0 * each[:1], each])) - each.mean(axis=0)
    askers = [Asker(schema, model, loadings=own) for own in each] or [Asker(schema, model)]
    parts = [_Variances.of(inputs, effects, asker) for asker in askers]
    shares = _Variances(*(np.sum(own, axis=0) for own in zip(*parts, strict=True))).shares(
        wholes, model.posterior.dof
    )
    found = dict.fromkeys(combinations(inputs.names, count), np.zeros(6))
    for start, own in zip((np.flatnonzero(wholes) + 1).tolist(), effects.values(), strict=True):
        for k, names in enumerate(own, start):
            total = shares[k + len(own)]
            found |= (
                {names: np.append(np.minimum(shares[k], total), total)} if names in found else {}
            )
    table = np.array([*found.values()])
    order = np.argsort(-table[:, 3], kind="stable")
    keys = [kind + end for kind in ("share", "total") for end in ("", "_low", "_high")]
    labels = np.array([":".join(names) for names in found], dtype=object)
    return Columns({"feature": labels[order]} | dict(zip(keys, table[order].T, strict=True)))
