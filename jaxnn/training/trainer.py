"""The host's side of training a population: group the jobs, compile, and keep every core busy."""

import collections
import contextlib
import functools
import threading
import time
from collections.abc import Callable, Hashable, Sequence
from concurrent import futures
from typing import Any

import jax
import numpy as np

from jaxnn.core import batching
from jaxnn.core.activations import Activation
from jaxnn.core.arrays import next_power_of_two, pad_rows
from jaxnn.core.compiling import KEPT_PROGRAMS, signature
from jaxnn.core.records import PyTree, hide
from jaxnn.core.status import Status
from jaxnn.training import chunks, grouping, padding, placement
from jaxnn.training import epochs as loop
from jaxnn.training.chunks import Chunk, Job, Member
from jaxnn.training.epochs import Part
from jaxnn.training.grouping import Group

_SEGMENT_COST = 3e5  # microseconds of counted work between looks at the clock and at Ctrl-C
_ROUNDED_ROWS = 2**16  # up to here, copying the data costs less than compiling for its length

_CPU_OPTIONS = {
    "xla_backend_optimization_level": 1,  # compiles faster, and runs no slower
    "xla_cpu_multi_thread_eigen": False,  # each core has a chunk of its own
    "xla_cpu_prefer_vector_width": 512,
}


def _capacity(rows: int) -> int:
    """A row count that many data sets share."""
    return rows if rows > _ROUNDED_ROWS else max(loop.VALID_BATCH, next_power_of_two(rows))


@functools.lru_cache(maxsize=KEPT_PROGRAMS)
def _program(_: Hashable) -> tuple[Any, dict[Any, Any]]:
    """A function to lower, and its executable for each device."""
    return jax.jit(lambda *arguments: chunks.train(*arguments)), {}


def _compile(lowered: Any, device: Any, executables: dict[Any, Any]) -> Any:
    if device.platform == "cpu":
        # XLA renames its options from time to time, and these are only for speed.
        with contextlib.suppress(jax.errors.JaxRuntimeError):
            return executables.setdefault(device, lowered.compile(_CPU_OPTIONS))
    return executables.setdefault(device, lowered.compile())


