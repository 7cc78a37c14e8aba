"""The operators scatter and gather, each of which is the other's gradient."""

from typing import Any

import torch
from torch import Tensor

from .. import _native
from .._frameworks import is_traced
from ..canvas import scatter_arrays
from ..errors import InvalidArgument
from ._operator import Operator, stream_of, view


def scatter_tensors(
    features: Tensor, coords: Tensor, grid_size: list[int], frames: int, channels_last: bool
) -> Tensor:
    if not is_traced(features):
        frames = int(frames)
    elif torch.onnx.is_in_onnx_export():
        return _scatter_for_onnx(features, coords, grid_size, frames, channels_last)
    elif isinstance(frames, Tensor):
        raise InvalidArgument("frames must be an int: a trace would keep a tensor's as a constant")
    return scatter(features, coords, grid_size, frames, channels_last)


def _scatter_for_onnx(
    features: Tensor, coords: Tensor, grid_size: list[int], frames: int, channels_last: bool
) -> Tensor:
    """ONNX leaves open which row wins a shared cell. A voxelizer's rows share none."""
    nx, ny, _ = grid_size
    frame, z, y, x = coords.long().unbind(1)
    inside = (frame >= 0) & (frame < frames) & (z == 0) & (y >= 0) & (y < ny) & (x >= 0) & (x < nx)
    cells = features.new_zeros(frames * ny * nx, features.shape[1])
    cells = cells.index_put((((frame * ny + y) * nx + x)[inside],), features[inside])
    canvas = cells.reshape(frames, ny, nx, -1)
    return canvas if channels_last else canvas.permute(0, 3, 1, 2)


def _as_moved(tensor: Tensor) -> Tensor:
    """The library only moves the bits, and both types' zero is 0."""
    return tensor.view(torch.float16) if tensor.dtype == torch.bfloat16 else tensor


def _scatter(features: Tensor, coords: Tensor, *canvas: Any) -> Tensor:
    out = scatter_arrays(_as_moved(features), coords, *canvas)
    return out if out.dtype == features.dtype else out.view(features.dtype).detach()


def _outline_scatter(
    features: Tensor, coords: Tensor, grid_size: list[int], frames: int, channels_last: bool
) -> Tensor:
    nx, ny, _ = grid_size
    channels = features.shape[1]
    return features.new_empty(
        frames, *((ny, nx, channels) if channels_last else (channels, ny, nx))
    )


def _save_scatter(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(inputs[1])
    ctx.channels_last = inputs[4]


def _scatter_gradient(ctx: Any, gradient: Tensor) -> tuple[Any, ...]:
    return gather(gradient, *ctx.saved_tensors, ctx.channels_last), None, None, None, None


def _gather(canvas: Tensor, coords: Tensor, channels_last: bool) -> Tensor:
    rows = _outline_gather(canvas, coords, channels_last)
    if not canvas.is_contiguous():
        # A convolution's gradient is often stored in the other order, which spares a copy.
        canvas = canvas.permute(0, 3, 1, 2) if channels_last else canvas.permute(0, 2, 3, 1)
        channels_last = not channels_last
    cells, out = view(_as_moved(canvas)), view(_as_moved(rows))
    _native.gather(cells, view(coords), channels_last, out, stream_of(canvas))
    return rows


def _outline_gather(canvas: Tensor, coords: Tensor, channels_last: bool) -> Tensor:
    return canvas.new_empty(coords.shape[0], canvas.shape[3 if channels_last else 1])


def _save_gather(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    canvas, coords, channels_last = inputs
    ctx.save_for_backward(coords)
    ny, nx = canvas.shape[1:3] if channels_last else canvas.shape[2:]
    ctx.canvas = ([nx, ny, 1], canvas.shape[0], channels_last)


def _gather_gradient(ctx: Any, gradient: Tensor) -> tuple[Any, ...]:
    return scatter(gradient, *ctx.saved_tensors, *ctx.canvas), None, None


scatter = Operator(
    "scatter",
    "(Tensor features, Tensor coords, SymInt[] grid_size, SymInt frames, bool channels_last)"
    " -> Tensor",
    _scatter,
    _outline_scatter,
    _save_scatter,
    _scatter_gradient,
)
gather = Operator(
    "gather",
    "(Tensor canvas, Tensor coords, bool channels_last) -> Tensor",
    _gather,
    _outline_gather,
    _save_gather,
    _gather_gradient,
)
