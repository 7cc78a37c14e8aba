"""Writers of every format that the command reads, and a small sample of each.

Run with a folder's name, it writes the samples there, by parser, for the fuzzers to start from.
"""

import io
import struct
import sys
from pathlib import Path

import numpy as np

XYZI = [("x", "<f4"), ("y", "<f4"), ("z", "<f4"), ("intensity", "<f4")]
PLY_TYPES = {"i1": "char", "u1": "uchar", "i2": "short", "u2": "ushort", "i4": "int", "u4": "uint",
             "f4": "float", "f8": "double"}  # fmt: skip

DATA_SET = """\
DATASET: 'KittiDataset'
POINT_CLOUD_RANGE: [0, -20, -3, 40, 20, 1]
FOV_POINTS_ONLY: True
POINT_FEATURE_ENCODING: {
    encoding_type: absolute_coordinates_encoding,
    used_feature_list: ['x', 'y', 'z', 'intensity'],
    src_feature_list: ['x', 'y', 'z', 'intensity'],
}
DATA_PROCESSOR:
    - NAME: shuffle_points
      SHUFFLE_ENABLED: {'train': True, 'test': False}
    - NAME: transform_points_to_voxels
      VOXEL_SIZE: [0.25, 0.25, 4]
      MAX_POINTS_PER_VOXEL: 12
      MAX_NUMBER_OF_VOXELS: {'train': 900, 'test': 7000}
"""
MODEL = """\
DATA_CONFIG:
    _BASE_CONFIG_: cfgs/data.yaml
    POINT_CLOUD_RANGE: [0, -32, -3, 64, 32, 1]
MODEL:
    VFE: {NAME: PillarVFE, WITH_DISTANCE: False, USE_ABSLOTE_XYZ: True}
"""
AUTOWARE = """\
/**:
  ros__parameters:
    model_params:
      point_feature_size: 4
      max_voxel_size: 30000
      point_cloud_range: [-40.0, -40.0, -4.0, 40.0, 40.0, 6.0]
      voxel_size: [0.32, 0.32, 10.0]
      encoder_in_feature_size: 9
"""
SPEC = """\
preset: kitti
range: [0, -32, -3, 64, 32, 1]
max_points: 20
fields: [x, y, z, intensity]
channels: [x, y, dm_z, distance]
dtype: float16
point_map: true
scale: {intensity: 1/255}
min_range: 0.5
"""
FRAME = """\
clouds:
  - top.pcd
  - file: rear.bin
    columns: [x, y, z, intensity]
    transform: [[-1, 0, 0, -1.5], [0, -1, 0, 0], [0, 0, 1, 0.25], [0, 0, 0, 1]]
    time_lag: 0.05
"""
SWEEPS = """\
clouds:
  - {file: a.bin, stamp_ns: 1700000000050000000, pose: [1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0]}
  - file: b.bin
    stamp_ns: 1700000000100000000
    pose: {rotation: [1, 0, 0, 0], translation: [1, 0, 0]}
"""


def scan(count, seed=0):
    """[count, 4] float32 about the KITTI grid, with some pillars over its cap."""
    rng = np.random.default_rng(seed)
    points = rng.uniform((-10, -45, -3.5, 0), (75, 45, 1.5, 1), (count, 4))
    clump = rng.random(count) < 0.3
    points[clump, :2] = rng.normal((12, -3), 0.15, (clump.sum(), 2))
    return points.astype(np.float32)


def records(points, fields=XYZI):
    """A structured array whose x, y, z and intensity are the points'. Other bytes are not zero."""
    dtype = np.dtype(fields)
    out = np.frombuffer(bytearray(b"\x07" * dtype.itemsize * len(points)), dtype)
    for column, name in enumerate(("x", "y", "z", "intensity")):
        if name in dtype.names:
            out[name] = points[:, column]
    return out


def text_rows(rows):
    return "".join(
        " ".join(str(value) for name in rows.dtype.names for value in np.ravel(row[name])) + "\n"
        for row in rows
    ).encode()


def lzf(data):
    """LZF with literal runs only."""
    runs = (data[at : at + 32] for at in range(0, len(data), 32))
    return b"".join(bytes([len(run) - 1]) + run for run in runs)


