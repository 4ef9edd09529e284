"""Which fragments each structure contains, by RDKit's SMARTS matching."""

import dataclasses
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxnn.spectra.spectrum import Spectrum

_AMINE_CARBON = "[#6;!$(C=[O,S,N]);!$(C#N)]"
FRAGMENTS = {
    "methyl": "[CX4H3]",
    "methylene": "[CX4H2]",
    "alkene": "[CX3]=[CX3]",
    "alkyne": "[CX2]#[CX2]",
    "aromatic": "a",
    "aromatic nitrogen": "n",
    "alcohol": "[OX2H][CX4]",
    "phenol": "[OX2H]c",
    "ether": "[OX2;!a]([#6;!$(C=O)])[#6;!$(C=O)]",
    "carbonyl": "[#6X3]=[OX1]",
    "aldehyde": "[CX3;$([CH2]),$([CH1][#6])]=[OX1]",
    "ketone": "[#6][CX3](=[OX1])[#6]",
    "carboxylic acid": "[CX3](=[OX1])[OX2H]",
    "ester": "[CX3;$([CH1]),$(C[#6])](=[OX1])[OX2][#6;!$(C=O)]",
    "amide": "[CX3](=[OX1])[NX3]",
    "primary amine": f"[NX3H2]{_AMINE_CARBON}",
    "secondary amine": f"[NX3H1]({_AMINE_CARBON}){_AMINE_CARBON}",
    "tertiary amine": f"[NX3H0]({_AMINE_CARBON})({_AMINE_CARBON}){_AMINE_CARBON}",
    "nitrile": "[CX2]#[NX1]",
    "nitro": "[#6][NX3+](=[OX1])[OX1-]",
    "fluoride": "[#6]F",
    "chloride": "[#6]Cl",
    "bromide": "[#6]Br",
    "thioether": "[#6][SX2][#6]",
    "sulfonyl": "[SX4](=[OX1])=[OX1]",
}


@dataclasses.dataclass(frozen=True)
class Labels:
    """One row for each structure or spectrum that was given, in its order.

    Attributes:
        y: 1 where a fragment is present and 0 where it is not. A row that failed is all NaN.
        compounds: a key that stereoisomers share, for `groups`; "" where a row failed.
        failures: the reason, by row number.
    """

    y: np.ndarray
    fragments: tuple[str, ...]
    compounds: np.ndarray
    failures: dict[int, str]


def _labelled(
    smiles: Sequence[Any], fragments: Mapping[str, str], failures: dict[int, str]
) -> Labels:
    try:
        from rdkit import Chem, rdBase
    except ImportError as error:
        raise ImportError(
            "Labels from SMILES need RDKit: run `pip install rdkit`, or `pip install "
            '".[chem]"` in a clone.'
        ) from error

    y, compounds = np.full((len(smiles), len(fragments)), np.nan), np.full(len(smiles), "", object)
    with rdBase.BlockLogs():
        patterns = {name: Chem.MolFromSmarts(pattern) for name, pattern in fragments.items()}
        if bad := [
            name
            for name, pattern in patterns.items()
            if pattern is None or not pattern.GetNumAtoms()
        ]:
            raise ValueError(f"The SMARTS patterns of {bad} are not valid.")
        for row, text in enumerate(smiles):
            # RDKit would read what follows a space as a name, and so accept half a structure.
            is_one_word = isinstance(text, str) and len(text.split()) == 1
            if is_one_word and (molecule := Chem.MolFromSmiles(text.strip())):
                y[row] = [molecule.HasSubstructMatch(pattern) for pattern in patterns.values()]
                compounds[row] = Chem.MolToSmiles(molecule, isomericSmiles=False)
            else:
                failures.setdefault(row, f"{text!r} is not valid SMILES.")
    if failures:
        row = min(failures)
        warnings.warn(
            f"{len(failures)} rows have no labels; see `failures`. Row {row}: {failures[row]}",
            stacklevel=3,
        )
    return Labels(y, tuple(fragments), compounds, dict(sorted(failures.items())))


def label_smiles(smiles: Sequence[str], fragments: Mapping[str, str] = FRAGMENTS) -> Labels:
    """The labels of each structure. `fragments` has a SMARTS pattern for each name."""
    return _labelled(list(smiles), fragments, {})


def _plain(name: Any) -> str:
    return " ".join(str(name).casefold().split())


def label_spectra(
    spectra: Sequence[Spectrum], smiles: Any, fragments: Mapping[str, str] = FRAGMENTS
) -> Labels:
    """The labels of each spectrum, from a dict or series of SMILES by name.

    A name may be the CAS number, the file's name with or without its ending, or the title. Case
    and spacing do not matter.
    """
    known: dict[str, set[Any]] = {}
    for name, text in smiles.items():
        known.setdefault(_plain(name), set()).add(text)
    matched, failures = [], {}
    for row, one in enumerate(spectra):
        names = [
            name for name in (one.cas, Path(one.path).name, Path(one.path).stem, one.title) if name
        ]
        found = next((known[_plain(name)] for name in names if _plain(name) in known), set())
        matched.append(next(iter(found)) if len(found) == 1 else None)
        if len(found) != 1:
            failures[row] = (
                f"{'Several structures are' if found else 'No structure is'} named any of {names}."
            )
    return _labelled(matched, fragments, failures)
