"""Proof against what others wrote: spconv, mmcv's stored results and a trained encoder."""

import numpy as np
import onnxruntime
import pytest
from hypothesis import given
from hypothesis import strategies as st

import generated
import peers
import pillarize
import real_scans
from expectations import assert_same_bytes, seeded
from pillarize.spconv import PointToVoxel

KITTI = pillarize.Spec("kitti")


def assert_equals_spconv(out, rows):
    ours = (out.voxels, out.coords[:, 1:], out.num_points)
    for a, b in zip(ours, peers.Spconv(out.spec)(rows), strict=True):
        assert_same_bytes(a, b)


@pytest.mark.parametrize(("file", "spec"), real_scans.SCANS, ids=real_scans.NAMES)
def test_real_scans_equal_spconv(data, file, spec):
    points = real_scans.load(data, file, spec)
    assert_equals_spconv(pillarize.Voxelizer(spec)(points), real_scans.to_rows(points, spec.fields))


@seeded(max_examples=300)
@given(st.data())
def test_generated_scans_equal_spconv(drawn):
    spec = pillarize.Spec(**drawn.draw(generated.grids()))
    # What spconv does with a NaN depends on the processor, and it needs a pillar to return.
    xyz = drawn.draw(generated.coordinates(spec, finite=True))
    xyz = np.vstack([xyz, np.array(spec.range[:3]) + np.array(spec.voxel_size) / 2])
    others = drawn.draw(generated.RANDOM).random((len(xyz), len(spec.fields) - 3))
    rows = np.float32(np.hstack([xyz, others]))
    assert_equals_spconv(pillarize.Voxelizer(spec)(rows, columns=spec.fields), rows)


@pytest.mark.parametrize("bounds", [KITTI.range, (-10, -10, -3, 40, 40, 1)], ids=["kitti", "tie"])
def test_point_to_voxel_stands_in_for_spconv(torch, scan, bounds):
    from spconv.pytorch.utils import PointToVoxel as TheirPointToVoxel

    arguments = {
        "vsize_xyz": [0.16, 0.16, 4],
        "coors_range_xyz": np.float32(bounds),
        "num_point_features": 4,
        "max_num_voxels": 3000,
        "max_num_points_per_voxel": 5,
    }
    ours, theirs = PointToVoxel(**arguments), TheirPointToVoxel(**arguments)
    points = torch.tensor(scan)
    assert ours.grid_size == theirs.grid_size
    expected = theirs(points) + theirs.generate_voxel_with_id(points)
    for a, b in zip(ours(points) + ours.generate_voxel_with_id(points), expected, strict=True):
        assert a.is_contiguous()
        assert_same_bytes(a.numpy(), b.numpy())
    for a, b in zip(ours(scan) + ours.generate_voxel_with_id(scan), expected, strict=True):
        assert_same_bytes(a, b.numpy())
    with pytest.raises(pillarize.InvalidArgument, match="empty_mean"):
        ours(points, empty_mean=True)


def test_voxelization_gives_mmcvs_stored_results(torch, data):
    from pillarize.mmcv import Voxelization

    names = ("points", "voxels", "coords_zyx", "num_points")
    points, *expected = (np.load(data / f"mmcv/mmcv_golden_{name}.npy") for name in names)
    layer = Voxelization([0.5, 0.5, 0.5], [0, -40, -3, 70.4, 40, 1], max_num_points=1000)
    for ours, theirs in zip(layer(torch.from_numpy(points)), expected, strict=True):
        assert_same_bytes(ours.numpy(), theirs)


def test_voxelization_follows_the_mode_and_is_dynamic_without_a_cap(torch, scan):
    from pillarize.mmcv import Voxelization

    layer = Voxelization(KITTI.voxel_size, KITTI.range, 32, max_voxels=(100, 200))
    assert len(layer(torch.tensor(scan))[0]) == 100
    assert len(layer.eval()(torch.tensor(scan))[0]) == 200

    dynamic = Voxelization(KITTI.voxel_size, KITTI.range, -1, -1)
    cells = dynamic(torch.tensor([[10.0, -5, 0], [-1, 0, 0], [0, 0, 0]]))
    assert cells.dtype == torch.int32
    assert cells.tolist() == [[0, 216, 62], [-1, -1, -1], [0, 248, 0]]


@pytest.mark.parametrize("frame", [100, 101])
def test_a_trained_encoder_cannot_tell_us_from_spconv(data, frame):
    points = np.fromfile(data / f"waymo/waymo_seq0_frame{frame}_5f.bin", "f4").reshape(-1, 5)
    points[:, 3] = np.tanh(points[:, 3])  # As CenterPoint's loader does.
    spec = pillarize.Spec("waymo", layout="pointpillars", max_pillars=32_000, fixed_shape=True)
    encoder = onnxruntime.InferenceSession(data / "models/pfe_centerpoint_waymo.onnx")

    def encode(voxels):
        return encoder.run(None, {"input.1": np.ascontiguousarray(voxels)})[0]

    theirs = peers.decorate(spec, *peers.Spconv(spec)(points))[:, :, :10]
    expected = encode(np.pad(theirs, [(0, 32_000 - len(theirs)), (0, 0), (0, 0)]))
    ours = pillarize.Voxelizer(spec)(points).voxels
    np.testing.assert_allclose(encode(ours), expected, rtol=0, atol=1e-4)
    # The encoder does notice when two channels change places.
    assert np.abs(encode(ours[:, :, [0, 1, 2, 3, 4, 5, 6, 7, 9, 8]]) - expected).max() > 0.1
