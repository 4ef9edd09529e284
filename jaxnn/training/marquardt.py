"""Levenberg-Marquardt least squares for any `apply`, with optional Bayesian regularisation.

A step solves (J'J + (decay + mu) I) d = -(J'e + decay w). The damping mu rises until the step
lowers |e|^2 + decay |w|^2, and falls when the step does as well as predicted (Nielsen, 1999).
Everything works under `jit` and `vmap`. Ill-conditioned problems need float64.

>>> x = np.linspace(0, 2, 20)
>>> run = fit(lambda b, x: b[0] * jnp.exp(-b[1] * x), jnp.ones(2), (x, 3 * np.exp(-x / 2)))
>>> [round(float(b), 4) for b in run.params]
[3.0, 0.5]
"""

import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy import linalg

from jaxnn._runtime import batching, forks
from jaxnn._runtime.arrays import namespace, product
from jaxnn._runtime.compiling import BoundedJit
from jaxnn._runtime.records import Array, PyTree, is_traced, record, static
from jaxnn.core import checks, packing
from jaxnn.core.packing import Layout
from jaxnn.core.status import Status
from jaxnn.training import descent, diagnosis, jacobians, run_state
from jaxnn.training import epochs as loop
from jaxnn.training.run_state import Log, Run

Apply = Callable[[PyTree, PyTree], Array]

_MOST_DAMPING = 1e10
_TRIAL_ROWS = 32
_UNREGULARISED_STEPS = 5  # judged at once, a network would be shrunk to a straight line


@record
class State:
    """All that `step` carries.

    Attributes:
        damping: mu, relative to `curvature`, which is the largest diagonal of J'J so far.
        decay: the weight of |w|^2 beside the sum of squared errors.
        effective_weights: under Bayesian regularisation, how many weights the data determine.
    """

    weights: Array
    frozen: tuple[Array, ...]
    damping: Array
    curvature: Array
    decay: Array
    effective_weights: Array
    step: Array
    layout: Layout = static()
    bayesian: bool = static()

    merge: ClassVar[None] = None

    @property
    def params(self) -> PyTree:
        """The parameters as they stand."""
        return descent.unpack(self.layout, self.weights, self.frozen)


@record
class Info:
    """The mean squared error after a step, and whether the step got anywhere."""

    loss: Array
    moved: Array


def init(
    params: PyTree,
    *,
    decay: Any = 0.0,
    bayesian: bool = False,
    damping: Any = 1e-3,
    scaled: bool = False,
    frozen: PyTree | Callable[[str], bool] = None,
    dtype: Any = None,
) -> State:
    """Prepares `params`, any pytree of up to 10,000 weights, for `step`.

    Args:
        decay: the weight of |w|^2 beside the sum of squared errors.
        bayesian: whether to set `decay` from the evidence as training goes (MacKay, 1992; Foresee
            and Hagan, 1997), so that no rows need be held out.
        damping: the first mu, relative to the largest diagonal of J'J.
        scaled: whether each weight is damped by its own diagonal (Moré, 1978), which suits
            parameters in unlike units. Networks learn better without.
        frozen: the leaves not to train, as in `backprop.init`.
        dtype: to compute in; by default float64 if some weight has that type, and else float32.

    Returns:
        The `State` that `step` takes.
    """
    forks.check()
    for name, value in (("decay", decay), ("damping", damping)):
        if not is_traced(value):
            checks.check_number(np.asarray(value)[()], name)
    layout, weights, held = packing.partition(params, frozen, np.inf, dtype)
    jacobians.check_weights(len(weights))
    damping, decay, count = (
        namespace(n).asarray(n, weights.dtype) for n in (damping, decay, len(weights))
    )
    curvature = np.zeros(len(weights) if scaled else 1, weights.dtype)
    return State(weights, held, damping, curvature, decay, count, np.int32(0), layout, bayesian)


def _predictor(apply: Apply, state: State) -> jacobians.Predict:
    return lambda weights, x: apply(state.layout.unpack(weights, state.frozen), x)


def _check_data(apply: Apply, state: State, data: PyTree, name: str, trained: bool = True) -> None:
    """Names a value that would end the run at once, as `DIVERGED` or even as `STALLED`."""
    if not isinstance(data, tuple | list) or len(data) not in (2, 3):
        raise ValueError(f"{name} must be (x, y) or (x, y, weights).")
    if is_traced(data):
        return

    def error(params: PyTree, batch: PyTree, _: Any) -> Array:
        problem = jacobians.as_problem(batch, state.weights.dtype)
        return jacobians.squared_error(apply, params, problem)

    if len(data) == 3:
        checks.check_sample_weights(np.asarray(data[2]), f"The sample weights in {name}")
    diagnosis.check_data(error, state, data, name, _TRIAL_ROWS, trained=trained)


def _cholesky(curvature: Array, ridge: Array) -> Array:
    shifted = curvature + jnp.eye(len(curvature), dtype=curvature.dtype) * ridge.reshape(1, -1)
    return jax.lax.linalg.cholesky(shifted, symmetrize_input=False)


