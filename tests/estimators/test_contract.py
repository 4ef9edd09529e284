"""scikit-learn's own checks, and its tools."""

import pickle

import joblib
import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from jaxnn import genetic
from jaxnn.estimators import (
    GeneticSearchClassifier,
    GeneticSearchRegressor,
    MLPClassifier,
    MLPRegressor,
)
from tests.helpers import blobs

ONE_SHAPE = genetic.MLPSpace(depth=1, width=16, activation="silu", waves=0)
SEARCH = {"generations": 1, "population_size": 2, "max_iter": 30, "space": ONE_SHAPE}
SINGLE = {"hidden_layer_sizes": (16,), "n_members": 1, "max_iter": 30, "waves": 0}
ESTIMATORS = [
    MLPClassifier(**SINGLE),
    MLPRegressor(**SINGLE),
    GeneticSearchClassifier(**SEARCH),
    GeneticSearchRegressor(**SEARCH),
]
EXEMPT = {
    "check_sample_weight_equivalence_on_dense_data": (
        "A repeated row changes the mini-batches and the hold-out, so the two fits agree only on "
        "average. The full-batch loss and gradient agree exactly, which test_losses checks."
    ),
}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@parametrize_with_checks(ESTIMATORS, expected_failed_checks=lambda estimator: EXEMPT)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_pipelines_and_folds_reuse_their_programs(compilations):
    x, y = blobs(157)
    model = make_pipeline(PCA(), MLPClassifier(random_state=0, **SINGLE))
    model.fit(x[::2], y[::2]).predict(x)
    model.fit(x[:125], y[:125]).predict(x[:1])
    compilations.clear()
    assert cross_val_score(model, x, y, cv=5).min() > 0.8
    grid = {"mlpclassifier__learning_rate_init": [1e-7, 0.01], "mlpclassifier__dropout": [0.0, 0.1]}
    assert (
        GridSearchCV(model, grid, cv=3, scoring="neg_log_loss")
        .fit(x, y)
        .best_params_["mlpclassifier__learning_rate_init"]
        == 0.01
    )
    assert not compilations


def test_parallel_folds_give_the_serial_result(monkeypatch):
    monkeypatch.setenv("JAX_DEFAULT_MATMUL_PRECISION", "highest")
    model, data = MLPClassifier(random_state=0, **SINGLE), blobs()
    serial = cross_val_score(model, *data, cv=2, scoring="neg_log_loss")
    assert (
        cross_val_score(model, *data, cv=2, scoring="neg_log_loss", n_jobs=-1).tolist()
        == serial.tolist()
    )


@pytest.mark.parametrize("model", ESTIMATORS, ids=lambda model: type(model).__name__)
def test_pickle_and_joblib(model):
    x, y = blobs()
    expected = model.fit(x, y).predict(x)
    joblib.dump(model, "model")
    for copy in (pickle.loads(pickle.dumps(model)), joblib.load("model")):
        np.testing.assert_array_equal(copy.predict(x), expected)
