"""A sensor's last sweeps as one frame."""

import copy
import dataclasses
import operator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from .clouds import Cloud, Frame, to_matrix, view_batch
from .errors import InvalidArgument


class _Sweep(NamedTuple):
    cloud: Cloud
    # The cloud's own transform, its pose and its stamp.
    place: tuple[list[float] | None, list[float], int]


class Sweeps:
    """Keeps the last `count` sweeps, the newest included, and brings them into its coordinates."""

    def __init__(self, count: int) -> None:
        if count < 1:
            raise InvalidArgument(f"count must be at least 1, not {count}")
        self._count = count
        self._kept: list[_Sweep] = []

    def push(self, cloud: Any, pose: ArrayLike, stamp_ns: int) -> Frame:
        """Adds a copy of a sweep, and returns the frame to voxelize.

        The newest sweep comes first and untouched, then each older one with its relative pose and
        time lag. `pose`, 3 x 4 or 4 x 4, takes the cloud's coordinates, after any transform of its
        own, to the world's. Stamps are whole nanoseconds, and must rise.
        """
        cloud = copy.deepcopy(cloud if isinstance(cloud, Cloud) else Cloud(cloud))
        view_batch(cloud, ())  # What cannot be read is refused now, and spoils no later frame.
        mounting = None if cloud.transform is None else to_matrix(cloud.transform)
        sweeps = [*self._kept, _Sweep(cloud, (mounting, to_matrix(pose), operator.index(stamp_ns)))]
        places = _native.place_sweeps([sweep.place for sweep in sweeps])
        self._kept = sweeps[-self._count :]
        return Frame(
            dataclasses.replace(sweep.cloud, transform=_reshape(transform), time_lag=time_lag)
            for sweep, (transform, time_lag) in zip(reversed(self._kept), places, strict=False)
        )

    def clear(self) -> None:
        """Forgets every sweep, as when a recording starts again."""
        self._kept = []

    def __len__(self) -> int:
        return len(self._kept)


def make_pose(rotation: ArrayLike, position: ArrayLike) -> NDArray[np.float64]:
    """The 4 x 4 pose with this rotation, a quaternion (w, x, y, z), and this position."""
    if (np.size(rotation), np.size(position)) != (4, 3):
        raise InvalidArgument(f"expected 4 numbers and 3, not {rotation!r} and {position!r}")
    rows = _native.make_pose(np.ravel(rotation).tolist(), np.ravel(position).tolist())
    return np.array([*rows, 0, 0, 0, 1], np.float64).reshape(4, 4)


def _reshape(transform: list[float] | None) -> NDArray[np.float64] | None:
    return None if transform is None else np.reshape(transform, (3, 4))
