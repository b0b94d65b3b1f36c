import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose

from kernwise._kernels.focused import Focused
from kernwise._kernels.respacing import Respacing
from kernwise._kernels.stationary import Stationary

A, B = np.array([[-0.45], [0.08], [0.3]]), np.array([[-0.2], [0.13]])


def focused(nu):
    return Focused(Stationary(nu, np.array([0.4])), Respacing(0.1, 0.05))


@pytest.mark.parametrize("nu", [2.5, 4.5, np.inf])
def test_a_focused_kernel_is_stationary_in_the_asinh(nu):
    a, b, ends = (np.arcsinh((x - 0.1) / 0.05) for x in (A, B, np.array([-0.5, 0.5])))
    assert_allclose(focused(nu).matrix(A, B), oracle.matern(a, b, nu, 0.4 * np.ptp(ends)))


@pytest.mark.parametrize("other", [0, 1, 2])
@pytest.mark.parametrize("order", [1, 2, 3])
def test_each_derivative_is_a_difference_of_the_one_before(order, other):
    kernel = focused(4.5)
    above, below = (kernel.matrix(A + h, B, (order - 1,), (other,)) for h in (1e-6, -1e-6))
    assert_allclose(kernel.matrix(A, B, (order,), (other,)), (above - below) / 2e-6, rtol=1e-5)
