"""Times each file format and command, and folder conversion, beside a floor.

    python benchmarks/cli/speed.py [PROGRAM...] [--only PATTERN] [--seed N]

A time is the best of several whole runs, into the page cache, and comes with the peak memory (from
GNU time). The floor is an empty process, plus reading the inputs and writing as many bytes from
warm buffers. The ratio is the first program's to the floor. Every result is checked.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from pypcd4 import Encoding, PointCloud

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / folder) for folder in ("tests/golden", "tests/cli", "build/python")]

from cli_support import KITTI, PROGRAMS, server  # noqa: E402
from sample_files import AUTOWARE, DATA_SET, MODEL, SPEC, pcd, ply, records  # noqa: E402

import oracle  # noqa: E402

SIZES = (1000, 120_000, 1_200_000)
FILES = 200
JOBS = 2
OUT = Path("out")
THREADS = ThreadPoolExecutor(JOBS)


@dataclass(frozen=True)
class Case:
    name: str
    #: The command line, without the program. It writes only under OUT.
    line: str
    #: Whether the standard output, and what was written, are right.
    check: Callable[[str], bool]
    inputs: list[Path] = field(default_factory=list)
    #: Reads the input with NumPy, and does nothing more.
    peer: Callable[[], object] | None = None


def best_ms(sides: list[Callable[[], object]], least_rounds: int) -> list[float]:
    """The sides take turns, because in a virtual machine fresh pages can triple any one time."""
    rounds: list[list[float]] = []
    while len(rounds) < least_rounds or (len(rounds) < 20 and np.sum(rounds) < 0.2 * len(sides)):
        rounds.append([seconds(side) for side in sides])
    return list(np.min(rounds, axis=0) * 1e3)


def seconds(work: Callable[[], object]) -> float:
    empty_out()
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def empty_out() -> None:
    shutil.rmtree(OUT, ignore_errors=True)
    OUT.mkdir()


def run(*words: object) -> str:
    return subprocess.run([*map(str, words)], check=True, capture_output=True, text=True).stdout


def saved(name: str, content: bytes) -> Path:
    Path(name).parent.mkdir(exist_ok=True, parents=True)
    Path(name).write_bytes(content)
    return Path(name)


def street(program: Path, points: int, seed: int) -> np.ndarray:
    run(program, "sample", "-o", "street.bin", "--points", points, "--seed", seed, "--force")
    return np.fromfile("street.bin", "f4").reshape(-1, 4)


def holds(name: str, voxels: np.ndarray) -> Callable[[str], bool]:
    return lambda _: bool(np.load(OUT / name)["voxels"].tobytes() == voxels.tobytes())


def says(text: str) -> Callable[[str], bool]:
    return lambda printed: text in printed


def format_cases(scan: np.ndarray, voxels: np.ndarray) -> Iterator[Case]:
    rows = records(scan)
    text = ("%.3f %.3f %.3f %.2f\n" * len(scan) % tuple(scan.ravel().tolist())).encode()
    np.save("a.npy", scan)
    np.save("doubles.npy", np.asfortranarray(scan, "f8"))
    PointCloud.from_xyzi_points(scan).save("packed.pcd", Encoding.BINARY_COMPRESSED)
    parts = [saved(f"{i}.bin", part.tobytes()) for i, part in enumerate(np.split(scan, 10))]
    frame = saved("a.frame.yaml", f"clouds: [{', '.join(map(str, parts))}]".encode())
    text_pcd = saved("text.pcd", pcd(rows, DATA="ascii")[: -rows.nbytes] + text)
    text_ply = saved("text.ply", ply(rows[:0], "ascii", count=len(rows)) + text)
    table = saved("a.csv", b"x,y,z,intensity\n" + text.replace(b" ", b","))
    formats: list[tuple[str, list[Path], Callable[[], object] | None]] = [
        (".bin", [saved("a.bin", scan.tobytes())], None),
        (".npy", [Path("a.npy")], None),
        (".npy, Fortran doubles", [Path("doubles.npy")], None),
        ("PCD binary", [saved("a.pcd", pcd(rows))], None),
        ("PCD compressed", [Path("packed.pcd")], partial(PointCloud.from_path, "packed.pcd")),
        ("PCD ascii", [text_pcd], partial(np.loadtxt, text_pcd, "f4", skiprows=11)),
        ("PLY binary", [saved("a.ply", ply(rows))], None),
        ("PLY ascii", [text_ply], partial(np.loadtxt, text_ply, "f4", skiprows=9)),
        ("CSV", [table], partial(np.loadtxt, table, delimiter=",", skiprows=1)),
        ("frame of 10 clouds", [frame, *parts], None),
    ]
    for name, inputs, peer in formats:
        line = f"voxelize {inputs[0]} --preset kitti --device cpu -o out/a.npz"
        yield Case(f"voxelize {name}", line, holds("a.npz", voxels), inputs, peer)


def scan_cases(program: Path, points: int, seed: int, address: str) -> Iterator[Case]:
    scan = street(program, points, seed)
    expected = oracle.voxelize(scan, KITTI)
    yield from format_cases(scan, expected.voxels)

    source = [Path("a.bin")]
    in_range = int(oracle.voxelize(scan, KITTI, dynamic=True).num_points.sum())
    line = f"voxelize a.bin --preset kitti --server {address} -o out/a.npz"
    yield Case("voxelize --server", line, holds("a.npz", expected.voxels), source)
    yield Case(
        "sample",
        f"sample --points {points} --seed {seed} -o out/a.bin",
        lambda _: (OUT / "a.bin").read_bytes() == scan.tobytes(),
    )
    line = "inspect a.bin --preset kitti --json"
    yield Case(
        "inspect", line, lambda out: json.loads(out)["fit"]["stats"] == expected.stats, source
    )
    yield Case("explain", "explain a.bin --preset kitti", says(f"{in_range:,} in range"), source)
    yield Case(
        "view",
        "view a.bin --preset kitti -o out/a.png",
        lambda _: len(Image.open(OUT / "a.png").convert("RGB").getcolors(1 << 16) or []) > 100,
        source,
    )

    run(program, "voxelize", "a.bin", "--preset=kitti", "-o", "ours.npz")
    raced = oracle.voxelize(np.random.default_rng(seed).permutation(scan), KITTI)
    same = says(f"voxels of {len(expected.coords):,} pillars")
    for flag, theirs in (("", expected), (" --any-order", raced)):
        np.savez(
            "theirs.npz", voxels=theirs.voxels, coors=theirs.coords, num_points=theirs.num_points
        )
        line = f"compare ours.npz theirs.npz{flag}"
        yield Case(f"compare{flag}", line, same, [Path("ours.npz"), Path("theirs.npz")])


def start_up_cases(address: str) -> Iterator[Case]:
    yield Case("--version", "--version", says("pillarize "))
    saved("cfgs/data.yaml", DATA_SET.encode())
    for name, text, wanted in (
        ("our YAML", SPEC, "max_points: 20"),
        ("OpenPCDet", MODEL, "max_pillars: 7000"),
        ("Autoware", AUTOWARE, "max_pillars: 30000"),
    ):
        yield Case(
            f"config, {name}", "config a.yaml", says(wanted), [saved("a.yaml", text.encode())]
        )
    yield Case("health", f"health {address}", says("is ready"))


def folder_cases(program: Path, seed: int) -> Iterator[Case]:
    streets = [street(program, 120_000, seed + i) for i in range(4)]
    jobs = [
        ("street .bin", streets, "kitti", "raw"),
        ("street .bin", streets, "kitti", "openpcdet"),
        ("street .pcd", streets, "kitti", "raw"),
        ("street .bin", streets, "kitti-voxel", "mean"),
    ]
    if data := os.environ.get("PILLARIZE_TEST_DATA"):
        for name, pattern, width in (
            ("KITTI", "kitti/*00000[0-2].bin", 4),
            ("Waymo", "waymo/*", 5),
        ):
            paths = sorted(Path(data).glob(pattern))
            scans = [np.fromfile(path, "f4").reshape(-1, width) for path in paths]
            jobs.append((f"{name} .bin", scans, name.lower(), "raw"))
    for name, scans, preset, layout in jobs:
        shutil.rmtree("in", ignore_errors=True)
        contents = [pcd(records(s)) if name.endswith(".pcd") else s.tobytes() for s in scans]
        inputs = [saved(f"in/{i}{name[-4:]}", contents[i % len(scans)]) for i in range(FILES)]
        spec = oracle.PRESETS[preset]
        voxels = oracle.decorate(
            oracle.voxelize(scans[(FILES - 1) % len(scans)], spec), spec, layout
        )
        yield Case(
            f"folder of {name}, {preset}, {layout}",
            f"voxelize in --preset {preset} --layout {layout} --device cpu -j {JOBS} -o out/",
            holds(f"{FILES - 1}.npz", voxels),
            inputs,
        )


def floor(inputs: list[Path], sizes: list[int]) -> Callable[[], None]:
    """A folder's files are shared among as many threads as the command uses."""
    threads = JOBS if len(sizes) > 1 else 1
    largest = max([1, *sizes, *(path.stat().st_size for path in inputs)])
    buffers = [memoryview(bytearray(b"1") * largest) for _ in range(threads)]

    def share(thread: int) -> None:
        for i in range(thread, max(len(inputs), len(sizes)), threads):
            if i < len(inputs):
                with open(inputs[i], "rb", buffering=0) as source:
                    source.readinto(buffers[thread])
            if i < len(sizes):
                with open(f"{OUT}/{i}", "wb", buffering=0) as target:
                    target.write(buffers[thread][: sizes[i]])

    def work() -> None:
        run("true")
        list(THREADS.map(share, range(threads)))

    return work