class Trainer:
    """Trains jobs on one data set, call after call.

    Args:
        data, valid: pytrees of NumPy arrays. Without `valid`, a job's `valid_rows` are in `data`.
        devices: where to train; by default on every device of every process.
        reuse: how many times the first call's work is expected in all.
        activations: those that later jobs may use, so that the programs serve them too.
        epoch_rows: if given, an epoch is a random sample of at most this many rows.
        groups: those of an earlier trainer, whose work this one continues.
    """

    def __init__(
        self,
        data: PyTree,
        valid: PyTree = None,
        *,
        devices: Sequence[Any] | None = None,
        reuse: float = 1.0,
        activations: Sequence[Activation] = (),
        epoch_rows: int | None = None,
        groups: Sequence[Group] = (),
    ) -> None:
        self.groups = list(groups)
        self._data, self._valid = data, valid
        self._devices = list(devices or jax.devices())
        self._local = [d for d in self._devices if d.process_index == jax.process_index()]
        self._machine = placement.machine(self._local[0])
        self._reuse, self._activations, self._epoch_rows = reuse, tuple(activations), epoch_rows
        self._placed: dict[Any, tuple[PyTree, PyTree]] = {}

    def _data_on(self, device: Any) -> tuple[PyTree, PyTree]:
        if device not in self._placed:
            padded = jax.tree.map(lambda x: pad_rows(x, _capacity(len(x))), (self._data, self._valid))
            data, valid = jax.device_put(padded, device, may_alias=True)
            self._placed[device] = data, data if valid is None else valid
        return self._placed[device]

    def _part(self, objective: Any, data: PyTree, index: Any, batch_size: int | None, most: int | None) -> Part:
        count = len(jax.tree.leaves(data)[0] if index is None else index)
        slots = _capacity(count) if loop.can_mask(objective) and batch_size else count
        rows = batching.first_rows(count, batch_size, min(slots, most or slots), index)
        return Part(hide(objective), None, rows)

    def _member(self, job: Job) -> tuple[Hashable, Member]:
        """The job's family, within which it may be stacked with any other, and its details."""
        run, valid = job.run, None
        train = self._part(job.objective, self._data, job.rows, run.batch_size, self._epoch_rows)
        if run.validated:
            score = job.score or loop.default_score(job.objective)
            data = self._data if self._valid is None else self._valid
            valid = self._part(score, data, job.valid_rows, loop.VALID_BATCH, None)
        frame, shape, activations = padding.describe(run.state) or (None, None, ())
        parts = tuple((jax.tree.structure(p), int(p.rows.batches)) for p in (train, valid) if p)
        family = frame, chunks.kind(run, frame is not None), parts
        return family, Member(job, train, valid, shape, activations)

    def _chunks(self, frame: padding.Frame | None, members: list[Member], least: int) -> list[Chunk]:
        rows = members[0].train.rows
        costs = grouping.Costs(self._machine, rows.batch_size, rows.slots)
        batches: dict[Any, list[Member]] = collections.defaultdict(list)
        if frame is None:
            counts = grouping.count_any(members[0].job.run.state.layout.shapes)
            batches[None, costs.lanes(counts, len(members), least, self._reuse)] = members
        else:
            steps = np.array([member.epochs for member in members]) * float(rows.batches)
            shapes = [member.shape for member in members if member.shape]
            groups = grouping.plan(costs, frame, shapes, steps, self.groups, least, self._reuse)
            for member, group in zip(members, groups, strict=True):
                batches[group].append(member)
            if self._reuse > 1:
                self.groups += [group for group in batches if group not in self.groups]
        used = (f for member in members for f in member.activations)
        options = tuple(sorted(dict.fromkeys([*self._activations, *used]), key=_name))

        made = []
        for (shape, lanes), group_members in batches.items():
            template = frame and padding.template(frame, shape, options)
            counts = grouping.count(frame, shape) if frame else counts
            epoch_cost = float(costs.chunk_step(counts, lanes) * rows.batches)
            group_members.sort(key=lambda member: -member.epochs)
            for start in range(0, len(group_members), lanes):
                made.append(Chunk(group_members[start : start + lanes], lanes, template, epoch_cost))
        return made

    def plan(self, jobs: Sequence[Job]) -> list[tuple[Chunk, Any]]:
        """The chunks that `advance` would run, the dearest first, each with its device."""
        families: dict[Any, list[Member]] = collections.defaultdict(list)
        for job in jobs:
            if job.run.status == Status.EPOCH_LIMIT and job.run.epochs < job.until:
                family, member = self._member(job)
                families[family].append(member)
        least = placement.least_chunks(self._devices)
        planned = []
        for number, (family, members) in enumerate(families.items()):
            for chunk in self._chunks(family[0], members, -(-least * len(members) // len(jobs))):
                chunk.program = number, id(chunk.template), chunk.lanes
                planned.append(chunk)
        planned.sort(key=lambda chunk: -chunk.cost)
        costs = [(chunk.program, chunk.cost) for chunk in planned]
        places = placement.assign(costs, len(self._devices), self._machine.compilation)
        return [(chunk, self._devices[place]) for chunk, place in zip(planned, places, strict=True)]

    def advance(
        self,
        jobs: Sequence[Job],
        deadline: float = np.inf,
        on_progress: Callable[[float], None] = lambda share: None,
    ) -> None:
        """Trains each job until its `until`, or until `time.monotonic()` passes `deadline`.

        Jobs keep what was done even if this is interrupted. `on_progress` gets the share of the
        work that each finished chunk was.
        """
        planned = self.plan(jobs)
        by_program: dict[Any, list[Chunk]] = collections.defaultdict(list)
        for chunk, device in planned:
            if device in self._local:
                by_program[chunk.program, device].append(chunk)
        total = sum(chunk.cost for group in by_program.values() for chunk in group)
        cancelled = threading.Event()

        def should_stop() -> bool:
            return cancelled.is_set() or time.monotonic() > deadline

        threads = placement.threads(self._local)
        pools = {device: futures.ThreadPoolExecutor(threads) for device in self._local}
        run = functools.partial(self._run, x64=jax.config.jax_enable_x64, should_stop=should_stop)
        try:
            shares, waiting = {}, []
            for (_, device), group in by_program.items():
                if should_stop():
                    break
                # Each program compiles one step ahead of its chunks, so that no thread waits for it.
                program = self._executable(group[0], device, pools[device])
                shares |= {pools[d].submit(run, c, d, p): c.cost / total for c, d, p in waiting}
                waiting = [(chunk, device, program) for chunk in group]
            shares |= {pools[d].submit(run, c, d, p): c.cost / total for c, d, p in waiting}
            for done in futures.as_completed(shares):
                done.result()
                on_progress(shares[done])
        finally:
            cancelled.set()
            for pool in pools.values():
                pool.shutdown(cancel_futures=True)
        if len(self._local) < len(self._devices):
            _exchange(planned, self._local)

    def _executable(self, chunk: Chunk, device: Any, pool: futures.Executor) -> futures.Future[Any]:
        arguments = chunk.arguments(*self._data_on(device))
        settings = jax.config.jax_enable_x64, jax.config.jax_default_matmul_precision
        function, executables = _program((signature(arguments), settings))
        if device in executables:
            return pool.submit(executables.get, device)
        # Tracing stays in this thread, where the caller's JAX settings hold.
        return pool.submit(_compile, function.lower(*arguments), device, executables)

    def _run(
        self, chunk: Chunk, device: Any, program: futures.Future[Any], x64: bool, should_stop: Callable[[], bool]
    ) -> None:
        if should_stop():
            return
        run, train, valid, left = chunk.arguments(*self._data_on(device))
        segment = int(np.clip(_SEGMENT_COST // chunk.epoch_cost, 1, chunks.SEGMENT_EPOCHS))
        tables = []
        with jax.enable_x64(x64):
            while left.any() and not (tables and should_stop()):
                run, table = program.result()(run, train, valid, np.minimum(left, segment))
                tables.append(np.asarray(table)[..., :segment, :])
                going = np.asarray(run.status) == Status.EPOCH_LIMIT
                left = np.where(going, np.maximum(left - segment, 0), 0).astype(np.int32)
        chunk.store(run, np.concatenate(tables, axis=-2))


def _name(activation: Activation) -> str:
    return activation if isinstance(activation, str) else ""


def _exchange(planned: list[tuple[Chunk, Any]], local: list[Any]) -> None:
    """Gives every process the runs that the others trained."""
    jobs = [(member.job, device) for chunk, device in planned for member in chunk.members]
    arrays = placement.share(
        {
            f"{number}/{place}": leaf
            for number, (job, device) in enumerate(jobs)
            for place, leaf in enumerate(jax.tree.leaves(job.run))
            if device in local
        }
    )
    for number, (job, _) in enumerate(jobs):
        tree = jax.tree.structure(job.run)
        job.run = tree.unflatten(arrays[f"{number}/{place}"] for place in range(tree.num_leaves))
