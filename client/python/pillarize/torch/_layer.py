"""One layer of PillarEncoder as an operator. TrainingLayer in reduce.hpp explains its tensors."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import _native
from ..errors import InvalidArgument
from ._operator import Operator, stream_of, view

#: The numbers of inputs for which the operator can apply the weights itself.
WIDTHS = tuple(range(_native.TrainingLayer.min_width, _native.TrainingLayer.max_width + 1))
_SCRATCH_ROWS = _native.TrainingLayer.scratch_rows
#: An operator's arguments can hold a process group's name, but not the group.
_groups: dict[str, Any] = {"default": None}


class _Inputs(NamedTuple):
    rows: Tensor
    weights: Tensor | None
    shared: Tensor | None
    ends: Tensor
    gamma: Tensor
    beta: Tensor
    max_points: int
    normalize: bool
    epsilon: float
    momentum: float
    #: Whose statistics are added up, if not this process's alone.
    group: str | None
    #: Whether to give every row's output.
    activations: bool


_INPUTS = (
    "Tensor rows, Tensor? weights, Tensor? shared, Tensor ends, Tensor gamma, Tensor beta, "
    "int max_points, bool normalize, float epsilon, float momentum, str? group, bool activations"
)


def name_group(group: Any) -> str | None:
    """The operator's argument for a process group, or for the default one if that is None."""
    if not (torch.distributed.is_available() and torch.distributed.is_initialized()):
        return None
    name: str = "default" if group is None else group.group_name
    if group is not None:
        _groups[name] = group
    return name


def _add_up(sums: Tensor, group: str) -> None:
    if group not in _groups:
        raise InvalidArgument("with its own process group, run the encoder once before compiling")
    torch.distributed.all_reduce(sums, group=_groups[group])


def _describe(given: _Inputs, moments: Tensor) -> _native.TrainingLayer:
    rows = given.rows
    scratch = rows.new_empty(_SCRATCH_ROWS, given.gamma.shape[0]) if rows.is_cuda else None
    return _native.TrainingLayer(
        view(rows),
        view(given.weights),
        view(given.shared),
        view(given.ends),
        view(given.gamma),
        view(given.beta),
        view(moments if given.normalize else None),
        view(scratch),
        given.max_points,
        given.epsilon,
        stream_of(rows),
    )


def _run(*inputs: Any) -> tuple[Tensor, ...]:
    given = _Inputs(*inputs)
    outputs = pooled, activations, statistics, winners, moments = _outline(*inputs)
    layer = _describe(given, moments)
    if given.normalize:
        layer.measure()
        if given.group:
            _add_up(moments, given.group)
    every_row = view(activations if given.activations else None)
    layer.pool(view(pooled), view(winners), every_row, view(statistics), given.momentum)
    return outputs


def _outline(*inputs: Any) -> tuple[Tensor, ...]:
    given = _Inputs(*inputs)
    empty, pillars, channels = given.rows.new_empty, given.ends.shape[0], given.gamma.shape[0]
    rows = given.rows.shape[0] + (pillars if given.weights is not None and given.max_points else 0)
    sums = 3 if given.normalize else 0
    return (
        empty(pillars, channels),
        empty(rows if given.activations else 0, channels),
        empty(sums, channels),
        given.ends.new_empty(pillars, channels),
        empty(sums, channels, dtype=torch.float64),
    )


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    _, _, statistics, winners, moments = output
    ctx.mark_non_differentiable(statistics, winners, moments)
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(winners, moments, *inputs[:6])
    ctx.settings = inputs[6:]


def _gradient(ctx: Any, pooled: Tensor | None, activations: Tensor | None, *_: Any) -> Any:
    winners, moments, *tensors = ctx.saved_tensors
    given = _Inputs(*tensors, *ctx.settings)
    if pooled is None:
        pooled = torch.zeros_like(winners, dtype=torch.float32)
    activations = activations if given.activations else None
    main, shared, sums = _backward(pooled, activations, winners, moments, *given)
    rows, weights = (main, None) if given.weights is None else (None, main)
    shared = None if given.shared is None else shared
    return rows, weights, shared, None, *sums.unbind(), *[None] * len(ctx.settings)


def _run_backward(
    pooled: Tensor, activations: Tensor | None, winners: Tensor, moments: Tensor, *inputs: Any
) -> tuple[Tensor, ...]:
    given = _Inputs(*inputs)
    outputs = main, shared, sums = _outline_backward(pooled, activations, winners, moments, *inputs)
    layer = _describe(given, moments)
    upstream = _native.Upstream(view(winners), view(pooled), view(activations))
    totals = view(sums)
    layer.sum_gradients(upstream, totals)
    if given.group:
        # The parameters' own gradients stay local: DistributedDataParallel averages them.
        everywhere = sums.clone()
        _add_up(everywhere, given.group)
        totals = view(everywhere)
    layer.propagate(upstream, totals, view(main), view(None if given.shared is None else shared))
    return outputs


def _outline_backward(
    pooled: Tensor, activations: Tensor | None, winners: Tensor, moments: Tensor, *inputs: Any
) -> tuple[Tensor, ...]:
    rows, weights, shared = inputs[:3]
    return (
        rows.new_empty((rows if weights is None else weights).shape),
        rows.new_empty(0 if shared is None else shared.shape),
        rows.new_empty(2, pooled.shape[1]),
    )


def _refuse_second_gradient(ctx: Any, *gradients: Tensor) -> Any:
    raise NotImplementedError("PillarEncoder's gradient has no gradient")


encoder_layer = Operator(
    "encoder_layer",
    f"({_INPUTS}) -> (Tensor, Tensor, Tensor, Tensor, Tensor)",
    _run,
    _outline,
    _save,
    _gradient,
)
_backward = Operator(
    "encoder_layer_backward",
    f"(Tensor pooled, Tensor? each_row, Tensor winners, Tensor moments, {_INPUTS})"
    " -> (Tensor, Tensor, Tensor)",
    _run_backward,
    _outline_backward,
    lambda ctx, inputs, output: None,
    _refuse_second_gradient,
)
