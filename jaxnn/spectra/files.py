"""Spectrum files and folders."""

import csv
import dataclasses
import os
import warnings
from pathlib import Path

from jaxnn.core import checks
from jaxnn.spectra import columns, jcamp
from jaxnn.spectra.spectrum import Spectrum

MOST_BYTES = 2**26


class Spectra(list[Spectrum]):
    """A list of spectra. `failures` has the reason for each file of a folder that gave none."""

    def __init__(self) -> None:
        self.failures: dict[str, str] = {}


def _read_file(path: Path, x_unit: str, y_unit: str) -> list[Spectrum]:
    try:
        checks.check_size(path.stat().st_size, MOST_BYTES, "bytes", "Split the file.")
        text = path.read_text(encoding="utf-8-sig", errors="replace")
        found = jcamp.parse(text) if jcamp.is_jcamp(text) else [columns.parse(text, path.stem)]
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{path}, {error}") from None
    return [
        dataclasses.replace(
            one, path=str(path), x_unit=one.x_unit or x_unit, y_unit=one.y_unit or y_unit
        )
        for one in found
    ]


def read(path: str | os.PathLike[str], *, x_unit: str = "", y_unit: str = "") -> Spectra:
    """The spectra of a JCAMP-DX or two-column file, or of all files in a folder and below it.

    Values are as the file states them. `x_unit` and `y_unit` stand in where it states no unit.
    A folder's unreadable files are in the result's `failures`, and a warning says so.

    Raises:
        ValueError: if a single file is damaged. It names the file and the line.
    """
    root, found = Path(path), Spectra()
    if not root.is_dir():
        found += _read_file(root, x_unit, y_unit)
        return found
    for file in sorted(root.rglob("*")):
        if file.is_file() and not any(
            part.startswith(".") for part in file.relative_to(root).parts
        ):
            try:
                found += _read_file(file, x_unit, y_unit)
            except (ValueError, OSError) as error:
                found.failures[str(file)] = str(error)
    if found.failures:
        first = next(iter(found.failures.values()))
        warnings.warn(
            f"{len(found.failures)} files could not be read; see `failures`. The first: {first}",
            stacklevel=2,
        )
    return found
