"""What the estimators share: reading tables and targets, seeds, and scikit-learn's protocol."""

import abc
import dataclasses
import functools
from collections.abc import Callable
from typing import Any, ClassVar, dataclass_transform

import jax
import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from jaxnn._runtime import blocks, draws
from jaxnn._runtime.records import Key
from jaxnn.core import checks, packing
from jaxnn.population import placement
from jaxnn.tabular import cells, encoding, examples, scales, targets
from jaxnn.tabular.encoding import TableEncoder
from jaxnn.tabular.examples import Examples
from jaxnn.tabular.targets import Target

_PREDICTED_ROWS = 2**14  # bounds the memory that the outputs of many members take


@dataclass_transform(eq_default=False, field_specifiers=(dataclasses.field,))
def parameters[T](cls: type[T]) -> type[T]:
    """Writes the `__init__` that scikit-learn asks for, from the class's annotated defaults."""
    return dataclasses.dataclass(eq=False, repr=False)(cls)


def key_from(random_state: Any) -> Key:
    """The same in every process, even for None."""
    seed = check_random_state(random_state).randint(2**32, dtype=np.uint32)
    return draws.from_seed(int(placement.agree(seed)))


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


class Estimator(BaseEstimator):
    """Seeds and fitted attributes.

    A subclass calls `_replace` once training has succeeded, so that a failed or interrupted `fit`
    leaves the estimator as it was.
    """

    random_state: Any

    def _key(self) -> Key:
        return key_from(self.random_state)

    def _count(self, name: str, automatic: int | None = None, least: int = 1) -> int:
        """The checked value of an integer parameter, which may be "auto" if there is a default."""
        value = getattr(self, name)
        if automatic is not None and is_auto(value):
            return automatic
        checks.check_count(value, name, least)
        return int(value)

    def _set(self, **fitted: Any) -> None:
        for name, value in fitted.items():
            setattr(self, name, value)

    def _replace(self, **fitted: Any) -> None:
        """Replaces all that an earlier fit left."""
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        self._set(**fitted)


class TableEstimator(Estimator):
    """An estimator of a table of mixed types.

    Attributes:
        encoder_: its `transform` turns a table into the network's inputs.
        network_: the trained pytree.
    """

    encoder_: TableEncoder
    network_: Any
    _by_distance: ClassVar[bool] = False  # so that each column should span 1
    _reads_calendars: ClassVar[bool] = False  # in a distance, they would drown the other columns
    _dtype: ClassVar[str] = "float32"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    @property
    def n_weights_(self) -> int:
        """Every nonzero learnt number that is needed to predict."""
        return packing.count_weights(self.network_) + self._n_metric_weights

    @property
    def _n_metric_weights(self) -> int:
        metric = self.encoder_.metric
        return 0 if metric is None else packing.count_weights(dataclasses.astuple(metric))

    @property
    def used_features_(self) -> np.ndarray:
        """The names, or else the numbers, of the columns it needs. A frame may lack the others."""
        used = np.flatnonzero([column.is_used for column in self.encoder_.columns])
        return self.feature_names_in_[used] if hasattr(self, "feature_names_in_") else used

    def _fit_encoder(self, given: Examples, is_whole: bool = True) -> TableEncoder:
        """For the whole table, or else for a first batch, which need not show all that is usual."""
        encoder = encoding.fit(
            given.table,
            scales.by_range if self._by_distance else scales.by_quartiles,
            y=given.y,
            nominal=getattr(self, "categorical_features", None),
            sets_fences=is_whole and given.y is not None,
            reads_calendars=self._reads_calendars,
            dtype=self._dtype,
        )
        return encoder if is_whole else encoder.keeping_constants()

    def _adopt(self, table: Any, encoder: TableEncoder, **fitted: Any) -> None:
        """`_replace`, with the attributes that describe the table."""
        if cells.has_text_names(table):
            fitted["feature_names_in_"] = np.array(encoder.names, object)
        self._replace(encoder_=encoder, n_features_in_=len(encoder.columns), **fitted)

    def _checked(self, table: Any) -> Any:
        """`table`, if it is like the one seen at fit. The encoder matches columns by name."""
        if not hasattr(self, "encoder_"):
            check_is_fitted(self)
        has_names = cells.column_names(table) is not None
        if has_names and self.encoder_.names is not None:
            return table
        is_plain = isinstance(table, np.ndarray) and table.shape[1:] == (
            len(self.encoder_.columns),
        )
        if not is_plain or self.encoder_.names is not None:
            table = table if has_names else cells.as_matrix(table)
            validate_data(self, table, reset=False, skip_check_array=True)
        return table

    def _encoded(self, table: Any) -> np.ndarray:
        table = self._checked(table)
        return self.encoder_.transform(table)

    def _run(self, apply: Callable[[Any, Any], Any], x: np.ndarray, size: int = 512) -> Any:
        """`apply(network_, x)`, without compiling for each new number of rows."""
        net = self.network_ if len(x) <= size else jax.device_put(self.network_)
        return blocks.at_fixed_sizes(functools.partial(apply, net), x, size)


