"""The interface through which a run sends messages and progress to its user."""

from typing import Protocol


class Reporter(Protocol):
    """The receiver of a run's messages and progress."""

    def note(self, message: str) -> None:
        """Tell the user something about the course of the run."""

    def show(self, title: str, lines: list[str]) -> None:
        """Show a section of output that the user has asked for, such as a dry run's."""

    def warn(self, message: str) -> None:
        """Show a warning."""

    def progress(self, done: int, total: int) -> None:
        """Report how many of the frames are done. The first call gives the number that were done before this run."""
