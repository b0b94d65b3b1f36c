"""The options of a fit to points: its terms and groups, and what each pairs with."""

from dataclasses import dataclass, field
from itertools import chain

from kernwise._design.design import LABELLED, LAWS, Design
from kernwise._design.smooth import Smooth
from kernwise._design.spread import SpreadTerms
from kernwise._design.window import Window
from kernwise._errors import KernwiseError
from kernwise._io.records import Roles
from kernwise._runtime import limits

POINT_SOLVERS = ("auto", "dense", "state-space", "grid", "nystrom")


@dataclass(frozen=True, eq=False, kw_only=True)
class PointDesign(Design):
    cluster: str | None = None
    warps: dict[str, str] = field(default_factory=dict)
    nu: float | None = None
    length_scale: tuple[float, ...] | None = None
    terms: tuple[Smooth, ...] = ()
    # Each grouping column, with the columns that have random slopes in it.
    random: dict[str, tuple[str, ...]] = field(default_factory=dict)
    # Each grouping that combines several columns, with those columns.
    combined: dict[str, tuple[str, ...]] = field(default_factory=dict)
    # Random slopes that the fit found, beyond those declared.
    found_slopes: dict[str, tuple[str, ...]] = field(default_factory=dict)
    repeats: str | None = None  # a column of frequency weights, already part of the weights
    zeros: SpreadTerms | None = None  # the terms of a hurdle's zeros; None copies the mean's
    pairs: int = 0  # the most interactions that may be added
    keeps_missing: bool = False  # whether a row stays when it lacks an input
    sparse: bool = False  # whether the inputs are so many that most are expected to do little
    # If the fit chose its own inputs: the columns that it left out, and why.
    left_out: dict[str, str] | None = None
    other_columns: tuple[str, ...] = ()  # the table's other columns, as far as they are known
    of_bags: bool = False  # whether each row stands for a bag

    @property
    def reweighs(self) -> bool:
        """Whether varying noise weights the rows.

        By default a sum of many inputs does not: it only approximates, and weights would shift its
        misfit.
        """
        return super().reweighs and (self.noise == "varying" or not self.sparse)

    @property
    def factors(self) -> tuple[str, ...]:
        """The columns whose levels are terms."""
        return tuple(term.name for term in self.terms if term.kind == "levels")

    @property
    def window(self) -> Window | None:
        return Window.of(self.terms, self.warps)

    @property
    def summed(self) -> bool:
        """Whether the model is more than one kernel on all the inputs."""
        lone = len(self.terms) == 1 and self.terms[0].plain and not (self.random or self.spread)
        return (
            not lone
            or self.by_law
            or bool(self.pairs and self.linear)
            or (self.noise == "ar1" and len(self.x) > 1)
        )

    @property
    def modifiers(self) -> tuple[str, ...]:
        """The columns in ``by``, random slopes and ``spread``. They hold numbers or categories."""
        listed = [*self.random.values(), *self.found_slopes.values()]
        slopes = [slope for own in listed for slope in own]
        named = [*(term.by for term in self.terms if term.by), *slopes]
        named += [name for own in (self.spread, self.zeros) if own for name in own.columns]
        return tuple(
            name
            for name in dict.fromkeys(named)
            if name not in (*self.x, *self.random, *self.factors)
        )

    @property
    def roles(self) -> Roles:
        outcome, labelled = self.outcome, self.family in LABELLED
        numbers = (*[self.y] * (not labelled), *self.x, *filter(None, [self.weights]))
        numbers += outcome.columns + outcome.beside
        status = outcome.follow_up.status if outcome.follow_up else None
        literal = outcome.classes + tuple(
            filter(None, [outcome.follow_up.censored if outcome.follow_up else None])
        )
        numbers += tuple(filter(None, [self.window.end if self.window else None, self.repeats]))
        random = [name for name in self.random if name not in self.combined]
        unit = None if self.cluster in self.combined else self.cluster
        labels = dict.fromkeys(
            [
                *filter(None, [unit, status, outcome.strata, self.y if labelled else None]),
                *random,
                *self.factors,
            ]
        )
        either = dict.fromkeys(self.linear + self.modifiers)
        inputs = (*self.x, *either, *random, *self.factors) if self.keeps_missing else ()
        needed = (
            self.cluster,
            self.weights,
            *self.outcome.columns,
            self.window and self.window.start,
        )
        gapped = tuple(name for name in inputs if name not in (*needed, self.y))
        return Roles(
            numbers,
            tuple(either),
            tuple(labels),
            self.weights,
            None if labelled or status else self.outcome_role,
            self.combined,
            gapped,
            not (labelled or status),
            literal,
        )

    @property
    def in_memory(self) -> bool:
        """Whether the options need every row at once."""
        dependent = self.noise == "ar1" or (self.summed and bool(self.cluster))
        exact = self.solver in ("dense", "state-space")
        return dependent or self.outcome.sampled or exact or self.of_bags

    def check(self) -> None:
        super().check()
        limits.at_most(
            len(self.x), limits.INPUTS, "inputs", "Move most to linear, or reduce them first."
        )
        if self.noise == "ar1" and not self.x:
            raise KernwiseError("noise='ar1' runs along an input. Put the time in x.")
        if self.window:
            self._check_window(self.window)
        if self.spread:
            self._check_spread(self.spread)
        if self.by_law:
            self._check_law()
        if self.summed:
            self.check_sum()
        if self.pairs and self.summed and not self.averaged:
            raise KernwiseError(
                "Interactions are found by their evidence, which needs penalty and tune on 'auto'. "
                "Leave those out, or give interactions=0."
            )
        if self.cluster and self.noise in ("ar1", "plug-in", "known"):
            raise KernwiseError(
                "cluster already allows any noise within a group. With it, use noise='auto', "
                "'constant' or 'varying'."
            )
        if self.tune == "loo" and (self.cluster or self.noise == "ar1"):
            raise KernwiseError(
                "tune='loo' would fit dependent noise as signal. Use tune='auto', 'reml' or 'gcv'."
            )

    @property
    def copies_terms(self) -> bool:
        """Whether a predictor after the first has all the user's terms and linear columns."""
        hurdle = self.outcome.hurdle and self.zeros is None
        return hurdle or self.family == "multinomial" or self.outcome.shares_terms

    def _check_law(self) -> None:
        outcome = self.outcome
        what = (
            f"the {self.family} family"
            if self.family in LAWS
            else "zeros"
            if outcome.hurdle
            else "values beyond a limit"
            if outcome.censoring
            else "this family's spread"
        )
        sized = (
            self.family in LAWS and outcome.columns and (outcome.size or self.family != "box-cox")
        )
        given = {
            "loss or quantile": self.robust,
            "noise": self.noise not in ("auto", "constant"),
            "penalty": not self.tunes_penalty,
            "until": self.window,
            "trials, exposure and offset": sized or outcome.trials,
            "event": outcome.event,
            "std_error": outcome.std_error,
            "spread": self.spread and self.family in (*LABELLED, "survival"),
            "censored": outcome.censoring
            and (outcome.hurdle or self.family in (*LABELLED, "survival")),
            "zeros": outcome.hurdle and self.family in LAWS,
            "shape": (self.family == "multinomial" or outcome.shares_terms)
            and any(t.shape for t in self.terms),
        }
        for option in filter(given.get, given):
            raise KernwiseError(
                f"A fit with {what} takes no {option}. Leave that out, or use another family."
            )

    def _check_window(self, window: Window) -> None:
        if window.end in (self.y, *self.x, *self.linear, *self.modifiers, *self.random):
            raise KernwiseError(
                f"Column {window.end!r} ends each row's stretch, so it cannot have another role. "
                "Use a copy of it there."
            )
        if window.total and (self.outcome.size or self.spread):
            raise KernwiseError(
                "With total=True a row's length is its exposure. Leave out trials, exposure and "
                "spread, or divide y by the length and leave total out."
            )

    def _check_spread(self, spread: SpreadTerms) -> None:
        given = {"loss or quantile": self.robust, "cluster": self.cluster}
        given |= {"noise": self.noise not in ("auto", "varying"), "penalty": not self.tunes_penalty}
        for option in () if self.by_law else filter(given.get, given):
            raise KernwiseError(
                "spread fits independent normal noise, and tunes its own terms. Leave out "
                f"{option}, or spread."
            )
        if self.y in spread.columns:
            raise KernwiseError(f"Column {self.y!r} is y. Leave it out of spread.")
        for column in self.random.keys() & {*spread.columns}:
            raise KernwiseError(
                f"Column {column!r} names random groups, and spread takes none. For a spread in "
                "each of these very groups, list a copy of the column."
            )

    def check_sum(self) -> None:
        for option, usual in {"solver": "auto", "rank": None, "intercept": True}.items():
            if getattr(self, option) != usual:
                raise KernwiseError(
                    f"{option}={getattr(self, option)!r} concerns one kernel on all the inputs. "
                    "These terms are centred, each on a basis that follows the data. Leave "
                    f"{option} out."
                )
        if self.tune in ("loo", "gcv") or self.rate == "l2":
            option = "penalty='l2'" if self.rate == "l2" else f"tune={self.tune!r}"
            raise KernwiseError(
                f"{option} concerns one kernel on all the inputs. With these terms, leave it out, "
                "or use tune='reml' for one setting a term."
            )
        if self.y in (*self.modifiers, *self.random, *chain(*self.combined.values())):
            raise KernwiseError(f"Column {self.y!r} is y. Leave it out of by and random.")
        slopes = [slope for listed in self.random.values() for slope in listed]
        for column in self.random.keys() & {*self.x, *self.linear, *slopes}:
            raise KernwiseError(
                f"Column {column!r} names random groups, so it cannot be an input, a linear column "
                "or a slope too. Keep it in one role, or use a copy of it for the other."
            )
