"""The multilayer perceptron: layers of units y = f(s (w . x + b)).

>>> net = init(jax.random.key(0), (4, 16, 3), activation="tanh")
>>> apply(net, jnp.ones((5, 4))).shape
(5, 3)
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import chex
import jax
import jax.numpy as jnp
import numpy as np

from jaxnn._runtime import draws, kernels
from jaxnn._runtime.arrays import as_array, float_type, namespace
from jaxnn._runtime.compiling import BoundedJit
from jaxnn._runtime.records import Array, Key, is_traced, record, static
from jaxnn.core import activations, initializers
from jaxnn.core.activations import Activation
from jaxnn.core.scaling import Scaling
from jaxnn.networks import features
from jaxnn.networks.features import Features


@record
class Layer:
    """One layer of units.

    Attributes:
        weights: shaped (units, inputs); row i holds the weights into unit i.
        bias: one for each unit; its negative is the unit's threshold.
        log_steepness: the logarithm of each unit's s, or None for s = 1.
        activation: of all its units, or a tuple with one for each.
    """

    weights: Array
    bias: Array
    log_steepness: Array | None = None
    activation: Any = static(default="identity")

    @property
    def unit_activations(self) -> tuple[Activation, ...]:
        """The activation of each unit."""
        if isinstance(self.activation, tuple):
            return self.activation
        return (self.activation,) * self.bias.shape[-1]


@record
class Masks:
    """Picks a smaller network out of a padded one, so that unlike networks can share a program.

    Attributes:
        widths: the units in use in each hidden layer; 0 makes a layer pass its input on.
        choices: for each hidden layer, an index into `options`.
        options: the activations to choose from.
    """

    widths: Array
    choices: Array
    options: tuple[Activation, ...] = static()


@record
class MLP:
    """A perceptron. Inputs pass through `scaling`, `used` and `features`, then the layers.

    Attributes:
        used: for each input, whether the network reads it; None for all.
        shortcuts: whether a layer reads the inputs and all earlier layers, in that order, rather
            than the last layer alone.
        sparse: whether a weight or bias of 0 is absent. It then has no gradient, and stays 0.
        offset: added to the outputs. Like `scaling`, it is neither trained nor counted.
    """

    layers: tuple[Layer, ...]
    features: Features | None = None
    masks: Masks | None = None
    scaling: Scaling | None = static(default=None)
    used: tuple[bool, ...] | None = static(default=None)
    shortcuts: bool = static(default=False)
    sparse: bool = static(default=False)
    offset: tuple[float, ...] | None = static(default=None)

    @property
    def sizes(self) -> tuple[int, ...]:
        """The number of inputs, then the number of units in each layer."""
        added = 0 if self.features is None else self.features.frequency.shape[-1]
        units = (layer.bias.shape[-1] for layer in self.layers)
        read = self.layers[0].weights.shape[-1] - added
        return (read if self.used is None else len(self.used), *units)

    @property
    def used_inputs(self) -> np.ndarray:
        """The numbers of the inputs that it reads."""
        return np.arange(self.sizes[0]) if self.used is None else np.flatnonzero(self.used)

    @property
    def is_dense(self) -> bool:
        """Whether each layer reads all of the one before and no more, with one activation."""
        mixed = any(isinstance(activation, tuple) for activation in self.activations)
        return not (mixed or self.shortcuts or self.sparse or self.used or self.offset)

    @property
    def activations(self) -> tuple[Activation, ...]:
        return tuple(layer.activation for layer in self.layers)


@record
class Signals:
    """What a layer's units receive (w . x + b) and what they emit."""

    net_input: Array
    output: Array


def _for_each_layer(
    activation: Activation | Sequence[Activation], output_activation: Activation, layers: int
) -> list[Activation]:
    one_for_all = isinstance(activation, str) or callable(activation)
    hidden: list[Any] = [activation] * (layers - 1) if one_for_all else list(activation)  # type: ignore[arg-type]
    if len(hidden) != layers - 1:
        raise ValueError(
            f"Got {len(hidden)} activations for {layers - 1} hidden layers; "
            "the last layer's is `output_activation`."
        )
    for each in (*hidden, output_activation):
        activations.get(each)
    return [*hidden, output_activation]


