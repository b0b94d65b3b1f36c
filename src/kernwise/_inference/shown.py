"""Answers as tables, frames and plots."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from kernwise._inference.answers import Answers
from kernwise._present.tables import TextTable, as_heading, estimates_table
from kernwise._types import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes


# Prefixes for the second operand's columns, when two answers are combined.
OTHER_SIDE = ("against ", "and ")


@dataclass(frozen=True, eq=False)
class Caption:
    """What was asked, for display."""

    title: str
    inputs: dict[str, Array] = field(default_factory=dict)
    signed: bool = False  # whether the side of zero matters, as for a slope
    # Gives a mask of the rows that a contour map shows; None shows all.
    among_data: Callable[[], Array] | None = None
    exponential: str | None = None  # the title of its exponential, if that has a name of its own


@dataclass(frozen=True, eq=False)
class Rule:
    """How intervals are formed."""

    level: float = 0.95
    bias: str = "expected"
    norm: float = 0.0
    simultaneous: bool = False
    rivals: Answers | None = None  # answers among which this one was picked as the best


class Shown(ABC):
    _caption: Caption
    _rule: Rule

    @property
    @abstractmethod
    def estimate(self) -> Array: ...

    @property
    @abstractmethod
    def std_error(self) -> Array: ...

    @property
    @abstractmethod
    def low(self) -> Array: ...

    @property
    @abstractmethod
    def high(self) -> Array: ...

    @abstractmethod
    def __len__(self) -> int: ...

    def _table(self, whole: bool = False) -> TextTable:
        rule = self._rule
        kind = "band" if rule.simultaneous else "intervals" if len(self) > 1 else "interval"
        bias = {
            "expected": "",
            "none": ", without bias",
            "worst": f", for any norm up to {rule.norm:g}",
        }
        title = f"{as_heading(self._caption.title)} ({100 * rule.level:g}% {kind}{bias[rule.bias]})"
        return estimates_table(
            title,
            self._caption.inputs,
            self.estimate,
            self.std_error,
            self.low,
            self.high,
            whole=whole,
        )

    def _columns(self) -> dict[str, Array]:
        results = {name: getattr(self, name) for name in ("estimate", "std_error", "low", "high")}
        inputs = {
            name + ("_" if name in results else ""): v.copy()
            for name, v in self._caption.inputs.items()
        }
        return inputs | results

    def to_dict(self) -> dict[str, list[Any]]:
        """Lists by column: the inputs, then ``estimate``, ``std_error``, ``low`` and ``high``."""
        return {name: values.tolist() for name, values in self._columns().items()}

    def to_pandas(self) -> Any:
        """The columns of ``to_dict`` as a pandas frame."""
        import pandas

        return pandas.DataFrame(self.to_dict())

    def to_polars(self) -> Any:
        """The columns of ``to_dict`` as a Polars frame."""
        import polars

        return polars.DataFrame(self.to_dict())

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw a curve with its intervals, contours over two inputs, or else one bar a row."""
        from kernwise._present.plots import plot_estimates

        caption = self._caption
        label = f"{100 * self._rule.level:g}% {'band' if self._rule.simultaneous else 'interval'}"
        bounds = self.estimate, self.low, self.high
        inputs = {k: v for k, v in caption.inputs.items() if not k.startswith(OTHER_SIDE)}
        varies = any((values != values[0]).any() for values in inputs.values())
        return plot_estimates(
            ax,
            inputs if varies else caption.inputs,
            bounds,
            caption.title,
            label,
            caption.signed,
            caption.among_data,
        )

    def __repr__(self) -> str:
        return self._table().text()

    def _repr_html_(self) -> str:
        return self._table().html()
