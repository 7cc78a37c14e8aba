"""The rows of the matrix: each feature as a spec and a way to present a scan."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import pillarize
from pillarize import Cloud, Frame

XYZI = ("x", "y", "z", "intensity")
SIZES = ("1,000 points", "a scan", "ten scans")


def resized(scan: np.ndarray, size: str) -> np.ndarray:
    """Ten scans are those of a sensor that moves 0.4 m between turns."""
    if size == SIZES[0]:
        return np.ascontiguousarray(scan[:: len(scan) // 1000][:1000])
    turns = 1 if size == SIZES[1] else 10
    return np.concatenate([scan + np.float32([0.4 * turn, 0, 0, 0]) for turn in range(turns)])


def packed(dtype: str) -> Callable[[np.ndarray], list[Frame]]:
    return lambda scan: [Frame([Cloud(scan.astype(dtype), XYZI)])]


def records(step: int, intensity: str, offset: int) -> Callable[[np.ndarray], list[Frame]]:
    formats, offsets = ["f4", "f4", "f4", intensity], [0, 4, 8, offset]
    dtype = np.dtype({"names": XYZI, "formats": formats, "offsets": offsets, "itemsize": step})

    def present(scan: np.ndarray) -> list[Frame]:
        points = np.zeros(len(scan), dtype)
        for name, column in zip(XYZI, scan.T, strict=True):
            points[name] = column
        return [Frame([points])]

    return present


def ten_sweeps(scan: np.ndarray) -> list[Frame]:
    sweeps = pillarize.Sweeps(10)
    for i, part in enumerate(np.array_split(scan, 10)):
        pose = pillarize.make_pose([1, 0, 0, 0.001 * i], [0.05 * i, 0, 0])
        frame = sweeps.push(Cloud(part, XYZI), pose, 50_000_000 * i)
    return [frame]


def four_frames(scan: np.ndarray) -> list[Frame]:
    return [Frame([Cloud(part, XYZI)]) for part in np.array_split(scan, 4)]


@dataclass
class Feature:
    keys: dict[str, Any] = field(default_factory=dict)
    present: Callable[[np.ndarray], list[Frame]] = packed("f4")  # noqa: RUF009
    #: For the rows that time scatter: whether the channels come last.
    channels_last: bool | None = None

    def all_keys(self) -> dict[str, Any]:
        return {"preset": "nuscenes", "fields": XYZI, **self.keys}


FEATURES = {
    **{
        f"{layout} {dtype}": Feature({"layout": layout, "dtype": dtype})
        for layout in ("raw", "pointpillars", "openpcdet", "mmdet3d-legacy", "mean")
        for dtype in ("float32", "float16")
    },
    "dynamic": Feature({"layout": "dynamic"}),
    "own channels": Feature({"channels": [*XYZI, "dm_x", "dm_y", "dm_z", "distance"]}),
    "point map": Feature({"point_map": True}),
    "fixed shape": Feature({"fixed_shape": True}),
    "3D grid, raw": Feature({"preset": "nuscenes-voxel"}),
    "3D grid, mean": Feature({"preset": "nuscenes-voxel", "layout": "mean"}),
    "4 frames": Feature(present=four_frames),
    "10 sweeps": Feature({"fields": [*XYZI, "time_lag"]}, ten_sweeps),
    "10 sweeps, openpcdet": Feature(
        {"fields": [*XYZI, "time_lag"], "layout": "openpcdet"}, ten_sweeps
    ),
    "48-byte records": Feature(present=records(48, "f4", 16)),
    "18-byte records, scaled": Feature({"scale": "intensity=1/255"}, records(18, "u2", 12)),
    "float16 points": Feature(present=packed("f2")),
    "float64 points": Feature(present=packed("f8")),
    "scatter": Feature(channels_last=False),
    "scatter, channels last": Feature(channels_last=True),
}
