import tracemalloc

import jax
import numpy as np
import pytest
from scipy.spatial.distance import cdist

from jaxnn import distances
from jaxnn.tabular import scales

RNG = np.random.default_rng(0)
nearest = jax.jit(distances.nearest, static_argnames=("gaps", "rank"))


@pytest.mark.parametrize("columns", [2, 8])
def test_winners_are_exact_at_any_offset_and_over_several_blocks(columns):
    def points(count, offsets):
        return (RNG.normal(size=(count, columns)) + RNG.choice(offsets, (count, 1))).astype("f")

    for offsets in ([0], [100], [0, 10_000]):
        x, prototypes = points(1301, offsets), points(600, offsets)
        table, found = cdist(x, prototypes, "sqeuclidean"), nearest(prototypes, x, rank=2)
        np.testing.assert_allclose(found.squared, np.sort(table)[:, :2], rtol=1e-4)
        np.testing.assert_allclose(
            np.take_along_axis(table, np.asarray(found.index), 1), found.squared, rtol=1e-5
        )


@pytest.mark.parametrize("columns", [3, 6])
def test_gaps_are_left_out_and_handicaps_added(columns):
    x, prototypes = RNG.normal(size=(50, columns)), RNG.normal(size=(7, columns))
    x[RNG.random(x.shape) < 0.3] = np.nan
    table, handicaps = np.nansum((x[:, None] - prototypes) ** 2, axis=2), RNG.random(7).astype("f")
    found = nearest(prototypes, x, gaps=True, handicaps=handicaps)
    assert found.index.tolist() == (table + handicaps).argmin(axis=1).tolist()
    np.testing.assert_allclose(found.squared, table[np.arange(50), found.index], atol=1e-5)


def test_memory_does_not_grow_with_rows_times_prototypes():
    shapes = [jax.ShapeDtypeStruct((rows, 200), np.float32) for rows in (1000, 1_000_000)]
    assert nearest.lower(*shapes).compile().memory_analysis().temp_size_in_bytes < 1e8


def test_neighbours_on_the_host_need_no_table_of_all_pairs():
    points = RNG.normal(size=(4000, 2))
    tracemalloc.start()
    distances.neighbours(points, points, 3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4000 * 4000 * 8 / 5


def test_a_range_ignores_one_wild_value_but_not_a_sparse_column():
    ages = np.r_[np.linspace(20, 70, 199), 455]
    pixels = np.r_[np.zeros(190), np.geomspace(1, 250, 10)]
    fitted = scales.by_range([ages, pixels])
    assert fitted.factor == pytest.approx((1 / 50, 1 / 250))
    table = np.column_stack([ages, pixels])
    np.testing.assert_allclose(fitted.undo(fitted(table)), table, atol=1e-9)


@pytest.mark.parametrize(("rows", "count"), [(1, 2), (600, 2), (50, 7)])
@pytest.mark.parametrize("gaps", [False, True])
def test_winners_hold_in_tables_that_the_compiler_could_work_out_twice(rows, count, gaps):
    rng = np.random.default_rng(0)
    x, prototypes = rng.normal(size=(rows, 3)), rng.normal(size=(count, 3))
    found = nearest(prototypes, x, gaps=gaps)
    assert found.index.tolist() == cdist(x, prototypes).argmin(axis=1).tolist()
