"""A pillar encoder that trains on packed rows."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ..canvas import scatter
from ..encoder import Encoder, for_encoder
from ..errors import InvalidArgument
from ..spec import Spec
from ..voxelizer import Voxelizer
from ._layer import encoder_layer, name_group
from ._voxelize import fold, voxelize


class _Style(NamedTuple):
    """How a framework's class names its parameters, and reads its list of widths."""

    layers: str
    linear: str
    norm: str
    halves_widths: bool
    #: An optimizer's state goes by the order of the parameters.
    norm_first: bool = False


_PFN = _Style("pfn_layers", "linear", "norm", True)
#: Each class's style, and whether it has caps.
_CLASSES = {
    "PillarVFE": (_PFN, True),
    "DynamicPillarVFE": (_PFN, False),
    "PillarFeatureNet": (_PFN._replace(norm_first=True), True),
    "HardVFE": (_Style("vfe_layers", "linear", "norm", False, norm_first=True), True),
    "DynamicPillarFeatureNet": (_Style("pfn_layers", "0", "1", False), False),
    "DynamicVFE": (_Style("vfe_layers", "0", "1", False), False),
}


class PillarEncoder(nn.Module):
    """From a list of clouds to the canvas: voxelizing, then Linear, BatchNorm, ReLU and max.

    The spec's channels are the inputs, and `training_spec` replaces it in training. `like` names
    the class of OpenPCDet or mmdet3d whose `num_filters` and state dict these are. By default they
    are OpenPCDet's, which halves every width but the last. State dicts of the other classes load
    too. Without `canvas`, a call gives the pillars' features and their coords.

    BatchNorm's statistics span all processes with `sync_norm`, or after convert_sync_batchnorm().
    """

    def __init__(
        self,
        spec: str | Spec,
        num_filters: Sequence[int] = (64,),
        *,
        like: str | None = None,
        training_spec: Spec | None = None,
        use_norm: bool = True,
        sync_norm: bool = False,
        eps: float | None = None,
        momentum: float | None = 0.01,
        canvas: bool = True,
        channels_last: bool = False,
    ) -> None:
        super().__init__()
        self.spec = _for_encoder(spec)
        self.training_spec = _for_encoder(training_spec or spec)
        self.canvas, self.channels_last, self.sync_norm = canvas, channels_last, sync_norm
        self._style = style = _style_of(like, self.spec)
        if not num_filters or min(num_filters) < 1:
            raise InvalidArgument(f"num_filters must be positive widths, not {num_filters}")
        if self.training_spec.channels != self.spec.channels:
            raise InvalidArgument("training_spec must have the same channels as the spec")

        eps = self.spec._trained.epsilon if eps is None else eps
        layers, shapes, inputs = [], [], len(self.spec.channels)
        for index, width in enumerate(num_filters, 1):
            outputs = width // 2 if style.halves_widths and index < len(num_filters) else width
            parts = [(style.linear, nn.Linear(inputs, outputs, bias=not use_norm))]
            if use_norm:
                parts.append((style.norm, nn.BatchNorm1d(outputs, eps, momentum)))
            layers.append(nn.ModuleDict(parts[::-1] if style.norm_first else parts))
            shapes.append((outputs, inputs))
            inputs = 2 * outputs
        # What evaluation would refuse is refused now, and not after an epoch.
        Encoder((np.zeros(shape), np.zeros(shape[0])) for shape in shapes)
        self.add_module(style.layers, nn.ModuleList(layers))
        self.register_load_state_dict_pre_hook(_rename_keys)
        self._yaml = self.spec.to_yaml(points_only=True)
        self._packers = [
            Voxelizer(each, packed=True, dtype="float32")
            for each in (self.spec, self.training_spec)
        ]

    def forward(self, points: Any) -> Any:
        """Takes what a Voxelizer takes, of PyTorch's tensors on the module's device."""
        layers = self._layers()
        spec = self.training_spec if self.training else self.spec
        if self.training or any(norm is not None and norm.training for _, norm in layers):
            features, out = self._differentiable(points, layers)
        else:
            out = voxelize(points, self._yaml, spec.columns, *_weights(layers))
            features = _checked(out.features, layers)
            if torch.is_grad_enabled() and any(p.requires_grad for p in self.parameters()):
                # The fused kernel's values, with the gradient of the other path.
                again, _ = self._differentiable(points, layers)
                features = features + (again - again.detach()).nan_to_num()

        dtype = torch.float16 if spec.dtype == "float16" else layers[0][0].weight.dtype
        kind = "cuda" if features.is_cuda else "cpu"
        if torch.is_autocast_enabled(kind):
            dtype = torch.get_autocast_dtype(kind)
        features = features.to(dtype)
        if not self.canvas:
            return features, out.coords
        frames = len(out.stats)
        return scatter(features, out.coords, spec.grid_size, frames, self.channels_last)

    def to_encoder(self) -> Encoder:
        """The weights as they are now, for a Voxelizer. load_encoder() calls this."""
        encoder = fold(*_weights(self._layers()))
        encoder._spec = self.spec
        return encoder

    def _layers(self) -> list[tuple[Any, Any]]:
        """Each layer's Linear, and its BatchNorm or None."""
        name, linear, norm, *_ = self._style
        return [(each[linear], getattr(each, norm, None)) for each in getattr(self, name)]

    def _differentiable(self, points: Any, layers: list[tuple[Any, Any]]) -> tuple[Tensor, Any]:
        packer = self._packers[1 if self.training else 0]
        out, max_points = packer(points), packer.spec.max_points
        rows, pooled = _checked(out.voxels, layers), None
        ends = out.num_points.cumsum(0, dtype=torch.int32)
        for index, (linear, norm) in enumerate(layers, 1):
            inputs = (rows, pooled, linear.weight.float(), ends)
            pooled, rows = self._run_layer(inputs, linear, norm, max_points, index < len(layers))
        return pooled, out

    def _run_layer(
        self, inputs: tuple[Any, ...], linear: Any, norm: Any, max_points: int, activations: bool
    ) -> tuple[Tensor, Tensor]:
        """The pooled values and, if wanted, the activations. It updates the running statistics."""
        if norm is None:
            gamma, beta = torch.ones_like(linear.bias), linear.bias
        elif not norm.training:
            gamma = norm.weight * torch.rsqrt(norm.running_var + norm.eps)
            beta = norm.bias - norm.running_mean * gamma
        else:
            gamma, beta = norm.weight, norm.bias
        learns = norm is not None and norm.training
        momentum = norm.momentum if learns and norm.momentum is not None else 1.0
        group = None
        if learns and (self.sync_norm or isinstance(norm, nn.SyncBatchNorm)):
            group = name_group(getattr(norm, "process_group", None))
        settings = (True, norm.eps, momentum, group) if learns else (False, 0.0, 0.0, None)
        pooled, rows, statistics, *_ = encoder_layer(
            *inputs, gamma.float(), beta.float(), max_points, *settings, activations
        )
        if learns:
            norm.num_batches_tracked.add_(1)
            mean, variance, rate = statistics.to(norm.running_mean.dtype).unbind()
            if norm.momentum is None:
                rate = rate / norm.num_batches_tracked
            norm.running_mean.lerp_(mean, rate)
            norm.running_var.lerp_(variance, rate)
        return pooled, rows

    def extra_repr(self) -> str:
        return repr(self.spec)


