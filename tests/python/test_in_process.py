"""Ownership, threads, pickling, the canvas and files."""

import copy
import gc
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pillarize
from expectations import assert_same, assert_same_bytes


def test_a_tensor_outlives_its_result_its_voxelizer_and_later_calls(scan):
    voxelize = pillarize.Voxelizer("kitti")
    held = voxelize(scan).voxels[5:]
    expected = held.copy()
    for seed in range(4):
        voxelize(pillarize.sample_scan(20_000, seed + 1)).voxels[:] = 7
    del voxelize
    gc.collect()
    pillarize.Voxelizer("kitti")(scan[::-1])
    assert_same_bytes(held, expected)


def test_writing_into_a_result_leaves_no_trace_in_the_next(scan):
    voxelize = pillarize.Voxelizer("kitti")
    expected = copy.deepcopy(voxelize(scan))
    for _ in range(3):
        out = voxelize(scan)
        assert_same(out, expected)
        out.voxels[:] = np.nan
        del out


def test_a_call_keeps_no_hold_on_its_points(scan):
    points = scan.copy()
    before = sys.getrefcount(points)
    out = pillarize.Voxelizer("kitti")([points, pillarize.Cloud(points)])
    assert len(out.stats) == 2
    assert sys.getrefcount(points) == before


def test_other_threads_run_during_a_call(scan):
    voxelize, go, ran = pillarize.Voxelizer("kitti"), threading.Event(), []
    thread = threading.Thread(target=lambda: ran.append(go.wait()))
    interval = sys.getswitchinterval()
    # From here on the GIL changes hands only where it is released.
    sys.setswitchinterval(1000)
    try:
        thread.start()
        go.set()
        assert any(voxelize([scan] * 8) and ran for _ in range(2000))
    finally:
        sys.setswitchinterval(interval)
        thread.join()


def test_threads_share_a_voxelizer(scan):
    voxelize = pillarize.Voxelizer("kitti", layout="openpcdet", max_points=4)
    frames = [scan[: 1 + 500 * index] for index in range(40)]
    with ThreadPoolExecutor(8) as pool:
        for frame, out in zip(frames, pool.map(voxelize, frames), strict=True):
            assert_same(out, voxelize(frame))


def test_flush_to_zero_changes_nothing(torch):
    points = np.float32([[-1e-45, 0, 0, 1], [1e-45, 0, 0, 1e-40]])
    voxelize = pillarize.Voxelizer("kitti", layout="openpcdet")
    expected = voxelize(points)
    torch.set_flush_denormal(True)
    try:
        out = voxelize(points)
    finally:
        torch.set_flush_denormal(False)
    assert out.stats[0].out_of_range == 1
    assert_same(out, expected)


def test_voxelizers_and_results_pickle(scan):
    voxelize = pillarize.Voxelizer(
        "autoware",
        scale={"intensity": 1 / 255},
        fields="x,y,z,intensity,time_lag",
        columns="x,y,z,intensity",
        dtype=np.float16,
        device="cpu",
        threads=2,
    )
    again = pickle.loads(pickle.dumps(voxelize))
    assert (again.spec, again.device) == (voxelize.spec, "cpu")
    assert_same(again(scan), pickle.loads(pickle.dumps(voxelize(scan))))


def test_devices(why_no_gpu):
    assert pillarize.Voxelizer("kitti").device is None
    assert pillarize.Voxelizer("kitti", device="auto").device == ("cpu" if why_no_gpu else "cuda:0")
    with pytest.raises(pillarize.DeviceUnavailable):
        pillarize.Voxelizer("kitti", device="cuda:63")
    with pytest.raises(pillarize.InvalidArgument, match="tpu"):
        pillarize.Voxelizer("kitti", device="tpu")


def canvas_by_indexing(features, coords, grid_size, frames):
    used = coords[:, 0] >= 0
    frame, _, y, x = coords[used].long().T
    canvas = features.new_zeros(frames, grid_size[1], grid_size[0], features.shape[1])
    canvas[frame, y, x] = features[used]
    return canvas


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_scatter_and_its_gradient_equal_indexing(torch, scan, device, dtype, channels_last):
    batch = [torch.tensor(points, device=device) for points in (scan, scan[:900], scan[:0])]
    out = pillarize.Voxelizer("kitti", fixed_shape=True, max_pillars=3000)(batch)
    torch.manual_seed(0)
    features = torch.randn(9000, 5, dtype=getattr(torch, dtype), device=device, requires_grad=True)
    ours = pillarize.scatter(features, out.coords, out.grid_size, 3, channels_last)
    expected = canvas_by_indexing(features, out.coords, out.grid_size, 3)
    expected = expected if channels_last else expected.permute(0, 3, 1, 2)
    assert torch.equal(ours, expected)

    weights = torch.randn_like(ours)
    gradients = [torch.autograd.grad(canvas, features, weights)[0] for canvas in (ours, expected)]
    assert torch.equal(*gradients)
    rows, canvas = (tensor.detach().float().cpu().numpy() for tensor in (features, ours))
    coords = out.coords.cpu().numpy()
    assert_same_bytes(pillarize.scatter(rows, coords, out.grid_size, 3, channels_last), canvas)
    with pytest.raises(pillarize.InvalidArgument, match="one framework"):
        pillarize.scatter(rows, out.coords, out.grid_size, 3)


def test_scatter_refuses_what_it_cannot_place():
    features, coords = np.ones((2, 3), np.float32), np.zeros((2, 4), np.int32)
    for arguments, words in [
        ((features, coords, (8, 8, 2)), "layer"),
        ((features, coords[:1], (8, 8, 1)), "coords"),
        ((features, coords.astype(np.float32), (8, 8, 1)), "int32"),
    ]:
        with pytest.raises(pillarize.InvalidArgument, match=words):
            pillarize.scatter(*arguments, frames=1)


@pytest.mark.parametrize("layout", ["openpcdet", "dynamic"])
def test_saved_results_load_here_and_in_numpy(scan, tmp_path, layout):
    out = pillarize.Voxelizer("kitti", layout=layout)([scan, scan[:0]])
    pillarize.save_result(tmp_path / "out.npz", out)
    again = pillarize.load_result(tmp_path / "out.npz")
    assert again.spec == out.spec
    assert_same(again, out)
    assert_same_bytes(np.load(tmp_path / "out.npz")["coords"], out.coords)


def test_scans_are_read_or_refused_by_name(scan, tmp_path):
    spec = pillarize.Spec("kitti")
    scan.tofile(tmp_path / "scan.bin")
    np.save(tmp_path / "scan.npy", scan)
    for name in ("scan.bin", "scan.npy"):
        for contents in (None, (tmp_path / name).read_bytes()):
            cloud = pillarize.read_scan(tmp_path / name, spec, contents=contents)
            assert list(cloud.columns) == list(spec.fields)
            assert_same_bytes(cloud.points, scan)
    with pytest.raises(pillarize.InvalidArgument, match=r"scan\.bin.*4"):
        pillarize.read_scan(tmp_path / "scan.bin", pillarize.Spec("waymo"))
    with pytest.raises(pillarize.InvalidArgument, match=r"caf\\xe9\.bin"):
        pillarize.read_scan(tmp_path / "caf\udce9.bin", spec)
