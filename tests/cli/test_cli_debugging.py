import dataclasses

import numpy as np
import pytest
import yaml
from cli_support import KITTI, json_lines, pillarize, voxelize, write
from PIL import Image
from sample_files import DATA_SET, MODEL, XYZI, pcd, records, scan

import oracle


def test_inspect_gives_fields_and_bounds_without_a_spec(points):
    points[0, 1] = np.nan
    rows = records(points * (1, 1, 1, 200), [("x", "<f8"), *XYZI[1:3], ("intensity", "u1")])
    (line,) = json_lines("inspect", write("scan.pcd", pcd(rows)))
    assert line["clouds"][0]["fields"] == [
        {
            "name": name,
            "type": rows.dtype[name].name,
            "min": np.nanmin(rows[name]),
            "max": np.nanmax(rows[name]),
            "non_finite": int(name == "y"),
        }
        for name in rows.dtype.names
    ]
    write("five.bin", np.insert(points, 4, 30, axis=1))
    assert "column_5" in pillarize("inspect", "five.bin").stdout


def test_inspect_shows_how_a_spec_fits(points):
    expected = oracle.voxelize(points, dataclasses.replace(KITTI, max_pillars=1000))
    counts = oracle.voxelize(points, KITTI, dynamic=True).num_points
    (line,) = json_lines("inspect", "scan.bin", "--preset=kitti", "--max-pillars=1000")
    fit = line["fit"]
    assert fit["stats"] == expected.stats
    assert fit["in_range"] == counts.sum()
    assert fit["outside"][2] == ((points[:, 2] < -3) | (points[:, 2] >= 1)).sum()
    assert fit["overflowing_pillars"] == (counts[:1000] > 32).sum() > 0
    assert fit["points_per_cell"]["max"] == counts.max()
    assert fit["fill"] == pytest.approx(expected.stats["kept"] / 32_000)
    write("few.bin", scan(10))
    text = pillarize("inspect", ".", "--preset=kitti", "--max-pillars=1000").stdout
    assert "2 frames: max_pillars bites in 1" in text


def test_inspect_counts_only_the_full_pillars_that_survive():
    write("a.bin", np.float32([[x, 0, 0, 0] for x in (50, 50, 5, 40, 40, 6, 6)]))
    flags = ["--preset=kitti", "--max-points=1", "--max-pillars=2", "--keep-pillars=nearest"]
    assert json_lines("inspect", "a.bin", *flags)[0]["fit"]["overflowing_pillars"] == 1


@pytest.mark.usefixtures("points")
def test_inspect_reads_a_stored_result():
    out = voxelize("scan.bin", "--preset=kitti", "--layout=mean")
    text = pillarize("inspect", "out.npz").stdout
    assert f"voxels [{len(out['voxels'])}, 4] float32" in text
    assert "layout: mean" in text


def test_explain_answers_why_a_port_gives_77():
    text = pillarize("explain", "--preset=kitti", "--point=12.48,-10.629").stdout
    for words in (
        "cell 78 of 432",
        "4147ae14  12.479999542236328125\n",
        "3e23d70a  0.1599999964237213134765625\n",
        "cell 77, from 77.999997",
        "flat index 78270",
    ):
        assert words in text


@pytest.mark.parametrize(
    ("x", "cell", "ports"),
    [
        (12.48, 78, {"double": 77, "reciprocal": 78, "half": 77}),
        (8.48, 53, {"double": 52, "reciprocal": 52, "half": 52}),
        (64.47, 402, {"double": 402, "reciprocal": 402, "half": 403}),
    ],
)
def test_explain_gives_each_ports_cell(x, cell, ports):
    (line,) = json_lines("explain", "--preset=kitti", "--point", x)
    assert (line["x"]["index"], line["x"]["ports"]) == (cell, ports)


@pytest.mark.parametrize("point", ["1,39.679996,0", "nan,0,0", "1e39,0,0"])
def test_explain_says_when_a_point_is_dropped(point):
    assert "dropped" in pillarize("explain", "--preset=kitti", "--point", point).stdout


