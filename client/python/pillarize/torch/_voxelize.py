"""The operators that take points. Neither has a gradient."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .. import _native
from .._frameworks import are_traced
from ..canvas import scatter
from ..encoder import Encoder, load_encoder
from ..errors import InvalidArgument
from ..result import Result, Stats
from ..spec import from_texts, to_names
from ..voxelizer import Voxelizer
from ._operator import Operator

#: The operator's outputs, before the stats. One that the spec does not give has no axes.
_MEMBERS = ("voxels", "coords", "num_points", "num_pillars", "point_to_pillar", "features")
_Shapes = tuple[tuple[int, ...], ...]


def uncollate(points: Tensor, batch_size: int) -> list[Tensor]:
    """Points whose first column is their frame's number, as a list of frames without it."""
    return list(_uncollate(points, batch_size))


def _run_uncollate(points: Tensor, batch_size: int) -> list[Tensor]:
    if points.ndim != 2 or batch_size < 1:
        raise InvalidArgument("expected [N, 1 + C] points, and a batch_size of at least 1")
    points = points.detach()
    frame = points[:, 0]
    sizes = (frame == torch.arange(batch_size, device=points.device)[:, None]).sum(1)
    *sizes, out_of_order = torch.cat([sizes, (frame[1:] < frame[:-1]).sum(0, True)]).tolist()
    if sum(sizes) != len(points):
        raise InvalidArgument(f"the first column is not a frame from 0 to {batch_size - 1}")
    if out_of_order:
        points = points[frame.sort(stable=True).indices]
    return [_copy(part) for part in points[:, 1:].split(sizes)]


def _outline_uncollate(points: Tensor, batch_size: int) -> list[Tensor]:
    new_size = torch.library.get_ctx().new_dynamic_size
    return [points.new_empty(new_size(), points.shape[1] - 1) for _ in range(batch_size)]


def _copy(tensor: Tensor) -> Tensor:
    """An operator's outputs may share memory with nothing."""
    return tensor.clone(memory_format=torch.contiguous_format)


def traced_call(voxelizer: Voxelizer, points: Any, columns: Sequence[str] | None) -> Result:
    spec = voxelizer.spec
    weights = [torch.as_tensor(array) for array in voxelizer._weights]
    names = spec.columns if columns is None else to_names(columns)
    out = voxelize(points, voxelizer._yaml, names, weights)
    out.spec = spec
    if voxelizer._canvas:
        shape = (spec.grid_size, len(out.stats), voxelizer._channels_last)
        out.canvas = scatter(out.features, out.coords, *shape)
    return out


def voxelize(
    points: Any,
    spec: str,
    columns: Sequence[str] = (),
    weights: Sequence[Tensor] = (),
    epsilons: Sequence[float] = (),
) -> Result:
    """What a Voxelizer gives for a spec's YAML, whether traced or not. Its `spec` may be None.

    `weights` has each layer's matrix and bias, or with `epsilons`, its matrix and its BatchNorm's
    weight, bias, running mean and running variance.
    """
    if not are_traced(points):
        return _voxelizer(spec, *_on_host(weights), tuple(epsilons))(
            points, columns=columns or None
        )
    clouds = list(points) if isinstance(points, (list, tuple)) else [points]
    *tensors, counts = _voxelize.dispatch(clouds, spec, ",".join(columns), weights, epsilons)
    members = {name: t if t.dim() else None for name, t in zip(_MEMBERS, tensors, strict=True)}
    stats = [Stats(*frame.unbind()) for frame in counts.unbind()]
    return Result(**members, canvas=None, stats=stats, spec=None)  # type: ignore[arg-type]


def _on_host(weights: Sequence[Tensor]) -> tuple[_Shapes, bytes]:
    """The values themselves, since nothing else tells for certain whether they have changed."""
    if not weights:
        return (), b""
    values = torch.cat([tensor.detach().flatten() for tensor in weights]).float().cpu()
    return tuple(tuple(tensor.shape) for tensor in weights), values.numpy().tobytes()


