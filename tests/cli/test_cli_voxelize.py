import dataclasses
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
import yaml
from cli_support import (
    KITTI,
    assert_equals_oracle,
    assert_golden,
    assert_same_bytes,
    golden_rows,
    json_lines,
    pillarize,
    refusal,
    voxelize,
    write,
)
from sample_files import DATA_SET, MODEL, XYZI, pcd, records, scan

import oracle

NAMES = ["x", "y", "z", "intensity"]


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize(
    "layout",
    ["raw", "pointpillars", "openpcdet", "mmdet3d-legacy", "mean", ["dc_distance", 3, "dm_y", 0]],
    ids=str,
)
def test_every_layout_equals_the_oracle(points, layout, dtype):
    channels = ",".join(NAMES[c] if isinstance(c, int) else c for c in layout)
    choice = ["--layout", layout] if isinstance(layout, str) else ["--channels", channels]
    out = voxelize("scan.bin", "--preset", "kitti", *choice, "--dtype", dtype, "--point-map")
    pillars = oracle.voxelize(points, KITTI)
    voxels = oracle.decorate(pillars, KITTI, layout)
    assert pillars.stats["over_max_points"] > 0
    assert_same_bytes(out["voxels"], oracle.to_float16(voxels) if dtype == "float16" else voxels)
    for name in ("coords", "num_points", "point_to_pillar"):
        assert_same_bytes(out[name], getattr(pillars, name))
    assert out["stats"].tolist() == [list(pillars.stats.values())]


def test_dynamic_layout_without_z(points):
    out = voxelize("scan.bin", "--preset", "kitti", "--layout", "dynamic", "--no-clip-z")
    expected = oracle.voxelize(points, dataclasses.replace(KITTI, clip_z=False), dynamic=True)
    assert "voxels" not in out
    for name in ("coords", "num_points", "point_to_pillar"):
        assert_same_bytes(out[name], getattr(expected, name))


def test_a_spec_of_flags_alone(points):
    out = voxelize(
        "scan.bin",
        "--range",
        "-8,-40,-3,72,40,1",
        "--voxel-size=0.5,0.5,1",
        "--max-points=3",
        "--max-pillars=500",
        "--fields=x,y,z,intensity,gain",
        "--columns=x,y,z,intensity",
        "--scale=intensity=1/255",
        "--fill=gain=2",
    )
    points[:, 3] = points[:, 3].astype(np.float64) * (1 / 255)
    spec = oracle.Spec((-8, -40, -3, 72, 40, 1), (0.5, 0.5, 1), 3, 500)
    assert_equals_oracle(out, np.insert(points, 4, 2, axis=1), spec)
    assert out["grid_size"].tolist() == [160, 160, 4]


def test_several_inputs_make_one_batch(points):
    np.save("empty.npy", points[:0])
    np.save("other.npy", scan(50, seed=1))
    out = voxelize(
        "scan.bin",
        "empty.npy",
        "other.npy",
        "--preset=kitti",
        "--fixed-shape",
        "--max-pillars=2000",
    )
    for frame, values in enumerate([points, points[:0], scan(50, seed=1)]):
        expected = oracle.voxelize(values, KITTI)
        used = len(expected.coords)
        rows = slice(2000 * frame, 2000 * frame + used)
        assert out["num_pillars"][frame] == used
        assert_same_bytes(out["voxels"][rows], expected.voxels)
        assert (out["coords"][rows] == expected.coords + np.array([frame, 0, 0, 0])).all()
        assert (out["coords"][rows.stop : 2000 * (frame + 1)] == -1).all()


def test_a_batch_with_bad_inputs_names_them_all(points):
    write("cut.bin", points.tobytes()[:-2])
    message = refusal("cut.bin", "scan.bin", "absent.bin", "--preset", "kitti")
    assert "cut.bin: " in message
    assert "absent.bin: No such file" in message
    lines = json_lines("voxelize", "cut.bin", "scan.bin", "--preset=kitti", "-o", "a.npz", status=1)
    assert [line["status"] for line in lines] == ["failed", "failed"]


def test_the_archive_records_its_spec_and_source(points):
    out = voxelize("scan.bin", "--preset", "kitti", "--layout", "mean", "--min-range", "1e-05")
    archive = zipfile.ZipFile("out.npz")
    assert archive.testzip() is None
    assert out["format_version"] == 1
    spec = yaml.safe_load(out["spec"].item())
    assert (spec["layout"], spec["voxel_size"], spec["min_range"]) == (
        "mean",
        [0.16, 0.16, 4],
        1e-5,
    )
    files = json.loads(out["source"].item().splitlines()[1])
    assert files == [{"name": "scan.bin", "bytes": 48000, "crc32": zipfile.crc32(points.tobytes())}]

    first = Path("out.npz").read_bytes()
    voxelize("scan.bin", "--config", write("spec.yaml", out["spec"].item()))
    assert Path("out.npz").read_bytes() == first


@pytest.mark.parametrize(
    "row", golden_rows("real_frames.tsv"), ids=lambda row: f"{row['file']}-{row['preset']}"
)
def test_real_frames(data, row):
    columns = ["--columns", "x,y,z,intensity,time_lag"] if "nuscenes" in row["preset"] else []
    assert_golden(voxelize(data / row["file"], "--preset", row["preset"], *columns), row)


def test_map_coordinates_keep_their_precision():
    np.save("map.npy", [[492818.039, 5527515.90, 0, 0], [492818.039, 5527516.10, 0, 0]])
    summary = pillarize("voxelize", "map.npy", "--preset=kitti", "-o", "out.npz").stdout
    assert "map coordinates" in summary
    assert "--origin=492818,5527516,0" in summary
    out = voxelize("map.npy", "--preset=kitti", "--origin=492800,5527500,0")
    assert out["coords"].tolist() == [[0, 0, 347, 112], [0, 0, 348, 112]]


