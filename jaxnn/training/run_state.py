"""A training run's record: its history, its best weights, and when it stops."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn._runtime.arrays import namespace
from jaxnn._runtime.records import Array, PyTree, is_array, is_traced, record, static
from jaxnn.core.packing import Packed
from jaxnn.core.status import Status
from jaxnn.training import descent, factories
from jaxnn.training.descent import State

_NEVER = 2**30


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
        status = jnp.where(applies, np.int32(code), status)
    limits = dataclasses.replace(limits, mark=mark, waited=waited, first_loss=first_loss)
    return dataclasses.replace(
        run, state=state, best=best, limits=limits, epochs=run.epochs + 1, status=status
    )


def may_stop_early(limits: Limits) -> bool:
    """False if it is known that there is neither a patience nor a target."""
    given = limits.patience, limits.target
    return is_traced(given) or not (np.all(given[0] == _NEVER) and np.all(given[1] == -np.inf))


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


def check_resumable(run: Run, validated: bool, epochs: Any) -> None:
    if not isinstance(epochs, int | np.integer) or epochs < 0:
        raise ValueError(f"epochs must be an integer of at least 0, but is {epochs!r}.")
    if run.validated != validated:
        raise ValueError(
            f"This run began {'with' if run.validated else 'without'} validation rows, and must "
            "go on in the same way for its scores to be comparable."
        )
