"""The compiled loop over epochs: batches, validation and the log of what each gave."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn._runtime import batching, draws, meshes
from jaxnn._runtime.arrays import next_power_of_two
from jaxnn._runtime.batching import Rows
from jaxnn._runtime.records import Array, PyTree, is_array, is_traced, record, reveal
from jaxnn.core.losses import Objective, Supervised, loss_and_aux
from jaxnn.core.status import Status
from jaxnn.training import descent, diagnosis, run_state
from jaxnn.training.descent import State
from jaxnn.training.run_state import Log, Run

VALID_BATCH = 256
_NO_AUX = jax.tree.structure(None)


@record
class Part:
    """An objective, and the rows on which it is evaluated."""

    objective: Any  # hidden
    data: PyTree
    rows: Rows


def default_score(objective: Objective) -> Objective:
    """The objective itself, without dropout."""
    if isinstance(objective, Supervised):
        return dataclasses.replace(objective, dropout=None)
    return objective


def can_mask(objective: Any) -> bool:
    """Whether filler rows can be kept out of the objective, so that row counts can be traced."""
    return isinstance(objective, Supervised)


def _mean_weight(part: Part, dtype: Any) -> Array | None:
    weights = Supervised.sample_weights(part.data) if can_mask(part.objective) else None
    if weights is None:
        return None
    positions = jnp.arange(
        len(weights if part.rows.index is None else part.rows.index), dtype=np.int32
    )
    used = batching.take(weights, part.rows.numbers(positions)).astype(dtype)
    return jnp.mean(used, where=positions < part.rows.count)


def _on_batch(
    objective: Any, batch: PyTree, real: Array | None, mean_weight: Array | None, dtype: Any
) -> tuple[Objective, Array]:
    """The objective with the filler rows masked, and the number of real rows."""
    size = len(jax.tree.leaves(batch)[0])
    if real is None:
        return objective, dtype.type(size)
    shares, count = (jnp.arange(size, dtype=np.int32) < real).astype(dtype), real.astype(dtype)
    if mean_weight is not None:
        # Not the batch's own mean, which would cancel the weight of a row that is shown alone.
        shares *= batch[2].astype(dtype) / mean_weight
    return functools.partial(objective.weighted_sum, shares=shares / count), count


def _scalars(aux: Any) -> Any:
    """`aux` with None in place of all but its real scalars; None if it has none."""

    def is_scalar(leaf: Any) -> bool:
        if not is_array(leaf):
            return isinstance(leaf, int | float)
        kinds = (jnp.floating, jnp.integer, jnp.bool_)
        return leaf.ndim == 0 and any(jnp.issubdtype(leaf.dtype, kind) for kind in kinds)

    scalars = jax.tree.map(lambda leaf: leaf if is_scalar(leaf) else None, aux)
    return scalars if jax.tree.leaves(scalars) else None


def _on_any_batch(state: Any, part: Part) -> tuple[Array, Any]:
    """The loss and the scalar aux on some batch, for a caller that wants only their types."""
    objective, params = reveal(part.objective), state.layout.unpack(state.weights, state.frozen)
    objective = objective.at(state.step) if can_mask(objective) else objective
    batch = batching.take(part.data, np.zeros(part.rows.batch_size, np.int32))
    loss, aux = loss_and_aux(objective(params, batch, draws.as_key(state.key)))
    return loss, _scalars(aux)


def aux_structure(state: Any, part: Part) -> Any:
    """The structure of `History.aux`."""
    if can_mask(part.objective):  # which spares a trace
        return jax.tree.structure(None if part.objective.metric is None else 0)
    return jax.tree.structure(jax.eval_shape(lambda: _on_any_batch(state, part)[1]))


def _filled(length: int, value: float, run: Run) -> Array:
    """A vector that a loop may carry beside `run`.

    Made from `run`, it is batched or sharded as that is, so JAX need not trace the loop again.
    """
    dtype = run.best.score.dtype
    return jnp.full(length, value, dtype) + (0 * run.epochs).astype(dtype)


def _train_epoch(
    run: Run, part: Part, mean_weight: Array | None, n_aux: int
) -> tuple[State, Array, Array]:
    """Gives the state after an epoch, its mean loss and aux, and the run's very first loss."""
    objective, dtype = reveal(part.objective), run.best.score.dtype

    def visit(carry: Any, batch: PyTree, real: Array | None) -> Any:
        state, sums = carry
        now = objective.at(state.step) if can_mask(objective) else objective
        masked, count = _on_batch(now, batch, real, mean_weight, dtype)
        new_state, info = descent.step(masked, state, batch)
        values = [jnp.asarray(v, dtype) for v in (info.loss, *jax.tree.leaves(_scalars(info.aux)))]
        first_loss = jnp.where(state.step == 0, values[0], 0)
        return new_state, sums + jnp.stack([count, first_loss, *(count * v for v in values)])

    # Steps fold their own, non-negative, counts into the same key.
    key = draws.fold(run.state.key, -1 - run.epochs) if run.shuffle else None
    carry = run.state, _filled(3 + n_aux, 0, run)
    state, sums = batching.sweep(
        visit, carry, part.data, part.rows, key, masked=can_mask(objective)
    )
    return state, sums[2:] / sums[0], jnp.where(run.epochs == 0, sums[1], run.limits.first_loss)


