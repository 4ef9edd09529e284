"""Compiles the program that trains a chunk, once for each shape and device."""

import contextlib
import functools
import threading
from collections.abc import Callable, Hashable
from typing import Any

import jax

from jaxnn.core.compiling import KEPT_PROGRAMS, signature
from jaxnn.core.records import PyTree
from jaxnn.training import chunks

_CPU_OPTIONS = {
    "xla_backend_optimization_level": 1,  # compiles faster, and runs no slower
    "xla_cpu_multi_thread_eigen": False,  # each core has a chunk of its own
    "xla_cpu_prefer_vector_width": 512,
}
# Compiles in a third of the time, and runs up to twice as long.
_BRIEF_OPTIONS = _CPU_OPTIONS | {"xla_cpu_use_fusion_emitters": False}


def setting(name: str) -> Any:
    """One of JAX's settings, as the calling thread sees it."""
    return getattr(jax.config, name)


@functools.lru_cache(maxsize=KEPT_PROGRAMS)
def _entry(_: Hashable) -> tuple[Any, dict[Any, Any]]:
    """A function to lower, and its `_compiler` for each device."""
    return jax.jit(lambda *arguments: chunks.train(*arguments)), {}


def _compiler(lowered: Any, wishes: list[dict[str, Any]]) -> Callable[[], Any]:
    lock = threading.Lock()

    @functools.cache
    def compile_now() -> Any:
        for options in wishes:
            # XLA's options come and go between releases, and these are only for speed.
            with contextlib.suppress(jax.errors.JaxRuntimeError):
                return lowered.compile(options)
        return lowered.compile()

    def compile_once() -> Any:
        with lock:
            return compile_now()

    return compile_once


def prepare(arguments: PyTree, device: Any, brief: bool) -> Callable[[], Any]:
    """Gives a function that returns the executable of `chunks.train`, compiling on its first call.

    Tracing happens here, where the caller's JAX settings hold; any thread may do the compiling.
    """
    settings = setting("jax_enable_x64"), setting("jax_default_matmul_precision")
    function, compilers = _entry((signature(arguments), settings, brief))
    if device not in compilers:
        wishes = [_BRIEF_OPTIONS] * brief + [_CPU_OPTIONS] if device.platform == "cpu" else []
        compilers[device] = _compiler(function.lower(*arguments), wishes)
    return compilers[device]
