"""Compiles the program that trains a chunk, once for each shape and device."""

import functools
import threading
from collections.abc import Callable, Hashable
from typing import Any

import jax

from jaxnn.core.compiling import KEPT_PROGRAMS, cpu_options, signature
from jaxnn.core.records import PyTree
from jaxnn.training import chunks


def setting(name: str) -> Any:
    """One of JAX's settings, as the calling thread sees it."""
    return getattr(jax.config, name)


@functools.lru_cache(maxsize=KEPT_PROGRAMS)
def _entry(_: Hashable) -> tuple[Any, dict[Any, Any]]:
    """A function to lower, and its `_compiler` for each device."""
    return jax.jit(lambda *arguments: chunks.train(*arguments)), {}


def _compiler(lowered: Any, options: dict[str, Any]) -> Callable[[], Any]:
    lock, compile_now = threading.Lock(), functools.cache(lambda: lowered.compile(options))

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
        options = cpu_options(brief) if device.platform == "cpu" else {}
        compilers[device] = _compiler(function.lower(*arguments), options)
    return compilers[device]
