"""What a genetic search explores: sparse networks by default, dense ones, or any model."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jaxnn._runtime import draws
from jaxnn._runtime.records import Array, Key, PyTree
from jaxnn.core import activations, checks, losses, packing
from jaxnn.core.activations import Activation
from jaxnn.core.losses import Objective
from jaxnn.networks import mlp
from jaxnn.networks.mlp import MLP
from jaxnn.population.solvers import BACKPROP, Solver
from jaxnn.search import genomes, variation
from jaxnn.search.genes import Candidate, Choice, Gene, Genes, Integer, Real
from jaxnn.search.genomes import Genome
from jaxnn.tabular import recipe
from jaxnn.tabular.recipe import Recipe, Task

_ADAMS_GENES = ("rate", "decay", "dropout", "waves", "frequency")


@dataclasses.dataclass(frozen=True)
class SparseSpace:
    """Networks in which every input, unit, activation and connection evolves. It is the default.

    Attributes:
        activations: the names of those that a unit may have.
        mutate: `(key, genome, relevance) -> genome`, a pure JAX function; see `variation.mutate`.
        crossover: `(key, first, second) -> genome`, likewise; see `variation.crossover`.
    """

    activations: Sequence[str] = genomes.ACTIVATIONS
    mutate: Callable[[Key, Genome, Array], Genome] = variation.mutate
    crossover: Callable[[Key, Genome, Genome], Genome] = variation.crossover

    def __post_init__(self) -> None:
        names = (self.activations,) if isinstance(self.activations, str) else self.activations
        if not len(names):
            raise ValueError("activations must name at least one activation.")
        trainable = [name for name in activations.NAMES if name != "step"]
        for name in names:
            checks.check_choice(name, "Each of activations", trainable)
        object.__setattr__(self, "activations", tuple(names))


def rate_and_decay(candidate: Candidate, params: PyTree, steps: int) -> dict[str, Any]:
    """Passes the genes named "rate" and "decay", where present, to the trainer."""
    return {name: candidate[name] for name in ("rate", "decay") if name in candidate}


def _unchanged(value: Any) -> Any:
    return value


@dataclasses.dataclass(frozen=True)
class Space:
    """A family of models.

    Attributes:
        genes: an `Integer`, a `Real` or a `Choice` for each name.
        init: `(key, candidate) -> params`, where a candidate is a dict of the genes' values.
        objective: what training minimises, as in `backprop.fit`.
        score: the objective on validation rows, by default `objective`. Its `metric`, or else its
            value, is the candidate's error.
        size: of parameters, fresh or trained; by default `count_weights`.
        settings: `(candidate, params, steps) -> dict` of arguments for `backprop.fit`, such as
            `rate` or `optimizer`, and `objective` if that depends on the genes.
        inherit: `(parent's trained params, child's fresh params) -> params`, or None.
        finish: turns trained parameters into what the search returns.
        report: turns a validation error into the one to report, such as its square root.
        seeds: candidates to try first.
        activations: all that its perceptrons may use, so that they can share programs.
        solver: how they are trained, as in `population.fit`.
    """

    genes: Genes
    init: Callable[[Key, Candidate], PyTree]
    objective: Objective | None = None
    score: Objective | None = None
    size: Callable[[PyTree], float] = packing.count_weights
    settings: Callable[[Candidate, PyTree, int], dict[str, Any]] = rate_and_decay
    inherit: Callable[[PyTree, PyTree], PyTree] | None = None
    finish: Callable[[PyTree], PyTree] = _unchanged
    report: Callable[[float], float] = _unchanged
    seeds: Sequence[Candidate] = ()
    activations: Sequence[Activation] = ()
    solver: Solver = BACKPROP


def inherit_units(parent: MLP, child: MLP) -> MLP:
    """Copies the parent's strongest units into the child; the child's extra ones stay fresh."""
    assert parent.features is not None and child.features is not None

    def overwritten(fresh: Any, trained: Any) -> Any:
        shared = min(len(fresh), len(trained))
        return np.concatenate([trained[:shared], fresh[shared:]])

    names = ("frequency", "phase", "gain")
    stage = {
        name: overwritten(getattr(child.features, name), getattr(parent.features, name))
        for name in names
    }
    inputs = np.arange(min(parent.layers[0].weights.shape[1], child.layers[0].weights.shape[1]))
    # The output layer fits only if the hidden layer before it does.
    same_depth = len(parent.layers) == len(child.layers)
    layers = list(child.layers)
    for number in range(min(len(parent.layers), len(layers)) - (not same_depth)):
        old, new = parent.layers[number], layers[number]
        units = np.arange(len(old.bias))
        if number < len(parent.layers) - 1:
            strength = np.linalg.norm(old.weights, axis=1) * np.linalg.norm(
                parent.layers[number + 1].weights, axis=0
            )
            units = np.argsort(-strength, kind="stable")[: len(new.bias)]
        weights = np.array(new.weights)
        weights[: len(units)] = 0
        weights[: len(units), : len(inputs)] = old.weights[np.ix_(units, inputs)]
        layers[number] = dataclasses.replace(
            new, weights=weights, bias=overwritten(new.bias, old.bias[units])
        )
        inputs = units
    return MLP(tuple(layers), dataclasses.replace(child.features, **stage))


def _as_gene(name: str, value: Any, kind: Callable[..., Gene]) -> Gene:
    if isinstance(value, Gene):
        return value
    if not isinstance(value, tuple | list):
        return Choice([value])
    if kind is not Choice and len(value) != 2:
        raise ValueError(f"{name} must be one value, a (low, high) pair or a gene, but is {value}.")
    return Choice(value) if kind is Choice else kind(*value)


def _values(gene: Gene) -> Sequence[Any]:
    return gene.values() or [gene.decode(0.0), gene.decode(1.0)]


@dataclasses.dataclass(frozen=True)
class MLPSpace:
    """Perceptrons, trained by the recipe for tables. A field is one value, a gene, or as shown.

    Attributes:
        depth: the least and the most hidden layers.
        width: the least and the most units in each, on a log scale.
        equal_widths: whether all hidden layers have the same width.
        activation: those that each layer may take.
        rate, decay: ranges on a log scale. The rate is the peak of the recipe's schedule.
        dropout: a range, or by default a choice.
        waves: the numbers of periodic features that an input may get; 0 is a plain perceptron.
        frequency: the range of their starting frequency, on a log scale.
        inherit: whether children may start from a parent's weights.
    """

    depth: Any = (1, 3)
    width: Any = (1, 128)
    equal_widths: bool = False
    activation: Any = ("silu", "selu", "relu", "tanh")
    rate: Any = (0.002, 0.03)
    decay: Any = (0.01, 1.0)
    dropout: Any = Choice((0.0, 0.05, 0.15, 0.3))  # noqa: RUF009
    waves: Any = (0, 4)
    frequency: Any = (0.05, 1.5)
    inherit: bool = True

    def genes(self) -> dict[str, Gene]:
        logarithmic = functools.partial(Real, log=True)
        depth = _as_gene("depth", self.depth, Integer)
        width = _as_gene("width", self.width, functools.partial(Integer, log=True))
        activation = _as_gene("activation", self.activation, Choice)
        made = {"depth": depth} | ({"width": width} if self.equal_widths else {})
        for layer in range(1, max(_values(depth)) + 1):
            needs = "depth", tuple(d for d in _values(depth) if d >= layer)
            if not self.equal_widths:
                made[f"width_{layer}"] = dataclasses.replace(width, needs=needs)
            made[f"activation_{layer}"] = dataclasses.replace(activation, needs=needs)
        made |= {
            "rate": _as_gene("rate", self.rate, logarithmic),
            "decay": _as_gene("decay", self.decay, logarithmic),
            "dropout": _as_gene("dropout", self.dropout, Real),
            "waves": _as_gene("waves", self.waves, Choice),
        }
        needs = "waves", tuple(waves for waves in _values(made["waves"]) if waves)
        made["frequency"] = dataclasses.replace(
            _as_gene("frequency", self.frequency, logarithmic), needs=needs
        )
        if not all(0 <= rate < 1 for rate in _values(made["dropout"])):
            raise ValueError(f"dropout must be at least 0 and below 1, but is {self.dropout}.")
        return made

    def build(self, task: Task) -> Space:
        """The space for one task, on inputs that are scaled already."""
        options = tuple(_values(_as_gene("activation", self.activation, Choice)))
        for option in options:
            activations.get(option)
        first = recipe.default(task)
        # The plain ones anchor the front's middle and its small end.
        plain = [
            dataclasses.replace(recipe.default(task, (n,)), dropout=0.0, waves=0) for n in (8, 1)
        ]
        genes, is_adam = self.genes(), task.solver.takes_batches
        if not is_adam:
            genes = {name: gene for name, gene in genes.items() if name not in _ADAMS_GENES}
        return Space(
            genes,
            init=lambda key, candidate: recipe.init(key, as_recipe(candidate), task),
            objective=losses.supervised(mlp.apply, task.loss),
            score=task.validation,
            settings=lambda candidate, net, steps: recipe.settings(
                as_recipe(candidate), task, net, steps
            ),
            inherit=inherit_units if self.inherit and is_adam else None,
            finish=recipe.fold_gains,
            report=task.reported,
            seeds=[as_candidate(seed) for seed in (first, *plain)],
            activations=options,
            solver=task.solver,
        )


def as_recipe(candidate: Candidate) -> Recipe:
    """Reads a candidate of an `MLPSpace`."""
    layers = range(1, candidate["depth"] + 1)
    return Recipe(
        hidden=tuple(candidate.get("width") or candidate[f"width_{layer}"] for layer in layers),
        activations=tuple(candidate[f"activation_{layer}"] for layer in layers),
        **{name: candidate[name] for name in _ADAMS_GENES if name in candidate},
    )


def as_candidate(recipe: Recipe) -> Candidate:
    """Undoes `as_recipe`."""
    candidate = dataclasses.asdict(recipe) | {
        "depth": len(recipe.hidden),
        "width": recipe.hidden[0],
    }
    for layer, (width, activation) in enumerate(
        zip(recipe.hidden, recipe.activations, strict=True), 1
    ):
        candidate |= {f"width_{layer}": width, f"activation_{layer}": activation}
    return candidate


def with_typed_keys(space: Space) -> Space:
    """A user's `init` expects the keys that `jax.random.key` makes."""
    return dataclasses.replace(
        space,
        init=lambda key, candidate: space.init(draws.as_key(key), candidate),
    )
