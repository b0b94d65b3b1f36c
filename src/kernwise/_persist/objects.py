"""Format 3: objects of the classes marked ``saved``, as JSON and arrays.

An object is its class's name and its fields. It stands once in a list, after all that it refers to.
No other class can be built from a file, and no code is read from one.
"""

import dataclasses
import math
from typing import Any

import numpy as np

from kernwise._persist.archive import Archive
from kernwise._saving import SAVED
from kernwise._types import Array


def _fields(value: Any) -> dict[str, Any]:
    if isinstance(value, tuple):
        return value._asdict()  # type: ignore[attr-defined]
    return {own.name: getattr(value, own.name) for own in dataclasses.fields(value) if own.init}


class _Writer:
    def __init__(self) -> None:
        self.objects: list[dict[str, Any]] = []
        self.arrays: dict[str, Array] = {}
        self._names = {kind: name for name, kind in SAVED.items()}
        # Keyed by id. Each entry holds its object too, so that the id cannot be reused.
        self._written: dict[int, tuple[Any, Any]] = {}

    def _once(self, value: Any) -> dict[str, Any]:
        if isinstance(value, np.ndarray):
            self.arrays[name := str(len(self.arrays))] = value
            return {"array": name}
        own = value.for_file() if hasattr(value, "for_file") else value
        fields = {key: self(field) for key, field in _fields(own).items()}
        self.objects.append({"class": self._names[type(own)], "fields": fields})
        return {"object": len(self.objects) - 1}

    def __call__(self, value: Any) -> Any:
        value = value.item() if isinstance(value, np.generic) else value
        if isinstance(value, float) and not math.isfinite(value):
            return {"number": str(value)}
        if value is None or isinstance(value, int | float | str):
            return value
        if type(value) is tuple:
            return [*map(self, value)]
        if type(value) is list:
            return {"list": [*map(self, value)]}
        if isinstance(value, dict):
            return {"dict": [[key, self(item)] for key, item in value.items()]}
        if id(value) not in self._written:
            self._written[id(value)] = value, self._once(value)
        return self._written[id(value)][1]


def archive_of(contents: dict[str, Any]) -> Archive:
    write = _Writer()
    top = {key: write(value) for key, value in contents.items()}
    return Archive({"objects": write.objects, "contents": top}, write.arrays)


def contents_of(archive: Archive) -> dict[str, Any]:
    built: list[Any] = []

    def read(saved: Any) -> Any:
        if isinstance(saved, list):
            return tuple(map(read, saved))
        if not isinstance(saved, dict):
            return saved
        ((kind, content),) = saved.items()
        match kind:
            case "object":
                return built[content]
            case "array":
                return archive.arrays[content]
            case "list":
                return [*map(read, content)]
            case "dict":
                return {key: read(item) for key, item in content}
        return float(saved["number"])

    for saved in archive.model["objects"]:
        own = SAVED[saved["class"]](**{key: read(field) for key, field in saved["fields"].items()})
        built.append(own.from_file() if hasattr(own, "from_file") else own)
    return {key: read(value) for key, value in archive.model["contents"].items()}
