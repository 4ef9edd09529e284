"""Models as JSON and named arrays, and back.

Numbers, strings, None and lists stand for themselves. Anything else is an object whose "is" says
what it is.
"""

import collections
import dataclasses
import functools
import math
import os
from collections.abc import Collection, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxnn._runtime import draws
from jaxnn.io import names, optax_names, tensors, values

OWN = ("own function", "own class")  # the kinds that `load` must be given by name

_PLAIN = (type(None), bool, int, str)
_LEAF = 0  # stands for each leaf when a tree's structure is saved
_REQUESTS = "_metadata_request"  # where scikit-learn keeps what `set_fit_request` was told
_CONTAINERS: dict[str, Any] = {
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
    "dict": dict,
    "ordered dict": collections.OrderedDict,
}


class OwnClassError(ValueError):
    """What was passed to `load` is not the class that was saved."""


def _name_of(thing: Any) -> str | None:
    is_hashable = getattr(thing, "__hash__", None) is not None
    return (names.name_of(thing) if is_hashable else None) or optax_names.name_of(thing)


def _find(name: str, table: dict[str, tuple[str, str]], of_optax: Mapping[str, Any]) -> Any:
    return names.find(name, table) if name in table else of_optax[name]


def _is_estimator(cls: type) -> bool:
    return hasattr(cls, "get_params")


def _field_names(cls: Any) -> list[str]:
    if dataclasses.is_dataclass(cls):
        return [field.name for field in dataclasses.fields(cls)]
    return list(cls._fields)


def _is_own_record(cls: type) -> bool:
    is_ours = cls.__module__.startswith("jaxnn.")
    return optax_names.is_record(cls) and not is_ours and not _is_estimator(cls)


def _is_dtype(value: Any) -> bool:
    """Whether it is a dtype, or a scalar type of NumPy or JAX that stands for one."""
    if isinstance(value, type):
        return issubclass(value, np.generic) or isinstance(value, type(jnp.float32))
    return isinstance(value, np.dtype)


