"""Ctrl-C and SIGTERM end a run in order if they can, and by force if its cluster does not answer."""

import os
import signal
import sys
import threading
from collections.abc import Callable

_GRACE_SECONDS = 15


def stop_on_signals(last_words: Callable[[], str]) -> None:
    """Force loses nothing: local workers end with their client, and so does its lease."""

    def force() -> None:
        print(last_words(), file=sys.stderr, flush=True)
        os._exit(1)

    def stop(*_: object) -> None:
        timer = threading.Timer(_GRACE_SECONDS, force)
        timer.daemon = True
        timer.start()
        raise KeyboardInterrupt

    # A shell starts its background jobs with SIGINT ignored.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
