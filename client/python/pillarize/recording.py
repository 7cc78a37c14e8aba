"""Frames from a ROS recording, with the `recordings` extra. docs/robots.md has the rules."""

import contextlib
import itertools
import os
import warnings
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._frameworks import NUMPY
from ._pairing import Scan, is_overdue, pair
from ._tf import IDENTITY, Matrix, NotConnected, Tree, UnknownAtStamp, frame_name
from .clouds import Cloud, MergedFrame, placed
from .errors import InvalidArgument, RecordingWarning, needs_extra
from .poses import to_nanoseconds, to_square
from .sweeps import Sweeps


class RecordedFrame(MergedFrame):
    """A Frame whose clouds' `points` are the recording's messages."""

    def __init__(
        self, merged: _native.Frame, stamp_ns: int, pose: Matrix | None, missing: list[str]
    ) -> None:
        super().__init__(merged, NUMPY)
        #: The stamp of its newest cloud.
        self.stamp_ns = stamp_ns
        #: The 4 x 4 pose in the world at that time, if the recording has one.
        self.pose: NDArray[np.float64] | None = None if pose is None else to_square(pose)
        #: The topics that have no cloud in its newest sweep.
        self.missing = missing


class Recording(Iterator[RecordedFrame]):
    """An iterator over a recording's frames, which counts what it could not give."""

    def __init__(
        self,
        path: Path,
        topics: list[str],
        frame: str | None,
        sweeps: int,
        world: str | None,
        max_gap: float,
        max_offset: float,
        tf: str,
    ) -> None:
        with needs_extra("recordings"):
            from . import _bags
        self._topics = topics
        if not self._topics or len(set(self._topics)) < len(self._topics):
            raise InvalidArgument(f"topics must name each sensor once, not {self._topics}")
        if not max_offset >= 0:
            raise InvalidArgument(f"max_offset must be 0 seconds or more, not {max_offset}")
        self._history, self._needs_poses = Sweeps(sweeps, max_gap), sweeps > 1
        self._bag, self._decode = _bags.Bag(path), _bags.decode
        present = sorted(name for name, kind in self._bag.topics.items() if _bags.is_cloud(kind))
        for topic in self._topics:
            if topic not in present:
                self._bag.close()
                raise InvalidArgument(
                    f"{path} has no clouds on {topic!r}. It has clouds on "
                    f"{', '.join(present) or 'no topic'}, and the other topics "
                    f"{', '.join(sorted(self._bag.topics.keys() - present)) or 'none'}"
                )
        self._tf = {name for name in self._bag.topics if frame_name(name) == frame_name(tf)}
        self._tf_static = {
            n for n in self._bag.topics if frame_name(n) == frame_name(f"{tf}_static")
        }
        self._tree = Tree(max_gap)
        self._frame = frame_name(frame or ("base_link" if len(self._topics) > 1 else ""))
        self._world = world and frame_name(world)
        self._last_ns = 0
        self._frames = self._read(max_offset)

        #: For each topic, the frames so far that had no cloud of it.
        self.missing = dict.fromkeys(self._topics, 0)
        #: The frames so far that were left out, because a transform was not known at their time.
        self.skipped = 0

    @property
    def cut_short(self) -> bool:
        """Whether a file has been found to end early, or to be damaged."""
        return bool(self._bag.damage)

    def __next__(self) -> RecordedFrame:
        return next(self._frames)

    def close(self) -> None:
        """Closes the files now, for a loop that ends early."""
        self._frames.close()
        self._bag.close()

    def _read(self, max_offset: float) -> Generator[RecordedFrame, None, None]:
        known = dict(self._bag.damage)
        _warn_of_damage(known)
        given = 0
        with self._bag:
            for frame in self._place_all(pair(self._scans(), self._topics, max_offset)):
                given += 1
                yield frame
        _warn_of_damage({path: why for path, why in self._bag.damage.items() if path not in known})
        if self.skipped and not given:
            raise self._no_poses()
        if self.skipped:
            _warn(f"{self.skipped} frames were left out: their transforms are not known")

    def _place_all(self, groups: Iterator[list[Scan]]) -> Iterator[RecordedFrame]:
        """Holds each group back until its transforms have come, or are overdue."""
        waiting: deque[list[Scan]] = deque()
        for group in itertools.chain(groups, [None]):
            if group:
                waiting.append(group)
            while waiting:
                first, last = waiting[0][0].stamp_ns, waiting[-1][0].stamp_ns
                final = not group or not self._tf or is_overdue(first, last, len(waiting))
                if frame := self._place(waiting[0], final):
                    yield frame
                elif final:
                    self.skipped += 1
                else:
                    break
                waiting.popleft()

    def _scans(self) -> Iterator[Scan]:
        """Also fills the tree, as the recording goes by."""
        # A mounting may be recorded after the first clouds. Later changes apply from their time.
        if self._tf_static:
            for message in self._bag.messages(self._tf_static):
                for stamped in self._decode(message).transforms:
                    if len(self._tree.ancestors(frame_name(stamped.child_frame_id))) == 1:
                        self._tree.add(stamped, static=True)
        for message in self._bag.messages({*self._topics, *self._tf, *self._tf_static}):
            decoded = self._decode(message)
            if message.topic in self.missing:
                yield Scan(message.topic, to_nanoseconds(decoded.header), decoded)
            else:
                static = message.topic in self._tf_static
                for stamped in decoded.transforms:
                    self._tree.add(stamped, static)

    def _place(self, group: list[Scan], final: bool) -> RecordedFrame | None:
        """None if a transform is not known. Unless `final`, it may yet come."""
        tree, now = self._tree, max(scan.stamp_ns for scan in group)
        sensors = [frame_name(scan.message.header.frame_id) for scan in group]
        frame = self._frame = self._frame or sensors[0]
        try:
            mountings = [
                tree.lookup(frame, sensor, scan.stamp_ns, final)
                for sensor, scan in zip(sensors, group, strict=True)
            ]
        except UnknownAtStamp:
            return None
        except NotConnected as error:
            if final:
                raise InvalidArgument(str(error)) from None
            return None

        poses = self._poses({scan.stamp_ns for scan in group}, final)
        if poses is None and (self._needs_poses or not final):
            return None
        if poses is None and self._world and any(scan.stamp_ns != now for scan in group):
            return None  # The vehicle moves, so its sensors' clouds would not line up.

        added = []
        for scan, transform in zip(group, mountings, strict=True):
            if poses and scan.stamp_ns != now:
                motion = _native.relative_pose(poses[now], poses[scan.stamp_ns])
                transform = _native.compose(motion, transform) if transform else motion
            added.append(placed(Cloud(scan.message), transform, (now - scan.stamp_ns) / 1e9))
        if now <= self._last_ns:
            self._history.clear()
        self._last_ns = now
        present = [scan.topic for scan in group]
        missing = [topic for topic in self._topics if topic not in present]
        for topic in missing:
            self.missing[topic] += 1
        pose = poses[now] if poses else None
        return RecordedFrame(self._history._add(added, pose or IDENTITY, now), now, pose, missing)

    def _poses(self, stamps: set[int], final: bool) -> dict[int, Matrix] | None:
        tree, frame = self._tree, self._frame
        world = self._world = self._world or tree.world_of(frame)
        with contextlib.suppress(UnknownAtStamp, NotConnected):
            if world:
                return {at: tree.lookup(world, frame, at, final) or IDENTITY for at in stamps}
        if self._needs_poses and not self._tf:
            raise self._no_poses()
        return None

    def _no_poses(self) -> InvalidArgument:
        return InvalidArgument(
            f"{self._frame!r} has no pose in {self._world or 'a fixed frame'} at any cloud's time; "
            f"{self._tree}. Name the fixed frame with `world`, which may be {self._frame!r} itself "
            "for a rig that stands still"
        )


def read_recording(
    path: str | os.PathLike[str],
    topics: str | Sequence[str],
    *,
    frame: str | None = None,
    sweeps: int = 1,
    world: str | None = None,
    max_gap: float = 1.0,
    max_offset: float = 0.06,
    tf: str = "/tf",
) -> Recording:
    """Streams the clouds of `topics`, from a ROS 2 bag's folder, an .mcap, a .db3 or a .bag.

    Clouds up to `max_offset` seconds apart share a frame, in the coordinates that `frame`
    names: by default base_link, or a single sensor's own. Each frame has its last `sweeps`, as
    from Sweeps(sweeps, max_gap). Poses are interpolated from the topic `tf`, in the fixed frame
    `world`: by default odom, map, or the root of the tree.
    """
    names = [topics] if isinstance(topics, str) else list(topics)
    return Recording(Path(path), names, frame, sweeps, world, max_gap, max_offset, tf)


def _warn(text: str) -> None:
    warnings.warn(text, RecordingWarning, stacklevel=2)


def _warn_of_damage(damage: dict[Path, str]) -> None:
    for path, why in damage.items():
        _warn(f"{path} was cut short or is damaged ({why}), and gives only what it holds")
