"""A Flax model with batch normalisation and dropout through `backprop.fit`."""

from typing import Any

import flax.linen as nn
import jax
from sklearn.datasets import load_digits

from jaxnn import backprop, losses


class Reader(nn.Module):
    @nn.compact
    def __call__(self, x: jax.Array, training: bool) -> jax.Array:
        x = nn.BatchNorm(use_running_average=not training, momentum=0.9)(nn.Dense(64)(x))
        return nn.Dense(10)(nn.Dropout(0.1, deterministic=not training)(nn.relu(x)))


def objective(variables: Any, batch: Any, key: jax.Array) -> tuple[jax.Array, Any]:
    """The loss, and as `aux` the new running statistics."""
    logits, statistics = Reader().apply(variables, batch[0], True, rngs=key, mutable="batch_stats")
    return losses.cross_entropy(logits, batch[1]).mean(), statistics


x, y = load_digits(return_X_y=True)
run = backprop.fit(
    jax.random.key(1),
    objective,
    Reader().init(jax.random.key(0), x[:1], False),
    (x[:1400], y[:1400]),
    frozen={"params": False, "batch_stats": True},
    merge=lambda variables, statistics: variables | statistics,
    valid=(x[1400:], y[1400:]),
    score=losses.supervised(
        lambda variables, x: Reader().apply(variables, x, False), losses.error_rate
    ),
    epochs=30,
)
print(f"{run.best.score:.1%} wrong after {run.best.epoch} epochs")
