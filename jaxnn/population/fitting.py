"""`fit` and `resume`: check a population's arguments, and hand its jobs to an executor."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxnn._runtime import batching, draws, forks
from jaxnn._runtime.progress import ProgressBar
from jaxnn._runtime.records import Key, PyTree, is_array
from jaxnn.core import checks, losses
from jaxnn.core.status import Status
from jaxnn.population import members
from jaxnn.population.executor import Executor
from jaxnn.population.jobs import Job
from jaxnn.population.solvers import BACKPROP, Solver
from jaxnn.training import diagnosis, run_state, whole
from jaxnn.training import epochs as loop
from jaxnn.training.run_state import Run


def _for_each(value: Any, count: int, name: str) -> list[Any]:
    if not isinstance(value, list):
        return [value] * count
    if len(value) != count:
        raise ValueError(f"{name} is a list of {len(value)}, but there are {count} members.")
    return value


def _check_solver(solver: Any) -> None:
    if not isinstance(solver, Solver):
        raise ValueError(
            f"solver must be population.Backprop() or population.Marquardt(), but is {solver!r}."
        )


def start(
    key: Key, params: PyTree, validated: bool, *, solver: Solver = BACKPROP, **settings: Any
) -> Run:
    """One member's run of no epochs, for `resume` or for a `Job`.

    Args:
        key, params: the member's own.
        validated: whether it will have validation rows.
        solver, **settings: as in `fit`, with one value each.

    Returns:
        A `backprop.Run`, held in NumPy arrays.

    >>> import jax
    >>> int(start(jax.random.key(0), {"slope": 2.0}, validated=False, rate=0.01).epochs)
    0
    """
    _check_solver(solver)
    return solver.start(key, members.on_host(params), validated, **members.on_host(settings))


def fit(
    key: Key,
    objective: Any,
    params: PyTree,
    data: PyTree = None,
    *,
    valid: PyTree = None,
    rows: Any = None,
    valid_rows: Any = None,
    score: Any = None,
    epochs: Any = 100,
    solver: Solver = BACKPROP,
    devices: Sequence[Any] | None = None,
    progress: bool | None = None,
    **settings: Any,
) -> list[Run]:
    """Trains each of `params`, and gives one `backprop.Run` for each, with NumPy leaves.

    Args:
        key: one key for each member, or a single one to derive them from.
        objective: as in `backprop.fit`; a list of them gives each member its own dropout.
        params: a list or tuple of members, or any other pytree that stacks them on the first axis.
            Under `losses.supervised(mlp.apply, ...)`, perceptrons of unlike shapes share programs.
            Otherwise a member is batched with those of its own shape.
        data, valid: as in `backprop.fit`, and shared by all members.
        rows: the numbers of the rows of `data` to train on, such as a fold; by default all.
        valid_rows: the numbers of the rows to validate on, in `valid` if given and else in `data`.
        solver: `Backprop()` or `Marquardt()`.
        devices: by default `jax.default_device` if set, and else every device of every process. All
            processes make the same call.
        progress: whether to show a bar; by default only on a terminal or in a notebook.
        score, epochs, **settings: as in `backprop.fit` or `marquardt.fit`. A list gives one value
            for each member, and so does a vector where a number is expected.

    Returns:
        The members' runs, in the order of `params`. One that diverges does not harm the others.

    >>> import jax
    >>> runs = fit(jax.random.key(0), lambda w, *_: (w - 3) ** 2, [0.0, 0.0], rate=[0.0, 0.1])
    >>> [round(float(run.params)) for run in runs]
    [0, 3]
    """
    forks.check()
    is_sequence = isinstance(params, Sequence) and not hasattr(params, "_fields")
    params = params if is_sequence else members.unstack(params)
    count = len(params)
    keys = np.array([draws.words(k) for k in key]) if isinstance(key, list) else draws.words(key)
    keys = [draws.fold(keys, i) for i in range(count)] if keys.ndim == 1 else list(keys)
    columns = {
        name: _for_each(list(np.asarray(v)) if is_array(v) and v.ndim == 1 else v, count, name)
        for name, v in settings.items()
    }
    validated = valid is not None or valid_rows is not None
    runs = [
        start(key, net, validated, solver=solver, **{name: c[i] for name, c in columns.items()})
        for i, (key, net) in enumerate(zip(_for_each(keys, count, "key"), params, strict=True))
    ]
    return resume(
        runs,
        objective,
        data,
        valid=valid,
        rows=rows,
        valid_rows=valid_rows,
        score=score,
        epochs=epochs,
        solver=solver,
        devices=devices,
        progress=progress,
    )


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
        checked.append(numbers.astype(np.int32, copy=False))
    return checked if one_for_each else checked * members


def _check_labels(job: Job, data: PyTree, valid: PyTree) -> None:
    """Names a label, among the job's own rows, that made it diverge."""
    if getattr(job.objective, "loss", None) is losses.squared_error:
        return
    state = job.run.state
    diagnosis.check_data(job.objective, state, data, "data", job.run.batch_size, rows=job.rows)
    if job.run.validated:
        held, name = (data, "data") if valid is None else (valid, "valid")
        score = job.score or loop.default_score(job.objective)
        diagnosis.check_data(score, state, held, name, loop.VALID_BATCH, rows=job.valid_rows)


