"""The stand-ins as OpenPCDet and mmdet3d call them. test_against_peers.py has their bytes."""

import gc

import numpy as np
import pytest

import pillarize
from expectations import assert_same_bytes
from pillarize.spconv import Point2VoxelCPU3d, PointToVoxel, gather_features_by_pc_voxel_id

KITTI = pillarize.Spec("kitti")
GRID = (KITTI.voxel_size, KITTI.range)


def test_point2voxel_takes_and_gives_spconvs_tensors(scan):
    from cumm import tensorview
    from spconv.utils import Point2VoxelCPU3d as TheirPoint2Voxel

    arguments = {
        "vsize_xyz": [0.16, 0.16, 4],
        "coors_range_xyz": np.float32(KITTI.range),
        "num_point_features": 4,
        "max_num_points_per_voxel": 5,
        "max_num_voxels": 3000,
    }
    ours, theirs = Point2VoxelCPU3d(**arguments), TheirPoint2Voxel(**arguments)
    assert ours.grid_size == theirs.grid_size
    for points in (scan.copy(), scan + np.float32(500)):
        tensors = ours.point_to_voxel(tensorview.from_numpy(points))
        gc.collect()
        ours.point_to_voxel(scan[::-1])
        for a, b in zip(tensors, theirs.point_to_voxel(tensorview.from_numpy(points)), strict=True):
            assert type(a) is type(b)
            assert_same_bytes(a.numpy(), b.numpy())


def test_features_go_back_to_the_points_as_in_spconv(torch, scan):
    from spconv.pytorch.utils import gather_features_by_pc_voxel_id as theirs

    voxels, _, _, ids = PointToVoxel(*GRID, 4, 3000, 5).generate_voxel_with_id(torch.tensor(scan))
    assert (ids == -1).any()
    for invalid in (0, -7):
        expected = theirs(voxels, ids, invalid)
        assert torch.equal(gather_features_by_pc_voxel_id(voxels, ids, invalid), expected)


def test_a_grid_shape_gives_mmdet3ds_voxel_size(torch):
    from pillarize.mmcv import VoxelizationByGridShape

    bounds = [0, -4, -1, 8, 4, 1]
    by_shape = VoxelizationByGridShape(bounds, -1, grid_shape=[17, 5, 2])
    by_size = VoxelizationByGridShape(bounds, -1, voxel_size=[0.5, 2, 2])
    assert (by_shape.voxel_size, by_size.grid_shape) == ([0.5, 2, 2], [16, 4, 1])
    for layer in (by_shape, by_size):
        assert layer(torch.tensor([[7.9, 0, 0], [8, 0, 0]])).tolist() == [[0, 2, 15], [-1] * 3]
    with pytest.raises(pillarize.InvalidArgument, match="either"):
        VoxelizationByGridShape(bounds, -1)


def test_dynamic_scatter_sorts_its_voxels_and_drops_outsiders(torch, device):
    from pillarize.mmcv import DynamicScatter, dynamic_scatter_3d

    coors = [[0, 0, 5, 1], [0, -1, -1, -1], [0, 0, 2, 7], [0, 0, 5, 1], [2, 0, 0, 0], [0, 0, 5, 1]]
    coors = torch.tensor(coors, dtype=torch.int32, device=device)
    feats = torch.tensor([[-4.0], [9], [2], [-1], [3], [-1]], device=device, requires_grad=True)
    for average, values, gradient in [
        (True, [2, -2, 3], [1, 0, 3, 1, 3, 1]),
        (False, [2, -1, 3], [0, 0, 3, 3, 3, 0]),
    ]:
        layer = DynamicScatter(*GRID, average)
        reduced, voxels = layer(feats, coors)
        assert torch.equal(voxels, coors[[2, 0, 4]])
        assert reduced[:, 0].tolist() == values
        assert torch.autograd.grad(3 * reduced.sum(), feats)[0][:, 0].tolist() == gradient
        assert [tensor.shape for tensor in layer(feats[:0], coors[:0])] == [(0, 1), (0, 4)]
    assert dynamic_scatter_3d(feats, coors[:, 1:], "sum", True)[2].tolist() == [2, -1, 1, 2, 0, 2]


def test_the_stand_ins_compile(torch, scan):
    from pillarize.mmcv import DynamicScatter, Voxelization

    spconv, hard = PointToVoxel(*GRID, 4, 3000, 5), Voxelization(*GRID, 5, 3000)
    dynamic, scatter = Voxelization(*GRID, -1), DynamicScatter(*GRID, True)

    def model(points):
        return *spconv(points), *hard(points), *scatter(points, dynamic(points))

    compiled = torch.compile(model, fullgraph=True, dynamic=True, backend="eager")
    for points in (torch.tensor(scan[:9000]), torch.tensor(scan[5000:])):
        torch.testing.assert_close(compiled(points), model(points), rtol=0, atol=0)
