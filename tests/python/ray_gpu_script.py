"""Run by test_ray_stage.py with no network but loopback: actors with and without a GPU."""

import local_ray  # isort: split

import numpy as np
import ray

import loopback
import pillarize
from pillarize.ray import Voxelize, to_result

SPEC = pillarize.Spec("kitti", layout="openpcdet")


class Telling(Voxelize):
    def __call__(self, batch):
        return super().__call__(batch) | {"device": [self._voxelize.device] * len(batch["seed"])}


if not loopback.is_isolated():
    raise SystemExit("Ray is started only where there is no network but loopback")
with local_ray.no_cloud_detection(), ray.init("local", num_cpus=4, include_dashboard=False):
    scans = [pillarize.sample_scan(5000 + seed, seed) for seed in range(8)]
    source = ray.data.from_items([{"seed": seed, "points": p} for seed, p in enumerate(scans)])
    for gpus, device in [(0.5, "cuda:0"), (0, "cpu")]:
        pool = ray.data.ActorPoolStrategy(size=2)
        rows = source.map_batches(
            Telling, fn_constructor_args=(SPEC,), compute=pool, batch_size=2, num_gpus=gpus
        ).take_all()
        assert [row["device"] for row in rows] == [device] * len(scans)
        for row in rows:
            expected = pillarize.Voxelizer(SPEC)(scans[row["seed"]])
            assert np.array_equal(to_result(row).voxels, expected.voxels)
