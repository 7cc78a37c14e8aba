"""What users run today: spconv's CPU voxelizer, followed by decoration in NumPy or PyTorch."""

from typing import Any

import numpy as np
from cumm import tensorview
from spconv.utils import Point2VoxelCPU3d

import pillarize


class Spconv:
    """Returns voxels, cells as z, y, x, and numbers of points."""

    def __init__(self, spec: pillarize.Spec) -> None:
        self._generator = Point2VoxelCPU3d(
            spec.voxel_size, spec.range, len(spec.fields), spec.max_pillars, spec.max_points
        )

    def borrow(self, points: np.ndarray) -> list[np.ndarray]:
        """Views of spconv's buffers, which its next call overwrites."""
        return [tensor.numpy_view() for tensor in self._run(points)]

    def __call__(self, points: np.ndarray) -> list[np.ndarray]:
        """Arrays that the caller owns, as OpenPCDet's loader takes them."""
        return [tensor.numpy() for tensor in self._run(points)]

    def _run(self, points: np.ndarray) -> Any:
        return self._generator.point_to_voxel(tensorview.from_numpy(points))


def decorate(spec: pillarize.Spec, voxels: Any, cells: Any, counts: Any, xp: Any = np) -> Any:
    """The `openpcdet` layout as a pillar encoder computes it. `xp` is numpy or torch."""
    voxels, cells, counts = map(xp.asarray, (voxels, cells, counts))
    size = np.array(spec.voxel_size)
    first_centre = xp.asarray(size / 2 + spec.range[:3], dtype=xp.float32)
    centre = xp.asarray(cells[:, [2, 1, 0]], dtype=xp.float32) * xp.asarray(size, dtype=xp.float32)
    xyz = voxels[:, :, :3]
    mean = xyz.sum(1) / xp.asarray(counts, dtype=xp.float32)[:, None]
    features = xp.concatenate(
        [voxels, xyz - mean[:, None], xyz - (centre + first_centre)[:, None]], 2
    )
    features *= (xp.arange(voxels.shape[1]) < counts[:, None])[:, :, None]
    return features
