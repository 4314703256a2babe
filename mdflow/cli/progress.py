"""A run's messages and progress: a bar on a terminal, and a line now and then in a log."""

import os
import sys
import time
from collections import deque
from contextlib import suppress
from datetime import timedelta
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from rich.progress import Progress

_RATE_SECONDS = 20
_LOG_SECONDS = 30


def _terminal_bar() -> "Progress | None":
    """Rich is slow to import, and takes a pipe for a terminal only if one of these variables tells it to."""
    if not (sys.stdout.isatty() or os.environ.keys() & {"FORCE_COLOR", "TTY_COMPATIBLE"}):
        return None
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    console = Console()
    bar = Progress(BarColumn(), TextColumn("{task.description}"), console=console, transient=True, auto_refresh=False)
    bar.add_task("", visible=False)
    return bar if console.is_terminal else None


class ConsoleReporter:
    def __init__(self) -> None:
        self._bar = _terminal_bar()
        self._recent: deque[tuple[float, int]] = deque()
        self._started = self._logged = time.monotonic()
        self._before: int | None = None

    def __enter__(self) -> Self:
        if self._bar:
            self._bar.start()
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if self._bar:
            self._bar.stop()
        if failure is None and self._before is not None:
            frames, seconds = self._recent[-1][1] - self._before, time.monotonic() - self._started
            self.note(f"Evaluated {frames:,} frames in {seconds:.1f} s: {frames / seconds:,.1f} frames/s with start-up")

    @property
    def begun(self) -> bool:
        """Whether the store is this job's by now."""
        return self._before is not None

    def note(self, message: str) -> None:
        with suppress(BrokenPipeError):  # A pager that has quit is no reason to end the run.
            print(message, flush=True)

    def show(self, title: str, lines: list[str]) -> None:
        self.note("\n  ".join([title, *lines]))

    def warn(self, message: str) -> None:
        print(f"mdflow: warning: {message}", file=sys.stderr)

    def progress(self, done: int, total: int) -> None:
        now = time.monotonic()
        if self._before is None:
            self._before = done
        if done == self._before:  # The rate is not to count the time spent compiling.
            self._recent.clear()
        self._recent.append((now, done))
        while len(self._recent) > 2 and now - self._recent[1][0] > _RATE_SECONDS:
            self._recent.popleft()

        then, earlier = self._recent[0]
        status = f"{done:,} of {total:,} frames"
        if done == self._before:
            status += ", starting (a first run compiles its kernels)"
        elif done > earlier and now > then:
            rate = (done - earlier) / (now - then)
            status += f", {rate:,.1f} frames/s, {timedelta(seconds=round((total - done) / rate))} left"
        if self._bar:
            (task,) = self._bar.task_ids
            self._bar.update(task, completed=done, total=total, description=status, visible=True, refresh=True)
        elif now - self._logged > _LOG_SECONDS:
            self._logged = now
            self.note(status)
