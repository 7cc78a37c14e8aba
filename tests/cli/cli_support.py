"""Running the programs, and checking what they wrote."""

import contextlib
import csv
import hashlib
import json
import os
import subprocess
from pathlib import Path

import numpy as np

import oracle

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = Path(os.environ.get("PILLARIZE_BIN", ROOT / "build" / "bin"))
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
