"""The Python client against a real server. test_inputs.py sends it every kind of input."""

import asyncio
import gc
import pickle
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import trustme

import pillarize
from expectations import LAYOUTS, assert_same
from pillarize import AsyncClient, Client, Tls
from server_process import server

local = pillarize.Voxelizer("kitti")


@pytest.fixture
def silent_address():
    """Takes connections, and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield f"127.0.0.1:{listener.getsockname()[1]}"


@pytest.mark.parametrize("layout", LAYOUTS)
def test_replies_equal_local_results(address, scan, layout):
    extras = (
        {}
        if layout == "dynamic"
        else {"dtype": "float16", "fixed_shape": True, "max_pillars": 2000}
    )
    for keys in ({}, extras):
        spec = pillarize.Spec("kitti", layout=layout, **keys)
        batch = [scan, scan[:0], scan[::3]]
        assert_same(Client(address, spec)(batch), pillarize.Voxelizer(spec)(batch))


def test_a_unix_address_uses_shared_memory(addresses, scan):
    assert Client(addresses["tcp"], "kitti")(scan).transport == "compact"
    assert Client(addresses["unix"], "kitti", shared_memory=False)(scan).transport == "compact"
    reply = Client(addresses["unix"], "kitti")(scan)
    assert reply.transport == "shared_memory"
    assert reply.timings.compute > 0


def test_replies_outlive_later_calls_and_the_client(address, scan):
    with Client(address, "kitti") as client:
        held = [client(scan[index:]) for index in range(20)]
    with pytest.raises(pillarize.ServiceError, match="closed"):
        client(scan)
    gc.collect()
    Client(address, "kitti")(scan[::-1])
    for index, reply in enumerate(held):
        assert_same(reply, local(scan[index:]))


def test_a_29_mb_cloud_needs_no_setting(address, scan):
    points = scan.repeat(91, axis=0)
    assert_same(Client(address, "kitti")(points), local(points))


def test_a_field_that_is_matched_loosely_is_not_left_out_of_the_request(address, scan):
    names = ["X", "Y", "Z", "Intensity", *"abcd"]
    records = np.pad(scan, [(0, 0), (0, 4)]).view([(name, "f4") for name in names])[:, 0]
    assert_same(Client(address, "kitti", fill={"intensity": 0})(records), local(scan))


def test_a_servers_refusal_is_typed_and_has_its_message(address, scan):
    client = Client(address, "kitti")
    with pytest.raises(pillarize.ResourceExhausted, match="max-points"):
        client(scan.repeat(101, axis=0))
    assert_same(client(scan), local(scan))


def test_deadlines(silent_address, scan):
    with pytest.raises(pillarize.DeadlineExceeded):
        Client(silent_address, "kitti", timeout=0.05)(scan)
    with pytest.raises(TimeoutError):
        Client(silent_address, "kitti", timeout=1000)(scan, timeout=0.05)
    with pytest.raises(pillarize.DeadlineExceeded):
        next(Client(silent_address, "kitti", timeout=1000).stream([scan], timeout=0.05))
    with pytest.raises(pillarize.InvalidArgument, match="timeout"):
        Client(silent_address, "kitti", timeout=float("nan"))


@pytest.mark.parametrize(
    "wait",
    [
        lambda client, scan: client(scan),
        lambda client, scan: next(client.stream([scan])),
        lambda client, _: client.describe(),
    ],
)
def test_ctrl_c_ends_a_wait_and_a_quiet_handler_does_not(silent_address, scan, wait):
    def waits(number, timeout):
        threading.Timer(0.05, signal.raise_signal, [number]).start()
        wait(Client(silent_address, "kitti", timeout=timeout), scan)

    handled = []
    handlers = {
        signal.SIGINT: signal.default_int_handler,
        signal.SIGUSR1: lambda *_: handled.append(True),
    }
    before = {number: signal.signal(number, handler) for number, handler in handlers.items()}
    try:
        with pytest.raises(KeyboardInterrupt):
            waits(signal.SIGINT, 1000)
        with pytest.raises(pillarize.DeadlineExceeded):
            waits(signal.SIGUSR1, 0.3)
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    assert handled


def test_an_absent_server_is_named(tmp_path, scan):
    client = Client(f"unix:{tmp_path}/absent", "kitti")
    for call in (lambda: client(scan), client.check_health):
        with pytest.raises(pillarize.Unavailable, match="absent"):
            call()


def test_describe_and_health(address):
    client = Client(address, "kitti")
    client.check_health()
    info = client.describe()
    assert (info.version, info.presets) == (pillarize.__version__, pillarize.preset_names())
    assert info.limits["max-points"] == 2_000_000


def test_clients_and_replies_pickle(address, scan):
    client = Client(address, "autoware", columns="x,y,z,intensity", shared_memory=False)
    first = pickle.loads(pickle.dumps(client(scan)))
    again = pickle.loads(pickle.dumps(client))(scan)
    assert_same(again, first)
    assert again.transport == "compact"


def test_threads_share_a_client(address, scan):
    frames = [scan[: 1 + 500 * index] for index in range(32)]
    with ThreadPoolExecutor(8) as pool:
        for frame, reply in zip(frames, pool.map(Client(address, "kitti"), frames), strict=True):
            assert_same(reply, local(frame))


def test_a_stream_is_in_order_and_its_source_may_reuse_one_buffer(address, scan):
    taken = []

    def source():
        buffer = scan[:5000].copy()
        for index in range(12):
            buffer[:] = scan[1000 * index :][:5000]
            taken.append(index)
            yield buffer

    for index, reply in enumerate(Client(address, "kitti", max_in_flight=3).stream(source())):
        assert_same(reply, local(scan[1000 * index :][:5000]))
        assert len(taken) <= index + 3
    assert index == 11


def test_a_stream_may_send_far_ahead(address, scan):
    frames = [scan[: 1 + 100 * index] for index in range(100)]
    replies = Client(address, "kitti", max_in_flight=64, timeout=20).stream(frames)
    for frame, reply in zip(frames, replies, strict=True):
        assert_same(reply, local(frame))


def test_a_stream_goes_on_after_a_failed_call_and_loses_nothing_to_a_failed_source(address, scan):
    def source():
        yield from (scan, scan[:, :2], scan.repeat(101, axis=0), scan[:9])
        raise OSError("the disk has gone")

    replies = Client(address, "kitti").stream(source())
    assert_same(next(replies), local(scan))
    for error in (pillarize.InvalidArgument, pillarize.ResourceExhausted):
        with pytest.raises(error):
            next(replies)
    assert_same(next(replies), local(scan[:9]))
    with pytest.raises(OSError, match="disk"):
        next(replies)
    assert list(replies) == []


def test_asyncio_calls_and_streams(address, scan):
    frames = [scan[index::5] for index in range(5)] * 2

    async def main():
        answered = asyncio.Queue()

        async def live():
            """Each frame waits for the last one's reply, which must not wait for it in turn."""
            for frame in frames:
                yield frame
                await answered.get()

        async with AsyncClient(address, "kitti") as client:
            await client.check_health()
            replies = await asyncio.gather(*map(client, frames))
            replies += [reply async for reply in client.stream(frames)]
            async for reply in client.stream(live()):
                replies.append(reply)
                answered.put_nowait(None)
            with pytest.raises(pillarize.InvalidArgument):
                [reply async for reply in client.stream([scan, scan[:, :2], scan])]
        assert len(asyncio.all_tasks()) == 1
        return replies

    for frame, reply in zip(frames * 3, asyncio.run(main()), strict=True):
        assert_same(reply, local(frame))


