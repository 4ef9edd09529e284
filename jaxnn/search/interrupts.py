"""What Ctrl-C does to a search: it ends the work, and loses none of it."""

import warnings
from collections.abc import Callable


def warn() -> None:
    warnings.warn("Interrupted: the search returns what it had finished.", stacklevel=3)


def complete[T](step: Callable[[], T]) -> tuple[T, bool]:
    """The result of a short step that the search cannot do without, and whether Ctrl-C came in it.

    The step is then run again. A second Ctrl-C is not caught.
    """
    try:
        return step(), False
    except KeyboardInterrupt:
        warn()
        return step(), True
