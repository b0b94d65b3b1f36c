"""Frames, dicts and plain values, as a ``Table``."""

import datetime
import numbers
import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from kernwise._errors import KernwiseError
from kernwise._io.table import Ranked, Request, Table
from kernwise._types import Array

Column = tuple[Array, str | None]  # values, and the name of their time zone
# Floats cannot tell larger integers apart, so such columns with missing cells are kept as text.
_EXACT = 2**53
# Unicode spaces become plain spaces, and zero-width characters are removed.
_SPACES = dict.fromkeys([0xA0, *range(0x2000, 0x200B), 0x202F, 0x3000], " ")
_SPACES |= dict.fromkeys([0, 0x200B, 0x2060, 0xFEFF], "")


def label(value: Any) -> str:
    """The text of a category, the same for 3, 3.0 and "3 ", and for True and "TRUE"."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    text = str(value).translate(_SPACES).strip()
    return text.title() if text.lower() in ("true", "false") else text


def _is_missing(value: Any) -> bool:
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def as_text(values: Array) -> Array:
    if values.dtype.kind == "O":
        cells = values.tolist()
        known = {cell: None if _is_missing(cell) else label(cell) for cell in dict.fromkeys(cells)}
        return np.fromiter(map(known.__getitem__, cells), object, len(cells))
    distinct, codes = np.unique(values, return_inverse=True)
    if values.dtype.kind == "M":
        return np.array(
            [
                None if v is None else str(v).removesuffix(" 00:00:00")
                for v in distinct.astype("M8[us]").tolist()
            ],
            dtype=object,
        )[codes]
    return as_text(distinct.astype(object))[codes]


def zone_name(zone: object) -> str:
    """A name that ``zone_named`` knows for this zone, or else UTC."""
    text = str(getattr(zone, "key", zone))
    if offset := re.fullmatch(r"(?:UTC)?([+-])(\d\d):00", text):  # these names reverse the sign
        text = f"Etc/GMT{'-' if offset[1] == '+' else '+'}{int(offset[2])}"
    elif offset := re.fullmatch(r"(?:UTC)?([+-]\d\d:\d\d)", text):
        return offset[1]
    text = re.sub(r".*zoneinfo/|^dateutil/|'\)$", "", text)
    try:
        return ZoneInfo(text).key
    except (KeyError, ValueError, OSError):
        return "UTC"


def zone_named(name: str) -> Any:
    return datetime.datetime.strptime(name, "%z").tzinfo if name[0] in "+-" else ZoneInfo(name)


def from_moments(name: str, values: list[Any]) -> Column:
    """Convert dates, with None where missing, to datetime64 and the name of their time zone."""
    zones = {str(getattr(value, "tzinfo", None)) for value in values if value is not None}
    if zones <= {"None"}:
        return np.array(values, dtype="M8[us]"), None
    if "None" in zones:
        raise KernwiseError(
            f"Column {name!r} mixes times with and without a time zone. Give all of them one."
        )
    naive = [value and value.astimezone(datetime.UTC).replace(tzinfo=None) for value in values]
    return np.array(naive, dtype="M8[us]"), zone_name(zones.pop()) if len(zones) == 1 else "UTC"


def _since_midnight(value: Any) -> Any:
    if isinstance(value, datetime.time):
        return datetime.datetime.combine(datetime.date.min, value, None) - datetime.datetime.min
    return value


def _from_objects(name: str, values: Array) -> Column:
    kinds = set(map(type, values.tolist()))
    if any(issubclass(kind, list | tuple | dict | set | np.ndarray) for kind in kinds):
        raise KernwiseError(
            f"Column {name!r} holds lists or other containers. Put one value in each row."
        )
    if any(issubclass(kind, str) for kind in kinds):
        return as_text(values), None
    cells = [None if _is_missing(value) else value for value in values.tolist()]
    cells = [getattr(cell, "start_time", cell) for cell in cells]  # a period counts as its start
    kinds = set(map(type, cells)) - {type(None)}

    def all_are(kind: Any) -> bool:
        return all(issubclass(found, kind) for found in kinds)

    if kinds and all_are(datetime.timedelta | datetime.time | np.timedelta64):
        return np.array([_since_midnight(cell) for cell in cells], dtype="m8[us]"), None
    if kinds and all_are(datetime.date | np.datetime64):
        return from_moments(name, cells)
    long = all_are(numbers.Integral) and any(abs(cell or 0) > _EXACT for cell in cells)
    if not kinds or (all_are(numbers.Real | Decimal) and not all_are(bool) and not long):
        return np.array([np.nan if cell is None else float(cell) for cell in cells]), None
    return as_text(values), None


def _from_series(name: str, series: Any) -> Column:
    import narwhals as nw

    kind = series.dtype
    if kind.is_numeric() and not kind.is_decimal():
        exact = kind.is_integer() and not series.null_count()
        if (
            kind.is_integer()
            and not exact
            and series.null_count() < len(series)
            and max(int(series.max()), -int(series.min())) > _EXACT
        ):
            return as_text(np.fromiter(series.to_list(), object, len(series))), None
        return (series if exact else series.cast(nw.Float64)).to_numpy(), None
    if kind == nw.Datetime:
        zone = kind.time_zone
        naive = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None) if zone else series
        return naive.to_numpy().astype("M8[us]"), zone and zone_name(zone)
    worded = kind == nw.String and series.implementation.is_pandas()  # whose own lists are slow
    values = series.to_native().to_numpy(object) if worded else series.to_list()
    values = np.asarray(values) if worded else np.fromiter(values, object, len(series))
    return (
        (as_text(values), None)
        if kind in (nw.Categorical, nw.Enum)
        else _from_objects(name, values)
    )


def column(name: str, values: Any) -> Column:
    """One column from a series, an array, a list or a single value."""
    if not isinstance(values, np.ndarray | list | tuple | range | str | numbers.Number):
        import narwhals as nw

        native = values.to_series() if hasattr(values, "to_series") else values  # a pandas index
        series = nw.from_native(native, series_only=True, pass_through=True)
        if isinstance(series, nw.Series):
            return _from_series(name, series)
    if isinstance(values, np.ma.MaskedArray):
        values = values.tolist()
    try:
        array = np.atleast_1d(np.asarray(values))
    except ValueError:
        array = np.empty((2, 2))
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1 or array.dtype.kind in "cV":
        raise KernwiseError(
            f"Column {name!r} is not a flat list of real values. Put one value in each row."
        )
    if array.dtype.kind in "US":  # taken from the original, where a NaN is not yet the text "nan"
        return as_text(
            np.asarray(
                values if array.dtype.kind == "U" else array.astype(str), dtype=object
            ).ravel()
        ), None
    if array.dtype.kind == "b":
        return as_text(array), None
    return _from_objects(name, array) if array.dtype.kind == "O" else (array, None)


def declared_order(values: Any) -> tuple[str, ...]:
    """The levels of a pandas categorical, a Polars enum or an ordered Arrow dictionary.

    Other dictionaries list their levels as they happened to be met, so they declare no order,
    unless their table notes that they once were categoricals.
    """
    native = values.to_native() if hasattr(values, "to_native") else values
    if getattr(getattr(native, "type", None), "ordered", False):
        return Ranked(dictionary_order(native))
    kind = getattr(native, "dtype", None)
    levels = map(label, getattr(getattr(kind, "categories", None), "to_list", tuple)())
    return Ranked(levels) if getattr(kind, "ordered", True) else tuple(levels)


def dictionary_order(values: Any) -> tuple[str, ...]:
    """The levels of an Arrow array, if it is a dictionary."""
    chunks = [own for own in getattr(values, "chunks", [values]) if hasattr(own, "dictionary")]
    return tuple(dict.fromkeys(label(v) for own in chunks for v in own.dictionary.to_pylist()))


def is_table(data: Any) -> bool:
    if isinstance(data, np.ndarray):
        return data.dtype.names is not None
    marks = ("collect_schema", "columns", "column_names")
    return isinstance(data, Mapping) or any(hasattr(data, mark) for mark in marks)


def names_in(data: Any) -> list[str]:
    """Return a table's column names, or an empty list for anything else."""
    if isinstance(data, np.ndarray):
        return list(data.dtype.names or ())
    if hasattr(type(data), "collect_schema"):  # Polars, whose lazy frames warn at ``columns``
        return list(data.collect_schema().names())
    names = getattr(data, "column_names", getattr(data, "columns", ()))
    return [str(name) for name in (data if isinstance(data, Mapping) else names)]


