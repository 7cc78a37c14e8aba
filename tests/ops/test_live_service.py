"""What a live pipeline needs of a server: overlap, fairness, a quick stop and a quick return."""

import asyncio
import contextlib
import itertools
import os
import queue
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
import trustme
from ops_support import ROOT, needs, run

import loopback
import pillarize
from pillarize import AsyncClient, Client, Tls

SCAN = pillarize.sample_scan(20_000)
VOXELS = pillarize.Voxelizer("kitti")(SCAN).voxels
UNLIMITED = [("grpc.max_receive_message_length", -1), ("grpc.use_local_subchannel_pool", 1)]


class Server(subprocess.Popen):
    def __init__(self, program, listen, *flags, prefix=()):
        flags = ("--listen", listen, "--device=cpu", "--metrics=127.0.0.1:0", *flags)
        super().__init__([*prefix, program, *flags], stdout=subprocess.PIPE, text=True)
        self.address, self.metrics = (self.stdout.readline().split()[-1] for _ in range(2))

    def metric(self, series):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        page = direct.open(f"http://{self.metrics}/metrics").read().decode()
        return float(page.split(f"\n{series} ")[1].split()[0])


@pytest.fixture
def start(programs):
    with contextlib.ExitStack() as stack:

        def start(listen="127.0.0.1:0", *flags, **options):
            server = Server(programs / "pillarize-server", listen, *flags, **options)
            stack.enter_context(server)
            stack.callback(server.kill)
            return server

        yield start


@pytest.fixture
def local(tmp_path_factory):
    return f"unix:{tmp_path_factory.mktemp('s')}/socket"


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    for name in ("grpc_proxy", "https_proxy", "http_proxy", "no_proxy", "no_grpc_proxy"):
        monkeypatch.delenv(name, raising=False)


def eventually(condition):
    end = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.002)


def is_right(reply):
    return np.array_equal(reply.voxels, VOXELS)


def test_pipelined_calls_through_shared_memory_overlap(start, local):
    server = start(local, "--workers=4")
    frames = [np.tile(SCAN, (50, 1))] * 8
    client = Client(local, "kitti")
    done = threading.Event()

    def call():
        while not done.is_set():
            assert {reply.transport for reply in client.stream(frames)} == {"shared_memory"}

    with ThreadPoolExecutor() as pool:
        calls = pool.submit(call)
        try:
            eventually(lambda: server.metric("pillarize_requests_in_hand") >= 2)
        finally:
            done.set()
        calls.result()


@pytest.mark.parametrize("kind", ["tcp", "unix"])
def test_a_stream_gives_each_reply_before_the_sensor_has_another_frame(served, kind):
    answered = queue.SimpleQueue()

    def sensor():
        for _ in range(6):
            yield SCAN
            answered.get(timeout=10)

    count = 0
    for reply in Client(served[kind == "unix"], "kitti").stream(sensor()):
        assert is_right(reply)
        answered.put(None)
        count += 1
    assert count == 6


def test_a_dropped_stream_ends_its_thread(served):
    threads = set(threading.enumerate())
    assert is_right(next(Client(served[0], "kitti").stream(itertools.repeat(SCAN))))
    eventually(lambda: set(threading.enumerate()) <= threads)


def test_calls_stuck_on_a_frozen_server_hold_up_no_other_asyncio_call(served):
    async def main(silent):
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        frozen = AsyncClient(silent, "kitti", timeout=20)
        stuck = [asyncio.create_task(frozen(SCAN[:9])) for _ in range(70)]
        await asyncio.sleep(0.05)
        assert is_right(await AsyncClient(served[0], "kitti")(SCAN))
        assert await asyncio.to_thread(int) == 0
        with pytest.raises(pillarize.DeadlineExceeded):
            await frozen(SCAN, timeout=0.1)
        assert not any(call.done() for call in stuck)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        asyncio.run(main(f"127.0.0.1:{listener.getsockname()[1]}"))


