"""Poses and stamps, from numbers or from the messages of ROS 1 and 2."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from .errors import InvalidArgument


def make_pose(rotation: ArrayLike, position: ArrayLike) -> NDArray[np.float64]:
    """The 4 x 4 pose with this rotation, a quaternion (w, x, y, z), and this position."""
    if (np.size(rotation), np.size(position)) != (4, 3):
        raise InvalidArgument(f"expected 4 numbers and 3, not {rotation!r} and {position!r}")
    return to_square(_native.make_pose(np.ravel(rotation).tolist(), np.ravel(position).tolist()))


def to_square(rows: Sequence[float]) -> NDArray[np.float64]:
    return np.array([*rows, 0, 0, 0, 1], np.float64).reshape(4, 4)


def to_matrix(pose: Any) -> list[float]:
    """The numbers, row by row, of a matrix, a Transform or Pose, or a message around one."""
    if not hasattr(pose, "shape"):
        if hasattr(pose, "translation"):
            return from_parts(pose.rotation, pose.translation)
        if hasattr(pose, "orientation"):
            return from_parts(pose.orientation, pose.position)
        for member in ("transform", "pose"):
            if hasattr(pose, member):
                return to_matrix(getattr(pose, member))
    values = np.asarray(pose, np.float64)
    if values.shape not in ((3, 4), (4, 4)):
        raise InvalidArgument(f"a transform or pose must be 3 x 4 or 4 x 4, not {values.shape}")
    numbers: list[float] = values.ravel().tolist()
    return numbers


def to_nanoseconds(stamp: Any) -> int:
    """A whole number, a Time of builtin_interfaces, rclpy or rospy, or a header that holds one."""
    stamp = getattr(stamp, "stamp", stamp)
    if hasattr(stamp, "nanosec"):
        return int(stamp.sec) * 1_000_000_000 + int(stamp.nanosec)
    if hasattr(stamp, "nsecs"):
        return int(stamp.secs) * 1_000_000_000 + int(stamp.nsecs)
    return operator.index(getattr(stamp, "nanoseconds", stamp))


def from_parts(q: Any, p: Any) -> list[float]:
    """The pose of a geometry_msgs Quaternion, and a Vector3 or Point."""
    return _native.make_pose((q.w, q.x, q.y, q.z), (p.x, p.y, p.z))
