"""Whatever fits can be saved: settings, labels, dtypes, optimisers and a user's own classes."""

import collections
import dataclasses
import datetime
import decimal
import fractions
import functools
import typing
import uuid
import zoneinfo
from pathlib import Path

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import polars as pl
import pytest
import sklearn
from sklearn.base import clone

from jaxnn import backprop, losses, mlp
from jaxnn.estimators import CoverClassifier, MLPClassifier, NARXRegressor, SelfOrganizingMap
from jaxnn.io import files
from tests.helpers import KEY, REGRESSION, assert_close, blobs, curve

PARIS = zoneinfo.ZoneInfo("Europe/Paris")
DAYS = pd.date_range("2024-03-30", periods=3)


def reloaded(model, **functions):
    return files.from_bytes(files.to_bytes(model), "model", functions)


@pytest.mark.parametrize(
    "value",
    [
        range(1, 9, 2),
        slice(1, None),
        b"\xff\x00",
        1 - 2j,
        fractions.Fraction(1, 3),
        decimal.Decimal("0.10"),
        uuid.UUID(int=7),
        Path("a/b"),
        collections.OrderedDict(b=1, a=2),
        np.dtype(">i2"),
        datetime.date(2024, 2, 29),
        datetime.time(1, 2, 3),
        datetime.datetime(2024, 10, 27, 2, 30, fold=1, tzinfo=PARIS),
        datetime.timedelta(days=-1, microseconds=1),
        pd.Timestamp("2024-07-01 00:00:00.000000001", tz=PARIS),
        pd.Timedelta(1, "ns"),
        pd.Period("2024Q3"),
        pd.Interval(0.5, 2.0),
        pd.NA,
        pd.NaT,
        np.datetime64("2024-01-31"),
        np.bytes_(b"a"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_value_comes_back_as_it_was(value):
    loaded = reloaded(value)
    assert type(loaded) is type(value) and repr(loaded) == repr(value)


@pytest.mark.parametrize(
    "dtype",
    [
        *(">i4", ">f8", ">U2", "U9", "T", "S3", "M8[D]", ">m8[ns]", "c8", "c16", "g", "e"),
        *(jnp.bfloat16, jnp.float8_e5m2, jnp.int4, [("a", ">i2"), ("b", "f4", (2,))]),
    ],
    ids=str,
)
def test_an_array_keeps_its_dtype_and_values(dtype):
    whole = np.arange(6).reshape(2, 3).astype(dtype)
    for array in (whole, whole.T, whole[:0], whole[0, 1, ...]):
        loaded = reloaded(array)
        assert loaded.shape == array.shape and (loaded == array).all() and loaded.flags.writeable
        assert loaded.dtype == (object if dtype == "T" else array.dtype)


def test_bfloat16_weights_stay_jax_arrays():
    net = jax.tree.map(lambda w: jnp.asarray(w, jnp.bfloat16), mlp.init(KEY, (3, 2)))
    loaded = reloaded(net).layers[0].weights
    assert isinstance(loaded, jax.Array) and loaded.dtype == jnp.bfloat16
    assert loaded.tolist() == net.layers[0].weights.tolist()


@pytest.mark.parametrize(
    "labels",
    [DAYS.to_numpy(), (DAYS - DAYS[0]).to_numpy(), np.array([3, 1, 2], ">i4")],
    ids=["dates", "durations", "big-endian"],
)
def test_a_classifier_predicts_the_same_labels(labels):
    x, y = blobs(30)
    model = CoverClassifier().fit(x, labels[y])
    np.testing.assert_array_equal(reloaded(model).predict(x), model.predict(x), strict=True)


@pytest.mark.parametrize(
    "setting",
    [
        {1, 2},
        frozenset({1, 2}),
        collections.deque([1, 2]),
        collections.namedtuple("Pair", "a b")(1, 2),
        {1: 0, 2: 0}.keys(),
        collections.Counter([1, 2]),
        pd.RangeIndex(1, 3),
        pd.Index(["a", "b"]),
        pd.Series([1, 2], dtype="Int64"),
        pd.Categorical(["a", "b"]),
        pl.Series(["a", "b"]),
        DAYS.tz_localize(PARIS),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_setting_may_be_any_collection(setting):
    loaded = reloaded(NARXRegressor(output_delays=setting))
    assert list(clone(loaded).output_delays) == list(setting)


def test_a_setting_that_cannot_be_saved_is_named():
    with pytest.raises(TypeError, match=r"NARXRegressor\.output_delays: A generator cannot"):
        files.to_bytes(NARXRegressor(output_delays=(delay for delay in (1, 2))))


@pytest.mark.parametrize("bits", [np.random.MT19937, np.random.PCG64, np.random.Philox])
def test_a_random_state_goes_on_where_it_was(bits):
    generator = np.random.RandomState(bits(0))
    generator.normal()
    assert reloaded(generator).normal(size=3).tolist() == generator.normal(size=3).tolist()


def test_metadata_requests_and_the_output_format_are_kept():
    with sklearn.config_context(enable_metadata_routing=True):
        model = MLPClassifier().set_fit_request(sample_weight=True, groups="site")
        routing = clone(reloaded(model.set_score_request(sample_weight=False)))
        routing = routing.get_metadata_routing()
    assert routing.consumes("fit", ["sample_weight", "site", "groups"]) == {"sample_weight", "site"}
    assert routing.score.requests == {"sample_weight": False}
    model = SelfOrganizingMap((2, 2), random_state=0).set_output(transform="pandas").fit(blobs()[0])
    assert isinstance(reloaded(model).transform(blobs()[0]), pd.DataFrame)


@pytest.mark.parametrize(
    ("optimizer", "options"),
    [
        (optax.rmsprop, {"centered": True}),
        (optax.rmsprop, {"centered": True, "bias_correction": True}),
        (optax.adafactor, {}),
        (optax.lbfgs, {}),
        (optax.lars, {}),
        (optax.yogi, {}),
        (optax.nadamw, {}),
        (optax.contrib.muon, {}),
        (optax.contrib.schedule_free_adamw, {}),
    ],
)
def test_the_state_of_any_optax_factory_is_saved(optimizer, options):
    state = backprop.init(KEY, np.ones((2, 2), "f"), optimizer=optimizer, **options)
    assert_close(reloaded(state), state)


def test_a_partial_of_a_known_function_and_a_dtype_need_no_passing():
    loaded = reloaded(functools.partial(optax.adam, b1=0.5, mu_dtype=jnp.bfloat16))
    assert loaded.func is optax.adam and loaded.keywords == {"b1": 0.5, "mu_dtype": jnp.bfloat16}
    objective = losses.supervised(mlp.apply, optax.huber_loss)
    assert reloaded(objective) == objective


def test_a_run_with_an_optax_object_resumes_exactly():
    rule = optax.chain(optax.clip(0.1), optax.adam(optax.linear_schedule(0.1, 0, 9)))

    def fit(epochs):
        net = mlp.init(KEY, (3, 1))
        return backprop.fit(KEY, REGRESSION, net, curve(), epochs=epochs, optimizer=rule)

    with pytest.raises(ValueError, match="'optimizer'"):
        reloaded(fit(1))
    resumed = backprop.resume(reloaded(fit(1), optimizer=rule), REGRESSION, curve(), epochs=2)
    assert_close(resumed, fit(3))


class Line(typing.NamedTuple):
    slope: np.ndarray
    bias: np.ndarray


def test_a_users_classes_are_passed_again():
    params = Line(np.ones(2), np.zeros(1)), eqx.nn.Linear(2, 3, key=jax.random.key(0))
    state = backprop.init(KEY, params)
    with pytest.raises(ValueError, match="your own 'Line', 'Linear'"):
        reloaded(state)
    assert_close(reloaded(state, Line=Line, Linear=eqx.nn.Linear).params, state.params)
    with pytest.raises(ValueError, match=r"needs a class with the fields \['slope', 'bias'\]"):
        reloaded(params[0], Line=dataclasses.make_dataclass("Line", ["slope"]))
