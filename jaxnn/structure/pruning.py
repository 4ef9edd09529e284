"""Removes the weights, or the whole units, that a trained network misses least.

`step` removes one weight and works under `jit` and `vmap`; `weights` and `units` run on the host.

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
from jax.typing import ArrayLike

from jaxnn._runtime import batching
from jaxnn._runtime.compiling import BoundedJit
from jaxnn._runtime.records import Array, PyTree, is_traced, record
from jaxnn.core import checks, least_squares
from jaxnn.networks import mlp
from jaxnn.networks.mlp import MLP
from jaxnn.structure import labels
from jaxnn.training import jacobians, marquardt
from jaxnn.training.marquardt import Apply

METHODS = ("magnitude", "damage", "surgeon")

_DAMPINGS = (0.0, 1e-3, 1e-2, 0.1, 1.0, 1e3)  # times the mean curvature; the last is magnitude
_CUTS_TRIED = 4  # for each damping


@record
class Pruned:
    """Parameters whose removed weights are 0, and a like tree that is True at the others."""

    params: PyTree
    kept: PyTree

    @property
    def n_kept(self) -> int:
        return sum(int(np.count_nonzero(leaf)) for leaf in jax.tree.leaves(self.kept))


def _refuse_estimators(*arguments: Any) -> None:
    for argument in arguments:
        if hasattr(model := getattr(argument, "__self__", argument), "get_params"):
            raise TypeError(
                f"pruning takes a network, not a {type(model).__name__}. Pass model.network_, or "
                "one member such as model.network_[0], with the rows model.encoder_.transform(X)."
            )


def init(params: PyTree) -> Pruned:
    """Prepares a network for `step`.

    Args:
        params: a pytree of floating-point arrays.

    Returns:
        The same parameters, with every weight kept.

    >>> init({"w": np.ones((2, 3)), "b": np.zeros(2)}).n_kept
    8
    """
    _refuse_estimators(params)
    return Pruned(params, jax.tree.map(lambda leaf: np.ones(np.shape(leaf), bool), params))


@functools.lru_cache(maxsize=32)
def masked(apply: Apply) -> Apply:
    """`apply` for a `Pruned`, which any trainer can then retrain without reviving a weight.

    Args:
        apply: `(params, x) -> outputs`.

    Returns:
        `(pruned, x) -> outputs`, in which the removed weights count as 0.

    >>> float(masked(jnp.dot)(Pruned(np.ones(2), np.array([True, False])), np.array([3.0, 4.0])))
    3.0
    """

    def apply_kept(net: Pruned, x: PyTree) -> Array:
        return apply(jax.tree.map(lambda w, kept: jnp.where(kept, w, 0), net.params, net.kept), x)

    return apply_kept


def _surgery(
    predict: jacobians.Predict, w: Array, kept: Array, problem: PyTree, ridge: ArrayLike
) -> tuple[Array, Array, Array]:
    """The weight to cut, the weights that make up for it, and half the rise in the mean error."""
    count, identity = problem[2].sum(), jnp.eye(len(w), dtype=w.dtype)
    sums = jacobians.normal_equations(predict, w, problem)
    curvature, gradient, error = (total / count for total in sums)

    def propose(ridge: Array) -> tuple[Array, Array]:
        factor = jnp.linalg.cholesky(curvature + ridge * identity)
        root = linalg.solve_triangular(factor, identity, lower=True)  # the inverse is root' root
        minimum = w - root @ gradient @ root  # earlier cuts have moved the weights off it
        shifts = minimum / jnp.sum(root**2, axis=0)
        saliencies = jnp.where(kept, minimum * shifts, jnp.inf)
        cuts = jax.lax.top_k(-saliencies, min(_CUTS_TRIED, len(w)))[1]
        moved = minimum[None] - shifts[cuts, None] * (root[:, cuts].T @ root)
        return cuts, jnp.where(kept[None] & (identity[cuts] == 0), moved, 0)

    trace, precision = jnp.trace(curvature), jnp.finfo(w.dtype)
    least = jnp.maximum(ridge, 8 * float(precision.eps) * trace + float(precision.tiny) ** 0.5)
    cuts, moved = jax.lax.map(propose, least + np.array(_DAMPINGS, w.dtype) * trace / len(w))
    cuts, moved = cuts.ravel(), moved.reshape(-1, len(w))
    errors = jax.lax.map(lambda w: jacobians.squared_error(predict, w, problem), moved) / count
    best = jnp.argmin(jnp.where(kept[cuts], jnp.nan_to_num(errors, nan=precision.max), jnp.inf))
    return cuts[best], moved[best], (errors[best] - error) / 2


@BoundedJit
def _step(net: Pruned, data: PyTree, ridge: ArrayLike, *, apply: Apply, method: str) -> PyTree:
    (w, unravel), (kept, unravel_kept) = ravel_pytree(net.params), ravel_pytree(net.kept)

    def predict(w: Array, x: PyTree) -> Array:
        return masked(apply)(Pruned(unravel(w), net.kept), x)

    if method != "magnitude":
        jacobians.check_weights(len(w))
        problem = jacobians.as_problem(data, w.dtype)
    if method == "surgeon":
        cut, w, saliency = _surgery(predict, w, kept, problem, ridge)
    else:
        saliencies = w**2
        if method == "damage":
            curvature = jacobians.normal_equations(predict, w, problem)[0] / problem[2].sum()
            saliencies *= jnp.diagonal(curvature) / 2
        cut = jnp.argmin(jnp.where(kept, saliencies, jnp.inf))
        saliency = saliencies[cut]
    kept = kept.at[cut].set(False)
    return Pruned(unravel(jnp.where(kept, w, 0)), unravel_kept(kept)), saliency


def step(
    apply: Apply, net: Pruned, data: PyTree, *, method: str = "surgeon", ridge: ArrayLike = 1e-6
) -> tuple[Pruned, Array]:
    """Removes the least salient weight.

    With A = J'J / rows, the saliency is w^2 for "magnitude", and A_qq w^2 / 2 for Optimal Brain
    "damage" (LeCun et al., 1990). Optimal Brain "surgeon" (Hassibi and Stork, 1993) ranks by
    w^2 / (2 inv(A + ridge I)_qq), and moves the other weights to the least error without that one.
    Its quadratic model fails for long moves, so it tries the first few cuts under several ridges,
    and takes the one whose measured error is least.

    Args:
        apply: `(params, x) -> outputs`.
        net: from `init` or an earlier step.
        data: `(x, y)` or `(x, y, weights)`, where `y` is shaped like the outputs. Outside `jit`
            and `vmap`, it may also hold a class label for each row of several outputs.
        method: "magnitude", "damage" or "surgeon". The last two allow 10,000 weights.
        ridge: the least that surgeon tries.

    Returns:
        The network, and the removed weight's saliency. Surgeon's is half the measured rise in the
        mean squared error.

    >>> x, w = np.eye(2), np.array([3.0, 1.0])
    >>> net, saliency = step(lambda w, x: x @ w, init(w), (x, x @ w))
    >>> net.kept.tolist(), round(float(saliency), 3)
    ([True, False], 0.25)
    """
    checks.check_choice(method, "method", METHODS)
    _refuse_estimators(apply, net)
    data = batching.as_data(data)[0]
    is_concrete = not is_traced((net, data))
    if is_concrete and data[1].size != jax.eval_shape(lambda: apply(net.params, data[0])).size:
        apply, data = labels.as_least_squares(apply, net.params, data)
    return _step(net, data, ridge, apply=apply, method=method)


def weights(
    apply: Apply,
    params: PyTree,
    data: PyTree,
    *,
    keep: int = 1,
    accept: Callable[[PyTree], Any] | None = None,
    method: str = "surgeon",
    retrain: int = 0,
    decay: ArrayLike = 0.0,
    ridge: ArrayLike = 1e-6,
) -> Pruned:
    """Removes weights one by one, so that the outputs on `x` change as little as they can.

    Args:
        apply: `(params, x) -> outputs`.
        params: a trained network: any pytree of floating-point arrays.
        data: `(x, y)` or `(x, y, weights)`. If `y` holds class labels (integers, booleans or text,
            in the sorted order of the outputs), it is the probabilities that are kept.
        keep: how many weights to go down to.
        accept: a test of parameters, such as that their accuracy is kept. By default all pass.
        method, ridge: as in `step`.
        retrain: the Levenberg-Marquardt steps towards `y` after each removal.
        decay: their weight decay.

    Returns:
        The smallest network that `accept` passed, or the whole one if it passed none.

    >>> x, net = np.array([[1.0, 1.0], [-1.0, 1.0]]), np.array([[-2.0, 0.1], [3.0, 0.2]])
    >>> pruned = weights(lambda w, x: x @ w.T, net, (x, ["on", "off"]), keep=1)
    >>> (x @ pruned.params.T).argmax(axis=1).tolist()
    [1, 0]
    """
    checks.check_count(keep, "keep", least=0)
    checks.check_choice(method, "method", METHODS)
    _refuse_estimators(apply)
    net = best = init(params)
    apply, data = labels.as_least_squares(apply, params, data)
    x, _, *rest = data
    # Aiming at y itself would train on without the decay or early stop that the network had.
    outputs = apply(params, x)
    for _ in range(net.n_kept - keep):
        net = _step(net, (x, outputs, *rest), ridge, apply=apply, method=method)[0]
        if retrain:
            net = marquardt.fit(
                masked(apply), jax.device_get(net), data, epochs=retrain, decay=decay
            ).params
            outputs = apply(net.params, x)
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


def units(net: MLP, x: ArrayLike, widths: Sequence[int]) -> MLP:
    """Removes whole units: those that the others can best stand in for, by least squares.

    Args:
        net: a dense perceptron.
        x: the rows on which its outputs are to stay as they are.
        widths: the units to keep in each hidden layer.

    Returns:
        A dense perceptron with these widths.

    >>> twins = mlp.from_weights([[[1.0], [1.0]], [[2.0, 3.0]]], [[0.0, 0.0], [0.0]], "tanh")
    >>> units(twins, [[-1.0], [0.5], [2.0]], widths=[1]).layers[1].weights.round(3).tolist()
    [[5.0]]
    """
    _refuse_estimators(net)
    if not isinstance(net, MLP):
        raise TypeError(
            f"Units are pruned from one mlp.MLP, but got a {type(net).__name__}. "
            "Pass an ensemble's members one by one, and other networks to pruning.weights."
        )
    if not net.is_dense or net.masks is not None:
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
