"""Arrays of any fixed-size dtype as the tensors of a safetensors file, and back."""

from typing import Any

import jax.numpy as jnp
import numpy as np
import safetensors

_DTYPES = {"BOOL": np.dtype(bool), "BF16": np.dtype(jnp.bfloat16), "C64": np.dtype("<c8")} | {
    f"{kind.upper()}{8 * size}": np.dtype(f"<{kind}{size}")
    for kind in "iuf"
    for size in (1, 2, 4, 8)
    if (kind, size) != ("f", 1)
}


def is_native(dtype: np.dtype) -> bool:
    """Whether every release of safetensors stores it as it is. Others are stored as bytes."""
    return dtype in _DTYPES.values() and dtype.kind != "c"


def describe(dtype: np.dtype) -> Any:
    """What `from_description` needs: text, or a list of tuples for a structured dtype."""
    is_extension = dtype.isbuiltin == 2  # such as bfloat16, which has no code of its own
    return dtype.name if is_extension else np.lib.format.dtype_to_descr(dtype)


def from_description(description: Any) -> np.dtype:
    return np.lib.format.descr_to_dtype(description)


def read(content: bytes) -> dict[str, np.ndarray]:
    """The tensors of a file. `safetensors.numpy.load` does not know bfloat16."""
    return {
        name: np.frombuffer(tensor["data"], _DTYPES[tensor["dtype"]]).reshape(tensor["shape"])
        for name, tensor in safetensors.deserialize(content)
    }
