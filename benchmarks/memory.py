"""Peak resident memory, which includes native allocations. Measured only on Linux with glibc."""

import ctypes
import gc
import platform
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil


@dataclass
class PeakMemory:
    bytes: int | None = None


@contextmanager
def measure_peak_memory(poll_seconds: float = 0.02) -> Iterator[PeakMemory]:
    """Measure the peak increase in the block: exact for this process, sampled for new children."""
    peak = PeakMemory()
    if platform.libc_ver()[0] != "glibc":
        yield peak
        return
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # Otherwise reused pages would not be counted.
    Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
    baseline_bytes = _read_high_water_mark()
    existing_children = set(psutil.Process().children(recursive=True))
    stop_event = threading.Event()
    child_samples = [0]

    def sample_children() -> None:
        while not stop_event.wait(poll_seconds):
            with suppress(psutil.Error):
                children = set(psutil.Process().children(recursive=True)) - existing_children
                # The proportional set size counts pages shared by forked children only once.
                child_samples.append(sum(child.memory_full_info().pss for child in children))

    sampler = threading.Thread(target=sample_children)
    sampler.start()
    try:
        yield peak
    finally:
        stop_event.set()
        sampler.join()
    peak.bytes = max(0, _read_high_water_mark() - baseline_bytes) + max(child_samples)


def _read_high_water_mark() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