def test_explain_agrees_with_numpy(points):
    points[:, :3] = points[:, :3].round(2)
    points.tofile("scan.bin")
    low, size = np.array(KITTI.range[:3]), np.array(KITTI.voxel_size)
    offsets = points[:, :3] - low.astype("f4")

    def cells(quotients):
        inside = ((quotients >= 0) & (quotients < (432, 496, 1))).all(1, keepdims=True)
        return np.where(inside, np.floor(quotients), -1)

    ours = cells(offsets / size.astype("f4"))
    ports = {
        "double": (points[:, :3] - low) / size,
        "reciprocal": offsets * (1 / size.astype("f4")),
        "half": (points[:, :3].astype("f2") - low.astype("f4")) / size.astype("f4"),
    }
    (line,) = json_lines("explain", "scan.bin", "--preset=kitti")
    assert line["moved"] == {name: (cells(q) != ours).any(1).sum() for name, q in ports.items()}
    assert min(line["moved"].values()) > 0
    write("far.bin", points + np.float32([500, 0, 0, 0]))
    frame = write("a.frame.yaml", "clouds: [far.bin, scan.bin]")
    assert json_lines("explain", frame, "--preset=kitti")[0]["moved"] == line["moved"]


def test_explain_counts_what_each_port_moves(data):
    (line,) = json_lines("explain", data / "kitti/kitti_object_train_000000.bin", "--preset=kitti")
    assert line["in_range"] == 62853
    assert line["moved"] == {"double": 365, "reciprocal": 15, "half": 819}


def test_view_marks_full_pillars_and_dropped_points():
    full, lost, stray = [[10, 20, 0, 0]] * 40, [[50, -20, 0, 0]], [[30, 0, 9, 0]]
    write("scan\udcff.bin", np.float32(full + lost + stray))
    pillarize("view", "scan\udcff.bin", "--preset=kitti", "--max-pillars=1", "-o", "top.png")
    plot = np.array(Image.open("top.png").convert("RGB"))[:, :-340]
    marks = [
        np.argwhere((plot == list(bytes.fromhex(colour))).all(-1))
        for colour in ("ff9d2e", "ff3d9a", "566073")
    ]
    assert [len(mark) for mark in marks] == [4, 4, 1]
    # A metre is 12.5 pixels; x runs right, and y up.
    assert marks[1][0] - marks[0][0] == pytest.approx([500, 500], abs=2)
    assert marks[2][0] - marks[0][0] == pytest.approx([250, 250], abs=2)


@pytest.mark.usefixtures("points")
@pytest.mark.parametrize(
    "flags",
    [
        ["--layout=dynamic"],
        ["--max-points=1"],
        ["--range=500,500,0,900,501,9", "--voxel-size=0.001,0.001,0.1"],
    ],
    ids=str,
)
def test_view_draws_any_grid(flags):
    pillarize("view", "scan.bin", "--preset=kitti", *flags, "-o", "top.png")
    assert max(Image.open("top.png").size) < 2000


def test_config_prints_a_spec_that_loads_again():
    write("tools/cfgs/data.yaml", DATA_SET)
    model = write("tools/cfgs/models/model.yaml", MODEL)
    done = pillarize("config", "--config", model, "--max-points=7")
    assert "256 x 256 x 1" in done.stdout
    assert "x, y, z, intensity, dm_x, dm_y, dm_z, dc_x, dc_y, dc_z" in done.stdout
    assert "camera" in done.stderr
    spec = yaml.safe_load(done.stdout)
    assert (spec["max_points"], spec["max_pillars"], spec["layout"]) == (7, 7000, "openpcdet")
    assert pillarize("config", write("spec.yaml", done.stdout)).stdout == done.stdout
    assert yaml.safe_load(pillarize("config", model, "--train").stdout)["max_pillars"] == 900


def test_config_states_a_grid_size_only_where_it_is_a_choice():
    assert "grid_size" not in pillarize("config", "--preset=kitti").stdout
    for flags in (
        ["--grid-size=431,496,1"],
        ["--grid-size=313,496,1", "--range=-10,-39.68,-3,40,39.68,1"],
    ):
        assert "grid_size: [" in pillarize("config", "--preset=kitti", *flags).stdout
