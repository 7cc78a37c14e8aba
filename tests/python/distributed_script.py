"""Trains a step in two processes with synchronized BatchNorm, and checks it against one process."""

import copy
import os
import sys

import torch
from torch import distributed, nn

import pillarize
from pillarize.torch import PillarEncoder


def train(rank, device, store):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
    spec = pillarize.Spec("kitti", layout="openpcdet", voxel_size=[1.28, 1.28, 4], max_points=9)
    for sizes, group in [((3000, 1000), None), ((2000, 0), distributed.new_group())]:
        points = [torch.tensor(pillarize.sample_scan(n, seed=n), device=device) for n in sizes]
        torch.manual_seed(0)
        alone = PillarEncoder(spec, [8, 8]).to(device)
        if group is None:
            ours = PillarEncoder(spec, [8, 8], sync_norm=True).to(device)
            ours.load_state_dict(alone.state_dict())
        else:
            ours = nn.SyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(alone), group)
        # DistributedDataParallel refuses a SyncBatchNorm on the CPU.
        by_hand = group is not None and device == "cpu"
        wrapped = ours if by_hand else nn.parallel.DistributedDataParallel(ours)
        canvas, expected = wrapped([points[rank]]), alone(points)
        canvas.sin().sum().backward()
        (expected.sin().sum() / 2).backward()

        torch.testing.assert_close(canvas[0], expected[rank], rtol=0, atol=1e-4)
        torch.testing.assert_close(ours.state_dict(), alone.state_dict())
        for parameter, whole in zip(ours.parameters(), alone.parameters(), strict=True):
            if by_hand:
                distributed.all_reduce(parameter.grad.div_(2))
            assert (parameter.grad - whole.grad).abs().max() < 1e-4 * whole.grad.abs().max()
    distributed.destroy_process_group()


if __name__ == "__main__":
    torch.multiprocessing.start_processes(train, sys.argv[1:], nprocs=2, start_method="fork")
