"""Sizing by formula, and an exact threshold network for any truth table."""

import math
from typing import Any

import numpy as np

from jaxnn.core import checks
from jaxnn.networks import mlp
from jaxnn.networks.mlp import MLP

MOST_BITS = 14

Term = tuple[Any, ...]  # for each input 0, 1, or `...` where it does not matter


def _check(**counts: int) -> None:
    for name, count in counts.items():
        checks.check_count(count, name)


def fewest_hidden_units(distinct_outputs: int) -> int:
    """ceil(log2 N): h threshold units have 2^h states. It is necessary, not sufficient.

    >>> fewest_hidden_units(8), fewest_hidden_units(9)
    (3, 4)
    """
    _check(distinct_outputs=distinct_outputs)
    return (int(distinct_outputs) - 1).bit_length()


def regions(units: int, inputs: int) -> int:
    """The most regions into which so many hyperplanes cut the space (Mirchandani and Cao, 1989).

    >>> regions(3, 2), regions(4, 2)
    (7, 11)
    """
    checks.check_count(units, "units", least=0)
    checks.check_count(inputs, "inputs", least=0)
    return sum(math.comb(units, k) for k in range(min(units, inputs) + 1))


def units_for_regions(wanted: int, inputs: int) -> int:
    """The fewest hidden threshold units that can make `wanted` regions."""
    _check(wanted=wanted, inputs=inputs)
    low, high = 0, int(wanted) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if regions(middle, inputs) >= wanted else (middle + 1, high)
    return low


def separable_labellings(points: int, inputs: int, *, bias: bool = True) -> int:
    """How many labellings of points in general position one threshold unit realises (Cover, 1965).

    >>> separable_labellings(4, 2)  # all 16, but for XOR and its negation
    14
    """
    _check(points=points, inputs=inputs)
    return 2 * regions(points - 1, inputs + bias - 1)


def weights_to_store(patterns: int, inputs: int, outputs: int) -> tuple[float, float]:
    """Bounds on the weights that one hidden layer needs to memorise so many patterns.

    For Q patterns, n inputs and m outputs they are m Q / (1 + log2 Q) and
    m (Q / n + 1) (n + m + 1) + m. Divide by n + m for the hidden units.
    """
    _check(patterns=patterns, inputs=inputs, outputs=outputs)
    low = outputs * patterns / (1 + math.log2(patterns))
    return low, outputs * (patterns / inputs + 1) * (inputs + outputs + 1) + outputs


def _index(term: Term) -> tuple[Any, ...]:
    return tuple(slice(None) if bit is ... else bit for bit in term)


def _merged_terms(ones: np.ndarray) -> list[Term]:
    """Product terms that cover exactly the true cells of a cube, and of which none can go."""
    covers, terms = np.zeros(ones.shape, np.int32), []
    # Cells with few true neighbours have few choices, so they choose first.
    neighbours = sum(np.flip(ones, axis).astype(int) for axis in range(ones.ndim))
    for cell in np.argwhere(ones)[np.argsort(np.asarray(neighbours)[ones], kind="stable")]:
        term = tuple(cell.tolist())
        if covers[term]:
            continue
        while wider := [
            grown
            for axis, bit in enumerate(term)
            if bit is not ...
            and ones[_index(grown := (*term[:axis], ..., *term[axis + 1 :]))].all()
        ]:
            term = max(wider, key=lambda grown: np.sum(covers[_index(grown)] == 0))
        covers[_index(term)] += 1
        terms.append(term)
    needed = []
    for term in terms:
        if np.min(covers[_index(term)]) > 1:
            covers[_index(term)] -= 1
        else:
            needed.append(term)
    return needed


def from_truth_table(table: Any) -> MLP:
    """A two-layer threshold network that computes a function of up to 14 bits exactly.

    Row i of `table` holds the output bits for the input whose bits, highest first, spell i. Each
    hidden unit is a merged product term, of an output or of its negation, whichever needs fewer.

    >>> majority = from_truth_table([0, 0, 0, 1, 0, 1, 1, 1])
    >>> majority.sizes, mlp.apply(majority, [1, 0, 1]).tolist()
    ((3, 3, 1), [1.0])
    """
    table = np.asarray(table)
    bits = max(len(table), 1).bit_length() - 1
    if not bits or len(table) != 2**bits or table.ndim > 2 or not np.isin(table, (0, 1)).all():
        raise ValueError(
            f"A truth table has 2, 4, 8, ... rows of 0 and 1; got shape {table.shape}."
        )
    checks.check_size(bits, MOST_BITS, "input bits", "Train a network instead.")
    chosen = []
    for ones in table.reshape(len(table), -1).T.astype(bool).reshape(-1, *[2] * bits):
        plain, negated = _merged_terms(ones), _merged_terms(~ones)
        chosen.append(
            (1, dict.fromkeys(plain))
            if len(plain) <= len(negated)
            else (-1, dict.fromkeys(negated))
        )
    terms = list(dict.fromkeys(term for _, own in chosen for term in own)) or [(...,) * bits]
    first = np.array([[0 if bit is ... else 2 * bit - 1 for bit in term] for term in terms])
    second = [[sign * (term in own) for term in terms] for sign, own in chosen]
    biases = 0.5 - (first > 0).sum(axis=1), [-sign / 2 for sign, _ in chosen]
    return mlp.from_weights([first, np.array(second)], biases, "step", output_activation="step")
