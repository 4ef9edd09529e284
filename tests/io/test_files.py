import json
import os
import pickle
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
import safetensors.numpy

import jaxnn
from jaxnn import backprop, genetic, mlp, schedules
from jaxnn.estimators import MLPClassifier
from jaxnn.io import files, names
from jaxnn.training import optimizers
from tests.helpers import KEY, REGRESSION, assert_close, blobs, curve, run_python

NET = mlp.init(KEY, (3, 4, 2), "tanh", steepness=True)


def reloaded(model, **settings):
    jaxnn.save("model", model)
    return jaxnn.load("model", **settings)


def test_networks_and_plain_values_come_back_whole():
    turned = mlp.with_layer(NET, 0, weights=np.arange(12, dtype="f").reshape(3, 4).T)
    values = {
        "nets": [turned, jax.device_put(NET)],
        3: (np.float64(0.1), float("inf"), None, "é$", True),
    }
    loaded = reloaded(values)
    assert_close(loaded["nets"], values["nets"])
    assert loaded[3] == values[3] and isinstance(loaded["nets"][1].layers[0].bias, jax.Array)
    assert reloaded(jax.random.key(3)) == jax.random.key(3)
    for text in (np.array(["a", "bc"]), np.array(["a", 1], object)):
        assert reloaded(text).dtype == text.dtype and reloaded(text).tolist() == text.tolist()


@pytest.mark.parametrize(
    "optimizer", optimizers.ELEMENTWISE, ids=lambda f: getattr(f, "__name__", "partial")
)
def test_the_state_of_each_listed_optimizer_is_saved(optimizer):
    state = backprop.init(KEY, NET, optimizer=optimizer)
    assert_close(reloaded(state), state)


def test_a_saved_run_resumes_exactly():
    def fit(epochs):
        settings = {"rate": schedules.cosine(0.1, 12), "optimizer": optax.sgd, "momentum": 0.9}
        return backprop.fit(
            KEY, REGRESSION, mlp.init(KEY, (3, 4, 1)), curve(), epochs=epochs, **settings
        )

    assert_close(backprop.resume(reloaded(fit(2)), REGRESSION, curve(), epochs=4), fit(6))


def test_a_saved_evolution_asks_the_same():
    genes = {"a": genetic.Real(0, 1), "b": genetic.Choice(["x", "y"]), "c": genetic.Integer(1, 9)}
    candidates, state = genetic.ask(genetic.init(KEY, genes))
    state = genetic.tell(state, [c["a"] for c in candidates])
    assert genetic.ask(reloaded(state))[0] == genetic.ask(state)[0]


def test_a_users_functions_are_passed_again():
    first, second = (lambda z: z**2), (lambda z: -z)
    net = mlp.init(KEY, (3, 4, 4, 4, 1), [jnp.sin, first, second])
    with pytest.raises(ValueError, match=r"functions=\{'sin': \.\.\.\}"):
        reloaded(net)
    assert_close(
        reloaded(net, functions={"sin": jnp.sin, "<lambda>": first, "<lambda>_3": second}), net
    )


def test_a_fresh_process_predicts_the_same():
    x, y = blobs()
    model = MLPClassifier((8,), n_members=2, max_iter=5, random_state=np.random.RandomState(0)).fit(
        x, y
    )
    jaxnn.save("model", model)
    code = "import jaxnn; print(jaxnn.load('model').predict_proba([[0.5, 1, 2]]).tolist())"
    assert (
        json.loads(run_python(code, JAX_DEFAULT_MATMUL_PRECISION="highest"))
        == model.predict_proba([[0.5, 1, 2]]).tolist()
    )


def test_the_file_of_format_1_opens():
    saved = jaxnn.load(Path(__file__).parent / "format_1.safetensors")
    table = pd.DataFrame(saved["table"])
    for name, model in saved["estimators"].items():
        predict = getattr(model, "predict_proba", model.predict)
        np.testing.assert_allclose(predict(table), saved["predictions"][name], rtol=1e-4, atol=1e-5)
    assert saved["estimators"]["search"].smallest().predict(table).shape == (len(table),)
    assert saved["estimators"]["stream"].partial_fit(table, table["size"].fillna(0)).n_iter_ == 2
    assert mlp.apply(saved["network"], [1.0, 2.0]).tolist() == [3.5]  # relu(1 + 2 * 2 - 1) - 0.5
    assert backprop.resume(saved["run"], REGRESSION, ([[1.0, 2.0]], [0.0]), epochs=1).epochs == 3
    assert (saved["result"].predict(saved["result says"][0]) == saved["result says"][1]).all()
    assert len(genetic.ask(saved["evolution"])[0]) == 2


