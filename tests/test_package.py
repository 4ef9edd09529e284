import os
import runpy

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


def test_the_first_import_may_be_under_jit():
    run_python("""
import jax

@jax.jit
def fit(x):
    from jaxnn import backprop
    return backprop.fit(jax.random.key(0), lambda w, x, key: w * x.sum(), 1.0, x, epochs=1).params

assert abs(fit(jax.numpy.ones(2)) - 0.999) < 1e-6
""")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_worker_answers_or_names_the_way_out():
    output = run_python("""
import os, signal
import numpy as np
from jaxnn import backprop, genetic, losses, mlp
from jaxnn.estimators import MLPRegressor

def in_worker(work):
    if os.fork() == 0:
        signal.alarm(60)
        try:
            work()
            print("answered", flush=True)
        except RuntimeError as error:
            print("spawn" if '"spawn"' in str(error) else error, flush=True)
        finally:
            os._exit(0)
    os.wait()

key, x = np.zeros(2, np.uint32), np.linspace(0, 1, 40)[:, None]
net = mlp.init(key, (1, 1))
in_worker(lambda: mlp.apply(net, x))  # JAX has not started yet
model = MLPRegressor((2,), n_members=1, max_iter=1, waves=0).fit(x, x[:, 0])
model.predict(x)
in_worker(lambda: model.predict(x))
in_worker(lambda: mlp.apply(net, x))
in_worker(lambda: backprop.init(key, net))
in_worker(lambda: genetic.search(key, (x, x[:, 0]), loss=losses.squared_error))
""")
    assert output.split() == ["answered"] + ["spawn"] * 4


def test_a_missing_extra_says_how_to_add_it():
    output = run_python("""
import sys
sys.modules.update(matplotlib=None, rdkit=None)
import jaxnn
for use in (lambda: jaxnn.plot, lambda: jaxnn.spectra.label_smiles(["C"])):
    try:
        use()
    except ImportError as error:
        print(error)
""")
    assert 'pip install ".[plot]"' in output and 'pip install ".[chem]"' in output


def test_the_reference_is_current():
    built = runpy.run_path(ROOT / "docs" / "build_reference.py")["reference"]()
    assert (ROOT / "docs" / "reference.md").read_text(encoding="utf-8") == built