def measure(case: Case, programs: list[Path]) -> str:
    sides: list[Callable[[], object]] = []
    peaks = []
    for program in programs:
        words = [program, *case.line.split()]
        empty_out()
        assert case.check(run("time", "-f%M", "-o", "peak", *words)), words
        peaks.append(int(Path("peak").read_text()) / 1024)
        sides.append(partial(run, *words))
    sizes = [path.stat().st_size for path in OUT.glob("[!.]*")]
    *times, least = best_ms([*sides, floor(case.inputs, sizes)], 5 if len(sizes) > 1 else 2)
    cells = [f"{ms:.1f} ms, {peak:.0f} MiB" for ms, peak in zip(times, peaks, strict=True)]
    peer = f"{best_ms([case.peer], 2)[0]:.1f} ms" if case.peer else ""
    return " | ".join([*cells, f"{least:.1f} ms", f"{times[0] / least:.2f}", peer])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", type=Path, default=[PROGRAMS / "pillarize"])
    parser.add_argument("--only", default="", help="a pattern for the cases, as in 'PCD.* 1,000'")
    parser.add_argument("--seed", type=int, default=1000, help="chooses the streets")
    options = parser.parse_args()
    programs = [path.resolve() for path in options.programs]
    names = " | ".join(map(str, options.programs))
    print(f"| Case | Points | {names} | Floor | Ratio | NumPy's reading alone |")
    print("|---" * (5 + len(programs)) + "|")
    with (
        tempfile.TemporaryDirectory() as folder,
        server("--device=cpu", "--log-level=off") as address,
    ):
        os.chdir(folder)
        groups = [
            ("", start_up_cases(address)),
            *((f"{n:,}", scan_cases(programs[0], n, options.seed, address)) for n in SIZES),
            (f"{FILES} scans", folder_cases(programs[0], options.seed)),
        ]
        for size, cases in groups:
            for case in cases:
                if re.search(options.only, f"{case.name} {size}"):
                    print(f"| {case.name} | {size} | {measure(case, programs)} |", flush=True)


if __name__ == "__main__":
    main()
