"""The CPU beside spconv and ONNX Runtime, through Python, with results that the caller owns.

PYTHONPATH=build/python python benchmarks/python/cpu_speed.py [--avx2] [WORD...]
"""

import argparse
import contextlib
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import pillarize
from harness import (
    Times,
    print_heading,
    print_row,
    race,
    require,
    same_bytes,
    scans,
    stopping_at_avx2,
)
from onnx_encoder import OnnxEncoder
from peers import Spconv, decorate

# Ours, the peer's and the floor's.
Row = tuple[Times, Times, Times]


def floor(out: pillarize.Result) -> Callable[[Any], None]:
    """Only reads the points, and clears as many bytes as `voxels` or `features` has."""
    blank = np.empty((out.features if out.voxels is None else out.voxels).nbytes, np.uint8)

    def touch(frames: Any) -> None:
        for frame in frames if isinstance(frames, list) else [frames]:
            frame.view(np.int32).max()
        blank.fill(0)

    return touch


def typical(voxelize: pillarize.Voxelizer, frames: list[np.ndarray]) -> pillarize.Result:
    return sorted(map(voxelize, frames), key=lambda out: len(out.coords))[len(frames) // 2]


def raw(name: str, preset: str, seconds: float, shuffled: bool = False, **keys: Any) -> Row:
    spec = pillarize.Spec(preset, columns=pillarize.Spec(preset).fields, **keys)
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


def encoded(name: str, preset: str, layout: str, widths: list[int], seconds: float) -> Row:
    """From points to features, against the encoder alone on the real rows of our padded voxels."""
    spec = pillarize.Spec(preset, layout=layout, columns=pillarize.Spec(preset).fields)
    random = np.random.default_rng(0)
    inputs = [len(spec.channels), *(2 * width for width in widths)]
    layers = [
        (np.float32(random.normal(0, 0.1, (width, count))), np.float32(random.normal(0, 1, width)))
        for width, count in zip(widths, inputs, strict=False)
    ]
    ours, theirs = pillarize.Voxelizer(spec, encoder=pillarize.Encoder(layers)), OnnxEncoder(layers)
    frames = scans(name)
    voxels = {id(frame): pillarize.Voxelizer(spec)(frame).voxels for frame in frames}
    for frame in frames:
        require(np.allclose(ours(frame).features, theirs(voxels[id(frame)]), 1e-4, 1e-4), name)
    calls = {"ours": ours, "theirs": lambda frame: theirs(voxels[id(frame)])}
    times = race({**calls, "floor": floor(typical(ours, frames))}, frames, seconds)
    return times["ours"], times["theirs"], times["floor"]


def policies(seconds: float) -> Row:
    """Against our own default, under caps that no scan reaches."""
    spec = pillarize.Spec("kitti", packed=True, max_points=10_000)
    first = pillarize.Voxelizer(spec)
    chosen = pillarize.Voxelizer(spec, keep_pillars="nearest", keep_points="random")
    frames = scans("KITTI")
    for frame in frames:
        require(same_bytes([chosen(frame).voxels], [first(frame).voxels]), "policies")
    times = race(
        {"chosen": chosen, "first": first, "floor": floor(typical(first, frames))}, frames, seconds
    )
    return times["chosen"], times["first"], times["floor"]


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
    "Waymo, 3D grid": partial(
        raw,
        "Waymo",
        "waymo",
        voxel_size=(0.1, 0.1, 0.15),
        range=(-75.2, -75.2, -2, 75.2, 75.2, 4),
        max_points=5,
    ),
    "nuScenes, 3D grid": partial(raw, "nuScenes", "nuscenes-voxel"),
    "KITTI, openpcdet": partial(decorated, "KITTI", "kitti"),
    "nuScenes, openpcdet": partial(decorated, "nuScenes", "nuscenes"),
    "Waymo, openpcdet": partial(decorated, "Waymo", "waymo"),
    "KITTI, 10 > 64 features": partial(encoded, "KITTI", "kitti", "openpcdet", [64]),
    "nuScenes, 10 > 32 > 64 features": partial(
        encoded, "nuScenes", "nuscenes", "pointpillars", [32, 64]
    ),
    "Waymo, 10 > 32 > 64 features": partial(encoded, "Waymo", "waymo", "pointpillars", [32, 64]),
    "KITTI, overflow policies against none": policies,
    "8 KITTI scans, two threads against one": two_threads,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the cases whose name has one of these")
    parser.add_argument("--seconds", type=float, default=0.5, help="for each side of a case")
    parser.add_argument("--avx2", action="store_true", help="keep pillarize from using AVX-512")
    options = parser.parse_args()
    with stopping_at_avx2() if options.avx2 else contextlib.nullcontext():
        print_heading("Case", "pillarize, µs p50 / p99", "Peer, µs p50 / p99", "Ratio", "Floor, µs")
        for name, run in CASES.items():
            if not options.words or any(word in name for word in options.words):
                ours, theirs, least = run(seconds=options.seconds)
                print_row(name, ours, theirs, f"{theirs.p50 / ours.p50:.2f}x", f"{least.p50:,.0f}")


if __name__ == "__main__":
    main()
