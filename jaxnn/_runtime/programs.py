"""Compiles a program that worker threads run, once for each shape and device."""

import functools
import threading
from collections.abc import Callable, Hashable
from typing import Any

import jax

from jaxnn._runtime import forks
from jaxnn._runtime.compiling import (
    KEPT_PROGRAMS,
    Effort,
    compiler_options,
    signature,
    usual_effort,
)
from jaxnn._runtime.records import PyTree


def setting(name: str) -> Any:
    """One of JAX's settings, as the calling thread sees it."""
    return getattr(jax.config, name)


@functools.lru_cache(maxsize=KEPT_PROGRAMS)
def _entry(function: Callable[..., Any], _: Hashable) -> tuple[Any, dict[Any, Any]]:
    """A function to lower, and its `_compiler` for each device."""
    return jax.jit(lambda *arguments: function(*arguments)), {}


def _compiler(lowered: Any, options: dict[str, Any]) -> Callable[[], Any]:
    lock, compile_now = threading.Lock(), functools.cache(lambda: lowered.compile(options))

    def compile_once() -> Any:
        with lock:
            return compile_now()

    return compile_once


def prepare(
    function: Callable[..., Any], arguments: PyTree, device: Any, effort: Effort | None = None
) -> Callable[[], Any]:
    """Gives a function that returns the executable of `function`, compiling on its first call.

    Tracing happens here, where the caller's JAX settings hold; any thread may do the compiling.
    """
    forks.check()
    effort = effort or usual_effort()
    settings = setting("jax_enable_x64"), setting("jax_default_matmul_precision")
    jitted, compilers = _entry(function, (signature(arguments), settings, effort))
    if device not in compilers:
        options = compiler_options(device.platform, effort)
        with jax.set_mesh(None):  # the program is for one device, whatever mesh the caller has set
            compilers[device] = _compiler(jitted.lower(*arguments), options)
    return compilers[device]
