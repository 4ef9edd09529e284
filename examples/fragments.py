"""From a folder of infrared spectra and a table of SMILES to a saved model and a prediction.

    python examples/fragments.py FOLDER TABLE.csv UNKNOWN.jdx

The table has the columns name and smiles. With no arguments, it first writes a made-up collection.
"""

import csv
import itertools
import sys
from pathlib import Path

import numpy as np

import jaxnn
from jaxnn import plot, spectra

GROUPS = {
    "C(=O)C": [(1715, 15)],
    "O": [(3350, 120), (1050, 30)],
    "C#N": [(2250, 10)],
    "C=C": [(1640, 10), (910, 12)],
}


def write_spectrum(path: Path, groups: list[str], rng: np.random.Generator) -> None:
    x = np.arange(4000, 500, -8)
    bands = [
        (2930, 40),
        *(band for group in groups for band in GROUPS[group]),
        *zip(rng.uniform(600, 1500, 6), [15] * 6, strict=True),
    ]
    absorbance = sum(
        rng.uniform(0.3, 1) * np.exp(-(((x - at - rng.normal(0, 8)) / width) ** 2))
        for at, width in bands
    )
    np.savetxt(path, np.column_stack([x, 100 * 10**-absorbance]), "%.2f", ",", header="cm-1,%T")


def make_up_collection() -> list[str]:
    rng, rows = np.random.default_rng(0), ["name,smiles"]
    Path("made_up").mkdir(exist_ok=True)
    for number, (length, groups) in enumerate(
        itertools.product(range(1, 16), itertools.combinations_with_replacement(GROUPS, 2))
    ):
        write_spectrum(Path("made_up", f"{number}.csv"), sorted(set(groups)), rng)
        rows.append(f"{number},{'C' * length}({groups[0]}){groups[1]}")
    Path("made_up.csv").write_text("\n".join(rows))
    write_spectrum(Path("unknown.csv"), ["C(=O)C", "C#N"], rng)
    return ["made_up", "made_up.csv", "unknown.csv"]


folder, table, unknown = sys.argv[1:] or make_up_collection()

known = spectra.read(folder)
with open(table, encoding="utf-8-sig") as file:
    smiles = {row["name"]: row["smiles"] for row in csv.DictReader(file)}
wanted = {name: spectra.FRAGMENTS[name] for name in ("ketone", "alcohol", "nitrile", "alkene")}
model = spectra.FragmentClassifier(random_state=0).fit(
    known, spectra.label_spectra(known, smiles, wanted)
)
jaxnn.save("fragments.safetensors", model)

model, spectrum = jaxnn.load("fragments.safetensors"), spectra.read(unknown)[0]
(found,) = model.identify(spectrum)
print("found:", ", ".join(sorted(found)))
figure = plot.evidence(model, spectrum, next(iter(found), "ketone")).figure
figure.set_size_inches(9, 3)
figure.savefig("fragments.png", dpi=70)
