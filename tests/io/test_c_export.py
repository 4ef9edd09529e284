import ctypes
import dataclasses

import numpy as np
import pandas as pd
import pytest

import jaxnn
from jaxnn import activations, estimators, mlp
from jaxnn.tabular import scales
from tests.helpers import KEY, blobs, call_rows, compiled

NASTY = ['*/ #error "\\', "??/\n", "größe %s\0"]
X, Y = blobs()
X[0, 0], X[1:4, 1] = 1e6, np.nan
CODES = np.arange(150) % 4
FRAME = pd.DataFrame(X + 1.7e9 * np.eye(3)[2], columns=NASTY).assign(
    kind=np.array([None, *sorted(NASTY)])[CODES]
)
ROWS = np.column_stack([FRAME.iloc[:, :3], np.where(CODES, CODES, np.nan)])


@pytest.mark.parametrize(
    "name",
    ["MLPClassifier", "RBFClassifier", "CoverClassifier", "PNNClassifier", "CascadeClassifier"],
)
def test_a_classifier_matches_and_its_names_stay_text(name):
    model = getattr(estimators, name)(random_state=0).fit(FRAME, np.array(NASTY, object)[Y])
    library = compiled(model)
    places = [library.m_classify(row.ctypes) for row in np.ascontiguousarray(ROWS)]
    assert model.classes_[places].tolist() == model.predict(FRAME).tolist()
    if hasattr(model, "predict_proba"):
        np.testing.assert_allclose(
            call_rows(library.m_predict, ROWS, 3), model.predict_proba(FRAME), atol=1e-4
        )
    names = (ctypes.c_char_p * 3).in_dll(library, "m_input_names")
    assert [name.decode() for name in names] == [name.rstrip("\0") for name in NASTY]


@pytest.mark.parametrize(
    ("name", "tolerance"),
    [
        ("RBFRegressor", 1e-3),
        ("CoverRegressor", 1e-3),
        ("GRNNRegressor", 1),
        ("MLPRegressor", 0.01),
    ],
)
def test_a_regressor_matches(name, tolerance):
    y = np.column_stack([X[:, 2] * 1e3 + 1e6, CODES])
    model = getattr(estimators, name)(random_state=0).fit(FRAME, y)
    assert model.encoder_.columns[0].fences and (model.encoder_.metric or name != "GRNNRegressor")
    np.testing.assert_allclose(
        call_rows(compiled(model).m_predict, ROWS, 2), model.predict(FRAME), atol=tolerance, rtol=0
    )


def test_a_network_with_every_activation_matches():
    smooth = [name for name in activations.NAMES if name != "step"]
    net = mlp.init(KEY, (3, *[6] * len(smooth), 2), smooth, steepness=True)
    net = dataclasses.replace(net, scaling=scales.by_quartiles(list(X.T)))
    np.testing.assert_allclose(
        call_rows(compiled(net).m_predict, X[4:], 2), mlp.apply(net, X[4:]), atol=1e-5
    )


def test_what_cannot_be_written_is_refused():
    for model, name, message in [
        (mlp.init(KEY, (1, 1)), "a;b", "C identifier"),
        (mlp.init(KEY, (1, 1, 1), np.sin), "m", "own activation"),
        (estimators.MLPRegressor(), "m", "not fitted"),
    ]:
        with pytest.raises(ValueError, match=message):
            jaxnn.to_c(model, name)
