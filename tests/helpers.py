"""Data and comparisons that many tests use."""

import ctypes
import os
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxnn
from jaxnn import losses, mlp

ROOT = Path(__file__).parent.parent
KEY = np.array([0, 7], np.uint32)
REGRESSION = losses.supervised(mlp.apply, losses.squared_error)
CLASSIFICATION = losses.supervised(mlp.apply, losses.cross_entropy)


def curve(rows=50, seed=0, dtype=np.float32):
    x = np.random.default_rng(seed).normal(size=(rows, 3))
    return x.astype(dtype), (np.sin(x[:, 0]) + x[:, 1] * x[:, 2] / 2).astype(dtype)


def blobs(rows=150, seed=0):
    """Three classes that overlap a little, sorted by class."""
    y = np.sort(np.arange(rows) % 3)
    return (np.random.default_rng(seed).normal(size=(rows, 3)) + 3 * np.eye(3)[y]), y


def assert_close(actual, expected, tolerance=0.0):
    assert jax.tree.structure(actual) == jax.tree.structure(expected)
    for a, b in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance)


def differ(a, b):
    pairs = zip(jax.tree.leaves(a), jax.tree.leaves(b), strict=False)
    return any(np.shape(x) != np.shape(y) or not np.array_equal(x, y) for x, y in pairs)


def start_python(code, *arguments, **environment):
    return subprocess.Popen(
        [sys.executable, "-c", code, *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": str(ROOT)} | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def output_of(process):
    try:
        output, errors = process.communicate(timeout=300)
    finally:
        process.kill()
    assert process.returncode == 0, errors
    return output


def run_python(code, *arguments, **environment):
    return output_of(start_python(code, *arguments, **environment))


def compiled(model):
    """The library that `to_c` gives, with the prefix "m"."""
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    Path("model.c").write_text(source := jaxnn.to_c(model, "m"), encoding="ascii")
    assert source.count("#") == 1 and "alloc" not in source
    flags = "-std=c99 -pedantic -Wall -Wextra -Werror -O1 -shared -fPIC"
    subprocess.run(["cc", *flags.split(), "model.c", "-o", "model.so", "-lm"], check=True)
    return ctypes.CDLL(str(Path("model.so").resolve()))


def call_rows(function, rows, outputs, *before):
    rows, results = np.ascontiguousarray(rows, float), np.zeros((len(rows), outputs))
    for row, result in zip(rows, results, strict=True):
        function(*before, row.ctypes, result.ctypes)
    return results
