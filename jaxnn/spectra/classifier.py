"""Which structural fragments does the compound behind a spectrum contain?"""

import dataclasses
import warnings
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy import special
from sklearn.base import ClassifierMixin
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from jaxnn._runtime import draws
from jaxnn.core import checks, packing
from jaxnn.estimators.base import Estimator, is_auto, parameters
from jaxnn.networks.convolution import ConvNet
from jaxnn.spectra import grids, learning, novelty, preprocessing
from jaxnn.spectra.labels import Labels
from jaxnn.spectra.spectrum import Spectrum
from jaxnn.tabular import cells, holdout, recipe

_REGIONS = 100


def _as_spectra(given: Any) -> list[Spectrum] | None:
    if isinstance(given, Spectrum):
        return [given]
    is_list = isinstance(given, list | tuple) or np.ndim(given) == 1
    return list(given) if is_list and isinstance(next(iter(given), None), Spectrum) else None


def _as_table(given: Any) -> np.ndarray:
    return check_array(
        given,
        dtype=[np.float32, np.float64],
        ensure_all_finite="allow-nan",
        ensure_min_features=2,
        input_name="X",
    )


def _check_measured(table: np.ndarray, spectra: list[Spectrum] | None) -> None:
    if (is_empty := np.isnan(table).all(axis=1)).any():
        name = spectra[is_empty.argmax()].label if spectra else f"in row {is_empty.argmax()}"
        raise ValueError(f"The spectrum {name} has no point on the grid. Check its x unit.")


def _read_labels(given: Any, rows: int) -> tuple[np.ndarray, tuple[str, ...] | None, np.ndarray]:
    """The table, the fragments' names if it has any, and which rows have labels."""
    names = given.fragments if isinstance(given, Labels) else cells.column_names(given)
    y = np.asarray(given.y if isinstance(given, Labels) else given, np.float32)
    if y.ndim != 2 or len(y) != rows:
        raise ValueError(
            f"Y must have shape ({rows}, fragments), one row for each spectrum, but has {y.shape}."
        )
    is_labelled = np.isnan(y).sum(axis=1) < y.shape[1]
    if not is_labelled.any() or not np.isin(y[is_labelled], (0, 1)).all():
        raise ValueError("Y must hold 0 and 1; only a whole row may be NaN, to be left out.")
    return y, names, is_labelled


