"""The classes that a model file may hold, each under the name that it has there."""

from collections.abc import Callable
from typing import TypeVar

Class = TypeVar("Class", bound=type)

SAVED: dict[str, type] = {}


def saved(name: str) -> Callable[[Class], Class]:
    """Let a dataclass or named tuple be written to a model file, as the fields it is built from.

    The name and the fields' names become part of the file format, so a new field needs a default.
    An object with a method ``for_file`` is written as what that returns, and one with ``from_file``
    is read as what that returns.
    """

    def register(kind: Class) -> Class:
        assert name not in SAVED, name
        SAVED[name] = kind
        return kind

    return register
