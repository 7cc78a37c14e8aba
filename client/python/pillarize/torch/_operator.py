"""How a function of the library becomes an operator of PyTorch."""

from collections.abc import Callable
from typing import Any

import torch
from torch.utils.dlpack import to_dlpack

from .. import _cuda, _native
from .._frameworks import framework_of, has_operators, is_traced
from ..errors import InvalidArgument

_PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter)


class Operator:
    """Registers `run` as torch.ops.pillarize.<name>, with `outline` for its outputs' shapes.

    `save` and `gradient` are register_autograd's `setup_context` and `backward`. Without them, the
    outputs are constants. A call that is not traced skips the dispatcher, which would take longer
    than most of these kernels.
    """

    def __init__(
        self,
        name: str,
        schema: str,
        run: Callable[..., Any],
        outline: Callable[..., Any],
        save: Callable[..., None] | None = None,
        gradient: Callable[..., Any] | None = None,
        *,
        waits: bool = False,
    ) -> None:
        def forward(ctx: Any, *inputs: Any) -> Any:
            output = run(*inputs)
            assert save
            save(ctx, inputs, output)
            return output

        def checked_outline(*inputs: Any) -> Any:
            # The exporter tries again with Dynamo, which hides the export from the code it traces.
            self._refuse_onnx()
            return outline(*inputs)

        self._name, self._run = name, run
        methods = {"forward": staticmethod(forward), "backward": gradient}
        self._function: Any = gradient and type(name, (torch.autograd.Function,), methods)
        if not has_operators(torch):
            return
        qualified = f"pillarize::{name}"
        # A CUDA graph cannot hold a wait for the GPU. Older releases have no tag, and capture none.
        unsafe = [torch.Tag.cudagraph_unsafe] if hasattr(torch.Tag, "cudagraph_unsafe") else []
        torch.library.define(qualified, schema, tags=[torch.Tag.pt2_compliant_tag, *unsafe * waits])
        # Unlike impl(), this keeps Dynamo out of `run` when a graph breaks at the operator.
        torch.library.register_kernel(qualified, None, run)
        torch.library.register_fake(qualified, checked_outline)
        if gradient:
            torch.library.register_autograd(qualified, gradient, setup_context=save)
        else:
            torch.library.impl(qualified, "Autograd", torch.library.fallthrough_kernel)

    def __call__(self, *inputs: Any) -> Any:
        first = inputs[0]
        if is_traced(first) or type(first) not in _PLAIN_TYPES or first.is_meta:
            return self.dispatch(*inputs)
        if self._function and torch.is_grad_enabled():
            return self._function.apply(*inputs)
        return self._run(*inputs)

    def dispatch(self, *inputs: Any) -> Any:
        self._refuse_onnx()
        if not has_operators(torch):
            raise InvalidArgument(
                "tracing pillarize's calls needs a newer PyTorch: see docs/training.md"
            )
        return getattr(torch.ops.pillarize, self._name).default(*inputs)

    def _refuse_onnx(self) -> None:
        if torch.onnx.is_in_onnx_export():
            raise InvalidArgument(
                f"ONNX cannot express pillarize's {self._name}: export the network from the canvas "
                "on, and let a Voxelizer with the encoder make the canvas"
            )


def view(tensor: torch.Tensor | None) -> _native.Tensor:
    if tensor is None:
        return _native.absent
    return _native.view_tensor(to_dlpack(tensor.contiguous()))


def stream_of(tensor: torch.Tensor) -> int:
    """The stream for work on this tensor's device."""
    if not tensor.is_cuda:
        return 0
    _cuda.enter()
    return framework_of(tensor).stream(tensor.get_device())
