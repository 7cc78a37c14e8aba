"""A stand-in for mmcv.ops.Voxelization, which gives the bytes of its deterministic path."""

from collections.abc import Sequence
from typing import Any

import torch

from . import _drop_in
from .voxelizer import Voxelizer


class Voxelization(torch.nn.Module):
    """`max_voxels` is one cap, or those for training and testing. It is always deterministic.

    With -1 for either cap, a call returns only each point's cell as z, y, x, or three times -1.
    """

    def __init__(
        self,
        voxel_size: Sequence[float],
        point_cloud_range: Sequence[float],
        max_num_points: int,
        max_voxels: int | Sequence[int] = 20_000,
        deterministic: bool = True,
    ) -> None:
        super().__init__()
        self.voxel_size = voxel_size
        self.point_cloud_range = point_cloud_range
        self.max_num_points = max_num_points
        self.max_voxels = (
            tuple(max_voxels) if isinstance(max_voxels, Sequence) else (max_voxels,) * 2
        )
        self.deterministic = deterministic
        self._voxelizers: dict[tuple[int, int], Voxelizer] = {}
        nx, ny, nz = self._voxelizer(3).spec.grid_size
        self.grid_size = torch.tensor([nx, ny, nz])
        self.pcd_shape = [1, ny, nx]

    def forward(self, points: Any) -> Any:
        """The voxels, their cells as z, y, x, and their numbers of points."""
        out = self._voxelizer(points.shape[-1])(points)
        cells = out.coords[:, 1:]
        if out.voxels is None:
            return torch.cat([cells, cells.new_full((1, 3), -1)])[out.point_to_pillar.long()]
        return out.voxels.to(points.dtype), cells.contiguous(), out.num_points

    def _voxelizer(self, columns: int) -> Voxelizer:
        cap = self.max_voxels[0 if self.training else 1]
        if (columns, cap) not in self._voxelizers:
            caps = {"max_points": self.max_num_points, "max_pillars": cap}
            keys = {"layout": "dynamic"} if -1 in caps.values() else caps
            self._voxelizers[columns, cap] = _drop_in.voxelizer(
                self.voxel_size, self.point_cloud_range, columns, **keys
            )
        return self._voxelizers[columns, cap]
