"""Times every feature through every interface at three sizes, and ranks them by their floors.

export PYTHONPATH=build/python:benchmarks/python OMP_NUM_THREADS=1
python benchmarks/matrix/matrix.py [--device cuda]
"""

import argparse
import contextlib
import functools
import json
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import floors
import interfaces
import pillarize
from features import FEATURES, SIZES, resized
from harness import print_row
from job import Job, Timing, clock
from server_process import server


class Column(NamedTuple):
    time: Callable[[Job], Timing | None]
    floor: Callable[[Job], float]


def start(
    stack: contextlib.ExitStack, programs: Path, folder: Path, device: str
) -> dict[str, Column]:
    """Starts what the interfaces need, and prints how long that took."""
    flags = ["--listen", "127.0.0.1:0", "--listen", f"unix:{folder}/socket", "--device", device]
    for feature in {f.model: f for f in FEATURES.values() if f.widths}.values():
        flags += feature.save_model(folder)
    serving = server(programs / "pillarize-server", *flags, "--log-level", "warn")
    taken, (tcp, unix) = clock(lambda: stack.enter_context(serving))
    print(f"The server is listening after {taken / 1000:.0f} ms.")
    script = f"import pillarize; pillarize.Voxelizer('kitti', device='{device}')"
    python_alone, python_ready = (
        clock(functools.partial(subprocess.run, [sys.executable, "-c", text], check=True))[0]
        for text in ("import numpy", script)
    )
    print(f"Python has a voxelizer {(python_ready - python_alone) / 1000:.0f} ms after NumPy.")
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    program = stack.enter_context(subprocess.Popen([programs / "matrix_native", device], **pipes))

    bind = functools.partial
    host = functools.lru_cache(1)(floors.memory if device == "cpu" else floors.bus)
    resident = functools.lru_cache(1)(floors.gpu_memory)

    def over_tcp(reply_bytes: Callable[[Job], int]) -> Callable[[Job], float]:
        return lambda job: (
            host(job) + floors.loopback(socket.AF_INET, floors.sizes(job)[0], reply_bytes(job))
        )

    on_gpu = {
        "C++ resident": Column(bind(interfaces.native, program, folder, device), resident),
        "PyTorch": Column(interfaces.pytorch, resident),
        "CuPy": Column(interfaces.cupy, resident),
    }
    has_avx512 = "AVX-512" in pillarize.describe_device(device)
    return {
        **({} if device == "cpu" else on_gpu),
        "C++": Column(bind(interfaces.native, program, folder, "cpu"), host),
        "NumPy": Column(bind(interfaces.python, device), host),
        **({"NumPy, AVX2": Column(interfaces.avx2, host)} if has_avx512 else {}),
        "Shared memory": Column(
            bind(interfaces.client, unix),
            lambda job: host(job) + floors.loopback(socket.AF_UNIX, 1, 1),
        ),
        "TCP": Column(bind(interfaces.client, tcp), over_tcp(floors.compact_bytes)),
        "Triton": Column(bind(interfaces.triton, tcp), over_tcp(lambda job: floors.sizes(job)[1])),
        "Command": Column(
            bind(interfaces.command, programs / "pillarize", folder, device),
            bind(floors.files, folder=folder),
        ),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scan", type=Path, help="an [N, 4] .npy; by default a generated street")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--programs", type=Path, default=Path("build/bin"))
    parser.add_argument("--features", nargs="*", default=[""], help="words in their names")
    parser.add_argument("--interfaces", nargs="*", default=[""], help="words in their names")
    parser.add_argument("--sizes", nargs="*", type=int, default=[0, 1, 2], help="from 0 to 2")
    parser.add_argument("--json", type=Path, help="also writes every figure here")
    options = parser.parse_args()
    scan = np.load(options.scan) if options.scan else pillarize.sample_scan(seed=2027)
    scan = np.ascontiguousarray(scan, np.float32)

    def chosen(table: dict[str, Any], words: list[str]) -> dict[str, Any]:
        return {name: item for name, item in table.items() if any(w in name for w in words)}

    cells = []
    with contextlib.ExitStack() as stack:
        print(pillarize.describe_device(options.device))
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        columns = start(stack, options.programs.resolve(), folder, options.device)
        columns = chosen(columns, options.interfaces)
        for size in (SIZES[i] for i in options.sizes):
            print(f"\n{size.capitalize()}: µs, and times the floor\n")
            print_row("Feature", *columns)
            print("|---" * (len(columns) + 1) + "|")
            for name, feature in chosen(FEATURES, options.features).items():
                job = Job(feature, resized(scan, size), folder)
                row = []
                for interface, column in columns.items():
                    if timing := column.time(job):
                        floor = max(column.floor(job), floors.arithmetic(job, options.device))
                        where = {"feature": name, "size": size, "interface": interface}
                        cells.append(
                            {
                                **where,
                                **timing._asdict(),
                                "floor": floor,
                                "bytes": sum(floors.sizes(job)),
                            }
                        )
                    row.append(
                        f"{timing.median:,.0f} ({timing.median / floor:.1f})" if timing else ""
                    )
                print_row(name, *row)
    if options.json:
        options.json.write_text(json.dumps(cells))

    print("\nFurthest from the floor:")
    for cell in sorted(cells, key=lambda cell: -cell["median"] / cell["floor"])[:10]:
        print("{feature}, {size}, {interface}: {median:,.0f} µs, floor {floor:,.0f}".format(**cell))

    print_growth(cells, "time", "median", "floor")
    print_growth(cells, "memory", "held", "bytes")


def print_growth(cells: list[dict[str, Any]], what: str, ours: str, least: str) -> None:
    print(f"\nSteepest growth in {what} from a scan to ten, beside that of the {least}:")
    scan_cells = {(c["feature"], c["interface"]): c for c in cells if c["size"] == SIZES[1]}
    growth = [
        (ten[ours] / one[ours], ten[least] / one[least], *key)
        for ten in cells
        if ten["size"] == SIZES[2]
        and (one := scan_cells.get(key := (ten["feature"], ten["interface"])))
        and one[ours]
    ]
    for found, expected, *key in sorted(growth, reverse=True)[:10]:
        print(f"{', '.join(key)}: {found:.1f}x, against {expected:.1f}x")


if __name__ == "__main__":
    main()