def _validate(
    state: State, part: Part, mean_weight: Array | None, zeros: Array
) -> tuple[Array, Array]:
    objective, params = reveal(part.objective), state.layout.unpack(state.weights, state.frozen)
    has_metric = can_mask(objective) and objective.metric is not None

    def visit(sums: Array, batch: PyTree, real: Array | None) -> Array:
        masked, count = _on_batch(objective, batch, real, mean_weight, sums.dtype)
        # The same key every epoch keeps a noisy score comparable.
        score, aux = loss_and_aux(masked(params, batch, draws.as_key(state.key)))
        error = aux if has_metric else score
        return sums + count * jnp.stack([jnp.ones_like(score), score, error]).astype(sums.dtype)

    sums = batching.sweep(visit, zeros, part.data, part.rows, None, masked=can_mask(objective))
    return sums[1] / sums[0], sums[2] / sums[0]


def repeat(
    run_epoch: Callable[[Run], tuple[Run, Array]],
    run: Run,
    epochs: Array | None,
    room: int,
    aux: Any = _NO_AUX,
) -> tuple[Run, Log]:
    """Runs up to `epochs` more epochs, and logs them in a table of `room` rows.

    With `epochs` of None it runs `room` epochs in a loop of fixed length, as `jax.grad` needs.
    """
    first, blank = run.epochs, _filled(3 + aux.num_leaves, np.nan, run)

    def is_going(run: Run) -> Array:
        return run.status == Status.EPOCH_LIMIT.value

    if epochs is None:

        def run_if_going(run: Run, _: None) -> tuple[Run, Array]:
            # Under `vmap`, a `cond` would copy the data for each member.
            choose = functools.partial(jnp.where, is_going(run))
            return jax.tree.map(choose, run_epoch(run), (run, blank))

        run, table = jax.lax.scan(run_if_going, run, length=room)
        return run, Log(table, aux)

    def unfinished(carry: tuple[Run, Array]) -> Array:
        return (carry[0].epochs < first + epochs) & is_going(carry[0])

    def advance(carry: tuple[Run, Array]) -> tuple[Run, Array]:
        is_now = jnp.arange(room, dtype=np.int32)[:, None] == carry[0].epochs - first
        later, entry = run_epoch(carry[0])
        return later, jnp.where(is_now, entry[None], carry[1])

    run, table = jax.lax.while_loop(unfinished, advance, (run, jnp.tile(blank[None], (room, 1))))
    return run, Log(table, aux)


def run_epochs(
    run: Run, train: Part, valid: Part | None, epochs: Array | None, room: int
) -> tuple[Run, Log]:
    """`repeat`, for gradient descent."""
    state, parts = run.state, [part for part in (train, valid) if part]
    run = meshes.varying_with(run, lambda: [_on_any_batch(state, part) for part in parts])
    dtype, aux = run.best.score.dtype, aux_structure(run.state, train)
    train_weight = _mean_weight(train, dtype)
    valid_weight = None if valid is None else _mean_weight(valid, dtype)
    has_metric = can_mask(train.objective) and train.objective.metric is not None

    def run_epoch(run: Run) -> tuple[Run, Array]:
        state, (loss, *means), first_loss = _train_epoch(run, train, train_weight, aux.num_leaves)
        if valid is None:
            score, error = loss, means[0] if has_metric else loss
        else:
            score, error = _validate(state, valid, valid_weight, _filled(3, 0, run))
        entry = jnp.stack([loss, score, error, *means])
        return run_state.judge(run, state, loss, first_loss, score, error), entry

    return repeat(run_epoch, run, epochs, room, aux)


def continued(
    program: Callable[..., tuple[Run, Log]],
    run: Run,
    epochs: int,
    *parts: PyTree,
    fixed_length: bool = False,
    **static: Any,
) -> Run:
    """The run after `program(run, *parts, epochs)`, a compiled `repeat`, with its whole history."""
    room = int(epochs) if fixed_length else max(128, next_power_of_two(int(epochs)))
    count = None if fixed_length else np.int32(epochs)
    later, log = program(run_state.without_history(run), *parts, count, room=room, **static)
    table = log.table
    if not is_traced(table):
        # Slicing it on the device would compile.
        table, epochs = np.asarray(table), int(later.epochs) - int(run.epochs)
    # These come back traced, and `may_stop_early` could no longer read them.
    limits = dataclasses.replace(
        later.limits, patience=run.limits.patience, target=run.limits.target
    )
    later = dataclasses.replace(later, limits=limits)
    return run_state.with_history(later, run.history, Log(table[:epochs], log.aux))


def check_data(before: Run, after: Run, train: Part, valid: Part | None) -> None:
    """Names what is wrong with the data, if the run diverged or its status is not known yet."""
    is_known = not is_traced(after.status)
    if is_known and int(after.status) != Status.DIVERGED:
        return
    for name, part in (("data", train), ("valid", valid)):
        if part is not None:
            arguments = reveal(part.objective), before.state, part.data, name, part.rows.batch_size
            diagnosis.check_data(*arguments, trained=part is train, failed=is_known)
