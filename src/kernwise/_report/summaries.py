"""The tables of a summary: what was fitted and how well, its terms, and last its settings."""

from dataclasses import replace
from typing import Any

import numpy as np

from kernwise._checks import left_out
from kernwise._checks.term_tests import is_quick
from kernwise._design.schema import Schema
from kernwise._design.smooth import Smooth
from kernwise._errors import listing
from kernwise._io.rows import Block
from kernwise._present.tables import TextTable, in_words, short
from kernwise._questions.gaps import with_effects
from kernwise._questions.points import PointQuestions
from kernwise._questions.shared import Questions
from kernwise._report import overview

_PATIENCE = 5e10  # multiplications
_NAMED = 5  # inputs that matter


def p_text(p_value: float) -> str:
    return "" if np.isnan(p_value) else "<0.0001" if p_value < 1e-4 else f"{p_value:.2g}"


def terms_table(fit: PointQuestions) -> list[TextTable]:
    """Left out where it would take long, or the model file is too old for it."""
    quick = is_quick(fit._schema, fit._model.observed)
    if fit._model.first_format or not (fit._schema.terms and (quick or fit._schema.summed)):
        return []
    found, header = fit.terms(), ["term", "degrees of freedom", "p: no effect", "p: straight"]
    keys = ["p_value", "p_value_bend"]
    if not np.isnan(found["p_value_by"]).all():
        header, keys = [*header, "p: one shape"], [*keys, "p_value_by"]
    rows = [
        [name, f"{found['effective_dimension'][k]:.1f}", *(p_text(found[key][k]) for key in keys)]
        for k, name in enumerate(found["term"])
    ]
    if fit._schema.left_out is None:
        return [TextTable("Smooth terms", header, rows)]
    for row, term in zip(rows, fit._schema.terms, strict=True):
        row.insert(1, _became(fit._schema, term))
    return [TextTable("Terms", [header[0], "fitted as", *header[1:]], rows)]


def _became(schema: Schema, term: Smooth) -> str:
    if term.kind == "levels":
        return f"{len(schema.levels[term.name]):,} levels"
    return {"smooth": "curve", "line": "line", "pair": "interaction"}[term.kind]


def about_columns(schema: Schema) -> list[str]:
    """Those that were left out, and those whose missing cells were kept."""
    reasons = schema.left_out or {}
    said = [
        f"Left out as {why}: {listing((name for name in reasons if reasons[name] == why), 200)}."
        for why in dict.fromkeys(reasons.values())
    ]
    if kept := with_effects(schema):
        said.append(f"Being missing has an effect of its own in {listing(kept, 200)}.")
    return said


def random_table(fit: PointQuestions) -> list[TextTable]:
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
    notes = [
        f"The effect of {listing(slopes)} may differ by {name}, and the intervals allow for that."
        for name, slopes in settings.get("random_slopes_found", {}).items()
    ]
    table = TextTable("Random effects", header[:width], [row[:width] for row in rows], notes)
    return [table] if rows else []


def _population(fit: PointQuestions) -> list[TextTable]:
    """How rows count in averages, where a column might be thought to decide that."""
    schema, said = fit._schema, []
    if schema.population:
        said.append(
            f"Averages over the data count each row by its {' times '.join(schema.population)}."
        )
    if schema.weights and schema.weights not in schema.population:
        said.append(
            f"The weights in {schema.weights} are precisions, and leave averages as they are."
        )
    return [TextTable(" ".join(said), [], [])] if said else []


def coefficients_table(fit: Questions) -> list[TextTable]:
    """The terms' table has a row for each chosen column, where their levels would take hundreds."""
    if not fit._has_coefficients or (getattr(fit._schema, "sparse", False) and not fit._covariates):
        return []
    found = fit.coefficients()
    table = found._table(whole=True)
    rows = [[*row, p_text(p)] for row, p in zip(table.rows, found.p_value, strict=True)]
    return [replace(table, header=[*table.header, "p_value"], rows=rows)]


def details(fit: PointQuestions) -> list[TextTable]:
    columns = [TextTable(sentence, [], []) for sentence in about_columns(fit._schema)]
    return [
        *terms_table(fit),
        *columns,
        *coefficients_table(fit),
        *random_table(fit),
        *_population(fit),
    ]


def _data(settings: dict[str, Any]) -> str:
    said = f"{settings['n']:,} rows"
    if "points" in settings:
        said = f"{settings['n']:,} bags, of {settings['points']:,} points in all"
    if "shared_noise_probability" in settings:
        said += f", at {settings['clusters']:,} distinct x, which are taken as clusters"
    elif "clusters" in settings:
        said += f", in {settings['clusters']:,} clusters"
    return said + (f", with {settings['events']:,} events" if "events" in settings else "")


def _by_loss(settings: dict[str, Any]) -> bool:
    return settings["family"] == "gaussian" and settings["link"] == "identity" and settings["loss"]


def _model(settings: dict[str, Any]) -> str:
    if "quantile" in settings:
        return f"the {settings['quantile']:g} quantile"
    if not _by_loss(settings):
        return f"{settings['family']}, with the {settings['link']} link"
    loss, size = settings["loss"], short(float(f"{settings['noise_sd']:.3g}"))
    noise = f"noise of standard deviation {size}" if settings["noise_sd"] else "no noise"
    noise += {"varying": " on average", "ar1": ", correlated in time"}.get(settings["noise"], "")
    return f"{'least squares' if loss == 'squared' else f'robust ({loss})'}, with {noise}"


def opening(fit: Questions) -> list[list[str]]:
    return [["Data", _data(fit._model.settings)], ["Model", _model(fit._model.settings)]]


def worth(fit: PointQuestions) -> list[list[str]]:
    """How well it predicts, and from what. The error is left out where it would take long."""
    rows = []
    quick = isinstance(fit._model.observed, Block) and left_out.cost(fit._model) < _PATIENCE
    if quick and (loss := overview.held_out_loss(fit)):
        unit = ", leaving out whole clusters" * ("clusters" in fit.settings)
        rows.append(
            ["Held-out error", "{2}, against {3} without inputs ({1}{0})".format(unit, *loss)]
        )
    if (found := overview.relevance_of(fit)) is not None:
        clear = overview.clear_inputs(found)
        more = [f"{len(clear) - _NAMED} more"] if len(clear) > _NAMED + 1 else clear[_NAMED:]
        rows.append(
            ["What matters", in_words(clear[:_NAMED] + more) or "no input has a clear effect"]
        )
    return rows


def _setting(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_setting, value[:12])) + (", ..." if len(value) > 12 else "")
    return short(value)


def settings_table(fit: Questions) -> TextTable:
    """Without those that the opening gives, or that mean nothing under this family."""
    settings = fit._model.settings
    said = {"n", "family", "link", "dispersion" if _by_loss(settings) else "loss"}
    rows = [
        [key, _setting(value)]
        for key, value in settings.items()
        if key not in said and not isinstance(value, dict | None)
    ]
    return TextTable("How it was fitted", [], rows)
