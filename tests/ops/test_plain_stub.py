"""A stub that protoc has generated, used with nothing but the .proto file's own comments."""

import re

import grpc
import numpy as np
import pytest
from ops_support import GOLDEN_TENSORS, PROTO, digest

import oracle
import pillarize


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


SCAN = pillarize.sample_scan(20_000)
XYZI = ["x", "y", "z", "intensity"]


@pytest.mark.parametrize(
    "points", [SCAN.astype(np.float64), np.pad(SCAN, [(0, 0), (0, 1)], "edge"), SCAN[:, :3]]
)
def test_undescribed_bytes_are_checked_and_described_ones_are_trusted(pb, stub, points):
    request = pb.VoxelizeRequest(spec=pb.Spec(preset="kitti"), points=[points.tobytes()])
    for _ in range(2):
        with pytest.raises(grpc.RpcError) as refusal:
            stub.Voxelize(request)
        assert refusal.value.code() == grpc.StatusCode.INVALID_ARGUMENT
        assert "`columns`" in refusal.value.details()
        if not request.frames:
            request.frames.add().clouds.add(time_lag=0)
    request.frames[0].clouds[0].columns.extend(XYZI)
    assert stub.Voxelize(request).stats[0].points == points.nbytes // 16


def test_a_layout_with_data_and_no_width_is_one_row(pb, stub):
    request = pb.VoxelizeRequest(spec=pb.Spec(preset="kitti"), points=[SCAN.tobytes()])
    expected = stub.Voxelize(request).voxels
    layout = request.frames.add().clouds.add().layout
    layout.point_step = 16
    for index, name in enumerate(XYZI):
        layout.fields.add(name=name, offset=4 * index, type=pb.SCALAR_TYPE_FLOAT32)
    assert stub.Voxelize(request).voxels == expected
    request.points[0] += b"ragged"
    with pytest.raises(grpc.RpcError) as refusal:
        stub.Voxelize(request)
    assert refusal.value.code() == grpc.StatusCode.INVALID_ARGUMENT
