"""Refuses work in a process forked from one in which JAX was running, where it would hang."""

import os

from jax._src import xla_bridge

_has_lost_threads = False


def _after_fork() -> None:
    global _has_lost_threads
    # JAX has no public way to ask this that would not start a back end.
    _has_lost_threads = xla_bridge.backends_are_initialized()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def check() -> None:
    """Raises a `RuntimeError` if this process inherited a back end without its threads."""
    if _has_lost_threads:
        raise RuntimeError(
            "This process was forked after JAX had started, and JAX would hang in it. Start "
            'workers with multiprocessing.get_context("spawn") or joblib\'s default back end, or '
            "fork before the first use of JAX and load the model in the worker."
        )
