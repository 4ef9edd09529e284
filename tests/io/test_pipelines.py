import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn import preprocessing
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline

import jaxnn
from jaxnn import estimators, plot
from tests.helpers import blobs, call_rows, compiled

X, Y = blobs()
FRAME = pd.DataFrame(X * [1, 1e3, 1e-3] + [0, 1e6, 5], columns=["a", "b", "c"])
FRAME.iloc[0, 0], FRAME.iloc[1, 1] = 1e5, np.nan


@pytest.mark.parametrize(
    "steps",
    [
        [preprocessing.StandardScaler()],
        [preprocessing.StandardScaler(with_std=False), "passthrough"],
        [preprocessing.MinMaxScaler((-1, 3)).set_output(transform="pandas")],
        [preprocessing.MaxAbsScaler(), preprocessing.RobustScaler()],
    ],
)
def test_c_takes_the_rows_that_the_pipeline_takes(steps):
    pipeline = make_pipeline(*steps, estimators.PNNClassifier(random_state=0)).fit(FRAME, Y)
    before = pipeline.predict_proba(FRAME)
    assert pipeline[-1].encoder_.columns[0].fences
    np.testing.assert_allclose(call_rows(compiled(pipeline).m_predict, FRAME, 3), before, atol=1e-4)
    assert '"b"' in jaxnn.to_c(pipeline)
    np.testing.assert_array_equal(pipeline.predict_proba(FRAME), before)


@pytest.mark.parametrize("step", [PCA(2), preprocessing.MinMaxScaler(clip=True)])
def test_any_other_step_is_refused_with_what_to_pass(step):
    pipeline = make_pipeline(step, estimators.PNNClassifier())
    with pytest.raises(ValueError, match="not fitted"):
        jaxnn.to_c(pipeline)
    with pytest.raises(ValueError, match=r"Pass pipeline\[-1\], and give that the rows of"):
        jaxnn.to_c(pipeline.fit(X, Y))


def test_the_plots_of_a_map_show_the_users_own_names_and_units():
    table = FRAME[2:]
    som = estimators.SelfOrganizingMap(random_state=0)
    pipeline = make_pipeline(preprocessing.StandardScaler(), som).fit(table)
    (panel,) = plot.component_planes(pipeline, ["b"], Figure().subplots())
    expected = som.prototypes_[..., 1].ravel() * table["b"].std(ddof=0) + table["b"].mean()
    np.testing.assert_allclose(panel.collections[0].get_array(), expected)
    assert plot.hits(pipeline, table, Figure().subplots()).collections[0].get_array().sum() == 148
    ridges = plot.u_matrix(pipeline, Figure().subplots()).collections[0].get_array()
    np.testing.assert_array_equal(ridges, som.u_matrix_.ravel())


def test_the_plots_of_a_perceptron_take_a_pipeline():
    model = estimators.MLPClassifier(4, n_members=1, max_iter=3, random_state=0)
    pipeline = make_pipeline(preprocessing.StandardScaler(), model).fit(FRAME[2:], Y[2:])
    assert {"a", "b", "c"} <= {
        t.get_text() for t in plot.network(pipeline, ax=Figure().subplots()).texts
    }
    assert len(plot.learning_curve(pipeline, Figure().subplots()).lines[0].get_xdata()) == 3
