"""Tensors on a GPU: each framework gets its own back, in the order of its streams."""

import gc
import os
from types import SimpleNamespace

import numpy as np
import pytest

import pillarize
from expectations import assert_same, assert_same_bytes

pytestmark = pytest.mark.usefixtures("gpu")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

SPEC = pillarize.Spec("kitti", layout="openpcdet", point_map=True)
on_cpu = pillarize.Voxelizer(SPEC, device="cpu")


def pytorch():
    torch = pytest.importorskip("torch")
    return SimpleNamespace(
        upload=lambda array: torch.tensor(array, device="cuda"),
        download=lambda tensor: tensor.cpu().numpy(),
        on_gpu=lambda tensor: tensor.is_cuda,
        new_stream=lambda: torch.cuda.stream(torch.cuda.Stream()),
        late=lambda tensor: (torch.cuda._sleep(50_000_000), tensor.clone())[1],
    )


def cupy():
    cp = pytest.importorskip("cupy")
    sleep = cp.RawKernel(
        'extern "C" __global__ void f() { for (auto t = clock64(); clock64() - t < 50000000;); }',
        "f",
    )
    return SimpleNamespace(
        upload=cp.asarray,
        download=lambda array: array.get(),
        on_gpu=lambda array: isinstance(array, cp.ndarray),
        new_stream=lambda: cp.cuda.Stream(non_blocking=True),
        late=lambda array: (sleep((1,), (1,), ()), array.copy())[1],
    )


def jax():
    jx = pytest.importorskip("jax")
    weights = jx.numpy.full((8192, 8192), 1e-4)

    @jx.jit
    def late(array, weights):
        for _ in range(8):
            weights = weights @ weights
        return jx.numpy.where(weights.sum() >= 0, array, 0)

    return SimpleNamespace(
        upload=jx.numpy.asarray,
        download=np.asarray,
        on_gpu=lambda array: array.device.platform == "gpu",
        new_stream=lambda: jx.default_device(jx.devices()[0]),
        late=lambda array: late(array, weights),
    )


@pytest.fixture(scope="module", params=[pytorch, cupy, jax])
def framework(request, gpu):
    """`late` copies an array on the current stream, tens of milliseconds from now."""
    return request.param()


@pytest.fixture(params=["local", "tcp", "unix"])
def voxelize(request):
    if request.param == "local":
        return pillarize.Voxelizer(SPEC)
    return pillarize.Client(request.getfixturevalue("addresses")[request.param], SPEC)


def test_results_are_the_frameworks_and_on_its_gpu(framework, voxelize, scan):
    points, wide = framework.upload(scan), framework.upload(np.pad(scan, [(0, 0), (1, 1)]))
    for tensor in (points, wide[:, 1:5]):
        out = voxelize([tensor, points[:0], points[:99]])
        assert all(map(framework.on_gpu, (out.voxels, out.coords, out.num_pillars)))
        assert_same(out, on_cpu([scan, scan[:0], scan[:99]]), framework.download)
    for array in (scan[:0], scan.astype(np.float16)):
        assert_same(voxelize(framework.upload(array)), on_cpu(array), framework.download)


def test_the_servers_own_gpu_takes_no_copy(framework, addresses, scan):
    reply = pillarize.Client(addresses["unix"], SPEC)(framework.upload(scan))
    assert reply.transport == "device_memory"


def test_points_still_being_written_are_waited_for(framework, voxelize, scan):
    for index in range(3):
        with framework.new_stream():
            out = voxelize(framework.late(framework.upload(scan[index:])))
            assert_same(out, on_cpu(scan[index:]), framework.download)


@pytest.mark.parametrize("other_stream", [False, True])
def test_a_dropped_result_is_not_overwritten_while_it_is_read(
    framework, voxelize, scan, other_stream
):
    first, second = framework.upload(scan), framework.upload(scan[::-1].copy())
    expected = on_cpu(scan).voxels
    for _ in range(3):
        with framework.new_stream():
            copied = framework.late(voxelize(first).voxels)
            if other_stream:
                with framework.new_stream():
                    voxelize(second)
            else:
                voxelize(second)
            assert_same_bytes(framework.download(copied), expected)


