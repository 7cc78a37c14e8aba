"""Run by test_processes.py, since what a process has started decides what its forks can do."""

import sys

import pytest
import torch
from torch.utils.data import DataLoader

import pillarize

SCANS = [pillarize.sample_scan(3000, seed) for seed in range(8)]


class Pillars(torch.utils.data.Dataset):
    def __init__(self, *voxelizers):
        self.voxelizers = voxelizers

    def __len__(self):
        return len(SCANS)

    def __getitem__(self, index):
        return [voxelize(torch.from_numpy(SCANS[index])).voxels for voxelize in self.voxelizers]


def check_loader(method, *voxelizers, workers=8):
    loader = DataLoader(
        Pillars(*voxelizers), None, num_workers=workers, multiprocessing_context=method, timeout=120
    )
    for scan, results in zip(SCANS, loader, strict=True):
        expected = torch.from_numpy(pillarize.Voxelizer("kitti")(scan).voxels)
        assert all(torch.equal(voxels, expected) for voxels in results)


def on_the_cpu(*addresses):
    local = pillarize.Voxelizer("kitti", threads=2)
    clients = [pillarize.Client(address, "kitti") for address in addresses]
    held = local(SCANS)
    check_loader("fork", local, *clients)
    for client in clients:
        assert (client(SCANS).voxels == held.voxels).all()
    check_loader("fork", local)
    for client in (*clients, pillarize.Client(addresses[0], "kitti")):
        with pytest.raises(pillarize.UsedAfterFork, match="spawn"):
            check_loader("fork", client, workers=1)
    check_loader("spawn", local, *clients)


def on_the_gpu():
    follows = pillarize.Voxelizer("kitti")
    check_loader("fork", follows, workers=2)
    torch.zeros(1, device="cuda")
    with pytest.raises(pillarize.DeviceUnavailable, match="spawn"):
        check_loader("fork", lambda p: pillarize.Voxelizer("kitti", device="cuda")(p), workers=1)

    on_gpu = pillarize.Voxelizer("kitti", device="cuda")
    on_gpu(SCANS[0])
    held = follows(torch.from_numpy(SCANS[0]).cuda())
    check_loader("fork", follows, workers=2)
    for voxelize in (on_gpu, lambda p: pillarize.Voxelizer("kitti", device="cuda")(p)):
        with pytest.raises(pillarize.Error, match="spawn"):
            check_loader("fork", voxelize, workers=1)
    check_loader("spawn", on_gpu, workers=2)
    assert torch.equal(held.voxels.cpu(), torch.from_numpy(follows(SCANS[0]).voxels))


if __name__ == "__main__":
    on_the_cpu(*sys.argv[1:]) if sys.argv[1:] else on_the_gpu()
