"""What an experiment shows: which factors matter and interact, the best setting, the next run."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from kernwise._errors import KernwiseError, collected_warnings
from kernwise._inference.estimates import Estimates
from kernwise._inference.extremum import Extremum
from kernwise._inference.shown import Caption
from kernwise._io.rows import spanning_columns
from kernwise._present.columns import Columns
from kernwise._present.report import Picture, Section
from kernwise._present.tables import TextTable, in_words, short
from kernwise._questions.asking import Places
from kernwise._questions.points import PointQuestions
from kernwise._report import findings
from kernwise._terms.surface import is_designed
from kernwise._types import Array

_RUNS, _FACTORS = 500, 12  # up to which a table may be an experiment
_BALANCED = 0.3  # the greatest correlation of two of its factors
_CLEAR, _SLIGHT = 0.05, 0.005  # a p-value; and a share of the variance, for exact runs
_NEXT, _PAIRS = 3, 5  # runs that are suggested; and interactions that are described
_GOALS = {"max": "highest", "min": "lowest"}

Effect = tuple[str, ...]  # one factor, or a pair


@dataclass(frozen=True, eq=False)
class Experiment:
    fit: PointQuestions

    @staticmethod
    def of(fit: PointQuestions) -> "Experiment | None":
        """If its factors were set apart from each other: at a few levels, or for exact runs."""
        own, model, schema = Experiment(fit), fit._model, fit._schema
        if model.law or model.first_format or model.observed.n > _RUNS or schema.window:
            return None
        if not (schema.inputs and 2 <= len(own._factors) <= _FACTORS) or schema.fills:
            return None
        lines = np.array([columns[:, 0] for columns in own._factors.values()])
        balanced = np.abs(np.corrcoef(lines) - np.eye(len(lines))).max() <= _BALANCED
        settings = own._runs[[1 + schema.place(name) for name in own._numeric]].T
        return own if own._exact or (balanced and is_designed(settings)) else None

    @property
    def _exact(self) -> bool:
        return self.fit._model.settings["noise_sd"] == 0

    @cached_property
    def _runs(self) -> Array:
        return self.fit._schema.training_rows(self.fit._model.observed.sample)

    @property
    def _numeric(self) -> list[str]:
        schema = self.fit._schema
        return [name for name in schema.inputs if schema.place(name) in schema.varied]

    @cached_property
    def _factors(self) -> dict[str, Array]:
        """Each one's centred columns: a line that rises by one across its range, or its levels."""
        schema, runs = self.fit._schema, self._runs
        found = {name: runs[1 + schema.place(name), :, None] for name in self._numeric}
        random = {group.name for group in schema.groups if group.random}
        for name in (name for name in schema.labelled if name not in random):
            codes = np.unique(runs[schema.rows_of(name)], axis=1, return_inverse=True)[1]
            if codes.any():
                found[name] = 1.0 * (codes[:, None] == np.arange(1, codes.max() + 1))
        return {name: own - own.mean(axis=0) for name, own in found.items()}

    @cached_property
    def _columns(self) -> list[tuple[Effect, Array]]:
        """Of the full quadratic: lines and levels, then squares, then products."""
        each = self._factors
        found: list[tuple[Effect, Array]] = [((n,), own) for n in each for own in each[n].T]
        found += [((name,), each[name][:, 0] ** 2) for name in self._numeric]
        held = [{*term.columns, term.by} for term in self.fit._schema.terms]
        pairs = (pair for pair in combinations(each, 2) if any({*pair} <= own for own in held))
        found += [((a, b), p * q) for a, b in pairs for p in each[a].T for q in each[b].T]
        return [(effect, own - own.mean()) for effect, own in found if np.ptp(own) > 1e-9]

    @cached_property
    def _effects(self) -> dict[Effect, tuple[Estimates, float, list[Effect]]]:
        """The fit at the runs, in those columns: coefficients, share of variance, and aliases."""
        fit, (names, columns) = self.fit, zip(*self._columns, strict=True)
        matrix, asker = np.array(columns), fit._answerer.asker
        kept, alike = spanning_columns(matrix @ matrix.T), np.abs(np.corrcoef(matrix)) > 0.999
        given = frozenset(fit._schema.every_column) - {*fit._model.settings.get("random", ())}
        heights = asker.answers(asker.ask(Places(self._runs, given)))
        slopes = Estimates(heights.combine(np.linalg.pinv(matrix[kept].T)), Caption(""))
        parts, found = matrix[kept] * slopes.estimate[:, None], {}
        for effect in dict.fromkeys(names[k] for k in kept):
            own = [j for j, k in enumerate(kept) if names[k] == effect]
            share = parts[own].sum(axis=0).var() / max(heights.estimate.var(), 1e-300)
            aliases = (names[k] for k in np.flatnonzero(alike[kept[own[0]]]))
            found[effect] = slopes[own], float(share), [a for a in aliases if a != effect]
        return found

    def _clear(self, size: int) -> list[Effect]:
        """The effects of so many factors that the runs establish, largest first."""
        found = {
            effect: share
            for effect, (slopes, share, _) in self._effects.items()
            if len(effect) == size
            and len(slopes) * slopes.p_value.min() < _CLEAR
            and share > (_SLIGHT if self._exact else 1e-9)
        }
        return sorted(found, key=found.__getitem__, reverse=True)

    def _what_matters(self) -> list[str]:
        y, alone, pairs = self.fit._schema.y, self._clear(1), self._clear(2)
        shares = [f"{own[0]} ({max(self._effects[own][1], 0.01):.0%})" for own in alone]
        said = [
            f"The factors that matter, by their shares of the variation in {y}, are "
            f"{in_words(shares)}."
        ]
        if len(alone) < 2:
            said = (
                [f"One factor matters alone: {shares[0]} of the variation in {y}."] if alone else []
            )
        idle = [name for name in self._factors if not any(name in own for own in alone + pairs)]
        if idle:
            verdict = "show next to no effect" if self._exact else "do not establish an effect"
            said.append(f"The runs {verdict} of {in_words(idle, 'or')}.")
        if not pairs:
            tested = any(len(effect) == 2 for effect in self._effects)
            said.append(
                "No two factors clearly interact."
                if tested
                else "The model holds no interaction that these runs could show."
            )
        return said + [self._interaction(pair) for pair in pairs[:_PAIRS]]

    def _interaction(self, pair: Effect) -> str:
        (slopes, _, aliases), (a, b) = self._effects[pair], pair
        said = f"The factors {a} and {b} interact"
        if {a, b} <= {*self._numeric}:
            more, subject = slopes.estimate[0] > 0, self.fit._subject(None)
            said += (
                f": the effect on {subject} of raising {a} across its range is "
                f"{findings.with_interval(slopes if more else -slopes)} "
                f"{'higher' if more else 'lower'} at the highest {b} than at the lowest"
            )
        others = in_words([" with ".join(own) for own in aliases], "or")
        return f"{said}." + (f" The design cannot tell that from {others}." if aliases else "")

    @cached_property
    def _optima(self) -> dict[str, Extremum]:
        found = {}
        with suppress(KernwiseError):  # factors that follow from each other have no joint optimum
            for goal in _GOALS:
                found[goal] = getattr(self.fit, f"arg{goal}")(along=list(self._factors))
        return found

    @cached_property
    def _next(self) -> dict[str, Columns]:
        return {goal: self.fit.suggest(_NEXT, goal) for goal in self._optima}

    def sentences(self) -> list[str]:
        with collected_warnings():  # about the runs themselves, which are no question of the user's
            said, subject = self._what_matters(), findings.subject_of(self.fit)
        said += [findings.optimum(subject, best, _GOALS[g]) for g, best in self._optima.items()]
        ends = [n for n in self._numeric if len(np.unique(self._factors[n])) == 2]
        if ends:
            said.append(
                f"With only two settings of {in_words(ends)}, the runs cannot show curvature "
                "between them. The intervals allow for some, and a run in the middle would show it."
            )
        for goal, runs in self._next.items():
            first = in_words([f"{name} = {short(own.tolist()[0])}" for name, own in runs.items()])
            said.append(
                f"To {'raise' if goal == 'max' else 'lower'} {subject}, run next at {first}."
            )
        return said

    def sections(self) -> list[Section]:
        subject = findings.subject_of(self.fit)
        pictures = [
            Picture(
                f"Where {subject} is {_GOALS[goal]}, with any other factors at their best.",
                best.plot,
            )
            for goal, best in self._optima.items()
        ]
        tables = [
            TextTable(
                f"Next runs, for the {_GOALS[goal]} {subject}", list(runs), runs._table().rows
            )
            for goal, runs in self._next.items()
        ]
        return [Section("The best setting, and what to run next", "", pictures, tables)] * bool(
            tables
        )
