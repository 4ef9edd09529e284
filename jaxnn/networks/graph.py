"""A network as any weighted directed graph: layers, shortcuts, lateral links and feedback.

Nodes are numbered with the inputs first. A sweep updates each unit once, after all that feed it;
the units of a loop update together, from their values in the sweep before.

>>> links = [(0, 2), (1, 2), (0, 3), (1, 3), (2, 3)]  # XOR, with one hidden unit and shortcuts
>>> xor = from_weights(2, links, [1, 1, 1, 1, -2], [-1.5, -0.5], [3], "step", "step")
>>> apply(xor, [[0, 0], [0, 1], [1, 0], [1, 1]])[:, 0].tolist()
[0.0, 1.0, 1.0, 0.0]
"""

import functools
import graphlib
import itertools
from collections.abc import Sequence
from typing import Any

import chex
import jax
import jax.numpy as jnp
import numpy as np

from jaxnn._runtime import draws
from jaxnn._runtime.arrays import as_array, as_floats, float_type, namespace, product
from jaxnn._runtime.compiling import BoundedJit
from jaxnn._runtime.records import Array, Key, record, static
from jaxnn.core import activations
from jaxnn.core.activations import Activation

Links = Sequence[tuple[int, int]]


@record
class Graph:
    """A network of units y = f(w . sources + b).

    Attributes:
        weights: one for each of `links`, which are (source, target) pairs of nodes.
        bias, activations: one for each unit, that is, each node after the inputs.
        outputs: the nodes whose values the network gives.
    """

    weights: Array
    bias: Array
    links: tuple[tuple[int, int], ...] = static()
    activations: tuple[Activation, ...] = static()
    n_inputs: int = static()
    outputs: tuple[int, ...] = static()


def from_weights(
    n_inputs: int,
    links: Links,
    weights: Any,
    bias: Any,
    outputs: Sequence[int],
    activation: Activation | Sequence[Activation] = "tanh",
    output_activation: Activation = "identity",
) -> Graph:
    """Builds a network. `activation` is the hidden units', or a list with one for every unit."""
    weights, bias = as_floats(weights, bias)
    pairs, units = tuple((int(a), int(b)) for a, b in links), range(n_inputs, n_inputs + len(bias))
    for node in outputs:
        if node not in units:
            raise ValueError(f"The output {node} is not among the units, which are {units}.")
    for source, target in pairs:
        if target not in units or source not in range(units.stop):
            raise ValueError(f"The link {(source, target)} does not lead from a node to a unit.")
    if len(set(pairs)) < len(pairs) or weights.shape != (len(pairs),):
        raise ValueError(f"Expected distinct links and one weight for each of the {len(pairs)}.")
    if isinstance(activation, str) or callable(activation):
        activation = [output_activation if unit in outputs else activation for unit in units]
    if len([activations.get(each) for each in activation]) != len(units):
        raise ValueError(f"Got {len(activation)} activations for {len(units)} units.")
    return Graph(weights, bias, pairs, tuple(activation), n_inputs, tuple(map(int, outputs)))


def init(
    key: Key,
    n_inputs: int,
    links: Links,
    outputs: Sequence[int],
    activation: Activation | Sequence[Activation] = "tanh",
    output_activation: Activation = "identity",
) -> Graph:
    """Draws weights of variance 1 / fan-in. The nodes run up to the highest that is named."""
    targets = np.array([target for _, target in links], int)
    spread = (3 / np.bincount(targets)[targets]) ** 0.5
    weights = draws.uniform(key, 0, (1, len(targets)))[0] * spread.astype(np.float32)
    bias = namespace(weights).zeros(max(np.max(links), *outputs) + 1 - n_inputs, np.float32)
    return from_weights(n_inputs, links, weights, bias, outputs, activation, output_activation)


def stages(net: Graph) -> tuple[list[list[int]], bool]:
    """The units in the order of updating, and whether there are loops."""
    from scipy.sparse import coo_array, csgraph  # slow to import, and needed only here

    nodes, (sources, targets) = net.n_inputs + len(net.bias), np.array(net.links).reshape(-1, 2).T
    linked = coo_array((np.ones(len(sources)), (sources, targets)), (nodes, nodes))
    loop_of = csgraph.connected_components(linked, connection="strong")[1]
    order = graphlib.TopologicalSorter[int](dict.fromkeys(loop_of, ()))
    for source, target in set(zip(loop_of[sources], loop_of[targets], strict=True)):
        if source != target:
            order.add(target, source)
    order.prepare()
    found = []
    while ready := order.get_ready():
        found.append(np.flatnonzero(np.isin(loop_of[net.n_inputs :], ready)).tolist())
        order.done(*ready)
    return [stage for stage in found if stage], bool((loop_of[sources] == loop_of[targets]).any())


def _sweep(net: Graph, state: Array, x: Array) -> Array:
    """The units' new values. Both they and the inputs have rows on their last axis."""
    sources, targets = np.array(net.links, np.int32).reshape(-1, 2).T
    matrix = jnp.zeros((len(state), len(x) + len(state)), x.dtype)
    matrix = matrix.at[targets - len(x), sources].set(net.weights.astype(x.dtype))
    drive = product(matrix[:, : len(x)], x) + net.bias.astype(x.dtype)[:, None]
    lateral = matrix[:, len(x) :]

    def update(kinds: tuple[Activation, ...], state: Array, units: Array) -> tuple[Array, None]:
        z = drive[units] + product(lateral[units], state)
        for kind in dict.fromkeys(kinds):
            places = np.flatnonzero([each == kind for each in kinds])
            state = state.at[units[places]].set(activations.evaluate(kind, z[places]))
        return state, None

    # Like stages in a row, as in a cascade, compile once.
    for kinds, alike in itertools.groupby(
        stages(net)[0], lambda stage: tuple(net.activations[unit] for unit in stage)
    ):
        state = jax.lax.scan(functools.partial(update, kinds), state, np.array(list(alike)))[0]
    return state


def _columns(net: Graph, x: Array) -> Array:
    chex.assert_shape(x, (..., net.n_inputs), custom_message="The network has other inputs.")
    return jnp.asarray(x, float_type(x, net.weights)).reshape(-1, net.n_inputs).T


def _outputs(net: Graph, state: Array, like: Array) -> Array:
    return state[np.array(net.outputs) - net.n_inputs].T.reshape(*like.shape[:-1], -1)


def step(net: Graph, state: Array | None, x: Any) -> tuple[Array, Array]:
    """One sweep from `state`, the units' values `(..., units)` or None for zeros.

    Gives the new state and the outputs, so `jax.lax.scan` can run it along a sequence.
    """
    columns = _columns(net, x := as_array(x))
    before = jnp.zeros((columns.shape[1], len(net.bias)), columns.dtype) if state is None else state
    after = _sweep(net, before.reshape(-1, len(net.bias)).T, columns)
    return after.T.reshape(*x.shape[:-1], -1), _outputs(net, after, x)


@BoundedJit
def _relaxed(net: Graph, x: Array, *, sweeps: int) -> Array:
    columns = _columns(net, x)
    state = jnp.zeros((len(net.bias), columns.shape[1]), columns.dtype)
    length = sweeps if stages(net)[1] else 1
    state, _ = jax.lax.scan(lambda s, _: (_sweep(net, s, columns), None), state, length=length)
    return _outputs(net, state, x)


def apply(net: Graph, x: Any, *, sweeps: int = 20) -> Array:
    """Maps inputs `(..., n_inputs)` to outputs. Loops run for `sweeps` sweeps, from rest."""
    return _relaxed(net, as_array(x), sweeps=sweeps)
