"""ANFIS: fuzzy rules "if x is near c, then y = p . x + q", with hybrid learning (Jang, 1993).

A membership is the bell 1 / (1 + |(x - c) / a|^(2 b)), a rule's strength is the product of its
memberships, and the output is the strength-weighted mean of the rules. The least squares are
ill-conditioned, so the best fits need float64.

>>> x = np.linspace(-3, 3, 100)[:, None]
>>> net = fit(grid(x, 3), (x, np.sin(x)), epochs=20).params
>>> bool(abs(apply(net, x) - np.sin(x)).max() < 0.05)
True
"""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn._runtime import blocks
from jaxnn._runtime.arrays import (
    as_array,
    as_floats,
    as_jax_floats,
    as_tables,
    float_type,
    namespace,
    next_power_of_two,
    product,
)
from jaxnn._runtime.compiling import BoundedJit
from jaxnn._runtime.records import Array, Key, PyTree, is_traced, record
from jaxnn.core import checks, least_squares
from jaxnn.networks import competitive

MOST_COEFFICIENTS = 4096


@record
class Bells:
    """The c, a and b of each membership, all shaped (inputs, memberships)."""

    centers: Array
    widths: Array
    slopes: Array


@record
class ANFIS:
    """A Sugeno system.

    Attributes:
        rules: the membership that each rule asks of each input, shaped (rules, inputs).
        consequents: each rule's p, then its q, shaped (rules, inputs + 1, outputs).
    """

    bells: Bells
    rules: Array
    consequents: Array


@record
class Info:
    """The system that a step solved, before its memberships moved, and its mean squared error."""

    solved: ANFIS
    loss: Array


@record
class Run:
    """The best system that `fit` saw, and its mean squared errors after 0, 1, 2, ... epochs."""

    params: ANFIS
    loss: Array
    score: Array


def _check_rules(rules: int, inputs: int) -> None:
    way_out = (
        f"They belong to {rules:,} rules on {inputs:,} inputs: use fewer rules, from clusters."
    )
    checks.check_size(rules * (inputs + 1), MOST_COEFFICIENTS, "coefficients", way_out)


def _system(centers: Array, widths: Array, rules: np.ndarray, slope: Any) -> ANFIS:
    xp = namespace(centers)
    bells = Bells(centers, xp.where(widths > 0, widths, 1) + 0 * centers, slope + 0 * centers)
    return ANFIS(
        bells, rules.astype(np.int32), np.zeros((len(rules), len(centers) + 1, 1), centers.dtype)
    )


def grid(x: Any, memberships: int = 2, *, slope: Any = 1.0) -> ANFIS:
    """Memberships spread evenly over each column of `x`, and a rule for each combination.

    Jang starts from a `slope` b of 2. The gentler default usually ends with a smaller error.
    """
    (x,) = as_floats(x)
    checks.check_count(memberships, "memberships", least=2)
    _check_rules(int(memberships) ** min(x.shape[1], 64), x.shape[1])
    low, high = (
        namespace(x).quantile(x, q, axis=0)[:, None].astype(x.dtype) for q in (0.005, 0.995)
    )
    centers = low + (high - low) * np.linspace(0, 1, memberships, dtype=x.dtype)[None]
    rules = np.indices([memberships] * x.shape[1]).reshape(x.shape[1], -1).T
    return _system(centers, (high - low) / (2 * memberships - 2), rules, slope)


def clusters(key: Key, x: Any, rules: int) -> ANFIS:
    """A rule for each of some clusters of the rows of `x`, which must be on a common scale."""
    (x,) = as_floats(x)
    _check_rules(rules, x.shape[1])
    centers = competitive.centers(key, x, rules)
    # In many dimensions, narrow memberships would make every rule's border a cliff.
    widths = x.std(axis=0)[:, None] * max(x.shape[1] ** 0.25, 1) * 2 / rules ** (1 / x.shape[1])
    return _system(centers.T, widths, np.tile(np.arange(rules)[:, None], x.shape[1]), 1.0)


