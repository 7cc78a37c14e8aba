"""Voxelizes the PointCloud2 messages of a recording as they are, whatever their fields and step.

pip install mcap rosbags
python ros_recording.py recording.mcap
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mcap.reader import make_reader
from rosbags.typesys import Stores, get_typestore

import pillarize

POINT_CLOUD = "sensor_msgs/msg/PointCloud2"


def read_messages(path: Path) -> Iterator[Any]:
    """The clouds of an .mcap, from ROS 1 or ROS 2, or the one message in a .cdr."""
    decode = {
        "ros1": get_typestore(Stores.ROS1_NOETIC).deserialize_ros1,
        "cdr": get_typestore(Stores.ROS2_HUMBLE).deserialize_cdr,
    }
    if path.suffix == ".cdr":
        yield decode["cdr"](path.read_bytes(), POINT_CLOUD)
        return
    with path.open("rb") as file:
        for schema, channel, message in make_reader(file).iter_messages():
            if schema and schema.name.endswith("/PointCloud2"):
                yield decode[channel.message_encoding](message.data, POINT_CLOUD)


if __name__ == "__main__":
    voxelize = pillarize.Voxelizer("autoware", layout="pointpillars", min_range=1)
    for cloud in read_messages(Path(sys.argv[1])):
        out = voxelize(cloud)
        print(f"{out.stats[0].points} points of {cloud.point_step} bytes: {out.voxels.shape}")
