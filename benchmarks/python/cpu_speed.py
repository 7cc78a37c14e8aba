"""The CPU voxelizer beside spconv's, through Python, with results that the caller owns.

PYTHONPATH=build/python python benchmarks/python/cpu_speed.py [WORD...]
"""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import pillarize
from harness import Times, print_heading, print_row, race, require, same_bytes, scans
from peers import Spconv, decorate

# Ours, the peer's and the floor's.
Row = tuple[Times, Times, Times]


def floor(out: pillarize.Result) -> Callable[[Any], None]:
    """Only reads the points, and clears as many bytes as `voxels` has."""
    blank = np.empty(out.voxels.nbytes, np.uint8)

    def touch(frames: Any) -> None:
        for frame in frames if isinstance(frames, list) else [frames]:
            frame.view(np.int32).max()
        blank.fill(0)

    return touch


def typical(voxelize: pillarize.Voxelizer, frames: list[np.ndarray]) -> pillarize.Result:
    return sorted(map(voxelize, frames), key=lambda out: len(out.coords))[len(frames) // 2]


def raw(name: str, preset: str, seconds: float, shuffled: bool = False) -> Row:
    spec = pillarize.Spec(preset, columns=pillarize.Spec(preset).fields)
    frames = scans(name)
    if shuffled:
        frames = [np.random.default_rng(0).permutation(frame) for frame in frames]
    ours, theirs = pillarize.Voxelizer(spec), Spconv(spec)
    for frame in frames:
        out = ours(frame)
        require(same_bytes([out.voxels, out.coords[:, 1:], out.num_points], theirs(frame)), name)
    times = race(
        {"ours": ours, "theirs": theirs, "floor": floor(typical(ours, frames))}, frames, seconds
    )
    return times["ours"], times["theirs"], times["floor"]


def decorated(name: str, preset: str, seconds: float) -> Row:
    """Against whichever of NumPy and PyTorch is faster."""
    import torch

    torch.set_num_threads(1)
    spec = pillarize.Spec(preset, layout="openpcdet", columns=pillarize.Spec(preset).fields)
    frames = scans(name)
    ours, spconv = pillarize.Voxelizer(spec), Spconv(spec)
    peers = {
        xp.__name__: lambda frame, xp=xp: decorate(spec, *spconv.borrow(frame), xp)
        for xp in (np, torch)
    }
    for frame in frames:
        for peer in peers.values():
            require(np.abs(ours(frame).voxels - np.asarray(peer(frame))).max() < 1e-4, name)
    times = race({"ours": ours, "floor": floor(typical(ours, frames)), **peers}, frames, seconds)
    return times["ours"], min(times[peer] for peer in peers), times["floor"]


def two_threads(seconds: float) -> Row:
    """Against our own single thread."""
    batch = (scans("KITTI") * 2)[:8]
    one, two = (pillarize.Voxelizer("kitti", threads=threads) for threads in (1, 2))
    a, b = one(batch), two(batch)
    require(
        same_bytes([a.voxels, a.coords, a.num_points], [b.voxels, b.coords, b.num_points]),
        "threads",
    )
    times = race({"two": two, "one": one, "floor": floor(a)}, [batch], seconds)
    return times["two"], times["one"], times["floor"]


CASES = {
    "KITTI, raw": partial(raw, "KITTI", "kitti"),
    "nuScenes, raw": partial(raw, "nuScenes", "nuscenes"),
    "Waymo, raw": partial(raw, "Waymo", "waymo"),
    "KITTI shuffled, raw": partial(raw, "KITTI", "kitti", shuffled=True),
    "KITTI camera view, raw": partial(raw, "KITTI camera view", "kitti"),
    "KITTI, 3D grid": partial(raw, "KITTI", "kitti-voxel"),
    "KITTI camera view, 3D grid": partial(raw, "KITTI camera view", "kitti-voxel"),
    "nuScenes, 3D grid": partial(raw, "nuScenes", "nuscenes-voxel"),
    "KITTI, openpcdet": partial(decorated, "KITTI", "kitti"),
    "nuScenes, openpcdet": partial(decorated, "nuScenes", "nuscenes"),
    "Waymo, openpcdet": partial(decorated, "Waymo", "waymo"),
    "8 KITTI scans, two threads against one": two_threads,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the cases whose name has one of these")
    parser.add_argument("--seconds", type=float, default=0.5, help="for each side of a case")
    options = parser.parse_args()
    print_heading("Case", "pillarize, µs p50 / p99", "spconv, µs p50 / p99", "Ratio", "Floor, µs")
    for name, run in CASES.items():
        if not options.words or any(word in name for word in options.words):
            ours, theirs, least = run(seconds=options.seconds)
            print_row(name, ours, theirs, f"{theirs.p50 / ours.p50:.2f}x", f"{least.p50:,.0f}")


if __name__ == "__main__":
    main()