@pytest.mark.parametrize("shared_memory", [True, False])
def test_the_limits_bound_the_real_result_and_not_the_largest_possible(start, local, shared_memory):
    server = start(local, "--max-output-bytes=16MiB", "--max-memory-bytes=24MiB")
    client = Client(local, "kitti", layout="openpcdet", shared_memory=shared_memory)
    crowded = np.tile(SCAN[:1000], (40, 1))
    expected = pillarize.Voxelizer(client.spec)([crowded] * 4)
    assert np.array_equal(client([crowded] * 4).voxels, expected.voxels)

    with pytest.raises(pillarize.ResourceExhausted, match="--max-output-bytes"):
        Client(local, "kitti", max_points=60_000, shared_memory=shared_memory)(SCAN)
    for kind in ("pooled", "shared"):
        assert server.metric(f'pillarize_memory_bytes{{kind="{kind}"}}') < 24 << 20


def test_a_slow_reader_on_a_unix_socket_uses_only_its_own_share(start, local, generated):
    server = start(local, "--max-requests=8")
    pb, stubs = generated
    request = pb.VoxelizeRequest(spec=pb.Spec(preset="kitti"), points=[SCAN.tobytes()])
    with (
        grpc.insecure_channel(local, [*UNLIMITED, ("grpc.http2.bdp_probe", 0)]) as slow,
        grpc.insecure_channel(local, UNLIMITED) as other,
    ):
        unread = stubs.VoxelizerStub(slow).VoxelizeStream(iter([request] * 8))
        eventually(lambda: server.metric('pillarize_requests_total{status="UNAVAILABLE"}') > 0)
        assert stubs.VoxelizerStub(other).Voxelize(request).voxels == VOXELS.tobytes()
        unread.cancel()


def test_idle_clients_give_way_to_another(start, local):
    start(local, "--max-shared-bytes=56MiB", "--max-client-shared-bytes=16MiB")
    idle = [Client(local, "kitti") for _ in range(4)]
    held = [client(SCAN) for client in idle for _ in range(12)]
    assert held[-1].transport == "compact"
    kept = held[0]
    del held

    fifth = Client(local, "kitti")
    eventually(lambda: {r.transport for r in [fifth(SCAN) for _ in range(4)]} == {"shared_memory"})
    assert is_right(kept)
    for client in idle:
        reply = client(SCAN)
        assert is_right(reply)
        assert reply.transport == "shared_memory"


@pytest.mark.parametrize("kind", ["tcp", "unix"])
def test_after_a_fork_neither_process_sees_the_others_writes(served, kind):
    script = """
import os, sys, pillarize
client = pillarize.Client(sys.argv[1], "kitti")
scan = pillarize.sample_scan(5000)
out = client(scan)
before = out.voxels.copy()
wait, go = os.pipe()
if os.fork() == 0:
    os.read(wait, 1)
    same = (out.voxels == before).all()
    out.voxels[1:] = 7
    os._exit(0 if same else 1)
out.voxels[0] = 9
os.write(go, b"!")
assert os.wait()[1] == 0, "the child saw the parent's write"
assert (out.voxels[1:] == before[1:]).all(), "the parent saw the child's write"
del out
for _ in range(3):
    assert (client(scan).voxels == before).all()
"""
    environment = {**os.environ, "PYTHONPATH": os.path.dirname(pillarize.__path__[0])}
    run(sys.executable, "-c", script, served[kind == "unix"], env=environment)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_stop_after_a_large_reply_is_prompt_and_clean(start, local, generated, number):
    pb, stubs = generated
    request = pb.VoxelizeRequest(spec=pb.Spec(preset="kitti", fixed_shape=True), points=[b""])
    for _ in range(5):
        server = start(local)
        with grpc.insecure_channel(local, UNLIMITED) as channel:
            stubs.VoxelizerStub(channel).Voxelize(request)
            server.send_signal(number)
            # Shutting gRPC down often takes 10 s after such a reply.
            assert server.wait(timeout=7) == 0
        assert not os.path.exists(local.removeprefix("unix:"))


def test_under_nohup_a_hangup_is_ignored(start):
    server = start(prefix=["sh", "-c", 'trap "" HUP; exec "$@"', "sh"])
    server.send_signal(signal.SIGHUP)
    time.sleep(0.1)
    assert is_right(Client(server.address, "kitti")(SCAN))


