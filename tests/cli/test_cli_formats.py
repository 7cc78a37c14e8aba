import os
import random
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest
from cli_support import (
    KITTI,
    assert_equals_oracle,
    assert_golden,
    checksums,
    golden_rows,
    json_lines,
    refusal,
    voxelize,
    write,
)
from sample_files import XYZI, pcd, ply, records, samples, saved, scan

import oracle
from pillarize import Spec, Voxelizer, read_scan, save_result

POINTS = scan(300)
POINTS[:, 3] = np.arange(300) % 128
POINTS[5, 0], POINTS[6, 1] = np.nan, -np.inf
ROWS = records(POINTS)
XYZ = XYZI[:3]
PCD_ENCODINGS = ["ascii", "binary", "binary_compressed"]
PLY_ENCODINGS = ["ascii", "binary_little_endian", "binary_big_endian"]
WRITERS = [(pcd, e) for e in PCD_ENCODINGS] + [(ply, e) for e in PLY_ENCODINGS]


def assert_reads_as_points(name, content, **options):
    assert_equals_oracle(voxelize(write(name, content), "--preset=kitti", **options), POINTS)


@pytest.mark.parametrize("row", golden_rows("sensor_files.tsv"), ids=lambda row: row["file"])
def test_real_sensor_files(data, row):
    assert_golden(
        voxelize(data / row["file"], "--preset", row["preset"], "--fields", row["fields"]), row
    )
    spec = Spec(row["preset"], fields=row["fields"])
    save_result("python.npz", Voxelizer(spec, device="cpu")(read_scan(data / row["file"], spec)))
    assert_golden(np.load("python.npz"), row)


@pytest.mark.parametrize(("writer", "encoding"), WRITERS)
@pytest.mark.parametrize(
    "fields",
    [
        XYZI,
        [
            ("intensity", "u1"),
            ("z", "<f8"),
            ("red", "u1"),
            ("green", "u1"),
            ("blue", "u1"),
            ("y", "<f8"),
            ("x", "<f8"),
        ],
        [*XYZ, ("ring", "i1"), ("intensity", "<u2"), ("t", "<u4")],
        [*XYZ, ("intensity", "i1"), ("alpha", "u1")],
    ],
    ids=["floats", "doubles", "uint16", "int8"],
)
def test_fields_of_any_type_and_order(writer, encoding, fields):
    assert_reads_as_points(f"scan.{writer.__name__}", writer(records(POINTS, fields), encoding))


@pytest.mark.parametrize("encoding", PCD_ENCODINGS)
@pytest.mark.parametrize("packed_padding", [False, True])
def test_padding_and_array_fields(encoding, packed_padding):
    fields = [
        *XYZ,
        ("_a", "u1", 4),
        ("none", "u1", 0),
        ("normal", "<f4", 3),
        ("intensity", "<i8"),
        ("_b", "u1"),
        ("stamp", "<u8"),
    ]
    assert_reads_as_points("scan.pcd", pcd(records(POINTS, fields), encoding, packed_padding))


@pytest.mark.parametrize("encoding", PCD_ENCODINGS)
@pytest.mark.parametrize(
    "changes",
    [
        {"WIDTH": 0, "HEIGHT": 0},
        {"HEIGHT": 0},
        {"WIDTH": 30, "HEIGHT": 10, "POINTS": None},
        {"VERSION": ".5", "COUNT": None, "VIEWPOINT": None, "WIDTH": None, "HEIGHT": None},
        {"FIELDS": "X\tY  Z Intensity "},
        {"FIELDS": "x y z scalar_Intensity"},
    ],
    ids=str,
)
def test_headers_as_writers_leave_them(encoding, changes):
    assert_reads_as_points("scan.pcd", pcd(ROWS, encoding, **changes))


