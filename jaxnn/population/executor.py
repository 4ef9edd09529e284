"""Runs a population's chunks, and keeps every core and device busy."""

import collections
import dataclasses
import threading
import time
from collections.abc import Callable, Sequence
from concurrent import futures
from typing import Any

import jax
import numpy as np

from jaxnn._runtime import forks, programs
from jaxnn._runtime.arrays import pad_rows
from jaxnn._runtime.records import PyTree
from jaxnn.core.activations import Activation
from jaxnn.core.status import Status
from jaxnn.population import chunks, placement
from jaxnn.population.chunks import Chunk
from jaxnn.population.grouping import Group
from jaxnn.population.jobs import Job, Resources
from jaxnn.population.planning import Planner
from jaxnn.population.solvers import BACKPROP, Solver
from jaxnn.training import epochs as loop
from jaxnn.training import run_state
from jaxnn.training.run_state import Log, Run

_SEGMENT_COST = 3e5  # microseconds of counted work between looks at the clock and at Ctrl-C


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during `Executor.advance`. Its `jobs` hold all that was done by then."""

    jobs: list[Job]


class Executor:
    """Trains jobs on one data set, call after call, for a caller that decides as it goes.

    `fit` and `resume` each make one. It takes the data as they are, without their checks.

    Args:
        data, valid: pytrees of NumPy arrays. Without `valid`, a job's `valid_rows` are in `data`.
        solver: the one that started the jobs' runs.
        devices: where to train, as in `fit`.
        activations: those that later jobs may use, so that the programs serve them too.
        epoch_rows: if given, an epoch of batches is a random sample of at most this many rows.

    Attributes:
        reuse: how many times the next call's work is expected in all.
        groups: the padded shapes compiled so far, which later calls reuse if `reuse` is above 1.

    >>> from jaxnn import population
    >>> run = population.start(jax.random.key(0), 0.0, validated=False, rate=0.1)
    >>> job = Job(run, until=3, objective=lambda w, batch, key: (w - batch.mean()) ** 2)
    >>> int(Executor(np.ones(4, np.float32)).advance([job])[0].run.epochs)
    3
    """

    def __init__(
        self,
        data: PyTree,
        valid: PyTree = None,
        *,
        solver: Solver = BACKPROP,
        devices: Sequence[Any] | None = None,
        activations: Sequence[Activation] = (),
        epoch_rows: int | None = None,
    ) -> None:
        forks.check()
        self.data, self.valid, self.solver = data, valid, solver
        self.devices = solver.devices(devices or placement.default_devices())
        self.groups: list[Group] = []
        self.reuse = 1.0
        self._planner = Planner(solver, data, valid, tuple(activations), epoch_rows)
        self._local = placement.local(self.devices)
        self._machine = placement.machine(self._local[0])
        self._placed: dict[Any, tuple[PyTree, PyTree]] = {}

    def workers(self) -> int:
        """How many chunks run at once, in all processes together."""
        return int(placement.agree(placement.threads(self._local))) * len(self.devices)

    def _data_on(self, device: Any) -> tuple[PyTree, PyTree]:
        def place(data: PyTree) -> PyTree:
            padded = jax.tree.map(lambda x: pad_rows(x, self.solver.capacity(data)), data)
            return jax.device_put(padded, device, may_alias=True)

        if device not in self._placed:
            data = place(self.data)
            self._placed[device] = data, data if self.valid is None else place(self.valid)
        return self._placed[device]

    def plan(self, jobs: Sequence[Job]) -> list[tuple[Chunk, Any]]:
        """The chunks that `advance` would run, the dearest first, each with its device."""
        least, planned = placement.least_chunks(self.devices), []
        for number, family in enumerate(self._planner.families(jobs)):
            share = -(-least * len(family.members) // len(jobs))
            resources = Resources(self._machine, self.groups, share, self.reuse)
            for group, its_chunks in self._planner.chunks(family, resources).items():
                if self.reuse > 1 and group.shape and group not in self.groups:
                    self.groups = [*self.groups, group]
                for chunk in its_chunks:
                    chunk.program = number, group
                    planned.append(chunk)
        planned.sort(key=lambda chunk: -chunk.cost)
        costs = [(chunk.program, chunk.cost) for chunk in planned]
        places = placement.assign(costs, len(self.devices), self._machine.compilation)
        return [(chunk, self.devices[place]) for chunk, place in zip(planned, places, strict=True)]

    def advance(
        self,
        jobs: Sequence[Job],
        deadline: float = np.inf,
        on_progress: Callable[[float], None] = lambda share: None,
    ) -> list[Job]:
        """Trains each job until its `until`, or until `time.monotonic()` passes `deadline`.

        Args:
            jobs: they are left as they are.
            deadline: is looked at about three times a second.
            on_progress: is called from worker threads, with each share of the work that is done.

        Returns:
            The jobs with their later runs.

        Raises:
            Interrupted: on Ctrl-C.
        """
        runs = [job.run for job in jobs]

        def later() -> list[Job]:
            return [dataclasses.replace(job, run=run) for job, run in zip(jobs, runs, strict=True)]

        try:
            with self.solver.precision():
                planned = self.plan(jobs)
                self._run_all(planned, runs, deadline, on_progress)
                if len(self._local) < len(self.devices):
                    self._exchange(planned, runs)
        except KeyboardInterrupt:
            interrupted = Interrupted()
            interrupted.jobs = later()
            raise interrupted from None
        return later()

    def _run_all(
        self,
        planned: list[tuple[Chunk, Any]],
        runs: list[Run],
        deadline: float,
        on_progress: Callable[[float], None],
    ) -> None:
        """Runs this process's chunks in threads, and puts their members' results into `runs`."""
        queues: dict[Any, collections.deque[Chunk]] = collections.defaultdict(collections.deque)
        for chunk, device in planned:
            if device in self._local:
                queues[chunk.program, device].append(chunk)
        costs = {name: sum(chunk.cost for chunk in queue) for name, queue in queues.items()}
        cancelled, x64 = threading.Event(), programs.setting("jax_enable_x64")

        def should_stop() -> bool:
            return cancelled.is_set() or time.monotonic() > deadline

        def report(cost: float) -> None:
            on_progress(cost / sum(costs.values()))

        def drain(queue: collections.deque[Chunk], device: Any, program: Any) -> None:
            while not should_stop():
                try:
                    chunk = queue.popleft()
                except IndexError:
                    return
                with jax.enable_x64(x64):
                    trained = self._run(chunk, device, program(), should_stop, report)
                for member, run in zip(chunk.members, trained, strict=True):
                    runs[member.number] = run

        threads = placement.threads(self._local)
        pools = {device: futures.ThreadPoolExecutor(threads) for device in self._local}
        try:
            # Threads that share an executable slow each other, so each takes a program of its own,
            # and they join another's only when none is left.
            drains, tasks = [], []
            for name in sorted(queues, key=lambda name: -costs[name]):
                if not should_stop():
                    queue, device = queues[name], name[1]
                    arguments = self.solver, *queue[0].arguments(*self._data_on(device))
                    program = programs.prepare(chunks.train, arguments, device)
                    drains.append((queue, device, program))
                    tasks.append(pools[device].submit(drain, *drains[-1]))
            tasks += [pools[work[1]].submit(drain, *work) for work in drains * (threads - 1)]
            for task in futures.as_completed(tasks):
                task.result()
        finally:
            cancelled.set()
            for pool in pools.values():
                pool.shutdown(cancel_futures=True)

    def _run(
        self,
        chunk: Chunk,
        device: Any,
        executable: Any,
        should_stop: Callable[[], bool],
        report: Callable[[float], None],
    ) -> list[Run]:
        """Trains one chunk in segments, and reports the cost of each."""
        run, train, valid, left = chunk.arguments(*self._data_on(device))
        segment = int(np.clip(_SEGMENT_COST // chunk.epoch_cost, 1, chunks.SEGMENT_EPOCHS))
        tables: list[np.ndarray] = []
        while left.any() and not (tables and should_stop()):
            run, log = executable(self.solver, run, train, valid, np.minimum(left, segment))
            tables.append(np.asarray(log.table)[..., :segment, :])
            going, before = np.asarray(run.status) == Status.EPOCH_LIMIT, left.max()
            left = np.where(going, np.maximum(left - segment, 0), 0).astype(np.int32)
            report(chunk.epoch_cost * float(before - left.max()))
        return chunk.unstack(run, Log(np.concatenate(tables, axis=-2), log.aux))

    def _exchange(self, planned: list[tuple[Chunk, Any]], runs: list[Run]) -> None:
        """Gives every process the runs that the others trained."""
        structures, numbers, trained_here = {}, [], []
        for chunk, device in planned:
            if chunk.program not in structures:
                run, train, *_ = chunk.first_alone().arguments(*self._data_on(self._local[0]))
                structures[chunk.program] = loop.aux_structure(run.state, train)
            for number in (member.number for member in chunk.members):
                runs[number] = run_state.with_aux(runs[number], structures[chunk.program])
                numbers.append(number)
                trained_here.append(runs[number] if device in self._local else None)
        shared = placement.share_trees(trained_here, [runs[number] for number in numbers])
        for number, run in zip(numbers, shared, strict=True):
            runs[number] = run
