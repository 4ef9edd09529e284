"""`jit` with a bounded memory, and the options under which XLA compiles."""

import enum
import functools
import math
from collections.abc import Callable, Hashable
from concurrent import futures
from typing import Any

import jax
import jax.extend
import numpy as np

from jaxnn._runtime import forks
from jaxnn._runtime.records import PyTree

KEPT_PROGRAMS = 64
_SMALL_NUMBERS = 2**15
_CPU_OPTIONS: dict[str, Any] = {
    "xla_backend_optimization_level": 1,  # compiles faster, and runs no slower
    "xla_cpu_multi_thread_eigen": False,  # for small work, or where each core has its own
    # Splitting a kernel over cores that are busy already makes a wide layer up to 10 times as slow.
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
    "xla_cpu_prefer_vector_width": 512,
}
_UNOPTIMISED: dict[str, Any] = {
    "xla_backend_optimization_level": 0,
    "xla_cpu_prefer_vector_width": 128,
}
# Tuning takes most of a GPU's compilation, and picks other kernels from run to run. cuBLAS's own
# choice is nearly as fast; Triton's is not.
_GPU_OPTIONS: dict[str, Any] = {"xla_gpu_autotune_level": 0, "xla_gpu_enable_triton_gemm": False}


class Effort(enum.Enum):
    """How hard a CPU's compiler works on a program."""

    FULL = enum.auto()
    LEAST = enum.auto()  # compiles in 60% of the time, and runs up to ten times as long


def usual_effort() -> Effort:
    """`FULL`, unless the user has told JAX to spare its optimisations."""
    return Effort.LEAST if jax.config.read("jax_disable_most_optimizations") else Effort.FULL


@functools.cache
def _untraced() -> Any:
    """The trace state outside any transformation: a new thread's, as the caller may be in one."""
    with futures.ThreadPoolExecutor(1) as pool:
        return pool.submit(jax.extend.core.get_opaque_trace_state).result()


def is_transformed() -> bool:
    """Whether the caller runs under `jit`, `vmap`, `grad` or the like."""
    return jax.extend.core.get_opaque_trace_state() != _untraced()


def dtype_in_jax(leaf: Any) -> Any:
    return jax.dtypes.canonicalize_dtype(
        getattr(leaf, "dtype", type(leaf)), allow_extended_dtype=True
    )


def signature(tree: PyTree) -> Hashable:
    """All that a compiled program depends on in its arguments."""
    leaves, structure = jax.tree.flatten(tree)
    return structure, tuple((np.shape(leaf), dtype_in_jax(leaf)) for leaf in leaves)


@functools.cache
def compiler_options(platform: str, effort: Effort) -> dict[str, Any]:
    """The wishes above, if this XLA knows them. Its options come and go, and are only for speed."""
    for_cpu = _CPU_OPTIONS | _UNOPTIMISED if effort is Effort.LEAST else _CPU_OPTIONS
    options = {"cpu": for_cpu, "gpu": _GPU_OPTIONS}.get(platform, {})
    try:
        jax.jit(lambda x: x).lower(np.int32(0)).compile(options)
    except jax.errors.JaxRuntimeError:
        return {}
    return options


class BoundedJit:
    """Like `jax.jit`, but only the latest programs are kept, where JAX would keep thousands.

    Arguments passed by keyword are static. A program for small arrays gets `compiler_options`.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        def new_program(
            signature: Any, is_outermost: bool, **static: Hashable
        ) -> Callable[..., Any]:
            # JAX's caches hold functions weakly, so they let go of this copy when ours does.
            @functools.wraps(function)
            def program(*arguments: PyTree) -> Any:
                return function(*arguments, **static)

            is_small = sum(math.prod(shape) for shape, _ in signature[1]) <= _SMALL_NUMBERS
            if not (is_outermost and is_small):
                return jax.jit(program)
            options = compiler_options(jax.default_backend(), usual_effort())
            return jax.jit(program, compiler_options=options)

        self._programs = functools.lru_cache(maxsize=KEPT_PROGRAMS)(new_program)

    def program_for(self, *arguments: PyTree, **static: Hashable) -> Any:
        """The jitted function for arguments like these, for a caller that will use it often."""
        forks.check()
        return self._programs(signature(arguments), not is_transformed(), **static)

    def __call__(self, *arguments: PyTree, **static: Hashable) -> Any:
        return self.program_for(*arguments, **static)(*arguments)
