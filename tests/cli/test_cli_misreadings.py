"""Files that could give a wrong result or lose points unnoticed, in the command and in Python."""

import re

import numpy as np
import pytest
from cli_support import CASES, kept_points, pillarize, refusal, refused_by_both, server, write
from sample_files import XYZI, pcd, ply, records, saved, scan

from pillarize import Client, Cloud, InvalidArgument, Spec, Voxelizer, read_scan, sample_scan

TWO = np.float32([[5, 1, 0, 0.5], [9, -2, -1, 0.25]])
NAMES = "x,y,z,intensity"
NO_INTENSITY = {"intensity": 0}


def street(count, width=4):
    """Neighbouring points of a scan, with the further columns that drivers add."""
    points = sample_scan()[60_000:][:count]
    rng = np.random.default_rng(0)
    added = [rng.integers(0, 2**k, count) if k % 2 else rng.normal(k, 1, count) for k in range(10)]
    return np.column_stack([points, *added])[:, :width].astype("f4")


@pytest.mark.parametrize("count", [100, 500, 20_000])
@pytest.mark.parametrize("width", [3, 5, 7, 8, 11, 13])
def test_another_width_is_refused(count, width):
    assert f"fit {width} columns" in refused_by_both(write("a.bin", street(count, width)))


@pytest.mark.parametrize("count", [5, 20, 45])
def test_a_short_nuscenes_file_needs_its_ring(count):
    assert "could have 4" in refused_by_both(write("a.pcd.bin", street(count)))
    assert len(read_scan("a.pcd.bin", "kitti", columns=NAMES).points) == count
    points = street(4 * count)
    for fifth in (np.arange(4 * count) % 32, np.linspace(0, 0.5, 4 * count)):
        five = write("a.pcd.bin", np.c_[points, fifth].astype("f4"))
        assert kept_points(five) == kept_points(write("a.bin", points))


def test_real_scans_of_another_width_are_refused(data):
    assert "fit 7 columns" in refused_by_both(CASES / "radar7.bin")
    waymo = np.fromfile(data / "waymo/waymo_seq0_frame100_5f.bin", "f4")[:2500]
    assert "fit 5 columns" in refused_by_both(write("a.bin", waymo))


@pytest.mark.parametrize("count", [100, 20_000])
@pytest.mark.parametrize("columns", [None, NAMES])
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda points: points.astype("f2"), "float16"),
        (lambda points: points.astype("f8"), "float64"),
        (lambda points: points.astype("f8") * 1.1, "float64"),
        (lambda points: points.astype(">f4"), "big-endian"),
    ],
)
def test_another_encoding_is_refused(count, columns, change, cause):
    assert cause in refused_by_both(write("a.bin", change(street(count)).tobytes()), columns)


@pytest.mark.parametrize("count", [100, 20_000])
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda points: points.astype("f2").astype("f8"), "float64"),
        (lambda points: points * np.float32([0, 1, 0, 1]), "float64"),
        (lambda points: points.T, "transposed"),
        (lambda points: np.linspace(-30, 30, points.size, dtype="f4"), "transposed"),
    ],
)
def test_an_encoding_in_doubt_is_refused_unless_columns_are_stated(count, change, cause):
    stored = change(street(count)).tobytes()
    assert re.search(f"{cause}.*--columns", refused_by_both(write("a.bin", stored)))
    with pytest.warns(UserWarning, match=cause):
        assert read_scan("a.bin", "kitti", columns=NAMES).points.tobytes() == stored


def test_stated_columns_win_with_a_warning():
    rng = np.random.default_rng(0)
    near = rng.uniform((1, -2, -1, 0), (2, -1, -0.5, 1), (500, 4))
    far = rng.uniform((40, 20, 0.5, 100), (60, 30, 0.9, 200), (500, 4)).round()
    beams = np.hstack([near, far]).reshape(-1, 4).astype("f4")
    assert "--columns" in refused_by_both(write("beams.bin", beams))
    with pytest.warns(UserWarning, match="beams.bin: its values fit 8"):
        kept = kept_points("beams.bin", NAMES)
    assert kept == kept_points(write("beams.npy", saved(np.save, beams)))
    assert "values fit 8" in pillarize("inspect", "beams.bin", "--columns", NAMES).stderr


def test_fill_covers_a_missing_last_column():
    xyz = np.load(CASES / "xyz.npy")
    expected = np.insert(xyz, 3, 0, axis=1).tolist()
    assert kept_points(CASES / "xyz.npy", fill=NO_INTENSITY) == expected
    assert kept_points(write("xyz.bin", xyz), fill=NO_INTENSITY) == expected
    for width in (3, 4):
        np.save("a.npy", street(1200, width))
        kept = kept_points(write("a.bin", street(1200, width)), fill=NO_INTENSITY)
        assert kept == kept_points("a.npy", fill=NO_INTENSITY)
    assert "4 or 3 columns" in refused_by_both(write("a.bin", street(3)), fill=NO_INTENSITY)


def test_points_past_the_headers_count_are_read_or_refused():
    rows = records(TWO)
    none = {"WIDTH": 0, "POINTS": 0}
    with pytest.warns(UserWarning, match="all 4 that it holds"):
        assert len(kept_points(CASES / "extra_lines.pcd")) == 4
    for name, content in [
        ("a.pcd", pcd(rows, "binary", **none)),
        ("a.pcd", pcd(rows, "ascii", **none)),
        ("a.ply", ply(rows, "ascii", count=1)),
    ]:
        with pytest.warns(UserWarning, match="all 2 that it holds"):
            assert kept_points(write(name, content)) == TWO.tolist()
    for name, content in [
        ("a.pcd", pcd(rows, "binary", **none)[:-3]),
        ("a.pcd", pcd(rows, "binary", **none) + bytes(4064)),
        ("a.pcd", pcd(rows, "binary", WIDTH=1, POINTS=1) + bytes(1001)),
        ("a.ply", ply(rows, count=1)),
    ]:
        assert "more follows" in refused_by_both(write(name, content))
    for more in (pcd(rows, "ascii"), b"# more\n9 1 0 1\n"):
        assert "is a point, after" in refused_by_both(write("a.pcd", pcd(rows, "ascii") + more))
    assert "cannot be" in refused_by_both(write("a.pcd", pcd(rows, "binary_compressed", **none)))


