"""Strict settings for every test and for the examples in docstrings and docs."""

import signal

import jax
import pytest

jax.config.update("jax_num_cpu_devices", 2)
jax.config.update("jax_numpy_rank_promotion", "raise")
jax.config.update("jax_numpy_dtype_promotion", "strict")
# Tests compare with NumPy to float32 rounding, which an accelerator's default products miss.
jax.config.update("jax_default_matmul_precision", "highest")

_compiled = []
jax.monitoring.register_event_duration_secs_listener(
    lambda event, _, **__: _compiled.append(event) if "backend_compile" in event else None
)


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
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(autouse=True)
def _scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
