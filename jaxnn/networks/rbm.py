"""The restricted Boltzmann machine: two layers of stochastic units, trained without a teacher.

The energy is -a . v - b . h - h . W v for binary visible units. Gaussian ones, of variance 1, have
|v - a|^2 / 2 in place of -a . v. Hidden units are binary.

>>> key, x = jax.random.key(0), np.repeat(np.eye(2), 3, axis=1)  # two patterns of three ones
>>> net = fit(key, init(key, x, 4), np.tile(x, (50, 1)), epochs=100, rate=0.5)
>>> fill(key, net, [1, 1, np.nan, 0, 0, np.nan]).round().tolist()
[1.0, 1.0, 1.0, 0.0, 0.0, 0.0]
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn._runtime import batching, draws
from jaxnn._runtime.arrays import as_array, as_floats, float_type, namespace
from jaxnn._runtime.compiling import BoundedJit
from jaxnn._runtime.records import Array, Key, record, static
from jaxnn.core import checks


@record
class RBM:
    """The weights W, shaped (hidden, visible), and the biases a and b."""

    weights: Array
    visible_bias: Array
    hidden_bias: Array
    gaussian: bool = static(default=False)


def independent_biases(x: Any, gaussian: bool = False) -> Array:
    """The visible biases of the best model of `x` that has no weights."""
    (x,) = as_floats(x)
    if gaussian:
        return x.mean(axis=0)
    share = x.mean(axis=0) * (len(x) / (len(x) + 2)) + 1 / (len(x) + 2)
    return namespace(x).log(share / (1 - share))


def init(key: Key, x: Any, units: int, *, gaussian: bool = False) -> RBM:
    """Small weights into `units` hidden units, and visible biases that suit the rows of `x`."""
    checks.check_count(units, "units")
    bias = independent_biases(x, gaussian)
    weights = 0.02 * draws.uniform(key, 0, (units, len(bias))).astype(bias.dtype)
    return RBM(weights, bias, np.zeros(units, bias.dtype), gaussian)


def fire(key: Key, probabilities: Array) -> Array:
    """Stochastic neurons: each emits 1 with its probability, and otherwise 0."""
    noise = draws.noise(key, probabilities.shape).astype(probabilities.dtype)
    return (noise < 2 * probabilities - 1).astype(probabilities.dtype)


def _hidden_input(net: RBM, v: Array) -> Array:
    return jnp.einsum("...v,hv->...h", v, net.weights) + jnp.broadcast_to(
        net.hidden_bias, (*v.shape[:-1], len(net.weights))
    )


def _visible_mean(net: RBM, h: Array) -> Array:
    z = h @ net.weights
    z += jnp.broadcast_to(net.visible_bias, z.shape)
    return z if net.gaussian else jax.nn.sigmoid(z)


def _visible_sample(key: Key, net: RBM, mean: Array) -> Array:
    if net.gaussian:
        return mean + draws.normal(key, mean.shape).astype(mean.dtype)
    return fire(key, mean)


def _alike(net: RBM, v: Any) -> tuple[RBM, Array]:
    dtype = float_type(v := as_array(v), net.weights)
    if v.shape[-1] != net.weights.shape[1]:
        raise ValueError(f"Got rows of {v.shape[-1]} for {net.weights.shape[1]} visible units.")
    return jax.tree.map(
        lambda array: array if array.dtype == dtype else array.astype(dtype), (net, v)
    )


@BoundedJit
def _hidden(net: RBM, v: Array) -> Array:
    return jax.nn.sigmoid(_hidden_input(net, v))


def apply(net: RBM, v: Any) -> Array:
    """The probability that each hidden unit is on, for visible states `(..., visible)`."""
    return _hidden(*_alike(net, v))


@BoundedJit
def _free_energy(net: RBM, v: Array) -> Array:
    bias = jnp.broadcast_to(net.visible_bias, v.shape)
    own = ((v - bias) ** 2 / 2 if net.gaussian else -bias * v).sum(axis=-1)
    with jax.default_matmul_precision("highest"):
        return own - jax.nn.softplus(_hidden_input(net, v)).sum(axis=-1)


def free_energy(net: RBM, v: Any) -> Array:
    """F(v), where log p(v) = -F(v) - `log_partition`."""
    return _free_energy(*_alike(net, v))


def gibbs(key: Key, net: RBM, v: Array) -> tuple[Array, Array]:
    """Samples the hidden units, then gives a sample of the visible ones and its mean."""
    mean = _visible_mean(net, fire(draws.fold(key, 0), jax.nn.sigmoid(_hidden_input(net, v))))
    return _visible_sample(draws.fold(key, 1), net, mean), mean


@BoundedJit
def _chain(key: Array, net: RBM, v: Array, steps: Any) -> Array:
    return jax.lax.fori_loop(0, steps, lambda i, v: gibbs(draws.fold(key, i), net, v)[0], v)


def sample(key: Key, net: RBM, start: Any, *, steps: Any = 1000) -> Array:
    """The visible states after Gibbs chains of `steps` steps from each row of `start`."""
    return _chain(draws.words(key), *_alike(net, start), steps)


@BoundedJit
def _fill(key: Array, net: RBM, x: Array, steps: Any) -> Array:
    def advance(number: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        v, mean = gibbs(draws.fold(key, number), net, jnp.where(jnp.isnan(x), carry[0], x))
        return v, carry[1] + jnp.where(number >= steps // 5, mean, 0)

    start = _visible_mean(net, jnp.full((*x.shape[:-1], len(net.weights)), 0.5, x.dtype))
    total = jax.lax.fori_loop(0, steps, advance, (start, jnp.zeros_like(x)))[1]
    return jnp.where(jnp.isnan(x), total / jnp.asarray(steps - steps // 5, x.dtype), x)


def fill(key: Key, net: RBM, x: Any, *, steps: Any = 100) -> Array:
    """`x` with each NaN replaced by its mean given the row's other entries, by Gibbs sampling."""
    return _fill(draws.words(key), *_alike(net, x), steps)


