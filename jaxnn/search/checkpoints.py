"""The state of a search between generations, and its file."""

import dataclasses
import hashlib
import os
import re
import warnings
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxnn.core import draws
from jaxnn.core.records import PyTree, is_array
from jaxnn.io import files
from jaxnn.search import evolution
from jaxnn.search.results import Trial
from jaxnn.search.spaces import Space
from jaxnn.training import placement
from jaxnn.training.grouping import Group
from jaxnn.training.padding import Shape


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


def digest(value: Any) -> str:
    """A short fingerprint of arrays or settings, the same in every process."""
    summary = hashlib.sha256()
    for leaf in jax.tree.leaves(value):
        if is_array(leaf) and leaf.dtype != object:
            summary.update(f"{leaf.dtype}{leaf.shape}".encode())
            summary.update(np.ascontiguousarray(leaf).data)
        else:
            summary.update(re.sub(r" at 0x[0-9a-fA-F]+", "", repr(leaf)).encode())
    return summary.hexdigest()[:16]


_NUMBERS = ("generation", "chromosomes", "parents", "objectives", "survivors")
_KIND = "search checkpoint"


def write(path: str | os.PathLike[str], progress: Progress, fingerprint: dict[str, str]) -> None:
    """Saves numbers only: the space rebuilds the rest, so a user's own model needs no saving."""
    if jax.process_index():
        return
    trials = [
        vars(trial)
        | {
            "candidate": None,
            "networks": [list(filter(is_array, jax.tree.leaves(n))) for n in trial.networks],
        }
        for trial in progress.trials
    ]
    content = {
        "kind": _KIND,
        "fingerprint": fingerprint,
        "evolution": {name: getattr(progress.evolution, name) for name in _NUMBERS},
        "trials": trials,
        "marks": progress.marks,
        "groups": [(*group.shape, group.lanes, group.brief) for group in progress.groups],
    }
    files.save(path, content)


def update(path: str | os.PathLike[str], progress: Progress, fingerprint: dict[str, str]) -> None:
    """Like `write`, but a disk that has filled up does not end the search."""
    try:
        write(path, progress, fingerprint)
    except OSError as error:
        warnings.warn(
            f"The search goes on, but its checkpoint is out of date: {error}", stacklevel=2
        )


def _read(path: Path) -> Any:
    """The file's content or None, as the first process sees it: others may have another disk."""
    stored = path.read_bytes() if jax.process_index() == 0 and path.exists() else b""
    stored = placement.agree(np.frombuffer(stored, np.uint8)).tobytes()
    return files.from_bytes(stored, str(path)) if stored else None


def _filled(fresh: PyTree, arrays: list[np.ndarray]) -> PyTree:
    remaining = iter(arrays)
    return jax.tree.map(lambda leaf: next(remaining) if is_array(leaf) else leaf, fresh)


def resume(
    path: str | os.PathLike[str], start: Progress, space: Space, fingerprint: dict[str, str]
) -> Progress:
    """The progress saved at `path`, or else `start`. Either is written, to try the path early."""
    content, progress = _read(Path(path)), start
    if content is not None:
        if not isinstance(content, dict) or content.get("kind") != _KIND:
            raise ValueError(f"{path} is not a search checkpoint. Choose another path.")
        if differences := [
            name for name, mine in fingerprint.items() if content["fingerprint"].get(name) != mine
        ]:
            raise ValueError(
                f"The checkpoint {path} was made with other {', '.join(differences)}. "
                "Restore them to resume it, or choose another path."
            )
        state, trials = dataclasses.replace(start.evolution, **content["evolution"]), []
        for number, fields in enumerate(content["trials"]):
            candidate = state.candidate(number)
            networks = tuple(
                _filled(space.init(draws.from_seed(0), candidate), arrays)
                for arrays in fields["networks"]
            )
            trials.append(Trial(**fields | {"candidate": candidate, "networks": networks}))
        groups = tuple(
            Group(Shape(waves, widths), *rest) for waves, widths, *rest in content["groups"]
        )
        progress = Progress(state, tuple(trials), content["marks"], groups)
    write(path, progress, fingerprint)
    return progress
