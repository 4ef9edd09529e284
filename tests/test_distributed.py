"""Several devices, and several real processes on the loopback interface."""

import json
import socket
import subprocess

import numpy as np
import pytest

import jaxnn
from tests.helpers import output_of, run_python, start_python

PROGRAM = """
import collections, json, os, signal, sys
import jax, numpy as np

job, port, processes, rank = sys.argv[1], *map(int, sys.argv[2:])
if processes > 1:
    address = f"127.0.0.1:{port}"
    jax.distributed.initialize(
        address, processes, rank, coordinator_bind_address=address,
        cluster_detection_method="deactivate", initialization_timeout=60,
    )

from jaxnn import genetic, losses, mlp, population
from jaxnn.io import files
from jaxnn.search import broods, generations
from jaxnn.population import Executor
from tests.helpers import KEY, REGRESSION, curve

work, writes, run, save = collections.Counter(), [], Executor._run, files.save

def counting_run(self, chunk, device, *rest):
    assert jax.tree.leaves(self._data_on(device))[0].devices() == {device}
    work[device.id] += len(chunk.members)
    return run(self, chunk, device, *rest)

Executor._run, files.save = counting_run, lambda *a: (writes.append(1), save(*a))

if job == "population":
    jax.config.update("jax_enable_x64", True)
    nets = [mlp.init(KEY, (3, 3 + i % 5, 1), "tanh") for i in range(16)]
    runs = population.fit(KEY, REGRESSION, nets, curve(), valid=curve(9), epochs=5)
    result = [[*np.ravel(r.params.layers[0].weights)[:9], *r.history.score] for r in runs]
elif job == "connections":
    bred, stack = [], broods._conceptions
    broods._conceptions = lambda brood, lanes: (bred.extend(brood), stack(brood, lanes))[1]
    settings = dict(loss=losses.squared_error, max_weights=20, population_size=16, epochs=15)
    found = genetic.search(KEY, curve(100), generations=3, checkpoint=job, **settings)
    children = sum(child.outcome is not None for child in bred)
    result = [found.columns()["error"], found.predict(curve(9)[0]).tolist()]
    if processes > 1:
        try:
            result += [genetic.search(KEY, curve(100), max_time=4, **settings).columns()["error"]]
        except TimeoutError:  # on a slow machine; all must agree on that too
            result += ["no network in time"]
    work = {"children": children}
else:
    if job == "killed search" and rank == 1:
        breed = generations._runners
        def die(key, course, state, trials):
            if state.generation == 2:
                os.kill(os.getpid(), signal.SIGKILL)
            return breed(key, course, state, trials)
        generations._runners = die
    found = genetic.search(
        KEY, curve(100), loss=losses.squared_error, population_size=6, epochs=15, folds=1,
        space=genetic.MLPSpace(depth=1, width=(1, 16), activation="tanh", waves=0),
        checkpoint=job.split()[0], **{"max_time": 4} if job == "timed" else {"generations": 3},
    )
    result = found.columns()["error"]
print("result:", json.dumps({"result": result, "work": list(work.values()), "writes": len(writes)}))
"""


def parsed(output):
    return json.loads(output.partition("result:")[2].splitlines()[0])


def settings(devices):
    return {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}


def alone(job, devices):
    return parsed(run_python(PROGRAM, job, 0, 1, 0, **settings(devices)))


def start_pair(job):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    return [start_python(PROGRAM, job, port, 2, rank, **settings(1)) for rank in range(2)]


def as_pair(job):
    pair = start_pair(job)
    try:
        return [parsed(output_of(process)) for process in pair]
    finally:
        for process in pair:
            process.kill()


@pytest.fixture(scope="module")
def on_one_device():
    return alone("population", 1)["result"]


def test_four_devices_share_the_work_and_change_nothing(on_one_device):
    spread = alone("population", 4)
    assert spread["work"] == [4, 4, 4, 4]
    np.testing.assert_allclose(spread["result"], on_one_device, rtol=1e-9)


def test_two_processes_share_the_work_and_both_get_the_result(on_one_device):
    first, second = as_pair("population")
    assert first == second and first["work"] == [8]
    np.testing.assert_allclose(first["result"], on_one_device, rtol=1e-9)


def test_a_search_survives_a_killed_process_and_resumes_on_other_devices():
    first, second = as_pair("unbroken")
    assert first["result"] == second["result"] and (first["writes"], second["writes"]) == (4, 0)

    survivor, victim = start_pair("killed search")
    victim.communicate(timeout=300)
    try:
        survivor.communicate(timeout=20)  # it fails at its next exchange, having saved generation 2
    except subprocess.TimeoutExpired:
        survivor.kill()
        survivor.communicate()
    assert victim.returncode == -9 and len(jaxnn.load("killed")["trials"]) == 12

    resumed = alone("killed search", 3)
    assert len(resumed["work"]) == 3 and sum(resumed["work"]) <= 3 * 6
    assert resumed["result"] == first["result"]


def test_processes_agree_on_when_time_is_up():
    first, second = as_pair("timed")
    assert first["result"] == second["result"] and first["result"]


def test_two_processes_evolve_connections_together_and_one_resumes_their_checkpoint():
    first, second = as_pair("connections")
    assert first["result"] == second["result"] and second["writes"] == 0
    assert first["work"] == second["work"] == [3 * 16 / 2]
    resumed = alone("connections", 2)
    assert resumed["work"] == [0] and resumed["result"] == first["result"][:2]
    assert min(resumed["result"][0]) < 0.5
