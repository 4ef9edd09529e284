"""ANFIS as a regressor whose rules can be read."""

import dataclasses
from typing import Any, Self

import jax
import numpy as np

from jaxnn.core import checks, draws, least_squares, scaling, splits
from jaxnn.core.compiling import BoundedJit
from jaxnn.core.records import Key
from jaxnn.estimators import tables
from jaxnn.estimators.base import Data, Regressor, is_auto, parameters
from jaxnn.estimators.targets import Numbers
from jaxnn.networks import anfis

_MOST_RULES = 16
_ROWS_FOR_A_COEFFICIENT = 4
_TUNED_NUMBERS = 2**19  # rows times coefficients, on which the memberships are tuned
_design = BoundedJit(anfis.design)


@parameters
class ANFISRegressor(Regressor):
    """Sugeno rules with hybrid learning. `rules_` says them in the table's names and units.

    Args:
        partition: "grid" makes a rule for each combination of memberships, and "clusters" one for
            each cluster of rows. "auto" is a grid for up to 4 inputs, if there are rows enough.
        n_memberships: for each input of a grid. "auto" is as many as give up to 16 rules.
        n_rules: from clusters. "auto" is up to 16, with at least 4 rows for each coefficient.
        max_iter: the most epochs.
        alpha: the ridge that draws the rules towards one linear model. "auto" picks it by
            generalised cross-validation.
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
    max_iter: int = 300
    alpha: float | str = "auto"
    early_stopping: bool = True
    validation_fraction: float = 0.2
    random_state: Any = None

    def _outputs(self, x: np.ndarray) -> np.ndarray:
        with jax.enable_x64(True):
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

    def _ridge(self, net: anfis.ANFIS, data: Data) -> float:
        if not is_auto(self.alpha):
            checks.check_number(self.alpha, "alpha")
            return float(self.alpha)
        x, y, weights = data
        slope, offset = least_squares.solve(least_squares.moments(lambda rows: rows, *data), 0.0)
        known = least_squares.moments(
            lambda rows: rows, np.asarray(_design(net, x)), y - x @ slope.T - offset, weights
        )
        return float(least_squares.cross_validate(known)[0])

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Tunes the memberships, on a sample if the table is large, and solves on all rows."""
        checks.check_number(self.validation_fraction, "validation_fraction", positive=True, below=1)
        examples, key, epochs = (
            self._examples(X, y, sample_weight),
            self._key(),
            self._count("max_iter", least=0),
        )
        encoder = tables.fit(examples.table, scaling.by_range, dtype="float64")
        target = self._fit_target(examples)
        x, y, *given = examples.encode(encoder, target)
        data = x, y, given[0] if given else np.ones(len(x))
        net = self._start(draws.fold(key, 0), x)
        most = max(_TUNED_NUMBERS // net.consequents.size, 8 * net.consequents.size)
        rows = np.sort(draws.generator(key).permutation(len(x))[:most])
        sample = x, y, weights = tuple(part[rows] for part in data)
        (split,) = splits.split(
            draws.fold(key, 1), x, 1, self.validation_fraction, targets=y, weights=weights
        )
        with jax.enable_x64(True):
            ridge = self._ridge(net, sample)
            if self.early_stopping and split.holds_out:
                train, valid = (
                    (x, y, weights * np.isin(np.arange(len(x)), part)) for part in split
                )
                epochs = int(
                    np.nanargmin(
                        anfis.fit(net, train, valid=valid, epochs=epochs, ridge=ridge).score
                    )
                )
            net = anfis.fit(net, sample, valid=sample, epochs=epochs, ridge=ridge).params
            if len(rows) < len(data[0]):
                net = anfis.fit(net, data, epochs=0, ridge=ridge).params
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
        encoder, net = self.encoder_, self.network_
        spare = encoder.n_outputs - encoder.n_numbers
        center, factor, tamed = (
            np.r_[values, np.full(spare, plain)]
            for values, plain in zip(dataclasses.astuple(encoder.scaling), (0, 1, 0), strict=True)
        )
        # A column with wild values is not linear in its unit, so it appears as it is encoded.
        names = [
            f"2 asinh(({name} - {c:.6g}) * {f / 2:.6g})"
            if is_tamed
            else f"[{name}]"
            if " " in name
            else name
            for name, c, f, is_tamed in zip(
                encoder.output_names, center, factor, tamed, strict=True
            )
        ]
        center, factor = np.where(tamed, 0, center), np.where(tamed, 1, factor)
        used, target, texts = np.flatnonzero(factor), self.target_, []
        assert isinstance(target, Numbers)
        for rule, consequent in zip(net.rules, net.consequents * target.spread, strict=True):
            conditions = (
                f"{names[i]} is "
                f"{_digits(center[i] + net.bells.centers[i, rule[i]] / factor[i], width)} ± "
                f"{width:.3g}"
                for i in used
                for width in [abs(net.bells.widths[i, rule[i]]) / factor[i]]
            )
            slopes = consequent[:-1] * factor[:, None]
            offsets, verdicts = consequent[-1] + target.center - center @ slopes, []
            for output, offset in enumerate(offsets):
                terms = "".join(
                    f" {'-+'[int(s >= 0)]} {abs(s):.6g} {names[i]}"
                    for i, s in zip(used, slopes[used, output], strict=True)
                )
                verdicts.append(f"y{output + 1 if len(offsets) > 1 else ''} = {offset:.6g}{terms}")
            texts.append(f"if {' and '.join(conditions)} then {', '.join(verdicts)}")
        return texts


def _digits(value: float, width: float) -> str:
    """`value`, to a thousandth of `width`."""
    return f"{round(value, 3 - int(np.floor(np.log10(width)))):.15g}"
