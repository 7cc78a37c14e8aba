"""The stock tritonclient's call to pillarize-server, and to a server that has its replies ready.

PYTHONPATH=build/python:benchmarks/python python benchmarks/ops/triton_speed.py [--device cuda]
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import tritonclient.grpc as triton

import pillarize
from harness import Times, print_heading, print_row, race, require, same_bytes, scans
from server_process import server
from wire_speed import tensors

LISTEN = ("--listen", "127.0.0.1:0")


def infer(client: triton.InferenceServerClient, layout: str, points: np.ndarray) -> list:
    tensor = triton.InferInput("points", points.shape, "FP32")
    tensor.set_data_from_numpy(points)
    result = client.infer("kitti", [tensor], parameters={"layout": layout})
    return [result.as_numpy(name) for name in ("voxels", "coords", "num_points")]


def record(client: triton.InferenceServerClient, layout: str, points: np.ndarray, to: Path) -> None:
    """Stores the server's reply where bare_replies finds it."""
    request = triton.service_pb2.ModelInferRequest(model_name="kitti")
    request.parameters["layout"].string_param = layout
    request.inputs.add(name="points", datatype="FP32", shape=points.shape)
    request.raw_input_contents.append(points.tobytes())
    reply = client._client_stub.ModelInfer(request)
    (to / str(request.ByteSize())).write_bytes(reply.SerializeToString())


def compare(programs: Path, address: str, layout: str, frames: list) -> dict[str, Times]:
    with tempfile.TemporaryDirectory() as folder, triton.InferenceServerClient(address) as ours:
        for frame in frames:
            record(ours, layout, frame, Path(folder))
        with (
            server(programs / "bare_replies", *LISTEN, folder) as (bare_address,),
            triton.InferenceServerClient(bare_address) as bare,
        ):
            calls = {"ours": partial(infer, ours, layout), "bare": partial(infer, bare, layout)}
            for frame in frames:
                right = tensors(pillarize.Voxelizer("kitti", layout=layout)(frame))
                for name, call in calls.items():
                    require(same_bytes(call(frame), right), name)
            return race(calls, frames, seconds=1.5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=Path, default="build/bin")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()

    flags = (*LISTEN, "--device", options.device, "--log-level", "warn")
    with server(options.programs / "pillarize-server", *flags) as (address,):
        print_heading("Scans", "Layout", f"{options.device}, µs p50 / p99", "Bare", "Ratio")
        for name, count in [("KITTI camera view", 1), ("KITTI", 3)]:
            for layout in ("raw", "openpcdet"):
                times = compare(options.programs, address, layout, scans(name)[:count])
                ratio = times["ours"].p50 / times["bare"].p50
                print_row(name, layout, times["ours"], times["bare"], f"{ratio:.2f}x")


if __name__ == "__main__":
    main()