def init(
    key: Key,
    sizes: Sequence[int],
    activation: Activation | Sequence[Activation] = "relu",
    *,
    output_activation: Activation = "identity",
    initializer: str | Callable[..., Any] = "auto",
    steepness: bool = False,
    dtype: Any = None,
) -> MLP:
    """Draws a network. Nothing is compiled, and a NumPy key gives NumPy weights.

    Args:
        key: fixes the weights.
        sizes: the number of inputs, of units in each hidden layer, and of outputs.
        activation: a name or a function for all hidden layers, or one for each.
        output_activation: the last layer's; the losses for classes expect none.
        initializer: "glorot", "he", "nguyen_widrow", "auto" for the one that suits each layer, or
            one of `jax.nn.initializers`, which gets the shape (inputs, units) and leaves biases 0.
        steepness: whether each nonlinear unit gets a trainable steepness, starting at 1.
        dtype: float32 by default, or float64 under x64.
    """
    if len(sizes) < 2 or not all(isinstance(n, int | np.integer) and n > 0 for n in sizes):
        raise ValueError(f"sizes must be two or more positive integers, but is {sizes}.")
    dtype = jax.dtypes.canonicalize_dtype(dtype or float)
    initialize, words = initializers.get(initializer), draws.words(key)
    functions = _for_each_layer(activation, output_activation, len(sizes) - 1)
    layers = []
    for number, ((fan_in, units), f) in enumerate(
        zip(itertools.pairwise(sizes), functions, strict=True)
    ):
        weights, bias = initializers.draw(initialize, words, number, (units, fan_in), f, dtype)
        steep = steepness and f != "identity"
        log_steepness = namespace(bias).zeros(units, dtype) if steep else None
        layers.append(Layer(weights, bias, log_steepness, f))
    net = MLP(tuple(layers))
    return jax.device_put(net) if isinstance(key, jax.Array) else net


def from_weights(
    weights: Sequence[Any],
    biases: Sequence[Any],
    activation: Activation | Sequence[Activation] = "relu",
    *,
    output_activation: Activation = "identity",
) -> MLP:
    """Builds a network from one (units, inputs) matrix and one bias vector for each layer.

    >>> xor = from_weights(
    ...     [[[1, 1], [1, 1]], [[1, -1]]], [[-0.5, -1.5], [-0.5]], "step", output_activation="step"
    ... )
    >>> apply(xor, [[0, 0], [0, 1], [1, 0], [1, 1]])[:, 0].tolist()
    [0.0, 1.0, 1.0, 0.0]
    """
    if not len(weights) or len(weights) != len(biases):
        raise ValueError(f"Got {len(weights)} weight matrices and {len(biases)} bias vectors.")
    layers: list[Layer] = []
    functions = _for_each_layer(activation, output_activation, len(weights))
    for w, b, f in zip(map(as_array, weights), map(as_array, biases), functions, strict=True):
        if w.ndim != 2 or b.shape != w.shape[:1] or (layers and w.shape[1] != len(layers[-1].bias)):
            raise ValueError(
                f"Layer {len(layers)} has weights of shape {w.shape} and biases of {b.shape}. "
                "Weights are (units, inputs), and a layer's inputs are the units of the one before."
            )
        dtype = float_type(w, b)
        layers.append(Layer(jnp.asarray(w, dtype), jnp.asarray(b, dtype), None, f))
    return MLP(tuple(layers))


def drop(h: Array, key: Key, layer: int, rate: Any) -> Array:
    """Dropout on a table: the draws depend on `layer` and on the position, not on the shape."""
    rate = jnp.asarray(rate, h.dtype)
    kept = draws.bits(jnp.asarray(draws.words(key)), layer, h.shape) >= (rate * 2.0**32).astype(
        np.uint32
    )
    return jnp.where(kept, h * (1 / (1 - rate)), 0)


def _masked_activation(masks: Masks, layer: int, z: Array) -> Array:
    in_use = jax.lax.broadcasted_iota(np.int32, z.shape, 0) < masks.widths[layer]
    if any(map(callable, masks.options)):
        z = jnp.where(in_use, z, 0)  # keeps out a slope that is not finite at 0
    if len(masks.options) == 1:
        return jnp.where(in_use, activations.evaluate(masks.options[0], z), 0)
    return jnp.where(in_use, activations.choose(masks.options, masks.choices[layer], z), 0)


def _unless_absent(layer: Layer, is_present: Array) -> Layer:
    """The layer, or one whose net input is its input. That is cheaper than to route around it."""
    identity = np.eye(*layer.weights.shape, dtype=layer.weights.dtype)
    weights, bias = (
        jnp.where(is_present, layer.weights, identity),
        jnp.where(is_present, layer.bias, 0),
    )
    return dataclasses.replace(layer, weights=weights, bias=bias)


