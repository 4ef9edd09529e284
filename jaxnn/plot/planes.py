"""Pictures of a neocognitron's planes. `model` is the network or a fitted classifier."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from jaxnn.networks import neocognitron
from jaxnn.plot.common import axes, grid


def _network(model: Any) -> neocognitron.Neocognitron:
    net = getattr(model, "network_", model)
    if not isinstance(net, neocognitron.Neocognitron):
        raise TypeError("Expected a Neocognitron, or a NeocognitronClassifier after its fit.")
    return net


def _mosaic(tiles: np.ndarray, title: str, ax: Axes) -> Axes:
    across = int(np.ceil(len(tiles) ** 0.5))
    room = (0, -len(tiles) % across), (0, 1), (0, 1)
    tiles = np.pad(tiles.astype(float), room, constant_values=np.nan)
    sheet = np.block([list(row) for row in tiles.reshape(-1, across, *tiles.shape[1:])])
    ax.imshow(sheet[:-1, :-1], cmap="magma")
    ax.set(title=title, xticks=[], yticks=[], frame_on=False)
    return ax


def plane_features(model: Any, X: Any, stage: int = 2, ax: Axes | None = None) -> Axes:
    """What each S-plane of a stage, counted from 1, detects in up to 200 images of `X`.

    It is the mean of the retina around the plane's cells, weighted by their squared outputs.
    """
    net, images = _network(model), np.asarray(X)[:200]
    if stage not in range(1, len(net.stages) + 1):
        raise ValueError(f"stage must be from 1 to {len(net.stages)}, but is {stage!r}.")
    outputs = np.asarray(neocognitron.signals(net, images)[2 * stage - 1]) ** 2
    stride, reach = 2 ** (stage - 1), 3 * 2 ** (stage - 1)
    retina = np.asarray(neocognitron.on_retina(images.astype(np.float32), net.retina))
    around = neocognitron.patches(retina, 2 * reach + 1, reach)[:, ::stride, ::stride]
    tiles = np.tensordot(outputs, around, ((0, 1, 2), (0, 1, 2)))
    tiles /= np.maximum(tiles.max(axis=1, keepdims=True), 1e-30)
    return _mosaic(
        tiles.reshape(-1, 2 * reach + 1, 2 * reach + 1), f"features of S{stage}", axes(ax)
    )


def plane_responses(model: Any, image: Any, ax: Any = None) -> list[Axes]:
    """The planes of the contrast layer and of each S- and C-layer, as they answer one image.

    `ax` is one axes for each layer, or None.
    """
    found = neocognitron.signals(_network(model), np.asarray(image)[None])
    titles = ["contrast", *(f"{'SC'[i % 2]}{i // 2 + 1}" for i in range(len(found) - 1))]
    panels = zip(found, titles, grid(ax, len(found)), strict=True)
    return [_mosaic(np.asarray(u)[0].transpose(2, 0, 1), title, one) for u, title, one in panels]
