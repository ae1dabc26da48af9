"""The decorator that compiles every numerical loop."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba
from numba.core import event

from models._numeric.clock import solver_clock


class _CompilerListener(event.Listener):
    def on_start(self, _event: event.Event) -> None:
        solver_clock.pause()

    def on_end(self, _event: event.Event) -> None:
        solver_clock.resume()


event.register("numba:compiler_lock", _CompilerListener())


def jit(function: Callable[..., object] | None = None, **options: Any) -> Any:
    """Compile with `numba.njit`, releasing the GIL. Use as `@jit` or as `@jit(**options)`.

    Machine code is cached on disk. Without a writable cache directory, each process compiles it.
    """
    if function is None:
        return partial(jit, **options)
    try:
        return numba.njit(function, cache=True, nogil=True, **options)
    except RuntimeError:  # Numba found no writable cache directory.
        return numba.njit(function, nogil=True, **options)