def _forward(net: MLP, x: Array, key: Key, dropout: Any) -> list[Signals]:
    """Computes with rows on the last axis, which is faster, and undoes that at the end."""
    dtype = float_type(x, net.layers[0].weights)
    net = jax.tree.map(
        lambda w: w.astype(dtype) if jnp.issubdtype(w.dtype, jnp.floating) else w, net
    )
    if net.sparse:
        net = jax.tree.map(lambda w: jnp.where(w == 0, 0, w), net)
    h = jnp.asarray(x, dtype).reshape(math.prod(x.shape[:-1]), x.shape[-1]).T
    if net.used is not None:
        h = h[net.used_inputs]
    trend = None
    if (stage := net.features) is not None:
        trend = None if (slopes := stage.slopes) is None else slopes @ h[: stage.columns]
        h = features.apply(stage, h)

    signals = []
    for number, layer in enumerate(net.layers):
        hidden = number < len(net.layers) - 1
        masks = net.masks if hidden else None
        if masks is not None and number > 0:
            layer = _unless_absent(layer, masks.widths[number] > 0)
        product: Any = jnp.matmul if net.masks is None else kernels.layer_product
        if "step" in net.activations:  # an accelerator's rounded products would flip thresholds
            product = functools.partial(jnp.matmul, precision="highest")
        net_input = product(layer.weights, h) + layer.bias[:, None]
        if not hidden and trend is not None:
            net_input += trend
        z = net_input
        if layer.log_steepness is not None:
            z = z * jnp.exp(layer.log_steepness)[:, None]
        if masks is None:
            output = activations.evaluate(layer.activation, z)
        else:
            output = _masked_activation(masks, number, z)
        if hidden and dropout is not None:
            output = drop(output, key, number, dropout)
        if masks is not None and number > 0:
            output = jnp.where(masks.widths[number] > 0, output, net_input)
        if not hidden and net.offset is not None:
            output += np.array(net.offset, dtype)[:, None]
        h = jnp.concatenate([h, output]) if net.shortcuts else output
        signals.append(Signals(net_input, output))
    return jax.tree.map(lambda signal: signal.T.reshape(*x.shape[:-1], len(signal)), signals)


def _outputs(net: MLP, x: Array, key: Key, dropout: Any) -> Array:
    return _forward(net, x, key, dropout)[-1].output


_compiled_outputs = BoundedJit(_outputs)


def _scaled(net: MLP, x: Any) -> tuple[MLP, Array]:
    """Checks and scales the inputs, and gives the rest of the network."""
    x = as_array(x)
    chex.assert_shape(x, (..., net.sizes[0]), custom_message="The network has other inputs.")
    if net.scaling is None:
        return net, x
    table = (x.astype(float_type(x)) if isinstance(x, jax.Array) else x).reshape(-1, x.shape[-1])
    return dataclasses.replace(net, scaling=None), net.scaling(table).reshape(x.shape)


def apply(net: MLP, x: Any, *, key: Key = None, dropout: Any = None) -> jax.Array:
    """Maps inputs `(..., n_inputs)` to outputs `(..., n_outputs)`.

    With a `key`, each hidden output is dropped with probability `dropout`, and the rest are scaled
    up to keep the mean.
    """
    if dropout is not None and key is None:
        raise ValueError("dropout needs a key.")
    arguments = *_scaled(net, x), key, dropout
    # Outside a transformation, JAX would compile each operation by itself.
    return (_outputs if is_traced(arguments) else _compiled_outputs)(*arguments)


def signals(net: MLP, x: Any) -> list[Signals]:
    """Each layer's net input and output, shaped `(..., units)`.

    >>> net = from_weights([[[2.0]]], [[-3.0]], output_activation="relu")
    >>> [(float(s.net_input[0]), float(s.output[0])) for s in signals(net, [1.0])]
    [(-1.0, 0.0)]
    """
    return _forward(*_scaled(net, x), None, None)


def with_layer(net: MLP, number: int, **changes: Any) -> MLP:
    """A copy of `net` in which some fields of one layer are replaced."""
    layers = list(net.layers)
    layers[number] = dataclasses.replace(layers[number], **changes)
    return dataclasses.replace(net, layers=tuple(layers))


def connection_matrix(net: MLP) -> np.ndarray:
    """All the layers' weights in one NumPy table, with 0 where there is no connection.

    Args:
        net: a network without `features`. Any steepness is folded in.

    Returns:
        A row for each unit, layer by layer. Its columns are the bias, then the weights from the
        used inputs, then those from the hidden units.

    >>> connection_matrix(from_weights([[[2.0]], [[3.0]]], [[-1.0], [0.5]])).tolist()
    [[-1.0, 2.0, 0.0], [0.5, 0.0, 3.0]]
    """
    if net.features is not None:
        raise ValueError("A network with learnt features is no table of connections.")
    ends = np.cumsum([1 + len(net.used_inputs), *net.sizes[1:-1]])
    blocks = []
    for layer, end in zip(net.layers, ends, strict=True):
        units, fan_in = layer.weights.shape
        block = np.zeros((units, ends[-1]), layer.weights.dtype)
        block[:, 0], block[:, end - fan_in : end] = layer.bias, layer.weights
        if layer.log_steepness is not None:
            block *= np.exp(layer.log_steepness)[:, None]
        blocks.append(block)
    return np.vstack(blocks)


