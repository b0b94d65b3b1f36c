"""Weighing one piece's settings, with every other piece of the sum held at its best."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernwise._fitting.evidence import Scored, log_amplitude_prior, log_amplitudes
from kernwise._fitting.leading import Leading
from kernwise._fitting.sum_state import Held, State
from kernwise._kernels.respacing import Respacing
from kernwise._runtime.threads import slices
from kernwise._terms.bends import BendPriors
from kernwise._terms.curve import Prior, narrower, thinned
from kernwise._terms.piece_priors import CurvePriors, RandomPriors, Scales, SurfacePriors
from kernwise._terms.sum import FIRST_CELLS
from kernwise._types import Array

_FOCUSED, _TABULATED = 450, 300  # coefficients, up to which focuses, and every length, are tried
_KEPT = 5  # of the most probable focuses, which are tried with every nu
_NEGLIGIBLE = 7.0  # below the best log posterior
_PROBES = 6  # settings that check an earlier table
_UNMOVED = 0.3  # the change in their log odds that lets it stand
_HELD = 8_000_000  # numbers in the roots that are scored together
_CORRELATION = 3.0  # the bound of its atanh
_STEPS = (-1.4, -0.7, -0.35, 0.35, 0.7, 1.4)  # in a surface's log length scales


@dataclass(frozen=True, eq=False)
class Weighed(Scored):
    """A row for each prior, and a column for each value of a number."""

    priors: list[Any]
    values: Array
    scores: Array  # log posterior
    beliefs: Any = None  # the part of each row's scores that is its prior's log weight

    def _at(self, place: int) -> tuple[Any, float]:
        row, column = divmod(place, self.scores.shape[1])
        return self.priors[row], float(self.values[row, column])

    @property
    def best(self) -> tuple[Any, float]:
        return self._at(int(self.scores.argmax()))

    def drawn(self, count: int) -> list[tuple[Any, float]]:
        return [self._at(place) for place in self.picks(count).tolist()]


def scan(score: Callable[[float], float], start: float, grid: Array, floor: float) -> Array:
    """A smooth and costly score over a grid, from a few places about its peak.

    Steps outward stop where the score is negligible beside the peak, or beside ``floor``.
    """
    from scipy.interpolate import CubicSpline

    if len(grid) == 1:
        return np.array([score(float(grid[0]))])
    low, high = float(grid[0]), float(grid[-1])
    start = min(max(start, low), high)
    seen = {start: score(start)}
    for side in (1, -1):
        place, step, rising = start, 0.4, True
        while (rising or seen[place] > max(floor, *seen.values()) - _NEGLIGIBLE) and (
            place != (high if side > 0 else low)
        ):
            before, place = place, min(max(place + side * step, low), high)
            seen[place] = score(place)
            rising, step = seen[place] > seen[before], step * 1.5
    for _ in range(4):  # close in on a peak that is narrower than those steps
        places = sorted(seen)
        curve = CubicSpline(places, [seen[place] for place in places])
        found = np.where((grid >= places[0]) & (grid <= places[-1]), curve(grid), -np.inf)
        top = float(grid[found.argmax()])
        nearest = min(places, key=lambda place: abs(place - top))
        settled = found.max() - seen[nearest] < 0.3 or abs(top - nearest) < grid[1] - grid[0]
        if settled or found.max() < floor - _NEGLIGIBLE:
            break
        seen[top] = score(top)
    return found


class Tables:
    """Tables of one smooth piece, which share the work on any prior that they have in common."""

    def __init__(self, state: State, k: int) -> None:
        self.state, self.k, self.summand = state, k, state.summands[k]
        self.basis: Any = self.summand.piece.basis
        # More coefficients tell amplitudes apart more finely.
        fineness = max(math.sqrt(self.summand.piece.size / 20), 1.0)
        self._grid = log_amplitudes(state.solver.rows, fineness)
        self._rows: dict[Any, tuple[Array, Array]] = {}
        self._best = -math.inf
        if not state.basis.is_local(k):
            profiles = state.conditional(k, {k: state.root(k, None)})
            self._leading = Leading(profiles, state.criterion, state.centring(k))

    def _grid_for(self, variance: float) -> Array:
        """Of log amplitudes. A given penalty leaves one."""
        if (penalty := self.state.design.penalty) is None:
            return self._grid
        return np.array([math.log(variance / (penalty * self.state.solver.rows.n)) / 2])

    def _shared_rows(self, priors: list[Any], beliefs: Array) -> Iterator[tuple[Array, Array]]:
        roots = [self.summand.priors.root(prior, self.basis) for prior in priors]
        grids = np.array([self._grid_for(root.variance) for root in roots])
        ridges = np.array([[root.variance] for root in roots]) * np.exp(-2 * grids)
        usual = log_amplitude_prior(grids[:1]) * self.state.design.averaged
        focused = [isinstance(p, Prior) and p.is_focused(self.basis.spacing) for p in priors]
        matrices = [root.matrix for root in roots]
        found = self._leading(matrices, ridges, usual + beliefs[:, None], focused)
        return zip(grids, found + usual, strict=True)

    def _local_row(self, prior: Any) -> tuple[Array, Array]:
        state, k = self.state, self.k
        grid = self._grid_for(self.summand.priors.root(prior, self.basis).variance)

        def score(amplitude: float) -> float:
            weight = float(log_amplitude_prior(np.array(amplitude))) * state.design.averaged
            return state.evidence({k: state.root(k, (prior, amplitude))}) + weight

        scores = scan(score, state.held[k][1], grid, self._best)
        self._best = max(self._best, scores.max())
        return grid, scores

    def __call__(self, priors: dict[Any, float]) -> Weighed:
        new = [prior for prior in priors if prior not in self._rows]
        if self.state.basis.is_local(self.k):
            new.sort(key=lambda prior: prior != self.state.held[self.k][0])
            self._rows.update(zip(new, map(self._local_row, new), strict=True))
        else:
            for some in slices(len(new), _HELD // self.basis.size**2):
                rows = self._shared_rows(new[some], np.array([priors[p] for p in new[some]]))
                self._rows.update(zip(new[some], rows, strict=True))
        values, scores = map(np.array, zip(*(self._rows[prior] for prior in priors), strict=True))
        belief = np.array(list(priors.values())) * self.state.design.averaged
        return Weighed(list(priors), values, scores + belief[:, None], belief)

    def bear_out(self, table: Weighed) -> bool:
        """Whether an earlier table's probable settings still stand as they did to one another."""
        places = np.unique(np.append(table.picks(_PROBES), table.scores.argmax()))
        rows, columns = np.divmod(places, table.scores.shape[1])
        kept, rows = np.unique(rows, return_inverse=True)
        before = table.scores[kept] - table.beliefs[kept, None]
        change = self(dict.fromkeys([table.priors[row] for row in kept], 0.0)).scores - before
        probable = before > before[rows, columns].min() - 3
        return bool(np.ptp(change[probable]) < _UNMOVED)


