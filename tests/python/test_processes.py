"""What needs an interpreter of its own: forks, the order of imports, stubs and examples."""

import importlib
import re
from pathlib import Path

import pytest

import pillarize

HERE = Path(__file__).parent


def test_data_loaders_under_fork_and_spawn(torch, run_python, addresses):
    run_python(HERE / "loader_script.py", *addresses.values())


def test_data_loaders_beside_cuda(torch, run_python, gpu):
    run_python(HERE / "loader_script.py")


NEIGHBOURS = """
import importlib, sys
for name in sys.argv[2:]:
    importlib.import_module(name)
import grpc, pillarize, torch
from google.protobuf.wrappers_pb2 import Int32Value
points = torch.from_numpy(pillarize.sample_scan(5000))
client = pillarize.Client(sys.argv[1], "kitti")
with grpc.insecure_channel(sys.argv[1]) as channel:
    health = channel.unary_unary("/grpc.health.v1.Health/Check", None, Int32Value.FromString)
    for _ in range(2):
        assert torch.equal(client(points).voxels, pillarize.Voxelizer("kitti")(points).voxels)
        assert health(b"", timeout=30).value == 1
"""


@pytest.mark.parametrize("ours_first", [True, False])
def test_the_order_of_imports_does_not_matter(torch, run_python, addresses, ours_first):
    names = ["pillarize", "grpc", "google.protobuf.message", "tritonclient.grpc", "torch"]
    names += ["onnxruntime", "pyarrow", "ray"]
    run_python("-c", NEIGHBOURS, addresses["tcp"], *(names if ours_first else reversed(names)))


def test_numpy_alone_starts_no_framework_no_cuda_and_no_thread(run_python):
    script = """
import os, sys, numpy
threads = len(os.listdir("/proc/self/task"))
import pillarize
pillarize.Voxelizer("kitti")(pillarize.sample_scan(1000))
assert "libgrpc" not in open("/proc/self/maps").read()
pillarize.Client("unix:absent", "kitti")
assert not {"torch", "grpc", "google", "ray", "cupy", "jax"} & sys.modules.keys()
assert len(os.listdir("/proc/self/task")) == threads
libraries = open("/proc/self/maps").read()
assert "libcuda" not in libraries and "libpcl" not in libraries
"""
    run_python("-c", script)


@pytest.mark.parametrize("module", ["_native", "_grpc"])
def test_the_stub_declares_what_the_extension_has(module):
    extension = importlib.import_module(f"pillarize.{module}")
    stub = Path(pillarize.__file__).with_name(f"{module}.pyi").read_text()
    stub = re.sub(r"^from \._native .*", "_Result = tuple", stub, flags=re.MULTILINE)
    declared = {}
    exec(compile("from __future__ import annotations\n" + stub, "stub", "exec"), declared)

    def public(namespace):
        return {name for name in namespace if not name.startswith("_")}

    names = set(re.findall(r"^(?:def |class )?([A-Za-z]\w*)[(:]", stub, re.MULTILINE))
    assert names == public(vars(extension))
    for name in names:
        if isinstance(declared.get(name), type):
            assert public(vars(declared[name])) == public(vars(getattr(extension, name)))
