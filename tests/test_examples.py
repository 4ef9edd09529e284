"""Each example runs in a process of its own, and prints what it should have learnt."""

import re

import pytest

from tests.helpers import ROOT, run_python

EXPECTED = {
    "equinox_model": r"loss 0\.00\d+\nfirst layer unchanged: True",
    "fragments": "found: ketone, nitrile\n",
    "fuzzy_rules": r"if wind is .* then y = .*\nR\^2 0\.99",
    "identification": r"free-run RMSE 0\.0[4-9]",
    "maps": r"topographic error 0\.0",
    "memories": r"overlap (1\.00|0\.99) at a load of 0\.10 and 0\.[2-5]",
    "minimal_networks": r"spirals: 100% right; curve: largest error 0\.0([01]|20)",
    "neocognitron": r"planes \(16, \d+, \d+\): 9[3-9]\.\d% right",
    "pole": r"(1[7-9]|[23]\d) of 32 balanced",
    "search_delays": "dead time: 2",
    "flax_model": r"^\d\.\d% wrong",
    "own_loop": r"largest error 0\.0[01]",
    "own_search": "harmonics needed: 3",
    "pictures": "wrote pictures.png",
    "seeds_and_rates": r"rate 0\.0100: median loss 0\.00",
    "small_network": r"^(\d|1[0-2]) weights, \d+ of 13 columns, (9\d|100)% right",
    "quickstart": r"smallest within 0.01 +\d+  \d\.\d%[\s\S]*ensemble +\d+  \d\.\d%",
    "physics_informed": r"Marquardt misses by .*e-(0[6-9]|1)",
}


@pytest.mark.parametrize("name", sorted(path.stem for path in (ROOT / "examples").glob("*.py")))
def test_example_runs_and_learns(name):
    code = "import runpy, sys; runpy.run_path(sys.argv.pop(), run_name='__main__')"
    assert re.search(EXPECTED[name], run_python(code, ROOT / "examples" / f"{name}.py"))
