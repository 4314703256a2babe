"""How a run speaks to its user."""

from typing import Protocol


class Reporter(Protocol):
    def note(self, message: str) -> None: ...

    def show(self, title: str, lines: list[str]) -> None:
        """What the user has asked to see."""

    def warn(self, message: str) -> None: ...

    def progress(self, done: int, total: int) -> None:
        """In frames. The first call gives those that were done before this run."""
