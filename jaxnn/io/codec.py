"""Models as JSON and named arrays, and back.

Numbers, strings, None and lists stand for themselves. Anything else is an object whose "is" says
what it is.
"""

import dataclasses
import math
import os
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np

from jaxnn.core import draws
from jaxnn.io import names

_PLAIN = (type(None), bool, int, str)
_LEAF = 0  # stands for each leaf when a tree's structure is saved


class MissingFunctionError(ValueError):
    """The file names a user's function, which was not passed to `load`."""


class Encoder:
    """Turns values into JSON, and gathers their arrays."""

    def __init__(self) -> None:
        self.arrays: dict[str, np.ndarray] = {}
        self._array_names: dict[int, str] = {}
        self._own_functions: dict[Any, str] = {}

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.ndarray | np.generic | jax.Array):
            return self._array(value)
        if isinstance(value, _PLAIN):
            return value
        if isinstance(value, float):
            return value if math.isfinite(value) else {"is": "float", "value": str(value)}
        if type(value) is list:
            return [self.encode(item) for item in value]
        if type(value) is tuple:
            return {"is": "tuple", "items": self.encode(list(value))}
        if type(value) is dict:
            return {"is": "dict", "items": [self.encode(list(pair)) for pair in value.items()]}
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if isinstance(value, np.random.RandomState):
            return {"is": "random state", "state": self.encode(value.get_state())}
        if isinstance(value, jax.tree_util.PyTreeDef):
            return {"is": "tree", "like": self.encode(value.unflatten([_LEAF] * value.num_leaves))}
        kind: Any = type(value)
        if name := names.name_of(kind):
            return {
                "is": "object",
                "class": name,
                "fields": {k: self.encode(v) for k, v in _fields(value).items()},
            }
        if callable(value) and jax.tree_util.all_leaves([value]):
            return self._function(value)
        raise TypeError(
            f"A {type(value).__name__} cannot be saved. jaxnn saves its own models, arrays, and "
            "dicts, lists and tuples of them; for another pytree, save jax.tree.leaves(tree)."
        )

    def _array(self, value: Any) -> Any:
        if draws.is_typed(value):
            return {
                "is": "key",
                "impl": str(jax.random.key_impl(value)),
                "data": self._array(jax.random.key_data(value)),
            }
        array = np.asarray(value, order="C")  # safetensors would scramble any other order
        kind = (
            "jax"
            if isinstance(value, jax.Array)
            else "scalar"
            if isinstance(value, np.generic)
            else "numpy"
        )
        if array.dtype.kind in "OU":
            items = self.encode(array.ravel().tolist())
            return {
                "is": "text",
                "kind": kind,
                "objects": array.dtype == object,
                "shape": array.shape,
                "items": items,
            }
        name = self._array_names.setdefault(id(array), str(len(self.arrays)))  # each is stored once
        self.arrays[name] = array
        return {"is": "array", "kind": kind, "name": name}

    def _function(self, function: Any) -> Any:
        if name := names.name_of(function):
            return {"is": "function", "name": name}
        if function not in self._own_functions:
            name = getattr(function, "__name__", type(function).__name__)
            taken = name in self._own_functions.values()
            self._own_functions[function] = (
                f"{name}_{len(self._own_functions) + 1}" if taken else name
            )
        return {"is": "own function", "name": self._own_functions[function]}


def _is_estimator(cls: type) -> bool:
    return hasattr(cls, "get_params")


def _fields(value: Any) -> dict[str, Any]:
    if _is_estimator(type(value)):
        return vars(value)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return value._asdict()


def _build(cls: Any, fields: dict[str, Any]) -> Any:
    if not _is_estimator(cls):
        return cls(**fields)
    model = cls()  # so that a setting newer than the file takes its default
    vars(model).update(fields)
    return model


def decode(
    node: Any, arrays: Mapping[str, np.ndarray], functions: Mapping[str, Callable[..., Any]]
) -> Any:
    """Undoes `Encoder.encode`."""

    def read(node: Any) -> Any:
        if isinstance(node, list):
            return [read(item) for item in node]
        if not isinstance(node, dict):
            return node
        match node["is"]:
            case "float":
                return float(node["value"])
            case "tuple":
                return tuple(read(node["items"]))
            case "dict":
                return dict(read(node["items"]))
            case "array":
                return _as_kind(np.array(arrays[node["name"]]), node["kind"])
            case "text":
                items = np.fromiter(read(node["items"]), object).reshape(node["shape"])
                return _as_kind(items if node["objects"] else items.astype(str), node["kind"])
            case "key":
                return jax.random.wrap_key_data(read(node["data"]), impl=node["impl"])
            case "random state":
                generator = np.random.RandomState()
                generator.set_state(read(node["state"]))
                return generator
            case "tree":
                return jax.tree.structure(read(node["like"]))
            case "object":
                fields = {name: read(field) for name, field in node["fields"].items()}
                return _build(names.find(node["class"], names.CLASSES), fields)
            case "function":
                return names.find(node["name"], names.FUNCTIONS)
            case "own function" if node["name"] in functions:
                return functions[node["name"]]
            case "own function":
                raise MissingFunctionError(
                    f"The model uses your own function {node['name']!r}, and files hold no code. "
                    f"Pass it again: load(path, functions={{{node['name']!r}: ...}})."
                )
        raise KeyError(node["is"])

    return read(node)


def _as_kind(array: np.ndarray, kind: str) -> Any:
    # Without x64, JAX would round a float64 array.
    if kind == "jax" and jax.dtypes.canonicalize_dtype(array.dtype) == array.dtype:
        return jax.device_put(array)
    return array[()] if kind == "scalar" else array
