"""Thread parallelism for functions that release the GIL: compiled loops and BLAS calls."""

import math
import os
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import TypeVar

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

T = TypeVar("T")

# Work is measured in multiply-adds.
WORK_PER_THREAD = 500_000  # The approximate cost of waking a thread.
WORK_PER_CALL = 100_000_000  # Of one call of a compiled loop, which Ctrl-C cannot interrupt.
WORK_PER_ACCUMULATOR = 50  # The least that justifies a private accumulator in a reduction.
MIN_PARALLEL_FACTORIZATION_WORK = 1e9
MAX_REDUCTION_CHUNKS = 16

_thread_state = threading.local()
_count_cores = cache(cpu_count)


def get_thread_count() -> int:
    """Return NUMBA_NUM_THREADS or the available cores, but 1 inside a parallel chunk."""
    if getattr(_thread_state, "in_chunk", False):
        return 1
    return max(1, int(os.environ.get("NUMBA_NUM_THREADS") or _count_cores()))


def map_chunks(
    function: Callable[[int, int], T],
    count: int,
    *,
    work: float = math.inf,
    size: int | None = None,
    blas: bool = False,
) -> list[T]:
    """Call `function(start, stop)` in parallel on chunks of `range(count)`.

    Parameters
    ----------
    function : callable
        Processes the items from `start` to `stop`.
    count : int
        Number of items.
    work : float, default=inf
        Approximate multiply-adds for all items. Little work stays on the calling thread.
    size : int, optional
        Items per chunk; by default each thread gets one chunk. Set it when the results are
        summed, so that rounding does not depend on the number of threads.
    blas : bool, default=False
        Whether `function` calls BLAS, which is then limited to one thread.

    Returns
    -------
    results : list
        The result of each chunk, in order.
    """
    thread_count = max(1, int(min(get_thread_count(), count, work / WORK_PER_THREAD)))
    chunks = _split_range(count, size or max(1, math.ceil(count / thread_count)))
    thread_count = min(thread_count, len(chunks))
    if thread_count <= 1:
        return [function(*chunk) for chunk in chunks]
    with limit_blas_threads() if blas else nullcontext():
        return _run_chunks(function, chunks, thread_count)


def _run_chunks(
    function: Callable[[int, int], T], chunks: list[tuple[int, int]], thread_count: int
) -> list[T]:
    """Unlike `Executor.map`, use the calling thread too, and submit one future per thread."""
    results: dict[int, T] = {}
    remaining = iter(list(enumerate(chunks)))

    def run_worker() -> None:
        _thread_state.in_chunk = True
        try:
            for index, chunk in remaining:
                results[index] = function(*chunk)
        finally:
            _thread_state.in_chunk = False
            deque(remaining, maxlen=0)  # After an error or Ctrl-C, discard the remaining chunks.

    executor = _get_executor(os.getpid())
    futures = [executor.submit(run_worker) for _ in range(thread_count - 1)]
    try:
        run_worker()
    finally:
        started = [future for future in futures if not future.cancel()]
        wait(started)
    for future in started:
        future.result()
    return [results[index] for index in range(len(chunks))]


def choose_reduction_chunk_size(count: int, work: float, accumulator_count: int) -> int:
    """Choose `size` for `map_chunks` when each chunk allocates `accumulator_count` sums."""
    min_chunk_work = max(WORK_PER_THREAD, WORK_PER_ACCUMULATOR * accumulator_count)
    max_chunk_count = max(1, int(work // min_chunk_work))
    power_of_two = 1 << (max_chunk_count.bit_length() - 1)
    return math.ceil(count / min(MAX_REDUCTION_CHUNKS, power_of_two))


def split_interruptible_ranges(count: int, work: float) -> list[tuple[int, int]]:
    """Split `range(count)`, which costs `work`, into ranges that each cost `WORK_PER_CALL`."""
    return _split_range(count, max(1, int(count * WORK_PER_CALL / max(work, 1))))


def _split_range(count: int, size: int) -> list[tuple[int, int]]:
    return [(start, min(start + size, count)) for start in range(0, count, size)]


def limit_blas_threads() -> AbstractContextManager[object]:
    """Limit BLAS to one thread. Its idle threads busy-wait after a call, which slows ours."""
    if getattr(_thread_state, "in_chunk", False):  # the caller of `map_chunks` sets the limit
        return nullcontext()
    return _get_blas_controller().limit(limits=1)


def limit_blas_threads_if_small(work: float) -> AbstractContextManager[object]:
    """Limit BLAS to one thread for a small factorization, where threads stall on busy cores."""
    if work < MIN_PARALLEL_FACTORIZATION_WORK:
        return limit_blas_threads()
    return nullcontext()


@cache
def _get_blas_controller() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@cache
def _get_executor(process_id: int) -> ThreadPoolExecutor:
    """Return the pool of this process. Threads do not survive a fork, hence the cache key."""
    return ThreadPoolExecutor(max(_count_cores(), get_thread_count()), thread_name_prefix="models")
