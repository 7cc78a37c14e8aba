"""Run by test_ray_stage.py with no network but loopback: two nodes, and a worker that is killed."""

import os
import signal
import sys
from pathlib import Path
from unittest import mock

import local_ray  # isort: split

import numpy as np
import ray
from ray.cluster_utils import Cluster

import loopback
import pillarize
import ray_convert
from pillarize.ray import Voxelize

folder = Path(sys.argv[1])
SPEC = pillarize.Spec("kitti", layout="openpcdet")


class Doomed(Voxelize):
    """Says where it runs, and is killed the first time that it meets scan 1000."""

    def __init__(self, spec):
        super().__init__(spec)
        with open(folder / "actors", "a") as log:
            print(ray.get_runtime_context().get_node_id(), file=log)

    def __call__(self, batch):
        if any("1000.bin" in path for path in batch["path"]) and not (folder / "killed").exists():
            (folder / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return super().__call__(batch)


def check_other_columns():
    """Files that Ray has read, and arrays in and out."""
    paths = [str(folder / f"scans/{index}.bin") for index in range(6)]
    scans = {path: np.fromfile(path, "f4").reshape(-1, 4) for path in paths}
    read = ray.data.read_binary_files(paths, include_paths=True)
    arrays = ray.data.from_items([{"path": path, "points": scans[path]} for path in paths])
    for source in (read, arrays):
        rows = source.map_batches(
            Voxelize,
            fn_constructor_args=(SPEC,),
            fn_constructor_kwargs={"dense": True},
            compute=ray.data.ActorPoolStrategy(size=1),
            batch_size=4,
        ).take_all()
        assert len(rows) == len(paths)
        for row in rows:
            assert np.array_equal(
                row["voxels"], pillarize.Voxelizer(SPEC)(scans[row["path"]]).voxels
            )


if not loopback.is_isolated():
    raise SystemExit("Ray is started only where there is no network but loopback")
with local_ray.no_cloud_detection():
    cluster = Cluster(shutdown_at_exit=False)
    try:
        for _ in range(2):
            cluster.add_node(num_cpus=2, num_gpus=0, include_dashboard=False)
        with ray.init(cluster.address), mock.patch.object(ray_convert, "Voxelize", Doomed):
            paths = ray_convert.find_scans(folder / "scans")
            errors = ray_convert.convert(paths, str(folder / "out"), SPEC, actors=2)
            (folder / "errors").write_text("\n".join(sorted(errors)))
            check_other_columns()
    finally:
        cluster.shutdown()
