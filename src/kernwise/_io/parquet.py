"""Parquet files, as parts of whole row groups."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from kernwise._errors import KernwiseError
from kernwise._io.cells import CellReader, as_category, by_options
from kernwise._io.file import File, Part
from kernwise._io.frames import as_text, column, declared_order, dictionary_order
from kernwise._io.read_options import ReadOptions
from kernwise._io.spellings import MISSING
from kernwise._io.table import Request, Table, folded

_ROWS = 250_000
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


@contextmanager
def _opened(file: File) -> Iterator[Any]:
    import pyarrow.parquet

    try:
        with file.open() as stream:
            yield pyarrow.parquet.ParquetFile(
                stream, buffer_size=2**20, pre_buffer=False, coerce_int96_timestamp_unit="us"
            )
    except (pyarrow.ArrowException, OSError, UnicodeError) as error:
        raise KernwiseError(
            f"Cannot read {file.name!r} as Parquet: {error}. Check that the file is whole."
        ) from error


def files_in(folder: str) -> list[str]:
    """Return a folder's Parquet files: those at its top or, if there are none, in its partitions.

    A writer's temporary and metadata files are skipped.
    """
    import pyarrow.dataset

    found = pyarrow.dataset.dataset(folder, pyarrow.schema([]), "parquet").files
    paths = sorted(
        Path(os.path.relpath(name, folder)) for name in found if name.endswith(".parquet")
    )
    kept = [p for p in paths if len(p.parts) == 1] or [p for p in paths if "=" in p.parts[0]]
    if not kept:
        raise KernwiseError(
            f"There is no file *.parquet in the folder {folder!r}, or in partitions such as "
            "site=a. Name the file, or give a pattern such as 'folder/*.csv'."
        )
    return [os.path.join(folder, path) for path in kept]


def parts(file: File, request: Request, options: ReadOptions) -> list[Part]:
    """Split a file into parts of whole row groups.

    A folder named like ``dose=10`` adds a column, unless the file has one of that name.
    """
    with _opened(file) as parquet:
        stored, about = parquet.schema_arrow.names, parquet.metadata
        sizes = [about.row_group(k).num_rows for k in range(about.num_row_groups)]
    names, found = options.renamed(stored), re.findall(r"([^/\\=]+)=([^/\\]*)(?=[/\\])", file.name)
    folders = {unquote(k): unquote(v) for k, v in found if folded(k) not in map(folded, names)}
    sources = [*stored, *([value.replace(_NO_VALUE, "")] for value in folders.values())]
    wanted = {n: sources[k] for n, k in request.match([*names, *folders], repr(file.name)).items()}
    runs: list[list[int]] = [[]]
    for k in range(len(sizes)):
        runs += [[]] if sum(sizes[j] for j in runs[-1]) >= _ROWS else []
        runs[-1].append(k)
    return [partial(_tables, file, wanted, run, request, options) for run in runs]


def _tables(
    file: File, wanted: dict[str, Any], groups: list[int], request: Request, options: ReadOptions
) -> Iterator[Table]:
    """Yield the tables of some row groups.

    Each value of ``wanted`` is a stored column's name, or a list of one cell for every row.
    """
    with _opened(file) as parquet:
        notes = (parquet.schema_arrow.pandas_metadata or {}).get("columns", ())
        meant = {note["field_name"]: (note["pandas_type"], note["numpy_type"]) for note in notes}
        stored = [own for own in wanted.values() if isinstance(own, str)]
        batches = parquet.iter_batches(_ROWS, groups, stored, use_threads=False)
        filled = any(parquet.metadata.row_group(k).num_rows for k in groups)
        for batch in batches if filled else [parquet.schema_arrow.empty_table()]:
            found, orders = {}, {}
            for name, own in wanted.items():
                if isinstance(own, str):
                    kind, stored_as = meant.get(own, ("", ""))
                    found[name] = _column(name, batch[own], kind, stored_as)
                    unranked = dictionary_order(batch[own]) if kind == "categorical" else ()
                    orders[name] = declared_order(batch[own]) or unranked
                    continue
                read = CellReader.asked(request, name, ".")
                # A partition has its own name for "missing", so one named NA is that text.
                word = own[0].isalpha() and (read.may_be_text or read.may_be_words)
                values, zone = (
                    as_category(own, [*filter(None, own)])
                    if name in request.labels or (word and own[0].lower() in MISSING)
                    else read(own, lambda _: repr(file.name))
                )
                found[name] = values.repeat(len(batch)), zone
            yield by_options(replace(Table.of(found), orders=orders), request, options)


def _column(name: str, values: Any, kind: str, stored_as: str) -> Any:
    """Convert an Arrow column, restoring pandas periods and numbered categories.

    Parquet stores both as integers, and the pandas metadata says which they are.
    """
    import pyarrow

    if str(stored_as).startswith("period["):
        try:
            import pandas
        except ImportError as error:
            raise KernwiseError(
                f"Column {name!r} holds periods. Install pandas to read them."
            ) from error
        ordinals = pyarrow.chunked_array([values]).combine_chunks()
        ordinals = getattr(ordinals, "storage", ordinals).fill_null(-(2**63)).to_numpy()
        return column(name, pandas.arrays.PeriodArray(ordinals, dtype=stored_as).tolist())
    plain = pyarrow.types.is_integer(values.type) or pyarrow.types.is_floating(values.type)
    plain = plain and not values.null_count  # which would turn long integers into floats
    own = values.to_numpy(zero_copy_only=False) if plain else pyarrow.chunked_array([values])
    found = column(name, own)
    return (as_text(found[0]), None) if kind == "categorical" else found