@pytest.mark.parametrize(("writer", "encoding"), WRITERS)
def test_how_a_file_was_saved_changes_nothing(writer, encoding):
    clean = writer(ROWS, encoding)
    name = f"scan.{writer.__name__}"
    last_line = b"end_header\n" if writer is ply else encoding.encode() + b"\n"
    text_end = len(clean) if encoding == "ascii" else clean.index(last_line) + len(last_line)
    assert_reads_as_points(name, clean[:text_end].replace(b"\n", b"\r\n") + clean[text_end:])
    assert_reads_as_points(name, b"\xef\xbb\xbf" + clean)
    assert_reads_as_points(name, clean + b"\0\xff trailing\n" * 50)
    assert_reads_as_points(name.upper(), clean)
    if encoding == "ascii":
        assert_reads_as_points(name, clean[:-1])
        assert_reads_as_points(name, clean[:-1] + b"\0" * 9)
        assert_reads_as_points(name, clean[:-1] + b" \0\x1a")
        assert_reads_as_points(name, clean.replace(b"\n", b"\r\n \r\n  "))
        assert_reads_as_points(name, clean.replace(b"\n", b" \n\n").replace(b" ", b"\t "))


def test_a_long_text_is_read_whole_and_in_order():
    points = scan(9001)
    text = pcd(records(points), "ascii").replace(b"7\n", b"7\n\n")
    out = voxelize(write("long.pcd", text), "--preset=kitti", "--point-map")
    assert_equals_oracle(out, points)
    assert (out["point_to_pillar"] == oracle.voxelize(points, KITTI).point_to_pillar).all()


def test_a_locale_with_decimal_commas_changes_nothing():
    if not Path("/usr/share/i18n/locales/de_DE").exists():
        pytest.skip("the locales package is not installed")
    subprocess.run(["localedef", "-i", "de_DE", "-f", "ISO-8859-1", "./de_DE"], check=True)
    german = os.environ | {"LOCPATH": os.getcwd(), "LC_ALL": "de_DE"}
    assert subprocess.check_output(["locale", "decimal_point"], env=german) == b",\n"
    for writer in (pcd, ply):
        assert_reads_as_points(f"scan.{writer.__name__}", writer(ROWS, "ascii"), env=german)


def test_whole_numbers_written_as_floats():
    assert_reads_as_points("scan.pcd", pcd(ROWS, "ascii", SIZE="4 4 4 1", TYPE="F F F U"))
    header = pcd(ROWS, DATA="ascii", SIZE="4 4 4 1", TYPE="F F F U")[: -ROWS.nbytes]
    assert_reads_as_points("scan.pcd", header + saved(np.savetxt, POINTS))


@pytest.mark.parametrize("encoding", PLY_ENCODINGS)
def test_other_ply_elements_are_passed_over(encoding):
    camera = (
        "element camera 2\nproperty uchar lens\n",
        b"1\n2\n" if encoding == "ascii" else b"12",
    )
    faces = ("element face 1\nproperty list uchar int vertex_indices\n", b"3 0 1 2\n")
    assert_reads_as_points("mesh.ply", ply(ROWS, encoding, camera, faces))


@pytest.mark.parametrize("dtype", ["<f2", "<f4", "<f8", ">f4"])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("shape", [(300, 4), (10, 30, 4)])
def test_arrays(dtype, order, shape):
    content = saved(np.save, np.array(POINTS.reshape(shape), dtype, order=order))
    out = voxelize(write("SCAN.NPY", content + b"trailing"), "--preset=kitti")
    assert_equals_oracle(out, POINTS.astype(dtype).astype(np.float32))


@pytest.mark.parametrize(("writer", "encoding"), WRITERS)
def test_no_points_is_a_result(writer, encoding):
    out = voxelize(write(f"none.{writer.__name__}", writer(ROWS[:0], encoding)), "--preset=kitti")
    assert out["voxels"].shape == (0, 32, 4)


def compressed_with(packed, unpacked, body, **changes):
    header = pcd(ROWS, "binary", DATA="binary_compressed", **changes)[: -ROWS.nbytes]
    return header + struct.pack("<II", packed, unpacked) + body


