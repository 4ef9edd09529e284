"""A learnt input stage that makes small perceptrons accurate on tables.

Beside each number x it puts a few periodic features wave(f x + p), after Gorishniy et al. (2022),
and it multiplies every input by a gain of its own, a soft selection (Holzmüller et al., 2024).
"""

import jax.numpy as jnp
import numpy as np

from jaxnn._runtime import draws
from jaxnn._runtime.arrays import namespace
from jaxnn._runtime.records import Array, Key, record, static
from jaxnn.core import activations

_WAVE_GAIN = 0.3


@record
class Features:
    """The stage's weights. Its outputs are the inputs, then each wave of the first `columns`.

    Waves turn back beyond the data, and would take a trend with them. So `trend` may lead from
    those inputs straight to the network's outputs. It is flat, so that weight decay spares it.
    """

    frequency: Array
    phase: Array
    gain: Array | None
    columns: int = static()
    trend: Array | None = None

    @property
    def waves(self) -> int:
        return self.frequency.shape[-1] // max(self.columns, 1)

    @property
    def slopes(self) -> Array | None:
        """The trend, shaped (outputs, columns)."""
        return None if self.trend is None else self.trend.reshape(-1, self.columns)


def init(key: Key, n_inputs: int, columns: int, waves: int, frequency: float) -> Features:
    """Gives `waves` features to each of the first `columns` inputs.

    `frequency` is the standard deviation of their starting frequencies, in cycles per unit.
    """
    noise = draws.uniform(key, 0, (2, waves * columns))
    gain = np.repeat(np.array([1, _WAVE_GAIN], np.float32), [n_inputs, waves * columns])
    return Features(
        noise[0] * 3**0.5 * frequency, noise[1] / 2, namespace(noise).asarray(gain), columns
    )


def wave(t: Array) -> Array:
    """A cubic spline within 0.02 of cos(2 pi t), at a small part of the cost."""
    return activations.cycle(t)


def apply(features: Features, x: Array) -> Array:
    """Maps inputs laid out as (inputs, rows) to (outputs, rows)."""
    if features.waves:
        numbers = jnp.tile(x[: features.columns], (features.waves, 1))
        t = features.frequency[:, None] * numbers + features.phase[:, None]
        x = jnp.concatenate([x, wave(t)])
    return x if features.gain is None else features.gain[:, None] * x