def test_an_asyncio_streams_source_may_reuse_one_buffer(address, scan):
    def source():
        buffer = scan[:5000].copy()
        for index in range(12):
            buffer[:] = scan[1000 * index :][:5000]
            yield buffer

    async def main():
        return [reply async for reply in AsyncClient(address, "kitti").stream(source())]

    for index, reply in zip(range(12), asyncio.run(main()), strict=True):
        assert_same(reply, local(scan[1000 * index :][:5000]))


def test_a_waiting_call_leaves_the_loop_running_and_can_be_cancelled(silent_address, scan):
    async def main():
        call = asyncio.create_task(AsyncClient(silent_address, "kitti", timeout=1000)(scan))
        await asyncio.sleep(0.05)
        assert not call.done()
        call.cancel()
        await asyncio.wait([call])
        assert call.cancelled()

    threads = set(threading.enumerate())
    asyncio.run(main())
    gc.collect()
    for thread in set(threading.enumerate()) - threads:
        thread.join(20)
        assert not thread.is_alive()


def test_mutual_tls(server_program, tmp_path, scan):
    ours, others = trustme.CA(), trustme.CA()

    def write(name, blob):
        blob.write_to_path(tmp_path / name)
        return tmp_path / name

    def identity(authority, name):
        issued = authority.issue_cert(name)
        return write(f"{name}.crt", issued.cert_chain_pems[0]), write(
            f"{name}.key", issued.private_key_pem
        )

    ca, (cert, key) = write("ca.crt", ours.cert_pem), identity(ours, "server.test")
    flags = ["--tls-cert", cert, "--tls-key", key, "--tls-client-ca", ca]
    with server(server_program, "--listen", "127.0.0.1:0", "--device", "cpu", *flags) as (address,):
        right = Tls(ca, *identity(ours, "client.test"), server_name="server.test")
        client = pickle.loads(pickle.dumps(Client(address, "kitti", tls=right)))
        assert_same(client(scan), local(scan))
        assert_same(next(client.stream([scan])), local(scan))
        assert_same(asyncio.run(AsyncClient(address, "kitti", tls=right)(scan)), local(scan))

        for wrong in (
            None,
            Tls(ca, server_name="server.test"),
            Tls(ca, *identity(others, "stranger.test"), server_name="server.test"),
            right._replace(ca=write("other.crt", others.cert_pem)),
            right._replace(server_name="other.test"),
        ):
            with pytest.raises(pillarize.Unavailable):
                Client(address, "kitti", tls=wrong).check_health()
        with pytest.raises(pillarize.InvalidArgument, match=r"absent\.key"):
            Client(address, "kitti", tls=right._replace(key=tmp_path / "absent.key"))(scan)
