import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from jaxnn._runtime import batching, draws
from tests.helpers import KEY


def test_numpy_and_jax_agree_whatever_the_shape():
    on_host = draws.bits(draws.fold(KEY, 3), 2, (9, 11))
    traced = jax.jit(lambda key: draws.bits(draws.fold(key, 3), 2, (4, 5)))(jax.random.key(7))
    np.testing.assert_array_equal(traced, on_host[:4, :5])


def test_draws_are_uniform_and_unrelated():
    table = draws.uniform(KEY, 0, (300, 300))
    assert stats.kstest(table.ravel(), "uniform", (-1, 2)).pvalue > 0.001
    others = [np.roll(table, 1, 0), np.roll(table, 1, 1), draws.uniform(KEY, 1, (300, 300))]
    others += [
        draws.uniform(key, 0, (300, 300)) for key in (KEY + np.uint32(1), draws.fold(KEY, 0))
    ]
    for other in others:
        assert abs(np.corrcoef(table.ravel(), other.ravel())[0, 1]) < 0.015


def test_a_seed_is_not_a_key():
    with pytest.raises(TypeError, match=r"jax\.random\.key"):
        draws.words(0)


def test_shuffle_is_a_permutation_for_any_count():
    shuffle = jax.jit(batching.shuffled, static_argnums=2)
    for count in [1, 2, 3, 17, 64, 255, 256]:
        order = np.asarray(shuffle(draws.fold(KEY, count), count, 256))
        assert sorted(order[:count]) == list(range(count))
        assert order.max() < count


def test_shuffle_mixes_sorted_rows_as_a_true_shuffle_would():
    keys = jax.random.split(jax.random.key(0), 50)
    orders = np.asarray(jax.vmap(lambda key: batching.shuffled(key, 3200, 3200))(keys))
    first_half = (orders < 1600).reshape(-1, 32).mean(axis=1)
    assert first_half.std() == pytest.approx(0.5 / 32**0.5, rel=0.15)
    assert (np.abs(np.diff(orders)) == 1).mean() < 0.02


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize(("count", "batch_size"), [(10, 4), (3, 8), (8, 4), (5, None), (4, 1)])
def test_every_row_is_visited_once(count, batch_size, masked):
    def visit(seen, batch, real):
        counts = jnp.arange(len(batch)) < (len(batch) if real is None else real)
        return seen.at[batch].add(counts.astype(int))

    rows = batching.first_rows(count, batch_size, 16 if masked else None)
    seen = batching.sweep(visit, jnp.zeros(count, int), np.arange(count), rows, KEY, masked=masked)
    assert seen.tolist() == [1] * count
