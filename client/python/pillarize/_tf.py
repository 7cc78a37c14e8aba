"""ROS's tree of coordinate frames, over the last few seconds."""

import bisect
import math
from collections.abc import Sequence
from typing import Any

from . import _native
from .errors import InvalidArgument
from .poses import from_parts, to_nanoseconds

Matrix = Sequence[float]

IDENTITY = (1.0, 0.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 0.0, 1.0, 0.0)

_HISTORY_NS = 5_000_000_000
# A stamp that is this much older than the newest means that the clock was set back.
_CLOCK_JUMP_NS = 1_000_000_000
# Clouds at the very start and end of a recording may lie this far outside its transforms.
_EXTRAPOLATION_NS = 100_000_000


class NotConnected(Exception):
    """No chain of transforms joins two frames."""


class UnknownAtStamp(Exception):
    """The frames are connected, but a transform between them is not known at that time."""


class _Link:
    """A frame's geometry_msgs/Transforms to its parent, in order of time."""

    def __init__(self, parent: str, static: bool) -> None:
        self.parent = parent
        self.static = static
        self.stamps: list[int] = []
        self.transforms: list[Any] = []

    def add(self, stamp: int, transform: Any) -> None:
        stamps = self.stamps
        if stamps and (self.static or stamp < stamps[-1] - _CLOCK_JUMP_NS):
            del stamps[:], self.transforms[:]
        elif stamps and stamp > stamps[0] + 2 * _HISTORY_NS:
            old = bisect.bisect(stamps, stamp - _HISTORY_NS) - 1
            del stamps[:old], self.transforms[:old]
        at = bisect.bisect(stamps, stamp)
        if at == 0 or stamps[at - 1] != stamp:
            stamps.insert(at, stamp)
            self.transforms.insert(at, transform)

    def at(self, stamp: int, max_gap_ns: float, extrapolate: bool) -> Matrix:
        stamps, transforms = self.stamps, self.transforms
        after = 1 if self.static else bisect.bisect(stamps, stamp)
        if self.static or (after and stamps[after - 1] == stamp):
            return from_parts(transforms[after - 1].rotation, transforms[after - 1].translation)
        outside = max(stamps[0] - stamp, stamp - stamps[-1])
        if len(stamps) < 2 or (outside > 0 and not extrapolate):
            raise UnknownAtStamp
        after = min(max(after, 1), len(stamps) - 1)
        start, end = stamps[after - 1 : after + 1]
        first, second = transforms[after - 1 : after + 1]
        if end - start > max_gap_ns or outside > _EXTRAPOLATION_NS:
            # ROS 1 often repeats a mounting on /tf, at a slow rate.
            if first != second or outside > end - start:
                raise UnknownAtStamp
            return from_parts(first.rotation, first.translation)
        return _interpolate(first, second, (stamp - start) / (end - start))


class Tree:
    def __init__(self, max_gap: float) -> None:
        self._links: dict[str, _Link] = {}
        self._max_gap_ns = max_gap * 1e9
        # For a target and a source, the links up from each to where they meet.
        self._routes: dict[tuple[str, str], tuple[list[_Link], list[_Link]]] = {}

    def add(self, stamped: Any, static: bool) -> None:
        """Takes a geometry_msgs/TransformStamped."""
        child, parent = frame_name(stamped.child_frame_id), frame_name(stamped.header.frame_id)
        link = self._links.get(child)
        if link is None or link.parent != parent or link.static != static:
            link = self._links[child] = _Link(parent, static)
            self._routes.clear()
        link.add(to_nanoseconds(stamped.header), stamped.transform)

    def ancestors(self, frame: str) -> list[str]:
        """The frame itself, and then each one up to the root."""
        chain = [frame]
        while (link := self._links.get(chain[-1])) and link.parent not in chain:
            chain.append(link.parent)
        return chain

    def world_of(self, frame: str) -> str | None:
        """The frame that stands still. Odometry's comes first, since a map's pose can jump."""
        chain = self.ancestors(frame)
        for name in ("odom", "map", "world"):
            if name in chain:
                return name
        return None if all(self._links[name].static for name in chain[:-1]) else chain[-1]

    def lookup(self, target: str, source: str, stamp: int, extrapolate: bool) -> Matrix | None:
        """From `source` to `target`, or None if they are one frame."""
        if target == source:
            return None
        down, up = self._routes.get((target, source)) or self._route(target, source)
        pose = self._through(up, stamp, extrapolate)
        if not down:
            return pose
        return _native.relative_pose(self._through(down, stamp, extrapolate), pose)

    def _route(self, target: str, source: str) -> tuple[list[_Link], list[_Link]]:
        down, up = self.ancestors(target), self.ancestors(source)
        if up[-1] != down[-1]:
            raise NotConnected(f"no transform leads from {source!r} to {target!r}; {self}")
        while up and down and up[-1] == down[-1]:
            del up[-1], down[-1]
        route = [self._links[name] for name in down], [self._links[name] for name in up]
        self._routes[target, source] = route
        return route

    def _through(self, links: list[_Link], stamp: int, extrapolate: bool) -> Matrix:
        pose: Matrix = IDENTITY
        for link in links:
            step = link.at(stamp, self._max_gap_ns, extrapolate)
            pose = step if pose is IDENTITY else _native.compose(step, pose)
        return pose

    def __str__(self) -> str:
        links = sorted(f"{link.parent} -> {child}" for child, link in self._links.items())
        return f"the recording has {', '.join(links) or 'no transforms'}"


def frame_name(frame_id: str) -> str:
    """ROS 1 allows a leading slash, which means nothing."""
    return frame_id.removeprefix("/")


def _interpolate(first: Any, second: Any, share: float) -> Matrix:
    """At a steady speed along the line, and along the shorter arc."""
    a, b, p, q = first.rotation, second.rotation, first.translation, second.translation
    lengths = math.hypot(a.w, a.x, a.y, a.z), math.hypot(b.w, b.x, b.y, b.z)
    if not 0 < lengths[0] * lengths[1] < math.inf:
        raise InvalidArgument(f"a rotation on /tf is not a quaternion: {a} or {b}")
    cosine = (a.w * b.w + a.x * b.x + a.y * b.y + a.z * b.z) / (lengths[0] * lengths[1])
    angle = math.acos(min(abs(cosine), 1))
    u, v = 1 - share, share
    if angle > 1e-6:
        u, v = math.sin(u * angle), math.sin(v * angle)
    u, v = u / lengths[0], (v if cosine >= 0 else -v) / lengths[1]
    return _native.make_pose(
        (u * a.w + v * b.w, u * a.x + v * b.x, u * a.y + v * b.y, u * a.z + v * b.z),
        (p.x + share * (q.x - p.x), p.y + share * (q.y - p.y), p.z + share * (q.z - p.z)),
    )
