"""The state of a search over a `Space` between generations, and its form in a checkpoint."""

import dataclasses
from typing import Any

import jax
import numpy as np

from jaxnn._runtime import draws
from jaxnn._runtime.records import PyTree, is_array
from jaxnn.population.grouping import Group
from jaxnn.population.padding import Shape
from jaxnn.search import evolution
from jaxnn.search.results import Trial
from jaxnn.search.spaces import Space

_NUMBERS = ("generation", "chromosomes", "parents", "objectives", "survivors")


@dataclasses.dataclass(frozen=True)
class Progress:
    """All that the next generation depends on.

    Attributes:
        marks: each trial's fitness at each rung of its race.
        groups: the padded shapes in use. They decide how results are rounded.
    """

    evolution: evolution.State
    trials: tuple[Trial, ...]
    marks: np.ndarray
    groups: tuple[Group, ...]


def as_sections(progress: Progress) -> dict[str, Any]:
    """Numbers only: the space rebuilds the rest, so a user's own model needs no saving."""
    trials = [
        vars(trial)
        | {
            "candidate": None,
            "networks": [list(filter(is_array, jax.tree.leaves(n))) for n in trial.networks],
        }
        for trial in progress.trials
    ]
    return {
        "evolution": {name: getattr(progress.evolution, name) for name in _NUMBERS},
        "trials": trials,
        "marks": progress.marks,
        "groups": [(*g.shape, g.lanes) for g in progress.groups if g.shape],
    }


def _filled(fresh: PyTree, arrays: list[np.ndarray]) -> PyTree:
    remaining = iter(arrays)
    return jax.tree.map(lambda leaf: next(remaining) if is_array(leaf) else leaf, fresh)


def from_sections(sections: dict[str, Any], start: Progress, space: Space) -> Progress:
    """Undoes `as_sections`, or gives `start` if no generation was saved."""
    if "evolution" not in sections:
        return start
    state, trials = dataclasses.replace(start.evolution, **sections["evolution"]), []
    for number, fields in enumerate(sections["trials"]):
        candidate = state.candidate(number)
        networks = tuple(
            _filled(space.init(draws.from_seed(0), candidate), arrays)
            for arrays in fields["networks"]
        )
        trials.append(Trial(**fields | {"candidate": candidate, "networks": networks}))
    groups = tuple(
        Group(Shape(waves, widths), lanes) for waves, widths, lanes, *_ in sections["groups"]
    )
    return Progress(state, tuple(trials), sections["marks"], groups)
