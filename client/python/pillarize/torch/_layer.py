"""One layer of PillarEncoder as an operator. TrainingLayer in reduce.hpp explains its tensors."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import _native
from ..errors import InvalidArgument
from ._operator import Operator, stream_of, view

_WIDTHS = (_native.TrainingLayer.min_width, _native.TrainingLayer.max_width)
_SCRATCH_ROWS = _native.TrainingLayer.scratch_rows
#: An operator's arguments can hold a process group's name, but not the group.
_groups: dict[str, Any] = {"default": None}


class _Inputs(NamedTuple):
    rows: Tensor
    #: The layer before's. The first layer has none, and its rows have no padding rows or gradient.
    pooled: Tensor | None
    weights: Tensor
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

    @property
    def fused(self) -> bool:
        """Whether the library applies the weights. Otherwise PyTorch's matrix products do."""
        return self.pooled is None and _WIDTHS[0] <= self.weights.shape[1] <= _WIDTHS[1]


class _Outputs(NamedTuple):
    pooled: Tensor
    activations: Tensor
    statistics: Tensor
    # The rest are for the backward pass.
    winners: Tensor
    moments: Tensor
    products: Tensor
    shared: Tensor


_INPUTS = (
    "Tensor rows, Tensor? pooled, Tensor weights, Tensor ends, Tensor gamma, Tensor beta, "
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


def _describe(given: _Inputs, moments: Tensor, products: Tensor, shared: Tensor) -> Any:
    rows, fused = given.rows, given.fused
    scratch = rows.new_empty(_SCRATCH_ROWS, given.gamma.shape[0]) if rows.is_cuda else None
    return _native.TrainingLayer(
        view(rows if fused else products),
        view(given.weights if fused else None),
        view(None if given.pooled is None else shared),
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
    given, out = _Inputs(*inputs), _Outputs(*_outline(*inputs))
    # Products that are given `out` stay in float32 under autocast.
    if given.pooled is not None:
        own, of_pooled = given.weights.T.chunk(2)
        torch.mm(given.rows, own, out=out.products)
        torch.mm(given.pooled, of_pooled, out=out.shared)
    elif not given.fused:
        torch.mm(given.rows, given.weights.T, out=out.products[: len(given.rows)])
        out.products[len(given.rows) :] = 0

    layer = _describe(given, out.moments, out.products, out.shared)
    if given.normalize:
        layer.measure()
        if given.group:
            _add_up(out.moments, given.group)
    each_row = view(out.activations if given.activations else None)
    layer.pool(view(out.pooled), view(out.winners), each_row, view(out.statistics), given.momentum)
    return tuple(out)


def _outline(*inputs: Any) -> tuple[Tensor, ...]:
    given = _Inputs(*inputs)
    empty, pillars, channels = given.rows.new_empty, given.ends.shape[0], given.gamma.shape[0]
    rows = given.rows.shape[0] + (pillars if given.pooled is None and given.max_points else 0)
    sums = 3 if given.normalize else 0
    return (
        empty(pillars, channels),
        empty(rows if given.activations else 0, channels),
        empty(sums, channels),
        given.ends.new_empty(pillars, channels),
        empty(sums, channels, dtype=torch.float64),
        empty(0 if given.fused else rows, channels),
        empty(0 if given.pooled is None else pillars, channels),
    )


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    ctx.mark_non_differentiable(*output[2:])
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(*output[3:], *inputs[:6])
    ctx.settings = inputs[6:]


def _gradient(ctx: Any, of_pooled: Tensor | None, of_rows: Tensor | None, *_: Any) -> Any:
    saved = ctx.saved_tensors
    given = _Inputs(*saved[4:], *ctx.settings)
    if of_pooled is None:
        of_pooled = torch.zeros_like(saved[0], dtype=torch.float32)
    of_rows = of_rows if given.activations else None
    sums, weights, *inputs = _backward(of_pooled, of_rows, *saved[:4], *given)
    return *(inputs or [None] * 2), weights, None, *sums.unbind(), *[None] * len(ctx.settings)


def _run_backward(*arguments: Any) -> tuple[Tensor, ...]:
    of_pooled, of_rows, winners, moments, products, shared = arguments[:6]
    given = _Inputs(*arguments[6:])
    outputs = sums, of_weights, *of_inputs = _outline_backward(*arguments)
    layer = _describe(given, moments, products, shared)
    upstream = _native.Upstream(view(winners), view(of_pooled), view(of_rows))
    totals = view(sums)
    layer.sum_gradients(upstream, totals)
    if given.group:
        # The parameters' own gradients stay local: DistributedDataParallel averages them.
        everywhere = sums.clone()
        _add_up(everywhere, given.group)
        totals = view(everywhere)

    main = of_weights if given.fused else torch.empty_like(products)
    of_shared = None if given.pooled is None else torch.empty_like(shared)
    layer.propagate(upstream, totals, view(main), view(of_shared))
    if of_shared is not None:
        halves = given.weights.chunk(2, 1), of_weights.chunk(2, 1)
        parts = zip((main, of_shared), given[:2], of_inputs, *halves, strict=True)
        for gradient, values, of_values, half, of_half in parts:
            torch.mm(gradient.T, values, out=of_half)
            torch.mm(gradient, half, out=of_values)
    elif not given.fused:
        torch.mm(main[: len(given.rows)].T, given.rows, out=of_weights)
    return outputs


def _outline_backward(*arguments: Any) -> tuple[Tensor, ...]:
    """The gradients of gamma and beta, of the weights, and after the first layer, of its inputs."""
    rows, pooled, weights = arguments[6:9]
    shapes = [(2, weights.shape[0]), weights.shape]
    if pooled is not None:
        shapes += [rows.shape, pooled.shape]
    return tuple(rows.new_empty(shape) for shape in shapes)


def _refuse_second_gradient(ctx: Any, *gradients: Tensor) -> Any:
    raise NotImplementedError("PillarEncoder's gradient has no gradient")


encoder_layer = Operator(
    "encoder_layer",
    f"({_INPUTS}) -> ({', '.join(['Tensor'] * len(_Outputs._fields))})",
    _run,
    _outline,
    _save,
    _gradient,
)
_backward = Operator(
    "encoder_layer_backward",
    "(Tensor of_pooled, Tensor? of_rows, Tensor winners, Tensor moments, Tensor products, "
    f"Tensor shared, {_INPUTS}) -> Tensor[]",
    _run_backward,
    _outline_backward,
    lambda ctx, inputs, output: None,
    _refuse_second_gradient,
)
