"""A checkpoint knows every setting that shaped its candidates."""

import dataclasses

import numpy as np
import pytest

import jaxnn
from jaxnn import genetic, losses, mlp
from jaxnn.estimators import GeneticSearchRegressor
from jaxnn.search import distillation, generations, teachers
from tests.helpers import KEY, REGRESSION, curve


class AcceptedError(Exception):
    """The search took its checkpoint, and was about to train."""


@pytest.fixture(autouse=True)
def _stop_before_training(monkeypatch):
    def stop(*_):
        raise AcceptedError

    monkeypatch.setattr(generations, "evolve", stop)
    monkeypatch.setattr(teachers, "train", stop)
    monkeypatch.setattr(distillation, "Nursery", lambda *_: None)


def assert_tells_apart(search, first, second, named):
    for _ in range(2):
        with pytest.raises(AcceptedError):
            search(first)
    with pytest.raises(ValueError, match=f"made with other .*{named}"):
        search(second)


def with_solver(solver):
    GeneticSearchRegressor(solver=solver, checkpoint="search").fit(*curve())


def test_another_solver_is_refused():
    assert_tells_apart(with_solver, "lm", "bayesian", "solver")


def test_a_file_that_records_no_solver_resumes_and_then_records_it():
    with pytest.raises(AcceptedError):
        with_solver("lm")
    sections = jaxnn.load("search")
    del sections["fingerprint"]["solver"]
    jaxnn.save("search", sections)
    assert_tells_apart(with_solver, "lm", "bayesian", "solver")


def test_other_groups_are_refused_beside_validation_rows():
    def search(groups):
        settings = {"valid": curve(seed=1), "groups": groups, "checkpoint": "search"}
        genetic.search(KEY, curve(), loss=losses.squared_error, **settings)

    assert_tells_apart(search, np.arange(50) % 10, np.arange(50) // 5, "groups")


def other(*_):
    return {}


@pytest.mark.parametrize("part", ["init", "settings", "size", "finish", "report", "seeds"])
def test_another_part_of_a_users_space_is_refused(part):
    def search(space):
        genetic.search(KEY, curve(), space=space, checkpoint="search")

    space = genetic.Space(
        {"rate": genetic.Real(0, 1)}, lambda k, _: mlp.init(k, (3, 1)), REGRESSION
    )
    changed = dataclasses.replace(space, **{part: [{"rate": 0.5}] if part == "seeds" else other})
    assert_tells_apart(search, space, changed, part)
