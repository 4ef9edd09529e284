"""Losses, and the objective that joins one to a network.

A loss takes `(outputs, targets)` and gives one value for each row, as Optax's do. An objective
takes `(params, batch, key)` and gives `(loss, aux)`; it is what the trainers minimise.
"""

import dataclasses
import numbers
from collections.abc import Callable
from typing import Any

import chex
import jax
import jax.numpy as jnp
import optax

from jaxnn._runtime import kernels
from jaxnn._runtime.arrays import as_array, float_type
from jaxnn._runtime.records import Array, Key, PyTree, is_array, record, static

Loss = Callable[[Array, Array], Array]
Objective = Callable[[PyTree, PyTree, Key], Any]

_ROUNDING = 1e-5  # by which a mean of probabilities may exceed 1
# These take class numbers, and give a plausible value for one that is out of range.
_UNCHECKED_LABELS = (
    optax.losses.multiclass_hinge_loss,
    optax.losses.multiclass_perceptron_loss,
    optax.losses.multiclass_sparsemax_loss,
    optax.losses.softmax_cross_entropy_with_integer_labels,
)


def loss_and_aux(result: Any) -> tuple[Array, Any]:
    return result if isinstance(result, tuple) else (result, None)  # a bare loss has no aux


def _units_first(outputs: Array, targets: Array) -> tuple[Array, Array]:
    """Outputs and equally shaped targets, in the layout in which the networks compute."""
    outputs, targets = jnp.asarray(outputs), jnp.asarray(targets)
    if outputs.shape == (*targets.shape, 1):
        targets = targets[..., None]
    chex.assert_equal_shape([outputs, targets], custom_message="Outputs and targets differ.")
    if outputs.ndim == 1:
        outputs, targets = outputs[:, None], targets[:, None]
    dtype = float_type(outputs)
    return jnp.moveaxis(outputs, -1, 0).astype(dtype), jnp.moveaxis(targets, -1, 0).astype(dtype)


def _classes_first(logits: Array, labels: Array) -> tuple[Array, Array]:
    """Like `_units_first`, for class numbers or for rows of class probabilities."""
    logits, labels = jnp.asarray(logits), jnp.asarray(labels)
    if labels.shape == logits.shape and logits.shape[-1] > 1:
        return _units_first(logits, labels)
    chex.assert_shape(labels, logits.shape[:-1], custom_message="Expected one label a row.")
    logits = jnp.moveaxis(logits, -1, 0).astype(float_type(logits))
    labels = labels[None]
    classes = labels.astype(jnp.int32)
    is_label = jax.lax.broadcasted_iota(jnp.int32, logits.shape, 0) == classes
    # A label with no output of its own must not pass for a row with nothing to learn.
    known = (classes >= 0) & (classes < len(logits)) & (classes.astype(labels.dtype) == labels)
    return logits, jnp.where(known, is_label.astype(logits.dtype), jnp.nan)


def _binary_first(logits: Array, labels: Array) -> tuple[Array, Array]:
    """Like `_units_first`, for labels from 0 to 1. Any other, such as -1, becomes NaN."""
    logits, labels = _units_first(logits, labels)
    return logits, jnp.where(jnp.abs(labels - 0.5) <= 0.5 + _ROUNDING, labels, jnp.nan)


def squared_error(outputs: Array, targets: Array) -> Array:
    """The mean over outputs of (output - target)^2."""
    outputs, targets = _units_first(outputs, targets)
    return jnp.mean((outputs - targets) ** 2, axis=0)


def absolute_error(outputs: Array, targets: Array) -> Array:
    """The mean over outputs of |output - target|."""
    outputs, targets = _units_first(outputs, targets)
    return jnp.mean(jnp.abs(outputs - targets), axis=0)


def huber(outputs: Array, targets: Array) -> Array:
    """Half the squared error within 1 of the target, and linear beyond."""
    outputs, targets = _units_first(outputs, targets)
    miss = jnp.abs(outputs - targets)
    return jnp.mean(jnp.where(miss < 1, miss**2 / 2, miss - 0.5), axis=0)


@dataclasses.dataclass(frozen=True)
class Quantile:
    """The pinball loss, which is least where a share `level` of the targets lie below the outputs.

    >>> Quantile(0.75)(jnp.zeros(2), jnp.array([4.0, -4.0])).tolist()
    [3.0, 1.0]
    """

    level: float

    def __post_init__(self) -> None:
        if not (isinstance(self.level, numbers.Real) and 0 < self.level < 1):
            raise ValueError(f"A quantile must be above 0 and below 1, but is {self.level!r}.")
        object.__setattr__(self, "level", float(self.level))

    def __call__(self, outputs: Array, targets: Array) -> Array:
        outputs, targets = _units_first(outputs, targets)
        miss = targets - outputs
        return jnp.mean(jnp.maximum(self.level * miss, (self.level - 1) * miss), axis=0)


