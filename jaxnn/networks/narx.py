"""NARX: y(t) = F(past outputs, present and past inputs), by a perceptron plus a linear part.

With no inputs it is a NAR model. Series are `(time, channels)`. `apply` runs on `segments` of
measured data, one step ahead or free, so any trainer can fit it either way.

>>> net = init(jax.random.key(0), 1, 1, output_delays=2, input_delays=1)
>>> simulate(net, np.ones((6, 1)), np.zeros((2, 1))).shape
(6, 1)
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn._runtime.arrays import as_array, float_type, namespace, pad_rows, product, round_up
from jaxnn._runtime.compiling import BoundedJit
from jaxnn._runtime.records import Array, Key, PyTree, record, static
from jaxnn.core import checks
from jaxnn.core.activations import Activation
from jaxnn.networks import mlp
from jaxnn.networks.mlp import MLP


@record
class NARX:
    """F reads the outputs at each of `output_delays`, then the inputs at each of `input_delays`.

    `bounds`, if given, holds the least and the greatest value of each output.
    """

    perceptron: MLP
    linear: Array
    output_delays: tuple[int, ...] = static()
    input_delays: tuple[int, ...] = static()
    bounds: tuple[tuple[float, ...], tuple[float, ...]] | None = static(default=None)

    @property
    def depth(self) -> int:
        """How many past samples it needs."""
        return max(self.output_delays + self.input_delays)


@record
class State:
    """The past inputs and outputs, each `(..., depth, channels)` with the latest first."""

    u: Array
    y: Array


def delays(given: int | Sequence[int], name: str, first: int) -> tuple[int, ...]:
    """The listed delays, or for one number all from `first` up to it."""
    for delay in np.ravel(given).tolist() or [given]:
        checks.check_count(delay, name, first)
    return tuple(np.unique(given).tolist() if np.ndim(given) else range(first, np.max(given) + 1))


def init(
    key: Key,
    n_inputs: int,
    n_outputs: int,
    hidden: Sequence[int] = (10,),
    activation: Activation | Sequence[Activation] = "tanh",
    *,
    output_delays: int | Sequence[int] = 2,
    input_delays: int | Sequence[int] = 2,
    dtype: Any = None,
) -> NARX:
    """A network that starts near 0. A number n means outputs 1 to n back, or inputs 0 to n back."""
    lags = (
        delays(output_delays, "output_delays", 1),
        delays(input_delays, "input_delays", 0) * (n_inputs > 0),
    )
    width = len(lags[0]) * n_outputs + len(lags[1]) * n_inputs
    net = mlp.init(key, (width, *hidden, n_outputs), activation, dtype=dtype)
    net = mlp.with_layer(net, -1, weights=net.layers[-1].weights / 100)
    return NARX(net, np.zeros((n_outputs, width), net.layers[0].bias.dtype), *lags)


def regressors(net: NARX, u: Array, y: Array) -> Array:
    """What F reads, from inputs that start at the present and outputs that start one back."""
    picked = y[..., np.array(net.output_delays) - 1, :], u[..., np.array(net.input_delays, int), :]
    return namespace(u, y).concatenate(
        [p.reshape(*p.shape[:-2], p.shape[-2] * p.shape[-1]) for p in picked], axis=-1
    )


def _advance(net: NARX, u: Array, past: Array) -> tuple[Array, Array]:
    read = regressors(net, u.astype(past.dtype), past)
    with jax.default_matmul_precision("highest"):  # a free run adds up its rounding errors
        y = mlp.apply(net.perceptron, read) + product(read, net.linear.T.astype(past.dtype))
    if net.bounds is not None:
        y = jnp.clip(y, *(np.broadcast_to(np.array(b, y.dtype), y.shape) for b in net.bounds))
    return jnp.concatenate([y[..., None, :], past[..., :-1, :]], axis=-2), y


def start(net: NARX, u: Any, y: Any) -> State:
    """The state after the measured samples `u` and `y`, of which there must be `depth` or more."""
    u, y = as_array(u), as_array(y)
    if not net.depth <= y.shape[-2] == u.shape[-2]:
        raise ValueError(
            f"The delays need {net.depth} samples or more to start from, "
            f"but there are {u.shape[-2]} of the inputs and {y.shape[-2]} of the outputs."
        )
    dtype = float_type(y, net.linear)
    return State(*(past[..., : -net.depth - 1 : -1, :].astype(dtype) for past in (u, y)))


def step(net: NARX, state: State, u: Any) -> tuple[State, Array]:
    """The next state and the outputs, for one sample of the inputs."""
    inputs = jnp.concatenate([jnp.asarray(u, state.u.dtype)[..., None, :], state.u], axis=-2)
    past, y = _advance(net, inputs, jnp.asarray(state.y))
    return State(inputs[..., :-1, :], past), y


@BoundedJit
def _unroll(net: NARX, state: State, u: Array) -> tuple[State, Array]:
    state, y = jax.lax.scan(lambda s, one: step(net, s, one), state, jnp.moveaxis(u, -2, 0))
    return state, jnp.moveaxis(y, 0, -2)


def unroll(net: NARX, state: State, u: Any) -> tuple[State, Array]:
    """A free run: `step` along a series, feeding on its own outputs."""
    return _unroll(net, state, as_array(u))


def simulate(net: NARX, u: Any, y_start: Any) -> Array:
    """One output for each sample of `u`: first `y_start`, and from there a free run."""
    u, known = as_array(u), (y_start := as_array(y_start)).shape[-2]
    y = unroll(net, start(net, u[..., :known, :], y_start), u[..., known:, :])[1]
    return jnp.concatenate([jnp.asarray(y_start, y.dtype), y], axis=-2)


def segments(
    records: Sequence[tuple[Any, Any]], depth: int, *, length: int = 256, horizon: int | None = None
) -> PyTree:
    """Cuts `(u, y)` records into the `(x, y, weights)` on which `apply` is trained, on the host.

    Each row is `length` samples. A record's first `depth` samples only set the state, and filler
    has the weight 0. The state goes back to the measured one every `horizon` samples: 1 is one step
    ahead (series-parallel), and None a free run over the row (parallel).
    """
    parts = []
    for u, y in records:
        back = np.arange(depth, len(y))[:, None] - np.arange(depth + 1)
        restarts = np.arange(len(back)) % (horizon or len(y)) == 0
        parts.append((np.asarray(u)[back], np.asarray(y)[back], restarts, np.ones(len(back))))
    columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
    rows = round_up(len(columns[0]), length) // length
    u, y, restarts, weights = (
        pad_rows(c, rows * length).reshape(rows, length, *c.shape[1:]) for c in columns
    )
    restarts[:, 0], weights = True, np.broadcast_to(weights[..., None], y[:, :, 0].shape)
    return (u, y[:, :, 1:], restarts | (weights[..., 0] == 0)), y[:, :, 0], weights


@BoundedJit
def _apply(net: NARX, x: PyTree) -> Array:
    def advance(past: Array, sample: PyTree) -> tuple[Array, Array]:
        u, measured, restart = sample
        return _advance(
            net,
            u,
            jnp.where(restart[..., None, None].astype(bool), measured.astype(past.dtype), past),
        )

    samples = jax.tree.map(lambda part: jnp.moveaxis(part, 1, 0), x)
    rest = jnp.zeros(samples[1].shape[1:], float_type(x[1], net.linear))
    return jnp.moveaxis(jax.lax.scan(advance, rest, samples)[1], 0, 1)


def apply(net: NARX, x: PyTree) -> Array:
    """The outputs `(rows, length, channels)` for the `x` of `segments`."""
    return _apply(net, x)
