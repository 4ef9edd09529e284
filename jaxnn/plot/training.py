"""Pictures of how training and the search went."""

from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes

from jaxnn.io import pipelines
from jaxnn.plot.common import BLUE, GREY, ORANGE, axes
from jaxnn.search.results import Result


def _histories(model: Any) -> tuple[Any, ...]:
    if hasattr(model := pipelines.last_step(model), "history_"):
        return model.history_
    runs = model if isinstance(model, list | tuple) else [model]
    if not all(hasattr(run, "history") for run in runs):
        raise TypeError(
            "learning_curve needs a Run, a list of them, or an MLP estimator after its fit."
        )
    return tuple(run.history for run in runs)


def learning_curve(model: Any, ax: Axes | None = None) -> Axes:
    """The training loss and validation score by epoch, with the best epoch marked.

    `model` is a `backprop.Run`, a list of them, or a fitted `MLPClassifier` or `MLPRegressor`.
    """
    histories, ax = _histories(model), axes(ax)
    style: dict[str, Any] = (
        {"linewidth": 1.5} if len(histories) == 1 else {"linewidth": 0.8, "alpha": 0.6}
    )
    legend = {}
    for history in histories:
        loss, score = np.asarray(history.loss), np.asarray(history.score)
        epochs = np.arange(1, len(loss) + 1)
        (legend["training loss"],) = ax.plot(epochs, loss, color=BLUE, **style)
        if not np.array_equal(loss, score, equal_nan=True):
            (legend["validation score"],) = ax.plot(epochs, score, color=ORANGE, **style)
        if np.isfinite(score).any():
            best = np.nanargmin(score)
            (legend["best epoch"],) = ax.plot(
                epochs[best], score[best], "o", color="black", markersize=5, zorder=3
            )
    if not any((np.array([history.loss, history.score]) <= 0).any() for history in histories):
        ax.set_yscale("log")
    ax.set(xlabel="epoch", ylabel="loss")
    ax.legend(legend.values(), legend.keys(), loc="best")
    return ax


def _result(search: Any) -> Result:
    found = getattr(pipelines.last_step(search), "search_", search)
    if not isinstance(found, Result):
        raise TypeError("Expected a genetic.Result, or a GeneticSearch estimator after its fit.")
    return found


def _error_axis(ax: Axes, errors: np.ndarray) -> None:
    """A log scale, which turns linear near 0 if some candidate made no error."""
    positive = errors[np.isfinite(errors) & (errors > 0)]
    if errors.min() > 0:
        ax.set_yscale("log")
        ax.yaxis.set_major_locator(
            ticker.LogLocator(subs=(1, 2, 5) if positive.max() > 5 * positive.min() else "all")
        )
        ax.yaxis.set_minor_formatter(ticker.NullFormatter())
    elif errors.min() == 0 and len(positive):
        ax.set_yscale("symlog", linthresh=positive.min())
    ax.yaxis.set_major_formatter(ticker.FormatStrFormatter("%g"))
    ax.set_ylabel("validation error")


def search_progress(search: Any, ax: Axes | None = None) -> Axes:
    """Each candidate's error in the order of birth, and the best so far.

    `search` is a `genetic.Result`, or a fitted `GeneticSearch` estimator.
    """
    found, ax = _result(search), axes(ax)
    trials = found.trials
    numbers, errors = np.arange(1, len(trials) + 1), np.array([trial.error for trial in trials])
    finished = np.array([trial.outcome == "finished" for trial in trials])
    if not finished.all():
        ax.plot(numbers[~finished], errors[~finished], ".", color=GREY, label="dropped early")
    ax.plot(numbers[finished], errors[finished], ".", color=BLUE, label="trained in full")
    ranks = np.array([getattr(trial, found.ranked_by) for trial in trials])
    leaders = np.maximum.accumulate((ranks == np.minimum.accumulate(ranks)) * (numbers - 1))
    ax.step(numbers, errors[leaders], where="post", color=ORANGE, label="best so far")
    _error_axis(ax, errors)
    ax.set_xlabel("candidate")
    ax.legend(loc="best")
    return ax


def front(search: Any, tolerance: float = 0.01, ax: Axes | None = None) -> Axes:
    """Error against size for every candidate, with the front and `smallest(tolerance)` marked."""
    found, ax = _result(search), axes(ax)
    sizes, errors = np.array([(trial.size, trial.error) for trial in found.trials]).T
    ax.plot(sizes, errors, ".", color=GREY, label="candidates")
    points = np.array([(trial.size, trial.error) for trial in found.front])
    ax.step(*points.T, "o-", where="post", color=BLUE, markersize=5, label="front")
    small = found.smallest_trial(tolerance)
    label = f"smallest within {tolerance:g}: {small.size:,.0f} weights"
    ax.plot(small.size, small.error, "*", color=ORANGE, markersize=15, label=label)
    ax.set(xscale="log", xlabel="weights")
    _error_axis(ax, errors)
    ax.legend(loc="best")
    return ax
