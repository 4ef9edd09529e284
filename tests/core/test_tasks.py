import functools

import jax.numpy as jnp
import numpy as np
import optax
import pytest

from jaxnn import cascade, genetic, graph, losses
from jaxnn.core import tasks
from jaxnn.core.tasks import Kind
from tests.helpers import KEY, blobs

THREE, TWO = np.arange(9) % 3, np.arange(9) % 2
SMOOTHED = functools.partial(losses.cross_entropy, smoothing=0.2)


@pytest.mark.parametrize(
    ("loss", "y", "kind"),
    [
        (SMOOTHED, THREE, Kind.CLASSES),
        (SMOOTHED, np.array(["a", "b"]), Kind.CLASSES),
        (lambda o, t: 2 * losses.brier(o, t), 1.0 * THREE, Kind.CLASSES),
        (optax.softmax_cross_entropy_with_integer_labels, TWO, Kind.CLASSES),
        (lambda o, t: losses.cross_entropy(o, t).mean(), THREE, Kind.CLASSES),
        (lambda o, t: losses.cross_entropy(o, t) * jnp.array([0.0, 1, 1])[t], THREE, Kind.CLASSES),
        (optax.sigmoid_binary_cross_entropy, TWO, Kind.LABELS),
        (optax.sigmoid_focal_loss, np.eye(3), Kind.LABELS),
        (optax.huber_loss, THREE, Kind.NUMBERS),
        (optax.squared_error, TWO, Kind.NUMBERS),
        (lambda o, t: (o - jnp.reshape(t, (-1, 1)).astype(o.dtype)) ** 2, THREE, Kind.NUMBERS),
        (lambda o, t: jnp.exp(o) - t * o, TWO, Kind.NUMBERS),
    ],
)
def test_a_loss_is_known_by_its_values(loss, y, kind):
    assert tasks.kind_of(loss, y) is kind


@pytest.mark.parametrize("loss", [losses.brier, SMOOTHED])
def test_any_loss_for_classes_gives_a_classifier(loss):
    x, y = blobs()
    space = genetic.MLPSpace(depth=1, width=8, activation="silu", waves=0)
    found = genetic.search(
        KEY, (x, 10 * y), loss=loss, space=space, generations=1, population_size=2
    )
    assert found.best.sizes[-1] == 3 and np.mean(found.predict(x) == 10 * y) > 0.85
    grown = cascade.fit(KEY, (x, y), loss=loss, max_units=1)
    assert grown.errors[-1] == pytest.approx(np.mean(graph.apply(grown.params, x).argmax(1) != y))
