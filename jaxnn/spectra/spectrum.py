"""One spectrum, as its file states it, and the meaning of its units."""

import dataclasses
import re

import numpy as np

WAVENUMBERS, MICROMETRES, NANOMETRES, MASSES = "1/cm", "um", "nm", "m/z"
ABSORBANCE, TRANSMITTANCE, INTENSITY = "absorbance", "transmittance", "intensity"

_X_SPELLINGS = {
    WAVENUMBERS: r"1\s*/\s*cm|cm\W*(-|\u2212|\u207b)\W*(1|\u00b9)|wave\s*_?number",
    MICROMETRES: r"micro(met|n)|(?<![a-z])[u\u00b5\u03bc\ufffd]m(?![a-z])",
    NANOMETRES: r"nanomet|(?<![a-z])nm(?![a-z])",
    MASSES: r"m\s*/\s*[ze]|^m_?z$|mass|dalton",
}
_Y_SPELLINGS = {
    ABSORBANCE: r"absor|^(a|abs|au|od)\W*$|base 10|log\W*1\s*/\s*[rt]",
    TRANSMITTANCE: r"transm|reflect|^\W*[tr]\W*$",
    INTENSITY: r"intens|abund|count|arbitrary|kubelka",
}


@dataclasses.dataclass(frozen=True, eq=False)
class Spectrum:
    """A curve or a list of peaks.

    Attributes:
        x_unit, y_unit: as the file spells them; "" if it does not.
        header: a JCAMP-DX block's other labels, in capitals and without spaces, such as "MOLFORM".
        is_peaks: whether it lists peaks, between which there is nothing.
    """

    x: np.ndarray
    y: np.ndarray
    x_unit: str = ""
    y_unit: str = ""
    title: str = ""
    path: str = ""
    header: dict[str, str] = dataclasses.field(default_factory=dict, repr=False)
    is_peaks: bool = False

    @property
    def cas(self) -> str:
        """The CAS registry number, or ""."""
        return self.header.get("CASREGISTRYNO", "")

    @property
    def label(self) -> str:
        """Names it in a message."""
        return repr(self.title) + (f" in {self.path}" if self.path else "")


def _meaning(unit: str, spellings: dict[str, str]) -> str | None:
    return next(
        (name for name, pattern in spellings.items() if re.search(pattern, unit.strip().lower())),
        None,
    )


def x_kind(unit: str) -> str | None:
    """The unit of position that this text names, if any."""
    return _meaning(unit, _X_SPELLINGS)


def y_kind(unit: str) -> str | None:
    """The kind of signal that this text names, if any. Reflectance counts as transmittance."""
    return _meaning(unit, _Y_SPELLINGS)
