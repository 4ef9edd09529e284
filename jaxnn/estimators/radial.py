"""Radial-basis networks: hybrid learning, and the one-pass PNN and GRNN."""

import dataclasses
from typing import Any, Self

import jax
import numpy as np

from jaxnn._runtime import draws
from jaxnn._runtime.records import Key
from jaxnn.core import checks, least_squares, losses, samples, schedules
from jaxnn.estimators.base import (
    Classifier,
    Predictor,
    Regressor,
    SoftClassifier,
    is_auto,
    parameters,
)
from jaxnn.networks import rbf
from jaxnn.networks.rbf import RBF
from jaxnn.structure import hybrid
from jaxnn.tabular import averaging, copies, metrics, targets
from jaxnn.tabular.examples import Data
from jaxnn.tabular.targets import Classes, Labels, Numbers, Target
from jaxnn.training import backprop

MOST_CENTERS = 8192
_LOGIT = 6.0  # what an output of 1 is worth, before calibration
_REFINED_RIDGE = 0.01  # large weights that cancel would not survive a gradient step


class Radial(Predictor):
    """Predicts with `network_`, an `rbf.RBF`, in float64 on the host."""

    _by_distance, _dtype = True, "float64"

    @property
    def n_centers_(self) -> int:
        return len(self.network_.centers)

    def _outputs(self, x: np.ndarray) -> np.ndarray:
        return rbf.apply(self.network_, x)

    def _automatic(self, name: str, positive: bool = True) -> float | None:
        if is_auto(value := getattr(self, name)):
            return None
        checks.check_number(value, name, positive=positive)
        return float(value)


def _with_logits(net: RBF, data: Data, target: Target) -> RBF:
    """Rescales outputs that were fitted to zeros and ones into logits."""
    factor, rows = _LOGIT, samples.rows(len(data[0]), 4096)
    if isinstance(target, Classes):
        factor *= averaging.inverse_temperature(
            _LOGIT * rbf.apply(net, data[0][rows]), *(d[rows] for d in data[1:])
        )
    assert net.bias is not None
    offset = 0.5 * isinstance(target, Labels)
    slopes = None if net.slopes is None else factor * net.slopes
    return dataclasses.replace(
        net, weights=factor * net.weights, bias=factor * (net.bias - offset), slopes=slopes
    )


def _refined(key: Key, net: RBF, data: Data, target: Target, epochs: int) -> RBF:
    objective, steps = losses.supervised(rbf.apply, target.loss), epochs * -(-len(data[0]) // 64)
    scales = RBF(net.widths[0], net.widths[0], 3.0, 3.0, slopes=None if net.slopes is None else 3.0)
    rate = schedules.cosine(0.005, steps)
    run = backprop.fit(
        key, objective, net, data, epochs=epochs, batch_size=64, rate=rate, rate_scales=scales
    )
    return jax.tree.map(lambda leaf: np.asarray(leaf, float), run.params)


@parameters
class BaseRBF(Radial):
    """See `RBFClassifier` and `RBFRegressor`. Each numeric column is scaled to span 1.

    Args:
        n_centers: "auto" is 6 times the root of the number of rows, up to half of them or 512.
        width: the distance at which a unit falls to 1/e.
        alpha: the ridge on the output weights. "auto" picks it, and the width, by their
            marginal likelihood, or for classes by generalised cross-validation.
        linear: whether the inputs also lead straight to the outputs, which carries a trend.
        refine_epochs: of backpropagation through the centres, widths and weights, afterwards.
        random_state: fixes the result.
    """

    n_centers: int | str = "auto"
    _: dataclasses.KW_ONLY
    width: float | str = "auto"
    alpha: float | str = "auto"
    linear: bool = True
    refine_epochs: int = 0
    random_state: Any = None

    def _outputs(self, x: np.ndarray) -> np.ndarray:
        return self.target_.average(super()._outputs(x)[None])

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Places the centres by competitive learning, and solves for the output weights."""
        (examples, encoder, target), key = self._prepare(X, y, sample_weight), self._key()
        x, y, *weights = data = examples.encode(encoder, target)
        table = copies.merged(x, targets.as_table(y, target.n_outputs), *weights)
        rows = len(table[0])
        usual = rows if rows < 16 else int(min(6 * rows**0.5, rows / 2, 512))
        units = min(self._count("n_centers", usual), rows)
        epochs = self._count("refine_epochs", least=0)
        checks.check_size(units, MOST_CENTERS, "centres", "Memory grows as their square.")
        width, ridge = self._automatic("width"), self._automatic("alpha", positive=False)
        # The choice of a ridge needs enough rows, and would not notice those of very little weight.
        is_lopsided = bool(weights) and weights[0].max() > 1e3 * weights[0][weights[0] > 0].min()
        if ridge is None and (epochs or is_lopsided or rows < 16):
            ridge = _REFINED_RIDGE
        is_numeric = isinstance(target, Numbers)
        judge = least_squares.maximise_evidence if is_numeric else least_squares.cross_validate
        net = hybrid.fit(
            draws.fold(key, 0),
            table,
            units=units,
            width=width,
            ridge=ridge,
            linear=self.linear,
            judge=judge,
        )
        if not is_numeric:
            net = _with_logits(net, data, target)
        if epochs:
            net = _refined(draws.fold(key, 1), net, data, target, epochs)
        self._adopt(examples.table, encoder, target_=target, network_=net)
        return self


class RBFRegressor(Regressor, BaseRBF):
    """Predicts one or several numbers. `BaseRBF` describes the parameters."""


@parameters
class RBFClassifier(SoftClassifier, BaseRBF):
    """Predicts classes or several labels. `BaseRBF` has the other parameters.

    Args:
        class_weight: "balanced", or a dict from label to weight.
    """

    class_weight: Any = dataclasses.field(default=None, kw_only=True)


@parameters
class BaseOnePass(Radial):
    """See `PNNClassifier` and `GRNNRegressor`. Each numeric column is scaled to span 1.

    Args:
        width: the distance at which a row's say falls to 1/e. "auto" picks it by leave-one-out,
            and also learns which columns and directions should count in the distance.
        random_state: is not used, since the method is deterministic.
    """

    width: float | str = "auto"
    _: dataclasses.KW_ONLY
    random_state: Any = None

    def _outputs(self, x: np.ndarray) -> np.ndarray:
        # With a centre for every row, compiled float32 is several times as fast as NumPy.
        return self._run(lambda net, rows: rbf.apply(net, jax.device_put(rows)), x).astype(float)

    def fit(self, X: Any, y: Any) -> Self:
        """Keeps every row, so the time of a prediction grows with their number."""
        examples, encoder, target = self._prepare(X, y)
        x, y = examples.encode(encoder, target)
        y, width = targets.as_table(y, target.n_outputs), self._automatic("width")
        if width is None:
            encoder, x = encoder.with_metric(metrics.choose(x, y, None, encoder.sources).metric, x)
        net = hybrid.one_pass((x, y), width=width)
        self._adopt(
            examples.table, encoder, target_=target, network_=net, width_=float(net.widths[0])
        )
        return self


class GRNNRegressor(Regressor, BaseOnePass):
    """The kernel-weighted mean of the training targets. `BaseOnePass` describes the parameters."""


class PNNClassifier(Classifier, BaseOnePass):
    """The kernel-weighted vote of the training rows. `BaseOnePass` describes the parameters."""

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each of `classes_`, for each row."""
        shares = self._predicted(X)
        return shares / shares.sum(axis=1, keepdims=True)
