"""How arrays of each framework reach the library and come back, without importing one unasked."""

import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from ._native import Handover
from .errors import InvalidArgument


class Framework:
    """NumPy's way, which the others adapt."""

    handover = Handover.object

    def export(self, array: Any) -> Any:
        """`array` in C order, as DLPack or a buffer. It is copied only if it has another."""
        dtype = array.dtype
        if dtype.kind not in "fiu" or dtype.itemsize > 8:
            raise InvalidArgument(f"arrays must hold integers or floats to 64 bits, not {dtype}")
        if not array.flags.c_contiguous and array.ndim == 2 and array.strides[1] == dtype.itemsize:
            # As in points[:, :4]. NumPy copies whole rows several times faster than their values.
            array = np.asarray(array).view(f"V{array[0].nbytes}").copy().view(dtype)
        return np.asarray(array, None if dtype.isnative else dtype.newbyteorder(), order="C")

    def stream(self, gpu: int) -> int:
        """The CUDA stream in whose order exported arrays are ready and results will be used."""
        return 0

    def maker(self, gpu: int, dtype: str) -> Callable[[int], Any] | None:
        """What makes a flat array of so many values, for a result on a GPU.

        With None, the library's pool does, and reuses the memory in the order of the stream.
        """
        return None

    def adopt(self, tensor: Any) -> Any:
        """One of the library's tensors as an array of this framework, sharing its memory."""
        return np.asarray(tensor)

    def upload(self, tensor: Any, gpu: int) -> Any:
        """One of the library's host tensors, copied to a GPU."""
        raise InvalidArgument("NumPy's arrays cannot be on a GPU")


class PyTorch(Framework):
    handover = Handover.capsule

    def __init__(self) -> None:
        self._torch = importlib.import_module("torch")
        self._to_dlpack = self._torch.utils.dlpack.to_dlpack
        self._from_dlpack = self._torch.from_dlpack
        # From 2.6, this names the stream several times sooner than torch.cuda does.
        self._current_stream = getattr(self._torch, "accelerator", self._torch.cuda).current_stream

    def export(self, array: Any) -> Any:
        if _is_recorded(self._torch, array):
            raise InvalidArgument(
                "a trace would keep this call's result as a constant: only a Voxelizer or a "
                "PillarEncoder, given a tensor or a list of tensors, can be traced"
            )
        return self._to_dlpack(array.contiguous())

    def stream(self, gpu: int) -> int:
        return self._handle(gpu, self._current_stream(gpu).stream_id)

    @functools.lru_cache(maxsize=256)  # noqa: B019 - there is one instance, which lasts
    def _handle(self, gpu: int, current_id: int) -> int:
        handle: int = self._torch.cuda.current_stream(gpu).cuda_stream
        return handle

    @functools.cache  # noqa: B019 - there is one instance, which lasts
    def maker(self, gpu: int, dtype: str) -> Any:
        """PyTorch's own allocator, since Tensor.record_stream() ignores any other memory."""
        return self._torch.empty(0, dtype=getattr(self._torch, dtype), device=gpu).new_empty

    def adopt(self, tensor: Any) -> Any:
        if type(tensor) is not tuple:
            return self._from_dlpack(tensor)
        array, shape, strides, offset = tensor
        if len(shape) == 1:
            return array.as_strided(shape, strides, offset)
        # A block starts with its one tensor of several axes, which can be the block's own object.
        return array.as_strided_(shape, strides)

    def upload(self, tensor: Any, gpu: int) -> Any:
        return self._from_dlpack(tensor).cuda(gpu)


def is_traced(array: Any) -> bool:
    """Whether this is a tensor whose uses PyTorch is compiling, exporting or tracing."""
    torch: Any = sys.modules.get("torch")
    return isinstance(array, getattr(torch, "Tensor", ())) and (
        (has_operators(torch) and torch.compiler.is_compiling()) or _is_recorded(torch, array)
    )


def are_traced(points: Any) -> bool:
    """Whether a call's argument is such a tensor, or a list of them."""
    if not isinstance(points, (list, tuple)):
        return is_traced(points)
    return len(points) > 0 and is_traced(points[0]) and all(is_traced(cloud) for cloud in points)


def has_operators(torch: Any) -> bool:
    """Whether this PyTorch can register our operators, as from 2.5. Eager calls need none."""
    return hasattr(torch.library, "infer_schema")


def _is_recorded(torch: Any, tensor: Any) -> bool:
    """Whether a graph is being made by running the code, so that it would miss a call of ours."""
    if torch.jit.is_tracing():
        return True
    if not (torch.overrides.has_torch_function((tensor,)) and has_operators(torch)):
        return False
    from torch.fx.experimental.proxy_tensor import get_proxy_mode

    return get_proxy_mode() is not None


class _OwnedStream(int):
    """CuPy destroys a stream with its object, which results must therefore keep."""

    owner: Any


class CuPy(Framework):
    def __init__(self) -> None:
        self._cupy = importlib.import_module("cupy")

    def export(self, array: Any) -> Any:
        with array.device:
            return self._cupy.ascontiguousarray(array).__dlpack__(stream=-1)

    def stream(self, gpu: int) -> int:
        owner = self._cupy.cuda.get_current_stream(gpu)
        stream = _OwnedStream(owner.ptr)
        stream.owner = owner
        return stream

    def adopt(self, tensor: Any) -> Any:
        with self._cupy.cuda.Device(tensor.__dlpack_device__()[1]):
            return self._cupy.from_dlpack(tensor)

    def upload(self, tensor: Any, gpu: int) -> Any:
        with self._cupy.cuda.Device(gpu):
            return self._cupy.array(np.asarray(tensor), blocking=True)


class Jax(Framework):
    handover = Handover.unordered

    def __init__(self) -> None:
        importlib.import_module("jax.dlpack")
        self._jax = sys.modules["jax"]

    def export(self, array: Any) -> Any:
        return array.block_until_ready().__dlpack__()

    def adopt(self, tensor: Any) -> Any:
        return self._jax.dlpack.from_dlpack(tensor)

    def upload(self, tensor: Any, gpu: int) -> Any:
        (device,) = (d for d in self._jax.local_devices() if d.local_hardware_id == gpu)
        return self._jax.device_put(np.asarray(tensor), device)


NUMPY = Framework()
_OTHERS = (("torch", "Tensor", PyTorch), ("cupy", "ndarray", CuPy), ("jax", "Array", Jax))
_by_type: dict[type, Framework] = {np.ndarray: NUMPY}


def framework_of(array: Any) -> Framework:
    """Raises TypeError for anything but an array."""
    return _by_type.get(type(array)) or _by_type.setdefault(type(array), _identify(array))


def _identify(array: Any) -> Framework:
    if isinstance(array, np.ma.MaskedArray):
        raise InvalidArgument("a mask would be ignored: drop the masked points, or fill with NaN")
    if isinstance(array, np.ndarray):
        return NUMPY
    for module, name, framework in _OTHERS:
        if isinstance(array, getattr(sys.modules.get(module), name, ())):
            return _the(framework)
    raise TypeError(f"expected a NumPy, PyTorch, CuPy or JAX array, not {type(array).__name__}")


@functools.cache
def _the(framework: type[Framework]) -> Framework:
    return framework()
