"""Stand-ins for the point operators of mmcv.ops, and for mmdet3d's copies of them."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from . import _drop_in
from .errors import InvalidArgument
from .torch import pillar_max, pillar_mean, pillar_sum
from .torch._voxelize import voxelize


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
        spec = _drop_in.spec(voxel_size, point_cloud_range, 3, layout="dynamic")
        keys = ("range", "voxel_size", "grid_size")
        self._grid = "".join(f"{key}: {list(getattr(spec, key))}\n" for key in keys)
        nx, ny, nz = spec.grid_size
        self.grid_size = torch.tensor([nx, ny, nz])
        self.pcd_shape = [1, ny, nx]

    def forward(self, points: Tensor) -> Any:
        """The voxels, their cells as z, y, x, and their numbers of points."""
        cap = self.max_voxels[0 if self.training else 1]
        caps = f"max_points: {int(self.max_num_points)}\nmax_pillars: {int(cap)}"
        if self.max_num_points == -1 or cap == -1:
            caps = "layout: dynamic"
        fields = ", ".join(_drop_in.fields(points.shape[-1]))
        out = voxelize(points, f"{self._grid}fields: [{fields}]\n{caps}")
        cells = out.coords[:, 1:]
        if out.voxels is None:
            return torch.cat([cells, cells.new_full((1, 3), -1)])[out.point_to_pillar.long()]
        return out.voxels.to(points.dtype), cells.contiguous(), out.num_points


class VoxelizationByGridShape(Voxelization):
    """mmdet3d's form. As there, a `grid_shape` gives one cell fewer than it says on each axis."""

    def __init__(
        self,
        point_cloud_range: Sequence[float],
        max_num_points: int,
        voxel_size: Sequence[float] = (),
        grid_shape: Sequence[int] = (),
        max_voxels: int | Sequence[int] = 20_000,
        deterministic: bool = True,
    ) -> None:
        if bool(len(voxel_size)) == bool(len(grid_shape)):
            raise InvalidArgument("give either voxel_size or grid_shape")
        bounds = torch.tensor(point_cloud_range, dtype=torch.float32)
        extent = bounds[3:] - bounds[:3]
        if len(grid_shape):
            voxel_size = (extent / (torch.tensor(grid_shape) - 1)).tolist()
        else:
            grid_shape = (extent / torch.tensor(voxel_size).float()).round().long().tolist()
        super().__init__(voxel_size, point_cloud_range, max_num_points, max_voxels, deterministic)
        self.grid_shape = grid_shape


def dynamic_scatter(
    feats: Tensor, coors: Tensor, reduce_type: str = "max", return_map: bool = False
) -> tuple[Tensor, ...]:
    """Reduces the rows that share a row of `coors`, and gives those rows too, in ascending order.

    Points with a negative coordinate are left out. `return_map` adds each point's voxel, or -1.
    """
    reductions = {"max": pillar_max, "mean": pillar_mean, "sum": pillar_sum}
    if reduce_type not in reductions:
        raise InvalidArgument(f"reduce_type: {reduce_type!r} is not one of max, mean, sum")
    (kept,) = (coors >= 0).all(1).nonzero(as_tuple=True)
    cells = coors[kept].long()
    sizes = torch.cat([cells, cells.new_zeros(1, cells.shape[1])]).amax(0) + 1
    keys = cells[:, 0]
    for axis in range(1, cells.shape[1]):
        keys = keys * sizes[axis] + cells[:, axis]
    keys, order = keys.sort(stable=True)
    order = kept[order]
    _, voxels, counts = keys.unique_consecutive(return_inverse=True, return_counts=True)
    reduced = reductions[reduce_type](feats.index_select(0, order), counts)
    out = (reduced, coors[order[counts.cumsum(0) - 1]])
    if not return_map:
        return out
    return *out, torch.full_like(coors[:, 0], -1).index_put((order,), voxels.to(coors.dtype)).int()


class DynamicScatter(torch.nn.Module):
    """Each voxel's mean or maximum, and its coords, which may start with a frame's number."""

    def __init__(
        self, voxel_size: Sequence[float], point_cloud_range: Sequence[float], average_points: bool
    ) -> None:
        super().__init__()
        self.voxel_size = voxel_size
        self.point_cloud_range = point_cloud_range
        self.average_points = average_points

    def forward(self, points: Tensor, coors: Tensor) -> tuple[Tensor, ...]:
        return dynamic_scatter(points, coors, "mean" if self.average_points else "max")

    forward_single = forward


# mmdet3d's names for the same.
DynamicScatter3D = DynamicScatter
dynamic_scatter_3d = dynamic_scatter
