"""From a grown genome to a trained network of a given size: train, prune and regrow, in rounds.

Pruning is gradual (Zhu and Gupta, 2017), and in each round a few cut links with large gradients are
tried again (Evci et al., 2020). A weight's saliency is w^2 sqrt(v), where v is Adam's mean squared
gradient.
"""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxnn._runtime.records import Array, record
from jaxnn.core.losses import Loss
from jaxnn.search import genomes
from jaxnn.search.genomes import Genome
from jaxnn.search.transfer import Batches

_ROUNDS, _PRUNING_ROUNDS = 12, 9
_REGROWTH = 0.3  # links on trial, for each one that is kept
_WARM_UP_STEPS, _COOLING_SHARE, _RATE_DECLINE = 30, 0.3, 0.6
# In each step a weight moves towards 0 by so much of the rate: faster, if it is about to be cut.
_SHRINKAGE, _DOOMED_SHRINKAGE = 0.01, 0.3
_ADAM = optax.scale_by_adam(b1=0.9, b2=0.99)


@record
class Limits:
    """The most weights that a network may keep; and the most inputs and units, or None for any."""

    weights: Array
    inputs: Array | None = None
    units: Array | None = None


@record
class Plan:
    """How long and how fast to train, and the batch to start from."""

    steps: Array
    rate: Array
    first_batch: Array


def _largest(scores: Array, count: Array) -> jax.Array:
    """Marks the largest of the positive float32 `scores`: `count` of them, or fewer in a tie."""
    # Such numbers are ordered as their bits are. Finding the threshold bit by bit is several
    # times as fast as XLA's sort on a CPU.
    bits = jax.lax.bitcast_convert_type(scores, np.int32)

    def refine(place: Array, threshold: Array) -> Array:
        higher = threshold | (np.int32(1 << 30) >> place)
        return jnp.where((bits >= higher).sum(dtype=np.float32) > count, higher, threshold)

    return bits > jax.lax.fori_loop(np.int32(0), np.int32(31), refine, np.int32(0))


def _within(genome: Genome, saliency: Array, limits: Limits) -> jax.Array:
    """The most salient connections that keep to the limits."""
    canvas, saliency = genome.canvas, jnp.where(genome.connected, saliency, 0)
    if limits.inputs is not None and limits.units is not None:
        of_sources = saliency.sum(axis=0)
        slots = _largest(of_sources[canvas.input_columns], limits.inputs)
        units = _largest(of_sources[canvas.hidden_columns], limits.units)
        sources = jnp.concatenate([np.ones(1, bool), slots, units])
        saliency = jnp.where(canvas.between(units) & sources[None, :], saliency, 0)
    return _largest(saliency, limits.weights)


def _limits_in(number: Array, grown: Limits, final: Limits) -> Limits:
    """A round's limits, which fall quickly at first and spend most rounds near the `final` ones."""
    left = jnp.maximum(1 - number.astype(np.float32) / _PRUNING_ROUNDS, 0) ** 3
    return jax.tree.map(lambda a, b: b * jnp.maximum(a / b, 1) ** left + 0.01, grown, final)


def _rate_at(step: Array, plan: Plan) -> jax.Array:
    step = step.astype(np.float32)
    done = step / plan.steps.astype(np.float32)
    warmth = jnp.minimum((step + 1) / _WARM_UP_STEPS, (1 - done) / _COOLING_SHARE)
    return plan.rate * jnp.minimum(warmth, 1) * (1 - _RATE_DECLINE * done)


def _counts(genome: Genome, like: Limits) -> Limits:
    marks = Limits(genome.connected, genome.live_slots, genome.live_units)
    counts = jax.tree.map(lambda marked: marked.sum(dtype=np.float32), marks)
    return Limits(counts.weights) if like.inputs is None else counts


def develop(genome: Genome, limits: Limits, plan: Plan, data: Batches, loss: Loss) -> Genome:
    """Trains a genome on `data`, while it is pruned to its `limits`. No new link appears."""
    canvas, steps_in_round = genome.canvas, plan.steps // _ROUNDS
    offered, grown = genome.connected, _counts(genome, limits)

    def train(number: Array, genome: Genome, adam: Any, shrinkage: Array) -> tuple[Genome, Any]:
        connected, shrinkage = canvas.split(genome.connected), canvas.split(shrinkage)

        def objective(blocks: list[Array], batch: Array) -> Array:
            x, targets, _ = data.at(batch)
            return loss(genomes.apply_blocks(genome, blocks, x), targets).mean()

        def step(count: Array, carry: tuple[list[Array], Any]) -> tuple[list[Array], Any]:
            (blocks, adam), rate = carry, _rate_at(count, plan)
            # Absent links get their gradients too, which say where to regrow.
            gradients = jax.grad(objective)(blocks, (plan.first_batch + count) % data.count)
            with jax.numpy_dtype_promotion("standard"):  # Optax raises floats to integer powers
                updates, adam = _ADAM.update(gradients, adam)

            def moved(weights: Array, update: Array, exists: Array, shrink: Array) -> Array:
                return jnp.where(exists, weights - rate * (update + shrink * jnp.sign(weights)), 0)

            return jax.tree.map(moved, blocks, updates, connected, shrinkage), adam

        first, start = number * steps_in_round, (canvas.split(genome.weights), adam)
        blocks, adam = jax.lax.fori_loop(first, first + steps_in_round, step, start)
        return dataclasses.replace(genome, weights=canvas.join(blocks)), adam

    def one_round(number: Array, carry: tuple[Genome, Any]) -> tuple[Genome, Any]:
        genome, adam = carry
        mean, mean_square = canvas.join(adam.mu), canvas.join(adam.nu)
        saliency = genome.weights**2 * jnp.sqrt(mean_square)
        now_and_next = jax.vmap(_limits_in, (0, None, None))(
            number + np.arange(2, dtype=np.int32), grown, limits
        )
        kept, safe = jax.vmap(_within, (None, None, 0))(genome, saliency, now_and_next)
        is_first, is_pruning = number == 0, (number > 0) & (number < _PRUNING_ROUNDS)

        genome = genomes.keep(genome, is_first | kept)
        is_absent = offered & canvas.between(genome.live_units) & ~genome.connected
        promise = jnp.where(is_absent & is_pruning, mean**2 / (mean_square + 1e-20), 0)
        connected = genome.connected | _largest(promise, _REGROWTH * now_and_next.weights[0])
        shrinkage = jnp.where(is_pruning & ~safe, _DOOMED_SHRINKAGE, np.float32(_SHRINKAGE))
        return train(number, dataclasses.replace(genome, connected=connected), adam, shrinkage)

    start = genome, _ADAM.init(canvas.split(genome.weights))
    return jax.lax.fori_loop(np.int32(0), np.int32(_ROUNDS), one_round, start)[0]
