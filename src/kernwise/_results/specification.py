"""A fit's options as the user gave them, which become a design once its inputs are known."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kernwise._design import any_table, options, smooth
from kernwise._design.censoring import Censoring
from kernwise._design.follow_up import FollowUp
from kernwise._design.outcome import Outcome
from kernwise._design.point_design import PointDesign
from kernwise._design.smooth import Smooth
from kernwise._design.spread import spread_terms
from kernwise._errors import KernwiseError
from kernwise._families.table import with_family
from kernwise._io.frames import label, names_in
from kernwise._io.sources import Source, open_source, rereadable
from kernwise._io.table import folded


def with_outcome(
    design: PointDesign,
    levels: Any,
    status: Any,
    entry: Any,
    censored: Any,
    zeros: Any,
    std_error: Any,
) -> PointDesign:
    """Return the design with the options that say what y means, beyond its family."""
    status, entry = options.name("status", status), options.name("entry", entry)
    classes = (
        () if levels is None else tuple(map(label, [levels] if isinstance(levels, str) else levels))
    )
    if levels is not None and (len(classes) < 2 or len({*map(folded, classes)}) < len(classes)):
        raise KernwiseError(f"levels={levels!r:.60} is not allowed. List two or more, each once.")
    if entry and not status:
        raise KernwiseError("entry starts a time at risk. Give status too, or leave entry out.")
    if status and isinstance(censored, Mapping):
        raise KernwiseError(
            "With status, censored is the label that means no event. Give that label."
        )
    none = None if censored is None else label(censored)
    outcome = Outcome(
        classes=classes,
        follow_up=FollowUp(design.y, status, entry, none) if status else None,
        censoring=None if status or censored is None else Censoring.of(censored),
        hurdle=not (zeros is None or (isinstance(zeros, bool | np.bool_) and not zeros)),
        std_error=options.name("std_error", std_error),
    )
    return replace(design, outcome=outcome)


def with_survey(design: PointDesign, weights: str | None, strata: str | None) -> PointDesign:
    """Return the design with a survey's sampling weights and strata.

    A weight says how many units of the population a row stands for. Cluster labels are nested
    within strata.
    """
    if not (weights or strata):
        return design
    if weights and (design.weights or design.outcome.std_error):
        raise KernwiseError(
            "A row has one weight. With sampling_weights, leave out weights and std_error."
        )
    design = replace(design, outcome=replace(design.outcome, sampled=True, strata=strata))
    design = replace(design, weights=weights, repeats=weights) if weights else design
    if not (strata and design.cluster):
        return design
    units = strata, design.cluster
    return replace(
        design,
        cluster=smooth.name_of(units),
        combined=design.combined | {smooth.name_of(units): units},
    )


@dataclass(frozen=True, eq=False)
class Specification:
    plain: PointDesign  # without terms or a family
    additive: bool
    nu: float | None
    length_scale: Any
    warp: Any
    spread: Any
    zeros: Any
    outcome: tuple[Any, Any, Any, Any, Any, Any]  # the family, and the options that go with it

    def design(self, terms: Sequence[Smooth], levels: Sequence[str] = ()) -> PointDesign:
        """Build and check the design for these terms. ``levels`` are further linear columns."""
        y, outcome = self.plain.y, self.plain.outcome
        if outcome.follow_up and not any(t.columns == (y,) and not any(t.period) for t in terms):
            terms = (smooth.chosen("smooth", y), *terms)  # the baseline
        numeric = [term for term in terms if term.kind != "levels"]
        given = iter(smooth.with_defaults(numeric, self.nu, self.length_scale))
        terms = tuple(term if term.kind == "levels" else next(given) for term in terms)
        linear = (*levels, *self.plain.linear)
        centiles = self.outcome[0] == "box-cox" and self.spread is False
        spread = spread_terms(centiles or self.spread, terms, linear, self.plain.random)
        own = outcome.hurdle and not isinstance(self.zeros, bool | np.bool_)
        zeros = spread_terms(self.zeros, terms, linear, (), "zeros") if own else None
        further = [term for part in (spread, zeros) if part for term in part.terms]
        warps = smooth.warps_of([*numeric, *further], self.warp)
        timed = [term for term in terms if y in term.columns]
        if outcome.follow_up and not any(any(term.period) for term in timed):
            # Hazards are often near a power of time, which is a line in its log. But the log
            # squeezes late times, where an effect may change, so such fits take the root.
            alone = len(timed) == 1 and timed[0].columns == (y,) and not timed[0].by
            warps.setdefault(y, "log" if alone else "sqrt")
        design = replace(
            self.plain,
            x=smooth.columns_of(terms),
            linear=linear,
            warps=warps,
            nu=terms[0].nu if terms else None,
            length_scale=terms[0].length_scale if terms else None,
            terms=terms,
            spread=spread,
            zeros=zeros,
        )
        design = with_family(design, *self.outcome)
        design.check()
        return design

    def for_x(self, x: Any, data: Any, read: Any, client: Any) -> tuple[PointDesign, Source]:
        """Return the design and the source for a given ``x``.

        A bare name that turns out to hold text becomes a linear column.
        """
        terms = smooth.terms_of(x, self.additive)
        design, written = self.design(terms), x if isinstance(x, list | tuple) else [x]
        smoothed = smooth.columns_of([entry for entry in written if isinstance(entry, Smooth)])
        bare = tuple(name for name in smooth.bare_names(x) if name not in smoothed)
        if design.y in bare:
            raise KernwiseError(f"Column {design.y!r} is both y and an input. Leave it out of x.")
        source = open_source(data, replace(design.roles.request(), worded=bare), read, client)
        if bare and (levels := any_table.factors_among(source.start, bare)):
            design = self.design(smooth.terms_of(smooth.without(x, levels), self.additive), levels)
        return replace(design, other_columns=(*source.request.required, *names_in(data))), source

    def for_table(self, data: Any, read: Any, client: Any) -> tuple[PointDesign, Source]:
        """Return the design and source, with a term for each usable column of no other role."""
        roles = with_family(self.plain, *self.outcome)
        # A column whose slope varies by group has a term of its own too.
        request = replace(roles, random=dict.fromkeys(roles.random, ())).roles.request()
        data, taken = rereadable(data), [name for name in request.required if name != roles.y]
        source = open_source(data, replace(request, every=True), read, client)
        inputs = any_table.inputs_of(
            source, roles.y, taken, bool(roles.linear or roles.random or roles.outcome.follow_up)
        )
        plain = roles.family == "auto" and not (
            roles.link or roles.robust or self.spread or roles.by_law or roles.outcome.std_error
        )
        binary = inputs.binary and plain and roles.noise == "auto"
        own = replace(self, outcome=("binomial", *self.outcome[1:])) if binary else self
        design = replace(
            own.design(inputs.terms),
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
