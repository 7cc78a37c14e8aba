"""What the stand-ins for spconv and mmcv share."""

from typing import Any

import numpy as np

from . import _native
from .errors import InvalidArgument
from .spec import Spec


def spec(voxel_size: Any, bounds: Any, columns: int, **keys: Any) -> Spec:
    """For points with that many columns, on the grid that both libraries work out in C."""
    size, limits = np.asarray(voxel_size, np.float32), np.asarray(bounds, np.float32)
    if size.shape != (3,) or limits.shape != (6,) or not (size > 0).all():
        raise InvalidArgument(f"expected 3 positive sizes and 6 bounds: {voxel_size}, {bounds}")
    cells = list(map(_native.axis_cells, limits[:3], limits[3:], size))
    return Spec(
        range=bounds,
        voxel_size=voxel_size,
        grid_size=np.array(cells).astype(np.int64),
        fields=fields(columns),
        **keys,
    )


def fields(columns: int) -> list[str]:
    return ["x", "y", "z", *[f"column_{index}" for index in range(3, columns)]]
