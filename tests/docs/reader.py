"""Does what a page says, from the top, in a folder of its own."""

import contextlib
import doctest
import hashlib
import importlib.util
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from manual import ROOT, blocks

import loopback
import pillarize
from gpu_support import missing_gpu

BUILD = Path(pillarize.__file__).parents[2]
DATA = os.environ.get("PILLARIZE_TEST_DATA")
#: Output after which a command must exit with an error status. Any other must exit with 0.
FAILURE = re.compile(r'^(error|different): |"status":"failed"', re.MULTILINE)


def why_missing(need):
    if need == "gpu":
        return missing_gpu()
    if need == "data":
        return None if DATA else "PILLARIZE_TEST_DATA is not set"
    if need == "isolation":
        trial = subprocess.run([*loopback.PREFIX, "true"], capture_output=True, text=True)
        return trial.returncode and f"no network namespace can be made: {trial.stderr}"
    if not shutil.which(need) and not importlib.util.find_spec(need):
        return f"{need} is not installed"
    return None


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return str(listener.getsockname()[1])


def assert_shown(shown, printed):
    assert doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS), (
        f"the page shows\n{shown}but the output is\n{printed}"
    )


class Reader(contextlib.ExitStack):
    def __init__(self, page):
        super().__init__()
        self.unread = list(blocks(page))
        # Sockets need a short path, which tmp_path is not.
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.server = self.enter_context(contextlib.ExitStack())
        self.own = {
            "50051": free_port(),
            "0.0.0.0": "127.0.0.1",
            "/tmp/pillarize.sock": f"{self.folder}/socket",
        }
        links = {"build": BUILD, "examples": ROOT / "examples", "proto": ROOT / "proto"}
        if DATA:
            links["OpenPCDet"] = Path(DATA, "configs/openpcdet").absolute()
        for name, target in links.items():
            (self.folder / name).symlink_to(target)
        environment = os.environ | {"RAY_TMPDIR": str(self.folder)}
        for name, first in [
            ("PATH", f"{BUILD}/bin:{Path(sys.executable).parent}"),
            ("PYTHONPATH", f"{BUILD}/python"),
        ]:
            environment[name] = ":".join(filter(None, [first, os.environ.get(name)]))
        self.process_options = {
            "cwd": self.folder,
            "env": environment,
            "stdout": subprocess.PIPE,
            "text": True,
        }

    def read_through(self, block):
        """Earlier blocks come first, since they may make files or start a server."""
        while (earlier := self.unread.pop(0)) != block:
            with contextlib.suppress(pytest.skip.Exception):
                self.follow(earlier)
        self.follow(block)

    def follow(self, block):
        if "not run" in block.marks:
            pytest.skip(f"an example in the manual ({block.marks['not run']})")
        for need in block.needs:
            if reason := why_missing(need):
                pytest.skip(reason)

        code = self.localize(block.code)
        prefix = loopback.PREFIX if "isolation" in block.needs else ()
        if "from" in block.marks:
            source = (ROOT / block.marks["from"]).read_text()
            assert " ".join(block.code.split()) in " ".join(source.split())
        elif block.file_name:
            (self.folder / block.file_name).parent.mkdir(exist_ok=True)
            (self.folder / block.file_name).write_text(code)
        elif block.language == "sh" and code.startswith("pillarize-server"):
            self.serve(code)
        elif block.language == "sh":
            self.run([*prefix, "bash", "-eo", "pipefail", "-c", code], block.output)
        elif block.language == "console":
            for step in re.split(r"^\$ ", code, flags=re.MULTILINE)[1:]:
                command, shown = step.split("\n", 1)
                self.run(["bash", "-c", command], shown, fails=bool(FAILURE.search(shown)))
        elif block.language == "python":
            self.run([sys.executable, "-c", code], block.output)
        elif block.language == "cpp":
            name = f"example_{hashlib.md5(block.code.encode()).hexdigest()[:8]}"
            addresses = self.localize("127.0.0.1:50051 unix:/tmp/pillarize.sock").split()
            self.run([BUILD / "tests/docs" / name, *addresses], block.output)
        else:
            pytest.fail("nothing checks this block: name its file, or say why it is not run")

    def localize(self, text):
        """Keeps servers on loopback, and away from any that the user has running."""
        return re.sub("|".join(map(re.escape, self.own)), lambda found: self.own[found[0]], text)

    def run(self, command, shown, fails=False):
        done = subprocess.run(command, stderr=subprocess.STDOUT, **self.process_options)
        assert done.returncode in ((1, 2) if fails else (0,)), done.stdout
        if shown is not None:
            assert_shown(self.localize(shown), done.stdout)

    def serve(self, command):
        """The server runs until the page ends, or starts another."""
        self.server.close()
        process = subprocess.Popen(["bash", "-c", f"exec {command}"], **self.process_options)
        self.server.enter_context(process)
        self.server.callback(process.terminate)
        assert process.stdout.readline().startswith("listening on ")