def _log(z: Array) -> Array:
    """A float32 logarithm and one Newton step: XLA's float64 one is not vectorised on a CPU."""
    rough = jax.lax.stop_gradient(jnp.log(z.astype(np.float32)).astype(z.dtype))
    return rough + (z * jnp.exp(-rough) - 1)


def strengths(net: ANFIS, x: Array) -> Array:
    """Each rule's share in each row of a table, shaped (rows, rules). It is finite at any x."""
    c, a, b = (part.astype(x.dtype)[:, :, None] for part in jax.tree.leaves(net.bells))
    # The floor keeps 0 log 0 out of the derivative where a centre lies on a row.
    powers = b * _log(jnp.clip(((x.T[:, None] - c) / a) ** 2, 1e-30, 1e30))
    logs = -jnp.where(powers > 0, powers, 0) - _log(
        1 + jnp.exp(jnp.where(powers > 0, -powers, powers))
    )
    asked = jax.nn.one_hot(net.rules, c.shape[1], dtype=x.dtype).reshape(len(net.rules), -1)
    return jax.nn.softmax(product(asked, logs.reshape(-1, len(x))), axis=0).T


def _with_ones(x: Array) -> Array:
    return jnp.concatenate([x, jnp.ones_like(x[:, :1])], axis=1)


def _verdicts(net: ANFIS, x: Array) -> Array:
    """What each rule says, shaped (rows, rules, outputs)."""
    consequents = net.consequents.astype(x.dtype)
    return jnp.einsum("ni,rio->nro", _with_ones(x), consequents, precision="highest")


def _outputs(net: ANFIS, x: Array) -> Array:
    return (strengths(net, x)[:, :, None] * _verdicts(net, x)).sum(axis=1)


@BoundedJit
def _apply(net: ANFIS, x: Array) -> Array:
    table = x.reshape(-1, x.shape[-1]).astype(float_type(x, net.consequents))
    return blocks.over_rows(lambda rows: _outputs(net, rows), table, 4096).reshape(
        *x.shape[:-1], -1
    )


def apply(net: ANFIS, x: Any) -> Array:
    """Maps inputs `(..., n_inputs)` to outputs `(..., n_outputs)`."""
    return _apply(net, as_array(x))


def _mean_square(misses: Array, weights: Array) -> Array:
    return jnp.sum(weights * (misses**2).mean(axis=1)) / weights.sum()


def _linear_problem(shares: Array, data: PyTree, linear_ridge: Any) -> tuple[Array, PyTree]:
    """The one linear model of all rows, and the data for the rules' departures from it."""
    x, y, weights = data
    slope, offset = least_squares.solve(
        least_squares.moments(lambda rows: rows, *data), linear_ridge
    )
    common = jnp.concatenate([slope.T, offset[None]])
    design = (shares[:, :, None] * _with_ones(x)[:, None]).reshape(len(x), -1)
    return common, (design, y - product(_with_ones(x), common), weights)


@BoundedJit
def _departures(net: ANFIS, data: PyTree, linear_ridge: Any) -> PyTree:
    return _linear_problem(strengths(net, data[0]), data, linear_ridge)[1]


def best_ridge(net: ANFIS, data: PyTree, linear_ridge: Any = 0.0) -> float:
    """The ridge that cross-validation picks for these memberships, on the host.

    Args:
        net: its memberships and rules are used.
        data: `(x, y[, weights])`.
        linear_ridge: as in `step`.

    Returns:
        A `ridge` for `step` or `fit`. It is small only if rows left out are then predicted well.

    >>> x, noise = np.random.default_rng(0).normal(size=(2, 100, 1))
    >>> best_ridge(grid(x, 3), (x, x**2)) < best_ridge(grid(x, 3), (x, x**2 + noise))
    True
    """
    departures = jax.device_get(_departures(net, as_tables(data), linear_ridge))
    known = least_squares.moments(lambda rows: rows, *departures)
    ridge = least_squares.cross_validate(known)[0]
    return float(least_squares.steadied(known, ridge, lambda rows: rows, departures))


