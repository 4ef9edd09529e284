import re

import pytest

from tests.helpers import ROOT, run_python


def test_import_is_light_and_changes_nothing():
    run_python("""
import sys, jax, optax
before = dict(jax.config.values)
import jaxnn
from jax._src import xla_bridge
assert not xla_bridge.backends_are_initialized()
assert not {"sklearn", "matplotlib"} & set(sys.modules)
assert all(jax.config.values[name] == value for name, value in before.items())
assert jaxnn.estimators.MLPClassifier
""")


EXPECTED = {
    "equinox_model": r"loss 0\.00\d+\nfirst layer unchanged: True",
    "flax_model": r"^\d\.\d% wrong",
    "own_loop": r"largest error 0\.0[01]",
    "own_search": "harmonics needed: 3",
    "pictures": "wrote pictures.png",
    "seeds_and_rates": r"rate 0\.0100: median loss 0\.00",
    "quickstart": r"smallest within 0.01: \d+ weights, \d\.\d% wrong",
}


@pytest.mark.parametrize("name", sorted(path.stem for path in (ROOT / "examples").glob("*.py")))
def test_example_runs_and_learns(name):
    code = "import runpy, sys; runpy.run_path(sys.argv[1], run_name='__main__')"
    assert re.search(EXPECTED[name], run_python(code, ROOT / "examples" / f"{name}.py"))
