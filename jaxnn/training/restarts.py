"""Trains a population by Levenberg-Marquardt in float64, one member at a time on each core."""

import collections
import dataclasses
import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from jaxnn.core.arrays import next_power_of_two, pad_rows, round_up
from jaxnn.core.records import PyTree
from jaxnn.core.status import Status
from jaxnn.training import epochs as loop
from jaxnn.training import marquardt, padding, placement
from jaxnn.training.chunks import Job
from jaxnn.training.epochs import Run

_SEGMENT_OPERATIONS = 1e10  # between looks at the clock and at Ctrl-C
_SEGMENT_EPOCHS = 128


def start(params: PyTree, validated: bool, patience: int | None = None, **settings: Any) -> Run:
    """A run of no epochs, held in float64 NumPy arrays."""
    with jax.enable_x64(True):
        wide = jax.tree.map(lambda leaf: np.asarray(leaf, np.float64), params)
        return loop.start(marquardt.init(wide, **settings), validated, None, False, patience)


def _part(data: PyTree, rows: Any) -> PyTree:
    """Those rows and their weights, filled up to a count that similar folds share."""
    x, y, *weights = data if rows is None else jax.tree.map(lambda part: part[rows], data)
    room = round_up(len(y), max(next_power_of_two(len(y)) // 16, 64 if y.ndim < 3 else 1))
    part = x, y, weights[0] if weights else np.ones(len(y))
    return jax.tree.map(lambda array: pad_rows(array.astype(np.float64), room), part)


def _padded(run: Run, options: Sequence[Any]) -> tuple[Run, Callable[[Run], Run]]:
    """The run in a shape that many perceptrons share, and the way back."""
    described = padding.describe(run.state.params) if options else None
    if described is None:
        return run, lambda same: same
    frame, shape, functions = described
    width = max(4, round_up(max(shape.widths), 8 if max(shape.widths) > 4 else 4))
    roomy = padding.Shape(0, (width,) * len(shape.widths))
    template = padding.template(frame, roomy, tuple(options))
    places = template.place(shape)

    def moved(run: Run, move: Callable[[Any], Any], frozen: Any, layout: Any) -> Run:
        weights, best = move(run.state.weights), move(run.best.weights)
        state = dataclasses.replace(run.state, weights=weights, frozen=frozen, layout=layout)
        best = dataclasses.replace(run.best, weights=best, frozen=frozen)
        return dataclasses.replace(run, state=state, best=best)

    def spread(weights: np.ndarray) -> np.ndarray:
        return np.bincount(places, weights, sum(template.layout.sizes))

    padded = moved(run, spread, template.masks(shape, functions), template.layout)
    return padded, lambda later: moved(later, lambda w: w[places], (), run.state.layout)


def advance(
    jobs: Sequence[Job],
    data: PyTree,
    valid: PyTree,
    devices: Sequence[Any],
    activations: Sequence[Any],
    deadline: float,
    on_progress: Callable[[float], None],
) -> None:
    """As `Trainer.advance`. Given the `activations` of a search, unlike shapes share programs."""
    locks = collections.defaultdict[Any, Any](threading.Lock)

    def train(job: Job, device: Any, should_stop: Callable[[], bool]) -> None:
        run, unpadded = _padded(job.run, activations)
        held = _part(valid or data, job.valid_rows) if run.validated else None
        parts = jax.device_put((_part(data, job.rows), held), device)
        weights = len(run.state.weights)
        work = weights**2 * (parts[0][1].size + weights)
        segment = int(np.clip(_SEGMENT_OPERATIONS // work, 1, _SEGMENT_EPOCHS))
        resume = functools.partial(
            marquardt.resume, apply=job.objective.apply, data=parts[0], valid=parts[1]
        )
        with locks[run.state.layout]:  # so that two threads do not compile the same program
            resume(run, epochs=0)
        while run.status == Status.EPOCH_LIMIT and run.epochs < job.until and not should_stop():
            epochs = min(segment, job.until - int(run.epochs))
            run = resume(run, epochs=epochs)
            run = jax.device_get(run)
            job.run = unpadded(run)
        on_progress(1 / len(jobs))

    with jax.enable_x64(True):
        dealt = placement.run_each(train, jobs, placement.distinct(devices), deadline)
    if len(placement.local(devices)) < len(devices):
        placement.exchange(dealt)
