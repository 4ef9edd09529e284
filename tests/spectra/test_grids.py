import numpy as np
import pytest

from jaxnn import spectra
from jaxnn.spectra import Spectrum


def bands(x):
    return 0.1 + np.exp(-(((x - 1700) / 60) ** 2)) + 0.5 * np.exp(-(((x - 2950) / 90) ** 2))


def test_every_unit_gives_the_same_absorbance():
    x, um = np.linspace(4000, 500, 3000), np.linspace(2.5, 20, 9000)
    given = [
        Spectrum(x, bands(x), "1/CM", "ABSORBANCE"),
        Spectrum(x, 10 ** -bands(x), "cm-1", "% TRANSMITTANCE"),
        Spectrum(um, 100 * 10 ** -bands(1e4 / um), "MICROMETERS", "TRANSMITTANCE"),
        Spectrum(1e3 * um, bands(1e4 / um), "nm", "Abs"),
    ]
    table, grid = spectra.on_grid(given)
    assert (grid[0], grid[-1], len(grid)) == (500, 4000, 900)
    np.testing.assert_allclose(table, [bands(grid)] * 4, atol=1e-3)


def test_transmittance_beyond_its_limits_stays_finite_and_on_scale():
    found = spectra.standard(
        Spectrum(np.arange(5.0), np.array([-0.01, 0, 0.1, 1, 1.5]), "1/cm", "T")
    )
    np.testing.assert_allclose(found.y, [3, 3, 1, 0, -np.log10(1.5)])


def test_a_narrow_band_keeps_its_area_and_a_same_grid_changes_nothing():
    x, y = np.arange(1000.0), np.zeros(1000)
    y[503] = 1
    assert spectra.on_grid([Spectrum(x, y)], np.arange(100, 900, 10))[
        0
    ].sum() * 10 == pytest.approx(1)
    assert spectra.on_grid([Spectrum(x, y)], x[::-1])[0][0].tolist() == y[::-1].tolist()


def test_what_was_not_measured_is_masked():
    wide = np.arange(400.0, 4001, 10)
    narrow = np.arange(1000.0, 2001, 10)
    holed = np.r_[400:1000:10, 3000:4001:10]
    table, grid = spectra.on_grid([Spectrum(x, bands(x)) for x in [wide] * 6 + [narrow, holed]])
    assert grid.tolist() == wide.tolist()
    assert grid[~np.isnan(table[-2])].tolist() == narrow.tolist()
    assert grid[~np.isnan(table[-1])].tolist() == holed.tolist()


def test_peaks_are_summed_at_whole_masses():
    table, grid = spectra.on_grid([Spectrum(np.array([2.9, 3.2, 5.0]), np.array([1, 2, 4]), "m/z")])
    assert (grid.tolist(), table.tolist()) == ([1, 2, 3, 4, 5], [[0, 0, 3, 0, 4]])


def test_doubtful_units_are_refused():
    x = np.arange(500.0, 4000)
    with pytest.raises(ValueError, match="may be transmittance"):
        spectra.on_grid([Spectrum(x, 10 ** -bands(x))])
    with pytest.raises(ValueError, match="'ms' is in m/z, where 1/cm"):
        spectra.on_grid([Spectrum(x, x, "1/cm", "A"), Spectrum(x, x, "M/Z", title="ms")])
