"""A sensor's last sweeps as one frame."""

import copy
import operator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from .clouds import Cloud, Frame, to_matrix, view_batch
from .errors import InvalidArgument


class Sweeps:
    """Keeps the last `count` sweeps, the newest included, and brings them into its coordinates."""

    def __init__(self, count: int) -> None:
        if count < 1:
            raise InvalidArgument(f"count must be at least 1, not {count}")
        self._count = count
        self._sweeps = _native.Sweeps(count)

    def push(self, cloud: Any, pose: ArrayLike, stamp_ns: int) -> Frame:
        """Adds a copy of a sweep, and returns the frame to voxelize.

        The newest sweep comes first and untouched, then each older one with its relative pose and
        time lag. `pose`, 3 x 4 or 4 x 4, takes the cloud's coordinates, after any transform of its
        own, to the world's. Stamps are whole nanoseconds, and must rise.
        """
        cloud = copy.deepcopy(cloud if isinstance(cloud, Cloud) else Cloud(cloud))
        view_batch(cloud, ())  # Refuses an unreadable cloud before it can spoil later frames.
        mounting = None if cloud.transform is None else to_matrix(cloud.transform)
        added = [(cloud, mounting, cloud.time_lag)]
        merged = self._sweeps.push(added, to_matrix(pose), operator.index(stamp_ns))
        return Frame(
            Cloud(kept.points, kept.columns, transform and np.reshape(transform, (3, 4)), time_lag)
            for kept, transform, time_lag in merged
        )

    def clear(self) -> None:
        """Forgets every sweep, as when a recording starts again."""
        self._sweeps.clear()

    def __len__(self) -> int:
        return len(self._sweeps)

    def __reduce__(self) -> tuple[Any, ...]:
        return Sweeps, (self._count,), self._sweeps.history()

    def __setstate__(self, history: list[Any]) -> None:
        for sweep in reversed(history):
            self._sweeps.push(*sweep)


def make_pose(rotation: ArrayLike, position: ArrayLike) -> NDArray[np.float64]:
    """The 4 x 4 pose with this rotation, a quaternion (w, x, y, z), and this position."""
    if (np.size(rotation), np.size(position)) != (4, 3):
        raise InvalidArgument(f"expected 4 numbers and 3, not {rotation!r} and {position!r}")
    rows = _native.make_pose(np.ravel(rotation).tolist(), np.ravel(position).tolist())
    return np.array([*rows, 0, 0, 0, 1], np.float64).reshape(4, 4)
