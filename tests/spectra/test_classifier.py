import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import jaxnn
from jaxnn import spectra
from jaxnn.search.settings import Budget, Settings
from jaxnn.spectra import FragmentClassifier, Spectrum, learning, novelty
from tests.helpers import KEY

BANDS = {"ketone": 1715, "$nitrile$": 2250, "alcohol": 3350}
QUICK = {"n_members": 2, "random_state": 0}


def curves(count, seed, start=500):
    rng, x = np.random.default_rng(seed), np.arange(start, 4001, 25.0)
    y = rng.random((count, 3)) < [0.5, 0.15, 0.5]
    centers = np.array([*BANDS.values(), 2930, 1200]) + rng.normal(0, 15, (count, 5))
    heights = np.column_stack([y, np.ones((count, 2))]) * rng.uniform(0.4, 1, (count, 5))
    table = (heights[..., None] * np.exp(-(((x - centers[..., None]) / 50) ** 2))).sum(axis=1)
    return [Spectrum(x, 10**-row, "1/cm", "transmittance") for row in table], pd.DataFrame(
        y, columns=list(BANDS)
    )


def peaks(count, seed):
    """A loss of 18 from the heaviest peak means the fragment, wherever that peak is."""
    rng, table, rows = np.random.default_rng(seed), np.zeros((count, 120)), np.arange(count)
    ion, y = rng.integers(60, 119, count), rng.integers(2, size=count)
    table[rows, ion] = 0.3
    table[rows, ion - 17 - y] = 0.6
    table[rows, rng.integers(10, 40, count)] = 1
    return table, np.column_stack([y, 0 * y])


@pytest.fixture(scope="module")
def model():
    return FragmentClassifier(**QUICK).fit(*curves(200, 0))


def test_a_saved_model_reads_spectra_of_another_range_and_unit(model):
    given, y = curves(60, 1, start=1400)
    given = [Spectrum(1e4 / one.x, 100 * one.y, "um", "%T") for one in given]
    jaxnn.save("model", model)
    loaded = jaxnn.load("model")
    np.testing.assert_array_equal(loaded.predict_proba(given), model.predict_proba(given))
    assert loaded.score(given, y) > 0.95 and loaded.network_[0].filters
    assert [set(found) for found in loaded.identify(curves(9, 1)[0])] == [
        set(y.columns[row]) for row in curves(9, 1)[1].to_numpy()
    ]


def test_the_report_is_scikit_learns_in_any_order_of_columns(model):
    given, y = curves(60, 1)
    y.iloc[:20] = ~y.iloc[:20]
    report = model.report(given, y.iloc[:, ::-1])
    expected = metrics.precision_recall_fscore_support(y, model.predict(given), average=None)
    np.testing.assert_allclose(
        [report[name] for name in ("precision", "recall", "f1", "support")], expected
    )


def test_odd_spectra_are_flagged_or_refused(model):
    x = model.grid_
    odd = [
        Spectrum(x, y, "1/cm", "A")
        for y in (np.sin(x / 40), 0 * x, np.random.default_rng(0).random(len(x)))
    ]
    assert model.is_unfamiliar(odd).all() and model.is_unfamiliar(curves(100, 2)[0]).mean() < 0.1
    with pytest.warns(UserWarning, match="unlike the training set"):
        model.identify(odd[0])
    for spectrum, message in (
        (Spectrum(x, x, "m/z"), "is in m/z"),
        (Spectrum(x / 1e3, x, "", "A"), "no point on the grid"),
    ):
        with pytest.raises(ValueError, match=message):
            model.predict(spectrum)


@pytest.mark.parametrize("copies", [1, 4])
def test_no_stored_average_is_one_training_spectrum(copies):
    # Each spectrum has a peak of its own, so an average shows which spectra are in it.
    table = np.hstack([np.eye(40), np.eye(8)[np.arange(40) % 8] * (np.arange(40) < 30)[:, None]])
    table = np.vstack([table * (1 + copy) for copy in range(copies)])
    split = (np.arange(36), np.arange(36, 40))
    averages = novelty.fit(KEY, table, True, novelty.Split(*split)).prototypes
    has_peak = averages[:, :40] > averages.min(axis=1, keepdims=True) + 1e-4
    assert len(averages) > 4 and has_peak.sum(axis=1).min() >= 3
    assert (has_peak.sum(axis=0) == 1).all()  # so that no difference of two gives one away


