"""Saves a model as one safetensors file with JSON metadata. No pickle is used and no code stored.

>>> import jax
>>> from jaxnn import mlp
>>> save("net.safetensors", mlp.init(jax.random.key(0), (4, 8, 3)))
>>> load("net.safetensors").sizes
(4, 8, 3)
"""

import contextlib
import hashlib
import json
import os
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from jaxnn.io import codec, tensors

FORMAT = 1
_MOST_DEPTH = 200  # of JSON, so that reading never meets Python's limit; models reach about 20

Functions = Mapping[str, Any]


def _checksum(model: str, arrays: Mapping[str, np.ndarray]) -> str:
    summary = hashlib.sha256(model.encode())
    for name in sorted(arrays):
        summary.update(arrays[name].tobytes())
    return summary.hexdigest()


def _objects(tree: Any) -> list[dict[str, Any]]:
    """Every object in a JSON tree. One that is too deep raises a `RecursionError`."""
    found, level = [], [tree]
    for _ in range(_MOST_DEPTH):
        objects = [node for node in level if isinstance(node, dict)]
        found += objects
        level = [item for node in level if isinstance(node, list) for item in node]
        level += [value for node in objects for value in node.values()]
        if not level:
            return found
    raise RecursionError("it is nested too deeply")


def to_bytes(model: Any) -> bytes:
    encoder = codec.Encoder()
    try:
        _objects(tree := encoder.encode(model))
    except RecursionError:
        raise ValueError("The model holds itself, or is nested too deeply to be saved.") from None
    text = json.dumps(tree, separators=(",", ":"))
    metadata = {
        "jaxnn_format": str(FORMAT),
        "model": text,
        "sha256": _checksum(text, encoder.arrays),
    }
    return safetensors.numpy.save(encoder.arrays, metadata)


def save(path: str | os.PathLike[str], model: Any) -> None:
    """Writes a model to a file. An earlier file survives any failure.

    Args:
        path: the file.
        model: a network, a run, an estimator or a search; or dicts, lists and tuples of those and
            of arrays.

    >>> save("weights.safetensors", {"w": np.ones(2), "epochs": range(3)})
    >>> load("weights.safetensors")
    {'w': array([1., 1.]), 'epochs': range(0, 3)}
    """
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


@contextlib.contextmanager
def _reading(source: str) -> Iterator[None]:
    """Reports as damage whatever a parser or a constructor raises on a file's content."""
    try:
        yield
    except (codec.OwnClassError, ImportError):
        raise
    except Exception as error:
        raise ValueError(f"{source} is truncated or damaged: {error}") from None


def from_bytes(content: bytes, source: str, functions: Functions | None = None) -> Any:
    if b'"jaxnn_format"' not in content:
        raise ValueError(f"{source} was not written by jaxnn.save, or is cut off near its start.")
    with _reading(source):
        # safetensors shows metadata only for files on disk; its header follows an 8-byte length.
        header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        metadata = header["__metadata__"]
        if (version := int(metadata["jaxnn_format"])) < 1:
            raise ValueError(f"there is no format {version}")
    if version > FORMAT:
        raise ValueError(
            f"{source} has format {version}, which is newer than this jaxnn reads ({FORMAT}). "
            "Upgrade jaxnn."
        )
    functions = functions or {}
    with _reading(source):
        arrays = tensors.read(content)
        if metadata.get("sha256") != _checksum(metadata.get("model", ""), arrays):
            raise ValueError("its checksum does not match.")
        tree = json.loads(metadata["model"])
        own = (node["name"] for node in _objects(tree) if node.get("is") in codec.OWN)
        missing = [name for name in dict.fromkeys(own) if name not in functions]
    if missing:
        raise ValueError(
            f"The model uses your own {', '.join(map(repr, missing))}, and files hold no code. "
            f"Pass each again, as in load(path, functions={{{missing[0]!r}: ...}})."
        )
    with _reading(source):
        try:
            return codec.decode(tree, arrays, functions)
        except (KeyError, TypeError) as error:
            unknown = str(error)
    raise ValueError(
        f"{source} holds something that this jaxnn does not know ({unknown}). "
        "A newer one may read it, unless it is damaged."
    )


def load(path: str | os.PathLike[str], functions: Functions | None = None) -> Any:
    """Reads what `save` wrote. It runs no code that the file names.

    Args:
        path: the file.
        functions: your own functions, classes and Optax objects that the model uses, by name. The
            error without them lists the names.

    Returns:
        The model.

    Raises:
        ValueError: if the file is truncated, damaged, foreign or newer.

    >>> save("own.safetensors", {"activation": abs})
    >>> load("own.safetensors", functions={"abs": abs})["activation"](-2)
    2
    """
    return from_bytes(Path(path).read_bytes(), os.fspath(path), functions)
