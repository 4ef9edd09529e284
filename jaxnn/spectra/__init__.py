"""From spectrum files to the structural fragments that a compound contains."""

from jaxnn.spectra.classifier import FragmentClassifier
from jaxnn.spectra.files import Spectra, read
from jaxnn.spectra.grids import common_grid, on_grid, standard
from jaxnn.spectra.labels import FRAGMENTS, Labels, label_smiles, label_spectra
from jaxnn.spectra.spectrum import Spectrum

__all__ = [
    "FRAGMENTS", "FragmentClassifier", "Labels", "Spectra", "Spectrum", "common_grid",
    "label_smiles", "label_spectra", "on_grid", "read", "standard",
]  # fmt: skip
