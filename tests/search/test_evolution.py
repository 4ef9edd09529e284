import numpy as np
import pytest

from jaxnn import genetic, pareto
from jaxnn._runtime import draws
from jaxnn.search.genes import Choice, Integer, Real
from tests.helpers import KEY

BOWL = {f"x{i}": Real(-1, 1) for i in range(6)}


def bowl(candidate):
    return sum((value - 0.3) ** 2 for value in candidate.values())


def evolve(genes, error, generations, operators=genetic.OPERATORS, size=lambda c: 1, key=KEY):
    state, asked = genetic.init(key, genes), []
    for _ in range(generations):
        candidates, state = genetic.ask(state, operators)
        state = genetic.tell(
            state, list(map(error, candidates)), list(map(size, candidates)), operators
        )
        asked.append(candidates)
    return state, asked


@pytest.mark.parametrize("seed", range(5))
def test_ranks_match_peeling_fronts_off(seed):
    points = np.random.default_rng(seed).integers(8, size=(40, 2)).astype(float)
    left, expected = set(range(40)), {}
    while left:
        beaten = {
            i
            for i in left
            for j in left
            if all(points[j] <= points[i]) and any(points[j] < points[i])
        }
        expected |= dict.fromkeys(left - beaten, len(set(expected.values())))
        left = beaten
    assert pareto.ranks(points).tolist() == [expected[i] for i in range(40)]
    cells = [(points <= (a, b)).all(axis=1).any() for a in range(6) for b in range(7)]
    assert pareto.hypervolume(points, (6, 7)) == sum(cells)


def test_order_prefers_the_ends_and_the_uncrowded_and_puts_failures_last():
    points = np.array([[np.nan, 0], [0, 10], [1, 9], [2, 8], [6, 4], [10, 0], [7, 7]])
    assert pareto.order(points).tolist() == [1, 5, 4, 3, 2, 6, 0]


def test_genes_cover_their_ranges_on_their_scales():
    units = (np.arange(1000) + 0.5) / 1000
    assert np.bincount([Integer(1, 4).decode(u) for u in units]).tolist() == [0, 250, 250, 250, 250]
    assert Real(1e-4, 1, log=True).decode(0.5) == pytest.approx(0.01)
    wide = Integer(1, 255, log=True)
    assert [wide.decode(u) for u in (0, 0.501, 1)] == [1, 16, 255]
    assert all(wide.decode(wide.encode(n)) == n for n in range(1, 256))


def test_evolution_beats_random_search_and_never_loses_its_best():
    redraw = genetic.Operators(mutate=lambda key, c, genes: draws.generator(key).random(c.shape))
    state, asked = evolve(BOWL, bowl, 25)
    assert bowl(state.best) == min(bowl(c) for generation in asked for c in generation)
    assert state.objectives[:, 0].argmin() in state.survivors
    assert bowl(state.best) < bowl(evolve(BOWL, bowl, 25, redraw)[0].best) / 10


def test_selection_on_error_and_size_spreads_along_the_front():
    genes = {"size": Integer(1, 100), "flaw": Real(0, 1)}
    state, _ = evolve(genes, lambda c: 1 / c["size"] + c["flaw"], 30, size=lambda c: c["size"])
    survivors = [state.candidate(row) for row in state.survivors]
    assert min(c["size"] for c in survivors) == 1 and max(c["size"] for c in survivors) > 50
    assert np.median([c["flaw"] for c in survivors]) < 0.02


def test_a_small_space_is_spent_without_repeats():
    genes = {
        "a": Integer(1, 3),
        "b": Choice(["x", "y"]),
        "c": Integer(1, 8, log=True, needs=("a", (3,))),
    }
    _, asked = evolve(genes, lambda c: c["a"], 3)
    assert list(map(len, asked)) == [16, 4, 0]
    assert len({tuple(c.items()) for generation in asked for c in generation}) == 20


def test_a_failed_candidate_cannot_win():
    state, _ = evolve(BOWL, lambda c: np.nan if c["x0"] > 0 else bowl(c), 5)
    assert state.best["x0"] <= 0 and np.isfinite(state.objectives[state.survivors, 0]).all()


@pytest.mark.parametrize(
    "change",
    [
        {"select": lambda key, objectives, count: np.zeros(count, int)},
        {"crossover": lambda key, first, second: (first + second) / 2},
        {"mutate": lambda key, chromosomes, genes: chromosomes / 2},
        {"survive": lambda objectives, count: np.arange(count)},
    ],
)
def test_each_operator_can_be_replaced_and_the_key_fixes_the_rest(change):
    assert (
        evolve(BOWL, bowl, 3)[1]
        == evolve(BOWL, bowl, 3)[1]
        != evolve(BOWL, bowl, 3, genetic.Operators(**change))[1]
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Real(0, 1, log=True), "log scale"),
        (lambda: Integer(5, 1), "low <= high"),
        (lambda: Choice("relu"), "list of options"),
        (lambda: genetic.init(KEY, {"a": (1, 2)}), "must be an Integer"),
        (
            lambda: genetic.tell(genetic.ask(genetic.init(KEY, BOWL))[1], [1.0]),
            "16 candidates await",
        ),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
