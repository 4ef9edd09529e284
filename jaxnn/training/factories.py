"""Reads the signature of an Optax factory, so that each setting reaches the argument it means."""

import difflib
import functools
import inspect
from collections.abc import Callable, Iterable, Mapping
from inspect import Parameter
from typing import Any

import optax

Factory = Callable[..., optax.GradientTransformation]

DEFAULT_RATE = 1e-3

_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD, Parameter.VAR_POSITIONAL)
_NAMED = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
_TRAINER_SETTINGS = (
    "batch_size", "decay", "epochs", "frozen", "merge", "optimizer", "patience", "rate",
    "rate_scales", "score", "shuffle", "target", "tolerance", "valid",
)  # fmt: skip
_ELSEWHERE = {
    "lr": "rate",
    "learning_rate": "rate",
    "weight_decay": "decay",
    "max_iter": "epochs",
    "validation_data": "valid",
}


@functools.lru_cache(maxsize=64)
def _parameters(factory: Factory) -> Mapping[str, Parameter]:
    return inspect.signature(factory).parameters


def _rate_parameter(factory: Factory) -> Parameter | None:
    """`learning_rate`, or else the first argument, unless that is an optional other setting."""
    parameters = _parameters(factory)
    if "learning_rate" in parameters:
        return parameters["learning_rate"]
    first = next(iter(parameters.values()), None)
    if first is None:
        return None
    is_required = first.default is Parameter.empty and first.kind in _POSITIONAL
    is_named_so = not {"rate", "lr", "step", "stepsize"}.isdisjoint(first.name.split("_"))
    return first if is_required or is_named_so else None


def default_rate(rule: Any, otherwise: float = DEFAULT_RATE) -> Any:
    """The factory's own default rate, which may be None, or `otherwise` if it requires one."""
    parameter = _rate_parameter(rule) if callable(rule) else None
    if parameter is None:
        return None
    if parameter.default is None and inspect.unwrap(getattr(rule, "func", rule)) is optax.adadelta:
        return 1.0  # the published rule; without a rate, Optax's would climb the gradient
    return otherwise if parameter.default is Parameter.empty else parameter.default


def build(factory: Factory, rate: Any, options: dict[str, Any]) -> optax.GradientTransformation:
    """Calls `factory`. A `rate` of None is left out."""
    parameter = _rate_parameter(factory)
    if rate is None or parameter is None:
        return factory(**options)
    if parameter.kind in _NAMED:
        return factory(**{parameter.name: rate}, **options)
    return factory(rate, **options)


def _refuse_unknown(names: Iterable[str], accepted: list[str]) -> None:
    for name in names:
        if name not in accepted:
            close = difflib.get_close_matches(name, [*_TRAINER_SETTINGS, *accepted], 1, 0.75)
            meant = _ELSEWHERE.get(name, close[0] if close else None)
            raise TypeError(
                f"Unknown argument {name!r}."
                + (f" Did you mean {meant!r}?" if meant and meant != name else "")
                + " Beside those of this function and of backprop.init, it takes the settings of"
                + f" an optimizer's factory, here: {', '.join(accepted) or 'none'}."
            )


def refuse_ambiguous(rule: Any, **settings: Any) -> None:
    """Refuses a setting of the trainer, unless None, whose name the factory uses too."""
    for name, value in settings.items():
        is_shared = value is not None and callable(rule) and name in _parameters(rule)
        if is_shared and name not in getattr(rule, "keywords", ()):
            label = getattr(getattr(rule, "func", rule), "__name__", "factory")
            raise ValueError(
                f"{name}= is ambiguous: the trainer and the optimizer each have a setting of that "
                f"name. Give the optimizer its own with optimizer=functools.partial({label}, "
                f"{name}=...); a {name}= beside that is the trainer's."
            )


def check(rule: Any, rate: Any, decay: Any, options: dict[str, Any]) -> None:
    """Refuses an optimiser or a setting that would not mean what it means in Optax."""
    if not callable(rule):
        if not (hasattr(rule, "init") and hasattr(rule, "update")):
            raise ValueError(
                "optimizer must be an Optax factory such as optax.sgd, or an Optax object such as "
                f"optax.sgd(0.1), but is {rule!r}."
            )
        given = {"rate": rate, "decay": decay}
        if names := [*(name for name in given if given[name] is not None), *options]:
            raise ValueError(
                f"An Optax object has its own settings, so {', '.join(names)} cannot go with it. "
                "Pass the factory instead (optimizer=optax.sgd, rate=0.1), or chain them in."
            )
        return

    parameters, own_rate = _parameters(rule).values(), _rate_parameter(rule)
    if own_rate is None and rate is not None:
        raise ValueError("rate cannot go with this optimizer, which takes no learning_rate.")
    if own_rate is not None and own_rate.name in options:
        raise TypeError(f"Pass the optimizer's {own_rate.name} as rate=.")
    refuse_ambiguous(rule, decay=decay)
    if all(parameter.kind is not Parameter.VAR_KEYWORD for parameter in parameters):
        named = [p.name for p in parameters if p.kind in _NAMED and p is not own_rate]
        _refuse_unknown(options, named)
