"""Rows that stay in their files or on their workers, and are read again for each pass."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np

from kernwise._errors import KernwiseError
from kernwise._io.rows import SAMPLE, Block, Sums, sample_positions
from kernwise._io.sources import Source
from kernwise._io.table import Table
from kernwise._saving import saved
from kernwise._types import Array

Step = Callable[[Block], Block]
Encode = Callable[[Table], Block | None]  # None where no row is usable


def added(left: Sums, right: Sums) -> Sums:
    return (
        tuple(a + b for a, b in zip(left, right, strict=True)) if left and right else left or right
    )


def _blocks(encode: Encode, steps: tuple[Step, ...], tables: Iterator[Table]) -> Iterator[Block]:
    for block in map(encode, tables):
        if block is not None:
            yield reduce(lambda changed, step: step(changed), steps, block)


def _total(
    encode: Encode,
    steps: tuple[Step, ...],
    function: Callable[[Block], Sums],
    _: int,
    tables: Iterator[Table],
) -> Sums:
    return reduce(
        added,
        ((np.array(len(block)), *function(block)) for block in _blocks(encode, steps, tables)),
        (),
    )


def _picked(encode: Encode, starts: Array, position: int, tables: Iterator[Table]) -> list[Block]:
    count, start, parts = int(starts[-1]), int(starts[position]), []
    wanted = sample_positions(count) if count > SAMPLE else np.arange(count)
    for block in _blocks(encode, (), tables):
        first, last = np.searchsorted(wanted, [start, start + len(block)])
        parts.append(block.take(wanted[first:last] - start))
        start += len(block)
    return parts


def _stacked(blocks: list[Block]) -> Block:
    def join(name: str, axis: int = 0) -> Array:
        return np.concatenate([getattr(block, name) for block in blocks], axis)

    first = blocks[0]
    optional: dict[str, Any] = {name: join(name) for name in first.optional}
    return Block(join("x"), join("terms", 1), join("y"), clusters=first.clusters, **optional)


@saved("sample of rows")
@dataclass(frozen=True, eq=False)
class Streamed:
    source: Source | None  # None in a fit that was loaded from a model file
    encode: Encode | None
    n: float
    drawn: Block  # the sample, before any step
    steps: tuple[Step, ...] = ()

    @staticmethod
    def of(source: Source, encode: Encode, counts: list[int]) -> "Streamed":
        """Draw the sample in one pass. ``counts`` are the numbers of usable rows in each part."""
        parts = source.map(partial(_picked, encode, np.cumsum([0, *counts])), "Sampling")
        return Streamed(
            source, encode, sum(counts), _stacked([block for part in parts for block in part])
        )

    @cached_property
    def sample(self) -> Block:
        return reduce(lambda block, step: step(block), self.steps, self.drawn)

    def for_file(self) -> "Streamed":
        return Streamed(None, None, self.n, self.sample)

    def reachable(self) -> Source:
        if self.source is None:
            raise KernwiseError(
                "This needs every training row, and the model file of a streamed fit holds only "
                "a sample. Fit the data again."
            )
        return self.source

    def total(self, function: Callable[[Block], Sums]) -> Sums:
        source = self.reachable()
        assert self.encode is not None
        work = partial(_total, self.encode, self.steps, function)
        count, *sums = source.total(work, added, "Summing rows")
        self.require_unchanged(int(count))
        return tuple(sums)

    def require_unchanged(self, count: int) -> None:
        if count != self.n:
            raise KernwiseError(
                f"The data had {self.n:,} usable rows and now have {count:,}. Keep the files "
                "unchanged while a fit uses them."
            )

    def mapped(self, function: Step) -> "Streamed":
        return replace(self, steps=(*self.steps, function))
