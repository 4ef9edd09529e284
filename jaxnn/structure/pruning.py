"""Removes the weights, or the whole units, that a trained network misses least.

`step` removes one weight and works under `jit` and `vmap`; `weights` and `units` run on the host.
The error is the squared one, so put a classifier's logistic or softmax inside `apply`.

>>> x = np.random.default_rng(0).normal(size=(50, 3))
>>> y = 2 * x[:, 0] - x[:, 2]
>>> pruned = weights(lambda w, x: x @ w, np.array([2.0, 0.0, -1.0]) + 1e-4, (x, y), keep=2)
>>> pruned.kept.tolist(), pruned.params.round(3).tolist()
([True, False, True], [2.0, 0.0, -1.0])
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jax.scipy import linalg

from jaxnn.core import batching, checks, least_squares
from jaxnn.core.compiling import BoundedJit
from jaxnn.core.records import Array, PyTree, record
from jaxnn.networks import mlp
from jaxnn.networks.mlp import MLP
from jaxnn.training import jacobians, marquardt
from jaxnn.training.marquardt import Apply

METHODS = ("magnitude", "damage", "surgeon")


@record
class Pruned:
    """Parameters whose removed weights are 0, and a like tree that is True at the others."""

    params: PyTree
    kept: PyTree

    @property
    def n_kept(self) -> int:
        return sum(int(np.count_nonzero(leaf)) for leaf in jax.tree.leaves(self.kept))


def init(params: PyTree) -> Pruned:
    """`params`, a pytree of floating-point arrays, with every weight kept."""
    return Pruned(params, jax.tree.map(lambda leaf: np.ones(np.shape(leaf), bool), params))


@functools.lru_cache(maxsize=32)
def masked(apply: Apply) -> Apply:
    """`apply` for a `Pruned`, which any trainer can then retrain without reviving a weight."""

    def apply_kept(net: Pruned, x: PyTree) -> Array:
        return apply(jax.tree.map(lambda w, kept: jnp.where(kept, w, 0), net.params, net.kept), x)

    return apply_kept


@BoundedJit
def _step(net: Pruned, data: PyTree, ridge: Any, *, apply: Apply, method: str) -> PyTree:
    (w, unravel), (kept, unravel_kept) = ravel_pytree(net.params), ravel_pytree(net.kept)
    saliency, moves = w**2, jnp.zeros((len(w), 1), w.dtype)
    if method != "magnitude":
        jacobians.check_weights(len(w))
        problem = jacobians.as_problem(data, w.dtype)
        curvature = (
            jacobians.normal_equations(
                lambda w, x: masked(apply)(Pruned(unravel(w), net.kept), x), w, problem
            )[0]
            / problem[2].sum()
        )
        saliency = jnp.diagonal(curvature) * w**2 / 2
    if method == "surgeon":
        identity = jnp.eye(len(w), dtype=w.dtype)
        ridge = jnp.maximum(ridge, 8 * float(jnp.finfo(w.dtype).eps) * jnp.trace(curvature))
        inverse = linalg.cho_solve(linalg.cho_factor(curvature + ridge * identity), identity)
        saliency = w**2 / jnp.diagonal(inverse) / 2
        moves = inverse * (w / jnp.diagonal(inverse))[None]
    cut = jnp.argmin(jnp.where(kept, saliency, jnp.inf))
    kept = kept.at[cut].set(False)
    w = jnp.where(kept, w - moves[:, jnp.minimum(cut, moves.shape[1] - 1)], 0)
    return Pruned(unravel(w), unravel_kept(kept)), saliency[cut]


def step(
    apply: Apply, net: Pruned, data: PyTree, *, method: str = "surgeon", ridge: Any = 1e-6
) -> tuple[Pruned, Array]:
    """Removes the least salient weight, and gives its saliency too.

    With A = J'J / rows, the saliency is w^2 for "magnitude", and A_qq w^2 / 2 for Optimal Brain
    "damage" (LeCun et al., 1990). Optimal Brain "surgeon" (Hassibi and Stork, 1993) takes
    w^2 / (2 inv(A + ridge I)_qq), and moves the other weights to make up for the loss.
    """
    checks.check_choice(method, "method", METHODS)
    return _step(net, batching.as_data(data)[0], ridge, apply=apply, method=method)


def weights(
    apply: Apply,
    params: PyTree,
    data: PyTree,
    *,
    keep: int = 1,
    accept: Callable[[PyTree], Any] | None = None,
    method: str = "surgeon",
    retrain: int = 0,
    decay: Any = 0.0,
    ridge: Any = 1e-6,
) -> Pruned:
    """Removes weights one by one, down to `keep`, and gives the smallest network to `accept`.

    Args:
        apply, params, data: as in `marquardt.fit`. The network should be at a minimum of its error.
        accept: a test of parameters, such as that their accuracy is kept. By default all pass.
        method, ridge: as in `step`.
        retrain, decay: the Levenberg-Marquardt steps after each removal, and their weight decay.
    """
    checks.check_count(keep, "keep", least=0)
    net = best = init(params)
    for _ in range(net.n_kept - keep):
        net = step(apply, net, data, method=method, ridge=ridge)[0]
        if retrain:
            net = marquardt.fit(
                masked(apply), jax.device_get(net), data, epochs=retrain, decay=decay
            ).params
        if accept is None or accept(net.params):
            best = net
    return best


def _without_units(
    h: np.ndarray, layer: mlp.Layer, width: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The units to keep, and the weights and biases that best restore the next net inputs."""
    w, bias = np.array(layer.weights, float), np.asarray(layer.bias, float)
    known = least_squares.moments(lambda rows: rows, h, h[:, :0])
    inverse = np.linalg.inv(known.xx + (1e-9 * known.xx.trace() + 1e-30) * np.eye(len(known.xx)))
    kept, means = np.ones(len(inverse), bool), w @ known.x_mean + bias
    while kept.sum() > width:
        cut = np.flatnonzero(kept)[
            ((w[:, kept] ** 2).sum(axis=0) / inverse.diagonal()[kept]).argmin()
        ]
        shift = inverse[cut] / inverse[cut, cut]
        w -= np.outer(w[:, cut], shift)
        inverse -= np.outer(inverse[cut], shift)
        kept[cut] = False
    return np.flatnonzero(kept), w[:, kept], means - w[:, kept] @ known.x_mean[kept]


def units(net: MLP, x: Any, widths: Sequence[int]) -> MLP:
    """A dense perceptron with these hidden `widths`, which does nearly as `net` does on `x`.

    The units go that the others can best stand in for, and least squares passes their work on.
    """
    if not net.is_dense:
        raise ValueError("Units are pruned from dense networks only. Use pruning.weights.")
    hidden = net.sizes[1:-1]
    if len(widths) != len(hidden) or not all(
        0 < a <= b for a, b in zip(widths, hidden, strict=True)
    ):
        raise ValueError(f"widths must be from 1 up to each of {hidden}, but is {widths}.")
    for number, width in enumerate(widths):
        h = np.asarray(mlp.signals(net, x)[number].output, float).reshape(-1, hidden[number])
        kept, w, bias = _without_units(h, net.layers[number + 1], width)
        thinner = jax.tree.map(lambda leaf: np.asarray(leaf)[kept], net.layers[number])  # noqa: B023
        dtype = thinner.bias.dtype
        net = mlp.with_layer(net, number, **vars(thinner))
        net = mlp.with_layer(net, number + 1, weights=w.astype(dtype), bias=bias.astype(dtype))
    return net
