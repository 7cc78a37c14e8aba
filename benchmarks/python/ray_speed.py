"""Frames a second of Ray Data jobs over KITTI scans, with our stage and with spconv.

export PYTHONPATH=build/python:tests:benchmarks/python:examples/python
python benchmarks/python/ray_speed.py

It runs itself again in a network namespace that has only loopback.
"""

import argparse
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import local_ray  # isort: split

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import ray

import loopback
import pillarize
from harness import print_heading, print_row, require, same_bytes, scans
from peers import Spconv
from pillarize.ray import Voxelize, to_result

SPEC = pillarize.Spec("kitti")
TENSORS = ["voxels", "coords", "num_points"]
BATCH = 32


class SpconvStage:
    """Stores bytes as our stage does, which costs Ray much less than columns of tensors."""

    def __init__(self, spec: pillarize.Spec) -> None:
        self._spconv = Spconv(spec)

    def __call__(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        results = [self.run(np.fromfile(path, "f4").reshape(-1, 4)) for path in batch["path"]]
        columns = zip(TENSORS, zip(*results, strict=True), strict=True)
        return {
            "path": batch["path"],
            **{
                name: pa.array([t.view(np.uint8).ravel().data for t in tensors], pa.large_binary())
                for name, tensors in columns
            },
        }

    def run(self, points: np.ndarray) -> list[np.ndarray]:
        return self._spconv(points)

    @staticmethod
    def restore(row: Mapping[str, Any]) -> np.ndarray:
        return np.frombuffer(row["voxels"], "f4").reshape(-1, SPEC.max_points, 4)


class UnpaddedSpconvStage(SpconvStage):
    """The same, for a user who strips the padding by hand."""

    def run(self, points: np.ndarray) -> list[np.ndarray]:
        voxels, cells, counts = self._spconv.borrow(points)
        used = np.arange(SPEC.max_points) < counts[:, None]
        return [voxels.reshape(-1, 4).compress(used.ravel(), axis=0), cells.copy(), counts.copy()]

    @staticmethod
    def restore(row: Mapping[str, Any]) -> np.ndarray:
        used = np.arange(SPEC.max_points) < np.frombuffer(row["num_points"], "i4")[:, None]
        voxels = np.zeros((*used.shape, 4), "f4")
        voxels[used] = np.frombuffer(row["voxels"], "f4").reshape(-1, 4)
        return voxels


STAGES: dict[str, tuple[type, Callable[[Any], np.ndarray]]] = {
    "pillarize": (Voxelize, lambda row: to_result(row).voxels),
    "spconv": (SpconvStage, SpconvStage.restore),
    "spconv, padding stripped in NumPy": (UnpaddedSpconvStage, UnpaddedSpconvStage.restore),
}


def voxelized(name: str, paths: list[str]) -> ray.data.Dataset:
    items = [{"path": path} for path in paths]
    return ray.data.from_items(items, override_num_blocks=len(paths) // BATCH).map_batches(
        STAGES[name][0],
        fn_constructor_args=(SPEC,),
        compute=ray.data.ActorPoolStrategy(size=1),
        batch_size=BATCH,
    )


def rows_of(table: pa.Table) -> Iterator[dict[str, Any]]:
    """Rows whose bytes are not copied."""
    for index, row in enumerate(table.drop_columns(TENSORS).to_pylist()):
        yield row | {name: table[name][index].as_buffer() for name in TENSORS}


def check(name: str, table: pa.Table) -> None:
    for row in rows_of(table):
        expected = pillarize.Voxelizer(SPEC)(pillarize.read_scan(row["path"], SPEC))
        require(same_bytes([STAGES[name][1](row)], [expected.voxels]), name)


def streamed(name: str, paths: list[str], _: Path) -> float:
    """Frames a second that a consumer gets as dense tensors, once the first batch has come."""
    batches = iter(voxelized(name, paths).iter_batches(batch_size=None, batch_format="pyarrow"))
    first = next(batches)
    start = time.perf_counter()
    frames = sum(len(STAGES[name][1](row)) > 0 for batch in batches for row in rows_of(batch))
    seconds = time.perf_counter() - start
    require(len(first) + frames == len(paths), name)
    check(name, first)
    return frames / seconds


def stored(name: str, paths: list[str], out: Path) -> float:
    """Frames a second of a whole job that writes Parquet, the start of its actor included."""
    start = time.perf_counter()
    # A dictionary would store each of our few scans only once.
    voxelized(name, paths).write_parquet(str(out), use_dictionary=False)
    seconds = time.perf_counter() - start
    files = sorted(out.iterdir())
    require(sum(pq.read_metadata(file).num_rows for file in files) == len(paths), name)
    check(name, pq.read_table(files[-1]))
    shutil.rmtree(out)
    return len(paths) / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=2000)
    options = parser.parse_args()
    if not loopback.is_isolated():
        os.execvp(loopback.PREFIX[0], [*loopback.PREFIX, sys.executable, *sys.argv])

    with (
        tempfile.TemporaryDirectory() as folder,
        local_ray.no_cloud_detection(),
        ray.init("local", include_dashboard=False, object_store_memory=1 << 30, _temp_dir=folder),
    ):
        frames = scans("KITTI")
        for index, frame in enumerate(frames):
            frame.tofile(f"{folder}/{index}.bin")
        paths = [f"{folder}/{index % len(frames)}.bin" for index in range(options.frames)]
        out = Path(folder, "out")
        stored("spconv", paths[:256], out)  # Starts the writers, and touches the store's pages.
        rates = {name: [job(name, paths, out) for job in (streamed, stored)] for name in STAGES}
    print_heading("Stage", "Streamed, frames/s", "Our lead", "Stored, frames/s", "Our lead")
    for name, pair in rates.items():
        both = zip(pair, rates["pillarize"], strict=True)
        print_row(name, *(f"{rate:.0f} | {ours / rate:.2f}x" for rate, ours in both))


if __name__ == "__main__":
    main()
