"""Rows that share an x: they may share their noise too, and a few values show little of a curve."""

import math
from dataclasses import replace
from functools import cache

import numpy as np

from kernwise._design.design import Design, PointDesign
from kernwise._design.schema import Schema
from kernwise._fitting.dependence_search import DECISIVE, best_ratio
from kernwise._fitting.lack_of_fit import are_alike
from kernwise._fitting.one_kernel import screen_for
from kernwise._fitting.sum_average import average_sum, first_state, sweep
from kernwise._fitting.sum_resolution import HeldFit
from kernwise._fitting.sum_state import State
from kernwise._fitting.tuned import Round
from kernwise._io.rows import SAMPLE, Block, Rows, group_sums
from kernwise._solvers.dependence import INDEPENDENT, Dependence
from kernwise._terms.contract import Term
from kernwise._terms.sum import Sum
from kernwise._types import Array

_GROUPS = 30  # distinct x, and repeats, below which a rough curve cannot be told from shared noise
_INFLATION = 0.15  # of a variance, below which noise that ties share is left out of a sum
_WEIGHED = 600  # neighbouring groups on which the evidence is taken, for each input


def _group_means(
    rows: Block, distinct: Array, codes: Array, covariates: int
) -> tuple[Block, float]:
    """A row for each distinct x, free of the user's linear columns; and the noise within them."""
    totals = np.bincount(codes, rows.precision)
    means = group_sums(codes, rows.weighted(rows.columns).T, len(totals)).T / totals
    within = (rows.columns - means[:, codes]) * np.sqrt(rows.precision)
    trend = len(rows.terms) - covariates
    slopes = np.linalg.lstsq(within[trend:-1].T, within[-1], rcond=1e-8)[0]
    scatter = np.sum((within[-1] - slopes @ within[trend:-1]) ** 2)
    spread = math.sqrt(scatter / max(len(rows) - len(totals) - covariates, 1))
    grouped = Block(distinct, means[:trend], means[-1] - slopes @ means[trend:-1], totals)
    return grouped, max(spread, 1e-3 * float(rows.y.std()), 1e-100)


def _neighbours_differ(means: Block, noise_sd: float) -> bool:
    """By more than the noise within groups explains. A steep curve does that too."""
    from scipy.spatial import KDTree

    nearest = KDTree(means.x).query(means.x, 2)[1][:, 1]
    variances = noise_sd**2 * (1 / means.precision + 1 / means.precision[nearest])
    return bool(np.mean((means.y - means.y[nearest]) ** 2 / variances) > 1 + 4 / len(means) ** 0.5)


def _has_ties(rows: Block) -> bool:
    return rows.n == len(rows) and np.sum(np.diff(np.sort(rows.sample.x[:, 0])) == 0) >= _GROUPS


def shared_by_ties(rows: Rows, term: Term, design: Design) -> tuple[Block, str] | None:
    """The rows with each distinct x as a cluster, and a note, if the evidence for that is decisive.

    Otherwise a kernel explains shared noise by a length scale shorter than the gaps between rows.
    """
    free = design.penalty is None and design.noise in ("auto", "constant", "varying")
    free &= rows.sample.offset is None
    takes_clusters = design.solver != "state-space" and design.tune != "loo"
    if not (free and takes_clusters and isinstance(rows, Block)) or rows.clusters:
        return None
    if len(rows) > SAMPLE or not _has_ties(rows):
        return None
    distinct, codes = np.unique(rows.x, axis=0, return_inverse=True)
    if not _GROUPS <= len(distinct) <= len(rows) - _GROUPS:
        return None
    means, noise_sd = _group_means(rows, distinct, codes, term.covariates)
    distances = ((distinct - np.median(distinct, axis=0)) ** 2).sum(axis=1)
    means = means.take(np.argsort(distances)[: max(_WEIGHED // distinct.shape[1], 250)])
    if not _neighbours_differ(means, noise_sd):
        return None
    known = replace(design, noise="known", noise_sd=noise_sd, solver="auto")

    @cache
    def score(dependence: Dependence) -> float:
        variances = dependence.ratio + 1 / means.precision
        screen = screen_for(replace(means, weight=1 / variances), term, known)
        return screen(INDEPENDENT).score - float(np.log(variances).sum()) / 2

    if score(best_ratio(score)) < score(INDEPENDENT) + DECISIVE:
        return None
    return _clustered(rows, codes)


def _clustered(rows: Block, codes: Array) -> tuple[Block, str]:
    count = int(codes.max()) + 1
    return replace(rows, cluster=codes, clusters=count), (
        "Rows with the same x share part of their noise, as repeated or paired records do. So each "
        f"of the {count:,} distinct x was taken as a cluster. If a column names the true "
        "groups, give it as cluster."
    )


def shared_in_sum(rows: Rows, term: Sum, design: PointDesign) -> tuple[Block, str] | None:
    """The same for a sum: where a draft leaves tied rows alike, and finer curves do no better."""
    free = design.penalty is None and design.noise in ("auto", "constant", "varying")
    if not free or design.random or not isinstance(rows, Block):
        return None
    if rows.clusters or rows.offset is not None or not _has_ties(rows):
        return None
    distinct, codes = np.unique(rows.x, axis=0, return_inverse=True)
    if not _GROUPS <= len(distinct) <= len(rows) - _GROUPS:
        return None
    order = np.argsort(codes, kind="stable")
    pairs = order[np.append([True, True], codes[order[2:]] != codes[order[:-2]])]  # two of each
    residuals = HeldFit.of(first_state(rows, term, design)).residuals[pairs]
    paired = np.diff(codes[pairs]) == 0
    correlation = np.mean((residuals[1:] * residuals[:-1])[paired]) / np.mean(residuals**2)
    harmless = correlation * (len(rows) / len(distinct) - 1) < _INFLATION
    if harmless or not are_alike(codes[pairs], residuals):
        return None
    clustered, note = _clustered(rows, codes)
    draft = Round(draft=True, focus=False)
    rival = average_sum(clustered, term, design, draft).search
    plain = State.of(rival.summands, rival.held, rows, INDEPENDENT, design)
    sweep(plain, False, 1)
    return (clustered, note) if rival.evidence() > plain.evidence() + DECISIVE else None


def few_values(rows: Rows, schema: Schema) -> list[str]:
    """Beside other inputs, one with two values is just an indicator, and needs no note."""
    x = rows.sample.x
    if len(schema.varied) > 1 or (np.abs(np.abs(x) - 0.5) > 1e-9).any():
        return []
    return [
        f"{schema.names[schema.varied[0]]!r} takes only two distinct values, so the data show "
        "nothing of the curve between them. Values and slopes there rest on the prior alone, and "
        "may be far off. Ask only at those two, or add rows between them."
    ]