HUGE = {"WIDTH": 100_000_000, "POINTS": 100_000_000}
DAMAGED = {
    **{f"empty.{suffix}": (b"", "empty") for suffix in ("pcd", "ply", "npy", "bin")},
    **{f"half_{e}.{w.__name__}": (w(ROWS, e)[:3000], "cut short") for w, e in WRITERS},
    **{f"header.{w.__name__}": (w(ROWS)[:58], "cut short") for w in (pcd, ply)},
    **{f"huge_{e}.pcd": (pcd(ROWS, e, **HUGE), "100000000 points") for e in PCD_ENCODINGS},
    **{f"huge_{e}.ply": (ply(ROWS, e, count=4 * 10**9), "cut short") for e in PLY_ENCODINGS},
    "bomb.pcd": (compressed_with(3, 1_600_000_000, b"abc", **HUGE), "cannot be"),
    "scrambled.pcd": (compressed_with(99, ROWS.nbytes, b"\xff" * 99), "damaged"),
    "negative.pcd": (pcd(ROWS, POINTS=-1), "header has '-1'"),
    "two_counts.pcd": (pcd(ROWS, WIDTH=400), "POINTS 300, but WIDTH times HEIGHT is 400"),
    "sizes.pcd": (pcd(ROWS, SIZE="4 4 4"), "3 values of SIZE"),
    "type.pcd": (pcd(ROWS, SIZE="4 4 4 3"), "'intensity' has TYPE"),
    "comma.pcd": (pcd(ROWS, "ascii").replace(b" 1.0\n", b" 1,0\n", 1), "line 13 has '1,0'"),
    "word.ply": (ply(ROWS, "ascii").replace(b" 2.0\n", b" two\n", 1), "line 12 has 'two'"),
    "gap.pcd": (pcd(ROWS, "ascii").replace(b" 1.0\n", b"\n", 1), "line 13 has 3 values"),
    "fraction.pcd": (pcd(ROWS, "ascii", TYPE="I F F F"), "does not fit its type, int32"),
    "no_intensity.pcd": (pcd(ROWS, FIELDS="x y z reflectivity"), "reflectivity"),
    "utf16.pcd": (pcd(ROWS, "ascii").decode().encode("utf-16"), "UTF-16"),
    "old_mac.ply": (ply(ROWS, "ascii").replace(b"\n", b"\r"), "CR alone"),
    "picture.ply": (b"\x89PNG\r\n", "not a PLY"),
    "half.npy": (saved(np.save, POINTS)[:3000], "cut short"),
    "huge.npy": (
        saved(np.save, POINTS).replace(b"(300, 4), }" + b" " * 16, b"(3" + b"0" * 18 + b", 4), }"),
        "cut short",
    ),
    "pickle.npy": (saved(np.save, np.array([{}])), "not integers or floats"),
    "half_structured.npy": (saved(np.save, ROWS)[:3000], "cut short"),
    "flat.npy": (saved(np.save, POINTS.ravel()), "[N, C]"),
    "wide.npy": (saved(np.save, np.zeros((9, 5))), "5 unnamed columns"),
    "turned.npy": (saved(np.save, POINTS.T), "transposed"),
    "cut.bin": (scan(2000).tobytes()[:-4], "cut short"),
    "doubles.bin": (scan(2000).astype("f8").tobytes(), "float32"),
    "array.bin": (saved(np.save, POINTS), "header"),
    "scan.e57": (b"ASTM", ".bin, .npy, .pcd, .ply"),
}


@pytest.mark.parametrize("name", DAMAGED)
def test_damage_is_named(name):
    content, cause = DAMAGED[name]
    message = refusal(write(name, content), "--preset=kitti", "--device=cpu")
    assert message.startswith(f"error: {name}: ")
    assert cause in message
    assert message.count("\n") == 1


def test_a_pipe_does_not_hang():
    os.mkfifo("pipe.bin")
    assert "not a regular file" in refusal("pipe.bin", "--preset=kitti")


def test_mutated_files_give_results_or_errors():
    rng = random.Random(1)
    kinds = samples()
    for name, content in (kinds["pcd"] | kinds["ply"] | kinds["npy"]).items():
        for i in range(80):
            mutant = bytearray(content)
            for _ in range(rng.randint(1, 3)):
                at = rng.randrange(len(mutant))
                mutant[at : at + rng.choice([0, 1, 1, 9])] = rng.choice(
                    [b"", b"0", b"99999", b"\n", b" ", rng.randbytes(1)]
                )
            write(f"in/{i}-{name}", mutant)
    lines = json_lines("voxelize", "in", "--preset=kitti", "-o", "out/", status=1)
    assert len(lines) == 800
    assert 100 < sum(line["status"] == "written" for line in lines) == len(checksums("out"))
    assert all(line["error"].startswith(line["input"]) for line in lines if "error" in line)


