import dataclasses
from pathlib import Path

import numpy as np
import pytest
from cli_support import KITTI, TENSORS, json_lines, pillarize, voxelize, write

import oracle


@pytest.fixture
def ours(points):
    out = voxelize("scan.bin", "--preset=kitti", "--layout=openpcdet")
    return {name: out[name] for name in TENSORS}


def compare(arrays, *flags, same):
    np.savez_compressed("theirs.npz", **arrays)
    (line,) = json_lines("compare", "out.npz", "theirs.npz", *flags, status=0 if same else 1)
    assert line["same"] is same
    return line


def test_tensors_as_openpcdet_holds_them(ours):
    theirs = {
        "voxels": np.where(ours["voxels"] == 0, -0.0, ours["voxels"]),
        "voxel_coords": ours["coords"].astype("f4"),
        "voxel_num_points": ours["num_points"].astype("f4"),
        "frame_id": np.array([{}]),
    }
    line = compare(theirs, same=True)
    assert (line["pillars_compared"], len(line["tensors"])) == (len(ours["coords"]), 3)


def test_tensors_in_files_of_their_own(ours):
    Path("dump").mkdir()
    np.save("dump/features.npy", ours["voxels"])
    np.save("dump/cells.npy", ours["coords"][:, :0:-1].astype("i8"))
    assert "cells, features" in pillarize("compare", "out.npz", "dump", status=1).stderr
    assert (
        "--coords-order"
        in pillarize("compare", "out.npz", "dump", "--coords=cells", status=1).stdout
    )
    done = pillarize(
        "compare",
        "out.npz",
        "--voxels=dump/features.npy",
        "--coords=dump/cells.npy",
        "--coords-order=xyz",
    )
    assert done.stdout.startswith("same: coords, voxels of ")


def test_unused_and_stale_rows_do_not_count(ours):
    stale = {name: np.concatenate([array, array[:5]]) for name, array in ours.items()}
    compare(stale, same=False)
    compare(stale | {"num_pillars": len(ours["coords"])}, same=True)
    pillarize(
        "voxelize",
        "scan.bin",
        "--preset=kitti",
        "--layout=openpcdet",
        "--fixed-shape",
        "--max-pillars=3000",
        "-o",
        "fixed.npz",
    )
    pillarize("compare", "out.npz", "fixed.npz")


def test_the_first_difference_is_put_in_words(ours):
    ours["voxels"][7, 0, 5] += 1e-5
    ours["voxels"][9, 0, 4] += 1e-5
    line = compare(ours, same=False)
    _, z, y, x = ours["coords"][7]
    assert line["difference"].startswith(
        f"pillar 7, cell (z {z}, y {y}, x {x}) of frame 0: channel 5 (dm_y) of point 0 is "
    )
    assert line["pillars_differing"] == 2
    assert "--tolerance" in line["hint"]
    compare(ours, "--tolerance=2e-5", same=True)


@pytest.mark.parametrize("order", [[], ["--any-order"]])
@pytest.mark.parametrize(
    ("name", "value", "words"),
    [("voxels", np.nan, "nan"), ("coords", 999, "cell"), ("num_points", 31, "31")],
)
def test_no_order_or_tolerance_hides_a_real_difference(ours, order, name, value, words):
    row = np.argmin(ours["num_points"])
    ours[name][row] = value
    assert words in compare(ours, *order, "--tolerance=0.5", same=False)["difference"]


def test_another_cap_is_named(ours):
    line = compare({name: array[:100] for name, array in ours.items()}, same=False)
    assert "--max-pillars" in line["hint"]


def test_half_precision_is_read_exactly(points):
    points[:, 3] = np.geomspace(1e-8, 6e4, len(points))
    points.tofile("scan.bin")
    out = voxelize("scan.bin", "--preset=kitti", "--dtype=float16")
    compare(out | {"voxels": out["voxels"].astype("f4")}, same=True)


def test_another_layout_is_named(ours):
    line = compare(ours | {"voxels": ours["voxels"][..., :9]}, same=False)
    assert "32, 9]" in line["difference"]
    assert "--layout" in line["hint"]


@pytest.mark.parametrize("max_pillars", [40_000, 500])
def test_an_unrepeatable_reference(points, max_pillars):
    voxelize("scan.bin", "--preset=kitti", f"--max-pillars={max_pillars}")
    spec = dataclasses.replace(KITTI, max_pillars=max_pillars)
    raced = oracle.voxelize(np.random.default_rng(0).permutation(points), spec)
    theirs = {name: getattr(raced, name) for name in TENSORS}
    assert "--any-order" in compare(theirs, same=False)["hint"]
    line = compare(theirs, "--any-order", same=True)
    assert 0 < line["full_pillars_excused"] <= (raced.num_points == 32).sum()
    assert (line["capped_cells_excused"] > 0) == (max_pillars == 500)


def test_the_caps_excuse_no_more_than_they_dropped():
    write("three.bin", np.float32([[1, 1, 0, 0], [2, 2, 0, 0], [3, 3, 0, 0]]))
    for max_pillars in (1, 3):
        out = voxelize(
            "three.bin", "--preset=kitti", "--max-points=1", "--max-pillars", max_pillars
        )
        compare(out | {"coords": out["coords"] + [0, 0, 0, 1]}, "--any-order", same=False)
        compare(out | {"voxels": out["voxels"] + 1}, "--any-order", same=False)
