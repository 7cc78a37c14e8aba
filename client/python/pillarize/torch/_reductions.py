"""Reductions over packed rows, in which pillar p has the next `num_points[p]` rows.

Rows past the last pillar's belong to none. Half types are reduced in float32 and rounded once.
"""

from typing import Any

import torch
from torch import Tensor

from .. import _native
from ..errors import InvalidArgument
from ._operator import Operator, stream_of, view


def pillar_sum(rows: Tensor, num_points: Tensor) -> Tensor:
    """[N, C] to [P, C], added in order, with the same bytes on every device."""
    return _sum(rows, num_points, False)


def pillar_mean(rows: Tensor, num_points: Tensor) -> Tensor:
    """The sum divided by the count, or 0 for an empty pillar."""
    return _sum(rows, num_points, True)


def pillar_max(rows: Tensor, num_points: Tensor) -> Tensor:
    """[N, C] to [P, C], or 0 for an empty pillar. The first row that has it gets the gradient."""
    return _max(rows, num_points)[0]


def pillar_broadcast(values: Tensor, num_points: Tensor, like: Tensor) -> Tensor:
    """[P, C] to [N, C]: each row gets its pillar's values. `like` is any tensor of N rows."""
    return _broadcast(values, num_points, like.detach())


def _widened(matrix: Tensor) -> Tensor:
    if matrix.ndim != 2 or not matrix.is_floating_point():
        raise InvalidArgument(f"expected a matrix of floats, not {matrix.shape} {matrix.dtype}")
    return matrix if matrix.dtype == torch.float64 else matrix.float()


def _ends(num_points: Tensor, rows: int) -> _native.Tensor:
    if num_points.ndim != 1 or num_points.is_floating_point():
        raise InvalidArgument("num_points must have one integer for each pillar")
    # On a GPU this would mean a wait. The kernels stay within the rows in any case.
    if not num_points.is_cuda and ((num_points < 0).any() or num_points.sum() > rows):
        raise InvalidArgument(f"num_points is negative, or adds up to more than the {rows} rows")
    return view(num_points.cumsum(0, dtype=torch.int32))


def _run_sum(rows: Tensor, num_points: Tensor, mean: bool) -> Tensor:
    wide, ends = _widened(rows), _ends(num_points, len(rows))
    out = _outline_sum(wide, num_points, mean)
    _native.pillar_sum(view(wide), ends, mean, view(out), stream_of(rows))
    return out.to(rows.dtype)


def _outline_sum(rows: Tensor, num_points: Tensor, mean: bool) -> Tensor:
    return rows.new_empty(num_points.shape[0], rows.shape[1])


def _save_sum(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    rows, num_points, ctx.mean = inputs
    ctx.save_for_backward(num_points)
    ctx.rows = rows.shape[0]


def _sum_gradient(ctx: Any, gradient: Tensor) -> tuple[Any, ...]:
    (num_points,) = ctx.saved_tensors
    each = _widened(gradient) / num_points.clamp(min=1)[:, None] if ctx.mean else gradient
    like = gradient.new_empty(ctx.rows, 0)
    return _broadcast(each.to(gradient.dtype), num_points, like), None, None


def _run_max(rows: Tensor, num_points: Tensor) -> tuple[Tensor, Tensor]:
    wide, ends = _widened(rows), _ends(num_points, len(rows))
    out, winners = _outline_max(wide, num_points)
    _native.pillar_max(view(wide), ends, view(out), view(winners), stream_of(rows))
    return out.to(rows.dtype), winners


def _outline_max(rows: Tensor, num_points: Tensor) -> tuple[Tensor, Tensor]:
    out = _outline_sum(rows, num_points, False)
    return out, torch.empty_like(out, dtype=torch.int32)


def _save_max(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.save_for_backward(output[1])
    ctx.rows = inputs[0].shape[0]


def _max_gradient(ctx: Any, gradient: Tensor, _: Any) -> tuple[Any, ...]:
    (winners,) = ctx.saved_tensors
    # Empty pillars name the row past the last.
    rows = gradient.new_zeros(ctx.rows + 1, gradient.shape[1]).scatter_(0, winners.long(), gradient)
    return rows[:-1], None


def _run_broadcast(values: Tensor, num_points: Tensor, like: Tensor) -> Tensor:
    wide, ends = _widened(values), _ends(num_points, len(like))
    out = _outline_broadcast(wide, num_points, like)
    _native.pillar_broadcast(view(wide), ends, view(out), stream_of(values))
    return out.to(values.dtype)


def _outline_broadcast(values: Tensor, num_points: Tensor, like: Tensor) -> Tensor:
    return values.new_zeros(like.shape[0], values.shape[1])


def _save_broadcast(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(inputs[1])


def _broadcast_gradient(ctx: Any, gradient: Tensor) -> tuple[Any, ...]:
    return _sum(gradient, *ctx.saved_tensors, False), None, None


_sum = Operator(
    "pillar_sum",
    "(Tensor rows, Tensor num_points, bool mean) -> Tensor",
    _run_sum,
    _outline_sum,
    _save_sum,
    _sum_gradient,
)
_max = Operator(
    "pillar_max",
    "(Tensor rows, Tensor num_points) -> (Tensor values, Tensor winners)",
    _run_max,
    _outline_max,
    _save_max,
    _max_gradient,
)
_broadcast = Operator(
    "pillar_broadcast",
    # TorchScript's tracer would keep a number of rows as a constant.
    "(Tensor values, Tensor num_points, Tensor like) -> Tensor",
    _run_broadcast,
    _outline_broadcast,
    _save_broadcast,
    _broadcast_gradient,
)
