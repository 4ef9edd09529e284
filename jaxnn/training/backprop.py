"""Backpropagation, for any objective and any pytree.

`init` and `step` are the pieces; `fit` loops over them in compiled code. All three work under
`jit`, `vmap` and `grad`, though `grad` needs a `fit` with no `patience` and no `target`.

>>> import jax
>>> import numpy as np
>>> from jaxnn import losses, mlp
>>> key = jax.random.key(0)
>>> x, y = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), np.array([0, 1, 1, 0])
>>> objective = losses.supervised(mlp.apply, losses.cross_entropy)
>>> net = mlp.init(key, (2, 16, 2), "tanh")
>>> run = fit(key, objective, net, (x, y), rate=0.05, epochs=1000, target=0.01)
>>> Status(run.status).name, mlp.apply(run.params, x).argmax(axis=1).tolist()
('TARGET_REACHED', [0, 1, 1, 0])
"""

import dataclasses
import functools
from typing import Any

from jaxnn._runtime import batching, meshes
from jaxnn._runtime.compiling import BoundedJit, is_transformed
from jaxnn._runtime.records import Key, PyTree, hide
from jaxnn.core.losses import Objective
from jaxnn.core.status import Status
from jaxnn.training import epochs as loop
from jaxnn.training import run_state, whole
from jaxnn.training.descent import Info, State, init, step
from jaxnn.training.epochs import Part
from jaxnn.training.run_state import History, Run

__all__ = ["History", "Info", "Run", "State", "Status", "fit", "init", "resume", "step"]


def fit(
    key: Key,
    objective: Objective,
    params: PyTree,
    data: PyTree = None,
    *,
    valid: PyTree = None,
    score: Objective | None = None,
    epochs: int = 100,
    batch_size: int | None = 32,
    shuffle: bool = True,
    patience: Any = None,
    tolerance: Any = 0.0,
    target: Any = None,
    **settings: Any,
) -> Run:
    """Minimises `objective` over `params`.

    Args:
        key: fixes the order of rows and the keys that the objective gets.
        objective: `(params, batch, key) -> (loss, aux)`, such as `losses.supervised` makes. As
            under `jax.jit`, a global that it reads is fixed when it is first compiled: pass what
            changes by `jax.tree_util.Partial`.
        params: any pytree.
        data: any pytree of arrays with rows on the first axis. With `batch_size=None` they may
            differ in length. With no data, an epoch is one step, and the batch is None.
        valid: rows like `data`, scored after each epoch. The best-scoring weights are returned.
        score: the objective for `valid`; by default `objective`, without dropout.
        epochs: the most passes through `data`.
        batch_size: rows for each step: 1 is online learning and None is full-batch.
        shuffle: whether each epoch takes the rows in a new random order.
        patience: stop after this many epochs in which the score fell by no more than `tolerance`.
        target: stop once the score is this low. Without `valid`, the training loss is the score.
        **settings: `optimizer`, `rate`, `decay` and the other arguments of `init`.

    Returns:
        A `Run`, with `params`, `history` and `status`. Divergence is a status, not an exception.

    Raises:
        ValueError: if the objective fails on a NaN, an infinity or a label in data that are not
            traced.

    >>> import jax
    >>> from jaxnn import losses
    >>> line = losses.supervised(lambda slope, x: slope * x, losses.squared_error)
    >>> run = fit(jax.random.key(0), line, 0.0, ([1.0, 2.0], [3.0, 6.0]), rate=0.1, epochs=200)
    >>> round(float(run.params), 2)
    3.0
    """
    state = init(key, params, **settings)
    run = run_state.start(
        state, valid is not None, batch_size, shuffle, patience, target, tolerance
    )
    return resume(run, objective, data, valid=valid, score=score, epochs=epochs)


@BoundedJit
def _run_epochs(*arguments: PyTree, room: int) -> tuple[Run, run_state.Log]:
    return meshes.with_auto_axes(functools.partial(loop.run_epochs, room=room), *arguments)


def _part(objective: Objective, data: PyTree, name: str, run: Run, batch_size: int | None) -> Part:
    if not callable(objective):
        raise TypeError(
            f"The objective for {name} must be a function (params, batch, key) -> loss, such as "
            f"losses.supervised makes, but is {objective!r}."
        )
    if whole.is_needed(objective, data, run.batch_size is None):
        objective, data = whole.OnOneRow(objective, data is not None), whole.as_one_row(data)
    data, count = batching.as_data(data, name)
    rows = dataclasses.replace(batching.first_rows(count, batch_size), batches=None)
    return Part(hide(objective), data, rows)


def resume(
    run: Run,
    objective: Objective,
    data: PyTree = None,
    *,
    valid: PyTree = None,
    score: Objective | None = None,
    epochs: int = 100,
) -> Run:
    """Continues `run` for `epochs` more, exactly as if it had never paused."""
    run_state.check_resumable(run, valid is not None, epochs)
    train = _part(objective, data, "data", run, run.batch_size)
    if valid is not None:
        score = score or loop.default_score(objective)
        valid = _part(score, valid, "valid", run, loop.VALID_BATCH)
    is_fixed = is_transformed() and not run_state.may_stop_early(run.limits)
    later = loop.continued(_run_epochs, run, epochs, train, valid, fixed_length=is_fixed)
    loop.check_data(run, later, train, valid)
    return later
