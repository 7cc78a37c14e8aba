"""Two LiDARs with five sweeps each, 1.2 million points, from Sweeps.push to a float16 canvas.

PYTHONPATH=build/python python benchmarks/python/rig_speed.py [cuda|cpu]

The newest clouds arrive on the device. The time includes the wait for the canvas.
benchmarks/kernels/rig.cpp does the same in C++.
"""

import itertools
import sys

import numpy as np
import torch

import pillarize
from harness import print_heading, print_row, race, require, same_bytes, scans

MOUNTINGS = [
    pillarize.make_pose([1, 0, 0, 0], [2, 0, 1.7]),
    pillarize.make_pose([0, 0, 0, 1], [-1, 0, 1.7]),
]
POSES = [pillarize.make_pose([1, 0, 0, 0.005 * turn], [turn, 0, 0]) for turn in range(20)]
# The widths of OpenPCDet's nuScenes encoder, and of Autoware's.
CASES = [("nuscenes", "openpcdet", [64]), ("autoware", "pointpillars", [16, 32])]


class Node:
    def __init__(self, voxelize: pillarize.Voxelizer) -> None:
        self.voxelize, self.sweeps, self.turns = voxelize, pillarize.Sweeps(5), itertools.count()

    def __call__(self, clouds: list[torch.Tensor]) -> pillarize.Result:
        turn = next(self.turns)
        rig = pillarize.Frame(map(pillarize.Cloud, clouds, (None, None), MOUNTINGS, (0.03, 0)))
        return self.voxelize(self.sweeps.push(rig, POSES[turn % len(POSES)], turn * 100_000_000))


def random_encoder(channels: int, widths: list[int]) -> pillarize.Encoder:
    random = np.random.default_rng(0)
    inputs = [channels, *(2 * width for width in widths)]
    shapes = zip(widths, inputs, strict=False)
    return pillarize.Encoder(
        [(random.normal(0, 0.1, s).astype("f4"), np.zeros(s[0], "f4")) for s in shapes]
    )


def main(device: str = "cuda") -> None:
    print(f"{pillarize.describe_device(device)}, PyTorch {torch.__version__}")
    print_heading("Preset", "Encoder", "Points", "µs p50 / p99")
    on_host = list(itertools.pairwise(map(torch.from_numpy, scans("KITTI"))))
    rigs = [[cloud.to(device) for cloud in clouds] for clouds in on_host]
    for preset, layout, widths in CASES:
        spec = pillarize.Spec(preset, layout=layout, dtype="float16", columns="x,y,z,intensity")
        encoder = random_encoder(len(spec.channels), widths)
        node, check = (Node(pillarize.Voxelizer(spec, encoder=encoder, canvas=True)) for _ in "ab")
        for here, there in zip(on_host * 2, rigs * 2, strict=True):
            expected, out = check(here), node(there)
        require(same_bytes([out.canvas.cpu().numpy()], [expected.canvas.numpy()]), preset)
        print_row(preset, widths, out.stats[0].points, *race({"": node}, rigs, seconds=1).values())


if __name__ == "__main__":
    main(*sys.argv[1:])
