"""Voxelizing in this process."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from . import _cuda, _native
from ._frameworks import are_traced
from .clouds import view_batch
from .encoder import Encoder, load_encoder, spec_for, without_module
from .errors import SPAWN_REMEDY, DeviceUnavailable, InvalidArgument
from .result import Result, members
from .spec import Spec, SpecKeys, to_names

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Voxelizer:
    """Turns point clouds into pillar tensors, with the same bytes on every device.

    `base` and the keywords make the spec, as in Spec(). The work runs where the points are, unless
    `device` is "cpu", "cuda", "cuda:N" or "auto". With `threads` above 1, the CPU shares out the
    frames of a batch. Any number of threads may call one voxelizer, and run side by side.

    With an `encoder`, which is anything that load_encoder() takes, results have `features` in place
    of `voxels`. `canvas` adds the dense pseudo-image, in the order that `channels_last` says.
    """

    def __init__(
        self,
        base: str | Spec | None = None,
        /,
        *,
        device: Any = None,
        threads: int = 1,
        encoder: Any = None,
        canvas: bool = False,
        channels_last: bool = False,
        **keys: Unpack[SpecKeys],
    ) -> None:
        self._spec = Spec(base, **keys)
        self._encoder = None if encoder is None else load_encoder(encoder)
        self._canvas = canvas
        self._channels_last = channels_last
        if self._encoder is not None:
            self._spec = spec_for(self._encoder, self._spec)
        elif canvas:
            raise InvalidArgument("canvas: it needs an encoder; to place features, see scatter()")
        # For traced calls, which cannot ask the library.
        self._yaml = self._spec.to_yaml(points_only=True)
        layers = self._encoder.layers if self._encoder else ()
        self._weights = [array.copy() for layer in layers for array in layer]
        self._asked = None if device is None else str(device)
        self._threads = threads
        # A call takes an engine out and puts it back, so a forked child never finds one locked.
        self._idle: defaultdict[str, list[_native.Voxelizer]] = defaultdict(list)
        engine = self._new_engine(self._asked or "cpu")
        self._idle[engine.device].append(engine)
        self._device = self._asked and engine.device

    @property
    def spec(self) -> Spec:
        return self._spec

    @property
    def encoder(self) -> Encoder | None:
        return self._encoder

    @property
    def device(self) -> str | None:
        """Where the work runs, "cpu" or "cuda:N", or None if it follows the points."""
        return self._device

    def __call__(self, points: Any, /, *, columns: Sequence[str] | None = None) -> Result:
        """Voxelizes one frame or a list of frames, and returns when the result is complete.

        A frame is an [N, C] array, a structured array, a PointCloud2, a Cloud or a Frame.
        """
        if are_traced(points):
            from .torch._voxelize import traced_call

            return traced_call(self, points, columns)
        return self._run(points, columns, False)

    def _run(self, points: Any, columns: Sequence[str] | None, compact: bool) -> Result:
        spec = self._spec
        names = spec.columns if columns is None else to_names(columns)
        frames, framework, gpu = view_batch(points, names)
        device = self._device or ("cpu" if gpu is None else f"cuda:{gpu}")
        if device != "cpu":
            _cuda.enter()
        stream = 0 if gpu is None else framework.stream(gpu)
        voxels = indices = None
        if gpu is not None and not compact:
            voxels, indices = framework.maker(gpu, spec.dtype), framework.maker(gpu, "int32")
        idle = self._idle[device]
        try:
            engine = idle.pop()
        except IndexError:
            engine = self._new_engine(device)
        try:
            native = engine.run(frames, stream, framework.handover, voxels, indices, compact)
        finally:
            idle.append(engine)
        return Result(*members(native, framework.adopt), spec)

    def _new_engine(self, device: str) -> _native.Voxelizer:
        if device.startswith("cuda"):
            _cuda.refuse_if_inherited()
        try:
            engine = _native.Voxelizer(
                self._spec._stated,
                device,
                self._threads,
                self._encoder._native if self._encoder else None,
                self._canvas,
                self._channels_last,
            )
        except DeviceUnavailable as error:
            if _native.fork_depth() == 0:
                raise
            raise DeviceUnavailable(
                f"{error}. This is a forked process, whose parent may have started CUDA "
                f"({SPAWN_REMEDY})"
            ) from None
        if engine.device != "cpu":
            _cuda.enter()
        return engine

    def __reduce__(self) -> tuple[Any, ...]:
        make = functools.partial(
            Voxelizer,
            device=self._asked,
            threads=self._threads,
            encoder=self._encoder and without_module(self._encoder, self._spec),
            canvas=self._canvas,
            channels_last=self._channels_last,
        )
        return make, (self._spec,)

    def __repr__(self) -> str:
        encoding = f", encoder={self._encoder!r}, canvas={self._canvas}" if self._encoder else ""
        return f"Voxelizer({self._spec!r}, device={self._device!r}{encoding})"


def describe_device(device: str = "auto") -> str:
    """The name and what stands behind it: "cuda:0 (NVIDIA H100 80GB HBM3)" or "cpu (AVX2)"."""
    return _native.describe(device)