def frame_table(
    data: Any,
    request: Request,
    broadcast: bool = False,
    renamed: Callable[[list[Any]], list[Any]] = list,
) -> Table:
    """Read the requested columns. With ``broadcast``, single values stand for every row."""
    if isinstance(data, Table):
        stored = list(data.columns)
        picked = {name: stored[k] for name, k in request.match(stored).items()}
        zones = {name: data.zones[own] for name, own in picked.items() if own in data.zones}
        orders = {name: data.orders[own] for name, own in picked.items() if own in data.orders}
        columns = {name: data.columns[own] for name, own in picked.items()}
        return Table(columns, zones, names=data.names, orders=orders)
    if isinstance(data, np.ndarray) and data.dtype.names:
        data = {name: data[name] for name in data.dtype.names}
    if not isinstance(data, Mapping):
        import narwhals as nw

        try:
            frame = nw.from_native(data)
        except (TypeError, ValueError) as error:
            raise KernwiseError(
                f"Cannot read a {type(data).__name__} as a table ({error}). Give a pandas, Polars "
                "or "
                "Arrow table with distinct column names, a dict of columns, or the path of a file."
            ) from error
        names = frame.collect_schema().names() if isinstance(frame, nw.LazyFrame) else frame.columns
        if isinstance(frame, nw.LazyFrame):  # so that no other column is computed
            frame = frame.select(names[k] for k in request.match(renamed(names)).values()).collect()
        get = frame.get_column
    else:
        names, get = list(data), data.__getitem__
    given = {name: get(names[k]) for name, k in request.match(renamed(names)).items()}
    found = {name: column(name, values) for name, values in given.items()}
    lengths = {name: len(values) for name, (values, _) in found.items()}
    if len(set(lengths.values()) - ({1} if broadcast else set())) > 1:
        raise KernwiseError(
            f"The columns differ in length: {lengths}. Give each the same number of rows."
        )
    rows = max(lengths.values()) if min(lengths.values(), default=0) else 0
    columns = {
        name: values if len(values) == rows else values.repeat(rows)
        for name, (values, _) in found.items()
    }
    zones = {name: zone for name, (_, zone) in found.items() if zone}
    notes = (hasattr(type(data), "column_names") and data.schema.pandas_metadata) or {}
    once = {n["field_name"] for n in notes.get("columns", ()) if n["pandas_type"] == "categorical"}
    orders = {
        name: declared_order(values)
        or (dictionary_order(values.to_native()) if once and values.name in once else ())
        for name, values in given.items()
    }
    orders = {name: order for name, order in orders.items() if order}
    return Table(columns, zones, orders=orders)
