"""SIGINT and SIGTERM as one exception, so that a command can save its partial results."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
# A signal can arrive twice, from the terminal and from a sweep. Repeats in this period are ignored.
GRACE_SECONDS = 3.0


class SignalInterrupt(KeyboardInterrupt):
    """Raised on SIGINT or SIGTERM. Its argument is the signal number."""


def get_exit_status(interrupt: KeyboardInterrupt) -> int:
    """Return the shell's exit status for a process that this interrupt ends."""
    if isinstance(interrupt, SignalInterrupt):
        return 128 + interrupt.args[0]
    return 128 + signal.SIGINT


@contextmanager
def raise_on_signal() -> Iterator[None]:
    """Raise `SignalInterrupt` on SIGINT or SIGTERM."""
    raised_at = -math.inf

    def raise_interrupt(signal_number: int, frame: FrameType | None) -> None:
        nonlocal raised_at
        if time.monotonic() > raised_at + GRACE_SECONDS:
            raised_at = time.monotonic()
            raise SignalInterrupt(signal_number)

    with _install_handler(raise_interrupt):
        yield


@contextmanager
def defer_signals() -> Iterator[None]:
    """Deliver SIGINT and SIGTERM only after the block, which must not be left half done."""
    received: list[int] = []
    try:
        with _install_handler(lambda signal_number, frame: received.append(signal_number)):
            yield
    finally:
        if received:
            signal.raise_signal(received[0])


@contextmanager
def _install_handler(handler: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():  # only it receives signals
        yield
        return
    previous_handlers = {number: signal.signal(number, handler) for number in STOP_SIGNALS}
    try:
        yield
    finally:
        for number, previous_handler in previous_handlers.items():
            signal.signal(number, previous_handler)
