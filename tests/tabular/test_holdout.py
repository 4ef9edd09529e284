import numpy as np
import pandas as pd
import pytest

from jaxnn.core import samples
from jaxnn.tabular import holdout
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


SHOPS = np.eye(100)[np.arange(1000) % 100]
SIZES = np.random.default_rng(0).normal(size=(100, 2))[np.arange(1000) % 100]


@pytest.mark.parametrize(
    ("x", "noise", "recurs"),
    [
        (np.arange(1000) % 30, 0, True),
        (np.arange(1000) % 30, 1, True),
        (SHOPS, 0, True),
        (np.hstack([SHOPS, SIZES]), 1, True),
        (np.hstack([SHOPS, SIZES]), 0, False),
        (SIZES, 0, False),
        (SIZES, 1, False),
        (np.tile(SIZES[:40], (25, 1)), 1, False),
    ],
)
def test_inputs_that_recur_are_split_by_row_and_repeated_measurements_are_not(x, noise, recurs):
    kinds = np.unique(x, axis=0, return_inverse=True)[1]
    y = kinds + noise * np.random.default_rng(0).normal(size=1000)
    (fold,) = holdout.split(KEY, x, 1, 0.2, targets=y)
    held, trained = set(kinds[fold.valid]), set(kinds[fold.train])
    assert fold.holds_out and (held <= trained if recurs else not held & trained)


@pytest.mark.parametrize("gap", [None, np.nan, pd.NA])
def test_a_gap_in_the_groups_is_named(gap):
    with pytest.raises(ValueError, match="groups has a gap in row 2"):
        holdout.split(KEY, np.arange(4), 1, 0.5, groups=["a", "b", gap, "a"])


def test_groups_may_mix_numbers_and_text():
    (fold,) = holdout.split(KEY, np.arange(4), 1, 0.5, groups=["a", 1, 1, "a"])
    assert fold.valid.tolist() in ([0, 3], [1, 2])


@pytest.mark.parametrize("period", [2, 3, 4, 6, 7, 12, 24])
@pytest.mark.parametrize("count", [6000, 6144, 24_576])
def test_a_sample_sees_every_phase_of_any_period(period, count):
    rows = samples.rows(count, 1024)
    assert len(set(rows)) == 1024 and rows.max() < count
    assert np.bincount(rows % period, minlength=period).min() > 0.5 * 1024 / period
