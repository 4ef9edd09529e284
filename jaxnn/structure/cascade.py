"""Cascade-correlation: a network that grows one unit at a time (Fahlman and Lebiere, 1990).

A pool of candidates, each fed by the inputs and by all earlier units, is trained to follow the
remaining error. The best is frozen into the network, and the outputs are trained anew. `fit` runs
on the host; its one compiled step adds a unit, within room that is set aside at the start.

>>> from jaxnn import losses
>>> x, y = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), np.array([0, 1, 1, 0])
>>> grown = fit(jax.random.key(0), (x, y), loss=losses.cross_entropy)
>>> grown.units, graph.apply(grown.params, x).argmax(axis=1).tolist()
(1, [0, 1, 1, 0])
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn._runtime import batching, draws
from jaxnn._runtime.arrays import pad_rows, round_up
from jaxnn._runtime.compiling import BoundedJit
from jaxnn._runtime.records import Array, Key, PyTree, record
from jaxnn.core import checks, losses, tasks
from jaxnn.core.losses import Loss
from jaxnn.core.status import Status
from jaxnn.core.tasks import Kind
from jaxnn.networks import graph
from jaxnn.networks.graph import Graph

_CANDIDATE_ROWS = 2048  # a candidate sees a sample of at most so many rows
_FIRST_STEP, _LEAST_STEP, _MOST_STEP = 0.05, 1e-7, 1.0
_ERROR_AND_SCORE: dict[Kind, tuple[Loss, Loss]] = {
    Kind.CLASSES: (losses.error_rate, losses.brier),
    Kind.LABELS: (losses.binary_error_rate, losses.binary_brier),
}


@record
class Run:
    """The outcome of `fit`.

    Attributes:
        units: how many hidden units `params` has.
        errors: the training error with 0, 1, 2, ... units: the error rate, or else the loss.
        scores: the error, and the Brier score or loss, of each row of `valid`: (sizes, 2, rows).
        status: `TARGET_REACHED`, or `EPOCH_LIMIT` at `max_units`.
    """

    params: Graph
    units: int
    errors: Array
    scores: Array
    status: int


def _descend(loss: Callable[[Array], Array], weights: Array, epochs: Array) -> Array:
    """Full-batch resilient backpropagation, which needs no rate: iRprop- (Igel and Hüsken, 2000).

    A weight's step grows while its gradient keeps its sign. When the sign flips, the step is halved
    and the weight rests for an epoch. `optax.rprop` would apply each step an epoch late.
    """

    def epoch(_: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        weights, steps, last_signs = state
        signs = jnp.sign(jax.grad(loss)(weights))
        agreement = signs * last_signs
        steps = jnp.where(agreement > 0, 1.2 * steps, jnp.where(agreement < 0, steps / 2, steps))
        steps = jnp.clip(steps, _LEAST_STEP, _MOST_STEP)
        signs = jnp.where(agreement < 0, 0, signs)
        return weights - steps * signs, steps, signs

    start = weights, jnp.full_like(weights, _FIRST_STEP), jnp.zeros_like(weights)
    return jax.lax.fori_loop(np.int32(0), epochs, epoch, start)[0]


def _correlations(pool: Array, signals: Array, misses: Array) -> Array:
    """S = sum over outputs of |sum over rows of V (E - mean E)|, for each candidate."""
    return jnp.abs(jnp.tanh(pool @ signals) @ misses).sum(axis=1)


@BoundedJit
def _grow(
    key: Array,
    signals: Array,
    outputs: Array,
    data: PyTree,
    sizes: PyTree,
    *,
    loss: Loss,
    kind: Kind,
    pool: int,
) -> PyTree:
    """Trains the outputs on the first `used` signals, then a new unit on their error."""
    (y, shares), (used, epochs, decay) = data, sizes

    def cost(predicted: Array) -> Array:
        return jnp.sum(shares * loss(predicted.T, y))

    outputs = _descend(
        lambda w: cost(w @ signals) + decay * jnp.sum(w[:, 1:] ** 2), outputs, epochs
    )
    predicted = outputs @ signals
    seen, misses, counts = signals, jax.grad(cost)(predicted).T, shares
    if len(y) > _CANDIDATE_ROWS:
        seen, misses, counts = batching.sample(key, (signals.T, misses, shares), _CANDIDATE_ROWS)
        seen = seen.T
    misses -= counts[:, None] / counts.sum() * misses.sum(axis=0, keepdims=True)
    misses /= jnp.abs(misses).sum() + 1e-30
    is_used = jnp.arange(len(signals), dtype=np.int32)[None] < used
    start = jnp.where(is_used, draws.uniform(key, 1, (pool, len(signals))), 0).astype(signals.dtype)
    start *= jnp.minimum(1, 3 * used.astype(start.dtype) ** -0.5)
    trained = _descend(
        lambda w: decay * jnp.sum(w[:, 1:] ** 2) - _correlations(w, seen, misses).sum(),
        start,
        epochs,
    )
    unit = trained[_correlations(trained, seen, misses).argmax()]
    by_row = jnp.stack([each(predicted.T, y) for each in _ERROR_AND_SCORE.get(kind, (loss, loss))])
    return signals.at[used].set(jnp.tanh(unit @ signals), mode="drop"), outputs, unit, by_row


def _as_graph(n_inputs: int, units: list[np.ndarray], outputs: np.ndarray) -> Graph:
    """Each row of weights starts with its bias, and goes on over the nodes before it."""
    first_output = n_inputs + len(units)
    rows = [(min(node, first_output), row) for node, row in enumerate([*units, *outputs], n_inputs)]
    links = [(a, b) for b, (fan_in, _) in enumerate(rows, n_inputs) for a in range(fan_in)]
    weights = np.concatenate([row[1 : 1 + fan_in] for fan_in, row in rows])
    bias = np.array([row[0] for _, row in rows])
    return graph.from_weights(
        n_inputs, links, weights, bias, range(first_output, n_inputs + len(rows))
    )


def fit(
    key: Key,
    data: PyTree,
    *,
    loss: Loss = losses.squared_error,
    valid: PyTree = None,
    max_units: int = 30,
    units: int | None = None,
    target: float = 0.0,
    candidates: int = 32,
    epochs: int = 150,
    decay: float = 0.003,
    n_outputs: int | None = None,
) -> Run:
    """Grows a network of tanh units on `(x, y)` or `(x, y, weights)`, on a unit scale.

    Args:
        loss: with one for classes, such as `losses.cross_entropy`, `y` holds class numbers from 0.
        valid: `(x, y)` to score at each size. They have no say in the growth.
        max_units: the room to set aside. Each amount is compiled for.
        units: where to stop, if not at `max_units`.
        target: growth stops once the training error is this low.
        candidates: how many are trained together for each new unit.
        epochs: for the candidates, and again for the outputs.
        decay: the weight of the squared weights, beside the summed loss of the rows.
        n_outputs: by default the number of classes, or of columns, in `y`.
    """
    for name, value in (("candidates", candidates), ("epochs", epochs)):
        checks.check_count(value, name)
    checks.check_count(max_units, "max_units", least=0)
    (x, y, *weights), count = checks.host_data(tuple(data), "data")
    shares = weights[0] if weights else np.ones(count)
    decay, shares = decay / shares.sum(), (shares / shares.sum()).astype(np.float32)
    if valid is not None:
        x, y = map(
            np.concatenate, zip((x, y), checks.host_data(tuple(valid), "valid")[0][:2], strict=True)
        )
    kind = tasks.kind_of(loss, y)
    is_numbered = kind is Kind.CLASSES and y.ndim == 1
    n_outputs = n_outputs or (int(y.max()) + 1 if is_numbered else y.size // len(y))
    x, rows = x.reshape(len(x), -1), round_up(len(x), 64)
    signals = np.zeros((round_up(1 + x.shape[1] + max_units, 16), rows), np.float32)
    signals[0], signals[1 : 1 + x.shape[1], : len(x)] = 1, x.T
    outputs = np.zeros((n_outputs, len(signals)), np.float32)
    padded = (pad_rows(y, rows), pad_rows(shares, rows))

    most = max_units if units is None else min(units, max_units)
    grown, errors, scores = list[np.ndarray](), [], []
    while True:
        sizes = np.int32(1 + x.shape[1] + len(grown)), np.int32(epochs), np.float32(decay)
        signals, outputs, unit, by_row = _grow(
            draws.fold(key, len(grown)),
            signals,
            outputs,
            padded,
            sizes,
            loss=loss,
            kind=kind,
            pool=candidates,
        )
        errors.append(np.asarray(by_row)[0, :count] @ shares)
        scores.append(np.asarray(by_row)[:, count : len(x)])
        if errors[-1] <= target or len(grown) == most:
            break
        grown.append(np.asarray(unit))
    status = Status.TARGET_REACHED if errors[-1] <= target else Status.EPOCH_LIMIT
    net = _as_graph(x.shape[1], grown, np.asarray(outputs))
    return Run(net, len(grown), np.array(errors), np.array(scores), int(status))
