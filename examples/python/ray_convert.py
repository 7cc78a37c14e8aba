"""Turns a folder of scans into tensors stored as Parquet, with a local Ray.

python ray_convert.py SCANS OUT [--preset kitti] [--layout openpcdet]
"""

import argparse
import os
from pathlib import Path

import local_ray  # isort: split

import ray

import pillarize
from pillarize.ray import Voxelize

SUFFIXES = (".bin", ".npy", ".pcd", ".ply", ".feather", ".parquet", ".las", ".laz")


def find_scans(folder: Path) -> list[str]:
    return sorted(str(p) for p in folder.resolve().rglob("*") if p.suffix.lower() in SUFFIXES)


def convert(
    paths: list[str], out: str, spec: pillarize.Spec, actors: int, gpus: float = 0
) -> list[str]:
    """Returns a message for each scan that could not be used."""
    ray.data.from_items([{"path": path} for path in paths]).map_batches(
        Voxelize,
        fn_constructor_args=(spec,),
        compute=ray.data.ActorPoolStrategy(size=actors),
        batch_size=32,
        num_gpus=gpus,
    ).write_parquet(out, mode=ray.data.SaveMode.ERROR)
    errors = ray.data.read_parquet(out).select_columns(["error"]).iter_rows()
    return [row["error"] for row in errors if row["error"]]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scans", type=Path)
    parser.add_argument("out", type=os.path.abspath, help="a folder that does not exist yet")
    parser.add_argument("--preset", default="kitti")
    parser.add_argument("--layout", default="openpcdet")
    parser.add_argument("--actors", type=int, help="by default, half of the CPUs; the rest write")
    parser.add_argument("--gpus", type=float, default=0, help="for each actor")
    options = parser.parse_args()
    spec = pillarize.Spec(options.preset, layout=options.layout)
    paths = find_scans(options.scans)
    if not paths:
        parser.error(f"{options.scans} holds no {', '.join(SUFFIXES)}")
    with local_ray.no_cloud_detection():
        cpus = max(len(os.sched_getaffinity(0)), 2)
        with ray.init("local", num_cpus=cpus, include_dashboard=False):
            errors = convert(paths, options.out, spec, options.actors or cpus // 2, options.gpus)
    for error in errors:
        print(error)
    return 1 if errors else 0


if __name__ == "__main__":
    raise SystemExit(main())
