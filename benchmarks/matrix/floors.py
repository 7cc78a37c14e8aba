"""The least that a job's bytes cost on each route, and its arithmetic, in microseconds."""

import functools
import itertools
import socket
import subprocess
import threading
from pathlib import Path

import numpy as np

from job import Job, median_time


def sizes(job: Job) -> tuple[int, int]:
    return sum(a.nbytes for a in job.inputs), sum(a.nbytes for a in job.outputs)


def compact_bytes(job: Job) -> int:
    """The result without its padding or canvas, which is what the SDK's replies carry."""
    voxels, canvas = job.pillars.voxels, job.pillars.canvas
    if voxels is None or voxels.ndim == 2:
        return sizes(job)[1] - (0 if canvas is None else canvas.nbytes)
    return 4 * len(job.spec.fields) * int(job.pillars.num_points.sum()) + 20 * len(voxels)


@functools.cache
def multiply_add(device: str) -> float:
    """One of those in a large float32 matrix product."""
    if device == "cpu":
        square = np.random.default_rng(0).random((1024, 1024), np.float32)
        return median_time(lambda _: square @ square) / 1024**3
    import torch

    on_gpu = torch.rand((4096, 4096), device="cuda")
    return median_time(lambda _: (on_gpu @ on_gpu, torch.cuda.synchronize())) / 4096**3


def arithmetic(job: Job, device: str) -> float:
    """The encoder's products. A layer takes the pooled inputs once for each pillar."""
    if not job.widths:
        return 0
    rows, pillars = int(job.pillars.num_points.sum()), len(job.pillars.coords)
    later = sum(inputs * outputs for inputs, outputs in itertools.pairwise(job.widths))
    count = rows * len(job.spec.channels) * job.widths[0] + (rows + pillars) * later
    return count * multiply_add(device)


def memory(job: Job) -> float:
    """Reads the points and clears the result."""
    points, result = (np.ones(size, np.uint8) for size in sizes(job))
    return median_time(lambda _: (points.max(), result.fill(0)))


def gpu_memory(job: Job) -> float:
    """One copy that reads and writes as many bytes in all, and the wait for it."""
    import torch

    a, b = torch.zeros((2, sum(sizes(job)) // 32 * 16), dtype=torch.uint8, device="cuda")
    stream = torch.cuda.current_stream()
    return median_time(lambda _: (a.copy_(b), stream.synchronize()))


def bus(job: Job) -> float:
    """Points up from ordinary memory, the result down into pinned memory, and one wait."""
    import torch

    points, result = (torch.ones(size, dtype=torch.uint8) for size in sizes(job))
    result = result.pin_memory()
    up, down = points.cuda(), result.cuda()
    stream = torch.cuda.current_stream()
    return median_time(
        lambda _: (up.copy_(points, True), result.copy_(down, True), stream.synchronize())
    )


def files(job: Job, folder: Path) -> float:
    """A process that reads the points, and one that writes the result."""
    read, written = sizes(job)
    (folder / "floor.in").write_bytes(bytes(read))
    commands = [
        ["dd", "if=floor.in", "of=/dev/null", "bs=1M", "status=none"],
        ["dd", "if=/dev/zero", "of=floor.out", f"count={written}B", "bs=1M", "status=none"],
    ]
    return median_time(lambda _: [subprocess.run(c, cwd=folder, check=True) for c in commands])


def loopback(family: socket.AddressFamily, sent: int, received: int) -> float:
    """A round trip of that many bytes over a plain socket."""
    request, reply = bytearray(sent), bytearray(received)

    def answer(peer: socket.socket) -> None:
        with peer:
            incoming = bytearray(sent)
            while peer.recv_into(incoming, sent, socket.MSG_WAITALL):
                peer.sendall(reply)

    if family == socket.AF_UNIX:
        ours, theirs = socket.socketpair()
    else:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            ours = socket.create_connection(listener.getsockname())
            theirs = listener.accept()[0]
        for end in (ours, theirs):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    threading.Thread(target=answer, args=(theirs,)).start()
    with ours:
        incoming = bytearray(received)
        return median_time(
            lambda _: (ours.sendall(request), ours.recv_into(incoming, 0, socket.MSG_WAITALL))
        )
