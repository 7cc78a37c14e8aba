"""What read_recording adds to the time that rosbags takes to read and decode the same messages.

PYTHONPATH=build/python:examples/python python benchmarks/python/recording_speed.py

Two LiDARs at 10 Hz, /tf at 50 Hz, and five sweeps. Files are uncompressed and in the page cache,
where rosbags is at its fastest. Each figure is the least CPU time of several runs, in turns.
"""

import tempfile
import time
from collections import deque
from pathlib import Path

from rosbags import rosbag1, rosbag2

import pillarize
import sample_drive
from harness import print_heading, print_row, require

TURNS, SWEEPS, RUNS = 60, 5, 9


def decode(path: Path) -> None:
    """Keeps as many clouds as the sweeps do, since freeing each at once would be faster."""
    kept: deque[object] = deque(maxlen=2 * SWEEPS)
    ros1 = path.suffix == ".bag"
    deserialize = sample_drive.ROS1.deserialize_ros1 if ros1 else sample_drive.ROS2.deserialize_cdr
    with (rosbag1 if ros1 else rosbag2).Reader(path) as reader:
        for connection, _, data in reader.messages():
            message = deserialize(data, connection.msgtype)
            if not connection.topic.startswith("/tf"):
                kept.append(message)


def read(path: Path) -> None:
    frames = pillarize.read_recording(path, ["/front", "/rear"], sweeps=SWEEPS)
    require(sum(1 for _ in frames) == TURNS, "the number of frames")


def main() -> None:
    print_heading("Container", "Points a cloud", "rosbags, ms a frame", "read_recording", "Added")
    for points in (120_000, 30_000):
        for container, name in [("MCAP", "drive"), ("SQLite", "drive"), ("ROS 1", "drive.bag")]:
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, name)
                sqlite = rosbag2.Writer(path, version=9) if container == "SQLite" else None
                sample_drive.write(path, sample_drive.drive(TURNS, points), sqlite)
                times: dict[object, list[float]] = {decode: [], read: []}
                for call in [decode, read] * RUNS:
                    start = time.process_time()
                    call(path)
                    times[call].append((time.process_time() - start) / TURNS * 1000)
            theirs, ours = map(min, times.values())
            print_row(container, points, f"{theirs:.2f}", f"{ours:.2f}", f"{ours / theirs - 1:.0%}")


if __name__ == "__main__":
    main()
