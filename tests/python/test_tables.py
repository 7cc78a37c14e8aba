"""Tables in memory, Arrow's files and surveys."""

import struct

import laspy
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
import pytest

import oracle
import pillarize
import real_scans
from expectations import assert_same, expect
from pillarize import Cloud, Frame, InvalidArgument, read_scan

FIELDS = ("x", "y", "z", "intensity")
voxelize = pillarize.Voxelizer("kitti", point_map=True)


def columns_of(scan):
    others = {"label": np.full(len(scan), "car"), "ring": np.ones(len(scan), np.uint8)}
    return others | dict(zip(FIELDS[::-1], scan.T[::-1], strict=True))


TABLES = {
    "dict": lambda c: c,
    "dict of lists": lambda c: {name: column.tolist() for name, column in c.items()},
    "arrow": pa.table,
    "arrow, chunked": lambda c: pa.concat_tables([pa.table(c)[:77], pa.table(c)[77:]]),
    "record batch": pa.record_batch,
    "pandas": lambda c: pd.DataFrame(c, index=range(len(c["x"]), 0, -1)),
    "pandas, nullable": lambda c: pd.DataFrame(c).convert_dtypes(),
    "pandas, on arrow": lambda c: pa.table(c).to_pandas(types_mapper=pd.ArrowDtype),
    "pandas, objects": lambda c: pd.DataFrame(c).astype(object),
    "dict of [N, 1]": lambda c: {name: column[:, None] for name, column in c.items()},
    "pandas, unnamed": lambda c: pd.DataFrame(np.column_stack([c[name] for name in FIELDS])),
}


@pytest.mark.parametrize("kind", TABLES)
def test_a_table_is_a_cloud(scan, addresses, kind):
    table, expected = TABLES[kind](columns_of(scan)), voxelize(scan)
    assert_same(voxelize(table), expected)
    assert_same(voxelize(pillarize.Sweeps(2).push(table, np.eye(4), 0)), expected)
    assert_same(pillarize.Client(addresses["tcp"], voxelize.spec)(Cloud(table)), expected)


def test_a_null_coordinate_is_counted_as_not_finite():
    table = pa.table({"x": [5, None], "y": [1.0, 1], "z": [0, 0], "intensity": [1, 1]})
    for form in (table, table.to_pandas(types_mapper=pd.ArrowDtype)):
        assert voxelize(form).stats[0][:3] == (2, 1, 1)


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ({"x": [1, 2], "y": [1], "z": [1], "intensity": [1]}, "one length"),
        ({}, "numeric columns"),
        ({"x": ["one"], "y": [1], "z": [1], "intensity": [1]}, "no field 'x'"),
        (pa.table([[1], [2]], names=["x", "x"]), "one name"),
        (pd.DataFrame([[1, 2]], columns=["x", "x"]), "one name"),
        ({name: np.ma.masked_less([1], 2) for name in FIELDS}, "mask"),
    ],
)
def test_bad_tables_are_refused(table, words):
    with pytest.raises(InvalidArgument, match=words):
        voxelize(table)


def write_survey(path, scan, origin):
    header = laspy.LasHeader(point_format=6)
    header.scales, header.offsets = np.full(3, 1 / 1024), origin
    survey = laspy.LasData(header)
    survey.x, survey.y, survey.z = (scan[:, :3] + origin).T
    survey.intensity = scan[:, 3]
    survey.write(path)


