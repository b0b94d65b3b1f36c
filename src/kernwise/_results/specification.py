"""A fit's options as the user gave them, which become a design once its inputs are known."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from kernwise._design import any_table, smooth
from kernwise._design.design import PointDesign
from kernwise._design.smooth import Smooth
from kernwise._design.spread import spread_terms
from kernwise._families.table import with_family
from kernwise._io.frames import names_in
from kernwise._io.sources import Source, open_source, rereadable


@dataclass(frozen=True, eq=False)
class Specification:
    plain: PointDesign  # without terms or a family
    additive: bool
    nu: float | None
    length_scale: Any
    warp: Any
    spread: Any
    outcome: tuple[Any, Any, Any, Any, Any, Any]  # the family, and the options that go with it

    def _design(self, terms: Sequence[Smooth], levels: Sequence[str] = ()) -> PointDesign:
        """``levels`` are further linear columns."""
        numeric = [term for term in terms if term.kind != "levels"]
        given = iter(smooth.with_defaults(numeric, self.nu, self.length_scale))
        terms = tuple(term if term.kind == "levels" else next(given) for term in terms)
        linear = (*levels, *self.plain.linear)
        spread = spread_terms(self.spread, terms, linear, self.plain.random)
        design = replace(
            self.plain,
            x=smooth.columns_of(terms),
            linear=linear,
            warps=smooth.warps_of([*numeric, *(spread.terms if spread else ())], self.warp),
            nu=terms[0].nu if terms else None,
            length_scale=terms[0].length_scale if terms else None,
            terms=terms,
            spread=spread,
        )
        design = with_family(design, *self.outcome)
        design.check()
        return design

    def for_x(self, x: Any, data: Any, read: Any, client: Any) -> tuple[PointDesign, Source]:
        """A bare name that turns out to hold text becomes a linear column."""
        terms = smooth.terms_of(x, self.additive)
        design, written = self._design(terms), x if isinstance(x, list | tuple) else [x]
        smoothed = smooth.columns_of([entry for entry in written if isinstance(entry, Smooth)])
        bare = tuple(name for name in smooth.bare_names(x) if name not in smoothed)
        source = open_source(data, replace(design.roles.request(), worded=bare), read, client)
        if bare and (levels := any_table.factors_among(source.start, bare)):
            design = self._design(smooth.terms_of(smooth.without(x, levels), self.additive), levels)
        return replace(design, other_columns=(*source.request.required, *names_in(data))), source

    def for_table(self, data: Any, read: Any, client: Any) -> tuple[PointDesign, Source]:
        """With a term for every usable column that has no other role."""
        roles = with_family(self.plain, *self.outcome)
        # A column whose slope varies by group has a term of its own too.
        request = replace(roles, random=dict.fromkeys(roles.random, ())).roles.request()
        data, taken = rereadable(data), [name for name in request.required if name != roles.y]
        source = open_source(data, replace(request, every=True), read, client)
        inputs = any_table.inputs_of(source, roles.y, taken, bool(roles.linear or roles.random))
        plain = roles.family == "auto" and not (roles.link or roles.robust or self.spread)
        binary = inputs.binary and plain and roles.noise == "auto"
        own = replace(self, outcome=("binomial", *self.outcome[1:])) if binary else self
        design = replace(
            own._design(inputs.terms),
            sparse=inputs.sparse,
            left_out=inputs.left_out,
            other_columns=tuple(source.start.columns),
        )
        request = design.roles.request()
        if (
            inputs.coded
            or source.whole_if_short() is None
            or {*request.required} - {*source.start.columns}
        ):
            source = open_source(data, request, read, client)
        return design, source
