"""The progress bar of a long run."""

import threading
from typing import Any, Self

import jax


class ProgressBar:
    """Fills from 0 to 1. With `show=None` it appears only on a terminal or in a notebook."""

    def __init__(self, show: bool | None, description: str) -> None:
        from tqdm.auto import tqdm  # it looks for a notebook, which an import should not

        hidden = True if jax.process_index() else None if show is None else not show
        layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}{postfix}"
        self._bar = tqdm(total=1000, desc=description, disable=hidden, bar_format=layout)
        self._lock = threading.Lock()
        self.done = 0.0

    def advance(self, share: float) -> None:
        with self._lock:
            self.done = min(self.done + share, 1.0)
            self._bar.update(round(1000 * self.done) - self._bar.n)

    def note(self, text: str) -> None:
        self._bar.set_postfix_str(text)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        self._bar.close()
