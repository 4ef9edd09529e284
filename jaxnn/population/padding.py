"""Places a perceptron inside a larger one, where it trains as it would alone.

Extra units have zero weights and are masked, so their gradients are zero and they stay as they are.
Extra layers come after the last hidden one and pass their input on.
"""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxnn._runtime.records import PyTree
from jaxnn.core import activations, packing
from jaxnn.core.activations import Activation
from jaxnn.core.losses import Supervised
from jaxnn.core.packing import Layout
from jaxnn.core.scaling import Scaling
from jaxnn.networks import mlp
from jaxnn.networks.features import Features
from jaxnn.networks.mlp import MLP, Layer, Masks


class Shape(NamedTuple):
    """The part of a perceptron that padding can enlarge."""

    waves: int
    widths: tuple[int, ...]

    def widths_to(self, depth: int) -> tuple[int, ...]:
        """The room it needs in a deeper network, whose extra layers pass its last one on."""
        return self.widths + self.widths[-1:] * (depth - len(self.widths))


@dataclasses.dataclass(frozen=True)
class Frame:
    """The part that must be equal for two perceptrons to share a program."""

    n_inputs: int
    n_outputs: int
    output_activation: Activation
    steep_hidden: bool
    steep_output: bool
    feature_columns: int | None
    gains: bool
    trend: bool
    scaling: Scaling | None


def is_hidden_from(objective: Any) -> bool:
    """Whether `objective` is known to see a perceptron only through its outputs.

    Any other might count the weights, average them or read a layer's signals.
    """
    return type(objective) is Supervised and objective.apply is mlp.apply


def describe(net: PyTree) -> tuple[Frame, Shape, tuple[Activation, ...]] | None:
    """The frame, shape and hidden activations of `net`; None if it cannot be padded."""
    if not isinstance(net, MLP) or len(net.layers) < 2 or not net.is_dense:
        return None
    *hidden, last = net.layers
    steep = {layer.log_steepness is not None for layer in hidden}
    functions = net.activations[:-1]
    if len(steep) > 1 or not all(map(activations.acts_on_each_unit, functions)):
        return None
    n_inputs, *widths, n_outputs = net.sizes
    columns, waves = (
        (None, 0) if net.features is None else (net.features.columns, net.features.waves)
    )
    gains = net.features is not None and net.features.gain is not None
    frame = Frame(
        n_inputs,
        n_outputs,
        last.activation,
        steep.pop(),
        last.log_steepness is not None,
        columns,
        gains,
        net.features is not None and net.features.trend is not None,
        net.scaling,
    )
    return frame, Shape(waves, tuple(widths)), functions


@dataclasses.dataclass(frozen=True)
class Template:
    """A padded perceptron whose every weight is its own position in the packed vector."""

    layout: Layout
    positions: MLP
    options: tuple[Activation, ...]

    def place(self, shape: Shape) -> np.ndarray:
        """Where the packed weights of a network of this shape go in the padded vector."""
        net, places = self.positions, []
        columns = 0 if net.features is None else net.features.columns
        added = shape.waves * columns
        sizes = (net.sizes[0] + added, *shape.widths, net.sizes[-1])
        layers = (*net.layers[: len(shape.widths)], net.layers[-1])
        for layer, (fan_in, units) in zip(layers, itertools.pairwise(sizes), strict=True):
            places += [layer.weights[:units, :fan_in].ravel(), layer.bias[:units]]
            if layer.log_steepness is not None:
                places.append(layer.log_steepness[:units])
        if net.features is not None:
            stage = net.features
            places += [stage.frequency[:added], stage.phase[:added]]
            if stage.gain is not None:
                places.append(stage.gain[: sizes[0]])
            if stage.trend is not None:
                places.append(stage.trend)
        return np.concatenate(places)

    def masks(self, shape: Shape, functions: tuple[Activation, ...]) -> tuple[np.ndarray, ...]:
        """The frozen leaves that pick out a network of this shape."""
        unused = (0,) * (len(self.positions.layers) - 1 - len(shape.widths))
        choices = tuple(map(self.options.index, functions))
        return np.array(shape.widths + unused, np.int32), np.array(choices + unused, np.int32)


@functools.lru_cache(maxsize=64)
def template(frame: Frame, shape: Shape, options: tuple[Activation, ...]) -> Template:
    def zeros(*dimensions: int) -> Any:
        return np.zeros(dimensions, np.float32)

    added, stage = shape.waves * (frame.feature_columns or 0), None
    sizes = (frame.n_inputs + added, *shape.widths)
    if frame.feature_columns is not None:
        gain = zeros(sizes[0]) if frame.gains else None
        trend = zeros(frame.n_outputs * frame.feature_columns) if frame.trend else None
        stage = Features(zeros(added), zeros(added), gain, frame.feature_columns, trend)
    layers = [
        Layer(zeros(units, fan_in), zeros(units), zeros(units) if frame.steep_hidden else None)
        for fan_in, units in itertools.pairwise(sizes)
    ]
    steepness = zeros(frame.n_outputs) if frame.steep_output else None
    layers.append(
        Layer(
            zeros(frame.n_outputs, sizes[-1]),
            zeros(frame.n_outputs),
            steepness,
            frame.output_activation,
        )
    )
    blank = np.zeros(len(shape.widths), np.int32)
    net = MLP(tuple(layers), stage, Masks(blank, blank, options), frame.scaling)
    layout, weights, masks = packing.partition(net, None, np.inf)
    return Template(layout, layout.unpack(np.arange(len(weights)), masks), options)


def pad_alike(nets: Sequence[MLP]) -> list[MLP]:
    """Networks of one frame, each padded to the smallest shape that holds them all."""
    frames, shapes, functions = zip(*filter(None, map(describe, nets)), strict=True)
    depth = max(len(shape.widths) for shape in shapes)
    widths = np.max([shape.widths_to(depth) for shape in shapes], axis=0)
    roomiest = Shape(max(shape.waves for shape in shapes), tuple(widths.tolist()))
    outer = template(frames[0], roomiest, tuple(dict.fromkeys(itertools.chain(*functions))))
    padded = []
    for net, shape, own in zip(nets, shapes, functions, strict=True):
        weights = np.zeros(sum(outer.layout.sizes), net.layers[0].bias.dtype)
        weights[outer.place(shape)] = packing.partition(net, None, np.inf)[1]
        padded.append(outer.layout.unpack(weights, outer.masks(shape, own)))
    return padded