def _is_staged(net: MLP) -> bool:
    """Whether its features do more than gains, which fold into the first layer."""
    return net.features is not None and (net.features.waves > 0 or net.features.trend is not None)


def _check_joinable(nets: Sequence[MLP]) -> None:
    if not len(nets):
        raise ValueError("There are no networks to average.")
    if not all(net.is_dense and net.masks is None for net in nets):
        raise ValueError("Only dense networks can be joined. Average the outputs of evolved ones.")
    shared: dict[str, set[Any]] = {
        "numbers of inputs": {net.sizes[0] for net in nets},
        "numbers of outputs": {net.sizes[-1] for net in nets},
        "activations or depths": {net.activations for net in nets},
        "scalings": {net.scaling for net in nets},
        "columns with waves": {n.features.columns for n in nets if n.features and _is_staged(n)},
    }
    for name, found in shared.items():
        if len(found) > 1:
            raise ValueError(f"These networks have different {name}. Average their outputs.")
    is_linear = all(net.layers[-1].log_steepness is None for net in nets)
    if any(net.features and net.features.trend is not None for net in nets) and not (
        is_linear and nets[0].activations[-1] == "identity"
    ):
        raise ValueError("A trend can be joined only before linear outputs. Average the outputs.")
    if not all(map(activations.acts_on_each_unit, nets[0].activations)):
        raise ValueError("An activation mixes its units, as softmax does. Average the outputs.")


def _plain_layers(net: MLP) -> list[Layer]:
    """Its layers in NumPy, with steepness and gains folded in, and with a linear one at the end."""
    net, layers = jax.device_get(net), list[Layer]()
    for layer in net.layers:
        weights, bias = layer.weights, layer.bias
        if not layers and net.features is not None and net.features.gain is not None:
            weights = weights * net.features.gain[None]
        if layer.log_steepness is not None:
            steepness = np.exp(layer.log_steepness)
            weights, bias = weights * steepness[:, None], bias * steepness
        layers.append(Layer(weights, bias, None, layer.activation))
    if layers[-1].activation != "identity":  # the mean of f(z) is not f of the mean
        layers.append(Layer(np.eye(len(bias), dtype=bias.dtype), np.zeros_like(bias)))
    return layers


def _side_by_side(layers: Sequence[Layer], shared: int) -> Layer:
    """All their units. Each reads the first `shared` inputs, and then only its own layer's."""
    own = [layer.weights[:, shared:] for layer in layers]
    blocks = [
        [layer.weights[:, :shared]]
        + [w if w is mine else np.zeros((len(mine), w.shape[1]), w.dtype) for w in own]
        for layer, mine in zip(layers, own, strict=True)
    ]
    bias = np.concatenate([layer.bias for layer in layers])
    return Layer(np.block(blocks), bias, None, layers[0].activation)


def average(nets: Sequence[MLP]) -> MLP:
    """Joins networks into one wide one that gives their mean output. It runs on the host.

    Args:
        nets: dense networks with the same inputs, outputs, activations and scaling. Their widths,
            steepness and learnt features may differ.

    Returns:
        A network with all their hidden units. If their outputs are not linear, those are hidden
        units too, and one more layer takes the mean.

    >>> nets = [from_weights([[[w]]], [[0.0]], output_activation="relu") for w in (4.0, -2.0)]
    >>> apply(average(nets), [[1.0], [-1.0]]).tolist()
    [[2.0], [1.0]]
    """
    _check_joinable(nets)
    layers = [
        _side_by_side(alike, shared=0 if number else nets[0].sizes[0])
        for number, alike in enumerate(zip(*map(_plain_layers, nets), strict=True))
    ]
    layers[-1] = jax.tree.map(lambda w: np.mean(np.split(w, len(nets)), axis=0), layers[-1])
    stage = None
    if waved := [net.features for net in nets if net.features and _is_staged(net)]:
        frequency = np.concatenate([one.frequency for one in waved])
        phase = np.concatenate([one.phase for one in waved])
        trends = [one.trend for one in waved if one.trend is not None]
        trend = np.sum(trends, axis=0) / len(nets) if trends else None
        stage = Features(frequency, phase, None, waved[0].columns, trend)
    return MLP(tuple(layers), stage, scaling=nets[0].scaling)
