import jax
import numpy as np
import pytest
from sklearn.datasets import load_digits

import jaxnn
from jaxnn import cognitron, neocognitron
from jaxnn.estimators import NeocognitronClassifier

RNG = np.random.default_rng(0)
DIGITS = load_digits()


def test_the_idle_rule_is_balanced_and_a_winner_gains_half_the_rate():
    pattern, step = (RNG.random((5, 5)) < 0.5).astype("f"), jax.jit(cognitron.step)
    idle, _ = step(cognitron.init((5, 5), 1, lateral=False), pattern)
    (sheet,) = idle.sheets
    assert sheet.excitatory[2, 2] @ pattern.ravel() == pytest.approx(2 * pattern.mean())
    assert sheet.inhibitory[2, 2] == pytest.approx(2 * pattern.mean())

    favoured = np.zeros((5, 5, 25), "f")
    favoured[2, 2] = pattern.ravel()
    net = cognitron.Cognitron((cognitron.Sheet(favoured, np.zeros((5, 5), "f")),), lateral=False)
    (sheet,) = step(net, pattern)[0].sheets
    assert sheet.inhibitory[2, 2] == pytest.approx(8) and sheet.inhibitory[2, 3] == 0
    np.testing.assert_allclose(sheet.excitatory[2, 2], pattern.ravel() * (1 + 16 / 25))


def test_a_cell_that_keeps_winning_answers_to_the_share_of_known_pixels():
    pattern, probes = RNG.random((5, 5)) < 0.5, RNG.random((30, 5, 5)) < 0.4
    favoured = np.zeros((5, 5, 25), "f")
    favoured[2, 2] = 100 * pattern.ravel()
    net = cognitron.Cognitron((cognitron.Sheet(favoured, np.zeros((5, 5), "f")),), lateral=False)
    net = cognitron.fit(net, pattern[None], epochs=1, rate=1e8)
    expected = np.maximum(2 * (probes & pattern).sum(axis=(1, 2)) / probes.sum(axis=(1, 2)) - 1, 0)
    np.testing.assert_allclose(cognitron.apply(net, probes)[:, 2, 2], expected, atol=1e-3)


def test_last_layer_cells_become_selective():
    bars = np.zeros((4, 12, 12))
    bars[0, 6, 1:11] = bars[1, 1:11, 6] = 1
    bars[2], bars[3] = np.eye(12), np.eye(12)[::-1]
    net = cognitron.fit(cognitron.init((12, 12)), bars)
    outputs = np.asarray(cognitron.apply(net, bars)).reshape(4, -1)
    best, second = np.sort(outputs, axis=0)[[-1, -2]]
    assert set(outputs.argmax(axis=0)[(best > 0.1) & (second < best / 10)]) == {0, 1, 2, 3}
    assert min(leaf.min() for leaf in jax.tree.leaves(net)) >= 0


def test_the_cosine_is_fukushimas_ratio_for_large_weights():
    u, learnt, theta = RNG.random((1, 3, 3, 4)), RNG.random((5, 3, 3, 4)), 0.6
    c = neocognitron.window(3) ** 2
    a = 1e9 * c * learnt
    b, v = np.sqrt((a**2 / c).sum(axis=(1, 2, 3))), np.sqrt((c * u**2).sum())
    expected = theta / (1 - theta) * ((1 + (a * u).sum(axis=(1, 2, 3))) / (1 + theta * b * v) - 1)
    s = jax.jit(neocognitron.similarity, static_argnums=2)(learnt, u, 0)[0]
    np.testing.assert_allclose((s.ravel() - theta) / (1 - theta), expected, atol=1e-5)


def test_small_digits_are_read_wherever_they_lie_and_in_either_polarity():
    images, y = np.pad(DIGITS.images, [(0, 0), (1, 1), (2, 2)]), DIGITS.target.astype(str)
    model = NeocognitronClassifier(random_state=0).fit(images[:500], y[:500])
    test = images[-200:]
    assert (
        model.score(test, y[-200:]) > 0.9 and model.score(np.roll(test, 1, axis=2), y[-200:]) > 0.85
    )
    jaxnn.save("model", model)
    assert np.mean(jaxnn.load("model").predict(255 - 15 * test) == model.predict(test)) > 0.99
    assert np.isfinite(model.decision_function(0 * test)).all()
    for bad, message in (
        (DIGITS.data, r"\(n, height, width\)"),
        (DIGITS.images, r"were \(10, 12\)"),
    ):
        with pytest.raises(ValueError, match=message):
            model.predict(bad)
