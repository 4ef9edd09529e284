"""Strict settings for every test and for the examples in docstrings and docs."""

import os
import signal
import time

import jax
import pytest

# For pytest's workers and the examples: with a core each, BLAS threads would only fight.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
jax.config.update("jax_num_cpu_devices", 2)
jax.config.update("jax_numpy_rank_promotion", "raise")
jax.config.update("jax_numpy_dtype_promotion", "strict")
# Tests compare with NumPy to float32 rounding, which an accelerator's default products miss.
jax.config.update("jax_default_matmul_precision", "highest")

_compiled = []
jax.monitoring.register_event_duration_secs_listener(
    lambda event, _, **__: _compiled.append(event) if "backend_compile" in event else None
)


# The end-to-end tests run last and in this order, followed by the examples in docstrings and docs.
_SLOW = (
    "test_objectives", "test_connections", "test_learning", "test_searches", "test_invariances",
    "test_contract", "test_awkward_tables", "test_distributed", "test_examples",
)  # fmt: skip
# These train for long enough to repay an optimised program. The rest spend their time compiling.
_TRAIN_LONG = (
    "test_awkward_tables", "test_c_export", "test_classifier", "test_cognitrons",
    "test_connections", "test_distributed", "test_dynamic", "test_examples", "test_learning",
    "test_maps", "test_memories", "test_objectives", "test_reinforcement", "test_searches",
    "test_sizing",
)  # fmt: skip


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    def rank(item):
        if isinstance(item, pytest.DoctestItem):
            return len(_SLOW)
        return _SLOW.index(item.path.stem) if item.path.stem in _SLOW else -1

    items.sort(key=rank)
    for item in items:
        if rank(item) >= 0:
            item.add_marker("slow")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and time.time() > float(
        os.getenv("SLOW_TESTS_UNTIL", "inf")
    ):
        pytest.skip("this machine ran out of time for the slow tests")


@pytest.fixture(scope="module", autouse=True)
def _quick_compilation(request):
    name = request.path.stem
    is_quick = name.startswith("test_") and name not in _TRAIN_LONG
    jax.config.update("jax_disable_most_optimizations", is_quick)
    os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = str(is_quick)  # for subprocesses


@pytest.fixture
def compilations():
    """A list that gains an entry whenever XLA compiles."""
    _compiled.clear()
    return _compiled


@pytest.fixture
def ctrl_c():
    """Makes SIGINT raise `KeyboardInterrupt`, even if the tests were started in the background."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture
def like_a_tpu(monkeypatch):
    """A context in which float32 products round their factors to bfloat16, unless told not to."""

    def rounding(bind):
        def rounded(*factors, precision, **settings):
            if factors[0].dtype == "float32" and "DEFAULT" in str(precision):
                factors = [jax.lax.reduce_precision(factor, 8, 7) for factor in factors]
            return bind(*factors, precision=precision, **settings)

        return rounded

    for primitive in (jax.lax.dot_general_p, jax.lax.conv_general_dilated_p):
        monkeypatch.setattr(primitive, "bind", rounding(primitive.bind))
    # No other test uses this setting, so no cache mixes its programs with theirs.
    return lambda: jax.default_matmul_precision("bfloat16")


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(autouse=True)
def _scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
