"""Plans and lowers populations for CUDA and TPU. That needs no device, and proves no speed."""

import dataclasses
import re

import jax
import numpy as np
import pytest

from jaxnn import genomes, losses, mlp, population, variation
from jaxnn.core import draws
from jaxnn.core.splits import Split
from jaxnn.search import broods, development, grading, transfer
from jaxnn.training import chunks, committee, grouping, placement, recipe
from jaxnn.training.chunks import Job
from jaxnn.training.trainer import Trainer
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
    trainer = Trainer((x.astype("f"), y.astype("i")), devices=jax.devices()[:1])
    chunk, _ = trainer.plan(
        [recipe.job(KEY, each, task, Split(rows, rows), 1, 16) for each in recipes]
    )[0]
    return chunks.train, chunk.arguments(trainer.data, trainer.data)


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
        return [chunk.lanes for chunk, _ in Trainer(DATA, devices=jax.devices()[:1]).plan(jobs)]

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
