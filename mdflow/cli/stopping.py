"""The handling of Ctrl-C and SIGTERM during a run."""

import os
import signal
import sys
import threading
from collections.abc import Callable

_GRACE_SECONDS = 15


def stop_on_signals(exit_message: Callable[[], str]) -> None:
    """Make SIGINT and SIGTERM raise `KeyboardInterrupt`, so that the run shuts down cleanly.

    If that takes more than `_GRACE_SECONDS`, as when the cluster does not answer, the process prints `exit_message()`
    and exits at once. That loses nothing: the local workers and the lease on the store end with the process.
    """

    def force_exit() -> None:
        print(exit_message(), file=sys.stderr, flush=True)
        os._exit(1)

    def interrupt(*_: object) -> None:
        timer = threading.Timer(_GRACE_SECONDS, force_exit)
        timer.daemon = True
        timer.start()
        raise KeyboardInterrupt

    # SIGINT needs a handler too, because a shell starts its background jobs with that signal ignored.
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, interrupt)
