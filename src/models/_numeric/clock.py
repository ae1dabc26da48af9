"""A clock that stops while its thread waits for Numba to compile a function or to load one."""

import threading
import time


class SolverClock(threading.local):
    """Each thread has its own time. Calls of `pause` and `resume` may be nested."""

    def __init__(self) -> None:
        self._pause_depth = 0
        self._paused_seconds = 0.0

    def get_seconds(self) -> float:
        """Return the time since an arbitrary origin, without the pauses."""
        return time.perf_counter() - self._paused_seconds

    def pause(self) -> None:
        if self._pause_depth == 0:
            self._paused_at = time.perf_counter()
        self._pause_depth += 1

    def resume(self) -> None:
        self._pause_depth -= 1
        if self._pause_depth == 0:
            self._paused_seconds += time.perf_counter() - self._paused_at


solver_clock = SolverClock()
