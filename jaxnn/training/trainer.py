"""The host's side of training a population: make chunks of the jobs, and keep every core busy."""

import collections
import threading
import time
from collections.abc import Callable, Hashable, Sequence
from concurrent import futures
from typing import Any

import jax
import numpy as np

from jaxnn.core import batching, forks
from jaxnn.core.activations import Activation
from jaxnn.core.activations import name as activation_name
from jaxnn.core.arrays import next_power_of_two, pad_rows
from jaxnn.core.compiling import Effort
from jaxnn.core.records import PyTree, hide
from jaxnn.core.status import Status
from jaxnn.training import chunks, grouping, marquardt, padding, placement, programs, restarts
from jaxnn.training import epochs as loop
from jaxnn.training.chunks import Chunk, Job, Member
from jaxnn.training.epochs import Part
from jaxnn.training.grouping import Group

_SEGMENT_COST = 3e5  # microseconds of counted work between looks at the clock and at Ctrl-C
_ROUNDED_ROWS = 2**16  # up to here, copying the data costs less than compiling for its length


def _capacity(rows: int) -> int:
    """A row count that many data sets share."""
    return rows if rows > _ROUNDED_ROWS else max(loop.VALID_BATCH, next_power_of_two(rows))


def _hides_padding(job: Job) -> bool:
    """Whether neither the job's objective nor its score could tell a padded network apart."""
    judges = [job.objective, job.score] if job.score and job.run.validated else [job.objective]
    return all(map(padding.is_hidden_from, judges))


def _kind(part: Part) -> Hashable:
    """Equal for parts that can be stacked."""
    shapes = tuple(map(np.shape, jax.tree.leaves(part.objective)))
    return jax.tree.structure(part), shapes, int(part.rows.batches)


