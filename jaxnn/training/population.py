"""Trains many networks at once, on every core and device.

The arguments are those of `backprop.fit`, except that a list gives each member its own value.
Members may differ in seed, rate, rows, activation, depth and widths; given the same key, each
trains as it would alone. This runs on the host: inside `jit`, vmap `backprop.fit` instead.

>>> from jaxnn import losses, mlp
>>> key = jax.random.key(0)
>>> x = np.linspace(-3, 3, 64)[:, None]
>>> nets = [mlp.init(key, sizes, "tanh") for sizes in [(1, 1, 1), (1, 16, 8, 1)]]
>>> objective = losses.supervised(mlp.apply, losses.squared_error)
>>> small, large = fit(key, objective, nets, (x, np.sin(x)), rate=[0.03, 0.01], epochs=200)
>>> bool(large.best.score < small.best.score / 5)
True
"""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaxnn.core import checks, draws, forks
from jaxnn.core.records import Key, PyTree, is_array
from jaxnn.core.status import Status
from jaxnn.training import descent, diagnosis
from jaxnn.training import epochs as loop
from jaxnn.training.chunks import Job
from jaxnn.training.epochs import Run
from jaxnn.training.trainer import Trainer

_LOOP_SETTINGS = ("batch_size", "shuffle", "patience", "target", "tolerance")


def _for_each(value: Any, count: int, name: str) -> list[Any]:
    if not isinstance(value, list):
        return [value] * count
    if len(value) != count:
        raise ValueError(f"{name} is a list of {len(value)}, but there are {count} members.")
    return value


def _on_host(tree: PyTree) -> PyTree:
    def move(leaf: Any) -> Any:
        keep = not isinstance(leaf, jax.Array) or draws.is_typed(leaf)
        return leaf if keep else np.asarray(leaf)

    return jax.tree.map(move, tree)


def start(key: Key, params: PyTree, validated: bool, **settings: Any) -> Run:
    """A member's run of no epochs, held in NumPy arrays."""
    stopping = {name: settings.pop(name) for name in _LOOP_SETTINGS if name in settings}
    state = descent.init(key, _on_host(params), **{"flat_limit": np.inf} | _on_host(settings))
    return loop.start(state, validated, **_on_host(stopping))


def fit(
    key: Key,
    objective: Any,
    params: Sequence[PyTree],
    data: PyTree,
    *,
    valid: PyTree = None,
    rows: Any = None,
    valid_rows: Any = None,
    score: Any = None,
    epochs: Any = 100,
    devices: Sequence[Any] | None = None,
    **settings: Any,
) -> list[Run]:
    """Trains each of `params`, and gives one `backprop.Run` for each, with NumPy leaves.

    Args:
        key: one key for each member, or a single one to derive them from.
        objective: as in `backprop.fit`; a list of them gives each member its own dropout.
        params: the members. Under `losses.supervised(mlp.apply, ...)`, perceptrons of unlike shapes
            share programs. Otherwise a member is batched with those of its own shape.
        data, valid: shared by all members.
        rows: the numbers of the rows of `data` to train on, such as a fold; by default all.
        valid_rows: the numbers of the rows to validate on, in `valid` if given and else in `data`.
        devices: by default `jax.default_device` if set, and else every device of every process. All
            processes make the same call.
        score, epochs, **settings: as in `backprop.fit`. A list gives one value for each member, and
            so does a vector where a number is expected.

    Returns:
        The members' runs, in the order of `params`. One that diverges does not harm the others.
    """
    forks.check()
    count = len(params)
    keys = np.array([draws.words(k) for k in key]) if isinstance(key, list) else draws.words(key)
    keys = [draws.fold(keys, i) for i in range(count)] if keys.ndim == 1 else list(keys)
    columns = {
        name: _for_each(list(np.asarray(v)) if is_array(v) and v.ndim == 1 else v, count, name)
        for name, v in settings.items()
    }
    validated = valid is not None or valid_rows is not None
    runs = [
        start(key, net, validated, **{name: column[i] for name, column in columns.items()})
        for i, (key, net) in enumerate(zip(_for_each(keys, count, "key"), params, strict=True))
    ]
    shared = {"valid": valid, "rows": rows, "valid_rows": valid_rows, "score": score}
    return resume(runs, objective, data, epochs=epochs, devices=devices, **shared)


def _row_numbers(rows: Any, members: int, count: int, name: str) -> list[Any]:
    if rows is None:
        return [None] * members
    one_for_each = len(rows) > 0 and np.ndim(rows[0]) > 0
    every = _for_each(list(rows), members, name) if one_for_each else [rows]
    checked = []
    for numbers in map(np.asarray, every):
        if numbers.dtype == bool and len(numbers) == count:
            numbers = np.flatnonzero(numbers)
        if (
            not len(numbers)
            or numbers.dtype.kind not in "iu"
            or numbers.min() < 0
            or numbers.max() >= count
        ):
            raise ValueError(f"{name} must hold one or more row numbers from 0 to {count - 1}.")
        checked.append(numbers.astype(np.int32))
    return checked if one_for_each else checked * members


def _check_labels(job: Job, state: descent.State, data: PyTree, valid: PyTree) -> None:
    """Names a label, among the job's own rows, that made it diverge."""
    diagnosis.check_data(job.objective, state, data, "data", job.run.batch_size, rows=job.rows)
    if job.run.validated:
        held, name = (data, "data") if valid is None else (valid, "valid")
        score = job.score or loop.default_score(job.objective)
        diagnosis.check_data(score, state, held, name, loop.VALID_BATCH, rows=job.valid_rows)


def resume(
    runs: Sequence[Run],
    objective: Any,
    data: PyTree,
    *,
    valid: PyTree = None,
    rows: Any = None,
    valid_rows: Any = None,
    score: Any = None,
    epochs: Any = 100,
    devices: Sequence[Any] | None = None,
) -> list[Run]:
    """Continues `runs`, or any selection of them, for `epochs` more."""
    members = len(runs)
    if not members:
        return []
    objectives = _for_each(objective, members, "objective")
    data, count = checks.host_data(data, "data", objectives[0])
    valid, valid_count = (
        (None, count) if valid is None else checks.host_data(valid, "valid", objectives[0])
    )
    jobs = []
    for run, more, *details in zip(
        _on_host(list(runs)),
        _for_each(epochs, members, "epochs"),
        objectives,
        _for_each(score, members, "score"),
        _row_numbers(rows, members, count, "rows"),
        _row_numbers(valid_rows, members, valid_count, "valid_rows"),
        strict=True,
    ):
        loop.check_resumable(run, valid is not None or valid_rows is not None, more)
        jobs.append(Job(run, int(run.epochs) + more, *details))
    starts = [job.run.state for job in jobs]
    Trainer(data, valid, devices=devices).advance(jobs)
    for job, state in zip(jobs, starts, strict=True):
        if job.run.status == Status.DIVERGED:
            _check_labels(job, state, data, valid)
    return [job.run for job in jobs]