def cross_entropy(logits: Array, labels: Array, smoothing: float | Array = 0.0) -> Array:
    """-log softmax(logits)[label], for labels 0, 1, ... or rows of probabilities.

    Args:
        logits: shaped (..., classes). A logit of -inf rules its class out.
        labels: shaped (...), or like `logits`.
        smoothing: the share of each target that is spread evenly over all classes. It may be
            traced.

    Returns:
        One value for each row; NaN for a label that is not one of the classes.

    >>> round(float(cross_entropy(jnp.zeros((1, 4)), jnp.array([2]))[0]), 4)  # log 4
    1.3863
    """
    logits, targets = _classes_first(logits, labels)
    if is_array(smoothing):
        smoothing = jnp.asarray(smoothing, targets.dtype)
    if is_array(smoothing) or smoothing:
        targets = (1 - smoothing) * targets + smoothing / len(targets)
    shifted = logits - jax.lax.stop_gradient(logits.max(axis=0, keepdims=True))
    counted = jnp.where((targets == 0) & (logits == -jnp.inf), 0, shifted)  # 0 log 0 = 0
    return jnp.log(jnp.exp(shifted).sum(axis=0)) - (targets * counted).sum(axis=0)


def binary_cross_entropy(logits: Array, labels: Array) -> Array:
    """The mean cross-entropy of independent yes-or-no outputs: the multi-label loss."""
    logits, labels = _binary_first(logits, labels)
    is_certain = jnp.isinf(logits)
    finite = jnp.where(is_certain, 0, logits)
    limit = jnp.where(labels == (logits > 0).astype(labels.dtype), 0, jnp.inf)
    return jnp.mean(jnp.where(is_certain, limit, jax.nn.softplus(finite) - labels * finite), axis=0)


def brier(logits: Array, labels: Array) -> Array:
    """Half the squared distance between softmax(logits) and the label's corner."""
    logits, targets = _classes_first(logits, labels)
    return ((jax.nn.softmax(logits, axis=0) - targets) ** 2).sum(axis=0) / 2


def binary_brier(logits: Array, labels: Array) -> Array:
    """The mean of (logistic(logit) - label)^2."""
    logits, labels = _binary_first(logits, labels)
    return jnp.mean((jax.nn.sigmoid(logits) - labels) ** 2, axis=0)


def error_rate(logits: Array, labels: Array) -> Array:
    """1 where the largest logit is not the label's; tied logits share the blame."""
    logits, targets = _classes_first(logits, labels)
    largest = kernels.is_smallest(-logits).astype(logits.dtype)
    return 1 - (largest * targets).sum(axis=0) / largest.sum(axis=0)


def binary_error_rate(logits: Array, labels: Array) -> Array:
    """The share of yes-or-no outputs whose logit has the wrong sign."""
    logits, labels = _binary_first(logits, labels)
    return jnp.mean(jnp.where(logits > 0, 1 - labels, labels), axis=0)


def _accepts(loss: Loss, outputs: Array, targets: Array, rank_promotion: str) -> bool:
    """Whether `loss` takes these shapes and gives no more values than there are outputs."""
    try:
        with jax.numpy_rank_promotion(rank_promotion):
            return jax.eval_shape(lambda *pair: loss(*pair), outputs, targets).size <= outputs.size
    except (AssertionError, IndexError, TypeError, ValueError):
        return False


def _paired(loss: Loss, outputs: PyTree, targets: PyTree) -> PyTree:
    """The targets, given or relieved of a last axis of 1 if `loss` would broadcast them.

    Shapes (n, 1) and (n,) broadcast to (n, n), which compares every output with every target. Yet
    some losses expect just those shapes, so the loss is asked.
    """
    if not (is_array(outputs) and is_array(targets)):
        return targets
    if outputs.shape != (*targets.shape, 1) and targets.shape != (*outputs.shape, 1):
        return targets
    if _accepts(loss, outputs, targets, "raise"):
        return targets
    alike = targets.reshape(outputs.shape)
    return alike if _accepts(loss, outputs, alike, "allow") else targets