def test_a_frame_of_several_sensors(points):
    rear = scan(500, seed=2)
    turn = [[0.6, -0.8, 0, 1.5], [0.8, 0.6, 0, 0], [0, 0, 1, 0.25], [0, 0, 0, 1]]
    write("rig/rear.pcd", pcd(records(rear)))
    clouds = [
        {"file": "../scan.bin", "columns": NAMES},
        {"file": "rear.pcd", "transform": turn, "time_lag": 0.05},
    ]
    write("rig/a.frame.json", json.dumps({"clouds": clouds}))
    out = voxelize("rig/a.frame.json", "--preset=nuscenes", "--sweep-min-range=0")
    rear[:, :3] = oracle.transform(rear[:, :3], np.array(turn))
    both = np.vstack([np.insert(points, 4, 0, axis=1), np.insert(rear, 4, 0.05, axis=1)])
    assert_equals_oracle(out, both, oracle.PRESETS["nuscenes"])


def test_transform_comes_before_origin(points):
    out = voxelize(
        "scan.bin", "--preset=kitti", "--transform=0,-1,0,0,1,0,0,0,0,0,1,0", "--origin=-3,2,0.5"
    )
    matrix = np.array([[0, -1, 0, 3], [1, 0, 0, -2], [0, 0, 1, -0.5]])
    points[:, :3] = oracle.transform(points[:, :3], matrix)
    assert_equals_oracle(out, points)


def test_sweeps_from_poses_and_stamps():
    write("old.bin", np.float32([10, 0.05, 0, 7]))
    write("new.bin", np.float32([20.1, 0.05, 0, 8]))
    write(
        "two.frame.yaml",
        """
        clouds:
          - {file: old.bin, stamp_ns: 1700000000050000000, pose: {translation: [500, 0, 0]}}
          - {file: new.bin, stamp_ns: 1700000000100000000, pose: {translation: [501, 0, 0]}}
        """,
    )
    out = voxelize(
        "two.frame.yaml", "--preset=kitti", "--fields=x,y,z,time_lag", "--columns=x,y,z,intensity"
    )
    assert_same_bytes(out["voxels"][:, 0], np.float32([[20.1, 0.05, 0, 0], [9, 0.05, 0, 0.05]]))
    assert out["coords"][1].tolist() == [0, 0, 248, 56]


def test_a_frame_file_names_its_missing_cloud():
    write("a.frame.yaml", "clouds: [gone.pcd]")
    assert "a.frame.yaml: gone.pcd: No such file" in refusal("a.frame.yaml", "--preset=kitti")


@pytest.mark.parametrize(
    ("factor", "shift", "flags", "topic", "words"),
    [
        ((1, 1, 1, 255), 0, [], "intensity", "--scale intensity=1/255"),
        (1, 0, ["--max-pillars=10"], "max_pillars", "--max-pillars "),
        (1, 0, [], "max_points", "--max-points"),
        ((1000, 1000, 1000, 1), 0, [], "dropped", "metres"),
        (1, (0, 0, 30, 0), [], "dropped", "their z is about"),
        (np.nan, 0, [], "dropped", "NaN"),
        (1, 0, ["--min-range=100"], "dropped", "too close"),
        (0, 0, [], "zeros", "--min-range"),
    ],
)
def test_hints_give_the_likely_remedy(points, factor, shift, flags, topic, words):
    np.save("odd.npy", points * factor + shift)
    (line,) = json_lines("voxelize", "odd.npy", "--preset=kitti", *flags, "-o", "out.npz")
    assert words in line["hints"][topic]


def test_a_remedy_ends_its_hint(points):
    write("bytes.pcd", pcd(records(points * (1, 1, 1, 255), [*XYZI[:3], ("intensity", "u1")])))
    (line,) = json_lines(
        "voxelize",
        "bytes.pcd",
        "--preset=kitti",
        "--scale=intensity=1/255",
        "--max-points=1000",
        "-o",
        "out.npz",
    )
    assert line["hints"] == {}


def test_the_summary_accounts_for_every_point(points):
    stats = oracle.voxelize(points, KITTI).stats
    summary = pillarize(
        "voxelize", "scan.bin", "--preset=kitti", "--device=cpu", "-o", "new/out.npz"
    ).stdout
    for words in (
        "3,000 points",
        f"{stats['kept']:,} kept",
        f"{stats['out_of_range']:,} out of range",
        f"{stats['over_max_points']:,} over max_points",
        "on cpu",
    ):
        assert words in summary


def test_samples_are_seeded_and_fit_the_kitti_grid():
    for name, seed in (("a.bin", 1), ("a.npy", 1), ("b.bin", 2)):
        pillarize("sample", "-o", name, "--seed", seed)
    street = np.load("a.npy")
    assert street.shape == (120_000, 4)
    assert street.tobytes() == Path("a.bin").read_bytes() != Path("b.bin").read_bytes()
    out = voxelize("a.bin", "--preset", "kitti")
    assert 4000 < out["num_pillars"][0] < 20_000
    assert_equals_oracle(out, street)


def test_a_training_config_names_the_columns_that_it_does_not_use(points):
    source = "src_feature_list: ['x', 'y', 'z', "
    write("cfgs/data.yaml", DATA_SET.replace(source, source + "'timestamp', "))
    np.save("wide.npy", np.insert(points, 3, 9, axis=1))
    out = voxelize("wide.npy", "--config", write("cfgs/models/a.yaml", MODEL), "--layout=raw")
    assert_equals_oracle(
        out, points, oracle.Spec((0, -32, -3, 64, 32, 1), (0.25, 0.25, 4), 12, 7000)
    )
