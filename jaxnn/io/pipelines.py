"""One estimator in place of a scikit-learn `Pipeline` of scalers and that estimator."""

import copy
import dataclasses
from typing import Any

import numpy as np

from jaxnn.core.scaling import Scaling


def last_step(model: Any) -> Any:
    """The estimator at the end of a pipeline; anything else as it is."""
    return last_step(model.steps[-1][1]) if hasattr(model, "steps") else model


def _stretch(scaler: Any) -> Any:
    """The factor by which it multiplies each column; None if it does more than scale and shift."""
    from sklearn import preprocessing

    dividing = preprocessing.StandardScaler, preprocessing.RobustScaler, preprocessing.MaxAbsScaler
    if getattr(scaler, "clip", False):
        return None
    if type(scaler) is preprocessing.MinMaxScaler:
        return scaler.scale_
    if type(scaler) in dividing:
        return np.ones(scaler.n_features_in_) / (1 if scaler.scale_ is None else scaler.scale_)
    return None


def _before(scaler: Any, stretch: np.ndarray, encoder: Any) -> Any:
    """An encoder that makes of the scaler's inputs what this one makes of its outputs."""
    numbers, scaling = encoder.sources[: encoder.n_numbers], encoder.scaling
    marks = np.zeros((3, len(encoder.columns)))
    marks[0, numbers] = scaling.center
    marks[1:] = np.transpose([column.fences or (0, 0) for column in encoder.columns])
    center, low, high = scaler.inverse_transform(marks).tolist()
    columns = tuple(
        dataclasses.replace(column, fences=column.fences and fences)
        for column, fences in zip(encoder.columns, zip(low, high, strict=True), strict=True)
    )
    factor = (stretch[numbers] * scaling.factor).tolist()
    scaling = Scaling(tuple(center[i] for i in numbers), tuple(factor), scaling.tamed)
    names = tuple(scaler.feature_names_in_) if hasattr(scaler, "feature_names_in_") else None
    return dataclasses.replace(encoder, names=names, columns=columns, scaling=scaling)


def folded(model: Any) -> Any:
    """A copy of a pipeline's estimator that does the scalers' work too; anything else as it is.

    Raises:
        ValueError: for a step that does more than scale and shift. It says what to pass instead.
    """
    if not hasattr(model, "steps"):
        return model
    *scalers, last = (step for _, step in model.steps if step not in (None, "passthrough"))
    estimator = copy.copy(folded(last))
    for scaler in reversed(scalers):
        if not hasattr(estimator, "network_"):
            break  # it is not fitted, which the caller reports
        stretch, encoder = _stretch(scaler), getattr(estimator, "encoder_", None)
        if stretch is None or encoder is None or any(c.categories for c in encoder.columns):
            raise ValueError(
                f"The pipeline's {scaler!r} cannot be folded into its {type(last).__name__}. Pass "
                "pipeline[-1], and give that the rows of pipeline[:-1].transform(X). Or fit the "
                "estimator alone: it scales numbers, fills gaps and encodes names by itself."
            )
        estimator.encoder_ = _before(scaler, stretch, encoder)
        vars(estimator).pop("feature_names_in_", None)
        if estimator.encoder_.names:
            estimator.feature_names_in_ = np.array(estimator.encoder_.names, object)
    return estimator
