"""From encoded pillars to the bird's-eye canvas."""

import functools
from collections.abc import Sequence
from typing import Any

from . import _cuda, _native
from ._frameworks import PyTorch, framework_of
from .errors import InvalidArgument


def scatter(
    features: Any, coords: Any, grid_size: Sequence[int], frames: int, channels_last: bool = False
) -> Any:
    """Puts each row of `features` in the cell that its row of `coords` names, and zeros elsewhere.

    `features` is [P, C] in float32, float16 or PyTorch's bfloat16, and `coords` a Result's. The
    canvas is [frames, C, ny, nx], or [frames, ny, nx, C] with `channels_last`, of the same
    framework and device. Unused rows are skipped. PyTorch's gradients flow back to `features`.
    """
    framework = framework_of(features)
    if framework_of(coords) is not framework:
        raise InvalidArgument("features and coords must be arrays of one framework")
    canvas = (tuple(map(int, grid_size)), int(frames), bool(channels_last))
    if isinstance(framework, PyTorch):
        from ._autograd import scatter_tensors

        return scatter_tensors(functools.partial(_scatter, canvas), features, coords, channels_last)
    return _scatter(canvas, features, coords)


def _scatter(canvas: tuple[Sequence[int], int, bool], features: Any, coords: Any) -> Any:
    framework = framework_of(features)
    rows = _native.view_tensor(framework.export(features))
    cells = _native.view_tensor(framework.export(coords))
    stream, make = 0, None
    if rows.gpu is not None:
        _cuda.enter()
        stream, make = framework.stream(rows.gpu), framework.maker(rows.gpu, rows.dtype)
    return framework.adopt(_native.scatter(rows, cells, *canvas, stream, framework.handover, make))