def step(
    net: ANFIS, data: PyTree, *, length: Any = 0.01, ridge: Any = 0.0, linear_ridge: Any = 0.0
) -> tuple[ANFIS, Info]:
    """Solves for the consequents, then moves the memberships by `length` down the gradient.

    `ridge` draws each rule towards the one linear model that fits all rows, and `linear_ridge`
    draws that model's slopes towards 0.
    """
    x, y, weights = data = as_tables(data, as_jax_floats)
    shares, pull_back = jax.vjp(
        lambda b: strengths(dataclasses.replace(net, bells=b), x), net.bells
    )
    common, departures = _linear_problem(shares, data, linear_ridge)
    own, bias = least_squares.solve(least_squares.moments(lambda rows: rows, *departures), ridge)
    consequents = own.T.reshape(len(net.rules), *common.shape) + common.at[-1].add(bias)[None]
    net = dataclasses.replace(net, consequents=consequents)
    error, pulls = jax.value_and_grad(
        lambda shares: _mean_square(
            (shares[:, :, None] * _verdicts(net, x)).sum(axis=1) - y, weights
        )
    )(shares)
    (slopes,) = pull_back(pulls)
    norm = jnp.sqrt(sum(jnp.sum(leaf**2) for leaf in jax.tree.leaves(slopes))) + 1e-30
    moved = jax.tree.map(lambda w, g: w - length * g / norm, net.bells, slopes)
    return dataclasses.replace(net, bells=moved), Info(net, error)


@BoundedJit
def _fit(
    net: ANFIS, data: PyTree, valid: PyTree, epochs: Any, length: Any, ridges: PyTree, *, room: int
) -> Run:
    def advance(epoch: Array, carry: Any) -> Any:
        bells, length, last, best, lowest, history = carry
        moved, info = step(dataclasses.replace(net, bells=bells), data, length=length, **ridges)
        solved, bells, loss = info.solved, moved.bells, info.loss
        score = (
            loss if valid is None else _mean_square(_outputs(solved, valid[0]) - valid[1], valid[2])
        )
        best = jax.tree.map(lambda new, old: jnp.where(score < lowest, new, old), solved, best)
        length *= jnp.where(loss < last, 1.1, 0.7).astype(loss.dtype)
        return (
            bells,
            length,
            loss,
            best,
            jnp.fmin(score, lowest),
            history.at[epoch].set(jnp.stack([loss, score])),
        )

    dtype, never = data[0].dtype, np.array(np.inf, data[0].dtype)
    bells = jax.tree.map(lambda leaf: leaf.astype(dtype), net.bells)
    blank = ANFIS(
        bells, net.rules, jnp.zeros((*net.consequents.shape[:2], data[1].shape[1]), dtype)
    )
    start = (
        bells,
        jnp.asarray(length, dtype),
        never,
        blank,
        never,
        jnp.full((room, 2), jnp.nan, dtype),
    )
    *_, best, _, history = jax.lax.fori_loop(0, epochs + 1, advance, start)
    return Run(best, *history.T)


def fit(
    net: ANFIS,
    data: PyTree,
    *,
    valid: PyTree = None,
    epochs: int = 200,
    length: Any = 0.01,
    ridge: Any = 0.0,
    linear_ridge: Any = 0.0,
) -> Run:
    """Repeats `step` on `(x, y[, weights])`, with a length that grows while the error falls.

    The best system is that with the least error on `valid`, or without it on `data`.
    """
    checks.check_count(epochs, "epochs", least=0)
    run = _fit(
        net,
        as_tables(data),
        valid and as_tables(valid),
        epochs,
        length,
        {"ridge": ridge, "linear_ridge": linear_ridge},
        room=max(next_power_of_two(epochs + 1), 1024),
    )
    history = (run.loss, run.score) if is_traced(run) else jax.device_get((run.loss, run.score))
    return Run(run.params, *(column[: epochs + 1] for column in history))
