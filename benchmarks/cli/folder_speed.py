"""Times folder conversion beside just reading the inputs and writing as many bytes, and start-up.

    python benchmarks/cli/folder_speed.py [--folder DIR] [--files N] [--rounds N] [--sync]

The real scans in PILLARIZE_TEST_DATA are added when it is set.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "tests" / "golden"), str(ROOT / "tests" / "cli")]

from cli_support import command  # noqa: E402
from sample_files import pcd, records  # noqa: E402

import oracle  # noqa: E402

JOBS = 2


@dataclass(frozen=True)
class Case:
    name: str
    scans: list[np.ndarray]
    preset: str = "kitti"
    layout: str = "raw"
    suffix: str = ".bin"


def run(*arguments: object) -> None:
    subprocess.run(command(*arguments), check=True, stdout=subprocess.DEVNULL)


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def streets(folder: Path, points: int) -> list[np.ndarray]:
    scans = []
    for seed in range(4):
        run("sample", "-o", folder / "street.npy", "--seed", seed, "--points", points)
        scans.append(np.load(folder / "street.npy"))
    return scans


def cases(folder: Path) -> Iterator[Case]:
    street = streets(folder, 120_000)
    yield Case("street, 120k", street)
    yield Case("street, 120k", street, layout="openpcdet")
    yield Case("street, 120k", street, suffix=".pcd")
    yield Case("street, 120k", street, preset="kitti-voxel", layout="mean")
    yield Case("street, 20k", streets(folder, 20_000))
    if data := os.environ.get("PILLARIZE_TEST_DATA"):
        for name, pattern, columns in (
            ("KITTI", "kitti/*00000[0-2].bin", 4),
            ("Waymo", "waymo/*", 5),
        ):
            scans = [
                np.fromfile(p, "f4").reshape(-1, columns) for p in sorted(Path(data).glob(pattern))
            ]
            yield Case(name, scans, preset=name.lower())
            yield Case(name, scans, preset=name.lower(), layout="openpcdet")


def copy_bytes(inputs: list[Path], sizes: list[int], out: Path, reserve: bool) -> None:
    """One read and one write a file, from warm buffers, on as many threads.

    With `reserve`, each file's space is asked for first, as pillarize does.
    """
    out.mkdir()
    jobs = iter(list(zip(map(str, inputs), sizes, strict=True)))

    def work(buffer: memoryview) -> None:
        for path, size in jobs:
            with open(path, "rb", buffering=0) as source:
                source.readinto(buffer)
            with open(f"{out}/{os.path.basename(path)}", "wb", buffering=0) as target:
                if reserve:
                    os.posix_fallocate(target.fileno(), 0, size)
                target.write(buffer[:size])

    largest = max(*sizes, *(path.stat().st_size for path in inputs[:8]))
    with ThreadPoolExecutor(JOBS) as pool:
        list(pool.map(work, [memoryview(bytearray(largest)) for _ in range(JOBS)]))


def check(case: Case, outputs: list[Path]) -> None:
    spec = oracle.PRESETS[case.preset]
    for scan, output in zip(case.scans, outputs, strict=False):
        expected = oracle.decorate(oracle.voxelize(scan, spec), spec, case.layout)
        assert np.load(output)["voxels"].tobytes() == expected.tobytes()


def measure(case: Case, folder: Path, options: argparse.Namespace) -> str:
    files = options.files
    source, out = folder / "in", folder / "out"
    source.mkdir()
    contents = [pcd(records(s)) if case.suffix == ".pcd" else s.tobytes() for s in case.scans]
    inputs = [source / f"{i:06}{case.suffix}" for i in range(files)]
    for i, path in enumerate(inputs):
        path.write_bytes(contents[i % len(contents)])

    def convert() -> None:
        spec = ["--preset", case.preset, "--layout", case.layout]
        run("voxelize", source, *spec, "--device=cpu", "--jobs", JOBS, "-o", f"{out}/")

    def timed(work: Callable[[], None]) -> float:
        shutil.rmtree(out)
        os.sync()
        return seconds(work) + (seconds(os.sync) if options.sync else 0)

    convert()
    outputs = sorted(out.iterdir())
    check(case, outputs)
    sizes = [path.stat().st_size for path in outputs]
    sides = [convert, *(partial(copy_bytes, inputs, sizes, out, flag) for flag in (False, True))]
    rounds = [[timed(side) / files * 1e3 for side in sides] for _ in range(options.rounds)]
    # The best round, because in a virtual machine fresh pages can triple the time of either side.
    ours, plain, reserved = map(min, zip(*rounds, strict=True))
    shutil.rmtree(source)
    shutil.rmtree(out)
    return (
        f"| {case.name} `{case.suffix}` | `{case.preset}`, `{case.layout}` "
        f"| {len(contents[0]) / 1e6:.1f}, {statistics.mean(sizes) / 1e6:.1f} "
        f"| {ours:.2f} | {plain:.2f} | {ours / plain:.2f} | {reserved:.2f} |"
    )


def start_up(folder: Path) -> None:
    (scan, *_) = streets(folder, 1000)
    for name, content in (("tiny.bin", scan.tobytes()), ("tiny.pcd", pcd(records(scan)))):
        (folder / name).write_bytes(content)
        times = [seconds(partial(run, "inspect", folder / name)) for _ in range(31)]
        print(f"pillarize inspect {name}: {statistics.median(times) * 1e3:.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", help="where to put the files; it needs 4 GB")
    parser.add_argument("--files", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--sync", action="store_true", help="wait for the disk on both sides")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.folder) as name:
        start_up(Path(name))
        print("\n| Inputs | Spec | MB in, out | ms a file | Plain I/O | Ratio | Reserved I/O |")
        print("|---" * 7 + "|")
        for case in cases(Path(name)):
            print(measure(case, Path(name), options), flush=True)


if __name__ == "__main__":
    main()
