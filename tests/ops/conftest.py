import csv
import importlib
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from ops_support import PROTO, ROOT

import pillarize
from server_process import server


@pytest.fixture(scope="session")
def programs():
    """The build's bin folder."""
    return Path(pillarize.__file__).parents[2] / "bin"


@pytest.fixture(scope="session")
def served(programs, tmp_path_factory):
    """The TCP and Unix addresses of a server, which has the model `half` and a limit on points."""
    folder = tmp_path_factory.mktemp("served")
    (folder / "half.yaml").write_text(
        "preset: kitti\nlayout: openpcdet\ndtype: float16\n"
        "max_pillars: 100\nfixed_shape: true\npoint_map: true\n"
    )
    with server(
        programs / "pillarize-server",
        *("--listen", "127.0.0.1:0", "--listen", f"unix:{folder}/socket"),
        *("--model", f"half={folder}/half.yaml", "--max-points", "300000"),
    ) as addresses:
        yield addresses


@pytest.fixture(scope="session")
def generated(tmp_path_factory):
    """The modules that protoc makes of voxelizer.proto: its messages, and its stubs."""
    folder = tmp_path_factory.mktemp("stub")
    protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{PROTO.parent}", PROTO]
    subprocess.run([*protoc, f"--python_out={folder}", f"--grpc_python_out={folder}"], check=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        return [importlib.import_module(f"voxelizer_{name}") for name in ("pb2", "pb2_grpc")]


def _real_frames():
    with open(ROOT / "tests/golden/real_frames.tsv") as file:
        return list(csv.DictReader(file, delimiter="\t"))


@pytest.fixture(params=_real_frames(), ids=lambda row: f"{Path(row['file']).name}-{row['preset']}")
def golden(request):
    """A row of the golden table, and its scan."""
    if not os.environ.get("PILLARIZE_TEST_DATA"):
        pytest.skip("PILLARIZE_TEST_DATA is not set")
    row = request.param
    points = np.fromfile(Path(os.environ["PILLARIZE_TEST_DATA"], row["file"]), np.float32)
    return row, points.reshape(-1, int(row["columns"]))