@record
class Supervised:
    """The objective that `supervised` makes. Equal arguments give equal, interchangeable ones."""

    apply: Callable[..., Array] = static()
    loss: Loss = static()
    metric: Loss | None = static(default=None)
    dropout: Any = None

    def __call__(self, params: PyTree, batch: PyTree, key: Key = None) -> tuple[Array, Any]:
        weights = self.sample_weights(batch)
        if weights is None:
            weights = jnp.ones(len(jax.tree.leaves(batch[1])[0]), jnp.float32)
        weights = jnp.asarray(weights, float_type(weights))
        return self.weighted_sum(params, batch, key, weights / jnp.maximum(weights.sum(), 1e-30))

    @staticmethod
    def has_weights(batch: PyTree) -> bool:
        if not isinstance(batch, tuple | list) or len(batch) not in (2, 3):
            raise ValueError("Supervised data must be (x, y) or (x, y, sample_weight).")
        return len(batch) == 3 and batch[2] is not None

    @staticmethod
    def sample_weights(batch: PyTree) -> Array | None:
        if not Supervised.has_weights(batch):
            return None
        weights = as_array(batch[2])
        chex.assert_rank(weights, 1, custom_message="Expected one sample weight a row.")
        return weights

    def outputs(self, params: PyTree, x: PyTree, key: Key) -> PyTree:
        """The network's outputs, with dropout if there is a key."""
        noisy = self.dropout is not None and key is not None
        return self.apply(params, x, **{"key": key, "dropout": self.dropout} if noisy else {})

    @staticmethod
    def row_losses(loss: Loss, outputs: PyTree, targets: PyTree) -> Array:
        """The mean of `loss` within each row."""
        rows = len(jax.tree.leaves(targets)[0])
        values = loss(outputs, _paired(loss, outputs, targets))
        if values.shape[:1] != (rows,):
            raise ValueError(
                f"A loss must give one value for each of the {rows} rows, "
                f"but this one gave shape {values.shape}: leave the mean over rows out."
            )
        if loss in _UNCHECKED_LABELS and values.shape == targets.shape:
            values = jnp.where((targets >= 0) & (targets < outputs.shape[-1]), values, jnp.nan)
        return values.reshape(rows, -1).mean(axis=1)

    def weighted_sum(
        self, params: PyTree, batch: PyTree, key: Key, shares: Array
    ) -> tuple[Array, Any]:
        """Sums the rows' losses and metrics, each times its share; a share of 0 drops a row."""
        outputs = self.outputs(params, batch[0], key)

        def total(loss: Loss) -> Array:
            values = self.row_losses(loss, outputs, batch[1])
            chex.assert_equal_shape([values, shares], custom_message="Expected one weight a row.")
            if loss in _UNCHECKED_LABELS:  # with these, a row of no weight may hold a placeholder
                values = jnp.where(jnp.isnan(values) & (shares == 0), 0, values)
            return jnp.sum(values * shares.astype(values.dtype))

        return total(self.loss), None if self.metric is None else total(self.metric)

    def at(self, step: Array) -> "Supervised":
        """The objective with a scheduled dropout rate fixed at its value for `step`."""
        if not callable(self.dropout):
            return self
        return dataclasses.replace(self, dropout=self.dropout(step))


def supervised(
    apply: Callable[..., Array], loss: Loss, *, metric: Loss | None = None, dropout: Any = None
) -> Supervised:
    """The objective "mean loss of `apply(params, x)`", on batches `(x, y)` or `(x, y, weights)`.

    Args:
        apply: the network, as a function of its parameters and a batch of inputs.
        loss: gives one value, or one array to be averaged, for each row. One output may be
            shaped (n, 1) and its targets (n,), or the other way round, whatever the loss.
        metric: a second loss, such as `error_rate`, whose mean is returned as `aux`.
        dropout: the share of hidden outputs dropped in training, or a schedule of it. It is traced.
            `apply` then gets the keywords `key` and `dropout`, except in validation.

    Returns:
        An objective `(params, batch, key) -> (loss, mean metric or None)`.

    >>> objective = supervised(lambda w, x: w * x, squared_error)
    >>> x, y = jnp.array([1.0, 2.0]), jnp.array([0.0, 0.0])
    >>> float(objective(1.0, (x, y, jnp.array([2, 1])))[0])  # (2 * 1 + 4) / 3
    2.0
    """
    if isinstance(dropout, numbers.Real):
        if not 0 <= float(dropout) < 1:
            raise ValueError(f"dropout must be at least 0 and below 1, but is {dropout}.")
        dropout = float(dropout)
    return Supervised(apply, loss, metric, dropout)
