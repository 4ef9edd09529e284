"""How a training run ended."""

import enum


class Status(enum.IntEnum):
    """The codes found in a run's `status`, which is an integer array so that it can be vmapped."""

    EPOCH_LIMIT = 0
    """Every epoch asked for was run, and the run can be resumed."""
    TARGET_REACHED = 1
    STALLED = 2
    """The score did not improve for `patience` epochs."""
    DIVERGED = 3
    """The loss or the weights blew up; the last good weights were kept.

    Where the data are to blame and are not traced, the trainers raise a `ValueError` instead.
    """
