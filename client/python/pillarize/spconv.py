"""A stand-in for spconv.pytorch.utils.PointToVoxel, which gives the bytes of its CPU path."""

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
        self._voxelize = _drop_in.voxelizer(
            vsize_xyz,
            coors_range_xyz,
            num_point_features,
            max_pillars=max_num_voxels,
            max_points=max_num_points_per_voxel,
        )
        self._voxelize_with_map = Voxelizer(self._voxelize.spec, point_map=True)
        #: Cells along z, y and x.
        self.grid_size = list(reversed(self._voxelize.spec.grid_size))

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
