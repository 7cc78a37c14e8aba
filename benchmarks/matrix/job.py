"""One feature at one size: its input, its right result, and how a call on it is timed."""

import hashlib
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import pillarize
from features import Feature

#: Each cell is timed for this long, and for at least three calls.
SECONDS = 0.03
SCATTERED_CHANNELS = 64
TENSORS = ("voxels", "coords", "num_points", "point_to_pillar", "features", "canvas")


class Timing(NamedTuple):
    """Microseconds, and where it is known, the bytes that the voxelizer then holds."""

    first: float
    median: float
    held: int = 0


class Job:
    """Calls take the scan and its mirror image in turn."""

    def __init__(self, feature: Feature, scan: np.ndarray, folder: Path) -> None:
        self.keys = feature.all_keys()
        self.spec = pillarize.Spec(**self.keys)
        self.is_scatter = feature.scatter
        self.widths = feature.widths
        self.model = feature.model if feature.widths else None
        self.encoder = folder / f"{self.model}.safetensors" if self.model else None
        self.canvas, self.channels_last = feature.canvas, feature.channels_last
        self.batches = [feature.present(scan * np.float32([1, y, 1, 1])) for y in (1, -1)]
        self.clouds = [cloud for frame in self.batches[0] for cloud in frame.clouds]
        self.pillars = self.voxelizer()(self.batches[0])
        if self.is_scatter:
            shape = (len(self.pillars.coords), SCATTERED_CHANNELS)
            self.features = np.random.default_rng(0).random(shape, np.float32)
            self.inputs = [self.features, self.pillars.coords]
            self.outputs = [self.scatter(*self.inputs)]
        else:
            self.inputs = [cloud.points for cloud in self.clouds]
            self.outputs = tensors(self.pillars)
        self.digests = digests(self.outputs)

    def voxelizer(self, device: str | None = None) -> pillarize.Voxelizer:
        return pillarize.Voxelizer(
            self.spec,
            device=device,
            encoder=self.encoder,
            canvas=self.canvas,
            channels_last=self.canvas and self.channels_last,
        )

    @property
    def is_plain(self) -> bool:
        """Whether every cloud is an [N, C] array."""
        return all(cloud.points.dtype.names is None for cloud in self.clouds)

    def scatter(self, features: Any, coords: Any) -> Any:
        return pillarize.scatter(features, coords, self.spec.grid_size, 1, self.channels_last)

    def check(self, found: list[str]) -> None:
        if found != self.digests:
            raise SystemExit(f"wrong result for {self.spec}")

    def time(self, call: Callable[[int], Any], read: Callable[[Any], list[Any]]) -> Timing:
        """`call(0)` and `call(1)` take the two inputs, and `read` makes a result into arrays."""
        first, result = clock(lambda: call(0))
        self.check(digests(read(result)))
        del result
        return Timing(first, median_time(call))


def tensors(result: pillarize.Result) -> list[Any]:
    return [tensor for name in TENSORS if (tensor := getattr(result, name)) is not None]


def digests(arrays: list[np.ndarray]) -> list[str]:
    return [hashlib.sha256(np.ascontiguousarray(array)).hexdigest()[:16] for array in arrays]


def clock(call: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter_ns()
    result = call()
    return (time.perf_counter_ns() - start) / 1000, result


def median_time(call: Callable[[int], Any]) -> float:
    call(1)
    samples: list[float] = []
    while len(samples) < 3 or sum(samples) < SECONDS * 1e6:
        samples.append(clock(lambda: call(len(samples) % 2) is None)[0])
    return statistics.median(samples)
