"""Any Optax optimiser, with its settings as traced numbers and decoupled weight decay."""

import contextlib
import dataclasses
import functools
import numbers
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxnn._runtime.records import Array, PyTree, hide, is_array, is_traced, record, reveal, static
from jaxnn.core.packing import Layout, Packed
from jaxnn.training import factories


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
    """Whether the optimiser can work on one flat vector, which hides the leaves from a mask."""
    is_scalar = (x is None or _is_scalar(x) for x in options.values())
    return rule in ELEMENTWISE and all(is_scalar)


def _is_scalar(value: Any) -> bool:
    return isinstance(value, numbers.Real) or (is_array(value) and value.ndim == 0)


@record
class Optimizer:
    """An Optax factory or object, and the settings that go with it.

    Attributes:
        rule: a function from a learning rate to an Optax object, or such an object.
        rate: a number or a schedule; None if the rule needs none.
        decay: a number, a schedule or None.
        scales: multiplies the update of each weight; None for 1.
        options: the factory's other arguments.
        passes_schedule: whether the factory gets a scheduled rate as a function, rather than its
            value at each step.
    """

    rule: Any = static()
    rate: Any
    decay: Any
    scales: Packed
    options: dict[str, Any]
    passes_schedule: bool = static(default=False)

    @property
    def ignores_padding(self) -> bool:
        """Whether weights of 0 with no gradient stay 0 and change nothing for the others."""
        settings = jax.tree.leaves((self.rate, self.decay, self.options))
        divides_by_zero = reveal(self.options.get("eps")) == 0
        return self.is_elementwise and all(map(_is_scalar, settings)) and not divides_by_zero

    @property
    def is_elementwise(self) -> bool:
        return is_elementwise(self.rule, reveal(self.options))

    def _transformation(self, step: Array, dtype: Any) -> optax.GradientTransformationExtraArgs:
        rule = self.rule
        if callable(rule):
            rate = None if self.rate is None else functools.partial(_value, self.rate, dtype=dtype)
            options = reveal(jax.tree.map(functools.partial(_cast, dtype=dtype), self.options))
            rule = factories.build(
                rule, rate(step) if rate and not self.passes_schedule else rate, options
            )
        return optax.with_extra_args_support(rule)

    def init(self, weights: Packed) -> PyTree:
        # Only options such as `initial_scale` put their numbers into a first state.
        is_plain = not is_traced(self) and not any("initial" in name for name in self.options)
        if is_plain and isinstance(weights, np.ndarray) and self.is_elementwise:
            # Eager JAX would compile for each new size, which a population has hundreds of.
            options = jax.tree.structure(self.options)
            leaves, tree = _state_of_one_weight(self.rule, options, weights.dtype)
            return tree.unflatten(np.repeat(x, len(weights)) if x.ndim else x for x in leaves)
        dtype = jax.tree.leaves(weights)[0].dtype
        with jax.numpy_dtype_promotion("standard"):
            return self._transformation(np.int32(0), dtype).init(weights)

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


def _cast(leaf: Any, dtype: Any) -> Array:
    """Floats take the weights' type; keys and integers keep their own."""
    is_float = isinstance(leaf, float) or jnp.issubdtype(leaf.dtype, jnp.floating)
    return jnp.asarray(leaf, dtype) if is_float else leaf


def _value(setting: Any, step: Array, dtype: Any) -> Array:
    setting = reveal(setting)
    with jax.numpy_dtype_promotion("standard"):  # Optax's schedules mix the count with floats
        return jnp.asarray(setting(step) if callable(setting) else setting, dtype)


@functools.lru_cache(maxsize=32)
def _state_of_one_weight(rule: Any, options: Any, dtype: Any) -> tuple[list[np.ndarray], Any]:
    """The first state, flattened, for options of this structure."""
    transformation = rule(1.0, **reveal(options.unflatten([0.5] * options.num_leaves)))
    with jax.ensure_compile_time_eval():
        return jax.tree.flatten(jax.device_get(transformation.init(np.zeros(1, dtype))))


def _setting(name: str, value: Any) -> Any:
    if value is None or callable(value):
        return hide(value)
    if not is_traced(value) and not (_is_scalar(value) and 0 <= float(value) < np.inf):
        raise ValueError(f"{name} must be a number of at least 0 or a schedule, but is {value!r}.")
    return value if is_array(value) else float(value)


def _as_python(leaf: Any) -> Any:
    """A NumPy or JAX flag or count as Python's, which is static, since Optax branches on it."""
    is_known = is_array(leaf) and leaf.ndim == 0 and not is_traced(leaf)
    is_count = is_known and any(jnp.issubdtype(leaf.dtype, t) for t in (np.integer, np.bool_))
    return leaf.item() if is_count else leaf


def make(rule: Any, rate: Any, decay: Any, scales: Packed, options: dict[str, Any]) -> Optimizer:
    """Checks the settings that `backprop.init` describes, and bundles them."""
    factories.check(rule, rate, decay, options)
    rate = factories.default_rate(rule) if rate is None else rate
    if rate is None and decay is not None:
        raise ValueError("decay shrinks the weights by rate * decay, so it needs a rate.")
    options = hide(jax.tree.map(_as_python, options))
    return Optimizer(rule, _setting("rate", rate), _setting("decay", decay), scales, options)


def with_schedule(optimizer: Optimizer, weights: Packed, layout: Layout) -> Optimizer:
    """Hands a scheduled rate to the factory itself, which may count steps in a way of its own.

    A factory that takes only numbers is called with each step's rate, and so is an elementwise one,
    to which it is all the same.
    """
    if not callable(reveal(optimizer.rate)) or optimizer.is_elementwise:
        return optimizer
    passing = dataclasses.replace(optimizer, passes_schedule=True)
    zeros = jax.tree.map(lambda w: np.zeros(w.shape, w.dtype), weights)
    loss = jax.tree.leaves(zeros)[0].dtype.type(0)

    def first_step(w: Packed) -> PyTree:
        return passing.update(w, w, passing.init(w), np.int32(0), layout, loss, optax.tree.sum)

    with contextlib.suppress(TypeError, ValueError):
        jax.eval_shape(first_step, zeros)
        return passing
    with jax.ensure_compile_time_eval():
        states = [dataclasses.replace(optimizer, rate=rate).init(zeros) for rate in (0.25, 0.5)]
    if not is_traced(states) and not jax.tree.all(jax.tree.map(np.array_equal, *states)):
        raise ValueError("rate must be a number: this optimizer reads it only at the start.")
    return optimizer
