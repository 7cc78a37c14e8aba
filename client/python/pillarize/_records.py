"""Describes points with named fields, so that the library reads them where they lie."""

from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

# The library's ScalarType, by number.
_DTYPES = ["i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8", "i8", "u8", "f2"]
_CODES = {np.dtype(dtype): code for code, dtype in enumerate(_DTYPES, 1)}


def view_structured(array: NDArray[Any]) -> tuple[NDArray[np.uint8], list[tuple[str, int, int]]]:
    """Each point's bytes, and the name, offset and type of each field that is a single number."""
    numeric = [name for name in array.dtype.names or () if is_numeric(array.dtype[name])]
    if array.dtype.hasobject or not all(array.dtype[name].isnative for name in numeric):
        array = array[numeric].astype([(n, array.dtype[n].newbyteorder("=")) for n in numeric])
    array = np.ascontiguousarray(array).reshape(-1, 1)
    layout: Any = array.dtype.fields or {}
    fields = [(name, layout[name][1], _CODES[layout[name][0]]) for name in numeric]
    return array.view(np.uint8), fields


def message_data(message: Any) -> Any:
    """The bytes of a sensor_msgs/PointCloud2 of ROS 1 or 2, as an array of any framework."""
    data = message.data
    if hasattr(data, "__dlpack__"):
        return data
    return np.array(data, np.uint8) if isinstance(data, list) else np.frombuffer(data, np.uint8)


def with_data(message: Any, data: Any) -> SimpleNamespace:
    """A PointCloud2 like `message`, with other data."""
    members = ("width", "height", "point_step", "row_step", "is_bigendian")
    return SimpleNamespace(
        **{name: getattr(message, name) for name in members},
        header=getattr(message, "header", None),
        fields=list(message.fields),
        data=data,
    )


def is_numeric(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "fiu" and dtype.itemsize <= 8
