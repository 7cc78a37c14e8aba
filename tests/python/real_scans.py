"""Every scan under PILLARIZE_TEST_DATA as a structured array, read without our own code."""

import csv
from pathlib import Path

import numpy as np
from numpy.lib import recfunctions

import pillarize

GOLDEN = Path(__file__).parents[1] / "golden"
OUSTER_RECORDING = "sensors/ouster_os1_ros1_encoding.mcap"
ROS2_MESSAGE = "sensors/ros2_lidar_pointcloud2_message.cdr"
ARGOVERSE_STAMPS = (315966265259836000, 315966265360032000)
ARGOVERSE_SWEEPS = [f"argoverse2/av2_sweep_{stamp}.feather" for stamp in ARGOVERSE_STAMPS]
KEYFRAME = "nuscenes/nuscenes_n015_keyframe.pcd.bin"
WITH_INTENSITY = pillarize.Spec("autoware", fields="x,y,z,intensity")


def _table(name):
    with open(GOLDEN / name) as file:
        return list(csv.DictReader(file, delimiter="\t"))


SCANS = [
    *((row["file"], pillarize.Spec(row["preset"])) for row in _table("real_frames.tsv")),
    *(
        (row["file"], pillarize.Spec(row["preset"], fields=row["fields"]))
        for row in _table("sensor_files.tsv")
    ),
    *((file, WITH_INTENSITY) for file in (OUSTER_RECORDING, ROS2_MESSAGE, *ARGOVERSE_SWEEPS)),
    (KEYFRAME, pillarize.Spec("nuscenes")),
]
NAMES = [f"{Path(file).name}-{spec.voxel_size[0]}" for file, spec in SCANS]


def load(data, file, spec=None):
    path = data / file
    if path.suffix == ".bin":
        names = ["x", "y", "z", "intensity", "ring"] if file == KEYFRAME else spec.fields
        return np.fromfile(path, [(name, "f4") for name in names])
    if path.suffix == ".pcd":
        return _read_pcd(path)
    if path.suffix == ".ply":
        import plyfile

        points = np.array(plyfile.PlyData.read(path)["vertex"].data)
        return recfunctions.rename_fields(points, {"scalar_intensity": "intensity"})
    if path.suffix == ".feather":
        import pandas

        return np.asarray(pandas.read_feather(path).to_records(index=False))
    return from_message(next(read_messages(path)))


def read_messages(path):
    """The clouds of the .mcap, or the one message in a .cdr."""
    from mcap.reader import make_reader
    from rosbags.typesys import Stores, get_typestore

    name = "sensor_msgs/msg/PointCloud2"
    if path.suffix == ".cdr":
        yield get_typestore(Stores.ROS2_HUMBLE).deserialize_cdr(path.read_bytes(), name)
        return
    with path.open("rb") as file:
        for schema, _, message in make_reader(file).iter_messages():
            if schema.name.endswith("/PointCloud2"):
                yield get_typestore(Stores.ROS1_NOETIC).deserialize_ros1(message.data, name)


def to_rows(points, fields):
    """Packed float32, as other voxelizers need."""
    missing = [name for name in fields if name not in points.dtype.names]
    assert missing in ([], ["time_lag"])
    present = [name for name in fields if name not in missing]
    rows = recfunctions.structured_to_unstructured(points[present], np.float32)
    return np.ascontiguousarray(np.pad(rows, [(0, 0), (0, len(missing))]))


def _read_pcd(path):
    contents = path.read_bytes()
    if b"DATA binary\n" not in contents[:1000]:
        import pypcd4

        return pypcd4.PointCloud.from_path(path).pc_data
    # pypcd4 refuses two of these, for their padding fields and for a width of 0.
    text, _, body = contents.partition(b"DATA binary\n")
    header = {line.split()[0]: line.split()[1:] for line in text.decode().splitlines()}
    layout = zip(*(header[key] for key in ("FIELDS", "TYPE", "SIZE", "COUNT")), strict=True)
    dtype = [
        ("", f"V{int(size) * int(count)}") if name == "_" else (name, kind.lower() + size)
        for name, kind, size, count in layout
    ]
    return np.frombuffer(body, dtype, int(header["POINTS"][0]))


def from_message(message):
    types = [None, "i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"]
    return message.data.view(
        {
            "names": [field.name for field in message.fields],
            "formats": [types[field.datatype] for field in message.fields],
            "offsets": [field.offset for field in message.fields],
            "itemsize": message.point_step,
        }
    )