class Predictor(TableEstimator, abc.ABC):
    """An estimator of a target.

    Attributes:
        target_: its `decode` turns the network's outputs into predictions.
    """

    target_: Target

    @abc.abstractmethod
    def _read_target(self, y: Any) -> np.ndarray: ...

    @abc.abstractmethod
    def _fit_target(self, given: Examples, classes: Any = None) -> Target: ...

    @abc.abstractmethod
    def _outputs(self, x: np.ndarray) -> np.ndarray:
        """For encoded rows, a table of class probabilities or scores, or of scaled targets."""

    def _examples(
        self, table: Any, y: Any, sample_weight: Any = None, groups: Any = None
    ) -> Examples:
        return examples.of_table(cells.as_table(table), y, sample_weight, groups, self._read_target)

    def _screened(self, given: Examples, encoder: TableEncoder) -> Examples:
        return given

    def _prepare(
        self, table: Any, y: Any, sample_weight: Any = None, groups: Any = None
    ) -> tuple[Examples, TableEncoder, Target]:
        """The rows to learn from, and how to encode them."""
        given = self._examples(table, y, sample_weight, groups)
        encoder = self._fit_encoder(given)
        given = self._screened(given, encoder)
        return given, encoder, self._fit_target(given)

    def _outputs_in_blocks(self, x: np.ndarray) -> np.ndarray:
        return blocks.over_rows(self._outputs, x, _PREDICTED_ROWS)

    def _predicted(self, table: Any) -> np.ndarray:
        return self._outputs_in_blocks(self._encoded(table))

    def predict(self, X: Any) -> np.ndarray:
        """The label, or the number in the target's unit, for each row."""
        outputs = self._predicted(X)
        return self.target_.decode(outputs)


class Classifier(ClassifierMixin, Predictor):
    """One label for each row."""

    _learns_several_labels: ClassVar[bool] = False

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = self._learns_several_labels
        return tags

    @property
    def classes_(self) -> np.ndarray:
        return self.target_.labels  # type: ignore[union-attr]

    def _read_target(self, y: Any) -> np.ndarray:
        return targets.read_labels(y, type(self).__name__, self._learns_several_labels)

    def _fit_target(self, given: Examples, classes: Any = None) -> Target:
        return targets.fit_labels(given.y, classes)


class HardClassifier(Classifier):
    """A classifier in which one unit wins, so that `_outputs` gives class numbers."""

    def predict(self, X: Any) -> np.ndarray:
        """The label for each row."""
        numbers = self._predicted(X)
        return self.classes_[numbers]


class SoftClassifier(Classifier):
    """A classifier that gives probabilities, and takes class weights and multi-label targets."""

    class_weight: Any
    _learns_several_labels = True

    def _fit_target(self, given: Examples, classes: Any = None) -> Target:
        target = targets.fit_labels(given.y, classes)
        named = self.class_weight if isinstance(self.class_weight, dict) else {}
        unknown = set(named) - set(target.labels.tolist())
        # A fold may lack a class, but then it has a weight for each of the others.
        if unknown and set(target.labels.tolist()) - set(named):
            raise ValueError(f"class_weight names {unknown}, but the classes are {target.labels}.")
        return target

    def _examples(
        self, table: Any, y: Any, sample_weight: Any = None, groups: Any = None
    ) -> Examples:
        given = super()._examples(table, y, sample_weight, groups)
        return given if self.class_weight is None else given.weighted_by_class(self.class_weight)

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each of `classes_`, for each row."""
        return self._predicted(X)


class Regressor(RegressorMixin, Predictor):
    """One or several numeric targets."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _read_target(self, y: Any) -> np.ndarray:
        return targets.read_numbers(y, type(self).__name__)

    def _screened(self, given: Examples, encoder: TableEncoder) -> Examples:
        return given.without_wild_targets(encoder)

    def _fit_target(self, given: Examples, classes: Any = None) -> Target:
        return targets.fit_numbers(given.y, given.weights)
