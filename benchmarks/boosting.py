"""Boosted trees with their default settings, given a frame as it is."""

from typing import Any

import numpy as np

from benchmarks import harness


def _names(x: Any) -> list[str]:
    return [column for column in x if x[column].dtype.kind not in "biuf"]


class CatBoost:
    def __init__(self, is_classification: bool) -> None:
        import catboost

        make = catboost.CatBoostClassifier if is_classification else catboost.CatBoostRegressor
        self.model = make(thread_count=harness.CORES, verbose=0, allow_writing_files=False)
        self.is_classification = is_classification

    @staticmethod
    def _filled(x: Any) -> Any:
        return x.assign(**{name: x[name].astype(str).fillna("missing") for name in _names(x)})

    def fit(self, x: Any, y: np.ndarray) -> "CatBoost":
        self.classes, numbers = np.unique(y, return_inverse=True)
        self.model.fit(self._filled(x), numbers if self.is_classification else y, _names(x))
        return self

    def predict(self, x: Any) -> np.ndarray:
        predictions = np.ravel(self.model.predict(self._filled(x)))
        return self.classes[predictions] if self.is_classification else predictions


class LightGBM:
    """A regressor."""

    def __init__(self, **settings: Any) -> None:
        import lightgbm

        self.model = lightgbm.LGBMRegressor(n_jobs=harness.CORES, verbose=-1, **settings)

    def fit(self, x: Any, y: np.ndarray) -> "LightGBM":
        self.categories = {name: x[name].dropna().unique() for name in _names(x)}
        self.model.fit(self._coded(x), y)
        return self

    def _coded(self, x: Any) -> Any:
        known = self.categories.items()
        return x.assign(**{n: x[n].astype("category").cat.set_categories(c) for n, c in known})

    def predict(self, x: Any) -> np.ndarray:
        return self.model.predict(self._coded(x))


class ConformalLightGBM:
    """Two quantile models, widened to fit a fifth of the rows (Romano, Patterson and Candès)."""

    def __init__(self, coverage: float) -> None:
        levels = (1 - coverage) / 2, (1 + coverage) / 2
        self.coverage, self.ends = (
            coverage,
            [LightGBM(objective="quantile", alpha=a) for a in levels],
        )

    def fit(self, x: Any, y: np.ndarray) -> "ConformalLightGBM":
        from sklearn.model_selection import train_test_split

        x, x_held, y, y_held = train_test_split(x, y, test_size=0.2, random_state=0)
        low, high = (end.fit(x, y).predict(x_held) for end in self.ends)
        excess = np.sort(np.maximum(low - y_held, y_held - high))
        self.margin = excess[min(int(np.ceil((len(excess) + 1) * self.coverage)), len(excess)) - 1]
        return self

    def predict_interval(self, x: Any) -> np.ndarray:
        low, high = (end.predict(x) for end in self.ends)
        return np.column_stack([low - self.margin, high + self.margin])
