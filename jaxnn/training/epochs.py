"""The compiled loop over epochs: validation, the best weights, stopping and history."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn._runtime import batching, draws, meshes
from jaxnn._runtime.arrays import namespace, next_power_of_two
from jaxnn._runtime.batching import Rows
from jaxnn._runtime.records import Array, PyTree, is_array, is_traced, record, reveal, static
from jaxnn.core.losses import Objective, Supervised, loss_and_aux
from jaxnn.core.packing import Packed
from jaxnn.core.status import Status
from jaxnn.training import descent, diagnosis, factories
from jaxnn.training.descent import State

VALID_BATCH = 256
_NEVER = 2**30
_NO_AUX = jax.tree.structure(None)


@record
class History:
    """One entry for each epoch. Under `jit` or `vmap`, NaN stands for epochs that were not run.

    Attributes:
        loss: the mean training loss over the epoch's batches.
        score: the validation score, or `loss` without validation rows.
        error: the `metric` on the rows of `score` if there is one, and otherwise `score`.
        aux: the objective's aux, with the epoch means of its scalars and None for the rest; None
            if it has no scalar.
    """

    loss: Array
    score: Array
    error: Array
    aux: Any = None


@record
class Log:
    """What one call adds to a `History`: a row of loss, score, error and scalars for each epoch."""

    table: Array
    aux: Any = static()  # the structure of those scalars


@record
class Best:
    """The best weights of a run, and the epoch (counted from 1) that made them."""

    weights: Packed
    frozen: tuple[Array, ...]
    epoch: Array
    score: Array
    error: Array


@record
class Limits:
    """When a run stops early, and the marks against which that is judged."""

    patience: Array
    target: Array
    tolerance: Array
    mark: Array  # the last score that counted as an improvement
    waited: Array
    first_loss: Array


@record
class Run:
    """A training run, which `resume` can continue exactly.

    Attributes:
        state: where the last step left off.
        best: the epoch with the lowest validation score; without validation, the last sound one.
        epochs: how many epochs have been run.
        status: a `Status` code.
    """

    state: Any
    best: Best
    limits: Limits
    epochs: Array
    status: Array
    history: History
    batch_size: int | None = static()
    shuffle: bool = static()
    validated: bool = static()

    @property
    def params(self) -> PyTree:
        """The best parameters; without validation the latest, unless training diverged."""
        chosen = self.best.weights, self.best.frozen
        if not self.validated:
            status = self.status if is_traced(self.status) else np.asarray(self.status)
            failed = status == Status.DIVERGED.value
            latest = self.state.weights, self.state.frozen
            if is_traced(failed) or np.ndim(failed):
                select: Any = jnp.where
                for _ in range(np.ndim(failed)):
                    select = jax.vmap(select)
                chosen = jax.tree.map(functools.partial(select, failed), chosen, latest)
            elif not failed:
                chosen = latest
        return descent.unpack(self.state.layout, *chosen)

    def __repr__(self) -> str:
        def show(value: Any, form: Callable[[Any], str] = "{:.4g}".format) -> str:
            if is_traced(value) or not is_array(value):  # a tracer, or a stand-in for an array
                return str(value)
            if value.size > 1:
                return f"<{'x'.join(map(str, value.shape))} values>"
            return form(value.item())

        status = show(self.status, lambda code: Status(code).name)
        return (
            f"Run(status={status}, epochs={show(self.epochs, str)},\n"
            f"    best: epoch={show(self.best.epoch, str)}, score={show(self.best.score)}, "
            f"error={show(self.best.error)},\n"
            f"    params: {sum(self.state.layout.sizes):,} trained weights)"
        )


@record
class Part:
    """An objective, and the rows on which it is evaluated."""

    objective: Any  # hidden
    data: PyTree
    rows: Rows


def start(
    state: Any,
    validated: bool,
    batch_size: int | None = 32,
    shuffle: bool = True,
    patience: Any = None,
    target: Any = None,
    tolerance: Any = 0.0,
) -> Run:
    """A run of no epochs. `backprop.fit` describes the settings."""
    if batch_size is not None and not (isinstance(batch_size, int | np.integer) and batch_size > 0):
        raise ValueError(f"batch_size must be a positive integer or None, but is {batch_size!r}.")
    if isinstance(state, State):
        stopping = {"patience": patience, "target": target}
        is_usual = isinstance(tolerance, float) and not tolerance
        factories.refuse_ambiguous(
            state.optimizer.rule, **stopping, tolerance=None if is_usual else tolerance
        )
    dtype = jax.tree.leaves(state.weights)[0].dtype
    zero, never, empty = np.int32(0), dtype.type(np.inf), np.zeros(0, dtype)

    def number(value: Any, default: Any, dtype: Any) -> Array:
        value = default if value is None else value
        return value.astype(dtype) if isinstance(value, jax.Array) else np.asarray(value, dtype)

    limits = Limits(
        patience=number(patience, _NEVER, np.int32),
        target=number(target, -np.inf, dtype),
        tolerance=number(tolerance, 0, dtype),
        mark=never,
        waited=zero,
        first_loss=never,
    )
    best = Best(state.weights, state.frozen, zero, never, never)
    shuffle = shuffle and batch_size is not None
    return Run(
        state,
        best,
        limits,
        zero,
        zero,
        History(empty, empty, empty),
        batch_size,
        shuffle,
        validated,
    )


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
    return jnp.full(length, value, run.best.score.dtype) + (0 * run.epochs).astype(
        run.best.score.dtype
    )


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


def _squared_norm(weights: Packed) -> Array:
    return sum(jnp.sum(leaf * leaf) for leaf in jax.tree.leaves(weights))


def judge(run: Run, state: Any, loss: Array, first_loss: Array, score: Array, error: Array) -> Run:
    """The run after an epoch that ended in `state` with these results."""
    size, limits = _squared_norm(state.weights), run.limits
    leapt = size > 100 * (_squared_norm(run.state.weights) + 1)
    # Adam's steps are bounded, so it can blow up without ever overflowing.
    blown_up = leapt & (loss > 1e3 * (jnp.abs(first_loss) + 1))
    diverged = blown_up | ~jnp.isfinite(loss + score + size)

    # Without validation, the harm of a leap shows only in the next epoch's loss.
    keep = ~diverged & (score < run.best.score if run.validated else ~leapt)
    latest = Best(state.weights, state.frozen, run.epochs + 1, score, error)
    best = jax.tree.map(lambda new, old: jnp.where(keep, new, old), latest, run.best)
    if state.merge is None:
        best = dataclasses.replace(best, frozen=run.best.frozen)  # nothing changes them

    improved = score < limits.mark - limits.tolerance
    waited = jnp.where(improved, 0, limits.waited + 1)
    mark = jnp.where(improved, score, limits.mark)
    status = np.int32(Status.EPOCH_LIMIT)
    for code, applies in (
        (Status.STALLED, ~improved & (waited >= limits.patience)),
        (Status.TARGET_REACHED, score <= limits.target),
        (Status.DIVERGED, diverged),
    ):
        status = jnp.where(applies, np.int32(code), status)  # type: ignore[assignment]
    limits = dataclasses.replace(limits, mark=mark, waited=waited, first_loss=first_loss)
    return dataclasses.replace(
        run, state=state, best=best, limits=limits, epochs=run.epochs + 1, status=status
    )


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
            return jax.lax.cond(is_going(run), run_epoch, lambda run: (run, blank), run)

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
        return judge(run, state, loss, first_loss, score, error), entry

    return repeat(run_epoch, run, epochs, room, aux)


def may_stop_early(limits: Limits) -> bool:
    """False if it is known that there is neither a patience nor a target."""
    given = limits.patience, limits.target
    return is_traced(given) or not (np.all(given[0] == _NEVER) and np.all(given[1] == -np.inf))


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
    later, log = program(without_history(run), *parts, count, room=room, **static)
    table = log.table
    if not is_traced(table):
        # Slicing it on the device would compile.
        table, epochs = np.asarray(table), int(later.epochs) - int(run.epochs)
    # These come back traced, and `may_stop_early` could no longer read them.
    limits = dataclasses.replace(
        later.limits, patience=run.limits.patience, target=run.limits.target
    )
    later = dataclasses.replace(later, limits=limits)
    return with_history(later, run.history, Log(table[:epochs], log.aux))


def without_history(run: Run) -> Run:
    """The run as `run_epochs` takes it: a growing history would compile at every call."""
    return dataclasses.replace(run, history=None)  # type: ignore[arg-type]


def with_history(run: Run, earlier: History, log: Log) -> Run:
    """Puts back the `earlier` history, followed by `log`. Earlier aux of another kind is NaN."""
    xp, (old_aux, structure) = namespace(log.table), jax.tree.flatten(earlier.aux)
    if structure != log.aux:
        old_aux = [np.full(len(earlier.loss), np.nan, log.table.dtype)] * log.aux.num_leaves
    columns = (earlier.loss, earlier.score, earlier.error, *old_aux)
    loss, score, error, *aux = (
        xp.concatenate([old, log.table[:, i]]) for i, old in enumerate(columns)
    )
    return dataclasses.replace(run, history=History(loss, score, error, log.aux.unflatten(aux)))


def with_aux(run: Run, structure: Any) -> Run:
    """The run with a history whose aux has this structure."""
    nothing = np.zeros((0, 3 + structure.num_leaves), run.history.loss.dtype)
    return with_history(run, run.history, Log(nothing, structure))


def check_data(before: Run, after: Run, train: Part, valid: Part | None) -> None:
    """Names what is wrong with the data, if the run diverged or its status is not known yet."""
    is_known = not is_traced(after.status)
    if is_known and int(after.status) != Status.DIVERGED:
        return
    for name, part in (("data", train), ("valid", valid)):
        if part is not None:
            arguments = reveal(part.objective), before.state, part.data, name, part.rows.batch_size
            diagnosis.check_data(*arguments, trained=part is train, failed=is_known)


def check_resumable(run: Run, validated: bool, epochs: Any) -> None:
    if not isinstance(epochs, int | np.integer) or epochs < 0:
        raise ValueError(f"epochs must be an integer of at least 0, but is {epochs!r}.")
    if run.validated != validated:
        raise ValueError(
            f"This run began {'with' if run.validated else 'without'} validation rows, and must "
            "go on in the same way for its scores to be comparable."
        )