def test_a_result_may_outlive_its_stream(framework, voxelize, scan):
    with framework.new_stream():
        out = voxelize(framework.upload(scan))
    gc.collect()
    assert_same(out, on_cpu(scan), framework.download)
    del out
    assert_same(voxelize(framework.upload(scan[1:])), on_cpu(scan[1:]), framework.download)


def test_a_held_tensor_never_changes(framework, scan):
    voxelize = pillarize.Voxelizer(SPEC)
    held = voxelize(framework.upload(scan)).voxels
    for index in range(1, 9):
        voxelize(framework.upload(scan[index:]))
    del voxelize
    gc.collect()
    pillarize.Voxelizer(SPEC)(framework.upload(scan[9:]))
    assert_same_bytes(framework.download(held), on_cpu(scan).voxels)


def test_scatter_on_a_stream(framework, scan):
    out = on_cpu(scan)
    features = out.voxels[:, 0].copy()
    with framework.new_stream():
        coords = framework.upload(out.coords)
        late = framework.late(framework.upload(features))
        canvas = framework.download(pillarize.scatter(late, coords, out.grid_size, 1))
    assert_same_bytes(canvas, pillarize.scatter(features, out.coords, out.grid_size, 1))


def test_a_given_device_decides_where_the_work_runs(framework, scan):
    assert_same(pillarize.Voxelizer(SPEC, device="cuda")(scan), on_cpu(scan))
    with pytest.raises(pillarize.InvalidArgument, match="cuda"):
        on_cpu(framework.upload(scan))


def test_the_stand_ins_give_the_same_on_a_gpu(scan):
    torch = pytest.importorskip("torch")
    from pillarize.mmcv import Voxelization
    from pillarize.spconv import PointToVoxel

    grid, points = (SPEC.voxel_size, SPEC.range), torch.tensor(scan)
    for call in (
        PointToVoxel(*grid, 4, 3000, 5).generate_voxel_with_id,
        Voxelization(*grid, 5, 3000),
        lambda tensor: [Voxelization(*grid, -1)(tensor)],
    ):
        for ours, expected in zip(call(points.cuda()), call(points), strict=True):
            assert ours.is_cuda
            assert torch.equal(ours.cpu(), expected)


def test_record_stream_keeps_a_dropped_result_for_another_stream(scan):
    torch = pytest.importorskip("torch")
    voxelize, reader = pillarize.Voxelizer(SPEC), torch.cuda.Stream()
    first, second = (
        torch.tensor(scan, device="cuda"),
        torch.tensor(scan[::-1].copy(), device="cuda"),
    )
    for name in ("voxels", "coords") * 3:
        tensor = getattr(voxelize(first), name)
        with torch.cuda.stream(reader):
            copied = pytorch().late(tensor)
        tensor.record_stream(reader)
        del tensor
        later = [voxelize(second) for _ in range(3)]
        reader.synchronize()
        assert_same_bytes(copied.cpu().numpy(), getattr(on_cpu(scan), name))
        assert_same(later[0], on_cpu(scan[::-1]), pytorch().download)


def test_a_canvas_with_gradients_can_be_changed_in_place(scan):
    torch = pytest.importorskip("torch")
    out = pillarize.Voxelizer(SPEC)(torch.tensor(scan, device="cuda"))
    features = torch.ones(len(out.coords), 8, device="cuda", requires_grad=True)
    pillarize.scatter(features, out.coords, out.grid_size, 1).mul_(3).sum().backward()
    assert (features.grad == 3).all()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_absolute_stamps_are_refused_as_on_the_host(framework, dtype):
    names = ["x", "y", "z", "intensity", "timestamp"]
    voxelize = pillarize.Voxelizer("nuscenes", time_field="timestamp", columns=names)
    aged = np.insert(pillarize.sample_scan(3000), 4, 0.25, axis=1).astype(dtype)
    stamped = aged.copy()
    stamped[2000:, 4] = 1.7e9
    with pytest.raises(pillarize.InvalidArgument, match="absolute stamps"):
        voxelize([framework.upload(aged), framework.upload(stamped)])
    out = voxelize(framework.upload(aged))
    assert np.array_equal(framework.download(out.num_points), voxelize(aged).num_points)
