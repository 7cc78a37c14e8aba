"""Turns a folder of .bin and .npy scans into tensors stored as Parquet.

python ray_convert.py SCANS OUT [--preset kitti] [--layout openpcdet] [--address CLUSTER]
"""

import argparse
from pathlib import Path

import local_ray  # isort: split

import ray

import pillarize
from pillarize.ray import Voxelize


def convert(
    scans: Path, out: Path, spec: pillarize.Spec, actors: int, gpus: float = 0
) -> list[str]:
    """Returns a message for each scan that could not be used."""
    paths = sorted(str(p) for p in scans.resolve().rglob("*") if p.suffix in (".bin", ".npy"))
    ray.data.from_items([{"path": path} for path in paths]).map_batches(
        Voxelize,
        fn_constructor_args=(spec,),
        compute=ray.data.ActorPoolStrategy(size=actors),
        batch_size=32,
        num_gpus=gpus,
    ).write_parquet(str(out.resolve()), mode=ray.data.SaveMode.ERROR)
    errors = ray.data.read_parquet(str(out.resolve())).select_columns(["error"]).iter_rows()
    return [row["error"] for row in errors if row["error"]]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scans", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--preset", default="kitti")
    parser.add_argument("--layout", default="openpcdet")
    parser.add_argument("--actors", type=int, default=1, help="leave a CPU for the writer")
    parser.add_argument("--gpus", type=float, default=0, help="for each actor")
    parser.add_argument(
        "--address", default="local", help="a running cluster that sees both folders"
    )
    options = parser.parse_args()
    spec = pillarize.Spec(options.preset, layout=options.layout)
    with local_ray.no_cloud_detection(), ray.init(options.address, include_dashboard=False):
        errors = convert(options.scans, options.out, spec, options.actors, options.gpus)
    for error in errors:
        print(error)
    return 1 if errors else 0


if __name__ == "__main__":
    raise SystemExit(main())
