"""From encoded pillars to the bird's-eye canvas."""

import sys
from collections.abc import Sequence
from typing import Any

from . import _cuda, _native
from ._frameworks import framework_of
from .errors import InvalidArgument


def scatter(
    features: Any, coords: Any, grid_size: Sequence[int], frames: int, channels_last: bool = False
) -> Any:
    """Puts each row of `features` in the cell that its row of `coords` names, and zeros elsewhere.

    `features` is [P, C], or those rows on two axes, in float32, float16 or PyTorch's bfloat16, and
    `coords` is [P, 4] in int32 or int64. The canvas is [frames, C, ny, nx], or [frames, ny, nx, C]
    with `channels_last`, of the same framework and device. Unused rows are skipped. Where rows
    share a cell, the last one wins, and PyTorch's gradient flows back to that one alone.
    """
    tensor = getattr(sys.modules.get("torch"), "Tensor", ())
    of_pytorch = isinstance(features, tensor) and isinstance(coords, tensor)
    if not of_pytorch and framework_of(coords) is not framework_of(features):
        raise InvalidArgument("features and coords must be arrays of one framework")
    if features.ndim == 3:
        features = features.reshape(-1, features.shape[2])
    if str(coords.dtype).endswith("int64"):
        # What is outside the canvas must not wrap around into it.
        coords = coords.clip(-1, 2**31 - 1)
        coords = coords.int() if of_pytorch else coords.astype("int32")
    grid_size = [int(cells) for cells in grid_size]
    if of_pytorch:
        from .torch._scatter import scatter_tensors

        return scatter_tensors(features, coords, grid_size, frames, bool(channels_last))
    return scatter_arrays(features, coords, grid_size, int(frames), bool(channels_last))


def scatter_arrays(
    features: Any, coords: Any, grid_size: Sequence[int], frames: int, channels_last: bool
) -> Any:
    framework = framework_of(features)
    rows = _native.view_tensor(framework.export(features))
    cells = _native.view_tensor(framework.export(coords))
    stream, make = 0, None
    if rows.gpu is not None:
        _cuda.enter()
        stream, make = framework.stream(rows.gpu), framework.maker(rows.gpu, rows.dtype)
    canvas = (grid_size, frames, channels_last)
    return framework.adopt(_native.scatter(rows, cells, *canvas, stream, framework.handover, make))
