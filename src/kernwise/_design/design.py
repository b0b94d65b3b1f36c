"""The user's columns and options, checked once and frozen. None stands for "auto"."""

import math
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, Self

from kernwise._design.outcome import Outcome, Support
from kernwise._design.smooth import Smooth
from kernwise._design.spread import SpreadTerms
from kernwise._design.window import Window
from kernwise._errors import KernwiseError
from kernwise._io.records import Roles
from kernwise._runtime import limits
from kernwise._saving import saved

POINT_SOLVERS = ("auto", "dense", "state-space", "grid", "nystrom")
LABELLED = ("ordered", "multinomial")
LAWS = (*LABELLED, "box-cox", "survival")
BAG_SOLVERS = ("auto", "exact", "nystrom")


@dataclass(frozen=True, eq=False, kw_only=True)
class Design:
    """The options that fits to points and fits to bags have in common."""

    y: str
    x: tuple[str, ...]
    linear: tuple[str, ...] = ()
    weights: str | None = None
    noise: str = "auto"  # or "constant", "varying", "ar1", "plug-in", "known"
    noise_sd: float | None = None
    loss: Any = "squared"  # a name, or a windowing function and its derivative
    loss_scale: float | None = None
    quantile: float | None = None
    penalty: float | None = None  # lambda
    rate: str | None = None  # the name of a penalty that is a function of n
    tune: str = "auto"
    intercept: bool = True
    solver: str = "auto"
    rank: int | None = None
    remedy: str | None = None  # the advice in an error about missing values; None drops their rows
    seed: int = 0
    family: str = "auto"
    link: str | None = None
    support: Support | None = None  # None if y may be any number
    outcome: Outcome = field(default_factory=Outcome)
    spread: SpreadTerms | None = None

    @property
    def by_law(self) -> bool:
        """Whether y has a ``Law``, since one mean with a dispersion does not describe it."""
        own = self.outcome.censoring or self.outcome.hurdle or (self.spread and self.support)
        return bool(own) or self.family in LAWS

    @property
    def outcome_role(self) -> str | None:
        """The name of y if it may hold labels, and otherwise None."""
        return self.y if self.family != "gaussian" else None

    @property
    def tunes_penalty(self) -> bool:
        return self.penalty is None and self.rate is None

    @property
    def reweighs(self) -> bool:
        """Whether noise that varies weights the rows. Errors allow for it either way."""
        return self.noise == "varying" or self.penalty is None

    @property
    def averaged(self) -> bool:
        """Whether the posterior is averaged over the settings, or has one kernel."""
        return self.tune == "auto" and self.tunes_penalty and self.intercept

    @property
    def criterion(self) -> str:
        """The criterion by which a single kernel is tuned."""
        return "reml" if self.tune == "auto" else self.tune

    @property
    def robust(self) -> bool:
        return self.quantile is not None or not isinstance(self.loss, str) or self.loss != "squared"

    def for_rows(self, n: float, l2_power: float = 0.0) -> Self:
        """Return a copy in which a named penalty rate is replaced by its value for n rows."""
        if self.rate is None:
            return self
        rates = {"pointwise": 1 / n, "uniform": math.log(n) / n, "l2": n**-l2_power}
        return replace(self, penalty=rates[self.rate], rate=None)

    def check(self) -> None:
        """Refuse options that do not go together."""
        if self.robust and self.noise == "known":
            raise KernwiseError(
                "A known noise describes least squares. With a robust loss or a quantile, leave "
                "noise on 'auto', and use loss_scale."
            )
        if self.noise_sd == 0 and not self.tunes_penalty:
            raise KernwiseError(
                "noise=0 passes through the rows, which a given penalty would prevent. Leave one "
                "of the two out."
            )
        if not self.robust and self.loss_scale is not None:
            raise KernwiseError(
                "loss_scale has no meaning for the squared loss. Choose a loss such as 'welsch', "
                "or leave it out."
            )
        if self.y in self.outcome.columns:
            raise KernwiseError(
                f"Column {self.y!r} is y, so it cannot be the trials, exposure or offset too. Name "
                "another column there."
            )
        if self.y in self.linear + (() if self.outcome.follow_up else self.x):
            raise KernwiseError(
                f"Column {self.y!r} is both y and an input. Leave it out of x and linear."
            )
        for column in set(self.x) & set(self.linear):
            raise KernwiseError(
                f"Column {column!r} is in both x and linear. A smooth input can already be a line, "
                "so keep it in one."
            )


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


@saved("bag options")
@dataclass(frozen=True, eq=False, kw_only=True)
class BagDesign(Design):
    bag: str
    point_weights: str | None = None
    inner: str | None = None
    inner_scale: tuple[float, ...] | None = None  # a length scale for each feature
    outer: str | None = None
    outer_scale: float | None = None
    shrink: bool | None = None

    @property
    def point_roles(self) -> Roles:
        numbers = tuple(filter(None, [self.point_weights]))
        return Roles(numbers, self.x, (self.bag,), self.point_weights)

    @property
    def has_choices(self) -> bool:
        """Whether any of the kernels' options is automatic."""
        inner = self.inner == "linear" or (self.inner and self.inner_scale is not None)
        outer = self.outer == "linear" or (self.outer and self.outer_scale is not None)
        return not (inner and outer and self.shrink is not None)

    @property
    def summed(self) -> bool:
        """Whether the model is a sum of terms, and not the joint embedding alone."""
        by_evidence = self.tunes_penalty and self.intercept and self.criterion == "reml"
        return by_evidence and self.inner is None and self.outer in (None, "linear")

    def for_labels(self) -> Self:
        """Return the options for the regression on embeddings.

        The user's ``rank`` and ``solver`` concern the points, so they are replaced.
        """
        return replace(self, solver="dense" if self.solver == "exact" else "auto", rank=None)

    def check(self) -> None:
        super().check()
        if not self.x:
            raise KernwiseError("x names no column. Give one name or several.")
        if self.bag in (self.y, *self.x, *self.linear):
            raise KernwiseError(
                f"Column {self.bag!r} names the bags, so it cannot be y, x or linear too. Leave "
                "it out of those."
            )
        if self.noise == "ar1":
            raise KernwiseError(
                "noise='ar1' runs along one input, and bags have no order. Use noise='auto' or "
                "'varying'."
            )
        if self.rate == "l2":
            raise KernwiseError(
                "penalty='l2' is a rate for points of a known dimension. For bags use 'auto', "
                "'pointwise', 'uniform' or a number."
            )
        if self.solver == "exact" and self.rank:
            raise KernwiseError(
                "solver='exact' has no rank. Leave rank out, or use solver='nystrom'."
            )
