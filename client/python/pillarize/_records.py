"""Describes points with named fields, so that the library reads them where they lie."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# The library's ScalarType, by number.
_DTYPES = ["i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8", "i8", "u8", "f2"]
_CODES = {np.dtype(dtype): code for code, dtype in enumerate(_DTYPES, 1)}


def view_structured(array: NDArray[Any]) -> tuple[NDArray[np.uint8], list[tuple[str, int, int]]]:
    """Each point's bytes, and the name, offset and type of each field that is a single number."""
    numeric = [name for name in array.dtype.names or () if _is_numeric(array.dtype[name])]
    if array.dtype.hasobject or not all(array.dtype[name].isnative for name in numeric):
        array = array[numeric].astype([(n, array.dtype[n].newbyteorder("=")) for n in numeric])
    array = np.ascontiguousarray(array).reshape(-1, 1)
    layout: Any = array.dtype.fields or {}
    fields = [(name, layout[name][1], _CODES[layout[name][0]]) for name in numeric]
    return array.view(np.uint8), fields


def message_data(message: Any) -> NDArray[np.uint8]:
    """The bytes of a sensor_msgs/PointCloud2 of ROS 1 or 2."""
    data = message.data
    return np.array(data, np.uint8) if isinstance(data, list) else np.frombuffer(data, np.uint8)


def _is_numeric(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "fiu" and dtype.itemsize <= 8
