"""Trains the networks of a fragment classifier, and sets their thresholds."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from scipy import special

from jaxnn import population
from jaxnn._runtime import blocks, draws
from jaxnn._runtime.records import Key
from jaxnn.core import losses, schedules
from jaxnn.core.splits import Split
from jaxnn.networks import convolution, mlp
from jaxnn.networks.convolution import ConvNet
from jaxnn.search import genetic
from jaxnn.tabular import ensemble, recipe

_DECAY = 0.1
_TRUSTED_POSITIVES = 30  # with so many, a fragment's own threshold counts as much as the common one
_SCORE = losses.supervised(convolution.apply, losses.binary_brier)


@dataclasses.dataclass(frozen=True)
class Architecture:
    """The filters along the axis, the hidden layers behind them, and how they are trained."""

    filters: tuple[int, ...]
    hidden: tuple[int, ...]
    rate: float = 0.003
    dropout: float = 0.3


def default(is_peaks: bool, rows: int) -> Architecture:
    """No filters for peaks, where a shift by one mass is another substance."""
    hidden = (128,) if rows < 1000 else (512, 256) if is_peaks else (256,)
    return Architecture(() if is_peaks else (8, 16) if rows < 1000 else (16, 32), hidden)


def _init(key: Key, chosen: Architecture, x: np.ndarray, y: np.ndarray) -> ConvNet:
    """A network that starts by answering with each fragment's frequency, however rare."""
    net = convolution.init(
        draws.words(key), x.shape[1:], chosen.filters, (*chosen.hidden, y.shape[1])
    )
    prior = special.logit((y.sum(axis=0) + 0.5) / (len(y) + 1))
    head = mlp.with_layer(net.head, -1, weights=0 * net.head.layers[-1].weights, bias=prior)
    return jax.tree.map(lambda leaf: leaf.astype(np.float32), ConvNet(net.filters, head))


def _settings(chosen: Architecture, steps: int) -> dict[str, Any]:
    objective = losses.supervised(
        convolution.apply, losses.binary_cross_entropy, dropout=chosen.dropout
    )
    return {"objective": objective, "rate": schedules.cosine(chosen.rate, steps), "decay": _DECAY}


def search(
    key: Key,
    x: np.ndarray,
    y: np.ndarray,
    groups: Any,
    usual: Architecture,
    seconds: float,
    show: bool,
) -> Architecture:
    """The best architecture that the genetic search finds, starting from the `usual` one."""

    def read(genes: dict[str, Any]) -> Architecture:
        filters = (genes["filters"], 2 * genes["filters"]) if usual.filters else ()
        hidden = tuple(max(genes["width"] >> layer, 1) for layer in range(genes["depth"]))
        return Architecture(filters, hidden, genes["rate"], genes["dropout"])

    def settings(genes: dict[str, Any], _: Any, steps: int) -> dict[str, Any]:
        return _settings(read(genes), steps) | {"rate": schedules.cycles(genes["rate"], steps)}

    filters = usual.filters[0] if usual.filters else 0
    space = genetic.Space(
        genes={
            "width": genetic.Choice([usual.hidden[0] * 2**step // 4 or 1 for step in range(4)]),
            "depth": genetic.Integer(1, 3),
            "filters": genetic.Choice((8, 16, 24) if filters else (0,)),
            "rate": genetic.Real(5e-4, 0.01, log=True),
            "dropout": genetic.Real(0.05, 0.5),
        },
        init=lambda key, genes: _init(key, read(genes), x, y),
        score=_SCORE,
        settings=settings,
        seeds=[
            dataclasses.asdict(usual)
            | {"width": usual.hidden[0], "depth": len(usual.hidden), "filters": filters}
        ],
    )
    found = genetic.search(
        key,
        (x, y),
        space=space,
        groups=groups,
        folds=1,
        max_time=seconds,
        population_size=4,
        progress=show,
    )
    return read(found.front[-1].candidate)


def train(
    key: Key,
    x: np.ndarray,
    y: np.ndarray,
    splits: Sequence[Split],
    chosen: Architecture,
    epochs: int,
    show: bool,
) -> tuple[tuple[ConvNet, ...], list[Split]]:
    """One network for each split's training rows; and the splits of those that did not diverge."""
    size, keys = recipe.batch_size(len(y)), [draws.fold(key, i) for i in range(len(splits))]
    settings = [_settings(chosen, epochs * -(-len(split.train) // size)) for split in splits]
    for_each: dict[str, Any] = {name: [own[name] for own in settings] for name in settings[0]}
    runs = population.fit(
        keys,
        params=[_init(own, chosen, x, y) for own in keys],
        data=(x, y),
        rows=[split.train for split in splits],
        epochs=epochs,
        batch_size=size,
        progress=show,
        **for_each,
    )
    kept = ensemble.not_diverged(runs)
    return tuple(runs[i].params for i in kept), [splits[i] for i in kept]


def probabilities(nets: Sequence[ConvNet], x: np.ndarray) -> np.ndarray:
    """The mean over `nets`."""
    logits = [
        blocks.at_fixed_sizes(functools.partial(convolution.apply, net), x, 128)
        for net in jax.device_put(nets)
    ]
    return special.expit(np.array(logits, float)).mean(axis=0)


def thresholds(chances: np.ndarray, y: np.ndarray) -> np.ndarray:
    """For each fragment, the probability above which to say yes, for the best F1 on these rows.

    Counts are softened, and a rare fragment leans on the threshold that suits all, so that a few
    lucky rows do not decide.
    """
    levels, logits = np.linspace(-2.5, 1, 36), special.logit(chances.clip(1e-9, 1 - 1e-9))
    said = (special.expit((logits - level) / 0.4) for level in levels)
    scores = np.array([(yes * y).sum(axis=0) / (yes + y + 1e-9).sum(axis=0) for yes in said])
    trust = y.sum(axis=0) / (y.sum(axis=0) + _TRUSTED_POSITIVES)
    own, common = levels[scores.argmax(axis=0)], levels[scores.mean(axis=1).argmax()]
    return special.expit(trust * own + (1 - trust) * common)
