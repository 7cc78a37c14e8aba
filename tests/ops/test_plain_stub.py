"""A stub that protoc has generated, used with nothing but the .proto file's own comments."""

import importlib
import re
import subprocess
import sys

import grpc
import numpy as np
import pytest
from ops_support import GOLDEN_TENSORS, ROOT, digest

import oracle

PROTO = ROOT / "proto/pillarize/v1/voxelizer.proto"


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stub")
    protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{PROTO.parent}", PROTO]
    subprocess.run([*protoc, f"--python_out={folder}", f"--grpc_python_out={folder}"], check=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        return [importlib.import_module(f"voxelizer_{name}") for name in ("pb2", "pb2_grpc")]


@pytest.fixture
def pb(generated):
    return generated[0]


@pytest.fixture
def stub(generated, served):
    with grpc.insecure_channel(served[0], [("grpc.max_receive_message_length", -1)]) as channel:
        yield generated[1].VoxelizerStub(channel)


def test_the_example_in_the_proto_file_gives_the_oracles_tensor(pb, stub):
    scan = np.random.default_rng(1).uniform(-4, 4, (20_000, 4)).astype(np.float32)
    names = {"np": np, "scan": scan, "stub": stub, **vars(pb)}
    exec("\n".join(re.findall(r"^//   (\w+ = .*)", PROTO.read_text(), re.MULTILINE)), names)
    expected = oracle.voxelize(scan, oracle.PRESETS["kitti"]).voxels
    assert names["voxels"].shape == expected.shape
    assert names["voxels"].tobytes() == expected.tobytes()


def test_real_scans_give_the_golden_tensors(pb, stub, golden):
    row, points = golden
    request = pb.VoxelizeRequest(spec=pb.Spec(preset=row["preset"]), points=[points.tobytes()])
    if row["preset"].startswith("nuscenes"):
        request.frames.add().clouds.add(columns=["x", "y", "z", "intensity", "time_lag"])

    for reply in (stub.Voxelize(request), *stub.VoxelizeStream(iter([request]))):
        assert [digest(getattr(reply, name)) for name in GOLDEN_TENSORS] == [
            row[name] for name in GOLDEN_TENSORS
        ]
        assert reply.voxels_shape[0] == int(row["pillars"])
        assert np.frombuffer(reply.num_pillars, np.int32).tolist() == [int(row["pillars"])]
        assert reply.stats[0].kept == int(row["kept"])
