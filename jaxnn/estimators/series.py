"""System identification and forecasting by NARX networks."""

import dataclasses
import functools
import warnings
from typing import TYPE_CHECKING, Any, Self

import jax
import numpy as np
from sklearn.base import RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted

from jaxnn._runtime import blocks, draws, precision
from jaxnn._runtime.arrays import next_power_of_two, pad_rows
from jaxnn._runtime.compiling import BoundedJit
from jaxnn.core import checks, packing
from jaxnn.dynamic import identification
from jaxnn.estimators.base import Estimator, parameters
from jaxnn.networks import narx
from jaxnn.tabular import cells, targets
from jaxnn.tabular.targets import Numbers

_WILD = 1e3  # deviations from the mean, beyond which a simulation has diverged
_step = BoundedJit(narx.step)


def _table(series: Any, name: str) -> np.ndarray:
    try:
        values = np.asarray(series, float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a series of numbers: {error}") from None
    if values.ndim not in (1, 2) or not len(values):
        raise ValueError(
            f"{name} must be (samples,) or (samples, channels), but is {values.shape}."
        )
    checks.check_finite(values, name)
    return values[:, None] if values.ndim == 1 else values


def _listed(u: Any, y: Any) -> tuple[Any, Any]:
    """The inputs and outputs of each record. Lists of lists of one length are one record's rows."""
    has_parts = isinstance(y, list | tuple) and y and np.ndim(y[0])
    if has_parts and (not isinstance(y[0], list | tuple) or len(set(map(len, y))) > 1):
        return [None] * len(y) if u is None else u, y
    return [u], [y]


def _saturation(y: np.ndarray) -> Any:
    """The levels at which outputs stay exactly for a while, as a clipping sensor's do."""
    bounds = []
    for extreme, none in ((y.min(axis=0), -1e30), (y.max(axis=0), 1e30)):
        repeats = (y == extreme).sum(axis=0)
        usual = np.array([len(y) / len(np.unique(column)) for column in y.T])
        bounds.append(tuple(np.where(repeats > 4 + 5 * usual, extreme, none).tolist()))
    return tuple(bounds) if np.abs(bounds).min() < 1e30 else None


@parameters
class NARXRegressor(RegressorMixin, Estimator):
    """Learns how outputs follow inputs over time, so as to simulate the system.

    Args:
        hidden_layer_sizes, activation: of each restart.
        output_delays: how far back the outputs that it reads lie. A number n means 1 to n.
        input_delays: likewise, for the inputs. A number n means 0 to n.
        n_restarts: how many networks are trained. They are judged by a free run.
        n_members: the most of those that are averaged, into one wider network.
        max_iter: the Levenberg-Marquardt steps at each of the four stages.
        validation_fraction: the last share of each record, on which restarts are judged.
        random_state: fixes the result.

    Attributes:
        network_: a `narx.NARX`, on inputs and outputs that `inputs_` and `target_` standardise.
        errors_: the RMSE of each output on those last samples, before it trained on them, in a
            "free_run" and "one_step" ahead; and that of "repeat_last", which says y(t) = y(t - 1).
        n_diverged_: how many restarts diverged.

    >>> u = np.random.default_rng(0).normal(size=300)
    >>> y = np.convolve(np.tanh(u), 0.5 ** np.arange(20))[:300]
    >>> model = NARXRegressor(random_state=0).fit(u[:250], y[:250])
    >>> bool(abs(model.simulate(u[240:], y[240:250]) - y[240:]).max() < 0.1)
    True
    """

    if TYPE_CHECKING:  # at run time these would become parameters
        network_: narx.NARX = dataclasses.field(init=False)
        inputs_: Numbers = dataclasses.field(init=False)
        target_: Numbers = dataclasses.field(init=False)
        names_: dict[str, Any] = dataclasses.field(init=False)

    hidden_layer_sizes: Any = (6,)
    activation: Any = "softplus"
    _: dataclasses.KW_ONLY
    output_delays: Any = (1, 2, 3, 4, 8)
    input_delays: Any = (0, 1, 2, 3, 4, 8)
    n_restarts: int = 8
    n_members: int = 4
    max_iter: int = 15
    validation_fraction: float = 0.2
    random_state: Any = None

    @property
    def n_weights_(self) -> int:
        return packing.count_weights(self.network_)

    def _records(self, u: Any, y: Any) -> list[tuple[np.ndarray, np.ndarray]]:
        inputs, outputs = _listed(u, y)
        if len(inputs) != len(outputs):
            raise ValueError(f"u has {len(inputs)} records but y has {len(outputs)}.")
        records = []
        for own, measured in zip(inputs, outputs, strict=True):
            measured = _table(_in_order(measured, cells.column_names(outputs[0]), "y"), "y")
            own = (
                measured[:, :0]
                if own is None
                else _table(_in_order(own, cells.column_names(inputs[0]), "u"), "u")
            )
            if len(own) != len(measured):
                raise ValueError(f"u has {len(own)} samples but y has {len(measured)}.")
            records.append((own, measured))
        if len({(own.shape[1], measured.shape[1]) for own, measured in records}) > 1:
            raise ValueError("The records have different numbers of channels.")
        return records

    def fit(self, u: Any, y: Any) -> Self:
        """Trains on one record, or on lists of arrays or frames that are separate records.

        Args:
            u: the inputs, (samples,) or (samples, channels); None for a series that has none.
            y: the outputs at the same times.
        """
        checks.check_number(self.validation_fraction, "validation_fraction", positive=True, below=1)
        records, key = self._records(u, y), self._key()
        first = {name: given[0] for name, given in zip("uy", _listed(u, y), strict=True)}
        inputs, target = (
            targets.fit_numbers(np.vstack(parts)).keeping_constants()
            for parts in zip(*records, strict=True)
        )
        target = dataclasses.replace(target, is_vector=np.ndim(first["y"]) == 1)
        records = [
            ((own - inputs.center) / inputs.spread, target.encode(seen)) for own, seen in records
        ]
        make = functools.partial(
            narx.init,
            n_inputs=inputs.n_outputs,
            n_outputs=target.n_outputs,
            hidden=np.ravel(self.hidden_layer_sizes).tolist(),
            activation=self.activation,
            output_delays=self.output_delays,
            input_delays=self.input_delays,
        )
        bounds = _saturation(np.vstack([seen for _, seen in records]))
        nets = [
            dataclasses.replace(make(draws.fold(key, i)), bounds=bounds)
            for i in range(self._count("n_restarts"))
        ]
        depth, shortest = nets[0].depth, min(len(seen) for _, seen in records)
        if shortest < depth + 5:
            raise ValueError(f"A record has {shortest} samples, but these delays need {depth + 5}.")

        fraction = self.validation_fraction
        found = identification.fit(
            nets,
            records,
            members=self._count("n_members"),
            epochs=self._count("max_iter"),
            fraction=fraction,
        )
        free, stepwise = (
            identification.cut(records, depth, horizon, fraction)[1] for horizon in (None, 1)
        )
        squares = {
            "free_run": identification.errors(found.held_out, free),
            "one_step": identification.errors(found.held_out, stepwise),
            "repeat_last": np.average((free[1] - free[0][1][:, :, 0]) ** 2, (0, 1), free[2]),
        }
        if np.isinf(found.errors).all():
            warnings.warn(
                "Every restart diverged in a free run. Try fewer units or delays.",
                ConvergenceWarning,
                stacklevel=2,
            )
        self._replace(
            network_=found.params,
            inputs_=inputs,
            target_=target,
            names_={name: cells.column_names(given) for name, given in first.items()},
            errors_={
                name: np.squeeze(value**0.5 * target.spread)[()] for name, value in squares.items()
            },
            n_diverged_=int(np.isinf(found.errors).sum()),
            n_features_in_=inputs.n_outputs,
        )
        return self

    def _scaled(self, series: Any, name: str) -> np.ndarray:
        check_is_fitted(self)
        scale = self.inputs_ if name == "u" else self.target_
        if name == "u" and not scale.n_outputs:
            return np.zeros((series if isinstance(series, int | np.integer) else len(series), 0))
        values = _table(_in_order(series, self.names_[name], name), name)
        if values.shape[1] != scale.n_outputs:
            raise ValueError(
                f"{name} has {values.shape[1]} channels, but had {scale.n_outputs} at fit."
            )
        return scale.encode(values)

    def start(self, u: Any, y: Any) -> narx.State:
        """The state after these measured samples. Before them, the system is taken to be steady."""
        outputs = self._scaled(y, "y")
        past = self._scaled(len(outputs) if u is None else u, "u"), outputs
        with precision.float64():
            return narx.start(
                self.network_, *(np.vstack([p[[0] * self.network_.depth], p]) for p in past)
            )

    def step(self, state: narx.State, u: Any = ()) -> tuple[narx.State, Any]:
        """The next state and the outputs, for one sample of the inputs in their order at fit."""
        sample = self._scaled(np.reshape(u, (1, -1)), "u")[0]
        with precision.float64():
            state, y = jax.device_get(_step(self.network_, state, sample))
        return state, self.target_.decode(y[None])[0]

    def simulate(self, u: Any, y_start: Any) -> np.ndarray:
        """One output for each sample of `u`: first `y_start`, and from there a free run.

        For a model without inputs, `u` is the number of samples. Divergence gives a warning.
        """
        inputs, known = self._scaled(u, "u"), _table(_in_order(y_start, self.names_["y"], "y"), "y")
        if len(known) > len(inputs):
            raise ValueError(f"y_start has {len(known)} samples, but u only {len(inputs)}.")
        state = self.start(self.inputs_.decode(inputs[: len(known)]), known)
        rest = inputs[len(known) :]
        with precision.float64():
            y = narx.unroll(
                self.network_, state, pad_rows(rest, next_power_of_two(max(len(rest), 256)))
            )[1]
        y = np.asarray(y)[: len(rest)]
        if not (is_sound := (np.abs(y) < _WILD).all(axis=1)).all():
            warnings.warn(
                f"The simulation diverged at sample {len(known) + is_sound.argmin()}.",
                RuntimeWarning,
                stacklevel=2,
            )
        return np.concatenate(
            [known[:, 0] if self.target_.is_vector else known, self.target_.decode(y)]
        )

    def predict(self, u: Any, y: Any = None) -> np.ndarray:
        """One output for each sample: one step ahead of the measured `y`, whose first is repeated.

        Without `y`, it is a free run from the mean output.
        """
        check_is_fitted(self)
        if y is None:
            return self.simulate(u, self.target_.center[None])
        outputs, depth = self._scaled(y, "y"), self.network_.depth
        record = self._scaled(len(outputs) if u is None else u, "u"), outputs
        if len(record[0]) != len(outputs):
            raise ValueError(f"u has {len(record[0])} samples but y has {len(outputs)}.")
        u, y = (np.vstack([part[[0] * depth], part]) for part in record)
        with precision.float64():
            rows = narx.segments([(u, y)], depth, length=1)[0]
            ahead = blocks.at_fixed_sizes(
                lambda i: narx.apply(self.network_, (rows[0][i], rows[1][i], rows[2][i]))[:, 0],
                np.arange(len(outputs)),
            )
        return self.target_.decode(np.vstack([outputs[:1], ahead[1:]]))

    def score(self, u: Any, y: Any) -> float:
        """The R^2 of a free run, started from as many samples of `y` as the delays need."""
        check_is_fitted(self)
        y, depth = _table(_in_order(y, self.names_["y"], "y"), "y"), self.network_.depth
        return float(
            r2_score(y[depth:], self.simulate(len(y) if u is None else u, y[:depth])[depth:])
        )


def _in_order(series: Any, names: Any, what: str) -> Any:
    """A frame's values, with its columns in the order of `names`."""
    given = cells.column_names(series)
    if given is None or names is None or given == names:
        return series
    if sorted(given) != sorted(names):
        raise ValueError(f"{what} has the columns {list(given)}, but had {list(names)} at fit.")
    return np.asarray(series)[:, [given.index(name) for name in names]]
