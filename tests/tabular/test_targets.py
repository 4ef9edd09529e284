"""Targets, weights and the rows that are learnt from."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from jaxnn.tabular import examples, outliers, targets


@pytest.mark.parametrize(
    "y",
    [
        pd.Series(pd.to_timedelta([1, None, 3], unit="D")),
        pd.Series(pd.to_datetime(["2020-01-01", None, "2020-01-03"])),
        ["1.5", "nan", "2"],
        ["1.5", "NaN", "2"],
        ["1.5", "inf", "2"],
        np.ma.masked_equal([1, -99, 3], -99),
        pd.array([1, None, 3], "Int64"),
        [[1, 2], [3, None], [4, 5]],
        pa.chunked_array([pa.array([1, None, 3]).dictionary_encode()]),
    ],
)
def test_each_kind_of_gap_in_a_target_is_named(y):
    with pytest.raises(ValueError, match=r"has a gap .* in row 1"):
        targets.read_numbers(y, "A regressor")


def test_the_label_none_is_a_class_and_a_printed_gap_is_reported():
    assert targets.read_labels(["None", "Mild"], "A classifier", False).tolist() == ["None", "Mild"]
    with pytest.warns(UserWarning, match=r"the text .*nan.* in row 2"):
        targets.read_labels(["None", "Mild", "nan"], "A classifier", False)


def test_balanced_classes_weigh_alike_in_sum():
    given = examples.of_table(np.zeros((4, 1)), [0, 0, 0, 1], [1, 1, 2, 12], None, np.asarray)
    assert given.weighted_by_class("balanced").weights.tolist() == [2, 2, 4, 8]


def test_rows_of_weight_0_may_hold_anything_and_other_rows_keep_their_numbers():
    def read(y):
        table = pd.DataFrame({"x": [np.inf, 1, 2, 3]})
        return examples.of_table(table, y, [0, 2, 2, 2], [None, "a", "b", "a"], targets.checked)

    given = read([None, 4, 5, 6])
    assert given.table["x"].tolist() == given.rows.tolist() == [1, 2, 3]
    assert given.y.tolist() == [4, 5, 6] and given.groups.tolist() == [0, 1, 0]
    assert given.relative_weights is None
    with pytest.raises(ValueError, match="in row 2"):
        read([None, 4, None, 6])
    with pytest.raises(ValueError, match="in row 1"):
        read([None, None, 5, 6])


def wild_rows(x, y):
    return outliers.wild_targets(y, lambda: x).tolist()


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("slips", [[100], [-9999] * 5, [-888] * 60, [80, -300, 1e6]])
def test_slips_and_codes_in_a_target_are_found(seed, slips):
    x = np.random.default_rng(seed).normal(size=(500, 4))
    y = np.sin(2 * x[:, 0]) + x[:, 1] + x[:, 2] / 2
    y[: len(slips)] = slips
    x = x[:, [0, 1, 3]]
    assert wild_rows(x, y) == list(range(len(slips)))
    assert len(wild_rows(np.tile(x, (5, 1)), np.tile(y, 5))) == 5 * len(slips)


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, n: rng.lognormal(0, 1.5, n),
        lambda rng, n: rng.lognormal(0, 3, n),
        lambda rng, n: rng.pareto(1.2, n),
        lambda rng, n: rng.standard_t(2, n),
        lambda rng, n: rng.negative_binomial(0.1, 0.05, n),
        lambda rng, n: (rng.random(n) < 0.03) * rng.lognormal(8, 1, n),
        lambda rng, n: (rng.random(n) < 0.005) * 1.0,
    ],
)
@pytest.mark.parametrize("copies", [1, 5])
def test_truly_skewed_targets_are_kept(draw, copies):
    rng = np.random.default_rng(0)
    x = np.tile(rng.normal(size=(500, 4)), (copies, 1))
    assert sum(bool(wild_rows(x, np.tile(draw(rng, 500), copies))) for _ in range(100)) <= 2


@pytest.mark.parametrize("cause", ["a flag", "a threshold", "a size"])
def test_huge_targets_with_a_cause_are_kept(cause):
    x, y = np.random.default_rng(0).normal(size=(2, 500, 4))
    rows = {"a flag": [3, 7], "a threshold": x[:, 0].argsort()[-4:], "a size": [9]}[cause]
    y[rows, 0] += 500
    if cause != "a threshold":
        assert len(wild_rows(x, y)) == len(rows)
        x[:, 0] = np.isin(np.arange(500), rows) * 100 + (cause == "a size") * x[:, 0]
    assert not wild_rows(x, y)
