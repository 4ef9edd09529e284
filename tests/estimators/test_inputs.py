"""What every estimator of tables must get right on ordinary, awkward inputs."""

import io
import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn import clone, linear_model
from sklearn.exceptions import NotFittedError

import jaxnn
from tests.estimators.roster import ALL, CLASSIFIERS, REGRESSORS, name_of
from tests.helpers import blobs, curve, differ

X, Y = blobs()
CURVE, FRESH = curve(150, dtype=float), curve(100, seed=1, dtype=float)
# These are tested at their real sizes in test_learning.
PERCEPTRONS = ("MLP", "GeneticSearch")


def each(models, skip=()):
    kept = [model for model in models if not name_of(model).startswith(skip)]
    return pytest.mark.parametrize("model", kept, ids=name_of)


def answers(model, x):
    return model.predict(x) if hasattr(model, "predict") else model.transform(x)


@each(ALL)
def test_a_mixed_frame_survives_saving_and_reordering(model, compilations):
    frame = pd.DataFrame(
        {"size": X[:, 0], "kind": np.array(["a", "b", None])[Y], "nothing": np.nan, "same": 0.3}
    )
    frame.loc[:4, "size"] = None
    before, model = frame.copy(), clone(model)
    expected = answers(model.fit(frame, Y), frame)
    pd.testing.assert_frame_equal(frame, before)
    assert model.n_weights_ > 0 and len(np.unique(expected)) > 1

    jaxnn.save("model", model)
    joblib.dump(model, buffer := io.BytesIO())
    for copy in (
        jaxnn.load("model"),
        pickle.loads(pickle.dumps(model)),
        joblib.load(io.BytesIO(buffer.getvalue())),
    ):
        np.testing.assert_array_equal(answers(copy, frame.iloc[:, ::-1]), expected)
    compilations.clear()
    assert len(answers(model, frame[:101])) == 101 and not compilations
    with pytest.warns(UserWarning, match="'kind' has values that were unseen"):
        assert np.isfinite(answers(model, frame.assign(kind="new", size=1e9))).all()
    with pytest.raises(ValueError, match=r"Missing: ..size"):
        answers(model, frame.drop(columns="size"))


@each(ALL)
def test_bad_input_is_named_and_leaves_nothing_half_fitted(model):
    model = clone(model)
    with pytest.raises(ValueError, match="Column 'a' holds an infinite value in row 1"):
        model.fit(pd.DataFrame({"a": [1, np.inf]}), [0, 1])
    with pytest.raises(NotFittedError):
        answers(model, [[1]])


@each(ALL)
def test_the_type_and_layout_of_numbers_do_not_matter(model):
    whole = np.asfortranarray((X * 20 + 100).astype(np.uint8))
    whole.flags.writeable = False
    expected = answers(clone(model).fit(whole.astype(float), Y), whole.tolist())
    np.testing.assert_allclose(answers(clone(model).fit(whole, Y), whole), expected, atol=1e-5)


@each(CLASSIFIERS, skip=PERCEPTRONS)
def test_150_sorted_rows_with_any_labels_do_about_as_well_as_a_linear_model(model):
    names, (x, y) = np.array(["a", "b", "c"]), blobs(900, seed=1)
    predicted = clone(model).fit(X, names[Y]).predict(x)
    assert predicted.tolist() == names[clone(model).fit(X, Y).predict(x)].tolist()
    assert (
        np.mean(predicted == names[y])
        > linear_model.LogisticRegression().fit(X, Y).score(x, y) - 0.05
    )


@each(CLASSIFIERS, skip=PERCEPTRONS)
def test_xor_with_a_lone_class(model):
    x, y = [[0, 0], [0, 1], [1, 0], [1, 1], [3, 3]], ["a", "b", "b", "a", "lone"]
    for rows in (4, 5):
        assert clone(model).fit(x[:rows], y[:rows]).predict(x[:rows]).tolist() == y[:rows]


@each(REGRESSORS, skip=PERCEPTRONS)
def test_neither_units_nor_a_wild_value_change_the_quality(model):
    def in_units(x, y):
        return x * [1e-9, 1, 1e6] + [0, 1.7e9, 0], 1.7e9 + 1e-3 * y

    plain = clone(model).fit(*CURVE).score(*FRESH)
    assert plain > 0.3
    assert clone(model).fit(*in_units(*CURVE)).score(*in_units(*FRESH)) > plain - 0.1
    x = CURVE[0].copy()
    x[0, 0] = 1e7
    assert clone(model).fit(x, CURVE[1]).score(*FRESH) > plain - 0.15


OPTIONS = {
    "CoverClassifier": {"remove_noise": False, "weigh_features": False},
    "CoverRegressor": {"epsilon": 0.8, "form": "etalon"},
    "RBFRegressor": {"n_centers": 5, "width": 0.3, "alpha": 1.0, "random_state": 1},
    "GRNNRegressor": {"width": 1.0},
    "CascadeRegressor": {
        "max_units": 1,
        "n_candidates": 2,
        "max_iter": 9,
        "tol": 0.9,
        "alpha": 1.0,
    },
    "CompetitiveClustering": {"conscience": 5.0, "max_iter": 1},
    "SelfOrganizingMap": {
        "toroidal": True,
        "init": "random",
        "max_iter": 1,
        "radius": 9,
        "final_radius": 2,
    },
    "LVQClassifier": {"n_prototypes": 1, "learning_rate_init": 0.1, "max_iter": 1},
    "CounterpropagationRegressor": {"target_weight": 0, "conscience": 0, "max_iter": 1},
    "ARTMAPClassifier": {"vigilance": 0.9, "choice": 5.0, "learning_rate": 0.5, "shuffle": False},
    "BoltzmannMachine": {"algorithm": "cd", "gibbs_steps": 2, "learning_rate": 0.001, "n_iter": 1},
    "ANFISRegressor": {"partition": "clusters", "max_iter": 0, "alpha": 10.0},
}


@each([model for model in ALL if name_of(model) in OPTIONS])
def test_each_option_changes_the_network(model):
    data = (CURVE[0], CURVE[1] > 0) if model in CLASSIFIERS else CURVE
    if "n_units" in model.get_params():  # with a unit for each row, none would compete
        model = clone(model).set_params(n_units=20)
    usual = clone(model).fit(*data).network_
    for name, value in OPTIONS[name_of(model)].items():
        assert differ(clone(model).set_params(**{name: value}).fit(*data).network_, usual), name
