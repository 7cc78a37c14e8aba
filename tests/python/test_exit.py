"""The interpreter exits with status 0, whatever call its daemon threads are in."""

import re
import socket
from pathlib import Path

import pytest

SCRIPT = """
import pathlib, sys, threading, time
import pillarize

address, folder = sys.argv[1], pathlib.Path(sys.argv[2])
points = pillarize.sample_scan(20_000)
voxelize = pillarize.Voxelizer("kitti")
client = pillarize.Client(address, "kitti", timeout=600)
out = voxelize(points)
points.tofile(folder / "scan.bin")

class SlowPath:
    def __fspath__(self):
        time.sleep(0.001)
        return str(folder / "scan.bin")

{setup}
started = threading.Semaphore(0)

def repeat(call):
    {warm_up}
    started.release()
    while True:
        call()

calls = 2 * [{calls}]
threads = [threading.Thread(target=repeat, args=[call], daemon=True) for call in calls]
for thread in threads:
    thread.start()
assert all(started.acquire(timeout=100) for _ in calls)
time.sleep(0.1)
assert all(thread.is_alive() for thread in threads)
"""

LOCAL = [
    "voxelize(points)",
    "pillarize.Voxelizer('waymo', threads=2, fields='x,y,z,intensity')([points, points])",
    "pillarize.scatter(out.voxels[:, 0], out.coords, out.grid_size, 1)",
    "pillarize.sample_scan(5000)",
    "pillarize.Voxelizer('kitti', encoder=pillarize.Encoder([([[1] * 4], [0])]))(points)",
    "pillarize.read_scan(SlowPath(), 'kitti')",
    "pillarize.save_result(folder / f'{threading.get_ident()}.npz', out)",
]
REMOTE = [
    "client(points)",
    "list(client.stream([points] * 3))",
    "list(client.stream(iter([points] * 3)))",
    "client.check_health()",
]


@pytest.fixture
def exits(run_python, tmp_path):
    def run(calls, address="unix:absent", setup="", warm_up="call()"):
        functions = ", ".join(f"lambda: {call}" for call in calls)
        script = SCRIPT.format(setup=setup, calls=functions, warm_up=warm_up)
        return run_python("-c", script, address, tmp_path)

    return run


def test_in_local_calls(exits):
    exits(LOCAL)


def test_in_calls_to_a_server(exits, address):
    exits(REMOTE, address)


def test_in_calls_that_never_end(exits):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        calls = ["client(points)", "client.check_health()"]
        exits(calls, f"127.0.0.1:{silent.getsockname()[1]}", warm_up="")


def test_in_calls_with_pytorch(exits, torch, device):
    setup = f"import torch; points = torch.tensor(points).to('{device}'); out = voxelize(points)"
    exits([LOCAL[0], LOCAL[2]], setup=setup)


def test_an_atexit_handler_can_still_wait_for_a_thread(run_python):
    script = """
import atexit, threading
def finish():
    go.set()
    thread.join()
atexit.register(finish)
import pillarize
go = threading.Event()
work = lambda: go.wait() and print(len(pillarize.sample_scan(1000)))
thread = threading.Thread(target=work, daemon=True)
thread.start()
"""
    assert run_python("-c", script) == "1000\n"


def test_every_binding_uses_our_guards():
    sources = (Path(__file__).parents[2] / "client/python/src").iterdir()
    users = [file.name for file in sources if re.search("gil_scoped_", file.read_text())]
    assert users == ["gil.hpp"]
