"""From a design and its rows to a fitted model of points, with its settings and warnings."""

import math
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from kernwise._checks.groups import amended
from kernwise._checks.surface_steps import has_step, with_stepped_curves
from kernwise._checks.term_tests import is_quick, tested_terms
from kernwise._design import smooth
from kernwise._design.copies import as_repeats, copies_note, merged_copies, require_agreement
from kernwise._design.linear import linear_terms
from kernwise._design.outcome import suggested_family
from kernwise._design.point_design import PointDesign
from kernwise._design.preparation import Prepared, prepare, require_rows
from kernwise._design.schema import Schema
from kernwise._errors import KernwiseError, collected_warnings
from kernwise._families.table import family_of, response_of
from kernwise._fitting.confounding import confounding_notes
from kernwise._fitting.kernels.one_kernel import is_given
from kernwise._fitting.model import Model, shared_settings
from kernwise._fitting.pipeline import Fitted, fit_rows
from kernwise._fitting.sums import sum_settings
from kernwise._fitting.sums.pair_search import found_pairs
from kernwise._fitting.tied_rows import few_values
from kernwise._io.rows import Block, Rows
from kernwise._io.sources import Source
from kernwise._io.survey import Survey
from kernwise._kernels.stationary import MARKOV
from kernwise._questions import diagnosis
from kernwise._runtime.threads import serial_blas
from kernwise._terms.assembly import lone_curve, sum_of
from kernwise._terms.points import term_of

_OF_Y = ("noise_sd", "loss_scale")
SPLINE_NU = 2.5  # a sum's bases have two derivatives, whatever its kernels have


def _counted(prepared: Prepared, design: PointDesign, count: float | None) -> Prepared:
    """Merge duplicate rows if anything is tuned, and treat weights as repeats.

    ``count`` is the sum of ``sample_weight``.
    """
    rows = prepared.rows
    if not isinstance(rows, Block) or design.outcome.follow_up:
        return prepared
    if design.noise_sd == 0:
        require_agreement(rows, design.y)
    if not design.tunes_penalty:
        if count is None:
            return prepared
        needed = len(rows.terms) + 2
        require_rows(count, needed, "rows, counting sample_weight as repeats", Survey())
        return replace(prepared, rows=rows.counted(count))
    if not design.outcome.sampled and (merged := merged_copies(rows)):
        places = np.arange(len(rows)) if prepared.positions is None else prepared.positions
        # Repeats that ``sample_weight`` asked for are no surprise.
        said = [] if design.repeats else [copies_note(len(merged[0]), len(rows), "rows")]
        rows, numbers = merged
        first = places[np.unique(numbers, return_index=True)[1]]
        copies, notes = np.array([places, numbers]), prepared.notes + said
        prepared = replace(prepared, positions=first, copies=copies, notes=notes)
    counts = prepared.schema.outcome.is_count(design.support)
    return replace(prepared, rows=rows if counts else as_repeats(rows))


def _kernel_settings(fitted: Fitted, design: PointDesign, schema: Schema) -> dict[str, Any]:
    chosen: Any = fitted.posterior.smoother.system.kernel
    kernel, inputs = chosen.stationary, len(schema.axes)
    lengths = np.array(design.length_scale or [axis.frame[1] for axis in schema.axes])
    if design.length_scale is None:  # a constant input has no length scale, and any will do
        lengths[schema.varied] *= kernel.length_scale
    return {
        "kernel": "gaussian" if kernel.nu == math.inf else "matern",
        "nu": kernel.nu,
        "length_scale": lengths.tolist() if inputs > 1 else float(lengths[0]),
        "trend": any(1 <= place <= inputs for place in schema.kept),
    }


class _Solved(NamedTuple):
    schema: Schema  # with any pairs that were found
    fitted: Fitted
    settings: dict[str, Any]
    notes: list[str]
    roughest: float


def _averaged(term: Any, rows: Rows, design: PointDesign) -> Any:
    """Restate a curve whose settings are averaged as a sum of one term, and keep any other term."""
    if not (design.averaged and term.kernel.on_line):
        return term
    if design.solver == "state-space" and len(term.smoothnesses) > 1:
        term = replace(term, smoothnesses=MARKOV[2:])
    return lone_curve(term, rows.sample.x)


def _fit_kernel(rows: Rows, prepared: Prepared, design: PointDesign) -> _Solved:
    schema = prepared.schema
    term, inputs = term_of(design, schema, rows.n), len(schema.varied)
    # The rate n^(-2m / (2m + d)), where the Sobolev order is m = nu + d / 2.
    design = design.for_rows(rows.n, 1 - inputs / (2 * term.kernel.nu + 2 * inputs))
    family = family_of(design, schema.outcome, term.covariates)
    fitted = fit_rows(rows, _averaged(term, rows, design), family)
    settings = _kernel_settings(fitted, design, schema)
    settings |= shared_settings(fitted, is_given(term, design))
    return _Solved(schema, fitted, settings, few_values(rows, schema), min(term.smoothnesses))


