"""Mutation and crossover of genomes: pure functions, for `jit` and `vmap`.

Both give a network that is larger than its parent and computes nearly the same. Training and
pruning, in `development`, then decide which of the new parts are worth their weights.
"""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn._runtime import draws
from jaxnn._runtime.records import Array, Key
from jaxnn.search import genomes
from jaxnn.search.genomes import Genome

_LOSES_A_UNIT = 0.5  # the share of children
_MOST_GROWTH = 0.4  # new units for each live one
_FEWEST_NEW_UNITS = 2.0  # on average
_WAVE_FREQUENCY = 4.5  # in radians for each unit of a scaled input, give or take a factor of 3


def _chances(key: Key, stream: int, count: int) -> jax.Array:
    """Numbers spread evenly over (0, 1)."""
    return jnp.asarray(draws.uniform(key, stream, (1, count))[0] + 1) / 2


def _gumbel(chances: Array) -> jax.Array:
    return -jnp.log(-jnp.log(chances))


def _rank(marked: Array) -> jax.Array:
    """For each place, how many before it are marked."""
    earlier = np.tri(len(marked), k=-1, dtype=bool)
    return jnp.sum(earlier & marked[None, :], axis=1, dtype=np.int32)


def _with_new_inputs(key: Key, genome: Genome, relevance: Array) -> Genome:
    """Gives the free slots other columns, drawn in proportion to their relevance."""
    canvas, live = genome.canvas, genome.live_slots
    columns = jnp.arange(canvas.n_inputs, dtype=np.int32)
    is_read = ((columns[:, None] == genome.inputs[None, :]) & live[None, :]).any(axis=1)
    priority = jnp.log(relevance + 1e-30) + _gumbel(_chances(key, 0, canvas.n_inputs))
    _, drawn = jax.lax.top_k(jnp.where(is_read, -jnp.inf, priority), canvas.slots)
    return dataclasses.replace(genome, inputs=jnp.where(live, genome.inputs, drawn[_rank(~live)]))


def _fresh_weights(key: Key, genome: Genome, relevance: Array, connected: Array) -> jax.Array:
    """Starting weights for every hidden unit. A wave reads one input, and the others read all."""
    canvas, hidden = genome.canvas, genome.canvas.n_hidden
    noise = draws.uniform(key, 1, (hidden, connected.shape[1]))
    fan_in = jnp.maximum(connected[:hidden].sum(axis=1, dtype=np.float32), 1)
    weights = noise[:, 1:] * jnp.sqrt(3 / fan_in)[:, None]

    odds = jnp.log(relevance + 1e-30)[genome.inputs] / 2
    slot = jnp.argmax(odds[None, :] + _gumbel(noise[:, canvas.input_columns] / 2 + 0.5), axis=1)
    frequency = _WAVE_FREQUENCY * 3 ** (2 * _chances(key, 2, hidden) - 1)
    waves = jax.nn.one_hot(slot, weights.shape[1], dtype=np.float32) * frequency[:, None]

    is_wave = jnp.array([f == "wave" for f in canvas.activations])[genome.activations][:, None]
    bias = jnp.where(is_wave, np.pi * noise[:, :1], noise[:, :1])
    return jnp.hstack([bias, jnp.where(is_wave, waves, weights)])