def _focuses(tables: Tables, held: Prior, thorough: bool) -> dict[Respacing, float]:
    basis, curve = tables.basis, tables.summand.priors.curve
    every = curve.focuses(basis.spacing) if tables.state.design.averaged else {}
    if thorough and tables.summand.piece.size <= _FOCUSED and basis.cells == FIRST_CELLS:
        return every
    if not every or held.focus is None:
        return {}
    weight = every.get(held.focus, min(every.values()) / 3)
    return {held.focus: weight} | dict.fromkeys(narrower(held.focus) * thorough, weight / 3)


def _curve(tables: Tables, thorough: bool) -> Weighed:
    basis, held, own = tables.basis, tables.state.held[tables.k][0], tables.summand.priors
    finest, size = max(own.finest, 1 / basis.cells), tables.summand.piece.size
    spacing = basis.spacing if tables.state.design.averaged else None
    finest = 1 / basis.cells if spacing else finest  # where rows crowd, their gaps are far finer
    priors = own.curve.priors(spacing, _focuses(tables, held, thorough), finest)
    if basis.size > _TABULATED:  # a basis that had to be so fine suits only the shortest lengths
        priors = {
            prior: weight
            for prior, weight in priors.items()
            if prior[1:] == held[1:] or (prior.length < 12 * finest and prior.focus == held.focus)
        } or priors
    scouts = thinned(priors, [None] if thorough and size <= _FOCUSED else [])
    table = tables(scouts)
    totals: Counter[Any] = Counter()
    for prior, weight in zip(scouts, table.weights.sum(axis=1), strict=True):
        totals[prior.focus if size <= _FOCUSED else prior[1:]] += weight
    if not thorough:
        return table
    if size > _FOCUSED:
        likely = [key for key, _ in totals.most_common(3 if basis.size <= _TABULATED else 1)]
        return tables({p: weight for p, weight in priors.items() if p[1:] in likely})
    return tables(thinned(priors, {None, *(focus for focus, _ in totals.most_common(_KEPT))}))


