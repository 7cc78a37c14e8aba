"""The gradient of scatter(). Imported only when PyTorch's tensors are given."""

from collections.abc import Callable
from typing import Any

import torch

Scatter = Callable[[Any, Any], Any]


def scatter_tensors(scatter: Scatter, features: Any, coords: Any, channels_last: bool) -> Any:
    if features.requires_grad:
        return _WithGradient.apply(scatter, features, coords, channels_last)
    return _move_bits(scatter, features, coords)


def _move_bits(scatter: Scatter, features: Any, coords: Any) -> Any:
    if features.dtype == torch.bfloat16:  # Both types' zero is 0.
        return scatter(features.view(torch.float16), coords).view(torch.bfloat16)
    return scatter(features, coords)


class _WithGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, scatter: Scatter, features: Any, coords: Any, channels_last: bool) -> Any:
        ctx.save_for_backward(coords)
        ctx.channels_last = channels_last
        return _move_bits(scatter, features, coords)

    @staticmethod
    def backward(ctx: Any, gradient: Any) -> tuple[None, Any, None, None]:
        (coords,) = ctx.saved_tensors
        cells = gradient if ctx.channels_last else gradient.permute(0, 2, 3, 1)
        frames, ny, nx, _ = cells.shape
        inside = ((coords >= 0) & (coords < coords.new_tensor([frames, 1, ny, nx]))).all(1, True)
        frame, _, y, x = (coords * inside).long().unbind(1)
        return None, cells[frame, y, x].masked_fill(~inside, 0), None, None
