"""A network as a chromosome: which inputs, units and connections exist, and their weights.

A `Genome` is a few arrays whose shapes depend only on its `Canvas`. So genomes stack and vmap, and
a new structure compiles nothing. `decode` turns one into an ordinary, compact `mlp.MLP`.

>>> from jaxnn import count_weights
>>> xor = mlp.from_weights([[[1, -1]], [[1]]], [[0], [0]], "abs")
>>> genome = encode(xor, Canvas(n_inputs=2, slots=2, widths=(4, 4), n_outputs=1))
>>> apply(genome, [[0, 0], [0, 1], [1, 0], [1, 1]])[:, 0].tolist()
[0.0, 1.0, 1.0, 0.0]
>>> decode(genome).sizes, count_weights(decode(genome))
((2, 1, 1), 3)
"""

import dataclasses
import functools
import itertools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxnn._runtime.arrays import as_array, namespace
from jaxnn._runtime.compiling import BoundedJit
from jaxnn._runtime.records import Array, record, static
from jaxnn.core import activations
from jaxnn.core.activations import Activation
from jaxnn.networks import mlp
from jaxnn.networks.mlp import MLP, Layer

ACTIVATIONS = ("tanh", "silu", "gaussian", "abs", "wave")


@dataclasses.dataclass(frozen=True)
class Canvas:
    """The room in which a genome lives. Each layer may read the inputs and all earlier layers.

    Attributes:
        n_inputs: the columns of the table.
        slots: how many of them a network can read at once.
        widths: the most units in each hidden layer.
        n_outputs: the outputs, which are linear.
        activations: those that a hidden unit may have.
        is_binary: whether the first of two logits stays 0, since only their difference counts.
    """

    n_inputs: int
    slots: int
    widths: tuple[int, ...]
    n_outputs: int
    activations: tuple[Activation, ...] = ACTIVATIONS
    is_binary: bool = False

    @property
    def n_hidden(self) -> int:
        return sum(self.widths)

    @property
    def input_columns(self) -> slice:
        """Where a genome's tables have the connections from the input slots."""
        return slice(1, 1 + self.slots)

    @property
    def hidden_columns(self) -> slice:
        """Where they have the connections from the hidden units."""
        return slice(1 + self.slots, None)

    @property
    def layers(self) -> list[slice]:
        """Each layer's rows in them. The last layer is the outputs."""
        ends = itertools.accumulate((*self.widths, self.n_outputs), initial=0)
        return list(itertools.starmap(slice, itertools.pairwise(ends)))

    @functools.cached_property
    def possible(self) -> np.ndarray:
        """The connections that may exist."""
        table = np.zeros((self.n_hidden + self.n_outputs, 1 + self.slots + self.n_hidden), bool)
        for rows in self.layers:
            table[rows, : 1 + self.slots + rows.start] = True
        table[self.n_hidden] &= not self.is_binary
        return table

    def split(self, table: Array) -> list[Array]:
        """Each layer's block of a table, without the columns that it cannot read."""
        return [table[rows, : 1 + self.slots + rows.start] for rows in self.layers]

    def join(self, blocks: Sequence[Array]) -> jax.Array:
        """Undoes `split`."""
        columns = self.possible.shape[1]
        return jnp.concatenate([jnp.pad(b, ((0, 0), (0, columns - b.shape[1]))) for b in blocks])

    def between(self, hidden: Array) -> Array:
        """The possible connections, if only the `hidden` units that are marked True exist."""
        xp = namespace(hidden)
        targets = xp.concatenate([hidden, np.ones(self.n_outputs, bool)])
        sources = xp.concatenate([np.ones(1 + self.slots, bool), hidden])
        return targets[:, None] & sources[None, :] & self.possible


@record
class Genome:
    """One network on a canvas.

    Attributes:
        weights: a row for each hidden unit, then for each output. The columns are the bias, the
            input slots, then the hidden units. An absent connection has the weight 0.
        connected: a table like `weights`, which is True where a connection exists.
        activations: for each hidden unit, its place in `canvas.activations`.
        inputs: for each slot, the column of the table that it reads.
    """

    weights: Array
    connected: Array
    activations: Array
    inputs: Array
    canvas: Canvas = static()

    @property
    def live_units(self) -> Array:
        """For each hidden unit, whether it reads more than a bias, and is read."""
        reads = self.connected[: self.canvas.n_hidden, 1:].any(axis=1)
        return reads & self.connected[:, self.canvas.hidden_columns].any(axis=0)

    @property
    def live_slots(self) -> Array:
        """For each input slot, whether it is read."""
        return self.connected[:, self.canvas.input_columns].any(axis=0)


def empty(canvas: Canvas) -> Genome:
    """The genome with no connection, in NumPy arrays."""
    shape = canvas.possible.shape
    choices, inputs = np.zeros(canvas.n_hidden, np.int32), np.arange(canvas.slots, dtype=np.int32)
    return Genome(np.zeros(shape, np.float32), np.zeros(shape, bool), choices, inputs, canvas)