class Resolver(threading.Thread):
    """A DNS server on loopback. While it is `up` every name is 127.0.0.1, and else none is."""

    def __init__(self):
        super().__init__(daemon=True)
        self.up = False
        self.socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self.socket.bind(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self.socket.getsockname()[1]}"
        self.start()

    def run(self):
        while True:
            query, asker = self.socket.recvfrom(512)
            question = query[12 : query.index(0, 12) + 5]
            answers = self.up and question.endswith(b"\0\1\0\1")
            header = query[:2] + struct.pack("!5H", 0x8180 if self.up else 0x8183, 1, answers, 0, 0)
            record = struct.pack("!3HIH4B", 0xC00C, 1, 1, 1, 4, 127, 0, 0, 1)
            self.socket.sendto(header + question + record * answers, asker)


def test_the_first_call_after_a_dns_outage_is_served(served):
    resolver = Resolver()
    target = f"dns://{resolver.address}/pillarize.test.:{served[0].split(':')[1]}"
    failing, waiting = Client(target, "kitti"), Client(target, "kitti", wait_for_ready=True)
    with ThreadPoolExecutor() as pool:
        waited = pool.submit(waiting, SCAN, timeout=100)
        end = time.monotonic() + float(os.environ.get("PILLARIZE_OUTAGE_SECONDS", 3))
        while time.monotonic() < end:
            with pytest.raises(pillarize.Unavailable):
                failing(SCAN[:9])
        resolver.up = True
        time.sleep(0.5)
        assert is_right(failing(SCAN))
        assert is_right(waited.result(timeout=10))


def test_a_list_of_addresses_works_with_tls(start, tmp_path):
    authority, numbers = trustme.CA(), itertools.count()

    def write(blob):
        blob.write_to_path(path := tmp_path / f"{next(numbers)}.pem")
        return path

    def identity(name, issuer=authority):
        issued = issuer.issue_cert(name)
        return write(issued.cert_chain_pems[0]), write(issued.private_key_pem)

    def replica(host, *certified):
        cert, key = identity(*certified)
        return start(f"{host}:0", "--tls-cert", cert, "--tls-key", key, "--tls-client-ca", ca)

    def client(*replicas):
        return Client("ipv4:" + ",".join(r.address for r in replicas), "kitti", tls=tls)

    ca = write(authority.cert_pem)
    tls = Tls(ca, *identity("client.test"))
    good = [replica(host, host) for host in ("127.0.0.1", "127.0.0.2")]
    both = client(*good)
    eventually(
        lambda: is_right(both(SCAN)) and all(r.metric("pillarize_frames_total") for r in good)
    )
    assert is_right(next(both.stream([SCAN])))

    misnamed = replica("127.0.0.1", "127.0.0.9")
    stranger = replica("127.0.0.2", "127.0.0.2", trustme.CA())
    with pytest.raises(pillarize.Unavailable):
        client(misnamed, stranger).check_health()


def test_a_list_of_addresses_is_not_sent_to_a_proxy(served, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        monkeypatch.setenv("https_proxy", f"http://127.0.0.1:{proxy.getsockname()[1]}")
        assert is_right(Client(f"ipv4:///{served[0]},{served[0]}", "kitti", timeout=5)(SCAN))


def test_the_images_address_serves_ipv4_and_ipv6(programs):
    has_ipv6 = [sys.executable, "-c", "from socket import *; socket(AF_INET6).bind(('::1', 0))"]
    if subprocess.run([*loopback.PREFIX, *has_ipv6], capture_output=True).returncode:
        pytest.skip("no network namespace with IPv6 can be made")
    listen = (ROOT / "docker/Dockerfile").read_text().split("PILLARIZE_LISTEN=")[1].split(",")[0]
    script = """
    "$0"/pillarize-server --device cpu --allow-plaintext --listen "$1" |
      { read ready; "$0"/pillarize-probe 127.0.0.1:50051 && "$0"/pillarize-probe '[::1]:50051'
        echo $? > "$2"; } &
    until [ -s "$2" ]; do sleep 0.05; done; cat "$2"
    """
    with tempfile.NamedTemporaryFile() as status:
        assert run(*loopback.PREFIX, "sh", "-c", script, programs, listen, status.name) == "0\n"


@needs("protoc-gen-go")
def test_go_stubs_can_be_generated(tmp_path):
    run("protoc", f"-I{ROOT}/proto", f"--go_out={tmp_path}", "pillarize/v1/voxelizer.proto")
    assert "package pillarizev1" in (tmp_path / "pillarize/v1/voxelizer.pb.go").read_text()