def test_a_nuscenes_scan_has_a_ring_and_no_time_lag(data):
    path = data / "nuscenes/nuscenes_n015_keyframe.pcd.bin"
    assert not voxelize(path, "--preset=nuscenes")["voxels"][..., 4].any()
    assert voxelize(path, "--preset=nuscenes", "--fields=x,y,z,ring")["voxels"][..., 3].max() == 31
    named = voxelize(path, "--preset=nuscenes", "--columns=x,y,z,intensity,time_lag")
    assert named["voxels"][..., 4].max() == 31


def test_a_nuscenes_suffix_does_not_overrule_stated_columns():
    def stating(columns):
        return write("spec.yaml", Spec("kitti", default_columns=columns).to_yaml())

    points = scan(300)
    five = write("five.pcd.bin", np.c_[points, np.arange(300) % 32].astype(np.float32))
    four = write("four.pcd.bin", points)
    for file, columns in [(five, "x,y,z,intensity,other"), (five, "intensity,x,y,z")]:
        assert_equals_oracle(voxelize(file, "--config", stating(columns)), points)
    assert_equals_oracle(voxelize(four, "--config", stating("x,y,z,intensity")), points)
    for columns in ("intensity,x,y,z,other", "x,y,z,other,intensity"):
        assert f"the spec says {columns}" in refusal(five, "--config", stating(columns))
        with pytest.raises(ValueError, match="its suffix says"):
            read_scan(five, Spec("kitti", columns=columns))
    named = voxelize(five, "--config", "spec.yaml", "--columns=x,y,z,intensity,ring")
    assert_equals_oracle(named, points)
    few = write("few.pcd.bin", points[:5])
    assert "5 or 4 columns" in refusal(few, "--config", stating("intensity,x,y,z"))
    timed = Spec("nuscenes", time_field="time", default_columns="x,y,z,intensity,time")
    assert "its suffix says" in refusal(five, "--config", write("spec.yaml", timed.to_yaml()))


@pytest.mark.usefixtures("points")
def test_a_column_is_never_guessed_to_be_a_time_lag():
    assert "--columns" in refusal("scan.bin", "--preset=autoware")
    out = voxelize("scan.bin", "--preset=autoware", "--columns=x,y,z,intensity")
    assert not out["voxels"][..., 3].any()


def real_scans(data):
    """Each real scan, with the columns that its file has."""
    from plyfile import PlyData
    from pypcd4 import PointCloud

    for path in sorted(data.rglob("*")):
        if path.suffix == ".bin":
            width = {"kitti": 4, "radar": 7}.get(path.parent.name, 5)
            yield path.stem, np.fromfile(path, "f4").reshape(-1, width)
        elif path.suffix in (".pcd", ".ply") and "padded" not in path.name:
            rows = (
                PlyData.read(path)["vertex"].data
                if path.suffix == ".ply"
                else PointCloud.from_path(path).pc_data
            )
            yield path.stem, np.stack([rows[name] for name in rows.dtype.names], 1).astype("f4")


def widened(values):
    """With columns that users add, up to eight: a distance, a ring and a time."""
    count = np.arange(len(values))
    distance = np.linalg.norm(values[:, :3], axis=1)
    added = [count % 64, distance, count / len(values) / 10, np.zeros(len(values)), count % 2]
    return np.column_stack([values, *added])[:, :8].astype("f4")


def test_real_scans_pass_at_their_own_width_only(data):
    rng = np.random.default_rng(0)
    for name, values in real_scans(data):
        if len(values) < 4000:
            continue
        values = widened(values)
        middle = len(values) // 2
        parts = {
            "spread": values[: len(values) // 840 * 840],
            "run": values[middle : middle + 1680],
            "shuffled": rng.permutation(values)[:1680],
            "few": rng.permutation(values)[:1000],
        }
        for part, rows in parts.items():
            for width in range(3, 9):
                write(f"in/{width}/{name}-{part}.bin", rows[:, :width].tobytes())
    for assumed in range(3, 9):
        names = ",".join("xyzabcde"[:assumed])
        flags = ["--fields", names]
        lines = json_lines(
            "voxelize", "in", "--preset=kitti", "--max-pillars=1", *flags, "-o", "out/", status=1
        )
        assert len(lines) > 300
        for line in lines:
            width = int(Path(line["input"]).parent.name)
            if width == assumed:
                assert line["status"] == "written", line
            else:
                assert f"fit {width} columns, not {assumed}" in line.get("error", ""), line
