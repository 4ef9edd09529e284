"""A population's members in other forms: out of one stacked pytree, and into a table."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaxnn._runtime import draws
from jaxnn._runtime.records import PyTree, is_array, reveal
from jaxnn.core import packing
from jaxnn.core.status import Status
from jaxnn.networks.mlp import MLP
from jaxnn.training.run_state import Run


def on_host(tree: PyTree) -> PyTree:
    """`tree` in NumPy arrays, which are sliced and stacked without compiling."""

    def move(leaf: Any) -> Any:
        keep = not isinstance(leaf, jax.Array) or draws.is_typed(leaf)
        return leaf if keep else np.asarray(leaf)

    return jax.tree.map(move, tree)


def unstack(stacked: PyTree) -> list[PyTree]:
    """The members of a pytree whose arrays have them on the first axis, as `vmap` makes it.

    Args:
        stacked: any pytree. Leaves that are not arrays go to every member.

    Returns:
        One pytree for each member, with NumPy leaves.

    >>> unstack({"w": np.array([[1, 2], [3, 4]]), "name": "tanh"})[1]
    {'name': 'tanh', 'w': array([3, 4])}
    """
    structure: Any
    leaves, structure = jax.tree.flatten(on_host(stacked))
    shapes = [leaf.shape for leaf in leaves if is_array(leaf)]
    if len({shape[:1] for shape in shapes}) != 1 or not shapes[0]:
        raise ValueError(
            "The members must be a list, or one pytree with them on the first axis of every "
            f"array, but its arrays have shapes {shapes}."
        )
    return [
        structure.unflatten(leaf[number] if is_array(leaf) else leaf for leaf in leaves)
        for number in range(shapes[0][0])
    ]


def _row(run: Run) -> dict[str, Any]:
    params, best = run.params, run.best
    row = {
        "score": float(best.score),
        "error": float(best.error),
        "loss": float(run.history.loss[-1]) if len(run.history.loss) else None,
        "best_epoch": int(best.epoch),
        "epochs": int(run.epochs),
        "status": Status(int(run.status)).name,
        "n_weights": packing.count_weights(params),
        "hidden": params.sizes[1:-1] if isinstance(params, MLP) else None,
        "batch_size": run.batch_size,
    }
    settings = getattr(run.state, "optimizer", run.state)
    for name in ("rate", "decay"):
        value = reveal(getattr(settings, name, None))
        # By way of its text, a float32 rate of 0.01 reads 0.01 again.
        row[name] = None if value is None or callable(value) else float(str(value))
    for path, values in jax.tree.leaves_with_path(run.history.aux):
        name = jax.tree_util.keystr(path, simple=True, separator=".")
        row[f"aux.{name}" if name else "aux"] = float(values[-1])
    return row


def columns(runs: Sequence[Run]) -> dict[str, list[Any]]:
    """The runs as named columns, such as `pandas.DataFrame` takes.

    Args:
        runs: from `fit` or `resume`.

    Returns:
        For each run: `score` and `error` at its `best_epoch`; the last epoch's `loss` and each
        scalar of its `aux`; `epochs`, `status` and `n_weights`; a perceptron's `hidden` sizes; and
        `batch_size`, `rate` and `decay` where they are numbers. A column that no run has is left
        out.

    >>> from jaxnn import population
    >>> runs = population.fit(jax.random.key(0), lambda w, *_: w**2, [1.0, 2.0], epochs=[3, 5])
    >>> columns(runs)["epochs"]
    [3, 5]
    """
    rows = [_row(run) for run in runs]
    names = dict.fromkeys(name for row in rows for name in row if row[name] is not None)
    return {name: [row.get(name) for row in rows] for name in names}
