"""Running the programs, and checking what they wrote."""

import contextlib
import csv
import hashlib
import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

import oracle
from pillarize import InvalidArgument, Spec, Voxelizer, read_scan

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = Path(os.environ.get("PILLARIZE_BIN", ROOT / "build" / "bin"))
CASES = Path(__file__).parent / "cases"
KITTI = oracle.PRESETS["kitti"]
TENSORS = ("voxels", "coords", "num_points")


def command(*arguments):
    return [str(PROGRAMS / "pillarize"), *map(str, arguments)]


def pillarize(*arguments, status=0, **options):
    done = subprocess.run(command(*arguments), capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def json_lines(*arguments, status=0):
    lines = pillarize(*arguments, "--json", status=status).stdout.splitlines()
    return [json.loads(line) for line in lines]


def voxelize(*arguments, **options):
    """The arrays of one batch, made in the working directory."""
    pillarize("voxelize", *arguments, "-o", "out.npz", **options)
    with np.load("out.npz") as arrays:
        return dict(arrays)


def refusal(*arguments, status=1):
    """The message of a batch that must fail, and leave nothing behind."""
    before = set(Path().iterdir())
    message = pillarize("voxelize", *arguments, "-o", "refused.npz", status=status).stderr
    assert set(Path().iterdir()) == before
    return message


def _flags(keys):
    def text(value):
        if isinstance(value, dict):
            return ",".join(f"{name}={number}" for name, number in value.items())
        return value if isinstance(value, str) else ",".join(map(str, value))

    given = {key.replace("_", "-"): value for key, value in keys.items() if value is not None}
    return ["--preset=kitti", *(f"--{key}={text(value)}" for key, value in given.items())]


def _in_python(path, columns, origin=None, **keys):
    spec = Spec("kitti", **keys)
    options = {} if origin is None else {"origin": origin}
    return Voxelizer(spec, device="cpu")(read_scan(path, spec, columns=columns, **options))


def kept_points(path, columns=None, **keys):
    """The points that both the command and Python keep of a file, pillar after pillar."""
    out = voxelize(path, *_flags({"columns": columns, **keys}))
    assert_same_bytes(_in_python(path, columns, **keys).voxels, out["voxels"])
    return out["voxels"][np.arange(32) < out["num_points"][:, None]].tolist()


def refused_by_both(path, columns=None, **keys):
    """The message with which both the command and Python refuse a file."""
    message = refusal(path, *_flags({"columns": columns, **keys}))
    with pytest.raises(InvalidArgument) as raised:
        _in_python(path, columns, **keys)
    assert str(raised.value) in message
    return message


def checksums(folder):
    """Of each file but the folder's record."""
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {
        str(path.relative_to(folder)): hashlib.sha256(path.read_bytes()).digest()
        for path in files
        if path.name != ".pillarize"
    }


def write(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else bytes(content))
    return path


def assert_same_bytes(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes()


def assert_equals_oracle(out, points, spec=KITTI):
    expected = oracle.voxelize(points, spec)
    for name in TENSORS:
        assert_same_bytes(out[name], getattr(expected, name))


def golden_rows(table):
    with open(ROOT / "tests" / "golden" / table) as rows:
        return list(csv.DictReader(rows, delimiter="\t"))


def assert_golden(out, row):
    for name in TENSORS:
        assert hashlib.sha256(out[name].tobytes()).hexdigest()[:16] == row[name], name
    assert out["stats"][0, :2].tolist() == [int(row["points"]), int(row["kept"])]
    assert out["num_pillars"].tolist() == [int(row["pillars"])]


@contextlib.contextmanager
def server(*flags, listen="127.0.0.1:0"):
    """A pillarize-server of this test's own, as its address."""
    arguments = [PROGRAMS / "pillarize-server", "--listen", listen, *flags]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as process:
        try:
            line = process.stdout.readline()
            assert line.startswith("listening on "), line
            yield line.split()[2]
        finally:
            process.terminate()
