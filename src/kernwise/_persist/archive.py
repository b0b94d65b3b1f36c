"""The container of a model file: a zip of one JSON manifest and ``.npy`` arrays, never pickle."""

import hashlib
import json
import math
import os
import zipfile
import zlib
from typing import IO, Any, NamedTuple

import numpy as np

from kernwise._errors import KernwiseError
from kernwise._runtime.files import write_whole
from kernwise._runtime.limits import UNPACKED_BYTES, at_most, require_memory
from kernwise._types import Array
from kernwise._version import __version__

FORMAT, VERSION = "kernwise model", 3
_MANIFEST, _MANIFEST_BYTES, _ENTRIES = "manifest.json", 2**27, 20_000


class Archive(NamedTuple):
    model: dict[str, Any]
    arrays: dict[str, Array]
    version: int = VERSION


def _digest(model: dict[str, Any], arrays: dict[str, Array]) -> str:
    digest = hashlib.sha256(json.dumps(model, sort_keys=True, allow_nan=False).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode())
        digest.update(np.ascontiguousarray(array).reshape(-1).data)
    return digest.hexdigest()


def write_archive(path: str | os.PathLike[str], contents: Archive) -> None:
    model, arrays, version = contents
    size = sum(array.nbytes for array in arrays.values())
    at_most(
        size,
        UNPACKED_BYTES - _MANIFEST_BYTES,
        "bytes in this model",
        "Fit from Parquet files, whose rows are not kept.",
    )
    manifest = {
        "format": FORMAT,
        "version": version,
        "written_by": __version__,
        "sha256": _digest(model, arrays),
        "model": model,
    }

    def write(stream: IO[bytes]) -> None:
        with zipfile.ZipFile(stream, "w") as archive:
            archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest))
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=array.nbytes > 2**30) as entry:
                    np.lib.format.write_array(entry, array, (1, 0), allow_pickle=False)

    write_whole(path, write)


def damaged(path: object, cause: object) -> KernwiseError:
    return KernwiseError(
        f"{str(path)!r} is not a kernwise model file, or is damaged or altered ({cause!s:.200}). "
        "Restore it from a copy, or fit and save again."
    )


def _array(content: bytes) -> Array:
    """Parse a ``.npy`` file, checking its header against the bytes present before using it."""
    import io

    stream = io.BytesIO(content)
    np.lib.format.read_magic(stream)
    shape, fortran, kind = np.lib.format.read_array_header_1_0(stream)
    if kind.kind not in "fi" or math.prod(shape) * kind.itemsize != len(content) - stream.tell():
        raise ValueError("an array does not match its header")
    return (
        np.frombuffer(content, kind, offset=stream.tell())
        .reshape(shape, order="F" if fortran else "C")
        .copy(order="K")
    )


def _contents(archive: zipfile.ZipFile, path: object) -> Archive:
    entries, remedy = (
        archive.infolist(),
        "It is too large to be a model file of kernwise. Fit and save again.",
    )
    size = sum(entry.file_size for entry in entries)
    at_most(len(entries), _ENTRIES, f"parts in {str(path)!r}", remedy)
    at_most(size, UNPACKED_BYTES, f"bytes in {str(path)!r} when unpacked", remedy)
    at_most(
        size,
        2**24 + 50 * sum(entry.compress_size for entry in entries),
        f"bytes packed into {str(path)!r}",
        remedy,
    )
    at_most(
        archive.getinfo(_MANIFEST).file_size,
        _MANIFEST_BYTES,
        f"bytes in the manifest of {str(path)!r}",
        remedy,
    )
    require_memory(size / 4, f"Opening {str(path)!r}", "Open it on a larger machine.")
    manifest = json.loads(archive.read(_MANIFEST))
    if manifest["format"] != FORMAT or manifest["version"] < 1:
        raise ValueError("another format")
    if manifest["version"] > VERSION:
        raise KernwiseError(
            f"{str(path)!r} has format version {manifest['version']}, newer than the {VERSION} "
            "that "
            f"kernwise {__version__} reads. Upgrade kernwise."
        )
    arrays = {
        name.removesuffix(".npy"): _array(archive.read(name))
        for name in archive.namelist()
        if name != _MANIFEST
    }
    if manifest["sha256"] != _digest(manifest["model"], arrays):
        raise ValueError("its checksum differs")
    return Archive(manifest["model"], arrays, manifest["version"])


def read_archive(path: str | os.PathLike[str]) -> Archive:
    from tokenize import TokenError

    faults = (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        LookupError,
        ValueError,
        TypeError,
        RuntimeError,
        SyntaxError,
        TokenError,
        OSError,
        OverflowError,
    )
    try:
        with zipfile.ZipFile(os.path.expanduser(path)) as archive:
            return _contents(archive, path)
    except KernwiseError:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise KernwiseError(
            f"Cannot open {str(path)!r}: {error.strerror}. Check the path."
        ) from error
    except faults as error:
        raise damaged(path, error) from error