def _surface(tables: Tables, thorough: bool) -> Weighed:
    """A climb along each length scale in turn. The table is what lies about its top."""
    surface, best = tables.summand.priors.surface, tables.state.held[tables.k][0]
    inputs = len(best.lengths)
    shortest = 0.5 * len(tables.basis.nodes) ** (-1 / inputs)
    directions = [*np.eye(inputs), np.ones(inputs)] if surface.free_scale else []

    def about(centre: Scales, moves: list[Array], steps: tuple[float, ...]) -> dict[Scales, float]:
        logs = [np.log(centre.lengths) + step * move for move in moves for step in steps]
        kept = [row for row in logs if math.log(shortest) <= row.min() and row.max() < 3.5]
        lengths = [centre.lengths, *(tuple(np.exp(row).round(9).tolist()) for row in kept)]
        nus = surface.smoothnesses if thorough else (centre.nu,)
        return {Scales(nu, own): surface.log_prior(np.log(own))[0] for own in lengths for nu in nus}

    for direction in directions[::-1] * (2 if thorough and inputs <= 3 else 1):
        best = tables(about(best, [direction], _STEPS)).best[0]
    return tables(about(best, directions, _STEPS[1:-1]))


def _random(state: State, k: int) -> Iterator[Weighed]:
    """One table for each parameter. Its prior is that parameter's place among them."""
    priors, sizes = state.summands[k].priors, log_amplitudes(state.solver.rows, 80.0)
    for j in range(len(state.held[k])):

        def changed(value: float, j: int = j) -> tuple[float, ...]:
            return (*state.held[k][:j], value, *state.held[k][j + 1 :])

        def score(value: float, j: int = j) -> float:
            belief = log_amplitude_prior(np.array(value))
            if j >= priors.size:  # even in the correlation
                belief = -2 * np.log(np.cosh(value))
            evidence = state.evidence({k: priors.root(changed(value))})
            return evidence + float(belief) * state.design.averaged

        grid = sizes if j < priors.size else np.linspace(-_CORRELATION, _CORRELATION, 601)
        table = Weighed([j], grid[None], scan(score, state.held[k][j], grid, -math.inf)[None])
        state.hold(k, changed(table.best[1]))
        yield table


def _amplitude(tables: Tables, thorough: bool) -> Weighed:
    return tables({tables.summand.priors.start: 0.0})


_SEARCHES = {BendPriors: _amplitude, CurvePriors: _curve, SurfacePriors: _surface}


def weigh_piece(
    state: State, k: int, thorough: bool, earlier: list[Weighed] | None = None
) -> list[Weighed]:
    """The piece is left at its best setting. Its ``earlier`` table may still do."""
    if isinstance(state.summands[k].priors, RandomPriors):
        return list(_random(state, k))
    tables, priors = Tables(state, k), state.summands[k].priors
    # Any other search starts from the setting held, so it may go further each time.
    whole = type(priors) is CurvePriors and tables.basis.cells == FIRST_CELLS
    if earlier and whole and not state.basis.is_local(k) and tables.bear_out(earlier[0]):
        return earlier
    table = _SEARCHES[type(priors)](tables, thorough)
    state.hold(k, table.best)
    return [table]


def drawn(state: State, k: int, tables: list[Weighed], count: int) -> list[Held]:
    """Settings that stand for the tables, each table's in an order of its own."""
    rng = np.random.default_rng(sum(bool(each.priors) for each in state.summands[:k]))
    draws = [table.drawn(count) for table in tables]
    draws = [[own[i] for i in rng.permutation(count)] for own in draws]
    if isinstance(state.summands[k].priors, RandomPriors):
        return [tuple(value for _, value in row) for row in zip(*draws, strict=True)]
    return draws[0] if draws else [None] * count
