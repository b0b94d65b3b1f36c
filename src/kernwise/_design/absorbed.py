"""A linear column with very many levels, which a sum eliminates level by level.

As dense columns, its levels would cost their square for each row, and their cube for each setting.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import eigh

from kernwise._design.groups import Grouping
from kernwise._design.point_design import PointDesign
from kernwise._design.schema import Schema
from kernwise._io.records import Records
from kernwise._io.rows import group_sums

_MANY = 100  # A column is absorbed only if it has more levels than this.
_WITHIN = 0.2  # Any mix of the other columns must have this share of its variance within levels.


def _allows(design: PointDesign) -> bool:
    """Whether the model is a sum, or a curve that may as well be one."""
    plain = design.averaged and design.solver == "auto" and not (design.rank or design.nu)
    dependent = design.cluster or design.noise == "ar1" or design.by_law
    return (design.summed or (plain and len(design.x) == 1)) and not dependent


def _varies_within(schema: Schema, found: Records) -> bool:
    """Whether the other columns vary within the last group's levels.

    If not, they are confounded with the levels, which must then stay dense columns.
    """
    full, group = schema.full(found), schema.groups[-1]
    codes = full[1 + schema.place(group.name)].astype(np.intp)
    others = np.delete(full, np.s_[1 + len(schema.axes) : schema.first], axis=0)[1:].T
    others -= others.mean(axis=0)
    sums, total = group_sums(codes, others, len(group.levels)), others.T @ others
    between = sums.T / np.bincount(codes) @ sums
    total[np.diag_indices_from(total)] += 1e-9 * len(codes)
    return bool(eigh(between, total, eigvals_only=True).max() < 1 - _WITHIN)


def with_absorbed_factor(schema: Schema, design: PointDesign, found: Records) -> Schema:
    """Move the largest categorical covariate to the groups, if that pays and changes no answer."""
    sizes = [len(own.levels) * (own.name not in design.modifiers) for own in schema.covariates]
    if max(sizes, default=0) <= _MANY or not _allows(design):
        return schema
    position = int(np.argmax(sizes))
    factor, covariates = schema.covariates[position], list(schema.covariates)
    del covariates[position]
    width = len(schema.kept) + 1 - len(factor.means)
    absorbed = replace(
        schema,
        covariates=tuple(covariates),
        groups=(*schema.groups, Grouping(factor.name, factor.levels, False, (), position)),
        kept=tuple(range(width)),
        null_space=np.empty((width, 0)),
        summed=True,
    )
    return absorbed if _varies_within(absorbed, found) else schema