def _for_encoder(base: str | Spec) -> Spec:
    spec = Spec(for_encoder(Spec(base)), packed=False, fixed_shape=False, point_map=False)
    if spec.layout in ("mean", "dynamic"):
        raise InvalidArgument(f"layout: an encoder needs each point's channels, not {spec.layout}")
    return spec


def _style_of(like: str | None, spec: Spec) -> _Style:
    if like is None:
        return _PFN
    if like not in _CLASSES:
        raise InvalidArgument(f"like: {like!r} is not one of {', '.join(_CLASSES)}")
    style, capped = _CLASSES[like]
    if capped != spec.capped:
        raise InvalidArgument(f"like: {like} needs a spec with capped={capped}")
    return style


def _rename_keys(encoder: PillarEncoder, state: dict[str, Any], prefix: str, *_: Any) -> None:
    style = encoder._style
    pattern = re.compile(rf"{re.escape(prefix)}(?:pfn|vfe)_layers\.(\d+)\.(linear|0|norm|1)\.(.+)")
    for key in list(state):
        if found := pattern.fullmatch(key):
            index, part, name = found.groups()
            part = style.linear if part in ("linear", "0") else style.norm
            state[f"{prefix}{style.layers}.{index}.{part}.{name}"] = state.pop(key)


def _checked(tensor: Any, layers: list[tuple[Any, Any]]) -> Tensor:
    device = layers[0][0].weight.device
    if not isinstance(tensor, Tensor) or tensor.device != device:
        raise InvalidArgument(f"the points must be PyTorch's tensors on {device}, like the weights")
    return tensor


def _weights(layers: list[tuple[Any, Any]]) -> tuple[list[Tensor], list[float]]:
    """As voxelize() takes them."""
    tensors, epsilons = [], []
    for linear, norm in layers:
        if norm is None:
            tensors += [linear.weight, linear.bias]
        else:
            tensors += [linear.weight, norm.weight, norm.bias, norm.running_mean, norm.running_var]
            epsilons.append(norm.eps)
    return tensors, epsilons
