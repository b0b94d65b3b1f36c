"""The tables of a summary: the terms, the random effects, and the variation explained."""

from typing import TYPE_CHECKING

import numpy as np

from kernwise._design.schema import Schema
from kernwise._io.rows import Block
from kernwise._present.tables import Table

if TYPE_CHECKING:
    from kernwise._results.point_fit import Fit

_ROWS, _INPUTS = 50_000, 12  # of one kernel, up to which a summary waits for its tests


def title(schema: Schema) -> str:
    terms = [
        term.name + (f" by {term.by}" if term.by and term.by not in term.name.split() else "")
        for term in schema.terms
    ]
    inputs = " + ".join(terms) if schema.summed else ", ".join(schema.names)
    roles = {
        "linear": [covariate.name for covariate in schema.covariates],
        "random": [group.name for group in schema.groups if group.random],
    }
    others = " and ".join(f"{', '.join(names)} {role}" for role, names in roles.items() if names)
    return f"{schema.y} against {inputs}" + (f", with {others}" if others else "")


def p_text(p_value: float) -> str:
    return "" if np.isnan(p_value) else "<0.0001" if p_value < 1e-4 else f"{p_value:.2g}"


def terms_table(fit: "Fit") -> list[Table]:
    """Left out where it would take long, or the model file is too old for it."""
    held = fit._model.observed
    quick = isinstance(held, Block) and len(held) <= _ROWS and len(fit._schema.axes) <= _INPUTS
    if fit._archive is not None or not (quick or fit._schema.summed):
        return []
    found, header = fit.terms(), ["term", "dimension", "p: no effect", "p: straight"]
    keys = ["p_value", "p_value_bend"]
    if not np.isnan(found["p_value_by"]).all():
        header, keys = [*header, "p: one shape"], [*keys, "p_value_by"]
    rows = [
        [name, f"{found['effective_dimension'][k]:.1f}", *(p_text(found[key][k]) for key in keys)]
        for k, name in enumerate(found["term"])
    ]
    return [Table("smooth terms", header, rows)]


def random_table(fit: "Fit") -> list[Table]:
    schema, settings, rows = fit._schema, fit._model.settings, []
    levels = {group.name: group.levels for group in schema.groups}
    for group in (group for group in schema.groups if group.random):
        effects = ["intercept"]
        for slope in group.slopes:
            effects += [f"{slope}[{v}]" for v in levels[slope][1:]] if slope in levels else [slope]
        related = [
            "",
            *(f"{r:.2f}" for r in settings.get("random_correlation", {}).get(group.name, ())),
        ]
        rows += [
            [group.name, f"{len(group.levels):,}", effect, f"{size:.4g}", correlation]
            for effect, size, correlation in zip(
                effects, settings["random"][group.name], related, strict=True
            )
        ]
    header = ["column", "groups", "effect", "std_dev", "correlation"]
    width = 5 if any(row[-1] for row in rows) else 4
    return [Table("random effects", header[:width], [row[:width] for row in rows])] if rows else []


def around(fit: "Fit", coefficients: list[Table]) -> list[Table]:
    share = fit._model.explained
    what = "deviance" if fit._model.response else "variation"
    explained = [] if share is None else [Table(f"{what} explained: {share:.1%}", [], [])]
    return [*terms_table(fit), *coefficients, *random_table(fit), *explained]