def step(
    key: Key,
    net: RBM,
    batch: Any,
    chains: Array | None = None,
    *,
    rate: Any = 0.05,
    gibbs_steps: int = 1,
    rows: Any = None,
) -> tuple[RBM, Array]:
    """Raises the batch's probability against that of the chains, and gives their hidden states.

    Chains of None start at the batch, which is contrastive divergence (Hinton, 2002). Passing the
    last ones back in makes it persistent (Tieleman, 2008). `rows` says how many of the batch's
    first rows count, if not all.
    """
    net, batch = _alike(net, batch)
    if chains is None:
        chains = fire(draws.fold(key, -1), jax.nn.sigmoid(_hidden_input(net, batch)))
    dreamt = _visible_sample(draws.fold(key, -2), net, _visible_mean(net, chains))
    dreamt = jax.lax.fori_loop(
        1, gibbs_steps, lambda i, v: gibbs(draws.fold(key, i), net, v)[0], dreamt
    )
    v = jnp.concatenate([batch, dreamt])
    places = jnp.arange(len(v), dtype=v.dtype)
    rows = jnp.asarray(len(batch) if rows is None else rows, v.dtype)
    shares = jnp.where(places < len(batch), (places < rows).astype(v.dtype), -rows / len(dreamt))
    shares *= rate / len(batch)
    h = jax.nn.sigmoid(_hidden_input(net, v))
    # XLA's fast CPU kernels cannot transpose their left operand, so a copy is quicker.
    pulls = jax.lax.optimization_barrier(h.T * shares[None])
    moved = net.weights + pulls @ v, net.visible_bias + shares @ v, net.hidden_bias + pulls.sum(1)
    return RBM(*moved, net.gaussian), fire(draws.fold(key, -3), h[len(batch) :])


@BoundedJit
def _fit(
    key: Array,
    net: RBM,
    x: Array,
    rows: batching.Rows,
    epochs: Any,
    rate: Any,
    *,
    persistent: bool,
    gibbs_steps: int,
) -> RBM:
    total = jnp.asarray(epochs, x.dtype) * rows.batches.astype(x.dtype)

    def visit(carry: Any, batch: Array, real: Array | None) -> Any:
        net, chains, count = carry
        now = rate * (1 - count.astype(x.dtype) / total)
        net, chains = step(
            draws.fold(key, count),
            net,
            batch,
            chains if persistent else None,
            rate=now,
            gibbs_steps=gibbs_steps,
            rows=real,
        )
        return net, chains, count + 1

    def run_epoch(epoch: Array, carry: Any) -> Any:
        return batching.sweep(visit, carry, x, rows, draws.fold(key, -1 - epoch), masked=True)

    return jax.lax.fori_loop(
        0,
        epochs,
        run_epoch,
        (net, jnp.zeros((rows.batch_size, len(net.weights)), x.dtype), np.int32(0)),
    )[0]


def fit(
    key: Key,
    net: RBM,
    x: Any,
    *,
    epochs: Any = 10,
    batch_size: int = 32,
    rate: Any = None,
    persistent: bool = True,
    gibbs_steps: int = 1,
) -> RBM:
    """Loops over `step` while the rate, 0.05 or for Gaussian units 0.005, falls to 0."""
    net, x = _alike(net, x)
    rate = (0.005 if net.gaussian else 0.05) if rate is None else rate
    rows = batching.first_rows(len(x), batch_size)
    return _fit(
        draws.words(key), net, x, rows, epochs, rate, persistent=persistent, gibbs_steps=gibbs_steps
    )


@BoundedJit
def _log_partition(key: Array, net: RBM, base: Array, temperatures: Any, *, runs: int) -> Array:
    def tempered(number: Array) -> RBM:
        beta = jnp.asarray(number, base.dtype) / jnp.asarray(temperatures, base.dtype)
        bias = (1 - beta) * base + beta * net.visible_bias
        return RBM(beta * net.weights, bias, beta * net.hidden_bias, net.gaussian)

    def advance(number: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        v, log_weights = carry
        before, after = tempered(number), tempered(number + 1)
        v = gibbs(draws.fold(key, number), before, v)[0]
        return v, log_weights + (_free_energy(before, v) - _free_energy(after, v))

    start = jnp.zeros((runs, len(base)), base.dtype), jnp.zeros(runs, base.dtype)
    with jax.default_matmul_precision("highest"):
        log_weights = jax.lax.fori_loop(0, temperatures, advance, start)[1]
    visible = len(base) * math.log(2 * math.pi) / 2 if net.gaussian else jax.nn.softplus(base).sum()
    return visible + len(net.weights) * math.log(2) + jax.nn.logsumexp(log_weights) - math.log(runs)


def log_partition(
    key: Key, net: RBM, *, base: Any = None, runs: int = 100, temperatures: Any = 5000
) -> Array:
    """log Z, by annealed importance sampling (Salakhutdinov and Murray, 2008). It tends to be low.

    The annealing starts from independent units with the biases `base`. `independent_biases` of
    the training rows are much better than the default, which is the network's own.
    """
    return _log_partition(
        draws.words(key),
        *_alike(net, net.visible_bias if base is None else base),
        temperatures,
        runs=runs,
    )
