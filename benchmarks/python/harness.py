"""The scans that the benchmarks use, and how calls are timed."""

import contextlib
import ctypes
import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import pillarize

# The peers and the server's launcher are the tests' own.
sys.path.append(str(Path(__file__).parents[2] / "tests"))

# Files under PILLARIZE_TEST_DATA, their columns, and the points of a generated scan in their place.
_SCANS = {
    "KITTI": ("kitti/*00000[012].bin", 4, 120_000),
    "KITTI camera view": ("kitti/*camera_fov.bin", 4, 20_000),
    "nuScenes": ("nuscenes/*10sweep*.bin", 5, 270_000),
    "Waymo": ("waymo/*.bin", 5, 177_000),
}


class Times(NamedTuple):
    """Microseconds a call."""

    p50: float
    p99: float

    def __str__(self) -> str:
        return f"{self.p50:,.{0 if self.p50 > 200 else 1}f} / {self.p99:,.0f}"


def data_folder() -> Path | None:
    folder = os.environ.get("PILLARIZE_TEST_DATA")
    return Path(folder) if folder else None


def scans(name: str) -> list[np.ndarray]:
    """Real scans if there are any, each with its mirror image so that no one frame is repeated."""
    pattern, columns, points = _SCANS[name]
    if folder := data_folder():
        found = [np.fromfile(f, "f4").reshape(-1, columns) for f in sorted(folder.glob(pattern))]
    else:
        found = [pillarize.sample_scan(points, seed) for seed in range(2)]
        found = [np.pad(scan, [(0, 0), (0, columns - 4)]) for scan in found]
    return found + [scan * np.float32([1, -1, 1, 1, 1][:columns]) for scan in found]


def race(
    calls: Mapping[str, Callable[[Any], object]], inputs: Sequence[Any], seconds: float
) -> dict[str, Times]:
    """Times each call for about that long, in turns, so that all meet the same noise.

    A call's time includes dropping its result. Each turn starts with a call that is not timed.
    """
    turns = 5
    samples: dict[str, list[int]] = {name: [] for name in calls}
    for _ in range(turns):
        for name, call in calls.items():
            call(inputs[-1])
            end = time.perf_counter() + seconds / turns
            while time.perf_counter() < end:
                for item in inputs:
                    start = time.perf_counter_ns()
                    call(item)
                    samples[name].append(time.perf_counter_ns() - start)
    return {name: Times(*np.percentile(ns, [50, 99]) / 1000) for name, ns in samples.items()}


def require(condition: Any, what: str) -> None:
    if not condition:
        raise SystemExit(f"wrong result: {what}")


@contextlib.contextmanager
def stopping_at_avx2() -> Iterator[None]:
    """Calls hwy::DisableTargets, in the Highway that the module has loaded."""
    disable_targets = ctypes.CDLL(pillarize._native.__file__)._ZN3hwy14DisableTargetsEl
    every_better_than_avx2 = (1 << 9) - 1
    disable_targets(ctypes.c_int64(every_better_than_avx2))
    require("AVX2" in pillarize.describe_device("cpu"), "the instruction set is not AVX2")
    yield
    disable_targets(ctypes.c_int64(0))


def same_bytes(ours: Sequence[Any], theirs: Sequence[Any]) -> bool:
    pairs = zip(ours, theirs, strict=True)
    return all(a.shape == b.shape and a.tobytes() == b.tobytes() for a, b in pairs)


def print_heading(*columns: str) -> None:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    model = next((line.partition(": ")[2] for line in lines if line.startswith("model name")), "")
    print(
        f"{model}, {pillarize.describe_device('cpu')}, pillarize {pillarize.__version__}, ", end=""
    )
    print("real scans\n" if data_folder() else "generated scans\n")
    print_row(*columns)
    print("|" + "---|" * len(columns))


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