def test_the_saved_estimator_of_each_family_opens_and_answers_as_it_did():
    saved = jaxnn.load(Path(__file__).parent / "format_1_families.safetensors")
    for model, x, expected in saved["estimators"]:
        answer = getattr(model, "predict_proba", None) or getattr(model, "predict", None)
        np.testing.assert_allclose((answer or model.transform)(x), expected, rtol=1e-3, atol=1e-3)
    assert len(saved["estimators"]) == 21 and len(saved["records"]) == 10


def test_a_saved_model_keeps_its_own_reading_of_spellings_and_wild_cells():
    saved = jaxnn.load(Path(__file__).parent / "format_1_spellings.safetensors")
    for model, expected in saved["estimators"].values():
        found = model.predict(pd.DataFrame(saved["later"]))
        np.testing.assert_allclose(found * 1.0, expected * 1.0, rtol=1e-4, atol=1e-5)
    assert len(saved["estimators"]) == 3


def with_model(text, version="1"):
    metadata = {"jaxnn_format": version, "model": text, "sha256": files._checksum(text, {})}
    return safetensors.numpy.save({"0": np.zeros(0)}, metadata)


GOOD = files.to_bytes(NET)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not written by jaxnn.save"),
        (pickle.dumps([1]), "not written by jaxnn.save"),
        (safetensors.numpy.save({"w": np.ones(2)}), "not written by jaxnn.save"),
        (GOOD[:-4], "truncated or damaged"),
        (GOOD[:-1] + b"\x7f", "checksum"),
        (GOOD.replace(b"tanh", b"relu"), "checksum"),
        (with_model("1", version="2"), "format 2, which is newer"),
        (with_model('{"is": "function", "name": "os.getcwd"}'), "does not know.*os.getcwd"),
        (with_model('{"is": "object", "class": "pathlib.Path", "fields": {}}'), "does not know"),
        (GOOD.replace(b'"F32"', b'"I32"', 1), "damaged.*another type or shape"),
        (GOOD.replace(b'"shape":[4,3]', b'"shape":[3,4]', 1), "damaged.*another type or shape"),
        (with_model("1", version="0"), "damaged"),
        (with_model("[" * 600 + "]" * 600), "damaged.*nested"),
        (with_model("[" * 100_000 + "]" * 100_000), "damaged"),
        (with_model("{"), "damaged"),
        (with_model('{"is": "object", "class": "mlp.MLP", "fields": 3}'), "damaged"),
        (with_model('{"is": "array", "kind": "numpy", "name": "7"}'), "damaged.*missing"),
        (with_model('{"is": "random state", "state": ["MT19937", [], 999]}'), "damaged.*range"),
        (with_model('{"is": "value", "form": "os.system", "parts": []}'), "does not know"),
        (with_model('{"is": "function", "name": "optax.apply_updates"}'), "does not know"),
    ],
    ids=range(20),
)
def test_a_bad_file_is_named(content, message):
    Path("model").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        jaxnn.load("model")


def test_a_file_cut_anywhere_is_called_cut():
    for length in range(0, len(GOOD), 7):
        with pytest.raises(ValueError, match=r"cut off|truncated"):
            files.from_bytes(GOOD[:length], "model")


def test_a_changed_byte_anywhere_is_told_or_changes_nothing():
    for place in range(0, len(GOOD), 3):
        changed = GOOD[:place] + bytes([GOOD[place] ^ 1]) + GOOD[place + 1 :]
        try:
            assert_close(files.from_bytes(changed, "model"), NET)
        except ValueError as error:
            assert str(error).startswith("model ")


def test_what_could_not_be_read_back_is_not_saved():
    loop, deep = [], []
    loop.append(loop)
    for _ in range(250):
        deep = [deep]
    for model in (loop, deep):
        with pytest.raises(ValueError, match="holds itself, or is nested too deeply"):
            jaxnn.save("model", model)


def test_a_failed_save_leaves_the_old_file_and_no_litter(monkeypatch):
    def fail(file):
        raise OSError(28, "No space left on device")

    jaxnn.save("model", NET)
    with pytest.raises(TypeError, match="A set cannot be saved"):
        jaxnn.save("model", {1})
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match=r"No space.*model"):
        jaxnn.save("model", [])
    assert os.listdir() == ["model"]
    assert_close(jaxnn.load("model"), NET)


def test_every_name_leads_to_its_thing_and_back():
    for table in (names.CLASSES, names.FUNCTIONS):
        assert [names.name_of(names.find(name, table)) for name in table] == list(table)
