import numpy as np
import pytest

from jaxnn import genetic
from jaxnn.search import genes
from jaxnn.search.genes import Choice, Integer
from tests.helpers import KEY


@pytest.mark.parametrize(
    "options", [[1, 1.0, True], [(0,), (False,), [0]], [np.ones(2), np.ones(3), None, np.nan]]
)
def test_each_option_of_a_choice_is_asked_for(options):
    candidates, _ = genetic.ask(genetic.init(KEY, {"a": Choice(options)}))
    assert sorted(repr(c["a"]) for c in candidates) == sorted(map(repr, options))


def test_a_value_of_another_type_finds_its_equal():
    gene = Choice([0.5, 2.0, 2])
    assert [gene.place(value) for value in (2, 2.0, np.int64(2), 3)] == [2, 1, 1, None]


@pytest.mark.parametrize(("options", "needed"), [([1, 1.0], (1.0,)), (["elu", "relu"], "relu")])
def test_a_gene_counts_only_for_the_option_that_it_needs(options, needed):
    space = {"a": Choice(options), "b": Integer(0, 0, needs=("a", needed))}
    assert ["b" in genes.decode(space, np.full(2, unit)) for unit in (0.1, 0.9)] == [False, True]


def test_an_integer_has_whole_bounds():
    assert list(Integer(1.0, 3.0).values()) == [1, 2, 3]
    with pytest.raises(ValueError, match="whole bounds"):
        Integer(1.5, 3)
