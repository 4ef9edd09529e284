"""Turns a trained classifier and its labels into a least-squares problem on probabilities."""

import functools
from collections.abc import Callable

import jax
import numpy as np

from jaxnn._runtime import batching
from jaxnn._runtime.records import Array, PyTree
from jaxnn.core import activations
from jaxnn.training.marquardt import Apply

Link = Callable[[Array], Array]


@functools.lru_cache(maxsize=32)  # the same function each time, so that nothing compiles again
def through(apply: Apply, link: Link) -> Apply:
    """`apply`, followed by `link`."""
    return lambda params, x: link(apply(params, x))


def _class_numbers(y: np.ndarray, count: int) -> np.ndarray:
    if y.dtype.kind in "biuf" and np.isin(y, np.arange(count)).all():
        return y.astype(int)
    classes, numbers = np.unique(y, return_inverse=True)
    if len(classes) != count:
        raise ValueError(
            f"y has {len(classes)} different values, but the network's outputs stand for {count} "
            f"classes. Pass class numbers from 0 to {count - 1}, or a target for each output."
        )
    return numbers


def as_least_squares(apply: Apply, params: PyTree, data: PyTree) -> tuple[Apply, PyTree]:
    """`apply` and `data` such that their squared error makes sense. Numbers stay as they are.

    Labels become zeros and ones. Outputs that fit those better as logits get a softmax or logistic.
    """
    x, y, *rest = data
    y = np.asarray(y)
    x, _, *rest = batching.as_data((x, np.empty(len(y)), *rest))[0]
    outputs = np.asarray(apply(params, x))
    if y.size == len(y) and outputs.size > len(y):
        count = outputs.size // len(y)
        y = _class_numbers(y.ravel(), count)[:, None] == np.arange(count)
    elif y.size != outputs.size:
        raise ValueError(f"The outputs have shape {outputs.shape}, but the targets {y.shape}.")
    elif y.dtype.kind not in "biuf":
        y = _class_numbers(y, 2)
    elif y.dtype.kind == "f" or not np.isin(y, (0, 1)).all():
        return apply, (x, y, *rest)
    y = y.astype(outputs.dtype).reshape(outputs.shape)
    is_one_hot = y.size > len(y) and (y.sum(axis=-1) == 1).all()
    links: list[Link] = [activations.identity, jax.nn.softmax if is_one_hot else jax.nn.sigmoid]
    link = min(links, key=lambda link: np.sum((np.asarray(link(outputs)) - y) ** 2))
    return through(apply, link), (x, y, *rest)
