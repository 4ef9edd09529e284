import numpy as np
import pytest

from jaxnn.tabular import holdout, scales
from tests.helpers import KEY, blobs


def test_folds_are_stratified_and_cover_every_row_once():
    x, y = blobs(150)
    folds = holdout.split(KEY, x, 5, 0.2, labels=y)
    assert sorted(np.concatenate([fold.valid for fold in folds])) == list(range(150))
    for fold in folds:
        assert np.bincount(y[fold.valid]).tolist() == [10, 10, 10]
        assert sorted([*fold.train, *fold.valid]) == list(range(150))


@pytest.mark.parametrize("fraction", [0.1, 0.3, 0.6])
def test_the_fraction_is_held_out(fraction):
    (fold,) = holdout.split(KEY, blobs(200)[0], 1, fraction)
    assert len(fold.valid) == 200 * fraction


@pytest.mark.parametrize("by_copies", [True, False])
def test_copies_and_groups_stay_on_one_side(by_copies):
    origin = np.random.default_rng(0).integers(60, size=300)
    x = blobs(60)[0][origin] if by_copies else blobs(300)[0]
    for fold in holdout.split(KEY, x, 4, 0.25, groups=None if by_copies else origin):
        assert len(fold.valid) and not set(origin[fold.train]) & set(origin[fold.valid])


def test_rare_classes_stay_in_training_and_weightless_rows_go_nowhere():
    x, y = blobs(90)
    y[:3] = 3, 4, 4
    for fold in holdout.split(KEY, x, 5, 0.2, labels=y, weights=np.arange(90) < 80):
        assert {0, 1, 2} <= set(fold.train) and max(*fold.train, *fold.valid) == 79


def test_few_distinct_rows_are_all_trained_on():
    (fold,) = holdout.split(KEY, np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (5, 1)), 1, 0.2)
    assert len(fold.train) == len(fold.valid) == 20 and not fold.holds_out


@pytest.mark.parametrize(("levels", "noise"), [(30, 0), (100, 1)])
def test_inputs_that_recur_are_split_by_row(levels, noise):
    x = np.arange(1000) % levels
    y = x + noise * np.random.default_rng(0).normal(size=1000)
    (fold,) = holdout.split(KEY, x, 1, 0.2, targets=y)
    assert fold.holds_out and set(x[fold.valid]) <= set(x[fold.train])


def test_scaling_ignores_units_rounding_and_wild_values():
    z = np.random.default_rng(0).normal(size=200)
    rounding = np.where(z > 0, 0.1 + 0.2, 0.3)
    wild = np.append(z[:-1], 1e9)
    table = np.column_stack([z, 1e-9 * z, 1.7e9 + z, rounding, wild])
    scaled = scales.by_quartiles(list(table.T))(table)
    np.testing.assert_allclose(scaled[:, 1:3], scaled[:, [0, 0]], atol=1e-6)
    assert not scaled[:, 3].any()
    assert scaled[:-1, 4].std() > 0.5 and scaled[-1, 4] < 50
