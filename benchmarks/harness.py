"""Times our implementation and each peer alternately, on the same inputs and cores.

Each module of this package lists its table rows in `CASES`:

    def prepare_ridge() -> Comparison:
        X, y = inputs.load_fashion_mnist()
        return Comparison(lambda: ..., {"scikit-learn": lambda: ...}, np.allclose)

    CASES = [Case("ridge", "Ridge on Fashion-MNIST", prepare_ridge, target=10)]

A timed function may run a command: the memory of child processes is included.
"""

import operator
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from benchmarks.memory import measure_peak_memory

TimedFunction = Callable[[], object]
Clock = Callable[[], float]

COOLDOWN_SECONDS = 0.15  # Lets the idle threads of the previous call stop busy-waiting.
MIN_TIMING_SECONDS = 0.1  # A faster function is called repeatedly within one timing.
TIME_BUDGET_SECONDS = 4.0  # For the rounds beyond the minimum.
MAX_ROUNDS = 9
MAX_PEER_SLOWDOWN = 3  # A peer this much slower than the fastest is not timed again.

TABLE_HEADER = (
    "| Job | Ours | Peers, fastest first | Ratio | Target | Memory: ours, theirs | Status |\n"
    "| --- | ---: | --- | ---: | ---: | ---: | --- |"
)


@dataclass(frozen=True)
class Comparison:
    """The functions to time, and an untimed `check_quality(our_result, peer_result)`."""

    ours: TimedFunction
    peers: Mapping[str, TimedFunction]
    check_quality: Callable[[Any, Any], object] = operator.eq


@dataclass(frozen=True)
class Case:
    """A row of the table. `prepare` loads the inputs and imports the peers, and is not timed."""

    name: str
    description: str
    prepare: Callable[[], Comparison]
    target: float = 1.0  # Minimum speedup over the fastest peer.
    wide: bool = False  # Runs only with --wide.
    max_memory_ratio: float | None = None  # Relative to the fastest peer.


@dataclass
class Measurement:
    """The result, peak memory and timings of one implementation."""

    name: str
    function: TimedFunction
    result: object = None
    peak_bytes: int | None = None
    calls_per_timing: int = 1
    timings: list[float] = field(default_factory=list)

    @property
    def seconds(self) -> float:
        return statistics.median(self.timings)

    def warm_up(self, needs_compilation: bool) -> None:
        """Record the result and memory, from a second call unless the first one is slow."""
        for _ in range(2):
            with measure_peak_memory() as peak:
                start = time.perf_counter()
                self.result = self.function()
                seconds = time.perf_counter() - start
            if seconds > TIME_BUDGET_SECONDS and not needs_compilation:
                break
        self.peak_bytes = peak.bytes
        self.calls_per_timing = max(1, int(MIN_TIMING_SECONDS / seconds))

    def record_timing(self, clock: Clock) -> None:
        time.sleep(COOLDOWN_SECONDS)
        start = clock()
        for _ in range(self.calls_per_timing):
            self.function()
        self.timings.append((clock() - start) / self.calls_per_timing)


@dataclass(frozen=True)
class CaseResult:
    case: Case
    ours: Measurement
    peers: list[Measurement]  # Fastest first.
    better_peers: list[str]  # Peers against which our result failed the quality check.

    @property
    def speedup(self) -> float:
        return self.peers[0].seconds / self.ours.seconds

    @property
    def failures(self) -> list[str]:
        failures = [f"result worse than {name}" for name in self.better_peers]
        if self.speedup < self.case.target:
            failures.append("too slow")
        max_ratio = self.case.max_memory_ratio
        our_bytes = self.ours.peak_bytes
        peer_bytes = self.peers[0].peak_bytes
        if max_ratio and our_bytes and peer_bytes and our_bytes > max_ratio * peer_bytes:
            failures.append("too much memory")
        return failures


def run_case(case: Case, min_rounds: int = 3, clock: Clock = time.perf_counter) -> CaseResult:
    """Warm up every implementation, check the results, then time them alternately."""
    comparison = case.prepare()
    ours = Measurement("ours", comparison.ours)
    peers = [Measurement(name, function) for name, function in comparison.peers.items()]
    for measurement in ours, *peers:
        measurement.warm_up(needs_compilation=measurement is ours)
    better_peers = [
        peer.name for peer in peers if not comparison.check_quality(ours.result, peer.result)
    ]

    deadline = time.perf_counter() + TIME_BUDGET_SECONDS
    active_peers = peers
    for round_index in range(max(min_rounds, MAX_ROUNDS)):
        if round_index >= min_rounds and time.perf_counter() >= deadline:
            break
        for measurement in ours, *active_peers:
            measurement.record_timing(clock)
        max_seconds = MAX_PEER_SLOWDOWN * min(peer.seconds for peer in peers)
        active_peers = [peer for peer in active_peers if peer.seconds <= max_seconds]
    return CaseResult(case, ours, sorted(peers, key=lambda peer: peer.seconds), better_peers)


def format_table_row(result: CaseResult) -> str:
    target = f"{result.case.target:g}×"
    if result.case.max_memory_ratio:
        target += f", {result.case.max_memory_ratio:.0%} memory"
    cells = [
        result.case.description,
        _format_duration(result.ours.seconds),
        "; ".join(f"{peer.name} {_format_duration(peer.seconds)}" for peer in result.peers),
        f"{result.speedup:.1f}×",
        target,
        f"{_format_size(result.ours.peak_bytes)}, {_format_size(result.peers[0].peak_bytes)}",
        "; ".join(result.failures) or "met",
    ]
    return f"| {' | '.join(cells)} |"


def _format_duration(seconds: float) -> str:
    if round(seconds, 3) < 1:
        return f"{seconds * 1000:.3g} ms"
    return f"{seconds:.3g} s"


def _format_size(byte_count: int | None) -> str:
    if byte_count is None:
        return "not measured"
    return f"{byte_count / 1e6:,.0f} MB"
