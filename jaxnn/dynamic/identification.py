"""Fits a NARX model so that it simulates well: one step ahead first, then on ever longer free runs.

Restarts train as a population by Levenberg-Marquardt, each under its own weight decay, and the best
in a free run are averaged into one network. It runs on the host, in float64.
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaxnn import population
from jaxnn._runtime import draws, precision
from jaxnn._runtime.arrays import next_power_of_two, product
from jaxnn._runtime.records import Array, PyTree, record
from jaxnn.core import least_squares, losses, samples
from jaxnn.networks import mlp, narx
from jaxnn.networks.narx import NARX

Records = Sequence[tuple[np.ndarray, np.ndarray]]

MOST_SAMPLES = 2**13  # of more, evenly spread segments are trained on
_LONGEST_SEGMENT = 1024
_CAUTIOUS_EPOCHS = 2
_BOLD_DECAY, _BOLD_GAIN, _BOLD_LEAD = 0.01, 4.0, 3.0
_HORIZONS = (16, None)
# With no input to steer it, a long run drifts out of phase, and would teach only the mean.
_UNDRIVEN_HORIZONS = (2, 8)
# Times the mean squared error, for cautious and bold restarts in turn. Errors that follow each
# other closely say less than independent ones, which is why these are large.
_DECAYS = np.column_stack([(10.0, 30.0, 3.0, 10.0), (1.0, 0.1, 3.0, 0.3)])
_GAIN, _FLOOR = 0.3, 0.01
_CLOSE = 10.0  # a restart with more than so many times the best squared error is left out


@dataclasses.dataclass(frozen=True)
class Identified:
    """The averaged network, and the mean squared errors of the restarts on the later samples.

    Attributes:
        errors: of each restart in a free run; infinite if it diverged.
        held_out: the average of the chosen restarts, as it was before it saw those samples.
    """

    params: NARX
    errors: np.ndarray
    held_out: NARX


@record
class _Correction:
    """A network that corrects a linear model, in the units in which weight decay is a fair prior.

    It reads whitened regressors, since delayed samples are nearly alike, and its outputs count in
    the typical change of one step.
    """

    net: NARX
    linear: Array
    whitener: Array
    change: Array

    def plain(self) -> NARX:
        net = self.net.perceptron
        net = mlp.with_layer(net, 0, weights=product(net.layers[0].weights, self.whitener))
        last, change = net.layers[-1], self.change[:, None]
        net = mlp.with_layer(net, -1, weights=change * last.weights, bias=self.change * last.bias)
        linear = self.linear + change * product(self.net.linear, self.whitener)
        return dataclasses.replace(self.net, perceptron=net, linear=linear)


def _apply(correction: _Correction, x: PyTree) -> Array:
    return narx.apply(correction.plain(), x)


_OBJECTIVE = losses.supervised(_apply, losses.squared_error)


def _is_fixed(path: str) -> bool:
    return not path.startswith(".net")


def _corrections(nets: Sequence[NARX], data: PyTree) -> list[_Correction]:
    (u, past, _), y, weights = data
    used = weights[..., 0] > 0
    known = least_squares.moments(
        lambda rows: rows, narx.regressors(nets[0], u, past)[used], y[used]
    )
    variances, axes = np.linalg.eigh(known.xx / known.count)
    whitener = _GAIN * (axes / np.sqrt(variances + _FLOOR)) @ axes.T
    change = (y - past[:, :, 0])[used].std(axis=0) + 1e-6
    return [_Correction(net, least_squares.solve(known)[0], whitener, change) for net in nets]


def _sharpened(member: _Correction) -> _Correction:
    first = member.net.perceptron.layers[0]
    bias = np.linspace(-1, 1, len(first.bias)) * _BOLD_GAIN / 2
    net = mlp.with_layer(member.net.perceptron, 0, weights=_BOLD_GAIN * first.weights, bias=bias)
    return dataclasses.replace(member, net=dataclasses.replace(member.net, perceptron=net))


def cut(
    records: Records, depth: int, horizon: int | None, fraction: float
) -> tuple[PyTree, PyTree]:
    """The segments twice: weighted on the earlier samples, and on each record's last `fraction`."""
    samples = sum(len(y) - depth for _, y in records)
    length = min(max(next_power_of_two(samples), 64), _LONGEST_SEGMENT)
    x, y, weights = narx.segments(records, depth, length=length, horizon=horizon)
    marks = [np.arange(len(y) - depth)[::-1] < fraction * (len(y) - depth) for _, y in records]
    is_later = np.zeros(y.shape[:2], bool)
    is_later.flat[:samples] = np.concatenate(marks)
    return (x, y, weights * ~is_later[..., None]), (x, y, weights * is_later[..., None])


