"""The messages of a ROS 1 or ROS 2 recording, through rosbags."""

import contextlib
import functools
import re
import struct
from collections.abc import Collection, Generator, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from ._salvage import SCANNERS, Message
from .errors import InvalidArgument

POINT_CLOUD = "sensor_msgs/msg/PointCloud2"
TF_MESSAGE = "tf2_msgs/msg/TFMessage"


class Bag(contextlib.ExitStack):
    """A folder or one file. What rosbags cannot open is scanned from its start instead."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        #: Each topic's type.
        self.topics: dict[str, str] = {}
        #: What is wrong with each file that could not be read to its end.
        self.damage: dict[Path, str] = {}
        self._readers: dict[Path, Any] = {}
        if not path.exists():
            raise InvalidArgument(f"{path}: there is no such file or folder")
        self._parts = [path]
        if path.is_dir() and (refusal := self._open(path)):
            self._parts = sorted((p for p in path.iterdir() if p.suffix in SCANNERS), key=_number)
            if not self._parts or any(path.glob("*.zstd")):
                raise InvalidArgument(f"{path} is not a recording that can be read: {refusal}")
            if not (path / "metadata.yaml").exists():
                self.damage[path] = "it has no metadata.yaml"
        for part in self._parts:
            if part.is_file() and self._open(part):
                self.topics.update((m.topic, m.type) for m in self._read(part, None))
        if not self.topics:
            why = "; ".join(self.damage.values()) or "it has no topics"
            raise InvalidArgument(f"{path} is not a recording that can be read: {why}")

    def messages(self, topics: Collection[str]) -> Iterator[Message]:
        for part in self._parts:
            # SQLite refuses to close during a query, so closing the bag ends the reading first.
            yield from self.enter_context(contextlib.closing(self._read(part, topics)))

    def _open(self, part: Path) -> Exception | None:
        """Returns why rosbags cannot read it, if so."""
        if part.is_file() and _suffix(part) not in SCANNERS:
            raise InvalidArgument(f"{part}: a recording is a folder, .mcap, .db3 or .bag")
        if any(log.stat().st_size for log in _sqlite_logs(part)):
            return InvalidArgument("rosbags would ignore the write-ahead log")
        try:
            version = rosbag1 if part.is_file() and _suffix(part) == ".bag" else rosbag2
            reader = self._readers[part] = self.enter_context(version.Reader(part))
        except Exception as error:  # A damaged file fails in many ways.
            return error
        self.topics.update((c.topic, c.msgtype) for c in reader.connections)
        return None

    def _read(self, part: Path, topics: Collection[str] | None) -> Generator[Message, None, None]:
        try:
            reader = self._readers.get(part)
            if reader is None or topics is None:
                scan = SCANNERS[_suffix(part)](part)
                yield from (m for m in scan if topics is None or m.topic in topics)
            elif wanted := [c for c in reader.connections if c.topic in topics]:
                ros1 = isinstance(reader, rosbag1.Reader)
                for connection, _, data in reader.messages(wanted):
                    yield Message(connection.topic, connection.msgtype, ros1, data)
        except Exception as error:
            self.damage[part] = str(error) or type(error).__name__


def is_cloud(message_type: str) -> bool:
    return message_type == POINT_CLOUD or re.match("livox.*/CustomMsg$", message_type) is not None


def decode(message: Message) -> Any:
    """A PointCloud2, which Livox's CustomMsg also becomes, or a TFMessage."""
    try:
        if message.type.endswith("/CustomMsg"):
            return _decode_livox(message)
        if message.type != POINT_CLOUD:
            return _decoder(message.ros1)(message.data, TF_MESSAGE)
        # From bytes, rosbags would copy the whole cloud to skip its first four.
        return _decoder(message.ros1)(memoryview(message.data), POINT_CLOUD)
    except Exception as error:
        raise InvalidArgument(f"a message on {message.topic} is damaged: {error}") from error


def _suffix(path: Path) -> str:
    """ROS 1 names a bag x.bag.active until it is closed."""
    return Path(path.name.removesuffix(".active")).suffix


def _number(path: Path) -> tuple[int, str]:
    """Orders x_9.mcap before x_10.mcap."""
    return len(path.name), path.name


def _sqlite_logs(path: Path) -> list[Path]:
    logs = path.glob("*.db3-wal") if path.is_dir() else [path.with_name(f"{path.name}-wal")]
    return [log for log in logs if log.exists()]


@functools.cache
def _decoder(ros1: bool) -> Any:
    """These two types have never changed, so a bag need not hold their definitions."""
    if not ros1:
        return get_typestore(Stores.ROS2_HUMBLE).deserialize_cdr
    store = get_typestore(Stores.ROS1_NOETIC)
    store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", TF_MESSAGE))
    return store.deserialize_ros1


# Livox's own PointCloud2 calls the reflectivity "intensity" too.
_LIVOX_FIELDS = [
    SimpleNamespace(name=name, offset=offset, datatype=datatype, count=1)
    for name, offset, datatype in [
        ("offset_time", 0, 6),
        ("x", 4, 7),
        ("y", 8, 7),
        ("z", 12, 7),
        ("intensity", 16, 2),
        ("reflectivity", 16, 2),
        ("tag", 17, 2),
        ("line", 18, 2),
    ]
]


def _decode_livox(message: Message) -> Any:
    """Views the points where they lie, since rosbags would make an object of each."""
    data = message.data
    # Four bytes come before the stamp: ROS 1's sequence number, or CDR's encapsulation.
    sec, nanosec, length = struct.unpack_from("<iII", data, 4)
    frame_id = bytes(data[16 : 16 + length]).rstrip(b"\0").decode()
    at = 16 + length
    if not message.ros1:
        at += (4 - at) % 8
    # After timebase, point_num, lidar_id and three reserved bytes.
    (count,) = struct.unpack_from("<I", data, at + 16)
    step = 19 if message.ros1 else 20
    points = data[at + 20 :]
    # CDR pads between points, and not always after the last.
    if not -1 <= len(points) - count * step <= 3:
        raise InvalidArgument(f"{len(points)} bytes are not {count} points of Livox's")
    return SimpleNamespace(
        header=SimpleNamespace(stamp=SimpleNamespace(sec=sec, nanosec=nanosec), frame_id=frame_id),
        data=bytes(points[: count * step]).ljust(count * step, b"\0"),
        fields=_LIVOX_FIELDS,
        width=count,
        height=1,
        point_step=step,
        row_step=count * step,
        is_bigendian=False,
    )
