"""Cascade-correlation: a network that grows one unit at a time (Fahlman and Lebiere, 1990).

A pool of candidates, each fed by the inputs and by all earlier units, is trained to follow the
remaining error. The best is frozen into the network, and the outputs are trained anew. A candidate
is judged by the part of its output that the earlier signals cannot give, as in orthogonal least
squares. `fit` runs on the host; its one compiled step adds a unit, within room that is set aside
at the start.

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
from jax.scipy.linalg import solve_triangular

from jaxnn._runtime import batching, draws
from jaxnn._runtime.arrays import pad_rows, product, round_up
from jaxnn._runtime.compiling import BoundedJit
from jaxnn._runtime.records import Array, Key, PyTree, record
from jaxnn.core import checks, losses, tasks
from jaxnn.core.losses import Loss
from jaxnn.core.status import Status
from jaxnn.core.tasks import Kind
from jaxnn.networks import graph
from jaxnn.networks.graph import Graph

_CANDIDATE_ROWS = 2048  # a candidate sees a sample of at most so many rows
_MOST_WHITENED = 512  # signals; the cost grows as their cube
_WHITENING_RIDGE = 1e-3
_NOVELTY_ROWS = 60  # over the rows, a variance: a unit that adds less would fit their noise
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
        errors: the training error at each size, from the first: the error rate, or else the loss.
        scores: the error, and the Brier score or loss, of each row of `valid`: (sizes, 2, rows).
        status: `TARGET_REACHED`; `STALLED` by `patience`; or `EPOCH_LIMIT` at `max_units`.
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


def _whitened(signals: Array, shares: Array) -> tuple[Array, Callable[[Array], Array]]:
    """Uncorrelated signals, on which Rprop is quick; and the way from their weights to the raw."""
    if len(signals) > _MOST_WHITENED:
        return signals, lambda weights: weights
    products = product(signals * shares[None], signals.T)
    ridge = _WHITENING_RIDGE * jnp.maximum(jnp.diag(products), 1)
    root = jnp.linalg.cholesky(products + jnp.diag(ridge))
    whitener = solve_triangular(root, jnp.eye(len(root), dtype=root.dtype), lower=True)
    return product(whitener, signals), lambda weights: product(weights, whitener)


def _penalty(weights: Array) -> Array:
    return jnp.sum(weights[:, 1:] ** 2)  # the first is the bias


def _best_candidate(
    start: Array, signals: Array, residuals: Array, shares: Array, epochs: Array, decay: Array
) -> Array:
    """Trains a pool of candidates from `start`, and gives the weights of the best."""
    white, as_raw = _whitened(signals, shares)
    known = white[:1] if len(signals) > _MOST_WHITENED else white  # the first is the constant
    weighted, first_inputs = known * shares[None], product(start, signals)
    residuals -= product(weighted.T, product(known, residuals))
    residuals /= jnp.abs(residuals).sum() + 1e-30
    least_novelty = _NOVELTY_ROWS * jnp.sum(shares**2)

    def correlations(change: Array) -> Array:
        """S = sum over outputs of |sum over rows of V E|, over the deviation of V's new part."""
        v = jnp.tanh(first_inputs + product(change, white))
        novelty = product(v * v, shares) - jnp.sum(product(v, weighted.T) ** 2, axis=1)
        covariances = jnp.abs(product(v, residuals)).sum(axis=1)
        return covariances * jax.lax.rsqrt(jnp.maximum(novelty, 0) + least_novelty)

    def cost(change: Array) -> Array:
        return decay * _penalty(start + as_raw(change)) - correlations(change).sum()

    change = _descend(cost, jnp.zeros_like(start), epochs)
    return (start + as_raw(change))[correlations(change).argmax()]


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

    (white, as_raw), earlier = _whitened(signals, shares), product(outputs, signals)
    change = _descend(
        lambda c: cost(earlier + product(c, white)) + decay * _penalty(outputs + as_raw(c)),
        jnp.zeros_like(outputs),
        epochs,
    )
    outputs += as_raw(change)
    predicted = product(outputs, signals)
    seen, residuals, counts = signals, jax.grad(cost)(predicted).T, shares
    if len(y) > _CANDIDATE_ROWS:
        rows = signals.T, residuals, shares
        seen, residuals, counts = batching.sample(key, rows, _CANDIDATE_ROWS)
        seen, counts = seen.T, counts / (counts.sum() + 1e-30)
    is_used = jnp.arange(len(signals), dtype=np.int32)[None] < used
    start = jnp.where(is_used, draws.uniform(key, 1, (pool, len(signals))), 0).astype(signals.dtype)
    start *= jnp.minimum(1, 3 * used.astype(start.dtype) ** -0.5)
    unit = _best_candidate(start, seen, residuals, counts, epochs, decay)
    by_row = jnp.stack([each(predicted.T, y) for each in _ERROR_AND_SCORE.get(kind, (loss, loss))])
    signals = signals.at[used].set(jnp.tanh(product(unit, signals)), mode="drop")
    return signals, outputs, unit, by_row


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


def _hidden_units(net: Graph, room: int) -> list[np.ndarray]:
    """Undoes `_as_graph` for the hidden units, whose rows it pads to this length."""
    ends = np.cumsum(net.n_inputs + np.arange(len(net.bias) - len(net.outputs)))
    rows = zip(np.asarray(net.bias), np.split(np.asarray(net.weights), ends)[:-1], strict=False)
    return [pad_rows(np.r_[bias, weights], room) for bias, weights in rows]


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
    epochs: int = 30,
    decay: float = 0.003,
    n_outputs: int | None = None,
    patience: int | None = None,
    start: Graph | None = None,
) -> Run:
    """Grows a network of tanh units on `(x, y)` or `(x, y, weights)`, on a unit scale.

    Args:
        loss: with one for classes, such as `losses.cross_entropy`, `y` holds class numbers from 0.
        valid: `(x, y)` to score at each size.
        max_units: the room to set aside. Each amount is compiled for.
        units: where to stop, if not at `max_units`.
        target: growth stops once the training error is this low.
        candidates: how many are trained together for each new unit.
        epochs: for the candidates, and again for the outputs.
        decay: the weight of the squared weights, beside the summed loss of the rows.
        n_outputs: by default the number of classes, or of columns, in `y`.
        patience: growth stops after so many units with no better score on `valid`.
        start: an earlier cascade, whose hidden units are kept, as many as `units` allows.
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
    grown = [] if start is None else _hidden_units(start, len(signals))[:most]
    for place, unit in enumerate(grown, 1 + x.shape[1]):
        signals[place] = np.tanh(unit @ signals)
    errors, scores = [], []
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
        waited = len(scores) - 1 - np.argmin([each[1].sum() for each in scores])
        is_stalled = valid is not None and waited == patience
        if errors[-1] <= target or len(grown) == most or is_stalled:
            break
        grown.append(np.asarray(unit))
    status = Status.STALLED if is_stalled else Status.EPOCH_LIMIT
    status = Status.TARGET_REACHED if errors[-1] <= target else status
    net = _as_graph(x.shape[1], grown, np.asarray(outputs))
    return Run(net, len(grown), np.array(errors), np.array(scores), int(status))
