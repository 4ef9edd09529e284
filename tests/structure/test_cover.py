import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csgraph
from scipy.spatial.distance import cdist
from sklearn import datasets, linear_model

from jaxnn import cover, rbf
from jaxnn.estimators import CoverClassifier, CoverRegressor
from jaxnn.structure import approximation, probes
from tests.helpers import KEY, blobs, curve


def test_feature_weights_by_hand():
    codes, labels = np.array([0, 0, 0, 1, 1, 1, 2, 0]), np.repeat([0, 1], 4)
    # Counts (3, 1, 0) and (1, 2, 1): difference 1 - 5/16, similarity (6 + 2) / (3 * 2 + 2 * 1).
    assert cover.nominal_weight(codes, labels) == pytest.approx(11 / 16)
    np.testing.assert_allclose(
        cover.nominal_scores(codes, labels)[:, 0], np.array([2, -1, -1]) / 4 * 11 / 16
    )
    assert cover.nominal_weight(np.arange(8), labels) == 0
    assert cover.nominal_weight(np.r_[codes, -1], np.r_[labels, 0]) == pytest.approx(11 / 16)
    many = np.repeat([2, 0, 1], [300, 7, 90])
    assert cover.interval_weight(np.exp(np.arange(397) / 50), many) == pytest.approx(1)


@pytest.mark.parametrize("seed", range(4))
def test_the_interval_weight_is_that_of_the_best_cut(seed):
    rng = np.random.default_rng(seed)
    labels = np.arange(40) % 2
    values = rng.integers(0, 12, 40) + 2 * labels

    def weight(cut):
        u = np.array(
            [
                [np.sum((labels == i) & side) for i in (0, 1)]
                for side in (values <= cut, values > cut)
            ]
        )
        return (u * (u - 1)).sum() / (2 * 20 * 19) * (u * (20 - u[:, ::-1])).sum() / (2 * 20 * 20)

    assert cover.interval_weight(values, labels) == pytest.approx(max(map(weight, values)))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("remove_noise", [False, True])
def test_all_but_noise_is_right_and_no_etalon_can_go(seed, remove_noise):
    x, y = blobs(600, seed)
    x = x.round() if seed % 2 else x  # ties, copies and conflicts
    found = cover.classify(x, y, remove_noise=remove_noise)
    clean = np.setdiff1d(np.arange(600), found.noise)
    table = cdist(x[clean], x[found.rows]) / found.network.widths
    assert (y[found.rows][table.argmin(axis=1)] == y[clean]).all()
    assert (rbf.apply(found.network, x[clean]).argmax(axis=1) == y[clean]).all()
    for gone in range(len(found.rows)):
        heirs = np.delete(y[found.rows], gone)[np.delete(table, gone, axis=1).argmin(axis=1)]
        assert (heirs != y[clean]).any()
    assert remove_noise or set(found.noise) == set(found.conflicts)


def test_compactness_agrees_with_its_definition():
    x, y = blobs(120)
    y[::11] = 0
    table = cdist(x, x)
    to_enemies = np.where(y[:, None] == y, np.inf, table)
    balls = table < to_enemies.min(axis=1, keepdims=True)
    shell = np.unique(np.where(balls, table[to_enemies.argmin(axis=1)], np.inf).argmin(axis=1))
    groups = csgraph.connected_components(balls[:, shell] @ balls[:, shell].T)[1]
    expected = sum((np.bincount(groups[y == c]) ** 2).sum() / sum(y == c) for c in range(3)) / 120
    assert cover.classify(x, y).compactness == pytest.approx(expected) and expected < 1


def test_a_mislabelled_row_is_noise_and_a_conflict_is_reported():
    x = np.r_[np.arange(10), np.arange(20, 30), 4.5, 25][:, None]
    y = ["a"] * 10 + ["b"] * 10 + ["b", "a"]
    with pytest.warns(UserWarning, match="equal a row with another label"):
        model = CoverClassifier().fit(np.r_[x, [[25]]], [*y, "b"])
    assert model.noise_indices_.tolist() == [20, 21] and model.n_centers_ == 2


def test_nominal_features_stay_nominal():
    rows = np.array(list(itertools.product(range(5), range(3), range(4))))
    frame, y = pd.DataFrame(rows, columns=["a", "b", "c"]), rows[:, 0] % 2
    model = CoverClassifier(categorical_features=["a", 1]).fit(frame, y)
    renamed = CoverClassifier(categorical_features=["a", 1]).fit(frame.assign(a=rows[:, 0] ** 5), y)
    assert model.center_indices_.tolist() == renamed.center_indices_.tolist()
    assert model.feature_weights_.argmax() == 0 and model.score(frame, y) == 1
    assert model.nominal_scores_["a"]["1"][1] > 0 > model.nominal_scores_["a"]["2"][1]
    with pytest.raises(ValueError, match="'d', which is no column"):
        CoverClassifier(categorical_features=["d"]).fit(frame, y)


@pytest.mark.parametrize(("epsilon", "most"), [(0.2, 12), (0.1, 24), (0.05, 49)])
def test_the_etalon_form_on_a_sine(epsilon, most):
    x = np.linspace(0, 2 * np.pi, 201)
    etalons, refitted = (
        cover.approximate(KEY, x, np.sin(x), epsilon, form=f) for f in ("etalon", "refit")
    )
    assert 2 / epsilon <= len(etalons.rows) <= most + 1  # the curve travels 4, and each spans 2 eps
    assert len(refitted.rows) <= 4


