import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from jaxnn import backprop, genetic, mlp, plot
from jaxnn.estimators import MLPClassifier
from tests.helpers import KEY, REGRESSION, blobs, curve


@pytest.fixture
def ax():
    return Figure().subplots()


def line(ax, label):
    return (
        next(drawn for drawn in ax.lines if drawn.get_label().startswith(label))
        .get_xydata()
        .tolist()
    )


def test_the_learning_curve_marks_the_best_epoch(ax):
    x, y = curve(20, seed=1)
    run = backprop.fit(
        KEY, REGRESSION, mlp.init(KEY, (3, 8, 1)), curve(), valid=(x, -y), rate=0.01, epochs=60
    )
    assert plot.learning_curve(run, ax) is ax
    loss, _, best = ax.lines
    assert loss.get_ydata().tolist() == run.history.loss.tolist()
    assert (
        best.get_xydata().tolist() == [[int(run.best.epoch), float(run.best.score)]]
        and run.best.epoch < 60
    )


@pytest.mark.parametrize("lowest", [0.0, 0.095])
def test_the_front_and_the_progress(lowest):
    points = [(10, 0.5), (30, 0.6), (20, lowest + 0.005), (5, np.inf), (90, lowest)]
    found = genetic.Result(
        tuple(
            genetic.Trial({}, 0, -1, False, size, 1, error, error, "finished", ())
            for size, error in points
        ),
        "time",
    )
    left, right = Figure().subplots(2)
    assert line(plot.front(found, ax=left), "front") == [
        [10, 0.5],
        [20, lowest + 0.005],
        [90, lowest],
    ]
    assert line(left, "smallest") == [[20, lowest + 0.005]]
    assert [y for _, y in line(plot.search_progress(found, right), "best")] == [
        0.5,
        0.5,
        lowest + 0.005,
        lowest + 0.005,
        lowest,
    ]
    left.figure.savefig(io.BytesIO())


def test_regions_and_curves_are_the_models_predictions():
    left, right = Figure().subplots(2)
    net = mlp.from_weights([[[1.0, 0.0]]], [[0.0]])
    regions = plot.decision_regions(net, [[-1, 0], [1, 5]], [0, 1], left).collections[0].get_array()
    assert not regions[:, :150].any() and regions[:, 150:].all()
    x, y = plot.fitted_curve(lambda x: 2 * x, [0, 1], [0, 2], right).lines[1].get_data()
    np.testing.assert_allclose(y, 2 * x)
    with pytest.raises(ValueError, match="2 numeric input"):
        plot.decision_regions(net, *blobs(), left)


@pytest.mark.parametrize(
    ("output", "weight", "bias", "labels"),
    [
        ("logistic", 9, -4.5, [0, 1]),
        ("logistic", 0.2, -0.1, ["a", "b"]),
        ("step", 2, -1, [-1, 1]),
        ("tanh", 4, -2, [-1, 1]),
        ("identity", 9, -4.5, [0, 1]),
        ("identity", 1, 0, ["a", "b"]),
        ("identity", 1, 1, [1, 2]),
    ],
)
def test_a_single_output_draws_the_band_of_xor(output, weight, bias, labels):
    weights, biases = [[[9, 9], [9, 9]], [[weight, -weight]]], [[-4.5, -13.5], [bias]]
    net = mlp.from_weights(weights, biases, "logistic", output_activation=output)
    x, y = [[0, 0], [0, 1], [1, 0], [1, 1]], np.array(labels)[[0, 1, 1, 0]]
    off_middle = abs(np.add.outer(*[np.linspace(-0.05, 1.05, 300)] * 2) - 1)
    for model in (net, lambda x: mlp.apply(net, x)[:, 0]):
        regions = plot.decision_regions(model, x, y, Figure().subplots()).collections[0].get_array()
        assert regions[off_middle < 0.49].all() and not regions[off_middle > 0.51].any()


def test_a_graphs_lines_are_its_weights(ax):
    edges = plot.network(mlp.from_weights([[[1.0, -2.0]]], [[0.0]]), ax=ax).collections[0]
    assert (
        list(edges.get_linewidths()) == [1.5, 3]
        and edges.get_colors()[0, 2] > edges.get_colors()[1, 2]
    )


def test_users_text_stays_text():
    x, y = blobs()
    frame = pd.DataFrame(x[:, :2], columns=[r"$\frac$", "cost $ or $"])
    labels = np.array(["_a", "$^$", "c"])[y]
    model = MLPClassifier((4,), n_members=1, max_iter=3, waves=1).fit(frame, labels)
    figure = Figure()
    first, second, third = figure.subplots(3)
    plot.decision_regions(model, frame, labels, first)
    plot.network(model, ax=second)
    plot.learning_curve(model, third)
    figure.savefig(io.BytesIO())  # matplotlib would fail on these as mathematics
    assert [text.get_text() for text in first.get_legend().get_texts()] == [r"\$^\$", "_a", "c"]
    assert r"wave 1 of cost \$ or \$" in [text.get_text() for text in second.texts]
