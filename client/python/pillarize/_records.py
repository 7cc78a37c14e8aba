"""Describes points with named fields, so that the library reads them where they lie."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .errors import InvalidArgument

# The library's ScalarType. ROS 2's PointField agrees up to 10, and uses 11 for something else.
_DTYPES = dict(enumerate(["i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8", "i8", "u8", "f2"], 1))
_CODES = {np.dtype(dtype): code for code, dtype in _DTYPES.items()}
_POINT_FIELD_TYPES = range(1, 11)


class Records(NamedTuple):
    data: NDArray[np.uint8]
    # Width, height, point step and row step.
    geometry: tuple[int, int, int, int]
    # Name, offset and type.
    fields: list[tuple[str, int, int]]


def view_structured(array: NDArray[Any]) -> Records:
    """Fields that are not single numbers are left out."""
    numeric = [name for name in array.dtype.names or () if _is_numeric(array.dtype[name])]
    if array.dtype.hasobject or not all(array.dtype[name].isnative for name in numeric):
        array = array[numeric].astype([(n, array.dtype[n].newbyteorder("=")) for n in numeric])
    array = np.ascontiguousarray(array).reshape(-1)
    layout: Any = array.dtype.fields or {}
    fields = [(name, layout[name][1], _CODES[layout[name][0]]) for name in numeric]
    return Records(array.view(np.uint8), (len(array), 1, array.itemsize, 0), fields)


def view_message(message: Any) -> Records:
    """A sensor_msgs/PointCloud2 of ROS 1 or 2, or anything with its attributes."""
    data = message.data
    data = np.array(data, np.uint8) if isinstance(data, list) else np.frombuffer(data, np.uint8)
    geometry = (message.width, message.height, message.point_step, message.row_step)
    fields = [
        (field.name, field.offset, field.datatype)
        for field in message.fields
        if field.datatype in _POINT_FIELD_TYPES and getattr(field, "count", 1) <= 1
    ]
    records = Records(data, geometry, fields)
    return view_structured(_big_endian(records)) if message.is_bigendian else records


def _is_numeric(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "fiu" and dtype.itemsize <= 8


def _big_endian(records: Records) -> NDArray[Any]:
    width, height, point_step, row_step = records.geometry
    try:
        fields: Any = {name: (">" + _DTYPES[code], offset) for name, offset, code in records.fields}
        strides = (row_step or width * point_step, point_step)
        return np.ndarray((height, width), np.dtype(fields), records.data, strides=strides)
    except (TypeError, ValueError) as error:
        raise InvalidArgument(f"the big-endian PointCloud2 is malformed: {error}") from None