@pytest.mark.parametrize("form", ["etalon", "smooth", "refit", "auto"])
@pytest.mark.parametrize("epsilon", [0.003, 0.5])
@pytest.mark.filterwarnings("ignore:With form='refit'")
def test_the_bound_holds_through_predict(form, epsilon):
    x, y = curve(90, dtype=float)
    frame = pd.DataFrame(x * [1, 1e-9, 1e6] + 1.7e9 * np.eye(3)[0]).assign(
        kind=["p", "q", None] * 30
    )
    targets = np.column_stack([y + 1e6, x[:, 0]])
    model = CoverRegressor(epsilon, form=form, random_state=0).fit(frame, targets)
    assert np.abs(model.predict(frame) - targets).max() == model.max_error_ <= epsilon
    assert np.abs(model.predict(frame[7:8]) - targets[7]).max() <= epsilon
    assert model.held_out_max_error_ > model.held_out_rmse_ > 0


def test_a_refit_that_swings_is_kept_only_on_request(monkeypatch):
    monkeypatch.setattr(probes.Probes, "misses", lambda self, net: np.full(len(self.x), 9.0))
    monkeypatch.setattr(approximation, "_GUARDED_FITS", 0)
    x = np.linspace(0, 6, 60)[:, None]
    assert cover.approximate(KEY, x, np.sin(x), 0.01).network.form != "sum"
    with pytest.warns(UserWarning, match="swings between"):
        assert cover.approximate(KEY, x, np.sin(x), 0.01, form="refit").network.form == "sum"


def test_the_held_out_error_foretells_the_error_between_rows():
    x, fresh = np.random.default_rng(0).uniform(-2, 2, (2, 400, 2))
    model = CoverRegressor(0.05, random_state=0).fit(x, np.sin(x.prod(axis=1)))
    rmse = np.sqrt(np.mean((model.predict(fresh) - np.sin(fresh.prod(axis=1))) ** 2))
    assert model.form_ == "refit" and 0.4 < rmse / model.held_out_rmse_ < 2.5


def test_a_tight_bound_does_not_swing_between_the_rows():
    fresh, x = np.split(np.random.default_rng(0).uniform(-2, 2, (10_400, 2)), [10_000])
    y, truth = np.sin(x.prod(axis=1)), np.sin(fresh.prod(axis=1))
    tight, loose = (
        np.abs(rbf.apply(cover.approximate(KEY, x, y, epsilon).network, fresh)[:, 0] - truth).max()
        for epsilon in (0.001, 0.1)
    )
    assert tight < min(loose, np.abs(y[cdist(fresh, x).argmin(axis=1)] - truth).max())


@pytest.mark.parametrize(("epsilon", "most"), [(0.2, 12), (0.1, 23), (0.05, 42)])
def test_the_smooth_form_blends_etalons_and_holds_between_the_rows(epsilon, most):
    x, dense = np.linspace(0, 2 * np.pi, 201), np.linspace(0, 2 * np.pi, 2001)[:, None]
    found = cover.approximate(KEY, x, np.sin(x), epsilon, form="smooth")
    shares = np.exp(-(((dense - x[found.rows]) / found.network.widths) ** 2))
    by_hand = shares @ np.sin(x[found.rows]) / shares.sum(axis=1)
    np.testing.assert_allclose(rbf.apply(found.network, dense)[:, 0], by_hand, atol=1e-9)
    assert len(found.rows) <= most and np.abs(by_hand - np.sin(dense[:, 0])).max() < 1.2 * epsilon


def test_each_output_may_have_its_own_bound():
    x, y = curve(90, dtype=float)
    targets = np.column_stack([1000 * y, x[:, 0] ** 2])
    misses = np.abs(
        CoverRegressor([100, 0.02], random_state=0).fit(x, targets).predict(x) - targets
    )
    assert 10 < misses[:, 0].max() <= 100 and misses[:, 1].max() <= 0.02
    with pytest.raises(ValueError, match="3 numbers, but y has 2"):
        CoverRegressor([1, 2, 3]).fit(x, targets)


def test_the_default_follows_the_trend_and_not_the_noise():
    x, y = datasets.load_diabetes(return_X_y=True)
    model, linear = CoverRegressor(random_state=0), linear_model.LinearRegression()
    ours, theirs = (m.fit(x[:300], y[:300]).score(x[300:], y[300:]) for m in (model, linear))
    assert ours > theirs - 0.03 and model.n_centers_ < 20
    assert np.abs(model.predict(x[:300]) - y[:300]).max() == model.epsilon_


def test_an_epsilon_out_of_reach_gives_the_best_attainable_which_is_met():
    x, y = [[0], [1], [1], [2]], [0.0, 1.0, 2.0, 9.0]
    with pytest.raises(ValueError, match=r"row 1 occurs again.*best attainable is 0\.5"):
        CoverRegressor(0.4).fit(x, y)
    assert CoverRegressor(0.5).fit(x, y).max_error_ == 0.5
    assert CoverRegressor(0).fit(x[::2], [0.1, 0.7]).max_error_ == 0


def test_too_many_rows_are_refused():
    with pytest.raises(ValueError, match="limit of 100,000"):
        CoverClassifier().fit(np.zeros((100_001, 1)), np.arange(100_001) % 2)
