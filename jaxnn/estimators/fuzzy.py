"""ANFIS as a regressor whose rules can be read."""

import dataclasses
from typing import Any, Self

import jax
import numpy as np

from jaxnn._runtime import draws, precision
from jaxnn._runtime.records import Key
from jaxnn.core import checks, least_squares
from jaxnn.estimators.base import Regressor, is_auto, parameters
from jaxnn.networks import anfis
from jaxnn.tabular import copies, encoding, holdout
from jaxnn.tabular.examples import Data
from jaxnn.tabular.targets import Numbers

_MOST_RULES = 16
_NEARLY_EXACT = 1e-3  # of the target's variance
_ROWS_FOR_A_COEFFICIENT = 4
_TUNED_NUMBERS = 2**18  # rows times coefficients, on which the memberships are tuned


@parameters
class ANFISRegressor(Regressor):
    """Sugeno rules with hybrid learning. `rules_` says them in the table's names and units.

    Args:
        partition: "grid" makes a rule for each combination of memberships, and "clusters" one for
            each cluster of rows. "auto" is a grid for up to 4 inputs, if there are rows enough.
        n_memberships: for each input of a grid. "auto" is as many as give up to 16 rules.
        n_rules: from clusters. "auto" is up to 16, with at least 4 rows for each coefficient.
        max_iter: the most epochs. "auto" is 300, or down to 60 for many rules on many rows.
        alpha: the ridge that draws the rules towards one linear model. "auto" picks it by
            cross-validation.
        early_stopping: whether a trial run, with rows held out, decides the number of epochs.
        validation_fraction: the share of rows that it holds out.
        random_state: fixes the result.

    >>> x = np.linspace(0, 100, 50)[:, None]
    >>> print(ANFISRegressor(n_memberships=2, max_iter=0).fit(x, 2 * x[:, 0] + 7).rules_[0])
    if x1 is 0.5 ± 49.5 then y = 7 + 2 x1
    """

    partition: str = "auto"
    _: dataclasses.KW_ONLY
    n_memberships: int | str = "auto"
    n_rules: int | str = "auto"
    max_iter: int | str = "auto"
    alpha: float | str = "auto"
    early_stopping: bool = True
    validation_fraction: float = 0.2
    random_state: Any = None

    _by_distance, _dtype = True, "float64"

    def _outputs(self, x: np.ndarray) -> np.ndarray:
        with precision.float64():
            return self._run(anfis.apply, x)

    def _start(self, key: Key, x: np.ndarray) -> anfis.ANFIS:
        checks.check_choice(self.partition, "partition", ("auto", "grid", "clusters"))
        inputs = x.shape[1]
        affordable = int(
            np.clip(len(x) // (_ROWS_FOR_A_COEFFICIENT * (inputs + 1)), 2, _MOST_RULES)
        )
        each = int(affordable ** (1 / inputs) + 1e-9)
        wants_grid = not is_auto(self.n_memberships) or (each > 1 and is_auto(self.n_rules))
        if self.partition == "grid" or (is_auto(self.partition) and wants_grid):
            return anfis.grid(x, self._count("n_memberships", int(np.clip(each, 2, 6)), least=2))
        return anfis.clusters(key, x, self._count("n_rules", affordable))

    def _ridges(self, net: anfis.ANFIS, data: Data) -> dict[str, float]:
        known = least_squares.moments(lambda rows: rows, *data)
        linear_ridge = float(least_squares.line_ridge(known))
        if is_auto(self.alpha):
            return {
                "ridge": anfis.best_ridge(net, data, linear_ridge),
                "linear_ridge": linear_ridge,
            }
        checks.check_number(self.alpha, "alpha")
        return {"ridge": float(self.alpha), "linear_ridge": linear_ridge}

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Tunes the memberships, on a sample if the table is large, and solves on all rows."""
        checks.check_number(self.validation_fraction, "validation_fraction", positive=True, below=1)
        (examples, encoder, target), key = self._prepare(X, y, sample_weight), self._key()
        data = tuple(copies.merged(*examples.encode(encoder, target)))
        x = data[0]
        net = self._start(draws.fold(key, 0), x)
        most = max(_TUNED_NUMBERS // net.consequents.size, 6 * net.consequents.size)
        rows = np.sort(draws.generator(key).permutation(len(x))[:most])
        affordable = int(np.clip(2**24 // (len(rows) * net.consequents.size), 60, 300))
        epochs = self._count("max_iter", affordable, least=0)
        sample = x, y, weights = tuple(part[rows] for part in data)
        (split,) = holdout.split(
            draws.fold(key, 1), x, 1, self.validation_fraction, targets=y, weights=weights
        )
        with precision.float64():
            ridges = self._ridges(net, sample)
            if self.early_stopping and split.holds_out:
                train, valid = (
                    (x, y, weights * np.isin(np.arange(len(x)), part)) for part in split
                )
                scores = anfis.fit(net, train, valid=valid, epochs=epochs, **ridges).score
                # Where the fit is nearly exact, a few hard rows favour an early epoch by chance.
                if not scores[-1] < min(np.nanmin(scores) * 3, _NEARLY_EXACT):
                    epochs = int(np.nanargmin(scores))
            net = anfis.fit(net, sample, valid=sample, epochs=epochs, **ridges).params
            # Tuned memberships may leave a rule with few rows, which then needs a larger ridge.
            ridges["ridge"] = max(ridges["ridge"], self._ridges(net, sample)["ridge"])
            net = anfis.fit(net, data, valid=data, epochs=0, **ridges).params
        self._adopt(
            examples.table,
            encoder,
            target_=target,
            network_=jax.device_get(net),
            n_iter_=epochs + 1,
        )
        return self

    @property
    def rules_(self) -> list[str]:
        """Each rule as text. "x is c ± a" is a membership that is a half at c - a and c + a."""
        net, target, texts = self.network_, self.target_, []
        assert isinstance(target, Numbers)
        names, center, factor = _terms(self.encoder_)
        used = np.flatnonzero(factor)
        for rule, consequent in zip(net.rules, net.consequents * target.spread, strict=True):
            middles = center[used] + net.bells.centers[used, rule[used]] / factor[used]
            widths = np.abs(net.bells.widths[used, rule[used]]) / factor[used]
            slopes = consequent[:-1] * factor[:, None]
            lines = zip(
                consequent[-1] + target.center - center @ slopes, slopes[used].T, strict=True
            )
            verdicts = (
                f"y{number if target.n_outputs > 1 else ''} = {_line(names[used], *line)}"
                for number, line in enumerate(lines, 1)
            )
            conditions = map(_condition, names[used], middles, widths)
            texts.append(f"if {' and '.join(conditions)} then {', '.join(verdicts)}")
        return texts


def _terms(encoder: encoding.TableEncoder) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each input, a term t in the user's words; and the input is (t - center) * factor."""
    names = np.array(
        [f"[{name}]" if " " in name else name for name in encoder.output_names], object
    )
    center, factor = np.zeros(len(names)), np.ones(len(names))
    for i, (own_center, own_factor, tamed) in enumerate(
        zip(*dataclasses.astuple(encoder.scaling), strict=True)
    ):
        if tamed:
            names[i] = f"2 asinh(({names[i]} - {own_center:.6g}) * {own_factor / 2:.6g})"
        else:
            center[i], factor[i] = own_center, own_factor
    return names, center, factor


def _condition(name: str, middle: float, width: float) -> str:
    return f"{name} is {round(middle, 3 - int(np.floor(np.log10(width)))):.15g} ± {width:.3g}"


def _line(names: np.ndarray, offset: float, slopes: np.ndarray) -> str:
    terms = (
        f" {'-' if s < 0 else '+'} {abs(s):.6g} {name}"
        for name, s in zip(names, slopes, strict=True)
    )
    return f"{offset:.6g}{''.join(terms)}"
