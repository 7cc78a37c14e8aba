"""A dense `openpcdet` result from the server, beside a grpcio server that only returns its bytes.

PYTHONPATH=build/python python benchmarks/python/wire_speed.py [--device cuda]
"""

import argparse
import contextlib
import multiprocessing
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection

import grpc

import pillarize
from harness import print_heading, print_row, race, require, same_bytes, scans
from server_process import server

UNLIMITED = [("grpc.max_receive_message_length", -1), ("grpc.enable_http_proxy", 0)]


def serve_bytes(sizes: dict[int, int], pipe: Connection) -> None:
    """Answers each size of request with ready-made bytes, with no message to parse or build."""
    replies = {request: b"\1" * reply for request, reply in sizes.items()}
    method = grpc.unary_unary_rpc_method_handler(lambda request, _: replies[len(request)])
    handler = grpc.method_handlers_generic_handler("Bare", {"Call": method})
    server = grpc.server(ThreadPoolExecutor(1), [handler], options=UNLIMITED)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    pipe.send(port)
    with contextlib.suppress(EOFError):
        pipe.recv()


@contextlib.contextmanager
def bare_server(sizes: dict[int, int]) -> Iterator[grpc.UnaryUnaryMultiCallable]:
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(target=serve_bytes, args=(sizes, theirs))
    process.start()
    theirs.close()
    with ours, grpc.insecure_channel(f"127.0.0.1:{ours.recv()}", UNLIMITED) as channel:
        yield channel.unary_unary("/Bare/Call")
    process.join()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--server", default="build/bin/pillarize-server")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()

    spec = pillarize.Spec("kitti", layout="openpcdet")
    frames = scans("KITTI")[:3]
    expected = [tensors(pillarize.Voxelizer(spec)(frame)) for frame in frames]
    requests = {id(frame): frame.tobytes() for frame in frames}
    sizes = {f.nbytes: sum(t.nbytes for t in e) for f, e in zip(frames, expected, strict=True)}
    with (
        tempfile.TemporaryDirectory() as folder,
        server(
            options.server,
            *("--listen", "127.0.0.1:0", "--listen", f"unix:{folder}/socket"),
            *("--device", options.device, "--log-level", "warn"),
        ) as (tcp, unix),
        bare_server(sizes) as bare,
    ):
        clients = {"TCP": pillarize.Client(tcp, spec), "Unix socket": pillarize.Client(unix, spec)}
        for name, client in clients.items():
            for frame, right in zip(frames, expected, strict=True):
                require(same_bytes(tensors(client(frame)), right), name)
        calls = {**clients, "bare grpcio, TCP": lambda frame: bare(requests[id(frame)])}
        times = race(calls, frames, seconds=1.5)
        print(f"server on {clients['TCP'].describe().device}, grpcio {grpc.__version__}")
    print_heading("Path", "µs p50 / p99", "Ratio")
    for name, time in times.items():
        print_row(name, time, f"{times['bare grpcio, TCP'].p50 / time.p50:.2f}x")


def tensors(out: pillarize.Result) -> list:
    return [out.voxels, out.coords, out.num_points]


if __name__ == "__main__":
    main()