class Encoder:
    """Turns values into JSON, and gathers their arrays."""

    def __init__(self) -> None:
        self.arrays: dict[str, np.ndarray] = {}
        # By id. Each entry holds its object too, so that the id is not used again.
        self._stored: dict[int, tuple[str, np.ndarray]] = {}
        self._own: list[tuple[Any, str]] = []
        self._in_estimator = False

    def encode(self, value: Any) -> Any:
        kind = type(value)
        if isinstance(value, np.ndarray | np.generic | jax.Array):
            return self._array(value)
        if isinstance(value, _PLAIN):
            return value
        if isinstance(value, float):
            return value if math.isfinite(value) else {"is": "float", "value": str(value)}
        if kind is list:
            return [self.encode(item) for item in value]
        if kind is tuple:
            return self._container("tuple", value)
        if kind in (dict, collections.OrderedDict):
            pairs = list(map(list, value.items()))
            return self._container("dict" if kind is dict else "ordered dict", pairs)
        if name := _name_of(kind):
            fields = self._estimator(value) if _is_estimator(kind) else self._fields(value)
            return {"is": "object", "class": name} | fields
        if form := values.form_of(value):
            parts = self.encode(values.FORMS[form].parts(value))
            return {"is": "value", "form": form, "parts": parts}
        if isinstance(value, os.PathLike):
            return os.fsdecode(value)
        if _is_dtype(value):
            return {"is": "dtype", "dtype": self.encode(tensors.describe(np.dtype(value)))}
        if isinstance(value, jax.tree_util.PyTreeDef):
            return {"is": "tree", "like": self.encode(value.unflatten([_LEAF] * value.num_leaves))}
        if isinstance(value, optax.GradientTransformation):  # a pair of closures
            return {"is": "own function", "name": self._own_name(value, "optimizer")}
        if isinstance(value, functools.partial) and _name_of(value.func) and not _name_of(value):
            return self._partial(value)
        if callable(value) and jax.tree_util.all_leaves([value]):
            return self._function(value)
        if self._in_estimator and (isinstance(value, Collection) or value is np.random):
            return self._setting(value)
        if _is_own_record(kind):
            name = self._own_name(kind, kind.__name__)
            return {"is": "own class", "name": name} | self._fields(value)
        raise TypeError(
            f"A {kind.__name__} cannot be saved. jaxnn saves its own models, arrays, and dicts, "
            "lists, tuples and dataclasses of them; for another pytree, save jax.tree.leaves(tree)."
        )

    def _container(self, name: str, items: Collection[Any]) -> Any:
        return {"is": name, "items": [self.encode(item) for item in items]}

    def _fields(self, record: Any) -> dict[str, Any]:
        fields = _field_names(type(record))
        return {"fields": {name: self.encode(getattr(record, name)) for name in fields}}

    def _estimator(self, model: Any) -> dict[str, Any]:
        fields, node = dict(vars(model)), {}
        if fields.pop(_REQUESTS, None) is not None:
            routing = vars(model.get_metadata_routing()).items()
            methods = ((name, it) for name, it in routing if hasattr(it, "add_request"))
            node["requests"] = {name: it.requests for name, it in methods}
        was_in_estimator, self._in_estimator = self._in_estimator, True
        for name, value in fields.items():
            try:
                fields[name] = self.encode(value)
            except TypeError as error:
                raise TypeError(f"In {type(model).__name__}.{name}: {error}") from None
        self._in_estimator = was_in_estimator
        return node | {"fields": fields}

    def _setting(self, value: Any) -> Any:
        """Any other collection, as its plain kind: an estimator reads only the items."""
        if value is np.random:
            return None  # to scikit-learn, both are the global generator
        if isinstance(value, Mapping):
            return self.encode(dict(value))
        if isinstance(value, set | frozenset):
            return self._container("set" if isinstance(value, set) else "frozenset", value)
        if hasattr(value, "__array__"):
            return self._array(np.asarray(value))
        return self.encode(tuple(value) if isinstance(value, tuple) else list(value))

    def _array(self, value: Any) -> Any:
        if draws.is_typed(value):
            data = self._array(jax.random.key_data(value))
            return {"is": "key", "impl": str(jax.random.key_impl(value)), "data": data}
        array = np.asarray(value, order="C")  # safetensors would scramble any other order
        kind = "scalar" if isinstance(value, np.generic) else "numpy"
        node = {"kind": "jax" if isinstance(value, jax.Array) else kind, "shape": array.shape}
        if array.dtype.kind in "OT" or _is_plain_text(array):
            items = self.encode(array.ravel().tolist())
            return {"is": "text", "objects": array.dtype.kind != "U", "items": items} | node
        if array.dtype.hasobject:
            raise TypeError("A structured array of objects cannot be saved. Save its columns.")
        is_native = tensors.is_native(array.dtype)
        if id(array) not in self._stored:  # each is stored once
            self._stored[id(array)] = (name := str(len(self.arrays))), array
            self.arrays[name] = array if is_native else np.frombuffer(array.tobytes(), np.uint8)
        node |= {
            "name": self._stored[id(array)][0],
            "dtype": self.encode(tensors.describe(array.dtype)),
        }
        return {"is": "array" if is_native else "bytes"} | node

    def _partial(self, function: functools.partial[Any]) -> Any:
        try:
            parts = self.encode([function.func, function.args, function.keywords])
        except TypeError:  # an argument cannot be saved, so the whole must be passed again
            return self._function(function)
        is_pytree = isinstance(function, jax.tree_util.Partial)
        return {"is": "partial", "pytree": is_pytree, "parts": parts}

    def _function(self, function: Any) -> Any:
        if name := _name_of(function):
            return {"is": "function", "name": name}
        name = getattr(function, "__name__", type(function).__name__)
        return {"is": "own function", "name": self._own_name(function, name)}

    def _own_name(self, thing: Any, name: str) -> str:
        """`name`, with a number after it if something else has taken it."""
        for known, its_name in self._own:
            if known is thing or (type(known) is type(thing) and (known == thing) is True):
                return its_name
        if any(name == taken for _, taken in self._own):
            name = f"{name}_{len(self._own) + 1}"
        self._own.append((thing, name))
        return name


