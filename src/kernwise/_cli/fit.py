"""``kernwise fit``."""

import os
from contextlib import nullcontext
from typing import Annotated, Any

from cyclopts import Parameter

import kernwise
from kernwise._cli.arguments import Path, Reading, assignments, number_or_word
from kernwise._cli.output import print_json, print_sentences, rows_of
from kernwise._errors import KernwiseError, collected_warnings, warn

_NUMERIC = ("noise", "loss_scale", "nu", "penalty", "rank", "outer_scale")
_POINTS_ONLY = ("cluster", "kernel", "nu", "length_scale", "warp")
_BAGS_ONLY = ("labels", "point_weights", "inner", "inner_scale", "outer", "outer_scale", "shrink")
_OWN = ("file", "reading", "save", "report", "json")


def fit(
    file: Path,
    /,
    *,
    y: str,
    x: list[str],
    bag: str | None = None,
    linear: list[str] | None = None,
    weights: str | None = None,
    cluster: str | None = None,
    noise: str | None = None,
    loss: str | None = None,
    loss_scale: str | None = None,
    quantile: float | None = None,
    kernel: str | None = None,
    nu: str | None = None,
    length_scale: list[str] | None = None,
    warp: list[str] | None = None,
    penalty: str | None = None,
    tune: str | None = None,
    intercept: Annotated[bool, Parameter(negative="--no-intercept")] = True,
    solver: str | None = None,
    rank: str | None = None,
    missing: str | None = None,
    labels: str | None = None,
    point_weights: str | None = None,
    inner: str | None = None,
    inner_scale: list[str] | None = None,
    outer: str | None = None,
    outer_scale: str | None = None,
    shrink: Annotated[bool | None, Parameter(negative="--no-shrink")] = None,
    client: str | None = None,
    seed: int = 0,
    progress: Annotated[bool | None, Parameter(negative="--no-progress")] = None,
    reading: Reading | None = None,
    save: str | None = None,
    report: str | None = None,
    json: bool = False,
) -> None:
    """Fit a table, and say what it shows.

    Examples:

        kernwise fit crash.csv --y accel --x times --report crash.html
        kernwise fit pay.xlsx --y wage --x age --linear region --loss welsch --save pay.kw
        kernwise fit hours.csv --y delay --x temp --x wind --bag day

    Parameters
    ----------
    file
        CSV, TSV, xlsx or Parquet; a quoted glob; or - for standard input.
    y
        The response's column.
    x
        An input column. Repeat the flag for several.
    bag
        The column that names each row's bag, where y belongs to whole bags.
    linear
        A column that enters linearly. Text becomes level shifts. Repeat for several.
    weights
        A column of precisions.
    cluster
        A column that names groups of dependent rows.
    noise
        auto, constant, varying, ar1, plug-in, or the known standard deviation.
    loss
        squared, huber, welsch, cauchy or fair.
    loss_scale
        The loss's sigma, in units of y.
    quantile
        Fit this conditional quantile, between 0 and 1.
    kernel
        matern or gaussian.
    nu
        Matérn smoothness.
    length_scale
        A number, one for each x with commas between, or COL=NUMBER.
    warp
        log or sqrt, or COL=log. Smooth on that scale.
    penalty
        auto, a number (lambda), pointwise, uniform or l2.
    tune
        auto averages over the settings. reml, loo or gcv chooses one kernel.
    intercept
        Leave a constant unpenalised.
    solver
        auto, dense, state-space, grid or nystrom. For bags: auto, exact or nystrom.
    rank
        The size of an approximate solver's basis.
    missing
        drop or error.
    labels
        For bags: a second file, with one row a bag.
    point_weights
        For bags: a column of weights within a bag.
    inner
        For bags: the kernel on points. gaussian, laplace, matern or linear.
    inner_scale
        For bags: its scale, as for --length-scale.
    outer
        For bags: the kernel on embeddings. linear, gaussian, laplace or cauchy.
    outer_scale
        For bags: its scale.
    shrink
        For bags: pull small ones toward the population. Automatic by default.
    client
        The address of a Dask scheduler to run on.
    seed
        For the simulations behind bands and optima.
    progress
        Show a bar on long work. By default, on a terminal.
    save
        Write a model file, for kernwise ask.
    report
        Write an HTML report.
    json
        Print the settings, coefficients and warnings as JSON.
    """
    options = _options(
        {key: value for key, value in locals().items() if value is not None and key not in _OWN}
    )
    _check_targets([file, labels], [save, report])
    with _connected(options.pop("client", None)) as connection:
        fitter = kernwise.fit if bag is None else kernwise.fit_bags
        result = fitter(file, **options, read=(reading or Reading()).options(), client=connection)
        if save is not None:
            result.save(save)
        if report is not None:
            result.report(report)
        _show(result, json)


def _options(given: dict[str, Any]) -> dict[str, Any]:
    for key in given.keys() & set(_POINTS_ONLY if "bag" in given else _BAGS_ONLY):
        need = (
            "does not apply to bags. Leave it out"
            if "bag" in given
            else "applies to bags. Add --bag COLUMN"
        )
        raise KernwiseError(f"--{key.replace('_', '-')} {need}.")
    options = {
        key: number_or_word(value) if key in _NUMERIC else value for key, value in given.items()
    }
    for key in options.keys() & {"length_scale", "inner_scale", "warp"}:
        texts = options[key]
        if any("=" in text for text in texts):
            named = assignments(f"--{key.replace('_', '-')}", texts, options["x"], None)
            options[key] = {name: number_or_word(text) for name, text in named.items()}
        else:
            values = [number_or_word(part) for text in texts for part in text.split(",")]
            options[key] = values if len(values) > 1 else values[0]
    return options


def _check_targets(inputs: list[str | None], outputs: list[str | None]) -> None:
    """Before a long fit, and so that no output replaces the data."""
    taken = {os.path.realpath(path) for path in inputs if path}
    for path in filter(None, outputs):
        if os.path.realpath(path) in taken:
            raise KernwiseError(
                f"{path!r} is already this command's data or its other output. Choose another name."
            )
        if not os.path.isdir(os.path.dirname(os.path.abspath(path))):
            raise KernwiseError(
                f"Cannot write {path!r}: its folder does not exist. Create it, or choose another."
            )
        taken.add(os.path.realpath(path))


def _connected(address: str | None) -> Any:
    if address is None:
        return nullcontext()
    try:
        from distributed import Client

        return Client(address, set_as_default=False)
    except (ImportError, OSError, ValueError) as error:
        raise KernwiseError(
            f"Cannot use the Dask scheduler at {address!r}: {error}. Install kernwise[dask], and "
            "check the address."
        ) from error


def _show(result: Any, json: bool) -> None:
    with collected_warnings() as said:
        terms = result.coefficients() if result._linear_terms() else None
    for note in said:
        if note not in result._model.notes:
            warn(note)
    if json:
        coefficients = rows_of(terms.to_dict()) if terms else []
        print_json(
            {
                "settings": result.settings,
                "coefficients": coefficients,
                "warnings": list(dict.fromkeys([*result._model.notes, *said])),
            }
        )
        return
    summary = result.summary()
    summary.notes.clear()  # they have gone to standard error
    print(*filter(None, [summary, terms]), sep="\n\n", end="\n\n")
    print_sentences(result._findings())
