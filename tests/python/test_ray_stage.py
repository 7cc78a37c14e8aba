"""The Ray Data stage: alone, and on real clusters that have no network but loopback."""

import hashlib
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import loopback
import pillarize
from expectations import LAYOUTS, TENSORS, assert_same, assert_same_bytes
from pillarize.ray import Voxelize, to_result
from test_tables import write_survey

voxelize = pillarize.Voxelizer("kitti", layout="openpcdet")


def rows_of(stage, **columns):
    return pa.table(stage(columns)).to_pylist()


def checksum(result):
    digest = hashlib.sha256(repr(result.stats).encode())
    for name in TENSORS[:4]:
        digest.update(getattr(result, name))
    return digest.hexdigest()


@pytest.fixture
def isolated():
    """What to put before a command. Ray's sockets need a short path, which tmp_path is not."""
    trial = subprocess.run([*loopback.PREFIX, "true"], capture_output=True, text=True)
    if trial.returncode:
        pytest.skip(f"no network namespace can be made: {trial.stderr}")
    with tempfile.TemporaryDirectory() as folder:
        yield (*loopback.PREFIX, "env", f"RAY_TMPDIR={folder}")


@pytest.mark.parametrize("layout", LAYOUTS)
def test_rows_restore_the_very_result(scan, device, layout):
    extras = {"dtype": "float16", "fixed_shape": True, "max_pillars": 3000, "point_map": True}
    for keys in ({},) if layout == "dynamic" else ({}, extras):
        spec = pillarize.Spec("kitti", layout=layout, **keys)
        scans = [scan, scan[:0], scan[:50]]
        rows = rows_of(Voxelize(spec, device=device), points=scans, label=np.arange(3))
        dense = Voxelize(spec, device=device, dense=True)({"points": scans})
        for index, (row, points) in enumerate(zip(rows, scans, strict=True)):
            expected = pillarize.Voxelizer(spec)(points)
            assert row["label"] == index
            assert "points" not in row
            assert_same(to_result(row), expected)
            for name in dense.keys() & TENSORS:
                assert_same_bytes(dense[name][index], getattr(expected, name))


@pytest.mark.parametrize(
    ("encoded", "keys"),
    [
        (False, {"packed": True}),
        (False, {"packed": True, "capped": False, "dtype": "float16"}),
        (True, {}),
        (True, {"packed": True, "canvas": True}),
        (True, {"canvas": True, "channels_last": True, "dtype": "float16", "fixed_shape": True}),
    ],
)
def test_packed_rows_and_encoders(scan, device, encoded, keys):
    if encoded:
        weights = np.random.default_rng(0).normal(size=(8, 10))
        keys = keys | {"encoder": pillarize.Encoder([(weights, np.ones(8))])}
    scans = [scan, scan[:0]]
    rows = rows_of(
        Voxelize(voxelize.spec, device=device, **keys), points=scans, canvas=["", "ours"]
    )
    dense = Voxelize(voxelize.spec, device=device, dense=True, **keys)({"points": scans})
    for index, points in enumerate(scans):
        expected = pillarize.Voxelizer(voxelize.spec, **keys)(points)
        assert (expected.features is not None) == encoded
        restored = to_result(rows[index])
        assert_same(restored, expected)
        for name in ("voxels", "features", "canvas"):
            assert_same_bytes(getattr(restored, name), getattr(expected, name))
            assert_same_bytes(dense.get(name, [None] * 2)[index], getattr(expected, name))


def test_tables_and_surveys_with_their_origins(scan, tmp_path):
    points = np.round(scan * [1024, 1024, 1024, 100]) / [1024, 1024, 1024, 1] + 0.0
    origins = np.array([[500_000.0, 5_400_000, 0], [501_000, 5_400_000, 0]])
    table = dict(zip(voxelize.spec.fields, (points + np.append(origins[0], 0)).T, strict=True))
    paths = [tmp_path / "a.parquet", tmp_path / "b.laz"]
    pq.write_table(pa.table(table), paths[0])
    write_survey(paths[1], points, origins[1])
    own, shared = (Voxelize(voxelize.spec, origin=origin) for origin in ("tile", origins[0]))
    names, contents = list(map(str, paths)), [path.read_bytes() for path in paths]
    for row in [
        *rows_of(own, path=names, tile=list(origins)),
        *rows_of(own, path=names, bytes=contents, tile=list(origins)),
        *rows_of(shared, points=[table, pa.table(table)]),
    ]:
        assert_same(to_result(row), voxelize(points))
    with pytest.raises(pillarize.InvalidArgument, match="'tile'"):
        own({"path": names})


def test_no_padding_is_in_a_row(scan):
    (row,) = rows_of(Voxelize(voxelize.spec, fixed_shape=True), points=[scan])
    assert len(row["voxels"]) == row["stats_kept"] * 16
    assert len(row["coords"]) == row["stats_pillars_found"] * 16


def test_damaged_inputs_are_named_and_spare_their_neighbours(scan, tmp_path):
    files = {"good.bin": scan.tobytes(), "cut.bin": scan.tobytes()[:-3], "text.npy": b"points"}
    files["wide.bin"] = np.pad(scan, [(0, 0), (0, 1)]).tobytes()
    for name, contents in files.items():
        (tmp_path / name).write_bytes(contents)
    stage, paths = Voxelize(voxelize.spec), [str(tmp_path / name) for name in files]
    for good, *damaged in (
        rows_of(stage, path=[*paths, str(tmp_path / "absent.bin")]),
        rows_of(stage, path=paths, bytes=list(files.values())),
        rows_of(stage, path=paths[:3], points=[scan, scan[:, :3], None]),
    ):
        assert_same(to_result(good), voxelize(scan))
        for row in damaged:
            assert row["path"] in row["error"]
            with pytest.raises(pillarize.InvalidArgument):
                to_result(row)


def test_a_damaged_row_is_refused(scan):
    (row,) = rows_of(Voxelize(voxelize.spec), points=[scan])
    for name, cut in [("voxels", 16), ("voxels", 3), ("coords", 16), ("num_points", 4)]:
        with pytest.raises(pillarize.InvalidArgument):
            to_result(row | {name: row[name][:-cut]})


def test_two_nodes_convert_2000_scans_though_a_worker_is_killed(run_python, isolated, tmp_path):
    (tmp_path / "scans").mkdir()
    street, expected = pillarize.sample_scan(60_000), {}
    for index in range(2000):
        points = street[index * 25 :][: 2000 + index]
        points.tofile(tmp_path / f"scans/{index}.bin")
        expected[f"{index}.bin"] = checksum(voxelize(points))
    (tmp_path / "scans/cut.bin").write_bytes(street.tobytes()[:-3])

    run_python(Path(__file__).with_name("ray_script.py"), tmp_path, prefix=isolated)

    assert (tmp_path / "killed").exists()
    nodes = (tmp_path / "actors").read_text().split()
    assert (len(nodes), len(set(nodes))) == (3, 2), "an actor on each node, and one in its place"
    (error,) = (tmp_path / "errors").read_text().splitlines()
    assert "cut.bin" in error
    rows = [row for row in pq.read_table(tmp_path / "out").to_pylist() if not row["error"]]
    assert len(rows) == 2000
    assert {Path(row["path"]).name: checksum(to_result(row)) for row in rows} == expected


def test_an_actor_uses_a_gpu_only_if_ray_gives_it_one(run_python, gpu, isolated):
    run_python(Path(__file__).with_name("ray_gpu_script.py"), prefix=isolated)
