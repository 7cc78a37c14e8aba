"""The encoders that PillarEncoder replaces, in plain PyTorch, to test and to time it against."""

import torch
from torch import Tensor, nn

import pillarize


class PaddedEncoder(nn.Module):
    """Takes `raw` voxels, and has OpenPCDet's layout and keys."""

    def __init__(self, spec: pillarize.Spec, num_filters: list[int], use_norm: bool = True) -> None:
        super().__init__()
        self.register_buffer("size", torch.tensor(spec.voxel_size), persistent=False)
        self.register_buffer("corner", torch.tensor(spec.range[:3]), persistent=False)
        self.grid_size = spec.grid_size
        self.pfn_layers = nn.ModuleList()
        inputs = len(spec.fields) + 6
        for outputs in [*(width // 2 for width in num_filters[:-1]), num_filters[-1]]:
            norm = nn.BatchNorm1d(outputs, eps=1e-3, momentum=0.01) if use_norm else nn.Identity()
            linear = nn.Linear(inputs, outputs, bias=not use_norm)
            self.pfn_layers.append(nn.ModuleDict({"linear": linear, "norm": norm}))
            inputs = 2 * outputs

    def forward(self, voxels: Tensor, num_points: Tensor, coords: Tensor) -> Tensor:
        xyz, counts = voxels[:, :, :3], num_points[:, None, None]
        centres = (coords[:, None, 1:].flip(2) + 0.5) * self.size + self.corner
        slots = torch.cat([voxels, xyz - xyz.sum(1, True) / counts, xyz - centres], 2)
        used = torch.arange(voxels.shape[1], device=voxels.device)[:, None] < counts
        return self.encode(slots * used)

    def encode(self, slots: Tensor) -> Tensor:
        """From decorated voxels."""
        pooled = None
        for layer in self.pfn_layers:
            if pooled is not None:
                slots = torch.cat([slots, pooled.expand_as(slots)], 2)
            slots = layer.linear(slots)
            slots = layer.norm(slots.flatten(0, 1)).view_as(slots).relu()
            pooled = slots.max(1, True).values
        return pooled[:, 0]


class DynamicEncoder(PaddedEncoder):
    """Takes a list of clouds, and has no caps. Its pillars are sorted by cell."""

    def forward(self, clouds: list[Tensor]) -> Tensor:
        nx, ny, _ = self.grid_size
        points = torch.cat(clouds)
        frame = torch.cat([torch.full_like(c[:, 0], i).long() for i, c in enumerate(clouds)])
        cell = ((points[:, :3] - self.corner) / self.size).floor()
        x, y, z = cell.long().unbind(1)
        (inside,) = ((x >= 0) & (x < nx) & (y >= 0) & (y < ny) & (z == 0)).nonzero(as_tuple=True)
        points, cell = points[inside], cell[inside]
        cells, pillar = ((frame * ny + y) * nx + x)[inside].unique(return_inverse=True)
        xyz = points[:, :3]
        means = _reduce(xyz, pillar, len(cells), "mean")
        rows = torch.cat(
            [points, xyz - means[pillar], xyz - (cell + 0.5) * self.size - self.corner], 1
        )
        return self.encode_rows(rows, pillar, len(cells))

    def encode_rows(self, rows: Tensor, pillar: Tensor, pillars: int) -> Tensor:
        """From decorated rows, and the pillar of each."""
        pooled = None
        for layer in self.pfn_layers:
            if pooled is not None:
                rows = torch.cat([rows, pooled.index_select(0, pillar)], 1)
            rows = layer.norm(layer.linear(rows)).relu()
            pooled = _reduce(rows, pillar, pillars, "amax")
        return pooled


def _reduce(rows: Tensor, pillar: Tensor, pillars: int, how: str) -> Tensor:
    index = pillar[:, None].expand_as(rows)
    out = rows.new_zeros(pillars, rows.shape[1])
    return out.scatter_reduce(0, index, rows, how, include_self=False)
