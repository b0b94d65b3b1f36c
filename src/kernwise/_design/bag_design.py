"""The options of a fit to bags: its two kernels, and what each pairs with."""

from dataclasses import dataclass, replace
from typing import Self

from kernwise._design.design import Design
from kernwise._errors import KernwiseError
from kernwise._io.records import Roles
from kernwise._saving import saved

BAG_SOLVERS = ("auto", "exact", "nystrom")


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