def _table(
    objectives: list[Any], data: PyTree, name: str, is_full_batch: bool
) -> tuple[list[Any], PyTree, int]:
    """The objectives and the checked data, as rows; and how many those are."""
    if whole.is_needed(objectives[0], data, is_full_batch):
        checks.check_leaves(batching.as_arrays(data), name)
        objectives = [whole.OnOneRow(objective, data is not None) for objective in objectives]
        data = whole.as_one_row(data)
    return objectives, *checks.host_data(data, name, objectives[0])


def resume(
    runs: Sequence[Run],
    objective: Any,
    data: PyTree = None,
    *,
    valid: PyTree = None,
    rows: Any = None,
    valid_rows: Any = None,
    score: Any = None,
    epochs: Any = 100,
    solver: Solver = BACKPROP,
    devices: Sequence[Any] | None = None,
    progress: bool | None = None,
) -> list[Run]:
    """Continues `runs`, or any selection of them, for `epochs` more.

    Args:
        runs: from `fit`, `resume` or `start`.
        objective, data, and the rest: as in `fit`.

    Returns:
        The later runs, in the same order.

    >>> import jax
    >>> runs = fit(jax.random.key(0), square := lambda w, *_: w**2, [1.0, 2.0], epochs=3)
    >>> int(resume(runs[1:], square, epochs=2)[0].epochs)
    5
    """
    _check_solver(solver)
    if not (count := len(runs)):
        return []
    objectives = _for_each(objective, count, "objective")
    pairs = zip(_for_each(score, count, "score"), objectives, strict=True)
    scores = [score or loop.default_score(objective) for score, objective in pairs]
    is_full_batch = all(run.batch_size is None for run in runs)
    objectives, table, n_rows = _table(objectives, data, "data", is_full_batch)
    if valid is None:
        n_valid_rows = n_rows
    else:
        scores, valid, n_valid_rows = _table(scores, valid, "valid", is_full_batch)
    jobs = []
    for run, more, *details in zip(
        members.on_host(list(runs)),
        _for_each(epochs, count, "epochs"),
        objectives,
        scores,
        _row_numbers(rows, count, n_rows, "rows"),
        _row_numbers(valid_rows, count, n_valid_rows, "valid_rows"),
        strict=True,
    ):
        run_state.check_resumable(run, valid is not None or valid_rows is not None, more)
        jobs.append(Job(run, int(run.epochs) + more, *details))
    executor = Executor(table, valid, solver=solver, devices=devices)
    with ProgressBar(progress, "Training") as bar:
        later = executor.advance(jobs, on_progress=bar.advance)
    for job, trained in zip(jobs, later, strict=True):
        if trained.run.status == Status.DIVERGED:
            _check_labels(job, table, valid)
    return [job.run for job in later]
