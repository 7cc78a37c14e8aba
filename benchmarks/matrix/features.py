"""The rows of the matrix: each feature as a spec and a way to present a scan."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

import pillarize
from pillarize import Cloud, Frame

XYZI = ("x", "y", "z", "intensity")
DECORATED = {"layout": "openpcdet"}
SIZES = ("1,000 points", "a scan", "ten scans")


def resized(scan: np.ndarray, size: str) -> np.ndarray:
    """Ten scans are those of a sensor that moves 0.4 m between turns."""
    if size == SIZES[0]:
        return np.ascontiguousarray(scan[:: len(scan) // 1000][:1000])
    turns = 1 if size == SIZES[1] else 10
    return np.concatenate([scan + np.float32([0.4 * turn, 0, 0, 0]) for turn in range(turns)])


def rows_of(dtype: str) -> Callable[[np.ndarray], list[Frame]]:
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
    present: Callable[[np.ndarray], list[Frame]] = rows_of("f4")  # noqa: RUF009
    #: The widths of an encoder's layers.
    widths: tuple[int, ...] = ()
    canvas: bool = False
    channels_last: bool = False
    #: Whether to time scatter alone, instead of voxelizing.
    scatter: bool = False

    def all_keys(self) -> dict[str, Any]:
        return {"preset": "nuscenes", "fields": XYZI, **self.keys}

    @property
    def model(self) -> str:
        """Its encoder's name, as a file and on the server."""
        return "-".join(map(str, ["encoder", *self.widths]))

    def save_model(self, folder: Path) -> list[str]:
        """Writes a spec and random weights, and returns the server's flags for them."""
        spec, random = pillarize.Spec(**Feature(DECORATED).all_keys()), np.random.default_rng(0)
        inputs, tensors = len(spec.channels), {}
        for i, width in enumerate(self.widths):
            for name, shape in {"weight": (width, inputs), "bias": (width,)}.items():
                tensors[f"pfn_layers.{i}.linear.{name}"] = random.normal(0, 0.2, shape).astype("f4")
            inputs = 2 * width
        stem = folder / self.model
        safetensors.numpy.save_file(tensors, f"{stem}.safetensors")
        stem.with_suffix(".yaml").write_text(spec.to_yaml())
        return [f"--model={self.model}={stem}.yaml", f"--encoder={self.model}={stem}.safetensors"]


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
    "packed": Feature({**DECORATED, "packed": True}),
    "packed, uncapped": Feature({**DECORATED, "packed": True, "capped": False}),
    "nearest 4,000 pillars": Feature({"keep_pillars": "nearest", "max_pillars": 4000}),
    "front 4,000 pillars": Feature({"keep_pillars": "front", "max_pillars": 4000}),
    "random points": Feature({"keep_points": "random"}),
    "features, 10 > 64": Feature(DECORATED, widths=(64,)),
    "features, 10 > 32 > 64": Feature(DECORATED, widths=(32, 64)),
    "features, uncapped": Feature({**DECORATED, "capped": False}, widths=(64,)),
    "canvas": Feature(DECORATED, widths=(64,), canvas=True),
    "canvas, float16, channels last": Feature(
        {**DECORATED, "dtype": "float16"}, widths=(64,), canvas=True, channels_last=True
    ),
    "3D grid, raw": Feature({"preset": "nuscenes-voxel"}),
    "3D grid, mean": Feature({"preset": "nuscenes-voxel", "layout": "mean"}),
    "4 frames": Feature(present=four_frames),
    "10 sweeps": Feature({"fields": [*XYZI, "time_lag"]}, ten_sweeps),
    "10 sweeps, openpcdet": Feature(
        {"fields": [*XYZI, "time_lag"], "layout": "openpcdet"}, ten_sweeps
    ),
    "48-byte records": Feature(present=records(48, "f4", 16)),
    "18-byte records, scaled": Feature({"scale": "intensity=1/255"}, records(18, "u2", 12)),
    "float16 points": Feature(present=rows_of("f2")),
    "float64 points": Feature(present=rows_of("f8")),
    "scatter": Feature(scatter=True),
    "scatter, channels last": Feature(scatter=True, channels_last=True),
}