def errors(net: NARX, data: PyTree) -> np.ndarray:
    """Each output's weighted mean squared error on segments; infinite if the run diverges."""
    with precision.float64():
        misses = np.nan_to_num(np.asarray(narx.apply(net, data[0])) - data[1], nan=1e100)
    squares = np.average(misses.clip(-1e100, 1e100) ** 2, axis=(0, 1), weights=data[2])
    return np.where(squares < 1e12, squares, np.inf)


def _trained(
    members: Sequence[_Correction], decays: np.ndarray, data: PyTree, epochs: Any
) -> list[_Correction]:
    pieces = math.ceil(len(data[1]) / math.ceil(data[1][..., 0].size / MOST_SAMPLES))
    thinned = jax.tree.map(lambda part: samples.take(part, pieces), data)
    runs = population.fit(
        draws.from_seed(0),  # the solver draws nothing
        _OBJECTIVE,
        jax.tree.map(lambda leaf: np.asarray(leaf, float), list(members)),
        thinned,
        epochs=np.broadcast_to(epochs, len(members)).tolist(),
        solver=population.Marquardt(),
        progress=False,
        decay=decays,
        frozen=_is_fixed,
    )
    return [run.params for run in runs]


def _is_steady(net: NARX, records: Records) -> bool:
    """Whether free runs stay in bounds on new inputs: the measured ones reversed and mirrored."""
    limit = 4 * max(np.abs(y).max() for _, y in records)
    for sign in (1.1, -1.1):
        x, _, _ = cut([(sign * u[::-1], y[::-1]) for u, y in records], net.depth, None, 0)[0]
        with precision.float64():
            if not np.abs(narx.apply(net, x)).max() < limit:
                return False
    return True


def _averaged(members: Sequence[_Correction]) -> NARX:
    nets = [member.plain() for member in members]
    mean = mlp.average([net.perceptron for net in nets])
    return dataclasses.replace(
        nets[0], perceptron=mean, linear=np.mean([n.linear for n in nets], axis=0)
    )


def _sound_mean(
    members: list[_Correction], fallback: _Correction, data: PyTree, records: Records
) -> NARX:
    """The mean of as many as run well together, since stable networks can have an unstable mean."""
    means = [_averaged(members[:count]) for count in range(len(members), 0, -1)]
    most = _CLOSE * errors(means[-1], data).mean()
    sound = (
        net
        for net in (*means, fallback.plain())
        if errors(net, data).mean() <= most and _is_steady(net, records)
    )
    return next(sound, means[-1])


def _choose(scores: np.ndarray, is_bold: np.ndarray) -> np.ndarray:
    """The restarts that are near the best, in order. Bold ones count only if they clearly win."""
    if np.min(scores[is_bold], initial=np.inf) * _BOLD_LEAD > scores[~is_bold].min():
        scores = np.where(is_bold, np.inf, scores)
    elif is_bold.any():
        scores = np.where(is_bold, scores, np.inf)
    ranked = scores.argsort(kind="stable")
    return ranked[scores[ranked] <= _CLOSE * scores.min()]


def fit(
    nets: Sequence[NARX],
    records: Records,
    *,
    members: int = 4,
    epochs: int = 15,
    fraction: float = 0.2,
) -> Identified:
    """Trains the restarts `nets`, which are shaped alike, on `(u, y)` records on a unit scale.

    Args:
        members: the most restarts to average.
        epochs: the steps at each stage.
        fraction: the last share of each record, on which the restarts are judged. The chosen ones
            then train on all samples.
    """
    depth = nets[0].depth
    stepwise = cut(records, depth, 1, fraction)[0]
    trained = _corrections(nets, stepwise)
    # A noisy, slow system needs a cautious start, and a sharply nonlinear one a bold start.
    is_bold = np.arange(len(nets)) % 2 == 1
    trained = [_sharpened(m) if bold else m for m, bold in zip(trained, is_bold, strict=True)]
    steps = np.where(is_bold, 2 * epochs, _CAUTIOUS_EPOCHS)
    trained = _trained(trained, _BOLD_DECAY * is_bold, stepwise, steps)
    short, long = _HORIZONS if nets[0].input_delays else _UNDRIVEN_HORIZONS
    for horizon in (short, short, long):
        earlier, later = cut(records, depth, horizon, fraction)
        if horizon == short:
            noises = np.array([errors(member.plain(), earlier).mean() for member in trained])
            least = [np.min(noises[is_bold == bold], initial=0.1) for bold in is_bold]
            decays = np.resize(_DECAYS, len(nets)) * least
        trained = _trained(trained, decays, earlier, epochs)
    scores = np.array([errors(member.plain(), later).mean() for member in trained])
    steady = np.array([_is_steady(member.plain(), records) for member in trained])
    chosen = _choose(np.where(steady | ~steady.any(), scores, np.inf), is_bold)[:members]
    whole = cut(records, depth, long, 0)[0]
    final = _trained([trained[i] for i in chosen], decays[chosen], whole, epochs)
    return Identified(
        _sound_mean(final, trained[chosen[0]], whole, records),
        scores,
        _averaged([trained[i] for i in chosen]),
    )
