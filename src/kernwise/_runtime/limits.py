"""Stated limits, and the memory that a fit may plan on."""

import math
import os
import sys
from functools import cache
from pathlib import Path

from kernwise._errors import KernwiseError

INPUTS = 2_000  # x columns, after categories of a bag's points are expanded
LINEAR_COLUMNS = 2_000  # after categories are expanded
LEVELS = 1_000  # levels of one category, unless its groups are random
TERMS = 200  # smooth terms of one model
PAIRS = 20  # interactions that one model may gain
PAIRED_LEVELS = 40  # levels of a column that may be in an interaction
SEARCHED_LEVELS = 1_000  # combinations of levels in a search
SUGGESTED = 200  # runs suggested at once
CLASSES = 30  # levels of a y
MARGINALS = 250  # Up to this many features, each gets terms for its own distribution in a bag.
DERIVATIVE_ORDER = 4
NU = 1_000
JOINT_ANSWERS = 5_000  # rows of a joint covariance, band or test
GRID_POINTS = 10_000_000
RANK = 20_000
DENSE_ROWS = 5_000  # Up to this many rows, the dense solver is chosen automatically.
UNPACKED_BYTES = 4 * 2**30  # bytes of an unpacked model file
UNPACKED_TABLE = 2**30  # bytes of a workbook or a compressed table


def at_most(count: int, limit: int, what: str, remedy: str) -> None:
    """Refuse a size past a limit."""
    if count > limit:
        raise KernwiseError(f"There are {count:,} {what}, and the limit is {limit:,}. {remedy}")


def _container(name: str) -> list[int]:
    """Return the numbers in one cgroup limit file, or none if it is absent or unlimited."""
    path = Path("/sys/fs/cgroup", name)
    words = path.read_text().split() if os.access(path, os.R_OK) else []
    return list(map(int, words)) if all(map(str.isdigit, words)) else []


@cache
def processor_quota() -> int:
    """How many processors' time the container may use, or else how many the machine has."""
    share = _container("cpu.max") or _container("cpu/cpu.cfs_quota_us") + _container(
        "cpu/cpu.cfs_period_us"
    )
    return math.ceil(share[0] / share[1]) if len(share) == 2 else os.cpu_count() or 1


def memory_budget() -> int:
    """Return half the least of the machine's memory, the container's cap and the address space.

    It is in bytes, and is always 4 GiB on Windows.
    """
    if sys.platform == "win32":
        return 4 * 2**30
    import resource

    caps = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    caps.append(resource.getrlimit(resource.RLIMIT_AS)[0])
    caps += _container("memory.max") + _container("memory/memory.limit_in_bytes")
    return min(cap for cap in caps if cap > 0) // 2


def fits_in_memory(numbers: float) -> bool:
    """Whether this many doubles can be held."""
    return numbers < 1e7 or 8 * numbers <= memory_budget()


def require_memory(numbers: float, what: str, remedy: str) -> None:
    """Refuse work that would hold more doubles than the budget allows."""
    if not fits_in_memory(numbers):
        raise KernwiseError(
            f"{what} would need about {8 * numbers / 1e9:,.1f} GB of memory, "
            f"and {memory_budget() / 1e9:,.1f} GB can be spared. {remedy}"
        )
