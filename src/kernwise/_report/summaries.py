"""The tables of a summary: the terms, the random effects, and the variation explained."""

from typing import Any

import numpy as np

from kernwise._checks.term_tests import is_quick
from kernwise._design.schema import Schema
from kernwise._design.smooth import Smooth
from kernwise._errors import listing
from kernwise._present.tables import TextTable, short
from kernwise._questions.gaps import with_effects
from kernwise._questions.points import PointQuestions
from kernwise._questions.shared import Questions


def p_text(p_value: float) -> str:
    return "" if np.isnan(p_value) else "<0.0001" if p_value < 1e-4 else f"{p_value:.2g}"


def terms_table(fit: PointQuestions) -> list[TextTable]:
    """Left out where it would take long, or the model file is too old for it."""
    quick = is_quick(fit._schema, fit._model.observed)
    if fit._model.first_format or not (fit._schema.terms and (quick or fit._schema.summed)):
        return []
    found, header = fit.terms(), ["term", "dimension", "p: no effect", "p: straight"]
    keys = ["p_value", "p_value_bend"]
    if not np.isnan(found["p_value_by"]).all():
        header, keys = [*header, "p: one shape"], [*keys, "p_value_by"]
    rows = [
        [name, f"{found['effective_dimension'][k]:.1f}", *(p_text(found[key][k]) for key in keys)]
        for k, name in enumerate(found["term"])
    ]
    if fit._schema.left_out is None:
        return [TextTable("smooth terms", header, rows)]
    for row, term in zip(rows, fit._schema.terms, strict=True):
        row.insert(1, _became(fit._schema, term))
    return [TextTable("terms", [header[0], "fitted as", *header[1:]], rows)]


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
    table = TextTable("random effects", header[:width], [row[:width] for row in rows], notes)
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


def around(fit: PointQuestions, coefficients: list[TextTable]) -> list[TextTable]:
    share = fit._model.explained
    what = "deviance" if fit._model.response else "variation"
    explained = [] if share is None else [TextTable(f"{what} explained: {share:.1%}", [], [])]
    columns = [TextTable(sentence, [], []) for sentence in about_columns(fit._schema)]
    # The terms' table has a row for each chosen column, where their levels would take hundreds.
    coefficients = coefficients if fit._schema.covariates or not fit._schema.sparse else []
    return [
        *terms_table(fit),
        *columns,
        *coefficients,
        *random_table(fit),
        *explained,
        *_population(fit),
    ]


def _setting(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_setting, value[:12])) + (", ..." if len(value) > 12 else "")
    return short(value)


def settings_table(fit: Questions) -> TextTable:
    settings = fit._model.settings.items()
    shown = {key: value for key, value in settings if not isinstance(value, dict | None)}
    return TextTable(fit._title(), [], [[key, _setting(value)] for key, value in shown.items()])
