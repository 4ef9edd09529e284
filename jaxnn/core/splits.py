"""Which rows train a network, and which judge it."""

from typing import Any, NamedTuple

import numpy as np


class Split(NamedTuple):
    """The numbers of the rows to train on, and of those to validate on."""

    train: np.ndarray
    valid: Any  # None for no validation

    @property
    def holds_out(self) -> bool:
        """Whether the validation rows are other rows than the training rows of the same data."""
        return self.valid is not None and self.valid[0] not in self.train