def pcd(rows, encoding="binary", packed_padding=False, **changes):
    """A field whose name starts with '_' is padding. A change to None leaves that line out."""
    names = rows.dtype.names
    types = [rows.dtype[name] for name in names]
    header = {
        "VERSION": "0.7",
        "FIELDS": " ".join("_" if name.startswith("_") else name for name in names),
        "SIZE": " ".join(str(each.base.itemsize) for each in types),
        "TYPE": " ".join(each.base.kind.upper() for each in types),
        "COUNT": " ".join(str(each.shape[0] if each.shape else 1) for each in types),
        "WIDTH": len(rows),
        "HEIGHT": 1,
        "VIEWPOINT": "0 0 0 1 0 0 0",
        "POINTS": len(rows),
        "DATA": encoding,
    } | changes
    lines = "".join(f"{key} {value}\n" for key, value in header.items() if value is not None)
    if encoding == "ascii":
        body = text_rows(rows)
    elif encoding == "binary":
        body = rows.tobytes()
    else:
        stored = [name for name in names if packed_padding or not name.startswith("_")]
        columns = b"".join(rows[name].tobytes() for name in stored)
        body = struct.pack("<II", len(lzf(columns)), len(columns)) + lzf(columns)
    return f"# .PCD v0.7\n{lines}".encode() + body


def ply(rows, encoding="binary_little_endian", before=("", b""), after=("", b""), count=None):
    """`before` and `after` are the header lines and the data of elements around the vertices."""
    properties = "".join(
        f"property {PLY_TYPES[rows.dtype[name].str[1:]]} {name}\n" for name in rows.dtype.names
    )
    header = (
        f"ply\nformat {encoding} 1.0\ncomment a sample\n{before[0]}"
        f"element vertex {count or len(rows)}\n{properties}{after[0]}end_header\n"
    )
    if encoding == "binary_big_endian":
        rows = rows.astype(rows.dtype.newbyteorder(">"))
    body = text_rows(rows) if encoding == "ascii" else rows.tobytes()
    return header.encode() + before[1] + body + after[1]


def saved(save, *arrays, **named):
    """The bytes that one of NumPy's savers writes."""
    out = io.BytesIO()
    save(out, *arrays, **named)
    return out.getvalue()


def samples():
    """Each file's content, by its parser and its name."""
    points = scan(6)
    mixed = [*XYZI[:2], ("z", "<f8"), ("intensity", "u1"), ("ring", "<i2")]
    padded = records(points, [*mixed, ("_", "u1", 3), ("stamp", "<u8")])
    faces = ("element face 1\nproperty list uchar int vertex_indices\n", b"3 0 1 2\n")
    camera = ("element camera 1\nproperty uchar lens\n", b"7\n")
    result = {
        "voxels": np.zeros((1, 2, 4), "f4"),
        "coords": np.zeros((1, 4), "i4"),
        "num_points": np.ones(1, "i4"),
        "num_pillars": np.ones(1, "i4"),
        "grid_size": np.ones(3, "i8"),
        "stats": np.ones((1, 8), "i8"),
        "spec": np.array(b"preset: kitti\nmax_points: 2"),
        "source": np.array(b"{}"),
        "format_version": np.int32(1),
    }
    return {
        "pcd": {f"{e}.pcd": pcd(padded, e) for e in ("ascii", "binary", "binary_compressed")},
        "ply": {
            "text.ply": ply(records(points, mixed), "ascii", camera, faces),
            "lists.ply": ply(records(points[:1], mixed)).replace(
                b"short ring", b"list char uchar _"
            )
            + bytes(6),
            "little.ply": ply(records(points, mixed), after=faces),
            "big.ply": ply(records(points), "binary_big_endian", (camera[0], b"7")),
        },
        "npy": {
            "plain.npy": saved(np.save, points),
            "organized.npy": saved(np.save, np.asfortranarray(points.reshape(2, 3, 4), ">f8")),
            "structured.npy": saved(np.save, padded.astype(padded.dtype.newbyteorder(">"))),
        },
        "csv": {
            "plain.csv": saved(np.savetxt, points),
            "sheet.csv": b'Scan 1\r\n;X (mm);Y;Z;note;"i"\r\n;5,25;1;0;"a;b";7\r\n;;;;;\r\n',
            "viewer.csv": b"//X,Y,Z,Scalar field\n2\n5.25,1,0,2\n# more\n9,-1,nan,3",
        },
        "npz": {
            "stored.npz": saved(np.savez, **result),
            "deflated.npz": saved(np.savez_compressed, **result),
        },
        "bin": {"small.bin": points.tobytes(), "large.bin": scan(700).tobytes()},
        "config": {
            "spec.yaml": SPEC.encode(),
            "model.yaml": MODEL.encode(),
            "data.yaml": DATA_SET.encode(),
            "autoware.yaml": AUTOWARE.encode(),
        },
        "frame": {"rig.frame.yaml": FRAME.encode(), "sweeps.frame.yaml": SWEEPS.encode()},
        "cfgs": {"data.yaml": DATA_SET.encode()},
    }


if __name__ == "__main__":
    for parser, files in samples().items():
        folder = Path(sys.argv[1], parser)
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (folder / name).write_bytes(content)
