"""Stand-ins for spconv's voxelizers, which give the bytes of its CPU path."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _drop_in
from .errors import InvalidArgument
from .result import Result
from .voxelizer import Voxelizer


class PointToVoxel:
    """Takes PyTorch's tensors or NumPy's arrays, and works where they are, whatever `device` says.

    Padding is always zero, as with `clear_voxels`. Points are rounded to float32 first.
    """

    def __init__(
        self,
        vsize_xyz: Sequence[float],
        coors_range_xyz: Sequence[float],
        num_point_features: int,
        max_num_voxels: int,
        max_num_points_per_voxel: int,
        device: Any = None,
    ) -> None:
        spec = _drop_in.spec(
            vsize_xyz,
            coors_range_xyz,
            num_point_features,
            max_pillars=max_num_voxels,
            max_points=max_num_points_per_voxel,
        )
        self._voxelize = Voxelizer(spec)
        self._voxelize_with_map = Voxelizer(spec, point_map=True)
        #: Cells along z, y and x.
        self.grid_size = list(reversed(spec.grid_size))

    def __call__(
        self, pc: Any, clear_voxels: bool = True, empty_mean: bool = False
    ) -> tuple[Any, Any, Any]:
        """The voxels, their cells as z, y, x, and their numbers of points."""
        _refuse(empty_mean)
        return _tensors(self._voxelize(pc))

    def generate_voxel_with_id(
        self, pc: Any, clear_voxels: bool = True, empty_mean: bool = False
    ) -> tuple[Any, Any, Any, Any]:
        """The same, and each point's voxel, or -1, as int64."""
        _refuse(empty_mean)
        out = self._voxelize_with_map(pc)
        rows = out.point_to_pillar
        return *_tensors(out), rows.astype(np.int64) if isinstance(pc, np.ndarray) else rows.long()


class Point2VoxelCPU3d(PointToVoxel):
    """Takes and gives spconv's own tensors, those of cumm.tensorview. Arrays give arrays."""

    def point_to_voxel(self, points: Any, clear_voxels: bool = True) -> tuple[Any, ...]:
        """The voxels, their cells as z, y, x, and their numbers of points."""
        tensorview: Any = sys.modules.get("cumm.tensorview")
        if tensorview is None or not isinstance(points, tensorview.Tensor):
            return self(points)
        arrays = self(points.numpy_view())
        views = tuple(map(tensorview.from_numpy, arrays))
        # A view does not keep its array, and a clone of an empty one loses its shape.
        return tuple(view.clone() for view in views) if len(arrays[0]) else views


def gather_features_by_pc_voxel_id(
    seg_res_features: Any, pc_voxel_id: Any, invalid_value: float = 0
) -> Any:
    """Each point's row of the voxels' features, or `invalid_value` where its voxel is -1."""
    import torch

    last = seg_res_features.new_full((1, *seg_res_features.shape[1:]), invalid_value)
    return torch.cat([seg_res_features, last])[pc_voxel_id.to(last.device)]


def _tensors(out: Result) -> tuple[Any, Any, Any]:
    cells = out.coords[:, 1:]
    return (
        out.voxels,
        cells.copy() if isinstance(cells, np.ndarray) else cells.contiguous(),
        out.num_points,
    )


def _refuse(empty_mean: bool) -> None:
    if empty_mean:
        raise InvalidArgument('empty_mean is not supported: padding is zero; see layout="mean"')