def test_coarse_rounding_is_refused_naming_origin():
    points = sample_scan(5000).astype("f8").round(2)
    origin = [500_000, 5_400_000, 0]
    moved = points + np.array([*origin, 0])
    np.save("map.npy", moved)
    far = {"range": np.add(Spec("kitti").range, origin * 2)}
    assert "`origin`" in refused_by_both("map.npy", **far)
    with server() as address, pytest.raises(InvalidArgument, match="`origin`"):
        Client(address, "kitti", **far)(moved)
    assert Voxelizer("kitti", **far)(moved.astype("f4")).stats[0].kept > 0
    np.save("near.npy", moved - np.array([*origin, 0]))
    assert kept_points("map.npy", origin=origin) == kept_points("near.npy")


def test_fields_match_in_any_case_in_arrays_too():
    rows = records(TWO)
    rows.dtype.names = ("X", "Y", "Z", "Intensity")
    assert Voxelizer("kitti", fill=NO_INTENSITY)(rows).voxels[:, 0].tolist() == TWO.tolist()
    assert kept_points(write("a.npy", saved(np.save, rows)), fill=NO_INTENSITY) == TWO.tolist()


def test_columns_in_a_set_are_refused():
    with pytest.raises(InvalidArgument, match="order"):
        read_scan(write("a.bin", TWO), "kitti", columns={"x", "y", "z", "intensity"})
    with pytest.raises(InvalidArgument, match="order"):
        Voxelizer("kitti")(TWO, columns={"x", "y", "z", "intensity"})


def test_packed_colour_is_red_green_and_blue():
    assert kept_points(CASES / "red.pcd", fields="x,y,z,red,green") == [[5, 1, 0, 128, 0]]
    assert "'red', 'green', 'blue'" in refused_by_both(CASES / "red.pcd", NAMES)
    rows = np.array([(5, 1, 0, 0xFF010203)], [*XYZI[:3], ("rgba", "<u4")])
    out = Voxelizer("kitti", fields="x,y,z,red,green,blue")(rows)
    assert out.voxels[0, 0].tolist() == [5, 1, 0, 1, 2, 3]


@pytest.mark.parametrize("encoding", ["ascii", "binary_little_endian", "binary_big_endian"])
def test_padding_as_a_ply_list(encoding):
    assert kept_points(CASES / "padding_list.ply") == [[5, 1, 0, 0.5]]
    rows = records(TWO, [*XYZI[:3], ("n", "<u4"), ("a", "u1"), ("b", "u1"), XYZI[3]])
    lines = (b"uint n\nproperty uchar a\nproperty uchar b", b"list uint uchar _")
    rows["n"] = 2
    assert kept_points(write("a.ply", ply(rows, encoding).replace(*lines))) == TWO.tolist()
    rows["n"][1] = 1
    assert "lengths" in refused_by_both(write("a.ply", ply(rows, encoding).replace(*lines)))


def test_columns_rename_a_files_fields():
    assert "no field 'intensity'" in refused_by_both(CASES / "field_I.ply")
    assert kept_points(CASES / "field_I.ply", NAMES) == [[5, 1, 0, 0.5]]
    assert "not the 5 given" in refused_by_both(CASES / "field_I.ply", NAMES + ",ring")
    rows = records(TWO)
    rows.dtype.names = ("a", "b", "c", "I")
    assert Voxelizer("kitti")(Cloud(rows, NAMES)).voxels[:, 0].tolist() == TWO.tolist()
    write("a.pcd", pcd(records(TWO)))
    assert kept_points("a.pcd", NAMES + ",ring") == TWO.tolist()
    with pytest.warns(UserWarning, match="renamed in order"):
        assert kept_points("a.pcd", "x,intensity,z,y") == TWO[:, [0, 3, 2, 1]].tolist()


def test_structured_arrays():
    assert len(kept_points(CASES / "structured.npy")) == 2
    fields = [("shape", "U3"), ("z", ">f8"), ("n", "f4", (2, 2)), ("t", "M8[ns]"), ("seen", "?")]
    for align in (False, True):
        rows = records(TWO, np.dtype([*fields, *XYZI[:2], ("intensity", "f2")], align=align))
        for shaped in (rows, rows.reshape(1, 2)):
            assert kept_points(write("a.npy", saved(np.save, shaped))) == TWO.tolist()
    objects = saved(np.save, np.zeros(2, [*XYZI, ("label", "O")]))
    assert "objects" in refused_by_both(write("a.npy", objects))


def test_a_transposed_array_is_called_so():
    assert "transposed" in refused_by_both(CASES / "three_by_n.npy")
    with pytest.raises(InvalidArgument, match="transposed"):
        Voxelizer("kitti")(np.ascontiguousarray(scan(10).T))


@pytest.mark.parametrize("name", ["a.feather", "a.parquet", "a.las", "a.LAZ"])
def test_the_command_names_the_python_call_for_other_formats(name):
    assert "pillarize.read_scan()" in refusal(write(name, "data"), "--preset=kitti")
