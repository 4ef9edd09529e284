"""Float64 for the few methods that need it, whatever the global setting and the device."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import jax


def float64_devices(devices: Sequence[Any]) -> list[Any]:
    """`devices`, or the host in place of TPUs, which have no hardware for float64."""
    return jax.local_devices(backend="cpu")[:1] if devices[0].platform == "tpu" else list(devices)


@contextlib.contextmanager
def float64() -> Iterator[None]:
    """Within it, JAX keeps float64, on a device that can compute in it."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(jax.enable_x64(True))
        if (able := float64_devices(jax.local_devices())) != jax.local_devices():
            stack.enter_context(jax.default_device(able[0]))
        yield
