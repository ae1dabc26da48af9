"""Garbage collector settings for trainer's own processes, which spend much time on imports."""

import atexit
import gc

ALLOCATIONS_PER_COLLECTION = 100_000


def reduce_garbage_collection() -> None:
    """Avoid scanning the imported modules repeatedly, and again at exit."""
    gc.set_threshold(ALLOCATIONS_PER_COLLECTION)
    atexit.register(gc.freeze)
