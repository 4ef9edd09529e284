"""Tables for the benchmarks: a folder of CSV files, or those that scikit-learn ships."""

import argparse
import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

MOST_ROWS = 8000
_BUNDLED = ("breast_cancer", "diabetes", "digits", "iris", "wine")
_MOST_CLASSES = 10  # a numeric target with more values than this is a regression's


@dataclasses.dataclass(frozen=True)
class Table:
    """A 75/25 split."""

    x: Any
    x_test: Any
    y: np.ndarray
    y_test: np.ndarray
    is_classification: bool

    def error(self, predictions: np.ndarray) -> float:
        """The error rate, or the RMSE over the target's deviation, on the test rows."""
        predictions = np.ravel(predictions)
        if self.is_classification:
            return float(np.mean(predictions != self.y_test))
        return float(np.sqrt(np.mean((predictions - self.y_test) ** 2)) / self.y_test.std())


def add_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data", help="a folder of CSV files with a header and the target last")


def add_split_options(parser: argparse.ArgumentParser) -> None:
    add_option(parser)
    parser.add_argument("--split", type=int, default=0, help="the seed of the split")


def regressions(options: argparse.Namespace) -> list[str]:
    """Those of the chosen tables whose target is a number."""
    cases = options.cases or names(options.data)
    return [case for case in cases if not load(options.data, case).is_classification]


def _files(folder: str) -> dict[str, Path]:
    return {path.name.partition(".")[0]: path for path in sorted(Path(folder).glob("*.csv*"))}


def names(folder: str | None) -> list[str]:
    return list(_BUNDLED if folder is None else _files(folder))


def frame(folder: str | None, name: str) -> Any:
    import pandas as pd
    from sklearn import datasets

    if folder is None:
        return getattr(datasets, f"load_{name}")(as_frame=True).frame
    return pd.read_csv(_files(folder)[name])


def load(folder: str | None, name: str, seed: int = 0, most_rows: int = MOST_ROWS) -> Table:
    import pandas as pd
    from sklearn import model_selection

    rows = frame(folder, name)
    rows = rows.sample(min(len(rows), most_rows), random_state=seed)
    x, y = rows.iloc[:, :-1], rows.iloc[:, -1]
    is_classification = not pd.api.types.is_numeric_dtype(y) or y.nunique() <= _MOST_CLASSES
    y = pd.factorize(y, sort=True)[0] if is_classification else y.to_numpy(float)
    return Table(*model_selection.train_test_split(x, y, random_state=seed), is_classification)


def encoder() -> Any:
    """The usual scikit-learn preparation: fill and scale the numbers, one-hot the rest."""
    from sklearn import compose, impute, pipeline, preprocessing

    numbers = pipeline.make_pipeline(
        impute.SimpleImputer(strategy="median", keep_empty_features=True),
        preprocessing.StandardScaler(),
    )
    return compose.make_column_transformer(
        (numbers, compose.make_column_selector(dtype_include="number")),
        remainder=preprocessing.OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )


def score(errors: Any) -> float:
    """The geometric mean of error + 0.01."""
    return float(np.exp(np.mean(np.log(np.asarray(errors) + 0.01))))
