"""The file in which a search keeps what it has finished."""

import hashlib
import os
import re
import warnings
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxnn._runtime.records import is_array
from jaxnn.io import files
from jaxnn.population import placement

_KIND = "search checkpoint"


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


def _read(path: Path) -> Any:
    """The file's content or None, as the first process sees it: others may have another disk."""
    stored = path.read_bytes() if jax.process_index() == 0 and path.exists() else b""
    stored = placement.agree(np.frombuffer(stored, np.uint8)).tobytes()
    return files.from_bytes(stored, str(path)) if stored else None


class Checkpoint:
    """Named sections of a search's state, read from `path`. With no path, nothing is written."""

    def __init__(self, path: str | os.PathLike[str] | None) -> None:
        self._path = path
        content = None if path is None else _read(Path(path))
        if content is not None and (not isinstance(content, dict) or content.get("kind") != _KIND):
            raise ValueError(f"{path} is not a search checkpoint. Choose another path.")
        self.sections: dict[str, Any] = content or {"kind": _KIND}

    def lacks(self, name: str) -> bool:
        """Whether the file is from a search that was not made from anything of this name."""
        return name not in self.sections.get("fingerprint", [name])

    def claim(self, made_from: dict[str, Any], newer: dict[str, Any]) -> None:
        """Refuses a file that was made from anything else. Then writes, to try the path early.

        `newer` is more that it was made from, which a file of an earlier release may not record.
        """
        if self._path is None:
            return
        mine = {name: digest(value) for name, value in (made_from | newer).items()}
        its = {name: mine[name] for name in newer} | self.sections.get("fingerprint", mine)
        if differences := [name for name in mine | its if mine.get(name) != its.get(name)]:
            raise ValueError(
                f"The checkpoint {self._path} was made with other {', '.join(differences)}. "
                "Restore them to resume it, or choose another path."
            )
        self.sections["fingerprint"] = mine
        self._write()

    def update(self, **sections: Any) -> None:
        """Replaces these sections. A disk that has filled up does not end the search."""
        self.sections |= sections
        try:
            self._write()
        except OSError as error:
            warnings.warn(
                f"The search goes on, but its checkpoint is out of date: {error}", stacklevel=2
            )

    def _write(self) -> None:
        if self._path is not None and not jax.process_index():
            files.save(self._path, self.sections)