def keep(genome: Genome, connections: Array) -> Genome:
    """Cuts all but the marked `connections`, then the units that this leaves dead."""
    genome = dataclasses.replace(genome, connected=genome.connected & connections)
    for _ in genome.canvas.widths:  # a unit's death may be the death of its neighbours
        connected = genome.connected & genome.canvas.between(genome.live_units)
        genome = dataclasses.replace(genome, connected=connected)
    weights = namespace(genome.connected).where(genome.connected, genome.weights, 0)
    return dataclasses.replace(genome, weights=weights)


def apply_blocks(genome: Genome, blocks: Sequence[Array], x: Array) -> jax.Array:
    """`apply` under a transformation, with `canvas.split(weights)` in place of the weights."""
    canvas = genome.canvas
    hidden = [
        functools.partial(_activate, canvas.activations, genome.activations[rows])
        for rows in canvas.layers[:-1]
    ]
    layers = tuple(
        Layer(block[:, 1:], block[:, 0], None, activation)
        for block, activation in zip(blocks, [*hidden, "identity"], strict=True)
    )
    # With columns first, as the forward pass has them, the gather copies whole rows.
    read = jnp.moveaxis(jnp.moveaxis(x, -1, 0)[genome.inputs], 0, -1)
    return mlp.apply(MLP(layers, shortcuts=True), read)


def _activate(options: tuple[Activation, ...], choices: Array, z: Array) -> Array:
    return activations.choose(options, choices, z.T).T


@BoundedJit
def _outputs(genome: Genome, x: Array) -> jax.Array:
    return apply_blocks(genome, genome.canvas.split(genome.weights), x)


def apply(genome: Genome, x: ArrayLike) -> jax.Array:
    """Maps inputs `(..., n_inputs)` to outputs `(..., n_outputs)`, through `mlp.apply`."""
    return _outputs(genome, as_array(x))


def decode(genome: Genome) -> MLP:
    """The same function as a sparse `mlp.MLP`, with no dead unit or input. It runs on the host."""
    genome = keep(jax.device_get(genome), np.asarray(genome.weights) != 0)
    canvas, live = genome.canvas, genome.live_units
    slots = np.flatnonzero(genome.live_slots)
    columns, places = np.unique(genome.inputs[slots], return_inverse=True)
    from_inputs = np.zeros((len(genome.weights), len(columns)), np.float32)
    np.add.at(from_inputs.T, places, genome.weights[:, 1 + slots].T)  # slots may share a column
    weights = np.hstack([from_inputs, genome.weights[:, canvas.hidden_columns][:, live]])

    layers, fan_in, bias = [], len(columns), genome.weights[:, 0]
    for rows in canvas.layers[:-1]:
        if len(units := rows.start + np.flatnonzero(live[rows])):
            functions = tuple(canvas.activations[choice] for choice in genome.activations[units])
            layers.append(Layer(weights[units, :fan_in], bias[units], None, functions))
            fan_in += len(units)
    layers.append(Layer(weights[canvas.n_hidden :].copy(), bias[canvas.n_hidden :].copy()))
    used = np.zeros(canvas.n_inputs, bool)
    used[columns] = True
    return MLP(tuple(layers), used=tuple(used.tolist()), shortcuts=True, sparse=True)


def encode(net: MLP, canvas: Canvas) -> Genome:
    """Draws a network on a canvas, on the host. What does not fit is cut, the weakest first.

    Args:
        net: an `mlp.MLP` such as `decode` gives: on scaled inputs, with linear outputs, with no
            more hidden layers than the canvas, and with none but its activations.
        canvas: the room to draw in.

    Returns:
        A genome in NumPy arrays.
    """
    matrix, genome = mlp.connection_matrix(net), empty(canvas)
    strength = np.abs(matrix).sum(axis=0)
    counts = [len(net.used_inputs), *net.sizes[1:-1]]
    rooms = [canvas.slots, *canvas.widths][: len(counts)]
    old, new, old_start, new_start = [0], [0], 1, 1  # columns of `matrix` and of the genome
    for count, room in zip(counts, rooms, strict=True):
        strongest = np.argsort(-strength[old_start : old_start + count], kind="stable")[:room]
        old += (old_start + np.sort(strongest)).tolist()
        new += range(new_start, new_start + len(strongest))
        old_start, new_start = old_start + count, new_start + room

    slots = min(counts[0], canvas.slots)
    old_units = np.array(old[1 + slots :], int) - 1 - counts[0]
    new_units = np.array(new[1 + slots :], int) - 1 - canvas.slots
    outputs = np.arange(-canvas.n_outputs, 0)
    drawn = matrix[np.ix_(np.r_[old_units, outputs], old)]
    genome.weights[np.ix_(np.r_[new_units, outputs], new)] = drawn
    genome.connected[:] = genome.weights != 0
    genome.inputs[:slots] = net.used_inputs[np.array(old[1 : 1 + slots], int) - 1]
    functions = [f for layer in net.layers for f in layer.unit_activations]
    genome.activations[new_units] = [canvas.activations.index(functions[u]) for u in old_units]
    return keep(genome, canvas.possible)
