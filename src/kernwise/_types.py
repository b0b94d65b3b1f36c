"""Type names shared by every layer."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

# What a kernel takes: an (n, d) array, or embedded bags. Either has a length and can be indexed.
Points: TypeAlias = Any

# How many times to differentiate along each input. Empty means not at all.
Order: TypeAlias = tuple[int, ...]
