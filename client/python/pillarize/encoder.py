"""Trained pillar encoders. docs/encoder.md shows how to use one."""

from __future__ import annotations

import copy
import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from .errors import InvalidArgument
from .spec import STOCK_EPSILON, Spec, from_texts

Layer = tuple[NDArray[np.float32], NDArray[np.float32]]

# Where OpenPCDet, mmdet3d and others keep the weights in a checkpoint.
_STATE_KEYS = ("model_state", "state_dict", "model_state_dict", "model")


class Encoder:
    """One to three layers, each a matrix [outputs, inputs] and a bias, any BatchNorm folded in.

    After the first, a matrix has columns for the point's own values, then as many for the pillar's
    pooled ones. With `max_points`, a spec with another cap is refused.
    """

    #: A copy of the PyTorch module that it came from, which a spec must reproduce.
    _module: Any = None
    #: The spec of the PillarEncoder that it came from, or one that reproduced its module.
    _spec: Spec | None = None
    #: The epsilon that was folded in, if the weights' source did not record one.
    _assumed_epsilon: float | None = None

    def __init__(
        self, layers: Iterable[tuple[ArrayLike, ArrayLike]], *, max_points: int | None = None
    ) -> None:
        arrays = [(_to_numpy(w, np.float32), _to_numpy(b, np.float32)) for w, b in layers]
        for index, (weights, bias) in enumerate(arrays):
            if weights.ndim != 2 or bias.shape != weights.shape[:1]:
                raise InvalidArgument(
                    f"encoder: layer {index} has weights of shape {weights.shape} and a bias of "
                    f"shape {bias.shape}, not [outputs, inputs] and [outputs]"
                )
        self._native = _native.Encoder(arrays, max_points or 0)

    @property
    def layers(self) -> list[Layer]:
        """Each layer's weights and bias, read-only."""
        return _layers_of(self._native)

    @property
    def channels(self) -> int:
        """How many values it takes for each point."""
        return int(self.layers[0][0].shape[1])

    @property
    def features(self) -> int:
        """How many values it gives for each pillar."""
        return len(self.layers[-1][1])

    @property
    def max_points(self) -> int | None:
        """The cap that it was exported with, if that is known."""
        return self._native.max_points or None

    def __reduce__(self) -> tuple[Any, ...]:
        known = {name: value for name, value in vars(self).items() if name != "_native"}
        return _restore, (self.layers, self.max_points), known

    def __repr__(self) -> str:
        widths = " > ".join(str(len(bias)) for _, bias in self.layers)
        return f"<Encoder {self.channels} > {widths}>"


def load_encoder(
    source: Any, /, *, epsilon: float | None = None, prefix: str | None = None
) -> Encoder:
    """The encoder of an ONNX or safetensors file, a state dict or a PyTorch module.

    Any of them may hold a whole network. Weights alone do not record their BatchNorms' `epsilon`,
    which is 1e-3 unless given. `prefix`, such as "vfe.", chooses among several encoders. A
    Voxelizer runs a module on a probe scan, and refuses a spec that does not reproduce it.
    """
    if isinstance(source, Encoder):
        return source
    if hasattr(source, "state_dict"):
        return _from_module(source, prefix)
    folded = STOCK_EPSILON if epsilon is None else epsilon
    if isinstance(source, Mapping):
        state = next((source[k] for k in _STATE_KEYS if isinstance(source.get(k), Mapping)), source)
        native = _native.encoder_from_state(
            [name for name in state if isinstance(name, str)],
            lambda name: _to_numpy(state[name], np.float64),
            folded,
            prefix,
        )
    elif isinstance(source, (str, os.PathLike)):
        native = _native.load_encoder(source, folded, prefix)
    else:
        raise TypeError(f"expected a path, a state dict or a module, not {type(source).__name__}")
    encoder = _restore(_layers_of(native), native.max_points)
    if epsilon is None and (isinstance(source, Mapping) or str(source).endswith(".safetensors")):
        encoder._assumed_epsilon = folded
    return encoder


def for_encoder(spec: Spec) -> Spec:
    """The spec of the rows that its config's encoder takes."""
    pooling, _ = spec._trained
    if pooling != "max":
        raise InvalidArgument(f"the config's encoder pools with mode={pooling!r}, not the maximum")
    rows = from_texts(spec._stated.for_encoder().texts(), spec.columns)
    vars(rows)["_trained"] = spec._trained
    return rows


def spec_for(encoder: Encoder, spec: Spec) -> Spec:
    """The spec to run the encoder with, checked against what its config and its module say."""
    _, epsilon = spec._trained
    if encoder._assumed_epsilon not in (None, epsilon):
        raise InvalidArgument(f"the config's epsilon is {epsilon}: give that to load_encoder()")
    spec = for_encoder(spec)
    for key in ("channels", "capped", "max_points", "voxel_size") if encoder._spec else ():
        if (own := getattr(encoder._spec, key)) != getattr(spec, key):
            raise InvalidArgument(f"{key}: the module has {own}, not {getattr(spec, key)}")
    if encoder._module is not None and spec.layout not in ("dynamic", "mean"):
        # It imports PyTorch, and this module.
        from ._probe import require_reproduced

        require_reproduced(encoder, spec)
    return spec


def without_module(encoder: Encoder, checked: Spec) -> Encoder:
    """A copy held to a spec from spec_for(), which unpickles without the module's class."""
    if encoder._module is None:
        return encoder
    held = copy.copy(encoder)
    held._module, held._spec = None, checked
    return held


def _from_module(network: Any, prefix: str | None) -> Encoder:
    path = _native.encoder_prefix(list(network.state_dict()), prefix)
    module = network.get_submodule(path.rstrip("."))
    if hasattr(module, "to_encoder"):
        return load_encoder(module.to_encoder())
    for part in module.modules():
        if getattr(part, "mode", "max") != "max":
            raise InvalidArgument(f"the module pools with mode={part.mode!r}, not the maximum")
    epsilons = {part.eps for part in module.modules() if hasattr(part, "running_var")}
    if len(epsilons) > 1:
        raise InvalidArgument(f"the module's BatchNorms differ in epsilon: {sorted(epsilons)}")
    encoder = load_encoder(module.state_dict(), epsilon=max(epsilons, default=0), prefix="")
    encoder._module = copy.deepcopy(module).float().eval()
    return encoder


def _restore(layers: list[Layer], max_points: int | None) -> Encoder:
    return Encoder(layers, max_points=max_points)


def _layers_of(native: _native.Encoder) -> list[Layer]:
    flat = [
        (np.frombuffer(w, np.float32), np.frombuffer(b, np.float32)) for w, b in native.layers()
    ]
    return [(weights.reshape(len(bias), -1), bias) for weights, bias in flat]


def _to_numpy(array: Any, dtype: Any) -> NDArray[Any]:
    if hasattr(array, "detach"):
        # NumPy has no bfloat16.
        array = array.detach().cpu().double()
    return np.ascontiguousarray(np.asarray(array), dtype)
