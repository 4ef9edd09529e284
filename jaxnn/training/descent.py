"""One step of gradient descent, for any objective and any pytree."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxnn._runtime import draws, forks
from jaxnn._runtime.compiling import BoundedJit
from jaxnn._runtime.records import Array, Key, PyTree, record, static
from jaxnn.core import packing
from jaxnn.core.losses import Objective, Supervised, loss_and_aux
from jaxnn.core.packing import Layout, Packed
from jaxnn.networks.mlp import MLP
from jaxnn.training import diagnosis, optimizers
from jaxnn.training.optimizers import Optimizer

# Beyond this many weights, copying them into one vector costs more than the kernels it saves.
FLAT_LIMIT = 2**16


@record
class State:
    """All that `step` carries: the parameters, the optimiser, its memory, the key and the count."""

    weights: Packed
    frozen: tuple[Array, ...]
    optimizer: Optimizer
    opt_state: PyTree
    key: Array
    step: Array
    layout: Layout = static()
    merge: Callable[[PyTree, Any], PyTree] | None = static()

    @property
    def params(self) -> PyTree:
        """The parameters as they stand."""
        return unpack(self.layout, self.weights, self.frozen)


@record
class Info:
    """The loss that a step started from, and the objective's `aux`."""

    loss: Array
    aux: Any


@BoundedJit
def _split(weights: Packed, *, layout: Layout) -> list[Array]:
    return layout.in_own_types(layout.split(weights))


def unpack(layout: Layout, weights: Packed, frozen: tuple[Array, ...]) -> PyTree:
    """The parameters in their own types, by one program where eager JAX would compile many."""
    if isinstance(weights, jax.Array):
        return layout.join(_split(weights, layout=layout), frozen)
    return layout.join(layout.in_own_types(layout.split(weights)), frozen)


def _refuse_step_activations(params: PyTree) -> None:
    for net in jax.tree.leaves(params, is_leaf=lambda node: isinstance(node, MLP)):
        if isinstance(net, MLP) and "step" in net.activations:
            raise ValueError(
                f"Layer {net.activations.index('step')} has the activation 'step', which has no "
                "gradient. Train it with jaxnn.perceptron.fit, or use 'logistic' or 'tanh'."
            )


def init(
    key: Key,
    params: PyTree,
    *,
    optimizer: Any = optimizers.adam,
    rate: Any = None,
    decay: Any = None,
    rate_scales: PyTree = None,
    frozen: PyTree | Callable[[str], bool] = None,
    merge: Callable[[PyTree, Any], PyTree] | None = None,
    flat_limit: float = FLAT_LIMIT,
    **options: Any,
) -> State:
    """Prepares `params` for `step`.

    Args:
        key: fixes the order of rows and the keys that the objective gets.
        params: any pytree. Its floating-point arrays are trained; other leaves are carried along.
        optimizer: an Optax factory such as `optax.sgd`, or an Optax object. A factory's settings
            are traced, so they can be vmapped and changing them compiles nothing.
        rate: the factory's learning rate, or a function from the step count to it. By default the
            factory's own, or 0.001 if it has none.
        decay: each step shrinks every weight matrix by `rate * decay`. Biases are spared. A factory
            with a `decay` of its own, such as `optax.rmsprop`, takes that by `functools.partial`.
        rate_scales: a prefix of `params` whose numbers multiply the updates of those leaves.
        frozen: the leaves not to train: a prefix of `params` with True on them, or a function of a
            leaf's path, such as `lambda path: "layers[0]" in path`.
        merge: `(params, aux) -> params`, called after each step to refresh frozen leaves, such as
            batch-norm statistics, from the objective's `aux`.
        flat_limit: up to this many weights are optimised as one vector, where that changes nothing.
        **options: more arguments for the factory, such as `momentum=0.9`.

    Returns:
        The `State` that `step` takes.

    >>> float(init(jax.random.key(0), {"slope": 2.0}, rate=0.01).params["slope"])
    2.0
    """
    forks.check()
    _refuse_step_activations(params)
    flat_up_to = flat_limit if optimizers.is_elementwise(optimizer, options) else -1
    layout, weights, held = packing.partition(params, frozen, flat_up_to)
    if rate_scales is not None:
        numbers = layout.trained(jax.tree.broadcast(rate_scales, params))
        rate_scales = layout.spread(numbers, jax.tree.leaves(weights)[0].dtype)
    rule = optimizers.make(optimizer, rate, decay, rate_scales, options)
    rule = optimizers.with_schedule(rule, weights, layout)
    return State(
        weights, held, rule, rule.init(weights), draws.words(key), np.int32(0), layout, merge
    )


def step(objective: Objective, state: State, batch: PyTree) -> tuple[State, Info]:
    """Moves the parameters once against the gradient of `objective` on `batch`.

    Args:
        objective: `(params, batch, key) -> (loss, aux)`.
        state: from `init` or the last step.
        batch: any pytree. Outside `jit`, a value in it that spoils the step is a `ValueError`.

    Returns:
        The next `State`, and an `Info`.

    With `optimizer=optax.sgd` this is the classical rule dw = -rate dE/dw + momentum (last dw):

    >>> import optax
    >>> state = init(jax.random.key(0), 1.0, optimizer=optax.sgd, rate=0.25, momentum=0.5)
    >>> for _ in range(2):
    ...     state, info = step(lambda w, batch, key: (w**2, None), state, None)
    ...     print(float(state.params))
    0.5
    0.0
    """
    forks.check()
    layout = state.layout
    key = draws.as_key(draws.fold(state.key, state.step))
    if isinstance(objective, Supervised):
        objective = objective.at(state.step)

    def evaluate(leaves: list[Array]) -> tuple[Array, Any]:
        return loss_and_aux(objective(layout.join(leaves, state.frozen), batch, key))

    (loss, aux), gradients = jax.value_and_grad(evaluate, has_aux=True)(layout.split(state.weights))
    weights, opt_state = state.optimizer.update(
        state.weights,
        layout.pack(gradients),
        state.opt_state,
        state.step,
        layout,
        loss,
        lambda weights: evaluate(layout.split(weights))[0],
    )
    if not diagnosis.is_finite((loss, weights)):
        diagnosis.check_data(objective, state, batch, "batch", None)
    frozen = state.frozen
    if state.merge is not None:
        frozen = layout.frozen(state.merge(layout.unpack(weights, frozen), aux))
    state = dataclasses.replace(
        state, weights=weights, frozen=frozen, opt_state=opt_state, step=state.step + 1
    )
    return state, Info(loss, aux)
