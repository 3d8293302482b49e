"""Ctrl-C, a closed terminal and `kill` all mean STOP: end the run properly, and keep its data."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_STOP_SIGNAL_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")


@contextmanager
def stop_on_signals() -> Iterator[threading.Event]:
    """Yield an event that a termination signal sets. The previous handlers are restored on exit."""
    stop_requested = threading.Event()
    previous_handlers = {}
    for stop_signal in signal.Signals:
        # A signal that is ignored, as under nohup, stays ignored.
        if stop_signal.name in _STOP_SIGNAL_NAMES and signal.getsignal(stop_signal) != signal.SIG_IGN:
            previous_handlers[stop_signal] = signal.signal(stop_signal, lambda *_: stop_requested.set())
    try:
        yield stop_requested
    finally:
        for stop_signal, handler in previous_handlers.items():
            signal.signal(stop_signal, handler)
