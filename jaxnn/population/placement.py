"""Spreads chunks of work over cores, devices and processes."""

import itertools
import os
import threading
import time
from collections.abc import Callable, Hashable, Sequence
from concurrent import futures
from typing import Any

import jax
import joblib
import numpy as np
import safetensors.numpy
from jax.experimental import multihost_utils

from jaxnn._runtime import programs
from jaxnn._runtime.arrays import next_power_of_two, pad_rows
from jaxnn._runtime.records import PyTree
from jaxnn.population import grouping

_ASSUMED_MEMORY = 16 * 2**30


def default_devices() -> list[Any]:
    """The one that `jax.default_device` names, or else every device of every process."""
    chosen = programs.setting("jax_default_device")
    if chosen is None or jax.process_count() > 1:
        return list(jax.devices())
    return list(jax.devices(chosen)) if isinstance(chosen, str) else [chosen]


def local(devices: Sequence[Any]) -> list[Any]:
    return [device for device in devices if device.process_index == jax.process_index()]


def distinct(devices: Sequence[Any]) -> list[Any]:
    """One CPU device for each process, since the others are the same cores; or all accelerators."""
    if devices[0].platform != "cpu":
        return list(devices)
    return list({device.process_index: device for device in reversed(devices)}.values())[::-1]


def machine(device: Any) -> grouping.Machine:
    """The cost model for this kind of device."""
    if device.platform == "cpu":
        return grouping.CPU
    limit = (device.memory_stats() or {}).get("bytes_limit", _ASSUMED_MEMORY)
    return grouping.accelerator(float(agree(limit)))


def least_chunks(devices: Sequence[Any]) -> int:
    """How many chunks keep the hardware busy. Unlike `threads`, it ignores passing limits."""
    if devices[0].platform != "cpu" or jax.process_count() > 1:
        return len(devices)
    return max(len(devices), os.cpu_count() or 1)


def threads(local_devices: Sequence[Any]) -> int:
    """How many chunks to run at once on each local device."""
    if local_devices[0].platform != "cpu":
        return 2  # one is prepared while the other runs
    # joblib knows of affinity and container quotas, and sets the variable in its own workers.
    cores = joblib.cpu_count()
    allowed = int(os.environ.get("OMP_NUM_THREADS", "").partition(",")[0] or cores)
    return -(-min(cores, allowed) // len(local_devices))


def assign(chunks: Sequence[tuple[Hashable, float]], devices: int, compilation: float) -> list[int]:
    """Gives each (program, cost) the device on which it would finish first, the dearest first."""
    loads, programs = np.zeros(devices), [set[Hashable]() for _ in range(devices)]
    places = [0] * len(chunks)
    for number in sorted(range(len(chunks)), key=lambda number: -chunks[number][1]):
        program, cost = chunks[number]
        # Each device compiles for itself, which steers a chunk, but is no load once it is done.
        delays = [0 if program in compiled else min(compilation, cost) / 2 for compiled in programs]
        place = places[number] = int(np.argmin(loads + delays))
        loads[place] += cost
        programs[place].add(program)
    return places


def run_each[T](
    work: Callable[[T, Any, Callable[[], bool]], None],
    items: Sequence[T],
    devices: Sequence[Any],
    deadline: float,
) -> list[tuple[T, Any]]:
    """Deals the items to the devices, does this process's share in threads, and gives the deal.

    `work(item, device, should_stop)` is not called once the `deadline` has passed, or after Ctrl-C.
    """
    cancelled, x64, own = threading.Event(), programs.setting("jax_enable_x64"), local(devices)

    def should_stop() -> bool:
        return cancelled.is_set() or time.monotonic() > deadline

    def run(item: T, device: Any) -> None:
        if not should_stop():
            with jax.enable_x64(x64):
                work(item, device, should_stop)

    dealt = list(zip(items, itertools.cycle(devices)))
    pool = futures.ThreadPoolExecutor(threads(own) * len(own))
    try:
        for task in futures.as_completed([pool.submit(run, *d) for d in dealt if d[1] in own]):
            task.result()
    finally:
        cancelled.set()
        pool.shutdown(cancel_futures=True)
    return dealt


def agree(value: Any) -> Any:
    """The first process's `value`, so that all take the same decision from a clock or a disk."""
    if jax.process_count() == 1:
        return value
    return share({"value": np.asarray(value)} if jax.process_index() == 0 else {})["value"]


def share(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The union of every process's named arrays, which may differ in number and shape."""
    packed = safetensors.numpy.save({k: np.asarray(v, order="C") for k, v in arrays.items()})
    lengths = multihost_utils.process_allgather(np.int32(len(packed)))
    buffer = pad_rows(
        np.frombuffer(packed, np.uint8), next_power_of_two(max(4096, int(lengths.max())))
    )
    shared: dict[str, np.ndarray] = {}
    for row, length in zip(multihost_utils.process_allgather(buffer), lengths, strict=True):
        shared |= safetensors.numpy.load(row[:length].tobytes())
    return shared


def share_trees(trees: Sequence[PyTree], likes: Sequence[PyTree]) -> list[PyTree]:
    """Fills each None with the tree that another process has there, which is shaped as its like."""
    arrays = share(
        {
            f"{number}/{place}": leaf
            for number, tree in enumerate(trees)
            for place, leaf in enumerate(jax.tree.leaves(tree))
        }
    )
    structures: list[Any] = [jax.tree.structure(like) for like in likes]
    return [
        structure.unflatten(arrays[f"{number}/{place}"] for place in range(structure.num_leaves))
        if f"{number}/0" in arrays
        else None
        for number, structure in enumerate(structures)
    ]
