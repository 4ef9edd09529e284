"""What the estimators share: reading tables and targets, seeds, and scikit-learn's protocol."""

import abc
import dataclasses
import functools
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar, dataclass_transform

import jax
import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.validation import check_is_fitted, validate_data

from jaxnn.core import blocks, checks, draws, packing
from jaxnn.core.records import Key
from jaxnn.estimators import cells, targets
from jaxnn.estimators.tables import TableEncoder
from jaxnn.estimators.targets import Target
from jaxnn.training import placement

Data = tuple[np.ndarray, ...]  # encoded (x, y) or (x, y, weights)

T = TypeVar("T")

_PREDICTED_ROWS = 2**14  # bounds the memory that the outputs of many members take


@dataclass_transform(eq_default=False, field_specifiers=(dataclasses.field,))
def parameters(cls: type[T]) -> type[T]:
    """Writes the `__init__` that scikit-learn asks for, from the class's annotated defaults."""
    return dataclasses.dataclass(eq=False, repr=False)(cls)


@dataclasses.dataclass(frozen=True)
class Examples:
    """A user's rows, with their target and weights checked."""

    table: Any
    y: np.ndarray
    weights: np.ndarray | None

    def encode(self, encoder: TableEncoder, target: Target, width: int | None = None) -> Data:
        weights = () if self.weights is None else (self.weights / self.weights.mean(),)
        rest = (target.encode(self.y), *weights)
        rest = tuple(a.astype(encoder.dtype) if a.dtype.kind == "f" else a for a in rest)
        return (encoder.transform(self.table, width), *rest)


def read_weights(sample_weight: Any, rows: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight, float)
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight must have shape {(rows,)}, but has {weights.shape}.")
    checks.check_sample_weights(weights, "sample_weight")
    return weights


def read_table(table: Any) -> Any:
    """A frame as it is, and anything else as a matrix."""
    return cells.as_matrix(table) if cells.column_names(table) is None else table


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

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    @property
    def n_weights_(self) -> int:
        """Every nonzero learnt number that is needed to predict."""
        return packing.count_weights(self.network_)

    @property
    def used_features_(self) -> np.ndarray:
        """The names, or else the numbers, of the columns it needs. A frame may lack the others."""
        used = np.flatnonzero([column.is_used for column in self.encoder_.columns])
        return self.feature_names_in_[used] if hasattr(self, "feature_names_in_") else used

    def _adopt(self, table: Any, encoder: TableEncoder, **fitted: Any) -> None:
        """`_replace`, with the attributes that describe the table."""
        if encoder.names and all(isinstance(name, str) for name in table.columns):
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
    def _fit_target(self, examples: Examples, classes: Any = None) -> Target: ...

    @abc.abstractmethod
    def _outputs(self, x: np.ndarray) -> np.ndarray:
        """For encoded rows, a table of class probabilities or scores, or of scaled targets."""

    def _examples(self, table: Any, y: Any, sample_weight: Any = None) -> Examples:
        table, y = read_table(table), self._read_target(y)
        if len(table) != len(y):
            raise ValueError(
                f"X has {len(table)} rows but y has {len(y)}: inconsistent numbers of samples."
            )
        return Examples(table, y, read_weights(sample_weight, len(y)))

    def _predicted(self, table: Any) -> np.ndarray:
        return blocks.over_rows(self._outputs, self._encoded(table), _PREDICTED_ROWS)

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

    def _fit_target(self, examples: Examples, classes: Any = None) -> Target:
        return targets.fit_labels(examples.y, classes)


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

    def _fit_target(self, examples: Examples, classes: Any = None) -> Target:
        target = targets.fit_labels(examples.y, classes)
        named = self.class_weight if isinstance(self.class_weight, dict) else {}
        unknown = set(named) - set(target.labels.tolist())
        # A fold may lack a class, but then it has a weight for each of the others.
        if unknown and set(target.labels.tolist()) - set(named):
            raise ValueError(f"class_weight names {unknown}, but the classes are {target.labels}.")
        return target

    def _examples(self, table: Any, y: Any, sample_weight: Any = None) -> Examples:
        examples = super()._examples(table, y, sample_weight)
        if self.class_weight is None:
            return examples
        if isinstance(self.class_weight, dict) and examples.y.ndim == 1:
            weights = np.array([self.class_weight.get(y, 1) for y in examples.y.tolist()], float)
        else:
            weights = compute_sample_weight(self.class_weight, examples.y)
        weights *= 1 if examples.weights is None else examples.weights
        checks.check_sample_weights(weights, "class_weight")
        return dataclasses.replace(examples, weights=weights)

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

    def _fit_target(self, examples: Examples, classes: Any = None) -> Target:
        return targets.fit_numbers(examples.y, examples.weights)
