"""``suggest``: the next runs of an experiment."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from kernwise._errors import KernwiseError, collected_warnings, one_of, whole_number
from kernwise._families.response import size_of
from kernwise._inference import acquisition
from kernwise._inference.estimates import Estimates
from kernwise._inference.landscape import Landscape, sobol_points
from kernwise._kernels.questions import Question
from kernwise._posterior.posterior import Posterior
from kernwise._present.columns import Columns
from kernwise._questions import optima
from kernwise._questions.answerer import Answerer
from kernwise._questions.limits import columns_in
from kernwise._questions.measured import Measured
from kernwise._questions.optima import Search
from kernwise._questions.space import Space, searched
from kernwise._runtime.limits import SUGGESTED
from kernwise._runtime.threads import serial_blas
from kernwise._types import Array

_SPREAD, _NEARBY = 1024, 256  # candidates spread over the box; candidates near the best run
# Of the best candidates on separate hills: how many start a local search, and how many are ranked.
_STARTS, _RANKED = 6, 24
_HILL = 0.1  # candidates closer than this share of the box along every input are on one hill
_POOL = 512  # candidates from which a batch is chosen
_RUNS = 2000  # the most past runs among which the best is sought
_APART = 0.05  # runs closer than this share of the box along every input count as the same


@dataclass(frozen=True, eq=False)
class _Plan:
    fit: Answerer
    search: Search
    surface: Landscape
    predict: Callable[[Any], Estimates]

    @cached_property
    def _rng(self) -> np.random.Generator:
        return np.random.default_rng(
            [self.fit.model.posterior.seed, int(self.fit.model.observed.n)]
        )

    def _on_levels(self, points: Array) -> Array:
        """Append the coordinate for levels, assigning the levels to the points in rotation."""
        if (levels := self.surface.levels) == 1:
            return points
        return np.column_stack([points, np.arange(len(points)) % levels / (levels - 1)])

    def spread(self, count: int) -> Array:
        inputs, levels = self.surface.inputs, self.surface.levels
        if not inputs:
            return self._on_levels(np.empty((levels, 0)))
        count = 2 ** int(np.ceil(np.log2(max(count, levels))))
        # A shuffle keeps the levels from lining up with the points' own pattern.
        points = sobol_points(inputs, count, int(self._rng.integers(2**31)))
        return self._on_levels(self._rng.permutation(points))

    @cached_property
    def _best_run(self) -> Array | None:
        """The past run with the best fitted value among those that meet the limits, or None.

        Runs outside the box are first clipped into it.
        """
        space, surface, sample = self.search.space, self.surface, self.fit.model.observed.sample
        runs = space.in_cube(space.schema.widened(sample.x[sample.shuffled[:_RUNS]])).clip(0, 1)
        runs = (
            np.unique(runs, axis=0)[: max(_RUNS // surface.levels, 1)]
            if surface.inputs
            else runs[:1]
        )
        runs = np.vstack([surface.lifted(runs, k) for k in range(surface.levels)])
        runs = runs[self.search.limits.met(runs)] if self.search.limits else runs
        if not len(runs):
            return None
        return runs[self.fit.model.posterior.mean(surface.ask(runs, ())).argmax()]

    def _gains(self, points: Array) -> Question:
        assert self._best_run is not None
        best = self.surface.ask(self._best_run[None], ())
        return self.surface.ask(points, ()) + best.take(np.zeros(len(points), np.intp), -1.0)

    def _log_chance(self, points: Array) -> Array:
        limits = self.search.limits
        return limits.log_chance(points) if limits else np.zeros(len(points))

    def _score(self, posterior: Posterior, points: Array) -> Array:
        """Return the log of the expected improvement times the probability of meeting the limits.

        Until some past run meets the limits, only that probability counts.
        """
        score = self._log_chance(points)
        if self._best_run is None:
            return score
        return score + acquisition.log_improvement(posterior, self._gains(points))

    def promising(self, count: int, apart: float) -> Array:
        """Return up to ``count`` separate points, in order of expected improvement.

        The search uses one typical setting, at a sixteenth of the cost. The whole posterior average
        then ranks what it finds.
        """
        inputs, points, whole = self.surface.inputs, self.spread(_SPREAD), self.fit.model.posterior
        cycles = self.search.space.cycles
        if inputs and self._best_run is not None:
            near = np.tile(self._best_run, (_NEARBY, 1))
            reach = 10 ** self._rng.uniform(-2.5, -0.5, (_NEARBY, 1))
            near[:, :inputs] += reach * self._rng.normal(size=(_NEARBY, inputs))
            points = np.vstack([points, near.clip(0, 1)])
        if inputs:
            scout = partial(self._score, whole.typical)
            points = points[np.argsort(-scout(points))]
            hills = _apart(points[: _SPREAD // 2], cycles, _HILL, _RANKED)
            tops = acquisition.climbed(scout, hills[:_STARTS], inputs)
            points = np.vstack([tops, hills, points[: max(4 * count, _STARTS)]])
        return _apart(points[np.argsort(-self._score(whole, points))], cycles, apart, count)

    def _learner(self, pool: Array, counted: Array) -> acquisition.Learner:
        """Build the ``Learner`` for the pool, on the scale of y.

        A new run is taken to have the data's usual weight and size.
        """
        asker, model, space = self.search.asker, self.fit.model, self.search.space
        values = asker.answers(asker.ask(space.places(pool)))
        if isinstance(asker, Measured) and (asker.reading.of_level or asker.reading.over_time):
            noise = values.estimate * (1 - values.estimate)
        else:
            given = {k: v for k, v in space.given.items() if k in self.fit.schema.shown}
            new = self.predict(given | space.columns(pool))._answers.covariance(False)
            size = np.mean(size_of(model.observed.sample)) if "size" not in space.held.extras else 1
            noise = (new - values.fit_variance).clip(0) / size
        chances = np.exp((logs := self._log_chance(pool)) - logs.max())
        return acquisition.Learner(values.covariance(True), noise, counted * chances)

    def runs(self, count: int, improve: bool) -> Array:
        near = min(_APART, 0.25 / count)
        if count == 1 and improve:
            return self.promising(1, near)
        even = self.spread(max(_POOL // 2, 2 * count))
        keen = self.promising(_POOL // 2, near) if improve else even[:0]
        pool = np.vstack([keen, even])
        free, chosen = np.ones(len(pool), bool), []
        chances = np.exp(logs := self._log_chance(pool))

        def take(place: int) -> None:
            chosen.append(place)
            free[_same(pool, pool[place], self.search.space.cycles, near)] = False

        if improve and self._best_run is not None:
            posterior, gains = self.fit.model.posterior, self._gains(pool)
            for place in acquisition.improving(posterior, gains, chances, free, 0):
                take(place)
                if len(chosen) == count:
                    return pool[chosen]
        elif improve:
            take(0)
        # The rest can promise no improvement, so they are for learning.
        learner = self._learner(pool, np.arange(len(pool)) >= len(keen))
        for place in chosen:
            learner.run(place)
        while len(chosen) < count:
            if not free.any():
                raise KernwiseError(f"There are only {len(chosen)} distinct runs. Ask for fewer.")
            worth = np.log(learner.worth() + 1e-300) + logs
            take(int(np.where(free, worth, -np.inf).argmax()))
            learner.run(chosen[-1])
        return pool[chosen]


def _same(points: Array, point: Array, cycles: Array, distance: float) -> Array:
    """Return which points are near this one, on its level. ``cycles`` marks the axes that wrap."""
    gaps, levels = np.hsplit(np.abs(points - point), [len(cycles)])
    gaps = np.where(cycles, np.minimum(gaps, 1 - gaps), gaps)
    return np.asarray((gaps < distance).all(axis=1) & ~levels.any(axis=1))


def _apart(points: Array, cycles: Array, distance: float, count: int) -> Array:
    """Return the first ``count`` points that are not within ``distance`` of an earlier kept one."""
    kept: list[Array] = []
    while len(points) and len(kept) < count:
        kept.append(points[0])
        points = points[~_same(points, points[0], cycles, distance)]
    return np.array(kept)


def _distinct(days: Array, space: Space) -> bool:
    """Return whether runs stay apart when their dates are rounded to these days."""
    return len(np.unique(days)) == len(days) or len(space.names) + len(space.levels) > 1


def _space(fit: Answerer, within: Any, subject_to: Any) -> Space:
    """Return the space of every input, and of every text column that is not a random group."""
    schema, named = fit.schema, within if isinstance(within, Mapping) else {}
    if schema.outcome.follow_up and np.size(named.get(schema.y, ())) != 1:
        raise KernwiseError(
            f"The chance of lasting needs a time. Hold one, as in within={{{schema.y!r}: 5}}."
        )
    if schema.outcome.classes and schema.y not in named:
        example = {schema.y: schema.outcome.classes[-1]}
        raise KernwiseError(f"Say whose chance is the goal, as in within={example}.")
    random = {group.name for group in schema.groups if group.random}
    along = [*schema.inputs, *(name for name in schema.labelled if name not in random)]
    return searched(fit, within, along or None, None, columns_in(subject_to))


@serial_blas
def suggest(
    fit: Answerer,
    predict: Callable[[Any], Estimates],
    n: int,
    goal: str,
    within: Any,
    subject_to: Any,
) -> Columns:
    count = whole_number("n", n, 1, SUGGESTED)
    sign = -1.0 if one_of("goal", goal, ("max", "min", "learn")) == "min" else 1.0
    # Drop warnings that a point is far from the data, since that is why it is proposed.
    with collected_warnings():
        space = _space(fit, within, subject_to)
        search = optima.search(fit, fit.on("response"), space, sign, subject_to=subject_to)
        surface = search.surface(fit.model.roughest)
        runs = _Plan(fit, search, surface, predict).runs(count, goal != "learn")
    columns = space.columns(runs)
    seen = fit.schema.columns(fit.schema.widened(fit.model.observed.sample.x[:_RUNS]))
    for name in (name for name in space.names if seen[name].dtype.kind == "M"):
        if (seen[name] == seen[name].astype("M8[D]")).all():  # dates without times of day
            days = (columns[name] + np.timedelta64(12, "h")).astype("M8[D]")
            columns[name] = (
                days.astype(seen[name].dtype) if _distinct(days, space) else columns[name]
            )
    return Columns({name: own for name, own in columns.items() if name != fit.schema.y})
