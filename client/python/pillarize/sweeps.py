"""The last sweeps of a sensor or a rig as one frame."""

from collections.abc import Sequence
from typing import Any

from . import _native
from ._frameworks import NUMPY, Framework
from .clouds import Cloud, Frame, MergedFrame, copy_cloud, placed, view_batch
from .errors import InvalidArgument
from .poses import to_matrix, to_nanoseconds


class Sweeps:
    """Keeps the last `count` sweeps, the newest included, and brings them into its coordinates.

    History starts again when a sweep comes more than `max_gap` seconds after the last.
    """

    def __init__(self, count: int, max_gap: float = 1.0) -> None:
        if count < 1:
            raise InvalidArgument(f"count must be at least 1, not {count}")
        self._settings = (count, max_gap)
        self._sweeps = _native.Sweeps(count, max_gap)
        self._framework: Framework = NUMPY

    def push(self, cloud: Any, pose: Any, stamp_ns: Any) -> Frame:
        """Adds a copy of a cloud, or of a rig's Frame, and returns the frame to voxelize.

        The newest clouds come first and untouched, then each older one with its relative pose and
        time lag. `pose` takes the clouds' coordinates, after their own transforms, to the world's.
        It is a 3 x 4 or 4 x 4 matrix, or ROS's message. Stamps are whole nanoseconds or ROS's own,
        and must rise. Clouds on a GPU are copied there, on the framework's current stream.
        """
        clouds = (cloud if isinstance(cloud, Frame) else Frame([cloud])).clouds
        copies = [copy_cloud(each) for each in clouds]
        merged = self._add(copies, to_matrix(pose), to_nanoseconds(stamp_ns))
        return MergedFrame(merged, self._framework)

    def _add(self, clouds: list[Cloud], pose: Sequence[float], stamp_ns: int) -> _native.Frame:
        """Keeps the clouds without copying them."""
        (views,), framework, _ = view_batch(Frame(clouds), ())
        if views and framework is not self._framework:
            if any(sources for sources, _, _ in self._sweeps.history()):
                raise InvalidArgument("all sweeps must be arrays of one framework: clear() first")
            self._framework = framework
        return self._sweeps.push(clouds, views, pose, stamp_ns)

    def clear(self) -> None:
        """Forgets every sweep, as when a recording starts again."""
        self._sweeps.clear()

    def __len__(self) -> int:
        return len(self._sweeps)

    def __reduce__(self) -> tuple[Any, ...]:
        return Sweeps, self._settings, self._sweeps.history()

    def __setstate__(self, history: list[Any]) -> None:
        for sources, pose, stamp_ns in reversed(history):
            self._add([placed(*source) for source in sources], pose, stamp_ns)
