"""Any Optax optimiser, with its settings as traced numbers and decoupled weight decay."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxnn.core.packing import Layout, Packed
from jaxnn.core.records import Array, PyTree, hide, is_array, is_traced, record, reveal, static

DEFAULT_RATE = 1e-3


def adam(learning_rate: Any, b1: Any = 0.9, b2: Any = 0.999) -> optax.GradientTransformation:
    """`optax.adam`, made differentiable where a gradient is exactly zero. It is the default."""
    return optax.adam(learning_rate, b1, b2, eps_root=1e-24)


# These treat each weight by itself and leave it alone while its gradient is zero, so they give the
# same result on one flat vector, padded or not.
ELEMENTWISE = (
    adam, optax.adabelief, optax.adadelta, optax.adagrad, optax.adam, optax.adamax, optax.adamw,
    optax.amsgrad, optax.lion, optax.nadam, optax.radam, optax.rmsprop, optax.sgd,
)  # fmt: skip


def is_elementwise(rule: Any, options: dict[str, Any]) -> bool:
    return rule in ELEMENTWISE and "mask" not in options


@record
class Optimizer:
    """An Optax factory or object, and the settings that go with it.

    Attributes:
        rule: a function from a learning rate to an Optax object, or such an object.
        rate: a number or a schedule; None with an Optax object, which has its own.
        decay: a number, a schedule or None.
        scales: multiplies the update of each weight; None for 1.
        options: the factory's other arguments.
    """

    rule: Any = static()
    rate: Any
    decay: Any
    scales: Packed
    options: dict[str, Any]

    def _transformation(self, step: Array, dtype: Any) -> optax.GradientTransformationExtraArgs:
        rule = self.rule
        if callable(rule):
            options = jax.tree.map(lambda x: jnp.asarray(x, dtype), self.options)
            rule = rule(_value(self.rate, step, dtype), **reveal(options))
        return optax.with_extra_args_support(rule)

    def init(self, weights: Packed) -> PyTree:
        # Only options such as `initial_scale` put their numbers into a first state.
        is_plain = not is_traced(self) and not any("initial" in name for name in self.options)
        if is_plain and isinstance(weights, np.ndarray) and is_elementwise(self.rule, self.options):
            # Eager JAX would compile for each new size, which a population has hundreds of.
            options = jax.tree.structure(self.options)
            leaves, tree = _state_of_one_weight(self.rule, options, weights.dtype)
            return tree.unflatten(np.repeat(x, len(weights)) if x.ndim else x for x in leaves)
        return self._transformation(np.int32(0), jax.tree.leaves(weights)[0].dtype).init(weights)

    def update(
        self,
        weights: Packed,
        gradients: Packed,
        state: PyTree,
        step: Array,
        layout: Layout,
        loss: Array,
        loss_at: Callable[[Packed], Array],
    ) -> tuple[Packed, PyTree]:
        """The weights and Optax's state after one step. Line searches call `loss_at`."""
        dtype = jax.tree.leaves(weights)[0].dtype
        with jax.numpy_dtype_promotion("standard"):  # Optax raises floats to integer powers
            updates, state = self._transformation(step, dtype).update(
                gradients, state, weights, value=loss, grad=gradients, value_fn=loss_at
            )
        if self.scales is not None:
            updates = jax.tree.map(jnp.multiply, updates, self.scales)
        if self.decay is not None:
            shrink = _value(self.rate, step, dtype) * _value(self.decay, step, dtype)
            matrices = layout.spread([len(shape) > 1 for shape in layout.shapes], dtype)
            updates = jax.tree.map(lambda u, w, m: u - shrink * m * w, updates, weights, matrices)
        return optax.apply_updates(weights, updates), state


def _value(setting: Any, step: Array, dtype: Any) -> Array:
    setting = reveal(setting)
    with jax.numpy_dtype_promotion("standard"):  # Optax's schedules mix the count with floats
        return jnp.asarray(setting(step) if callable(setting) else setting, dtype)


@functools.lru_cache(maxsize=32)
def _state_of_one_weight(rule: Any, options: Any, dtype: Any) -> tuple[list[np.ndarray], Any]:
    """The first state, flattened, for options of this structure."""
    transformation = rule(DEFAULT_RATE, **reveal(options.unflatten([0.5] * options.num_leaves)))
    with jax.ensure_compile_time_eval():
        return jax.tree.flatten(jax.device_get(transformation.init(np.zeros(1, dtype))))


def _setting(name: str, value: Any) -> Any:
    if value is None or callable(value):
        return hide(value)
    if not is_traced(value) and not (np.ndim(value) == 0 and 0 <= float(value) < np.inf):
        raise ValueError(f"{name} must be a number of at least 0 or a schedule, but is {value!r}.")
    return value if is_array(value) else float(value)


def make(rule: Any, rate: Any, decay: Any, scales: Packed, options: dict[str, Any]) -> Optimizer:
    """Checks the settings that `backprop.init` describes, and bundles them."""
    if callable(rule):
        rate = DEFAULT_RATE if rate is None else rate
    elif rate is not None or decay is not None or options:
        raise ValueError(
            "An Optax object has its own settings, so rate, decay and the like cannot go with it. "
            "Pass the factory instead (optimizer=optax.adam, rate=1e-3), or chain them in."
        )
    return Optimizer(rule, _setting("rate", rate), _setting("decay", decay), scales, hide(options))