class Trainer:
    """Trains jobs on one data set, call after call.

    Args:
        data, valid: pytrees of NumPy arrays. Without `valid`, a job's `valid_rows` are in `data`.
        devices: where to train; by default `placement.default_devices()`.
        activations: those that later jobs may use, so that the programs serve them too.
        epoch_rows: if given, an epoch is a random sample of at most this many rows.

    Attributes:
        reuse: how many times the next call's work is expected in all.
        groups: the padded shapes compiled so far, which later calls reuse if `reuse` is above 1.
    """

    def __init__(
        self,
        data: PyTree,
        valid: PyTree = None,
        *,
        devices: Sequence[Any] | None = None,
        activations: Sequence[Activation] = (),
        epoch_rows: int | None = None,
    ) -> None:
        forks.check()
        self.groups: list[Group] = []
        self.data, self.valid = data, valid
        self.devices = list(devices or placement.default_devices())
        self._local = placement.local(self.devices)
        self._machine = placement.machine(self._local[0])
        self.reuse = 1.0
        self._activations, self._epoch_rows = tuple(activations), epoch_rows
        self._placed: dict[Any, tuple[PyTree, PyTree]] = {}

    def workers(self) -> int:
        """How many chunks run at once, in all processes together."""
        return int(placement.agree(placement.threads(self._local))) * len(self.devices)

    def _data_on(self, device: Any) -> tuple[PyTree, PyTree]:
        if device not in self._placed:
            padded = jax.tree.map(lambda x: pad_rows(x, _capacity(len(x))), (self.data, self.valid))
            data, valid = jax.device_put(padded, device, may_alias=True)
            self._placed[device] = data, data if valid is None else valid
        return self._placed[device]

    def _part(
        self, objective: Any, data: PyTree, index: Any, batch_size: int | None, most: int | None
    ) -> Part:
        length = len(jax.tree.leaves(data)[0])
        count = length if index is None else len(index)
        slots = _capacity(max(count, length)) if loop.can_mask(objective) and batch_size else count
        rows = batching.first_rows(count, batch_size, min(slots, most or slots), index)
        return Part(hide(objective), None, rows)

    def _member(self, job: Job) -> tuple[Hashable, Member]:
        """The job's family, within which it may be stacked with any other, and its details."""
        run, valid = job.run, None
        train = self._part(job.objective, self.data, job.rows, run.batch_size, self._epoch_rows)
        if run.validated:
            score = job.score or loop.default_score(job.objective)
            data = self.data if self.valid is None else self.valid
            valid = self._part(score, data, job.valid_rows, loop.VALID_BATCH, None)
        plain = run.state.layout.flat and not run.state.frozen and run.state.merge is None
        can_pad = plain and _hides_padding(job) and run.state.optimizer.ignores_padding
        described = padding.describe(run.state.params) if can_pad else None
        frame, shape, activations = described or (None, None, ())
        parts = tuple(_kind(part) for part in (train, valid) if part)
        family = frame, chunks.kind(run, frame is not None), parts
        return family, Member(job, train, valid, shape, activations)

    def _chunks(
        self, frame: padding.Frame | None, members: list[Member], least: int
    ) -> list[Chunk]:
        rows = members[0].train.rows
        used = (f for member in members for f in member.activations)
        options = tuple(sorted(dict.fromkeys([*self._activations, *used]), key=activation_name))
        kernels = grouping.relative_kernels(frame, members[0].valid is not None, len(options))
        costs = grouping.Costs(self._machine, rows.batch_size, rows.slots, kernels)
        batches: dict[Any, list[Member]] = collections.defaultdict(list)
        steps = np.array([member.epochs for member in members]) * float(rows.batches)
        if frame is None:
            counts = grouping.count_any(members[0].job.run.state.layout.shapes)
            lanes = costs.lanes(counts, len(members), least, self.reuse)
            work = costs.chunk_step(counts, lanes) / lanes * steps.sum() * self.reuse
            batches[None, lanes, costs.is_brief(work)] = members
        else:
            shapes = [member.shape for member in members if member.shape]
            groups = grouping.plan(costs, frame, shapes, steps, self.groups, least, self.reuse)
            for member, group in zip(members, groups, strict=True):
                batches[group].append(member)
            if self.reuse > 1:
                self.groups += [group for group in batches if group not in self.groups]

        made = []
        for (shape, lanes, brief), group_members in batches.items():
            template = padding.template(frame, shape, options) if frame else None
            counts = grouping.count(frame, shape) if frame else counts
            epoch_cost = float(costs.chunk_step(counts, lanes) * rows.batches)
            group_members.sort(key=lambda member: -member.epochs)
            for start in range(0, len(group_members), lanes):
                made.append(
                    Chunk(group_members[start : start + lanes], lanes, template, epoch_cost, brief)
                )
        return made

    def plan(self, jobs: Sequence[Job]) -> list[tuple[Chunk, Any]]:
        """The chunks that `advance` would run, the dearest first, each with its device."""
        families: dict[Any, list[Member]] = collections.defaultdict(list)
        for job in jobs:
            if job.run.status == Status.EPOCH_LIMIT and job.run.epochs < job.until:
                family, member = self._member(job)
                families[family].append(member)
        least = placement.least_chunks(self.devices)
        planned = []
        for number, (family, members) in enumerate(families.items()):
            for chunk in self._chunks(family[0], members, -(-least * len(members) // len(jobs))):
                chunk.program = number, id(chunk.template), chunk.lanes, chunk.brief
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
    ) -> None:
        """Trains each job until its `until`, or until `time.monotonic()` passes `deadline`.

        Jobs keep what was done even if this is interrupted. A worker thread tells `on_progress`
        what share of the work each finished chunk was.
        """
        if jobs and isinstance(jobs[0].run.state, marquardt.State):
            parts = self.data, self.valid, self.devices
            options = self._activations if all(map(_hides_padding, jobs)) else ()  # () pads none
            return restarts.advance(jobs, *parts, options, deadline, on_progress)
        planned = self.plan(jobs)
        queues: dict[Any, collections.deque[Chunk]] = collections.defaultdict(collections.deque)
        for chunk, device in planned:
            if device in self._local:
                queues[chunk.program, device].append(chunk)
        costs = {name: sum(chunk.cost for chunk in queue) for name, queue in queues.items()}
        cancelled, x64 = threading.Event(), programs.setting("jax_enable_x64")

        def should_stop() -> bool:
            return cancelled.is_set() or time.monotonic() > deadline

        def drain(queue: collections.deque[Chunk], device: Any, program: Any) -> None:
            while not should_stop():
                try:
                    chunk = queue.popleft()
                except IndexError:
                    return
                share = chunk.cost / sum(costs.values())
                with jax.enable_x64(x64):
                    self._run(chunk, device, program(), should_stop)
                on_progress(share)

        threads = placement.threads(self._local)
        pools = {device: futures.ThreadPoolExecutor(threads) for device in self._local}
        try:
            # Threads that share an executable slow each other, so each takes a program of its own,
            # and they join another's only when none is left.
            drains, tasks = [], []
            for name in sorted(queues, key=lambda name: -costs[name]):
                if not should_stop():
                    queue, device = queues[name], name[1]
                    arguments = queue[0].arguments(*self._data_on(device))
                    effort = Effort.BRIEF if queue[0].brief else Effort.FULL
                    program = programs.prepare(chunks.train, arguments, device, effort)
                    drains.append((queue, device, program))
                    tasks.append(pools[device].submit(drain, *drains[-1]))
            tasks += [pools[work[1]].submit(drain, *work) for work in drains * (threads - 1)]
            for task in futures.as_completed(tasks):
                task.result()
        finally:
            cancelled.set()
            for pool in pools.values():
                pool.shutdown(cancel_futures=True)
        if len(self._local) < len(self.devices):
            placement.exchange(
                [(one.job, device) for chunk, device in planned for one in chunk.members]
            )

    def _run(
        self, chunk: Chunk, device: Any, executable: Any, should_stop: Callable[[], bool]
    ) -> None:
        run, train, valid, left = chunk.arguments(*self._data_on(device))
        segment = int(np.clip(_SEGMENT_COST // chunk.epoch_cost, 1, chunks.SEGMENT_EPOCHS))
        tables: list[np.ndarray] = []
        while left.any() and not (tables and should_stop()):
            run, table = executable(run, train, valid, np.minimum(left, segment))
            tables.append(np.asarray(table)[..., :segment, :])
            going = np.asarray(run.status) == Status.EPOCH_LIMIT
            left = np.where(going, np.maximum(left - segment, 0), 0).astype(np.int32)
        chunk.store(run, np.concatenate(tables, axis=-2))
