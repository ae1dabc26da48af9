"""A cache, keyed by content, through which the fits of a sweep share intermediate results.

It is disabled outside `enable_shared_cache`, so an estimator used alone retains nothing.
"""

import sys
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from types import ModuleType
from typing import TypeVar, cast

import numpy as np
import xxhash

from models.base import Matrix

T = TypeVar("T")

DEFAULT_MAX_BYTES = 2 << 30


class SharedCache:
    """A thread-safe cache that evicts the least recently used values above `max_bytes`.

    Callers must not modify a value, and must not rely on it staying cached.
    """

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        self.total_bytes = 0
        self._entries: OrderedDict[Hashable, tuple[object, int]] = OrderedDict()
        self._key_locks: dict[Hashable, threading.Lock] = {}
        self._lock = threading.Lock()

    @property
    def is_enabled(self) -> bool:
        """False if nothing is retained, in which case callers can skip computing a key."""
        return self.max_bytes > 0

    def get_or_compute(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Return the value of `key`. Threads that need the same value wait for one `compute`."""
        if not self.is_enabled:
            return compute()
        with self._lock:
            key_lock = self._key_locks.setdefault(key, threading.Lock())
        try:
            with key_lock:
                with self._lock:
                    if key in self._entries:
                        self._entries.move_to_end(key)
                        return cast(T, self._entries[key][0])
                value = compute()
                self._insert(key, value)
                return value
        finally:
            with self._lock:
                self._key_locks.pop(key, None)

    def _insert(self, key: Hashable, value: object) -> None:
        size = measure_bytes(value)
        with self._lock:
            if size > self.max_bytes or key in self._entries:
                return
            self._entries[key] = (value, size)
            self.total_bytes += size
            while self.total_bytes > self.max_bytes:
                _, (_, evicted_size) = self._entries.popitem(last=False)
                self.total_bytes -= evicted_size


_shared_cache = SharedCache(0)


def get_shared_cache() -> SharedCache:
    """Return the cache of this process, which all threads share."""
    return _shared_cache


@contextmanager
def enable_shared_cache(max_bytes: int = DEFAULT_MAX_BYTES) -> Iterator[SharedCache]:
    """Retain up to `max_bytes` of values until exit. A nested call uses the outer cache."""
    global _shared_cache
    previous = _shared_cache
    if not previous.is_enabled:
        _shared_cache = SharedCache(max_bytes)
    try:
        yield _shared_cache
    finally:
        _shared_cache = previous


def hash_matrix(X: Matrix) -> str:
    """Return a key for the shape, dtype and values of a numeric array or CSR matrix."""
    digest = xxhash.xxh3_128(f"{X.shape} {X.dtype}".encode())
    for array in [X] if isinstance(X, np.ndarray) else [X.data, X.indices, X.indptr]:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def measure_bytes(value: object) -> int:
    """Estimate the memory that `value` references through containers and attributes."""
    total = 0
    visited: set[int] = set()
    pending = [value]
    while pending:
        item = pending.pop()
        if id(item) in visited:
            continue
        visited.add(id(item))
        if isinstance(item, np.ndarray):
            total += item.nbytes
            continue
        total += sys.getsizeof(item)
        if isinstance(item, Mapping):
            pending.extend(item.values())
        elif isinstance(item, list | tuple | set):
            pending.extend(item)
        elif _has_unmeasured_attributes(item):
            pending.extend(vars(item).values())
    return total


def _has_unmeasured_attributes(item: object) -> bool:
    """False for a data frame, whose own `__sizeof__` includes its columns."""
    if isinstance(item, type | ModuleType) or not hasattr(item, "__dict__"):
        return False
    return type(item).__sizeof__ is object.__sizeof__
