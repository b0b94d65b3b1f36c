"""The table of answers that every question returns."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from kernwise._errors import KernwiseError, flag, number, one_of, warn
from kernwise._inference import critical
from kernwise._inference.answers import Answers, apply
from kernwise._present.tables import Table, estimates_table
from kernwise._types import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class JointTest(NamedTuple):
    """The largest absolute t, and the chance of one as large if the null holds everywhere."""

    statistic: float
    p_value: float


@dataclass(frozen=True, eq=False)
class Caption:
    """What was asked, for display."""

    title: str
    inputs: dict[str, Array] = field(default_factory=dict)
    signed: bool = False  # whether the side of zero matters, as for a slope


@dataclass(frozen=True, eq=False)
class Rule:
    """How intervals are formed."""

    level: float = 0.95
    bias: str = "expected"
    norm: float = 0.0
    simultaneous: bool = False
    rivals: Answers | None = None  # answers among which this one was picked as the best


def _numbers(values: Any, what: str) -> Array:
    try:
        array = np.asarray(values, dtype=float)
    except (TypeError, ValueError):
        array = np.array(np.nan)
    if not np.isfinite(array).all():
        raise KernwiseError(f"{what} must be finite numbers, and got {values!r:.60}. Give numbers.")
    return array


class Estimates:
    """Answers with their uncertainty, one row an answer. Questions to a fit return these.

    Answers from one fit combine by ``+ - * /``, with each other and with numbers, and their
    covariance is carried along. Products and ratios are linearised.

    Examples
    --------
    >>> import numpy as np, kernwise as kw
    >>> x = np.linspace(0, 6, 100)
    >>> y = np.sin(x) + np.random.default_rng(0).normal(0, 0.1, 100)
    >>> fit = kw.fit({"x": x, "y": y}, y="y", x="x")
    >>> drop = fit.value(1.5) - fit.value(4.5)
    >>> bool(drop.low[0] < np.sin(1.5) - np.sin(4.5) < drop.high[0])
    True
    """

    __array_ufunc__ = None  # so that array * estimates comes here

    def __init__(self, answers: Answers, caption: Caption, rule: Rule | None = None) -> None:
        self._answers, self._caption, self._rule = answers, caption, rule or Rule()

    def __len__(self) -> int:
        return len(self._answers)

    def _root(self, variance: Array) -> Array:
        return np.where(self._answers.unknown, np.inf, np.sqrt(variance.clip(0)))

    @property
    def estimate(self) -> Array:
        """The estimates, shape (rows,), in the user's units."""
        return self._answers.estimate.copy()

    @property
    def sampling_error(self) -> Array:
        """The standard deviation of the estimate over repeated noise, with its weights held."""
        return self._root(self._answers.posterior.sampling(self._answers.question, False))

    @property
    def worst_bias(self) -> Array:
        """The largest bias over all f of unit kernel norm, for the kernel in ``settings``."""
        return self._root(self._answers.posterior.squared_bias(self._answers.question))

    @cached_property
    def _random_error(self) -> Array:
        return self._root(self._answers.covariance(False, self._rule.bias))

    @cached_property
    def _bounded_bias(self) -> Array:
        if self._rule.bias != "worst":
            return np.zeros(len(self))
        # The bound is on one kernel's estimate, so an average's distance from that adds to it.
        posterior, question = self._answers.posterior, self._answers.question
        apart = np.abs(posterior.mean(question) - posterior.one_kernel.mean(question))
        return apart + self._rule.norm * np.where(self._answers.unknown, 0, self.worst_bias)

    @property
    def std_error(self) -> Array:
        """The root mean squared error, with as much bias as the interval allows for."""
        return np.hypot(self._random_error, self._bounded_bias)

    @cached_property
    def _largest(self) -> tuple[Array, int]:
        answers = self._rule.rivals or self._answers
        posterior, bias = answers.posterior, self._rule.bias
        errors = np.where(answers.unknown, np.inf, np.sqrt(answers.covariance(False, bias)))
        draws = critical.largest_t(answers.errors(bias), errors, posterior.dof, posterior.seed)
        return draws, max(int(np.count_nonzero(~answers.unknown)), 1)

    @cached_property
    def _half_width(self) -> Array:
        rule, dof, error = self._rule, self._answers.posterior.dof, self._random_error
        if rule.rivals or (rule.simultaneous and len(self) > 1):
            draws, count = self._largest
            return (
                critical.joint_critical(draws, rule.level, dof, count) * error + self._bounded_bias
            )
        if rule.bias == "worst":
            return critical.biased_half_width(error, self._bounded_bias, rule.level, dof)
        return critical.two_sided(rule.level, dof) * error

    @property
    def low(self) -> Array:
        """The lower ends of the intervals."""
        return self._answers.estimate - self._half_width

    @property
    def high(self) -> Array:
        """The upper ends of the intervals."""
        return self._answers.estimate + self._half_width

    def _t(self, null: Array | float, sign: float = -1.0) -> Array:
        gap = np.abs(self._answers.estimate - null) + sign * self._bounded_bias
        return critical.standardised(gap, self._random_error)

    def _joint_p(self, t: Array) -> Array:
        draws, count = self._largest
        return critical.joint_p_value(draws, t.clip(0), self._answers.posterior.dof, count)

    @property
    def p_value(self) -> Array:
        """For the hypothesis that the answer is zero. Adjusted for a band."""
        if self._rule.rivals or (self._rule.simultaneous and len(self) > 1):
            return self._joint_p(self._t(0.0))
        dof = self._answers.posterior.dof
        return critical.below(-self._t(0.0), dof) + critical.below(-self._t(0.0, 1), dof)

    def interval(
        self,
        level: float = 0.95,
        *,
        bias: str = "expected",
        norm: float | None = None,
        simultaneous: bool = False,
    ) -> "Estimates":
        """The same answers with other intervals.

        Parameters
        ----------
        level : float
            The coverage, between 0 and 1.
        bias : {"expected", "none", "worst"}
            Allow for the expected smoothing bias, for none, or for the worst over ``norm``.
        norm : float
            With ``bias="worst"``, a bound on the kernel norm of f, in units of y.
        simultaneous : bool
            Cover all the rows at once: a band.
        """
        one_of("bias", bias, ("expected", "none", "worst"))
        if (bias == "worst") != (norm is not None):
            raise KernwiseError(
                "bias='worst' and norm go together. Give norm, a bound on the kernel norm of the "
                "true f. The fit's own settings['norm'] is a floor for it."
            )
        bound = number("norm", norm) if norm else 0.0
        level, joint = number("level", level, 0, 1), flag("simultaneous", simultaneous)
        result = Estimates(
            self._answers, self._caption, Rule(level, bias, bound, joint, self._rule.rivals)
        )
        _ = result._half_width  # a band that is too large is refused here, not at first use
        return result

    def cov(self) -> Array:
        """The joint covariance, shape (rows, rows). With ``bias="worst"``, of the noise alone."""
        covariance = self._answers.covariance(True, self._rule.bias)
        unknown = self._answers.unknown
        covariance[unknown] = covariance[:, unknown] = 0
        covariance[unknown, unknown] = np.inf
        return covariance

    def test(self, null: Any = 0) -> JointTest:
        """Test that every answer equals ``null``. It rejects where the band leaves out the null.

        In an averaged fit the p-value is calibrated under the null, which also fixes the bias that
        the band allows for. So it may reject where the band still holds the null.
        """
        null = _numbers(null, "null")
        if null.size != 1 and null.shape != (len(self),):
            raise KernwiseError(
                f"null has shape {null.shape}. Give one number, or one for each of the {len(self)} "
                "rows."
            )
        largest = self._t(null.ravel()).max(keepdims=True).clip(0)
        p_value, rule, answers = float(self._joint_p(largest)[0]), self._rule, self._answers
        if (
            answers.posterior.averaged
            and rule.bias == "expected"
            and not rule.rivals
            and len(self) > 1
        ):
            errors = answers.errors_under(np.broadcast_to(null.ravel(), len(self)))
            posterior = answers.posterior
            draws = critical.largest_t([errors], self._random_error, posterior.dof, posterior.seed)
            p_value = min(p_value, float(critical.share_above(draws, largest)[0]))
        return JointTest(float(largest[0]), p_value)

    def __getitem__(self, index: Any) -> "Estimates":
        rows = np.atleast_1d(np.arange(len(self))[index])
        if rows.ndim != 1 or not len(rows):
            raise KernwiseError(
                "That index selects no list of rows. Give a position, a slice, a list or a mask."
            )
        inputs = {name: values[rows] for name, values in self._caption.inputs.items()}
        return Estimates(
            self._answers.take(rows), replace(self._caption, inputs=inputs), self._rule
        )

    def combine(self, matrix: Any) -> "Estimates":
        """Linear combinations: ``matrix`` has shape (new rows, rows), or (rows,) for one."""
        matrix = np.atleast_2d(_numbers(matrix, "The weights"))
        if matrix.ndim != 2 or matrix.shape[1] != len(self) or not len(matrix):
            raise KernwiseError(
                f"The matrix has shape {matrix.shape}. Give it {len(self)} columns, one for each "
                "answer."
            )
        return Estimates(
            self._answers.combine(matrix), Caption("combination"), replace(self._rule, rivals=None)
        )

    def _apply(self, symbol: str, other: Any, flipped: bool = False) -> "Estimates":
        inputs, rule = self._caption.inputs, self._rule
        operand: Answers | Array
        if isinstance(other, Estimates):
            operand, title, rule = other._answers, other._caption.title, replace(rule, rivals=None)
            theirs = other._caption.inputs
            if len(other) > len(self):
                inputs = theirs
            elif len(other) == len(self):
                inputs = {k: v for k, v in inputs.items() if np.array_equal(v, theirs.get(k, ()))}
        else:
            operand = np.atleast_1d(_numbers(other, "What is combined with answers"))
            if operand.ndim != 1 or not len(operand):
                raise KernwiseError(
                    "Combine answers with one number or a list. For a matrix, use combine()."
                )
            title = f"{operand[0]:g}" if len(operand) == 1 else "numbers"
        step = -1 if flipped else 1
        sides, titles = [self._answers, operand][::step], [self._caption.title, title][::step]
        answers, divisor = apply(symbol, *sides), sides[1]
        if (
            symbol == "/"
            and isinstance(divisor, Answers)
            and (divisor.estimate**2 < 16 * divisor.covariance(False)).any()
        ):
            warn(
                "A divisor lies within four standard errors of zero, so the ratio's interval is "
                "unreliable. Prefer a difference."
            )
        caption = Caption(
            f"({titles[0]:.80}) {symbol} ({titles[1]:.80})",
            inputs if all(len(v) == len(answers) for v in inputs.values()) else {},
            self._caption.signed or symbol == "-",
        )
        return Estimates(answers, caption, rule)

    def __add__(self, other: Any) -> "Estimates":
        return self._apply("+", other)

    def __radd__(self, other: Any) -> "Estimates":
        return self._apply("+", other, True)

    def __sub__(self, other: Any) -> "Estimates":
        return self._apply("-", other)

    def __rsub__(self, other: Any) -> "Estimates":
        return self._apply("-", other, True)

    def __mul__(self, other: Any) -> "Estimates":
        return self._apply("*", other)

    def __rmul__(self, other: Any) -> "Estimates":
        return self._apply("*", other, True)

    def __truediv__(self, other: Any) -> "Estimates":
        return self._apply("/", other)

    def __rtruediv__(self, other: Any) -> "Estimates":
        return self._apply("/", other, True)

    def __neg__(self) -> "Estimates":
        return self._apply("*", -1)

    def _table(self, whole: bool = False) -> Table:
        rule = self._rule
        kind = "band" if rule.simultaneous else "intervals" if len(self) > 1 else "interval"
        bias = {
            "expected": "",
            "none": ", without bias",
            "worst": f", for any norm up to {rule.norm:g}",
        }
        title = f"{self._caption.title} ({100 * rule.level:g}% {kind}{bias[rule.bias]})"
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
        return plot_estimates(ax, caption.inputs, bounds, caption.title, label, caption.signed)

    def __repr__(self) -> str:
        return self._table().text()

    def _repr_html_(self) -> str:
        return self._table().html()
