"""Evaluates several trained perceptrons, of any shapes, in one compiled call."""

import collections
import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaxnn._runtime import blocks
from jaxnn._runtime.compiling import BoundedJit
from jaxnn._runtime.records import Array
from jaxnn.networks import mlp
from jaxnn.networks.mlp import MLP
from jaxnn.population import padding


@BoundedJit
def apply_stacks(stacks: list[MLP], x: Array) -> list[Array]:
    # A model should predict the same on every device, where a TPU would round to three digits.
    with jax.default_matmul_precision("highest"):
        return [jax.vmap(mlp.apply, (0, None), 1)(stack, x) for stack in stacks]


def _stack(nets: Sequence[MLP]) -> MLP:
    if len({(jax.tree.structure(net), net.sizes) for net in nets}) > 1:
        nets = padding.pad_alike(nets)
    return jax.tree.map(lambda *leaves: np.stack(leaves), *nets)


@dataclasses.dataclass(frozen=True)
class Committee:
    """Networks on the device, and where each one's outputs are among theirs."""

    stacks: list[MLP]
    order: np.ndarray
    programs: dict[int, Any] = dataclasses.field(default_factory=dict)

    def outputs(self, x: np.ndarray) -> np.ndarray:
        """Every network's outputs for a float32 table, shaped (networks, rows, outputs)."""

        def run(block: np.ndarray) -> list[Array]:
            if len(block) not in self.programs:
                self.programs[len(block)] = apply_stacks.program_for(self.stacks, block)
            return self.programs[len(block)](self.stacks, block)

        return np.concatenate(blocks.at_fixed_sizes(run, x), axis=1).swapaxes(0, 1)[self.order]


def gather(nets: Sequence[MLP]) -> Committee:
    """Stacks the networks that can be padded to one shape."""
    kinds: dict[Any, list[int]] = collections.defaultdict(list)
    for number, net in enumerate(nets):
        described = padding.describe(net)
        kinds[described[0] if described else (jax.tree.structure(net), net.sizes)].append(number)
    stacks = [_stack([nets[number] for number in numbers]) for numbers in kinds.values()]
    return Committee(jax.device_put(stacks), np.argsort(np.concatenate(list(kinds.values()))))
