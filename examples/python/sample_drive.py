"""Records a made-up drive: a vehicle with two LiDARs takes a bend, and both see one post.

pip install rosbags
python sample_drive.py drive        # a ROS 2 bag's folder, or drive.bag for ROS 1
"""

import math
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

import pillarize

ROS2, ROS1 = get_typestore(Stores.ROS2_HUMBLE), get_typestore(Stores.ROS1_NOETIC)
TF = "tf2_msgs/msg/TFMessage"
ROS1.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", TF))

MS = 1_000_000
START_NS = 1_700_000_000_000 * MS
POST = (40.0, 12.0, 0.5)
# A heading and a position in base_link, and the delay of each sensor's stamps.
MOUNTINGS = {"front": (0.1, (2.0, 0.0, 0.4)), "rear": (math.pi, (-1.0, 0.2, 0.6))}
DELAYS_NS = {"front": 0, "rear": 30 * MS}

Place = tuple[float, tuple[float, float, float]]


class Entry(NamedTuple):
    topic: str
    received_ns: int
    message: Any


def vehicle(stamp_ns: int) -> Place:
    """10 m/s along a circle of 50 m."""
    heading = (stamp_ns - START_NS) * 0.2e-9
    return heading, (50 * math.sin(heading), 50 - 50 * math.cos(heading), 0.0)


def matrix(place: Place) -> np.ndarray:
    return pillarize.make_pose([math.cos(place[0] / 2), 0, 0, math.sin(place[0] / 2)], place[1])


def make(name: str, *members: Any) -> Any:
    return ROS2.types[name.replace("/", "/msg/")](*members)


def header(stamp_ns: int, frame: str) -> Any:
    return make("std_msgs/Header", make("builtin_interfaces/Time", *divmod(stamp_ns, 10**9)), frame)


def transform(parent: str, child: str, place: Place, stamp_ns: int) -> Any:
    turn = make("geometry_msgs/Quaternion", 0, 0, math.sin(place[0] / 2), math.cos(place[0] / 2))
    moved = make("geometry_msgs/Transform", make("geometry_msgs/Vector3", *place[1]), turn)
    return make("geometry_msgs/TransformStamped", header(stamp_ns, parent), child, moved)


def cloud(sensor: str, stamp_ns: int, points: np.ndarray) -> Any:
    names = ("x", "y", "z", "intensity")
    fields = [make("sensor_msgs/PointField", name, 4 * i, 7, 1) for i, name in enumerate(names)]
    data = points.astype("<f4").view(np.uint8).ravel()
    shape = (1, len(points), fields, False, 16, len(data))
    return make("sensor_msgs/PointCloud2", header(stamp_ns, sensor), *shape, data, True)


def drive(turns: int = 20, points: int = 10_000, tf_period_ms: int = 20) -> Iterator[Entry]:
    """Each cloud is the post, and then a street. It arrives 40 ms after its stamp."""
    mountings = [transform("base_link", name, place, 0) for name, place in MOUNTINGS.items()]
    yield Entry("/tf_static", START_NS, make("tf2_msgs/TFMessage", mountings))
    street = pillarize.sample_scan(points)
    for now in range(START_NS, START_NS + 100 * MS * turns, 10 * MS):
        if (now - START_NS) % (tf_period_ms * MS) == 0:
            pose = transform("odom", "base_link", vehicle(now), now)
            yield Entry("/tf", now, make("tf2_msgs/TFMessage", [pose]))
        for sensor, delay in DELAYS_NS.items():
            stamp = now - 40 * MS
            if (stamp - START_NS) % (100 * MS) == delay:
                to_world = matrix(vehicle(stamp)) @ matrix(MOUNTINGS[sensor])
                post = np.linalg.solve(to_world, [*POST, 1])
                yield Entry(f"/{sensor}", now, cloud(sensor, stamp, np.vstack([post, street])))


def write(path: Path, entries: Iterable[Entry], writer: Any = None) -> None:
    ros1 = path.suffix == ".bag"
    mcap = rosbag2.StoragePlugin.MCAP
    default = rosbag1.Writer(path) if ros1 else rosbag2.Writer(path, version=9, storage_plugin=mcap)
    connections = {}
    with writer or default as bag:
        for topic, received_ns, message in entries:
            name = message.__msgtype__
            if topic not in connections:
                connections[topic] = bag.add_connection(
                    topic, name, typestore=ROS1 if ros1 else ROS2
                )
            data = ROS2.serialize_cdr(message, name)
            bag.write(
                connections[topic], received_ns, ROS2.cdr_to_ros1(data, name) if ros1 else data
            )


if __name__ == "__main__":
    write(Path(sys.argv[1]), drive())