def _by_evidence(state: State, curvature: Array, error: Array, count: Array) -> State:
    """gamma = W - decay tr (J'J + decay I)^-1, and decay = gamma |e|^2 / ((n - gamma) |w|^2)."""
    eps = float(jnp.finfo(error.dtype).eps)
    decay = jnp.maximum(state.decay, 16 * eps * jnp.trace(curvature))
    identity = jnp.eye(len(curvature), dtype=error.dtype)
    root = linalg.solve_triangular(_cholesky(curvature, decay), identity, lower=True)
    gamma = jnp.maximum(len(curvature) - decay * jnp.sum(root**2), 0)
    noise = error / jnp.maximum(count - gamma, 1)
    wanted = gamma * noise / jnp.sum(state.weights**2)
    # Moving at most threefold keeps the two estimates from chasing each other.
    wanted = jnp.minimum(wanted, jnp.maximum(3 * decay, 1e-3 * noise))
    is_due = (state.step >= _UNREGULARISED_STEPS) & jnp.isfinite(wanted)
    decay = jnp.where(is_due, wanted, state.decay)
    return dataclasses.replace(state, decay=decay, effective_weights=gamma)


def step(apply: Apply, state: State, data: PyTree) -> tuple[State, Info]:
    """One accepted step on all of `(x, y)` or `(x, y, weights)`, or none if none can be found."""
    if not is_traced(data):
        _check_data(apply, state, batching.as_data(data)[0], "data")
    weights, predict = jnp.asarray(state.weights), _predictor(apply, state)
    problem = jacobians.as_problem(data, weights.dtype)
    curvature, slope, error = jacobians.normal_equations(predict, weights, problem)
    count, tiny = problem[2].sum(), float(jnp.finfo(weights.dtype).tiny) ** 0.5
    if state.bayesian:
        state = _by_evidence(state, curvature, error, count)
    diagonal = jnp.diagonal(curvature)
    scale = jnp.maximum(state.curvature, diagonal if len(state.curvature) > 1 else diagonal.max())
    slope, cost = slope + state.decay * weights, error + state.decay * jnp.sum(weights**2)

    def attempt(carry: Any) -> Any:
        damping, growth = carry[:2]
        mu = damping * jnp.where(scale > 0, scale, 1)
        change = -linalg.cho_solve((_cholesky(curvature, mu + state.decay), True), slope)
        new = weights + change
        new_error = jacobians.squared_error(predict, new, problem)
        gain = cost - new_error - state.decay * jnp.sum(new**2)
        ratio = gain / product(change, mu * change - slope)
        factor = jnp.where(gain > 0, jnp.clip(1 - (2 * ratio - 1) ** 3, 1 / 3, 2), growth)
        return jnp.maximum(damping * factor, tiny), 2 * growth, gain, new, new_error

    def failing(carry: Any) -> Array:
        return ~(carry[2] > 0) & (carry[0] < _MOST_DAMPING)

    start = jnp.asarray(state.damping), jnp.full_like(cost, 2), 0 * cost, weights, error
    damping, _, gain, new, new_error = jax.lax.while_loop(failing, attempt, start)
    state = dataclasses.replace(
        state,
        weights=jnp.where(gain > 0, new, weights),
        damping=jnp.where(gain > 0, damping, state.damping),
        curvature=scale,
        step=state.step + 1,
    )
    is_waiting = state.bayesian & (state.step <= 8 * _UNREGULARISED_STEPS)
    return state, Info(jnp.where(gain > 0, new_error, error) / count, (gain > 0) | is_waiting)


def run_epochs(
    run: Run, data: PyTree, valid: PyTree, epochs: Array, *, room: int, apply: Apply
) -> tuple[Run, Log]:
    """The loop over `step`."""

    def run_epoch(run: Run) -> tuple[Run, Array]:
        state, info = step(apply, run.state, data)
        score = info.loss
        if valid is not None:
            problem = jacobians.as_problem(valid, score.dtype)
            score = jacobians.squared_error(_predictor(apply, state), state.weights, problem)
            score /= problem[2].sum()
        run = run_state.judge(run, state, info.loss, info.loss, score, score)
        is_stuck = ~info.moved & (run.status == Status.EPOCH_LIMIT.value)
        status = jnp.where(is_stuck, np.int32(Status.STALLED), run.status)
        return dataclasses.replace(run, status=status), jnp.stack([info.loss, score, score])

    return loop.repeat(run_epoch, run, epochs, room)


_run_epochs = BoundedJit(run_epochs)


def fit(
    apply: Apply,
    params: PyTree,
    data: PyTree,
    *,
    valid: PyTree = None,
    epochs: int = 100,
    patience: Any = None,
    tolerance: Any = 0.0,
    target: Any = None,
    **settings: Any,
) -> Run:
    """Minimises the squared error of `apply(params, x)`, which must treat each row by itself.

    Args:
        data: `(x, y)` or `(x, y, weights)`, with a weight for each row or for each target.
        valid, patience, tolerance, target: as in `backprop.fit`. Scores are mean squared errors.
        epochs: the most steps.
        **settings: `bayesian`, `decay` and the other arguments of `init`.

    Returns:
        A `backprop.Run`. Its status is `STALLED` at a minimum.

    Raises:
        ValueError: if a NaN, an infinity or a negative weight in data that are not traced would
            spoil the error.
    """
    run = run_state.start(
        init(params, **settings), valid is not None, None, False, patience, target, tolerance
    )
    return resume(run, apply, data, valid=valid, epochs=epochs)


def resume(run: Run, apply: Apply, data: PyTree, *, valid: PyTree = None, epochs: int = 100) -> Run:
    """Continues `run` for `epochs` more, exactly as if it had never paused."""
    run_state.check_resumable(run, valid is not None, epochs)
    data, valid = batching.as_data(data)[0], valid and batching.as_data(valid, "valid")[0]
    _check_data(apply, run.state, data, "data")
    if valid is not None:
        _check_data(apply, run.state, valid, "valid", trained=False)
    return loop.continued(_run_epochs, run, epochs, data, valid, apply=apply)
