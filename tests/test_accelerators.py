"""Plans and lowers populations for CUDA and TPU. That needs no device, and proves no speed."""

import dataclasses
import re
import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxnn import genomes, losses, marquardt, mlp, population, recurrent, variation
from jaxnn._runtime import draws, precision
from jaxnn.core.splits import Split
from jaxnn.estimators import NeocognitronClassifier
from jaxnn.population import Executor, Job, chunks, committee, grouping, placement
from jaxnn.search import broods, development, grading, transfer
from jaxnn.tabular import recipe
from tests.helpers import KEY, REGRESSION, assert_close, blobs, curve

DATA, NET = curve(), mlp.init(KEY, (3, 4, 1), "gelu", steepness=True)


@pytest.fixture
def gpu_costs(monkeypatch):
    monkeypatch.setattr(placement, "machine", lambda device: grouping.accelerator(2**34))


def population_kernel():
    x, y = blobs()
    task = recipe.task(losses.cross_entropy, 3, 3, 3)
    first, rows = recipe.default(task), np.arange(150, dtype=np.int32)
    recipes = [first, dataclasses.replace(first, hidden=(5,), activations=("tanh",), waves=0)] * 2
    executor, jobs = Executor((x.astype("f"), y.astype("i")), devices=jax.devices()[:1]), []
    for each in recipes:
        jobs.append(recipe.job(KEY, each, task, Split(rows, rows), 16, 1, 10))
    chunk, _ = executor.plan(jobs)[0]
    return chunks.train, (executor.solver, *chunk.arguments(executor.data, executor.data))


def committee_kernel():
    return committee.apply_stacks, (
        committee.gather([NET, mlp.init(KEY, (3, 2, 2, 1))]).stacks,
        DATA[0],
    )


# Each kernel, and whether its products need full float32: those behind a threshold or a prediction
# do, while gradient descent does not mind a rounded product.
KERNELS = {
    "mlp.apply": (lambda: (mlp.apply, (NET, DATA[0])), False),
    "threshold units": (lambda: (mlp.apply, (mlp.init(KEY, (3, 4, 1), "step"), DATA[0])), True),
    "population": (population_kernel, False),
    "committee": (committee_kernel, True),
}


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
@pytest.mark.parametrize("name", KERNELS)
def test_kernel_lowers_with_the_precision_it_needs(name, platform, gpu_costs):
    make, needs_full_precision = KERNELS[name]
    function, arguments = make()
    with jax.default_matmul_precision(None):
        text = jax.jit(function).trace(*arguments).lower(lowering_platforms=(platform,)).as_text()
    assert "callback" not in text and "f64" not in text
    products = re.findall(r"stablehlo\.dot_general.*", text)
    assert products
    assert all(("HIGHEST" in product) == needs_full_precision for product in products)


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_a_generation_of_genomes_lowers_and_is_graded_in_full_precision(platform):
    task, canvas = recipe.task(losses.cross_entropy, 3, 3, 3), genomes.Canvas(3, 2, (4, 4), 3)
    lessons = transfer.blank(task)
    exam = grading.exam(lessons.held_out, blobs(), task)
    operators = variation.mutate, variation.crossover
    school = broods.School(lessons.train, exam, lessons.relevance, task, *operators)
    limits = development.Limits(*np.float32([9, 2, 3]))
    parents = broods._conceptions([broods.Child(draws.from_seed(0), canvas, limits)], lanes=64)
    plan = development.Plan(np.int32(96), np.float32(0.01), np.int32(0))

    def generation(parents, plan, school):
        return broods.educate(broods.conceive(parents, school), parents.limits, plan, school)

    with jax.default_matmul_precision(None):
        traced = jax.jit(generation).trace(parents, plan, school)
    text = traced.lower(lowering_platforms=(platform,)).as_text()
    assert "callback" not in text and "f64" not in text
    products = re.findall(r"stablehlo\.dot_general.*", text)
    assert sum("HIGHEST" in product for product in products) == len(canvas.layers) < len(products)


