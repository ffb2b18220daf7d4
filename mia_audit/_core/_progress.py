"""A progress bar that appears only on long work."""

from __future__ import annotations

import sys
import time
from typing import Any

_DELAY_SECONDS = 2.0


class Progress:
    """With `show=None`, the bar appears after two seconds in a terminal or a notebook."""

    def __init__(self, description: str, total: float, show: bool | None) -> None:
        watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        self._shown = watched if show is None else show
        self._due = time.monotonic() + (0 if show else _DELAY_SECONDS)
        self._description, self._total, self._done = description, total, 0.0
        self._bar: Any = None

    def advance(self, amount: float) -> None:
        self._done += amount
        if self._bar is None and self._shown and time.monotonic() >= self._due:
            from rich import console, progress

            # The user's own prints stay where they were going.
            self._bar = progress.Progress(
                console=console.Console(stderr=True, force_jupyter=False),
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._task = self._bar.add_task(self._description, total=self._total)
            self._bar.start()
        if self._bar is not None:
            self._bar.update(self._task, completed=self._done)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.stop()

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
