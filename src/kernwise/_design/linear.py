"""Columns that enter linearly: numbers, and categories as shifts from their first level."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from kernwise._io.records import Records, Unit
from kernwise._io.survey import Survey
from kernwise._runtime.limits import LEVELS, LINEAR_COLUMNS, at_most
from kernwise._saving import saved
from kernwise._types import Array


@saved("covariate")
@dataclass(frozen=True)
class Covariate:
    name: str
    unit: Unit | None  # None for categories
    levels: tuple[str, ...]
    centre: float
    scale: float
    means: tuple[float, ...]  # the mean of each of its design columns over the data

    @staticmethod
    def of(name: str, survey: Survey, centred: bool) -> "Covariate":
        if name not in survey.units:
            counts = survey.levels[name]
            at_most(
                len(counts),
                LEVELS,
                f"levels in column {name!r}",
                "Merge levels, or pass it as cluster.",
            )
            levels = survey.ordered(name)
            return Covariate(
                name, None, levels, 0.0, 1.0, tuple(counts[v] / survey.rows for v in levels[1:])
            )
        centre = survey.mean(name) if centred else 0.0
        scale = max(survey.high[name] - centre, centre - survey.low[name]) or 1.0
        return Covariate(
            name, survey.units[name], (), centre, scale, ((survey.mean(name) - centre) / scale,)
        )

    @property
    def labels(self) -> list[str]:
        return [self.name] if self.unit else [f"{self.name}[{level}]" for level in self.levels[1:]]

    def columns(self, records: Records) -> Array:
        """Return its design columns, (columns, rows), or their means if the records lack it."""
        if self.unit and self.name in records.numbers:
            return (records.numbers[self.name][None] - self.centre) / self.scale
        if self.name in records.categories:
            codes = records.categories[self.name].within(self.levels, self.name)
            return 1.0 * (codes == np.arange(1, len(self.levels))[:, None])
        return np.array(self.means).reshape(-1, 1).repeat(len(records), axis=1)


def with_means(linear: tuple[Covariate, ...], means: Array) -> tuple[Covariate, ...]:
    """Return the covariates with new means, from the end of the full row's ``means``."""
    widths = [len(covariate.means) for covariate in linear]
    parts = np.split(means[len(means) - sum(widths) :], np.cumsum(widths))
    return tuple(
        replace(c, means=tuple(own.tolist())) for c, own in zip(linear, parts, strict=False)
    )


class LinearTerm(NamedTuple):
    """One of the user's columns, or one level of it, as it was fitted."""

    label: str
    place: int  # its index among the fitted columns
    scale: float


def linear_terms(
    linear: tuple[Covariate, ...], kept: tuple[int, ...], first: int
) -> list[LinearTerm]:
    """List the covariates' fitted columns. The covariates start at ``first`` in the full row."""
    every = [(label, covariate.scale) for covariate in linear for label in covariate.labels]
    return [
        LinearTerm(label, kept.index(k), scale)
        for k, (label, scale) in enumerate(every, first)
        if k in kept
    ]


def relations(gram: Array, kept: tuple[int, ...], first: int) -> Array:
    """Return a null vector for each dropped column from ``first`` on: (full row, dropped).

    Each says how that column is a linear combination of the kept ones.
    """
    dropped = sorted(set(range(first, len(gram))) - set(kept))
    found = np.eye(len(gram))[:, dropped]
    if dropped and kept:
        found[list(kept)] = -np.linalg.lstsq(gram[np.ix_(kept, kept)], gram[np.ix_(kept, dropped)])[
            0
        ]
    return found


def unidentified(
    full: Array,
    null_space: Array,
    linear: tuple[Covariate, ...],
    kept: tuple[int, ...],
    given: Collection[str],
) -> Array:
    """Project full rows on the null space, in which the data never vary: (rows, directions).

    The last directions are the ``relations``, and count only if the question gives their column.
    """
    reach = full.T @ null_space
    if reach.size:
        owners = [covariate.name for covariate in linear for _ in covariate.means]
        places = enumerate(owners, len(full) - len(owners))
        asked = [name in given for k, name in places if k not in kept]
        reach *= [True] * (null_space.shape[1] - len(asked)) + asked
        reach[np.abs(reach) < 1e-6 * np.abs(full).max(axis=0)[:, None]] = 0
    return reach


def covariates(names: tuple[str, ...], survey: Survey, centred: bool) -> tuple[Covariate, ...]:
    found = tuple(Covariate.of(name, survey, centred) for name in names)
    at_most(
        sum(len(c.means) for c in found),
        LINEAR_COLUMNS,
        "linear terms",
        "Merge levels, or leave some columns out.",
    )
    return found