def mutate(key: Key, genome: Genome, relevance: Array) -> Genome:
    """Grows a genome: by new inputs, by new units, and by every link between the live ones.

    Half of the children first lose a unit. New links have the weight 0, so the rest of the function
    is kept. An empty genome is filled with units, which starts a network afresh.

    Args:
        key: fixes the child.
        genome: the parent.
        relevance: for each column of the table, in proportion to its chance of being tried.

    Returns:
        The child, on the same canvas.

    >>> canvas = genomes.Canvas(n_inputs=5, slots=2, widths=(3,), n_outputs=1)
    >>> child = mutate(jax.random.key(0), genomes.empty(canvas), jnp.array([0.0, 1, 0, 1, 0]))
    >>> sorted(child.inputs.tolist()), int(child.live_units.sum())
    ([1, 3], 3)
    """
    key, canvas, hidden = draws.words(key), genome.canvas, genome.canvas.n_hidden
    is_empty, (loss_chance, growth) = ~genome.connected.any(), _chances(key, 3, 2)

    victim = jnp.argmax(jnp.where(genome.live_units, _chances(key, 4, hidden), 0))
    spared = (jnp.arange(hidden) != victim) | (loss_chance > _LOSES_A_UNIT)
    genome = _with_new_inputs(key, genomes.keep(genome, canvas.between(spared)), relevance)

    live = genome.live_units
    n_live = live.sum(dtype=np.float32)
    wanted = jnp.maximum(_MOST_GROWTH * growth * n_live, _FEWEST_NEW_UNITS)
    is_new = ~live & (is_empty | (_chances(key, 5, hidden) * (hidden - n_live) < wanted))
    drawn = (_chances(key, 6, hidden) * len(canvas.activations)).astype(np.int32)
    genome = dataclasses.replace(genome, activations=jnp.where(is_new, drawn, genome.activations))

    connected = canvas.between(live | is_new)
    fresh = _fresh_weights(key, genome, relevance, connected)
    into_hidden = jnp.where(is_new[:, None], fresh, genome.weights[:hidden])
    weights = jnp.concatenate([into_hidden, genome.weights[hidden:]])
    return dataclasses.replace(
        genome, weights=jnp.where(connected, weights, 0), connected=connected
    )


def _pairs(free: Array, arriving: Array) -> jax.Array:
    """A table that marks, for each free place in turn, the next arriving one."""
    in_turn = _rank(free)[:, None] == _rank(arriving)[None, :]
    return in_turn & free[:, None] & arriving[None, :]


def crossover(key: Key, first: Genome, second: Genome) -> Genome:
    """Pools two parents' units, so that the child gives the mean of their outputs.

    The second parent's inputs and units move into the first one's free places, as far as they fit.

    Args:
        key: unused, since nothing is left to chance.
        first, second: genomes on the same canvas.

    Returns:
        The child.

    >>> from jaxnn import mlp
    >>> canvas = genomes.Canvas(n_inputs=1, slots=1, widths=(2,), n_outputs=1)
    >>> nets = [mlp.from_weights([[[1]], [[w]]], [[0], [0]], "abs") for w in (2, 4)]
    >>> child = crossover(jax.random.key(0), *(genomes.encode(net, canvas) for net in nets))
    >>> genomes.apply(child, [-1.0]).tolist()
    [3.0]
    """
    canvas, hidden = first.canvas, first.canvas.n_hidden
    mine, theirs = first.live_slots, second.live_slots
    shared = (first.inputs[:, None] == second.inputs[None, :]) & mine[:, None] & theirs[None, :]
    slots = shared | _pairs(~mine, theirs & ~shared.any(axis=0))
    units = [
        _pairs(~first.live_units[rows], second.live_units[rows]) for rows in canvas.layers[:-1]
    ]

    # For each of the child's columns and rows: whether the second parent gives it, and from where.
    moves = jax.scipy.linalg.block_diag(np.ones((1, 1), bool), slots, *units)
    has_column, column = moves.any(axis=1), moves.argmax(axis=1)
    has_unit, unit = has_column[canvas.hidden_columns], column[canvas.hidden_columns]
    unit -= 1 + canvas.slots
    has_row = jnp.concatenate([has_unit, np.ones(canvas.n_outputs, bool)])
    row = jnp.concatenate([unit, hidden + jnp.arange(canvas.n_outputs)])
    given = has_row[:, None] & has_column[None, :] & jnp.asarray(second.connected)[row][:, column]

    weights = first.weights + jnp.where(given, jnp.asarray(second.weights)[row][:, column], 0)
    pooled = Genome(
        weights=weights.at[hidden:].multiply(0.5),
        connected=first.connected | given,
        activations=jnp.where(has_unit, jnp.asarray(second.activations)[unit], first.activations),
        inputs=jnp.where(mine, first.inputs, jnp.asarray(second.inputs)[slots.argmax(axis=1)]),
        canvas=canvas,
    )
    return genomes.keep(pooled, canvas.possible)
