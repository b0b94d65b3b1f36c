"""The papers' formulas, written slowly and sharing no code with the package."""

import numpy as np
from scipy.linalg import null_space
from scipy.spatial.distance import cdist
from scipy.special import gamma, kv, softmax


def matern(a, b, nu, scale):
    r = cdist(np.reshape(a, (len(a), -1)) / scale, np.reshape(b, (len(b), -1)) / scale)
    if nu == np.inf:
        return np.exp(-(r**2) / 2)
    z = np.sqrt(2 * nu) * np.where(r > 0, r, 1)
    return np.where(r > 0, 2 ** (1 - nu) / gamma(nu) * z**nu * kv(nu, z), 1)


def matern_slopes(at, x, nu, scale):
    """In one dimension: the kernel's derivative in its first argument, and in both among ``at``."""
    rate, factor = np.sqrt(2 * nu) / scale, 2 ** (1 - nu) / gamma(nu)
    gap = at[:, None] - x
    z = np.maximum(rate * np.abs(gap), 1e-30)
    first = -factor * rate * np.sign(gap) * z**nu * kv(nu - 1, z)
    z = np.maximum(rate * np.abs(at[:, None] - at), 1e-30)
    return first, factor * rate**2 * (z ** (nu - 1) * kv(nu - 1, z) - z**nu * kv(nu - 2, z))


def ridge(gram, y, penalty, cross, prior, terms=None, linear=None, omega=None):
    """Estimates, w' Omega w and squared worst-case biases, from the bordered system."""
    n = len(y)
    omega = np.eye(n) if omega is None else omega
    terms = np.empty((n, 0)) if terms is None else terms
    linear = np.empty((len(cross), 0)) if linear is None else linear
    system = np.block(
        [[gram + n * penalty * omega, terms], [terms.T, np.zeros((terms.shape[1],) * 2)]]
    )
    w = np.linalg.solve(system, np.hstack([cross, linear]).T)[:n]
    return w.T @ y, w.T @ omega @ w, prior - w.T @ cross.T - cross @ w + w.T @ gram @ w


def over_amplitude(x, y, at, nu, scale, trend):
    """The mean and covariance of values, by quadrature over the prior in docs/intervals.md."""
    n, terms, linear = len(y), np.vander(x, 1 + trend), np.vander(at, 1 + trend)
    gram, cross, prior = (matern(*pair, nu, scale) for pair in ((x, x), (at, x), (at, at)))
    contrasts, even = null_space(terms.T), np.linspace(x.min(), x.max(), 200)
    bends = null_space(np.vander(even, 2).T)
    bend_variance = np.trace(bends.T @ matern(even, even, nu, scale) @ bends) / 200
    scores, means, moments = [], [], []
    for amplitude in np.geomspace(1e-3, 300, 300):
        penalty = bend_variance / amplitude**2 / n
        marginal = contrasts.T @ (np.eye(n) + gram / (n * penalty)) @ contrasts
        variance = y @ contrasts @ np.linalg.solve(marginal, contrasts.T @ y) / len(marginal)
        evidence = -(np.linalg.slogdet(marginal)[1] + len(marginal) * np.log(variance)) / 2
        scores.append(evidence - np.log((1 + 1 / amplitude) * (1 + amplitude / 30)))
        mean, spread, bias = ridge(gram, y, penalty, cross, prior, terms, linear)
        means.append(mean)
        moments.append(variance * (spread + bias / (n * penalty)) + np.outer(mean, mean))
    weights = softmax(scores)
    mean = weights @ means
    return mean, np.tensordot(weights, moments, 1) - np.outer(mean, mean)


def bag_kernel(left, right, inner, inner_scale, outer, outer_scale):
    def k(a, b):
        if inner == "linear":
            return (a / inner_scale) @ (b / inner_scale).T
        return matern(a, b, {"gaussian": np.inf, "laplace": 0.5, "matern": 1.5}[inner], inner_scale)

    dots = np.array([[k(a, b).mean() for b in right] for a in left])
    if outer == "linear":
        return dots
    norms = [np.array([k(a, a).mean() for a in bags]) for bags in (left, right)]
    r = np.sqrt(np.maximum(norms[0][:, None] + norms[1] - 2 * dots, 0)) / outer_scale
    return {"gaussian": np.exp(-(r**2) / 2), "laplace": np.exp(-r), "cauchy": 1 / (1 + r**2)}[outer]


# The losses sigma^2 V(u^2 / sigma^2), normalised so that V'(0) = 1.
LOSSES = {
    "welsch": lambda u, s: 2 * s**2 * (1 - np.exp(-(u**2) / (2 * s**2))),
    "cauchy": lambda u, s: 2 * s**2 * np.log1p(u**2 / (2 * s**2)),
    "fair": lambda u, s: 2 * s**2 * (np.abs(u) / s - np.log1p(np.abs(u) / s)),
    "huber": lambda u, s: np.where(np.abs(u) < s, u**2, 2 * s * np.abs(u) - s**2),
}
