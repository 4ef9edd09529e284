"""What a file can name in Optax: its optimisers, their states, and its losses.

These differ from release to release, so they are read from the one that is installed.
"""

import dataclasses
import functools
import inspect
import sys
from typing import Any

import optax


def is_record(cls: type) -> bool:
    """Whether it is a named tuple or a dataclass."""
    return dataclasses.is_dataclass(cls) or (issubclass(cls, tuple) and hasattr(cls, "_fields"))


@functools.cache
def classes() -> dict[str, type]:
    # A few states are not exported, so the modules that define them are searched.
    homes = sorted(name for name in list(sys.modules) if name.startswith("optax."))
    return {
        f"optax.{'contrib.' * home.startswith('optax.contrib')}{cls.__name__}": cls
        for home in homes
        for cls in list(vars(sys.modules[home]).values())
        if isinstance(cls, type) and cls.__module__ == home and is_record(cls)
        if not issubclass(cls, optax.GradientTransformation)
    }


def _is_factory(function: Any) -> bool:
    """Whether it makes an optimiser. A few are partials of others, as `nadam` is."""
    function = getattr(function, "func", function)
    return inspect.isfunction(function) and "GradientTransformation" in str(
        inspect.signature(function).return_annotation
    )


@functools.cache
def functions() -> dict[str, Any]:
    return {
        f"{module.__name__}.{name}": function
        for module in (optax, optax.contrib, optax.losses)
        for name, function in vars(module).items()
        if _is_factory(function) or (module is optax.losses and inspect.isfunction(function))
        if not name.startswith("_")
    }


def name_of(thing: Any) -> str | None:
    """The name under which a class or function is saved; None if it has none."""
    table = classes() if isinstance(thing, type) else functions()
    return next((name for name, known in table.items() if known is thing), None)
