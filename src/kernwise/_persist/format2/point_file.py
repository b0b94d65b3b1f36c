"""A fit to points, in a model file."""

from dataclasses import replace
from typing import Any

from kernwise._design.groups import Grouping
from kernwise._design.schema import Schema
from kernwise._design.smooth import Smooth, terms_of
from kernwise._persist.format2.parts import Arrays, axis_from, covariates_from, outcome_from


def _with_tuples(saved: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in saved.items()}


def schema_from(saved: dict[str, Any], arrays: Arrays) -> Schema:
    """Rebuild the schema. Format 1 stores no terms, and has one term of all the inputs."""
    axes = tuple(map(axis_from, saved["axes"]))
    terms = tuple(Smooth(**_with_tuples(term)) for term in saved.get("terms", ()))
    terms = tuple(replace(term, nu=term.nu and float(term.nu)) for term in terms)
    return Schema(
        saved["y"],
        saved["level"],
        axes,
        covariates_from(saved["covariates"]),
        saved["weights"],
        saved["mean_weight"],
        saved["cluster"],
        tuple(saved["kept"]),
        arrays["columns.blind"],
        terms or terms_of([axis.name for axis in axes], False),
        tuple(Grouping(**_with_tuples(group)) for group in saved.get("groups", ())),
        saved.get("summed", False),
        outcome_from(saved.get("outcome")),
    )
