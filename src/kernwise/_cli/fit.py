"""``kernwise fit``."""

import os
from contextlib import nullcontext
from typing import Any

import kernwise
from kernwise._cli.arguments import Path, ReadFlags
from kernwise._cli.fit_flags import BagFlags, ModelFlags, PointFlags, library_options
from kernwise._cli.output import print_json, print_sentences, rows_of
from kernwise._cli.term_flags import spread_from, term_from
from kernwise._errors import KernwiseError, UnknownColumn, collected_warnings, warn
from kernwise._io.sources import open_source, rereadable
from kernwise._io.table import Request


def fit(
    file: Path,
    /,
    *,
    y: str,
    x: list[str] | None = None,
    model: ModelFlags | None = None,
    points: PointFlags | None = None,
    bags: BagFlags | None = None,
    reading: ReadFlags | None = None,
    client: str | None = None,
    save: str | None = None,
    report: str | None = None,
    json: bool = False,
) -> None:
    """Fit a table, and say what it shows.

    Examples:

        kernwise fit houses.xlsx --y price --report page.html
        kernwise fit crash.csv --y accel --x times --report crash.html
        kernwise fit pay.xlsx --y wage --x age --linear region --loss welsch --save pay.kw
        kernwise fit rides.csv --y count --smooth 'hour,period=24,by=workday' --smooth temp
        kernwise fit hours.csv --y delay --x temp --x wind --bag day

    Parameters
    ----------
    file
        CSV, TSV, xlsx or Parquet; a quoted glob; or - for standard input.
    y
        The response's column.
    x
        An input column. Repeat the flag for several, or write A,B. Without --x, --smooth,
        --linear or --random, every usable column is an input.
    client
        The address of a Dask scheduler to run on.
    save
        Write a model file, for kernwise ask.
    report
        Write an HTML report.
    json
        Print the settings, coefficients and warnings as JSON.
    """
    bags, points, reading = bags or BagFlags(), points or PointFlags(), reading or ReadFlags()
    data = rereadable(file)
    x = [name for text in x or () for name in _columns(text, data, reading)]
    options = library_options(x, model or ModelFlags(), points, bags)
    if "linear" in options:
        options["linear"] = [n for text in options["linear"] for n in _columns(text, data, reading)]
    options["read"] = reading.options()
    for key in options.keys() & {"spread", "zeros"}:
        options[key] = spread_from(options[key], reading)
    terms: Any = [*x, *(term_from(text, reading) for text in points.smooth or ())]
    if not (terms or options.get("linear") or points.random):
        if bags.bag is not None:
            raise KernwiseError("Bags need the features of their points. Add --x COLUMN.")
        terms = None
    _check_targets([file, bags.labels], [save, report])
    with _connected(client) as connection:
        fitter = kernwise.fit if bags.bag is None else kernwise.fit_bags
        result = fitter(data, y=y, x=terms, **options, client=connection)
        if save is not None:
            result.save(save)
        if report is not None:
            result.report(report)
        _show(result, json)


def _columns(text: str, data: Any, reading: ReadFlags) -> list[str]:
    """Commas part several columns, unless a column has that very name."""
    try:
        if "," in text:
            with collected_warnings():  # which the fit gives
                request = Request((text,), labels=(text,))
                next(open_source(data, request, reading.options()).tables())
    except UnknownColumn:
        return [name.strip() for name in text.split(",")]
    return [text]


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
        terms = result.coefficients() if result._has_coefficients else None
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
    print(summary, end="\n\n")
    print_sentences(result._findings())
