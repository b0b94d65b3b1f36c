"""The table of answers that every question returns."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np

from kernwise._errors import KernwiseError, flag, number, one_of, warn
from kernwise._inference import critical, titles
from kernwise._inference.answers import Answers, apply
from kernwise._inference.lopsided import Ends, FiellerEnds
from kernwise._inference.shown import Caption, Rule, Shown
from kernwise._inference.transform import Transform
from kernwise._types import Array


class JointTest(NamedTuple):
    """The largest absolute t, and the chance of one as large if the null holds everywhere."""

    statistic: float
    p_value: float


_UFUNCS = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.true_divide}
_SYMBOLS: dict[np.ufunc, str] = {ufunc: symbol for symbol, ufunc in _UFUNCS.items()}


def _arithmetic(symbol: str, flipped: bool, values: Array, numbers: Array) -> Array:
    if symbol == "*":  # an infinite bound times zero is zero
        values = np.where(numbers == 0, 0.0, values)
    return _UFUNCS[symbol](numbers, values) if flipped else _UFUNCS[symbol](values, numbers)


def _numbers(values: Any, what: str) -> Array:
    try:
        array = np.asarray(values, dtype=float)
    except (TypeError, ValueError):
        array = np.array(np.nan)
    if not np.isfinite(array).all():
        raise KernwiseError(f"{what} must be finite numbers, and got {values!r:.60}. Give numbers.")
    return array


class Estimates(Shown):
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

    def __init__(
        self,
        answers: Answers,
        caption: Caption,
        rule: Rule | None = None,
        transform: Transform | None = None,
        ends: Ends | None = None,
    ) -> None:
        """Intervals and tests are computed on ``answers``, then mapped through ``transform``."""
        self._answers, self._caption, self._rule = answers, caption, rule or Rule()
        self._transform, self._ends = transform or Transform(), ends

    def _changed(self, **parts: Any) -> Self:
        kept = {
            name: getattr(self, f"_{name}")
            for name in ("answers", "caption", "rule", "transform", "ends")
        }
        return type(self)(**kept | parts)

    @cached_property
    def _rate(self) -> Array:
        return self._transform.rate(self._answers.estimate, np.sqrt(self._answers.fit_variance))

    def _shown(self, errors: Array) -> Array:
        """Map standard errors through the transform, by the delta method."""
        finite = errors < np.inf
        return np.multiply(errors, np.abs(self._rate), out=errors.copy(), where=finite)

    @property
    def _tangent(self) -> Answers:
        """The answers after the transform, linearised at the estimates."""
        if not self._transform:
            return self._answers
        return replace(self._answers.take(np.arange(len(self)), self._rate), estimate=self.estimate)

    def __len__(self) -> int:
        return len(self._answers)

    def _root(self, variance: Array) -> Array:
        return np.where(self._answers.unknown, np.inf, np.sqrt(variance.clip(0)))

    @property
    def estimate(self) -> Array:
        """The estimates, shape (rows,), in the user's units."""
        return np.array(self._transform(self._answers.estimate))

    @property
    def sampling_error(self) -> Array:
        """The standard deviation of the estimate over repeated noise, with its weights held."""
        answers = self._answers
        return self._shown(self._root(answers.posterior.sampling(answers.question, False)))

    @property
    def worst_bias(self) -> Array:
        """The largest bias over all f of unit kernel norm, for the kernel in ``settings``."""
        return self._shown(self._unit_bias)

    @property
    def _unit_bias(self) -> Array:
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
        return apart + self._rule.norm * np.where(self._answers.unknown, 0, self._unit_bias)

    @property
    def std_error(self) -> Array:
        """The root mean squared error, with as much bias as the interval allows for."""
        return self._shown(np.hypot(self._random_error, self._bounded_bias))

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

    @cached_property
    def _bounds(self) -> tuple[Array, Array]:
        centre, reach = self._answers.estimate, self._half_width
        if self._ends is None:
            return self._transform.bounds(centre, centre - reach, centre + reach)
        return self._transform.bounds(centre, *self._ends(centre, self._random_error, reach))

    @property
    def low(self) -> Array:
        """The lower ends of the intervals."""
        return self._bounds[0].copy()

    @property
    def high(self) -> Array:
        """The upper ends of the intervals."""
        return self._bounds[1].copy()

    def _t(self, null: Array | float, sign: float = -1.0) -> Array:
        gap = np.abs(self._answers.estimate - null) + sign * self._bounded_bias
        return critical.standardised(gap, self._random_error)

    def _joint_p(self, t: Array) -> Array:
        draws, count = self._largest
        return critical.joint_p_value(draws, t.clip(0), self._answers.posterior.dof, count)

    @property
    def p_value(self) -> Array:
        """The p-value that each answer is zero, before any transform.

        For a simultaneous band it is adjusted for multiplicity.
        """
        if self._rule.rivals or (self._rule.simultaneous and len(self) > 1):
            return self._joint_p(self._t(0.0))
        dof = self._answers.posterior.dof
        return critical.cdf(-self._t(0.0), dof) + critical.cdf(-self._t(0.0, 1), dof)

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
        result = self._changed(rule=Rule(level, bias, bound, joint, self._rule.rivals))
        _ = result._half_width  # a band that is too large is refused here, not at first use
        return result

    def cov(self) -> Array:
        """The joint covariance, shape (rows, rows). With ``bias="worst"``, of the noise alone."""
        covariance = (
            self._answers.covariance(True, self._rule.bias) * self._rate * self._rate[:, None]
        )
        unknown = self._answers.unknown
        covariance[unknown] = covariance[:, unknown] = 0
        covariance[unknown, unknown] = np.inf
        return covariance

    def test(self, null: Any = 0) -> JointTest:
        """Test that every answer equals ``null``. It rejects where the band leaves out the null.

        In an averaged fit the p-value is calibrated under the null, which also fixes the bias that
        the band allows for. So it may reject where the band still holds the null.
        After a transform, a null of zero still means zero before it.
        """
        null = _numbers(null, "null")
        if null.size != 1 and null.shape != (len(self),):
            raise KernwiseError(
                f"null has shape {null.shape}. Give one number, or one for each of the {len(self)} "
                "rows."
            )
        if self._transform and null.any():
            null = self._transform.inverse(null.ravel(), self._answers.estimate, self._random_error)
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
        return self._changed(
            answers=self._answers.take(rows),
            caption=replace(self._caption, inputs=inputs, among_data=None),
            transform=self._transform.take(rows),
            ends=self._ends and self._ends.take(rows),
        )

    def transform(self, function: Callable[[Array], Any]) -> "Estimates":
        """A monotone function of each answer, with the bounds mapped through it.

        ``np.exp``, ``np.log`` and ``np.sqrt`` of answers do the same. The standard error is by the
        delta method, and ``p_value`` tests what it tested before.
        """
        if not callable(function):
            raise KernwiseError(f"transform takes a function, and got {function!r:.40}. Give one.")
        Transform().through(function, len(self)).check(self.estimate, self.low, self.high)
        caption = titles.through(self._caption, function)
        return self._changed(
            caption=caption, transform=self._transform.through(function, len(self))
        )

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            return NotImplemented
        if ufunc in _SYMBOLS:
            flipped = operands[0] is not self
            return self._apply(_SYMBOLS[ufunc], operands[not flipped], flipped)
        if ufunc is np.negative:
            return -self
        return self.transform(ufunc) if ufunc.nin == ufunc.nout == 1 else NotImplemented

    def combine(self, matrix: Any) -> "Estimates":
        """Linear combinations: ``matrix`` has shape (new rows, rows), or (rows,) for one."""
        matrix = np.atleast_2d(_numbers(matrix, "The weights"))
        if matrix.ndim != 2 or matrix.shape[1] != len(self) or not len(matrix):
            raise KernwiseError(
                f"The matrix has shape {matrix.shape}. Give it {len(self)} columns, one for each "
                "answer."
            )
        caption = titles.weighted(self._caption, matrix)
        return Estimates(self._tangent.combine(matrix), caption, replace(self._rule, rivals=None))

    def _apply(self, symbol: str, other: Any, flipped: bool = False) -> "Estimates":
        rule, step = self._rule, -1 if flipped else 1
        operand: Answers | Array
        if isinstance(other, Estimates):
            operand, rule = other._tangent, replace(rule, rivals=None)
        else:
            operand = np.atleast_1d(_numbers(other, "What is combined with answers"))
            if operand.ndim != 1 or not len(operand):
                raise KernwiseError(
                    "Combine answers with one number or a list. For a matrix, use combine()."
                )
        sides = [self._tangent, operand][::step]
        answers, divisor, ends = apply(symbol, *sides), sides[1], None
        if (
            symbol == "/"
            and isinstance(divisor, Answers)
            and (divisor.estimate**2 < 16 * divisor.covariance(False)).any()
        ):
            warn(
                "A divisor lies within four standard errors of zero, so the ratio has Fieller's "
                "interval, which may be unbounded. Its standard error is unreliable. Prefer a "
                "difference."
            )
            ends = FiellerEnds.of(answers, divisor)
        if isinstance(operand, Answers):
            first, second = [self._caption, other._caption][::step]
            caption = titles.of_two(first, symbol, second, len(answers))
        else:
            own = self[np.zeros(len(answers), int)] if len(answers) > len(self) else self
            caption = titles.with_numbers(own._caption, symbol, operand, flipped)
        scaling = not isinstance(operand, Answers) and not (flipped and symbol == "/")
        if (
            scaling and (self._transform or self._ends) and len(answers) == len(self)
        ):  # the bounds stay mapped
            scale = partial(_arithmetic, symbol, flipped)
            transform = self._transform.then(scale, np.broadcast_to(np.asarray(operand), len(self)))
            return self._changed(caption=caption, transform=transform)
        return Estimates(answers, caption, rule, ends=ends)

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