def _is_plain_text(array: np.ndarray) -> bool:
    """Whether it is text whose width and byte order follow from its items."""
    return array.dtype.kind == "U" and array.dtype == np.array(array.tolist(), str).dtype


def _build_estimator(cls: Any, fields: dict[str, Any], requests: dict[str, Any]) -> Any:
    model = cls()  # so that a setting newer than the file takes its default
    if requests:
        routing = model.get_metadata_routing()
        for method, aliases in requests.items():
            for name, alias in aliases.items():
                getattr(routing, method).add_request(param=name, alias=alias)
        setattr(model, _REQUESTS, routing)
    vars(model).update(fields)  # last, so that nothing from the file is called
    return model


def _build_own(cls: Any, fields: dict[str, Any]) -> Any:
    if not (
        isinstance(cls, type) and _is_own_record(cls) and set(_field_names(cls)) == set(fields)
    ):
        raise OwnClassError(f"The model needs a class with the fields {list(fields)}, not {cls!r}.")
    if issubclass(cls, tuple):
        return tuple.__new__(cls, [fields[name] for name in _field_names(cls)])
    record = object.__new__(cls)  # its `__init__` may take other arguments, as in Equinox
    for name, value in fields.items():
        object.__setattr__(record, name, value)
    return record


def _as_kind(array: np.ndarray, kind: str) -> Any:
    # Without x64, JAX would round a float64 array.
    if kind == "jax" and jax.dtypes.canonicalize_dtype(array.dtype) == array.dtype:
        return jax.device_put(array)
    return array[()] if kind == "scalar" else array


def decode(node: Any, arrays: Mapping[str, np.ndarray], own: Mapping[str, Any]) -> Any:
    """Undoes `Encoder.encode`. A `KeyError` names what this release does not know."""
    copies = {name: np.array(array) for name, array in arrays.items()}

    def read_array(node: dict[str, Any]) -> np.ndarray:
        if (array := copies.get(node["name"])) is None:
            raise ValueError(f"the tensor {node['name']!r} is missing")
        if "dtype" not in node:  # the first release wrote neither this nor the shape
            return array
        dtype, shape = tensors.from_description(read(node["dtype"])), tuple(node["shape"])
        if node["is"] == "bytes":
            return np.frombuffer(array, dtype).reshape(shape)
        if (array.dtype, array.shape) != (dtype, shape):  # the checksum does not cover the header
            raise ValueError(f"the tensor {node['name']!r} has another type or shape than it had")
        return array

    def read_fields(node: dict[str, Any]) -> dict[str, Any]:
        return {name: read(field) for name, field in node["fields"].items()}

    def read(node: Any) -> Any:
        if isinstance(node, list):
            return [read(item) for item in node]
        if not isinstance(node, dict):
            return node
        match node["is"]:
            case "float":
                return float(node["value"])
            case container if container in _CONTAINERS:
                return _CONTAINERS[container](read(node["items"]))
            case "array" | "bytes":
                return _as_kind(read_array(node), node["kind"])
            case "text":
                items = np.fromiter(read(node["items"]), object).reshape(node["shape"])
                return _as_kind(items if node["objects"] else items.astype(str), node["kind"])
            case "value":
                return values.FORMS[node["form"]].build(*read(node["parts"]))
            case "dtype":
                return tensors.from_description(read(node["dtype"]))
            case "key":
                return jax.random.wrap_key_data(read(node["data"]), impl=node["impl"])
            case "random state":  # as the first release wrote it
                return values.random_state(read(node["state"]))
            case "tree":
                return jax.tree.structure(read(node["like"]))
            case "object":
                cls = _find(node["class"], names.CLASSES, optax_names.classes())
                if _is_estimator(cls):
                    return _build_estimator(cls, read_fields(node), node.get("requests", {}))
                return cls(**read_fields(node))
            case "function":
                return _find(node["name"], names.FUNCTIONS, optax_names.functions())
            case "partial":
                function, arguments, keywords = read(node["parts"])
                partial = jax.tree_util.Partial if node["pytree"] else functools.partial
                return partial(function, *arguments, **keywords)
            case "own function":
                return own[node["name"]]
            case "own class":
                return _build_own(own[node["name"]], read_fields(node))
        raise KeyError(node["is"])

    return read(node)
