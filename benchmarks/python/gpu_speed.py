"""Whole calls on a GPU, from the framework's tensor in to its tensors out, the wait included.

PYTHONPATH=build/python python benchmarks/python/gpu_speed.py
"""

import importlib.util

import torch

import pillarize
from harness import print_heading, print_row, race, require, same_bytes, scans

CASES = [
    ("KITTI", "kitti", "raw", "float32"),
    ("KITTI", "kitti", "openpcdet", "float16"),
    ("KITTI", "kitti", "openpcdet", "float32"),
    ("Waymo", "waymo", "openpcdet", "float16"),
]


def main() -> None:
    frameworks = {"PyTorch": (lambda a: torch.from_numpy(a).cuda(), lambda t: t.cpu().numpy())}
    if importlib.util.find_spec("cupy"):
        import cupy

        frameworks["CuPy"] = (cupy.asarray, cupy.asnumpy)

    print(f"{pillarize.describe_device('cuda')}, PyTorch {torch.__version__}")
    print_heading("Scans", "Layout", *(f"{name}, µs p50 / p99" for name in frameworks))
    for name, preset, layout, dtype in CASES:
        voxelize = pillarize.Voxelizer(preset, layout=layout, dtype=dtype)
        frames = scans(name)
        times = []
        for upload, download in frameworks.values():
            tensors = [upload(frame) for frame in frames]
            for frame, tensor in zip(frames, tensors, strict=True):
                cpu, gpu = voxelize(frame), voxelize(tensor)
                ours = [download(t) for t in (gpu.voxels, gpu.coords, gpu.num_points)]
                require(same_bytes(ours, [cpu.voxels, cpu.coords, cpu.num_points]), name)
            times += race({"ours": voxelize}, tensors, seconds=0.4).values()
        print_row(name, f"{layout} {dtype}", *times)


if __name__ == "__main__":
    main()