@parameters
class FragmentClassifier(ClassifierMixin, Estimator):
    """Gives a probability for each fragment, from infrared curves or from mass spectra.

    `X` is a list of `Spectrum`, or a table with one spectrum in each row and NaN where unmeasured.

    Args:
        fragments: their names; by default those that `Y` has.
        grid: the positions of a table's columns, or where to put spectra; by default the range that
            most of them share.
        kind: "curves" or "peaks". "auto" goes by the spectra.
        hidden_layer_sizes, filters: the layers, and those before them that share weights along the
            axis. "auto" suits the kind and the number of spectra.
        search_time: if given, the seconds for which the genetic search looks for those instead.
        n_members: how many networks are averaged. Each holds out another tenth of the compounds.
        max_iter: the epochs. "auto" is 30, but at least 400 steps.
        random_state: fixes the result on the same devices, unless there is a search.
        verbose: whether to show a progress bar.

    Attributes:
        fragments_, thresholds_: each fragment's name, and the probability above which it counts.
        not_learnt_: the fragments that no training spectrum has, or that all have.
        report_: as `report` gives, on the rows that the members held out.
        grid_, preprocessing_, architecture_: what was used.
    """

    if TYPE_CHECKING:  # at run time these would become parameters
        network_: tuple[ConvNet, ...] = dataclasses.field(init=False)
        preprocessing_: preprocessing.Preprocessing = dataclasses.field(init=False)
        familiar_: novelty.Familiar = dataclasses.field(init=False)
        fragments_: tuple[str, ...] = dataclasses.field(init=False)
        thresholds_: np.ndarray = dataclasses.field(init=False)
        constants_: np.ndarray = dataclasses.field(init=False)
        grid_: np.ndarray | None = dataclasses.field(init=False)
        x_unit_: str = dataclasses.field(init=False)
        n_features_in_: int = dataclasses.field(init=False)

    fragments: Any = None
    _: dataclasses.KW_ONLY
    grid: Any = None
    kind: str = "auto"
    hidden_layer_sizes: Any = "auto"
    filters: Any = "auto"
    search_time: float | None = None
    n_members: int = 4
    max_iter: int | str = "auto"
    random_state: Any = None
    verbose: bool = False

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.classifier_tags.multi_label = True
        tags.target_tags.single_output, tags.target_tags.multi_output = False, True
        return tags

    @property
    def classes_(self) -> np.ndarray:
        return np.arange(len(self.fragments_))

    @property
    def n_weights_(self) -> int:
        return packing.count_weights(self.network_)

    def _first_table(self, given: Any) -> tuple[np.ndarray, np.ndarray | None, str, bool]:
        """The table, its grid, the grid's unit, and whether it holds peaks."""
        checks.check_choice(self.kind, "kind", ("auto", "curves", "peaks"))
        grid, unit = None if self.grid is None else grids.checked(self.grid), ""
        if spectra := _as_spectra(given):
            spectra = list(map(grids.standard, spectra))
            (table, grid), unit = grids.on_grid(spectra, grid), grids.axis_unit(spectra)
            is_peaks = all(one.is_peaks for one in spectra)
        else:
            is_peaks = preprocessing.looks_like_peaks(table := _as_table(given))
            if grid is not None and len(grid) != table.shape[1]:
                raise ValueError(
                    f"grid has {len(grid)} points, but X has {table.shape[1]} columns."
                )
        _check_measured(table, spectra)
        return table, grid, unit, is_peaks if is_auto(self.kind) else self.kind == "peaks"

    def _architecture(self, is_peaks: bool, rows: int) -> learning.Architecture:
        chosen = learning.default(is_peaks, rows)
        for field, name in (("hidden", "hidden_layer_sizes"), ("filters", "filters")):
            if not is_auto(sizes := getattr(self, name)):
                for size in np.ravel(sizes).tolist():
                    checks.check_count(size, f"Each of {name}")
                changed: Any = {field: tuple(np.ravel(sizes).tolist())}
                chosen = dataclasses.replace(chosen, **changed)
        return chosen

    def fit(self, X: Any, Y: Any, groups: Any = None) -> Self:
        """Trains the members, and tunes the thresholds on the rows that they held out.

        Args:
            Y: 0 or 1 for each spectrum and fragment: an array, a frame or `Labels`. A row of NaN is
                left out.
            groups: a key for each spectrum's compound, so that it stays on one side of each split.
                `Labels` bring their own.
        """
        table, grid, unit, is_peaks = self._first_table(X)
        y, names, is_labelled = _read_labels(Y, len(table))
        names = tuple(
            map(str, (names or range(y.shape[1])) if self.fragments is None else self.fragments)
        )
        if len(names) != y.shape[1] or len(set(names)) < len(names):
            raise ValueError(
                f"Y has {y.shape[1]} columns, which need as many distinct names: {names}."
            )
        groups = Y.compounds if groups is None and isinstance(Y, Labels) else groups
        if groups is not None and np.shape(groups) != (len(y),):
            raise ValueError(f"groups must have one key for each of the {len(y)} spectra.")
        table, y, key = table[is_labelled], y[is_labelled], self._key()
        groups = None if groups is None else np.asarray(groups).astype(str)[is_labelled]

        prepare = preprocessing.fit(table, is_peaks)
        x, chosen = prepare(table), self._architecture(is_peaks, len(y))
        if self.search_time is not None:
            checks.check_number(self.search_time, "search_time", positive=True)
            chosen = learning.search(
                draws.fold(key, 0), x, y, groups, chosen, self.search_time, self.verbose
            )
        held = holdout.split(draws.fold(key, 1), x, self._count("n_members"), 0.1, groups=groups)
        epochs = self._count("max_iter", max(30, 400 * recipe.batch_size(len(y)) // len(y)))
        nets, held = learning.train(draws.fold(key, 2), x, y, held, chosen, epochs, self.verbose)
        chances = np.vstack(
            [
                learning.probabilities([net], x[rows])
                for net, (_, rows) in zip(nets, held, strict=True)
            ]
        )
        truth = np.vstack([y[rows] for _, rows in held])
        constants = np.where(np.ptp(y, axis=0) == 0, y[0], np.nan)
        thresholds = (
            learning.thresholds(chances, truth) if held[0].holds_out else np.full(len(names), 0.5)
        )
        not_learnt = [
            name for name, value in zip(names, constants, strict=True) if not np.isnan(value)
        ]
        if not_learnt:
            warnings.warn(
                f"Not learnt, since no spectrum has them or all do: {not_learnt}.", stacklevel=2
            )
        self._replace(
            network_=nets,
            preprocessing_=prepare,
            familiar_=novelty.fit(draws.fold(key, 3), table, is_peaks, held[0]),
            architecture_=dataclasses.asdict(chosen),
            fragments_=names,
            thresholds_=thresholds,
            constants_=constants,
            not_learnt_=not_learnt,
            report_=_report(names, truth, chances > thresholds) if held[0].holds_out else None,
            grid_=grid,
            x_unit_=unit,
            n_features_in_=table.shape[1],
        )
        return self

    def on_grid(self, X: Any) -> np.ndarray:
        """The spectra as a table on the model's grid."""
        check_is_fitted(self)
        if spectra := _as_spectra(X):
            if self.grid_ is None:
                raise ValueError(
                    "This model was fitted on a table without `grid`, so it cannot place a "
                    "Spectrum."
                )
            grids.axis_unit(list(map(grids.standard, spectra)), self.x_unit_)
            table = grids.on_grid(spectra, self.grid_)[0]
        elif (table := _as_table(X)).shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {table.shape[1]} points in a row, but had {self.n_features_in_} at fit."
            )
        _check_measured(table, spectra)
        return table

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each of `fragments_`, for each spectrum."""
        table = self.on_grid(X)
        chances = learning.probabilities(self.network_, self.preprocessing_(table))
        return np.where(np.isnan(self.constants_), chances, self.constants_)

    def predict(self, X: Any) -> np.ndarray:
        """1 where a fragment's probability is above its threshold, and else 0."""
        return (self.predict_proba(X) > self.thresholds_).astype(int)

    def is_unfamiliar(self, X: Any) -> np.ndarray:
        """Flags spectra that are unlike the training set, as about 1 in 100 new compounds is."""
        table = self.on_grid(X)
        return self.familiar_(table) > 1

    def identify(self, X: Any) -> list[dict[str, float]]:
        """Each spectrum's fragments, with their probabilities. It warns of the unfamiliar."""
        if len(odd := np.flatnonzero(self.is_unfamiliar(table := self.on_grid(X)))):
            warnings.warn(
                f"Spectra {odd.tolist()} are unlike the training set: do not trust their results.",
                stacklevel=2,
            )
        return [
            {
                self.fragments_[i]: float(row[i])
                for i in np.argsort(-row)
                if row[i] > self.thresholds_[i]
            }
            for row in self.predict_proba(table)
        ]

    def report(self, X: Any, Y: Any) -> dict[str, list[Any]]:
        """Columns of each fragment's precision, recall, F1 and support, on labelled spectra."""
        predicted = self.predict(X)
        y, names, is_labelled = _read_labels(Y, len(predicted))
        if names and set(names) == set(self.fragments_):
            y = y[:, [names.index(name) for name in self.fragments_]]
        elif y.shape != predicted.shape or (names and self.fragments is None):
            raise ValueError(f"Y must have the model's fragments, {self.fragments_}.")
        return _report(self.fragments_, y[is_labelled], predicted[is_labelled])

    def score(self, X: Any, y: Any) -> float:
        """The mean F1 of the fragments that occur in `y`."""
        report = self.report(X, y)
        return float(np.mean(report["f1"], where=np.array(report["support"]) > 0))

    def explain(self, spectrum: Any) -> np.ndarray:
        """How much each fragment's log-odds fall when a region of one spectrum is wiped out.

        The result is shaped (fragments, points). A region is one peak, or a fiftieth of a curve,
        which is replaced by a straight line.
        """
        (row,) = self.on_grid(spectrum if _as_spectra(spectrum) else np.reshape(spectrum, (1, -1)))
        places = np.arange(len(row))
        if self.preprocessing_.is_peaks:
            regions = places == np.flatnonzero(row > 0)[:, None]
            wiped = np.where(regions, 0, row)
        else:
            regions = (
                abs(places - np.linspace(0, len(row) - 1, _REGIONS)[:, None]) <= len(row) / _REGIONS
            )
            wiped = np.array([np.interp(places, places[~r], row[~r]) for r in regions])
        chances = self.predict_proba(np.vstack([row, np.where(np.isnan(row), np.nan, wiped)]))
        odds = special.logit(chances.clip(1e-15, 1 - 1e-15))
        return (odds[0] - odds[1:]).T @ regions / np.maximum(regions.sum(axis=0), 1)


def _report(
    names: tuple[str, ...], truth: np.ndarray, predicted: np.ndarray
) -> dict[str, list[Any]]:
    hits, said, support = (
        np.sum(part, axis=0, dtype=int) for part in (truth * predicted, predicted, truth)
    )
    ratios = {
        "precision": (hits, said),
        "recall": (hits, support),
        "f1": (2 * hits, said + support),
    }
    columns = {
        name: (top / np.maximum(bottom, 1)).tolist() for name, (top, bottom) in ratios.items()
    }
    return {"fragment": list(names), **columns, "support": support.tolist()}
