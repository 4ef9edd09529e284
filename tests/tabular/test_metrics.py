import numpy as np
from sklearn.neighbors import KNeighborsRegressor

from jaxnn.tabular import metrics

X, FRESH, NOISE = np.random.default_rng(0).uniform(-0.5, 0.5, (3, 400, 8))


def chosen(y):
    return metrics.choose(X, y[:, None], None, np.arange(8))


def test_columns_of_noise_come_to_count_less():
    def score(mapped):
        peer = KNeighborsRegressor().fit(mapped(X), X[:, 0] ** 2)
        return peer.score(mapped(FRESH), FRESH[:, 0] ** 2)

    assert score(lambda x: x) < 0.5 and score(chosen(X[:, 0] ** 2).metric) > 0.9


def test_pure_noise_keeps_plain_distance_and_averages_many_rows():
    metric, neighbours = chosen(NOISE[:, 0])
    assert metric is None and neighbours >= 20


def test_only_mixed_classes_lose_rows_and_each_keeps_one():
    x, clean = X[:, :2], (X[:, 0] > 0).astype(int)
    assert not metrics.outvoted(x, clean, 12).any()
    is_flipped = NOISE[:, 0] > 0.35
    labels = clean ^ is_flipped
    labels[0] = 2
    noise = metrics.outvoted(x, labels, 12)
    assert np.mean(noise == is_flipped) > 0.93 and not noise[0]
