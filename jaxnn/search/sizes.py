"""Measures of a perceptron's size, beside the number of its weights."""

import numpy as np

from jaxnn.networks.mlp import MLP


def count_inputs(net: MLP) -> int:
    """How many inputs a network reads.

    >>> from jaxnn import mlp
    >>> count_inputs(mlp.from_weights([[[1.0, 2.0]]], [[3.0]]))
    2
    """
    return len(net.used_inputs)


def count_units(net: MLP) -> int:
    """How many units a network has, hidden and output ones together.

    >>> from jaxnn import mlp
    >>> count_units(mlp.from_weights([[[1.0], [2.0]], [[3.0, 4.0]]], [[0, 0], [0]]))
    3
    """
    return sum(net.sizes[1:])


def count_multiply_adds(net: MLP) -> int:
    """How many products a network takes for one row: its live weights, without biases or phases.

    >>> from jaxnn import mlp
    >>> count_multiply_adds(mlp.from_weights([[[1.0, 0.0]]], [[3.0]]))
    1
    """
    factors = [layer.weights for layer in net.layers]
    if net.features is not None:
        factors += [net.features.frequency]
    return sum(int(np.count_nonzero(array)) for array in factors)
