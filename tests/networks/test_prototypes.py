"""LVQ, counter-propagation and ART."""

import jax
import numpy as np
import pytest

from jaxnn import art, counterpropagation, lvq
from jaxnn.estimators import ARTMAPClassifier, FuzzyART, LVQClassifier
from tests.helpers import KEY, blobs

RNG = np.random.default_rng(0)
BOOK = lvq.Codebook(np.array([[[0.0]], [[4.0]]], "f"))


def test_lvq1_attracts_and_repels():
    for label, expected in ((0, 0.1), (1, -0.1)):
        net, wrong = jax.jit(lvq.step)(BOOK, (np.ones((1, 1)), np.array([label])), 0.1)
        assert net.flat.ravel().tolist() == pytest.approx([expected, 4]) and wrong == label


def test_the_glvq_gradient_is_sato_and_yamadas_update():
    slopes = jax.jit(
        jax.grad(lambda net: lvq.glvq(net, (np.array([[1.5]], "f"), np.array([0])))[0])
    )(BOOK)
    right, wrong = 1.5**2, 2.5**2
    f = 1 / (1 + np.exp(-8 * (right - wrong) / (right + wrong)))
    update = 8 * f * (1 - f) * 4 / (right + wrong) ** 2 * np.array([wrong * 1.5, -right * -2.5])
    np.testing.assert_allclose(-slopes.flat.ravel(), update, rtol=1e-4)


@pytest.mark.parametrize("algorithm", ["glvq", "lvq1"])
def test_training_beats_the_class_means(algorithm):
    x = RNG.normal(size=(600, 2))
    y = (x[:, 0] > 1).astype(int)
    means = np.array([x[y == c].mean(axis=0) for c in (0, 1)])
    before = np.mean(((x[:, None] - means) ** 2).sum(axis=2).argmin(axis=1) == y)
    assert (
        LVQClassifier(1, algorithm=algorithm, random_state=0).fit(x, y).score(x, y) > before + 0.02
    )


def test_grossbergs_rule_tends_to_what_fit_gives():
    x, y = np.array([[0.0], [0.0], [9.0]]), np.array([1.0, 3.0, 7.0])
    net = counterpropagation.init(KEY, (x, y), 2)
    stepped = jax.lax.fori_loop(0, 200, lambda _, n: counterpropagation.step(n, (x, y))[0], net)
    for trained in (stepped, counterpropagation.fit(KEY, net, (x, y))):
        np.testing.assert_allclose(counterpropagation.apply(trained, x)[:, 0], [2, 2, 7], rtol=1e-5)


def fuzzy_artmap(x, y, vigilance, rate):
    weights, labels, winners = [], [], []
    for coded, label in zip(np.hstack([x, 1 - x]), y, strict=True):
        overlaps, least = [np.minimum(coded, w).sum() for w in weights], vigilance * x.shape[1]
        for j in np.argsort(
            [-o / (1e-3 + w.sum()) for o, w in zip(overlaps, weights, strict=True)]
        ):
            if overlaps[j] >= least:
                if labels[j] == label:
                    weights[j] = rate * np.minimum(coded, weights[j]) + (1 - rate) * weights[j]
                    break
                least = overlaps[j] + 1e-12
        else:
            j, weights, labels = len(weights), [*weights, coded], [*labels, label]
        winners.append(j)
    return np.array(weights), winners


@pytest.mark.parametrize(
    ("classes", "vigilance", "rate"), [(1, 0.8, 1.0), (3, 0.5, 1.0), (3, 0.7, 0.5)]
)
def test_art_is_the_published_search(classes, vigilance, rate, x64):
    x, y = RNG.random((400, 4)), RNG.integers(classes, size=400)
    weights, expected = fuzzy_artmap(x, y, vigilance, rate)
    net, winners = art.fit(art.init(4, dtype=float), x, y, vigilance=vigilance, rate=rate)
    assert winners.tolist() == expected
    np.testing.assert_allclose(
        np.hstack([net.low, 1 - net.high])[: int(net.count)], weights, atol=1e-12
    )
    choices = np.minimum(np.hstack([x, 1 - x])[:, None], weights).sum(axis=2) / (
        1e-3 + weights.sum(axis=1)
    )
    assert art.apply(net, x).tolist() == choices.argmax(axis=1).tolist()


def test_under_jit_a_full_network_says_so():
    _, winners = jax.jit(art.fit)(art.init(1, room=2), np.array([[0.0], [1.0], [0.5], [0.0]]))
    assert winners.tolist() == [0, 1, -1, -1]


def test_one_showing_teaches_a_class_beyond_the_range_and_the_old_ones_stay():
    x, y = blobs()
    model = ARTMAPClassifier(random_state=0).fit(x, y + 5)
    before = model.predict(x)
    model.partial_fit([[-20, 0, 0]], [1]).partial_fit([[-40, 0, 0]], [2])
    assert model.predict([[-21, 1, 0], [-38, 0, 1]]).tolist() == [1, 2]
    assert model.predict(x).tolist() == before.tolist()
    with pytest.warns(UserWarning, match="another label"):
        model.set_params(max_iter=3).fit([[0], [0], [1]], [0, 1, 1])


def test_clustering_in_pieces_is_clustering_at_once():
    x = blobs()[0]
    pieces, twice = FuzzyART().partial_fit(x), FuzzyART(shuffle=False, max_iter=2).fit(x)
    assert (
        pieces.partial_fit(x[:70]).partial_fit(x[70:]).predict(x).tolist() == twice.labels_.tolist()
    )
