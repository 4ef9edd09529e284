"""The neocognitron as a classifier of images."""

import dataclasses
import functools
from typing import TYPE_CHECKING, Any, Self

import jax
import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from jaxnn._runtime import blocks
from jaxnn.core import checks, packing
from jaxnn.estimators.base import Estimator, parameters
from jaxnn.networks import neocognitron
from jaxnn.tabular import targets
from jaxnn.training import seeding


def _images(given: Any) -> np.ndarray:
    images = check_array(given, allow_nd=True, input_name="X")
    if images.ndim != 3 or min(images.shape[1:]) < 2:
        raise ValueError(
            f"X must hold grey images as (n, height, width), but has shape {images.shape}. "
            "Reshape flat rows, and average colour channels."
        )
    return images


@parameters
class NeocognitronClassifier(ClassifierMixin, Estimator):
    """Recognises strokes, such as handwritten characters, wherever they lie in the image.

    Images may have any size and range of values, with light ink on dark or the reverse.

    Args:
        thresholds, margin: as in `seeding.fit`.
        max_iter: the most showings of the images to the top layer.
        random_state: fixes the result.

    Attributes:
        network_: a `neocognitron.Neocognitron`.
        n_planes_: of each S-layer, the top one last.
    """

    if TYPE_CHECKING:  # at run time these would become parameters
        network_: neocognitron.Neocognitron = dataclasses.field(init=False)
        classes_: np.ndarray = dataclasses.field(init=False)
        image_shape_: tuple[int, ...] = dataclasses.field(init=False)

    _: dataclasses.KW_ONLY
    thresholds: Any = seeding.THRESHOLDS
    margin: float = seeding.MARGIN
    max_iter: int = seeding.EPOCHS
    random_state: Any = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags

    @property
    def n_planes_(self) -> tuple[int, ...]:
        return *(len(stage.planes) for stage in self.network_.stages), len(self.network_.top)

    @property
    def n_weights_(self) -> int:
        return packing.count_weights(self.network_)

    def fit(self, X: Any, y: Any) -> Self:
        """Trains on images shaped (n, height, width)."""
        images, y = _images(X), targets.read_labels(y, type(self).__name__, several=False)
        if len(images) != len(y):
            raise ValueError(f"X has {len(images)} images but y has {len(y)} labels.")
        checks.check_number(self.margin, "margin", below=1)
        if np.shape(self.thresholds)[1:] != (2,):
            raise ValueError(f"thresholds must be a pair for each stage, but is {self.thresholds}.")
        for threshold in np.ravel(self.thresholds):
            checks.check_number(threshold, "Each of thresholds", positive=True, below=1)
        target, epochs = targets.fit_labels(y), self._count("max_iter")
        settings = {"thresholds": self.thresholds, "margin": float(self.margin), "epochs": epochs}
        net = seeding.fit(self._key(), (images, target.encode(y)), **settings)
        self._replace(network_=net, classes_=target.labels, image_shape_=images.shape[1:])
        return self

    def _scores(self, given: Any) -> np.ndarray:
        check_is_fitted(self)
        images = _images(given)
        if images.shape[1:] != self.image_shape_:
            raise ValueError(
                f"The images are {images.shape[1:]}, but were {self.image_shape_} at fit."
            )
        score = functools.partial(neocognitron.apply, jax.device_put(self.network_))
        return blocks.at_fixed_sizes(score, images, 128)

    def decision_function(self, X: Any) -> np.ndarray:
        """The response of each class's strongest cell; for two classes, the second's lead."""
        scores = self._scores(X)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict(self, X: Any) -> np.ndarray:
        """The label of each image."""
        numbers = self._scores(X).argmax(axis=1)
        return self.classes_[numbers]
