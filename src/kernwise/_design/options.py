"""Users' options, checked before any work and turned into a recipe."""

import math
from dataclasses import dataclass
from typing import Any

from kernwise._errors import KernwiseError, flag, number, one_of, whole_number
from kernwise._families.losses import LOSSES, Loss, Pinball, custom
from kernwise._fitting.recipe import Recipe
from kernwise._kernels.questions import Kernel
from kernwise._runtime.limits import RANK

NOISES = ("auto", "constant", "varying", "ar1", "plug-in")
RATES = ("pointwise", "uniform", "l2")


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def names(role: str, value: Any) -> tuple[str, ...]:
    """One column name or several."""
    given = [] if value is None else [value] if isinstance(value, str | int) else value
    if not hasattr(given, "__iter__") or not all(isinstance(item, str | int) for item in given):
        raise KernwiseError(
            f"{role} must name columns of the data, and got {value!r:.60}. Put the values in the "
            "table, and give their name."
        )
    found = tuple(str(item) for item in given)
    if len(set(found)) < len(found):
        raise KernwiseError(f"{role} names a column twice. Name each once.")
    return found


def name(role: str, value: Any, required: bool = False) -> str | None:
    found = names(role, value)
    if len(found) > 1 or (required and not found):
        raise KernwiseError(f"{role} takes one column, and got {len(found)}. Give one name.")
    return found[0] if found else None


def separate(y: str, x: tuple[str, ...], linear: tuple[str, ...]) -> None:
    if not x:
        raise KernwiseError("x names no column. Give one name or several.")
    if y in x + linear:
        raise KernwiseError(f"Column {y!r} is both y and an input. Leave it out of x and linear.")
    for column in set(x) & set(linear):
        raise KernwiseError(
            f"Column {column!r} is in both x and linear. A smooth input can already be a line, so "
            "keep it in one."
        )


def per_input(option: str, value: Any, inputs: tuple[str, ...]) -> list[float]:
    """A positive number for each input, from one number, a list or a dict."""
    if isinstance(value, dict):
        value = [value.get(column) for column in inputs]
    several = isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0
    values = list(value) if several else [value]
    if len(values) not in (1, len(inputs)):
        raise KernwiseError(
            f"{option} has {len(values)} values for {len(inputs)} inputs. Give one, or one for "
            "each."
        )
    return [number(option, item) for item in values] * (len(inputs) // len(values))


def _loss(loss: Any, quantile: Any) -> Loss | None:
    if isinstance(loss, tuple | list) and len(loss) == 2 and all(map(callable, loss)):
        chosen: Loss | None = custom(*loss)
    else:
        chosen = LOSSES.get(
            one_of("loss", loss, ("squared", *LOSSES), "a pair of functions (V, dV)")
        )
    if quantile is None:
        return chosen
    if chosen is not None:
        raise KernwiseError(
            "quantile has its own loss, which already resists outliers. Leave loss out."
        )
    return Pinball(number("quantile", quantile, 0, 1))


@dataclass(frozen=True)
class Shared:
    """The options that points and bags have in common."""

    noise: str
    noise_sd: float | None
    loss: Loss | None
    loss_scale: float | None
    penalty: float | str  # a number, a rate or "auto"
    tune: str
    intercept: bool
    rank: int | None
    remedy: str | None  # for missing values, unless their rows are dropped
    seed: int
    progress: bool | None

    @staticmethod
    def of(given: dict[str, Any]) -> "Shared":
        """From the arguments of ``fit`` or ``fit_bags``."""
        noise, penalty, scale, rank = (
            given[key] for key in ("noise", "penalty", "loss_scale", "rank")
        )
        known = None if isinstance(noise, str) else number("noise", noise)
        loss = _loss(given["loss"], given["quantile"])
        if loss is not None and known is not None:
            raise KernwiseError(
                "A known noise describes least squares. With a robust loss or a quantile, leave "
                "noise on 'auto', and use loss_scale."
            )
        if loss is None and not is_auto(scale):
            raise KernwiseError(
                "loss_scale has no meaning for the squared loss. Choose a loss such as 'welsch', "
                "or leave it out."
            )
        dropping = one_of("missing", given["missing"], ("drop", "error")) == "drop"
        return Shared(
            "known" if known else one_of("noise", noise, NOISES, "a standard deviation"),
            known,
            loss,
            None if is_auto(scale) else number("loss_scale", scale),
            one_of("penalty", penalty, ("auto", *RATES), "a number")
            if isinstance(penalty, str)
            else number("penalty", penalty, 1e-100, 1e100),
            one_of("tune", given["tune"], ("reml", "loo", "gcv")),
            flag("intercept", given["intercept"]),
            None if is_auto(rank) else whole_number("rank", rank, 1, RANK),
            None if dropping else "Fill it in, or use missing='drop'.",
            whole_number("seed", given["seed"], 0, 2**63 - 2),
            None
            if given["progress"] is None or is_auto(given["progress"])
            else flag("progress", given["progress"]),
        )

    def recipe(
        self, kernel: Kernel, free_scale: bool, solver: str, n: float, l2_power: float
    ) -> Recipe:
        rates = {"auto": None, "pointwise": 1 / n, "uniform": math.log(n) / n, "l2": n**-l2_power}
        penalty = rates[self.penalty] if isinstance(self.penalty, str) else self.penalty
        return Recipe(
            kernel,
            free_scale,
            penalty,
            self.tune,
            self.noise,
            self.noise_sd,
            self.loss,
            self.loss_scale,
            solver,
            self.rank,
            self.seed,
        )