def test_the_evidence_lies_at_the_band_and_its_name_stays_text(model):
    given, y = curves(20, 3)
    spectrum = given[y.all(axis=1).to_numpy().argmax() or y["$nitrile$"].argmax()]
    assert abs(model.grid_[model.explain(spectrum)[1].argmax()] - 2250) < 80
    ax = jaxnn.plot.evidence(model, spectrum, "$nitrile$")
    assert ax.get_title().startswith(r"\$nitrile\$") and ax.xaxis_inverted() and ax.patches
    pytest.importorskip("matplotlib.pyplot").close(ax.figure)


def test_peaks_a_search_and_a_fragment_without_examples(monkeypatch):
    seen, train = [], learning.train
    monkeypatch.setattr(
        learning, "train", lambda *arguments: seen.extend(arguments[3]) or train(*arguments)
    )
    (x, y), groups = peaks(201, 0), np.arange(201) // 4
    y = np.where(np.arange(201)[:, None] < 200, y, np.nan)
    with pytest.warns(UserWarning, match="Not learnt.*iodide"):
        model = FragmentClassifier(
            ["water loss", "iodide"], hidden_layer_sizes=32, search_time=20, **QUICK
        )
        monkeypatch.setattr(Settings, "budget", lambda *_: Budget(1, np.inf))
        monkeypatch.setattr(jaxnn.search.racing, "_MOST_EPOCHS", 15)
        model.fit(x, y, groups)
    assert model.preprocessing_.is_peaks and model.not_learnt_ == ["iodide"]
    assert np.mean(model.predict(7 * peaks(100, 1)[0]) == peaks(100, 1)[1]) > 0.98
    assert len(seen) == 2 and not any(
        set(groups[train]) & set(groups[valid]) for train, valid in seen
    )


def test_thresholds_fall_for_a_fragment_that_is_hard_to_be_sure_of():
    rng = np.random.default_rng(0)
    chances = np.column_stack([rng.beta(1, 6, 5000), rng.beta(0.2, 0.2, 5000)])
    low, high = learning.thresholds(chances, rng.random((5000, 2)) < chances)
    assert 0.1 < low < 0.25 and 0.3 < high < 0.55  # half of the best F1 is optimal


def test_bad_smiles_and_unmatched_names_shift_no_row():
    x = np.arange(3.0)
    given = [
        Spectrum(x, x, header={"CASREGISTRYNO": "67-64-1"}),
        Spectrum(x, x, title="mystery"),
        Spectrum(x, x, path="in/Bad.jdx"),
        Spectrum(x, x, title="Ethyl  Acetate"),
    ]
    with pytest.warns(UserWarning, match="2 rows have no labels"):
        labels = spectra.label_spectra(
            given, {"ethyl acetate": "CCOC(C)=O", "bad": "C(C", "67-64-1": "CC(C)=O"}
        )
    found = [
        {name for name, value in zip(labels.fragments, row, strict=True) if value == 1}
        for row in labels.y
    ]
    assert found == [
        {"methyl", "carbonyl", "ketone"},
        set(),
        set(),
        {"methyl", "methylene", "carbonyl", "ester"},
    ]
    assert (
        "mystery" in labels.failures[1]
        and "C(C" in labels.failures[2]
        and np.isnan(labels.y[1:3]).all()
    )
    mirrored = spectra.label_smiles(["C[C@H](N)C(=O)O", "C[C@@H](N)C(=O)O", "CC(N)=O"])
    assert mirrored.compounds[0] == mirrored.compounds[1]
    assert mirrored.y[:, mirrored.fragments.index("primary amine")].tolist() == [1, 1, 0]
