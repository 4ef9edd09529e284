"""Whether a loss asks for classes, labels or numbers, as its values show."""

import enum

import jax
import numpy as np

from jaxnn.core import losses
from jaxnn.core.losses import Loss

_MOST_TRIED_CLASSES = 2048


class Kind(enum.Enum):
    """What a network's outputs stand for."""

    CLASSES = "one class for each row, from a softmax"
    LABELS = "any number of labels for each row, each from a logistic function"
    NUMBERS = "numbers"


# These need no trial, which would compile.
KINDS: dict[Loss, Kind] = (
    dict.fromkeys((losses.cross_entropy, losses.brier, losses.error_rate), Kind.CLASSES)
    | dict.fromkeys(
        (losses.binary_cross_entropy, losses.binary_brier, losses.binary_error_rate), Kind.LABELS
    )
    | dict.fromkeys((losses.squared_error, losses.absolute_error, losses.huber), Kind.NUMBERS)
)


def is_known(loss: Loss) -> bool:
    """Whether `loss` is one of `jaxnn.losses`. A user's own need not be hashable."""
    return isinstance(loss, losses.Quantile) or any(loss is known for known in KINDS)


def known_kind(loss: Loss) -> Kind:
    """The kind of one of `jaxnn.losses`."""
    return Kind.NUMBERS if isinstance(loss, losses.Quantile) else KINDS[loss]


def _tried(loss: Loss, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The loss of each row, for each of a stack of outputs; NaN if it refuses such targets."""
    try:
        values = jax.jit(jax.vmap(loss, (0, None)))(outputs.astype(np.float32), targets)
        return np.asarray(values).reshape(*values.shape[:2], -1).mean(axis=-1)
    except (AssertionError, IndexError, TypeError, ValueError):
        return np.full(outputs.shape[:2], np.nan)


def _rewards_the_class(loss: Loss, n_classes: int) -> bool:
    labels = np.arange(2 * n_classes, dtype=np.int32) % n_classes  # not square, so none broadcasts
    logits = 4 * np.eye(n_classes)[[labels, np.roll(labels, 1)]]
    right, wrong = _tried(loss, logits, labels)
    return bool(np.all(right <= wrong) and np.any(right < wrong - 1e-3 * abs(wrong)))


def _rewards_the_sign(loss: Loss, n_labels: int) -> bool:
    labels = np.repeat(np.array([[0], [1]], np.float32), n_labels, axis=1)
    logits = np.multiply.outer([2.5, 1, -2.5], 2 * labels - 1)
    sure, right, wrong = _tried(loss, logits, labels)
    return bool(np.all((sure <= right) & (right < wrong)))


def kind_of(loss: Loss, y: np.ndarray) -> Kind:
    """What `loss` asks of a network whose targets are `y`, found by trying it on a few rows.

    >>> import optax
    >>> kind_of(optax.softmax_cross_entropy_with_integer_labels, np.array([0, 2, 1])).name
    'CLASSES'
    >>> kind_of(optax.huber_loss, np.array([0, 2, 1])).name
    'NUMBERS'
    """
    if is_known(loss):
        return known_kind(loss)
    is_whole = y.dtype.kind != "f" or bool((y == np.round(y)).all())
    n_classes = len(np.unique(y)) if is_whole and y.size == len(y) else 0
    if 1 < n_classes <= _MOST_TRIED_CLASSES and _rewards_the_class(loss, n_classes):
        return Kind.CLASSES
    are_shares = y.dtype.kind in "biuf" and y.min() >= 0 and y.max() <= 1
    return Kind.LABELS if are_shares and _rewards_the_sign(loss, y.size // len(y)) else Kind.NUMBERS