def _in_units(options: dict[str, Any], factor: float) -> dict[str, Any]:
    """Scale the options that are in units of y by ``factor``.

    This converts between totals, in which the user states the noise, and the fitted rates.
    """
    return {key: options[key] and options[key] * factor for key in _OF_Y}


def _fit_sum(rows: Rows, prepared: Prepared, design: PointDesign) -> _Solved:
    schema, design = prepared.schema, design.for_rows(rows.n)
    usual = schema.window.usual if schema.window and schema.window.divides else 1.0
    design = replace(design, **_in_units({key: getattr(design, key) for key in _OF_Y}, 1 / usual))
    model = sum_of(
        schema, rows.x if isinstance(rows, Block) else rows.sample.x, design.averaged, design.pairs
    )
    fitted = fit_rows(rows, model, family_of(design, schema.outcome, model.covariates))
    state = fitted.state
    assert state is not None
    pairs = (smooth.chosen("pair", *names) for names in found_pairs(state))
    schema = replace(schema, terms=(*schema.terms, *pairs))
    settings = sum_settings.of_kernels(schema, state)
    settings |= shared_settings(fitted, False) | {"penalty": design.penalty}
    settings |= sum_settings.of_groups(schema, state, fitted.posterior.variance, prepared.series)
    if usual != 1:
        settings |= _in_units(settings, usual) | {"dispersion": settings["dispersion"] * usual**2}
    roughest = min([SPLINE_NU, *(each.nu or SPLINE_NU for each in design.terms)])
    return _Solved(
        schema,
        fitted,
        settings,
        sum_settings.few_groups(schema) + sum_settings.unpaired(design),
        roughest,
    )


@serial_blas
def fit_in_full(source: Source, design: PointDesign, count: float | None) -> tuple[Schema, Model]:
    """Fit the declared model, and refit with any steps or random effects its residuals show."""
    schema, model = fit_prepared(prepare(source, design), count)
    notes: list[str] = []
    if stepped := with_stepped_curves(design, schema, model):
        with collected_warnings():
            rival = fit_prepared(prepare(source, stepped), count)
        schema, model = rival if has_step(rival[1]) else (schema, model)
    while design.random and design.averaged:
        if (found := amended(design, diagnosis.of_points(schema, model))) is None:
            break
        design, notes = found[0], notes + found[1]
        with collected_warnings():  # warnings about the files were given on the first reading
            schema, model = fit_prepared(prepare(source, design), count)
    return schema, replace(model, notes=(*notes, *model.notes))


def fit_prepared(prepared: Prepared, count: float | None = None) -> tuple[Schema, Model]:
    """Fit the model as it is declared. ``count`` is the sum of any ``sample_weight``."""
    design = prepared.design
    n, prepared = count or prepared.used, _counted(prepared, design, count)
    schema, rows, notes = prepared.schema, prepared.rows, prepared.notes
    by_loss = (response := response_of(design, schema.outcome)) is None
    if schema.window and response and response.link.name != "identity":
        raise KernwiseError(
            "until averages the predictor, which is the mean of y only under the identity link, "
            f"and this fit has the {response.link.name} link. Give link='identity'."
        )
    if by_loss and design.family == "auto" and not (design.robust or design.by_law):
        notes = notes + suggested_family((rows.sample.y + schema.level).round(9), schema.y)
    found = (_fit_sum if schema.summed else _fit_kernel)(rows, prepared, design)
    schema = found.schema
    terms = linear_terms(schema.covariates, schema.kept, schema.first)
    confounding = confounding_notes(terms, found.fitted.confounded)
    tests = partial(tested_terms, schema, found.fitted.posterior, found.fitted.state)
    notes, serial_input = notes + found.notes + found.fitted.notes, None
    if suspect := found.fitted.suspect:
        name = schema.names[suspect.column if schema.summed else schema.varied[suspect.column]]
        notes.append(suspect.note(name, len(schema.inputs) == 1, bool(design.spread)))
        serial_input = name if suspect.serial else None
    return schema, Model(
        found.fitted.posterior,
        found.fitted.rows,
        {"n": int(n) if n == int(n) else n} | found.settings | schema.outcome.settings,
        (*notes, *confounding),
        prepared.positions,
        prepared.length,
        found.fitted.family,
        about_coefficients=tuple(confounding),
        roughest=found.roughest,
        copies=prepared.copies,
        level=schema.level,
        atoms=found.fitted.family.atoms,
        separated=found.fitted.family.is_separated,
        response=None if design.by_law else found.fitted.family.response,
        law=found.fitted.law,
        serial_input=serial_input,
        tested_terms=tests if schema.summed or is_quick(schema, rows) else None,
    )
