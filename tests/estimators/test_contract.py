"""scikit-learn's own checks, and its tools."""

import numpy as np
import pytest
from sklearn import clone
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks
from sklearn.utils.estimator_checks import parametrize_with_checks

from jaxnn.estimators import MLPClassifier
from tests.estimators.roster import ALL, OF_OTHER_DATA, SINGLE, name_of
from tests.helpers import assert_close, blobs

EXEMPT = {
    "check_sample_weight_equivalence_on_dense_data": (
        "A repeated row changes the scaling, the random starts, the batches and the hold-out, so "
        "the two fits agree only on average. test_losses and test_distances check the exact sums."
    ),
}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.filterwarnings("ignore:.*with another label")
@parametrize_with_checks(ALL)
def test_scikit_learn_checks(estimator, check):
    if reason := EXEMPT.get(check.func.__name__):
        pytest.xfail(reason)
    check(estimator)


@pytest.mark.parametrize("kind", OF_OTHER_DATA)
def test_the_checks_that_need_no_table(kind):
    for name in (
        "parameters_default_constructible",
        "no_attributes_set_in_init",
        "set_params",
        "get_params_invariance",
    ):
        getattr(estimator_checks, f"check_{name}")(kind.__name__, kind())
    with pytest.raises(NotFittedError):
        kind().predict(np.zeros((3, 3)))


@pytest.mark.filterwarnings("ignore:.*with another label")
@pytest.mark.parametrize("model", ALL, ids=name_of)
def test_answers_do_not_depend_on_an_accelerators_rounding(model, like_a_tpu):
    x, y = blobs(30)
    model = clone(model).fit(x, y)
    names = [name for name in ("predict", "predict_proba", "transform") if hasattr(model, name)]
    exact = [getattr(model, name)(x + 0.3) for name in names]
    with like_a_tpu():
        assert_close([getattr(model, name)(x + 0.3) for name in names], exact, 1e-6)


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
