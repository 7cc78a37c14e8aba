import os
import subprocess
import sys
from pathlib import Path

import pytest

import pillarize
from gpu_support import missing_gpu
from server_process import server

ROOT = Path(__file__).parents[2]
PACKAGE = Path(pillarize.__file__).parent


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("PILLARIZE_TEST_DATA"):
        pytest.skip("PILLARIZE_TEST_DATA is not set")
    return Path(os.environ["PILLARIZE_TEST_DATA"])


@pytest.fixture(scope="session")
def why_no_gpu():
    return missing_gpu()


@pytest.fixture(scope="session")
def gpu(why_no_gpu):
    if why_no_gpu:
        pytest.skip(why_no_gpu)


@pytest.fixture(scope="session", params=["cpu", "cuda"])
def device(request, why_no_gpu):
    if request.param == "cuda" and why_no_gpu:
        pytest.skip(why_no_gpu)
    return request.param


@pytest.fixture(scope="session")
def torch():
    return pytest.importorskip("torch", reason="PyTorch is not installed: see scripts/setup all")


@pytest.fixture(scope="session")
def scan():
    points = pillarize.sample_scan(20_000)
    points.flags.writeable = False
    return points


@pytest.fixture(scope="session")
def server_program():
    program = PACKAGE.parents[1] / "bin/pillarize-server"
    if not program.exists():
        pytest.skip("pillarize-server is not built")
    return program


@pytest.fixture(scope="session")
def addresses(server_program, tmp_path_factory):
    """A server on the GPU if there is one, by the kind of its address."""
    socket = tmp_path_factory.mktemp("server") / "socket"
    listen = ["--listen", "127.0.0.1:0", "--listen", f"unix:{socket}"]
    with server(server_program, *listen, "--max-points", "2000000") as (tcp, unix):
        yield {"tcp": tcp, "unix": unix}


@pytest.fixture(params=["tcp", "unix"])
def address(request, addresses):
    return addresses[request.param]


@pytest.fixture(scope="session")
def run_python():
    """Runs a fresh interpreter that finds the same modules, and returns what it printed."""
    folders = [PACKAGE.parent, ROOT / "tests", ROOT / "examples/python"]
    paths = [*map(str, folders), *filter(None, [os.environ.get("PYTHONPATH")])]
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(paths)}
    # Each of Ray's and PyTorch's workers would spend seconds compiling the same modules again.
    env.pop("PYTHONDONTWRITEBYTECODE", None)

    def run(*arguments, prefix=(), timeout=200):
        command = [*prefix, sys.executable, *map(str, arguments)]
        done = subprocess.run(
            command, cwd=ROOT, env=env, capture_output=True, text=True, timeout=timeout
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run