def test_an_accelerators_plan_is_few_wide_chunks_within_its_memory(monkeypatch):
    rng = np.random.default_rng(0)
    nets = [
        mlp.init(KEY, (3, *rng.integers(8, 65, rng.integers(1, 4)).tolist(), 1)) for _ in range(300)
    ]
    jobs = [Job(population.start(KEY, net, False), 500, REGRESSION) for net in nets]

    def lanes(memory):
        monkeypatch.setattr(placement, "machine", lambda device: grouping.accelerator(memory))
        monkeypatch.setattr(placement, "least_chunks", len)
        return [chunk.lanes for chunk, _ in Executor(DATA, devices=jax.devices()[:1]).plan(jobs)]

    assert lanes(2**34) == [300]
    assert (
        1 < max(lanes(2**24)) < 2**24 / (4 * 4 * 2 * 64 * 64)
    )  # four copies of the weights must fit


def test_an_accelerators_plan_trains_the_same_members(monkeypatch, x64):
    nets = [
        mlp.init(KEY, sizes, f) for sizes, f in [((3, 40, 1), "tanh"), ((3, 2, 9, 1), "relu")] * 3
    ]
    expected = population.fit(KEY, REGRESSION, nets, DATA, epochs=2)
    monkeypatch.setattr(placement, "machine", lambda device: grouping.accelerator(2**34))
    assert_close(population.fit(KEY, REGRESSION, nets, DATA, epochs=2), expected, 1e-10)


def sequences():
    x, objective = np.zeros((64, 400, 2), "f"), losses.supervised(recurrent.apply, losses.huber)
    return recurrent.init(KEY, (2, 16, 1)), (x, x[..., :1]), objective


MODELS = {
    "deep": lambda: (mlp.init(KEY, (3, 96, 96, 1)), DATA, REGRESSION),
    "wide rows": lambda: (
        mlp.init(KEY, (5000, 2, 1)),
        (np.ones((256, 5000), "f"), np.ones(256, "f")),
        REGRESSION,
    ),
    "sequences": sequences,
}


@pytest.mark.parametrize("name", MODELS)
def test_a_chunk_fits_its_budget_by_the_compilers_own_count(name, monkeypatch):
    net, data, objective = MODELS[name]()
    machine = dataclasses.replace(grouping.accelerator(1), fast_memory=2**26)
    monkeypatch.setattr(placement, "machine", lambda device: machine)
    monkeypatch.setattr(placement, "least_chunks", len)
    jobs = [Job(population.start(KEY, net, False, batch_size=64), 1, objective)] * 500
    executor = Executor(data, devices=jax.devices()[:1])
    chunk, _ = executor.plan(jobs)[0]
    arguments = executor.solver, *chunk.arguments(data, data)
    used = jax.jit(chunks.train).lower(*arguments).compile().memory_analysis()
    total = used.temp_size_in_bytes + 2 * used.output_size_in_bytes
    assert machine.fast_memory / 8 < total < 1.25 * machine.fast_memory


def test_the_rounding_of_a_tpu_is_emulated(like_a_tpu):
    exact = mlp.apply(NET, DATA[0])
    with like_a_tpu():
        assert 1e-4 < np.abs(mlp.apply(NET, DATA[0]) - exact).max() < 0.1


def test_marquardt_converges_under_rounded_products(like_a_tpu):
    t = np.linspace(-3, 3, 100, dtype="f")[:, None]
    net = mlp.init(KEY, (1, 6, 1), "tanh", initializer="nguyen_widrow")
    with like_a_tpu():
        assert marquardt.fit(mlp.apply, net, (t, np.sin(t))).best.score < 1e-6


def test_images_are_scored_alike_under_rounded_products(like_a_tpu):
    images = np.random.default_rng(0).random((12, 10, 10)) ** 4
    model = NeocognitronClassifier(random_state=0).fit(images, np.arange(12) % 3)
    exact = model.decision_function(images)
    with like_a_tpu():
        assert_close(model.decision_function(images), exact, 1e-6)


def test_float64_leaves_a_tpu_for_the_host(monkeypatch):
    tpu, host = types.SimpleNamespace(platform="tpu"), jax.local_devices(backend="cpu")[0]
    assert population.Marquardt().devices([tpu]) == [host]
    monkeypatch.setattr(jax, "local_devices", lambda backend=None: [host] if backend else [tpu])
    with precision.float64():
        assert jax.config.jax_default_device == host and jnp.ones(1).dtype == np.float64