@pytest.mark.parametrize("suffix", [".feather", ".parquet", ".las", ".LAZ"])
def test_files_with_an_origin(tmp_path, scan, suffix):
    path, origin = tmp_path / f"tile{suffix}", np.array([500_000.0, 5_400_000, 100])
    points = np.round(scan * [1024, 1024, 1024, 100]) / [1024, 1024, 1024, 1] + 0.0
    table = pa.table(columns_of(points + np.append(origin, 0)))
    if suffix == ".feather":
        pyarrow.feather.write_feather(table, path)
    elif suffix == ".parquet":
        pyarrow.parquet.write_table(table, path)
    else:
        write_survey(path, points, origin)
    contents = path.read_bytes()
    assert_same(voxelize(read_scan(path, "kitti", origin=origin)), voxelize(points))
    elsewhere = read_scan(f"remote{suffix}", "kitti", origin=origin, contents=contents)
    assert_same(voxelize(elsewhere), voxelize(points))
    on_the_map = [*origin, *(origin + np.array([69.12, 39.68, 4]))]
    with pytest.raises(InvalidArgument, match="origin"):
        pillarize.Voxelizer("kitti", range=on_the_map)(read_scan(path, "kitti"))

    for damaged in (contents[: len(contents) // 2], contents[:-300], b"", b"points" * 100):
        with pytest.raises(InvalidArgument, match=f"remote{suffix}: ."):
            read_scan(f"remote{suffix}", "kitti", contents=damaged)
    with pytest.raises(InvalidArgument, match="absent"):
        read_scan(tmp_path / f"absent{suffix}", "kitti")


def test_columns_rename_a_files_own_unless_it_has_them(tmp_path, scan):
    path = tmp_path / "scan.parquet"
    pyarrow.parquet.write_table(pa.table(list(scan.T), names=["a", "b", "c", "i"]), path)
    assert_same(voxelize(read_scan(path, "kitti", columns=FIELDS)), voxelize(scan))
    with pytest.raises(InvalidArgument, match="not the 3 given"):
        voxelize(read_scan(path, "kitti", columns=FIELDS[:3]))
    pyarrow.parquet.write_table(pa.table(list(scan.T), names=FIELDS), path)
    with pytest.warns(UserWarning, match="renamed in order"):
        swapped = voxelize(read_scan(path, "kitti", columns="y,x,z,intensity"))
    assert_same(swapped, voxelize(scan[:, [1, 0, 2, 3]]))
    pyarrow.parquet.write_table(pa.table(columns_of(scan)), path)
    assert_same(voxelize(read_scan(path, "kitti", columns=FIELDS)), voxelize(scan))


def test_argoverse_sweeps_with_their_poses(data):
    spec = pillarize.Spec("nuscenes", point_map=True)
    poses = pd.read_feather(data / "argoverse2/av2_ego_poses.feather").set_index("timestamp_ns")
    sweeps, worlds = pillarize.Sweeps(2), []
    for file, stamp in zip(real_scans.ARGOVERSE_SWEEPS, real_scans.ARGOVERSE_STAMPS, strict=True):
        w, *axis = rotation = poses.loc[stamp, ["qw", "qx", "qy", "qz"]].to_numpy()
        position = poses.loc[stamp, ["tx_m", "ty_m", "tz_m"]].to_numpy()
        frame = sweeps.push(
            read_scan(data / file, spec), pillarize.make_pose(rotation, position), stamp
        )
        turned = np.eye(3) + 2 * np.cross(axis, np.cross(axis, np.eye(3)) + w * np.eye(3))
        worlds.append(np.vstack([np.column_stack([turned.T, position]), [0, 0, 0, 1]]))
    motion = frame.clouds[1].transform
    assert np.allclose(motion, np.linalg.solve(worlds[1], worlds[0])[:3], rtol=0, atol=1e-9)
    older, newer = (real_scans.load(data, file) for file in real_scans.ARGOVERSE_SWEEPS)
    expected = expect(spec, [Frame([newer, Cloud(older, None, motion, 0.100196)])])
    assert_same(pillarize.Voxelizer(spec)(frame), expected)


def test_the_real_survey_against_its_own_integers(data, tmp_path):
    """laspy only decompresses it. The header and the records are read here, by the standard."""
    laspy.read(data / "las/simple.laz").write(tmp_path / "plain.las")
    file = (tmp_path / "plain.las").read_bytes()
    start, _, _, step, count = struct.unpack_from("<IIBHI", file, 96)
    scales, offsets = np.frombuffer(file, "<f8", 6, 131).reshape(2, 3)
    layout = {"names": ["xyz", "intensity"], "formats": ["3<i4", "<u2"], "itemsize": step}
    records = np.frombuffer(file, np.dtype(layout), count, start)
    origin = [635_600, 848_800, 400]
    rows = np.column_stack([records["xyz"] * scales + offsets - origin, records["intensity"]])

    spec = pillarize.Spec("kitti", range=[0, 0, 0, 4000, 4800, 200], voxel_size=[0.25, 0.25, 200])
    out = pillarize.Voxelizer(spec)(read_scan(data / "las/simple.laz", spec, origin=origin))
    grid = oracle.Spec(spec.range, spec.voxel_size, spec.max_points, spec.max_pillars, True)
    expected = oracle.voxelize(rows.astype(np.float32), grid)
    assert out.stats[0].kept == count == 1065
    assert np.array_equal(out.voxels, expected.voxels)
    assert np.array_equal(out.coords, expected.coords)


def test_a_cloud_that_was_read_can_be_placed_again(tmp_path):
    origin = [500_000, 5_400_000, 0]
    np.save(tmp_path / "a.npy", [[500_001.0, 5_399_995, 0, 0.5]])
    aged = Cloud(read_scan(tmp_path / "a.npy", "kitti", origin=origin), None, np.eye(4), 0.25)
    turned = Cloud(aged, transform=[[0, -1, 0, 0], [1, 0, 0, 0], [0, 0, 1, 0]], time_lag=0.5)
    for points in (turned, pillarize.Sweeps(2).push(turned, np.eye(4), 0)):
        assert pillarize.Voxelizer("nuscenes")(points).voxels[0, 0].tolist() == [5, 1, 0, 0.5, 0.75]


def test_a_table_of_tensors_is_not_traced(torch):
    class Model(torch.nn.Module):
        def forward(self, points):
            return voxelize(dict(zip(FIELDS, points.T, strict=True))).voxels

    with pytest.raises(InvalidArgument, match="a trace would keep"):
        torch.export.export(Model(), (torch.ones(9, 4),))
