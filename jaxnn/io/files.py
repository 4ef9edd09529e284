"""Saves a model as one safetensors file with JSON metadata. No pickle is used and no code stored.

>>> import jax
>>> from jaxnn import mlp
>>> save("net.safetensors", mlp.init(jax.random.key(0), (4, 8, 3)))
>>> load("net.safetensors").sizes
(4, 8, 3)
"""

import hashlib
import json
import os
import uuid
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from jaxnn.io import codec

FORMAT = 1

Functions = Mapping[str, Callable[..., Any]]


def _checksum(model: str, arrays: Mapping[str, np.ndarray]) -> str:
    summary = hashlib.sha256(model.encode())
    for name in sorted(arrays):
        summary.update(arrays[name].tobytes())
    return summary.hexdigest()


def to_bytes(model: Any) -> bytes:
    encoder = codec.Encoder()
    text = json.dumps(encoder.encode(model), separators=(",", ":"))
    metadata = {
        "jaxnn_format": str(FORMAT),
        "model": text,
        "sha256": _checksum(text, encoder.arrays),
    }
    return safetensors.numpy.save(encoder.arrays, metadata)


def save(path: str | os.PathLike[str], model: Any) -> None:
    """Writes a network, a run, an estimator or a search. An earlier file survives any failure."""
    content, target = to_bytes(model), Path(path).resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with draft.open("xb") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise type(error)(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        if draft.exists():
            draft.unlink()


def from_bytes(content: bytes, source: str, functions: Functions | None = None) -> Any:
    if b'"jaxnn_format"' not in content:
        raise ValueError(f"{source} was not written by jaxnn.save, or is cut off near its start.")
    damaged = f"{source} is truncated or damaged"
    try:
        arrays = safetensors.numpy.load(content)
        # safetensors shows metadata only for files on disk; its header follows an 8-byte length.
        metadata = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])[
            "__metadata__"
        ]
        version = int(metadata["jaxnn_format"])
    except (safetensors.SafetensorError, KeyError, ValueError) as error:
        raise ValueError(f"{damaged}: {error}") from None
    if version > FORMAT:
        raise ValueError(
            f"{source} has format {version}, which is newer than this jaxnn reads ({FORMAT}). "
            "Upgrade jaxnn."
        )
    if metadata.get("sha256") != _checksum(metadata.get("model", ""), arrays):
        raise ValueError(f"{damaged}: its checksum does not match.")
    try:
        return codec.decode(json.loads(metadata["model"]), arrays, functions or {})
    except (KeyError, TypeError) as error:
        raise ValueError(
            f"{source} holds something that this jaxnn does not know ({error}). "
            "A newer one may read it."
        ) from None


def load(path: str | os.PathLike[str], functions: Functions | None = None) -> Any:
    """Reads what `save` wrote.

    Args:
        path: the file.
        functions: your own activations or other functions that the model uses, by their names.
    """
    return from_bytes(Path(path).read_bytes(), os.fspath(path), functions)
