import jax
import numpy as np
import pytest

from jaxnn import backprop, graph, losses, mlp
from tests.helpers import KEY, curve


def test_a_layered_graph_in_any_order_is_the_perceptron():
    net, x = mlp.init(KEY, (3, 2, 1), "tanh"), curve()[0]
    links = [(4, 3), (5, 3)] + [(source, unit) for unit in (4, 5) for source in range(3)]
    weights = np.r_[net.layers[1].weights[0], net.layers[0].weights.ravel()]
    same = graph.from_weights(3, links, weights, np.zeros(3, "f"), [3])
    np.testing.assert_allclose(graph.apply(same, x), mlp.apply(net, x), atol=1e-6)


def test_feedback_along_a_sequence_and_at_rest():
    # Units 1 and 2 feed each other: a = x + b / 2 and b = a, so both settle at 2 x.
    net = graph.from_weights(1, [(0, 1), (2, 1), (1, 2)], [1, 0.5, 1], [0, 0], [2], "identity")
    _, outputs = jax.lax.scan(lambda s, x: graph.step(net, s, x), np.zeros(2, "f"), np.ones((6, 1)))
    assert outputs[:, 0].tolist() == [0, 1, 1, 1.5, 1.5, 1.75]
    assert graph.apply(net, [3.0], sweeps=60)[0] == pytest.approx(6)


def test_backprop_trains_shortcuts_and_lateral_links():
    hidden = range(3, 9)
    links = [(a, b) for b in (*hidden, 9) for a in range(9) if a != b]
    objective = losses.supervised(graph.apply, losses.squared_error)
    run = backprop.fit(KEY, objective, graph.init(KEY, 3, links, [9]), curve(200), rate=0.02)
    assert run.history.loss[-1] < run.history.loss[0] / 10


@pytest.mark.parametrize("links", [[(1, 0)], [(5, 1)], [(0, 1), (0, 1)]])
def test_bad_links_are_refused(links):
    with pytest.raises(ValueError, match="link"):
        graph.from_weights(1, links, np.ones(len(links)), [0], [1])