@functools.lru_cache(maxsize=8)
def _voxelizer(yaml: str, shapes: _Shapes, values: bytes, epsilons: tuple[float, ...]) -> Voxelizer:
    spec = from_texts(_native.parse_spec(yaml).texts())
    if not shapes:
        return Voxelizer(spec)
    flat = np.frombuffer(values, np.float32)
    parts = np.split(flat, np.cumsum([math.prod(shape) for shape in shapes[:-1]]))
    arrays = [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]
    return Voxelizer(spec, encoder=fold(arrays, epsilons))


def fold(weights: Sequence[Any], epsilons: Sequence[float]) -> Encoder:
    """The encoder of what voxelize() takes."""
    if not epsilons:
        return Encoder(zip(weights[::2], weights[1::2], strict=True))
    if len(set(epsilons)) > 1:
        raise InvalidArgument(f"the BatchNorms differ in epsilon: {list(epsilons)}")
    parts = ("linear.weight", "norm.weight", "norm.bias", "norm.running_mean", "norm.running_var")
    names = [f"pfn_layers.{index}.{part}" for index in range(len(epsilons)) for part in parts]
    return load_encoder(dict(zip(names, weights, strict=True)), epsilon=epsilons[0])


def _run(
    clouds: list[Tensor], spec: str, columns: str, weights: list[Tensor], epsilons: list[float]
) -> tuple[Tensor, ...]:
    out = _voxelizer(spec, *_on_host(weights), tuple(epsilons))(clouds, columns=columns or None)

    def member(name: str) -> Tensor:
        tensor = getattr(out, name)
        if tensor is None:
            return torch.zeros((), device="cpu")
        # The int32 tensors share one block.
        return _copy(tensor) if tensor.dtype == torch.int32 else tensor

    return *map(member, _MEMBERS), torch.tensor(out.stats, device="cpu")


def _outline(
    clouds: list[Tensor], spec: str, columns: str, weights: list[Tensor], epsilons: list[float]
) -> tuple[Tensor, ...]:
    """The shapes that the library gives for empty clouds, with unknown lengths in place of 0."""
    shapes = tuple(tuple(map(int, tensor.shape)) for tensor in weights)
    ones = np.ones(sum(math.prod(shape) for shape in shapes), np.float32).tobytes()
    voxelizer = _voxelizer(spec, shapes, ones, tuple(epsilons))
    nothing = [np.empty((0, *map(int, cloud.shape[1:])), np.float32) for cloud in clouds]
    empty = voxelizer(nothing, columns=columns or None)
    new_size = torch.library.get_ctx().new_dynamic_size
    pillars = None if len(empty.coords) else new_size()

    def outline(name: str) -> Tensor:
        array = getattr(empty, name)
        if array is None:
            return torch.empty((), device="cpu")
        if name == "point_to_pillar":
            length = sum(cloud.shape[0] for cloud in clouds)
        elif name == "voxels" and empty.spec.packed:
            length = len(array) or new_size()
        else:
            length = len(array) or pillars
        return clouds[0].new_empty(length, *array.shape[1:], dtype=getattr(torch, array.dtype.name))

    counts = torch.empty(len(clouds), len(Stats._fields), dtype=torch.int64, device="cpu")
    return *map(outline, _MEMBERS), counts


_uncollate = Operator(
    "uncollate",
    "(Tensor points, int batch_size) -> Tensor[]",
    _run_uncollate,
    _outline_uncollate,
    waits=True,
)
_voxelize = Operator(
    "voxelize",
    "(Tensor[] clouds, str spec, str columns, Tensor[] weights, float[] epsilons) -> "
    f"({', '.join(f'Tensor {name}' for name in _MEMBERS)}, Tensor stats)",
    _run,
    _outline,
    waits=True,
)
