"""A server's named models and their encoders, through every kind of client."""

import asyncio
import csv
import json
import os
import pickle
import struct
import subprocess
import zlib
from pathlib import Path

import grpc
import numpy as np
import pytest
from ops_support import ROOT, digest

import pillarize
from gpu_support import missing_gpu
from pillarize import AsyncClient, Client
from server_process import server

SCAN = pillarize.sample_scan(5000)
SPEC = pillarize.Spec("kitti", layout="openpcdet", range=[0, -20.48, -3, 30.72, 20.48, 1])
RANDOM = np.random.default_rng(1)
LAYER = RANDOM.normal(size=(8, 10)).astype("f4"), RANDOM.normal(size=8).astype("f4")
ENCODER = pillarize.Encoder([LAYER])
UNLIMITED = [("grpc.max_receive_message_length", -1)]


def write_weights(path):
    header, start = {}, 0
    for name, array in zip(("weight", "bias"), LAYER, strict=True):
        offsets = [start, start := start + array.nbytes]
        entry = {"dtype": "F32", "shape": array.shape, "data_offsets": offsets}
        header[f"pfn_layers.0.linear.{name}"] = entry
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + b"".join(map(bytes, LAYER)))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    (folder / "spec.yaml").write_text(SPEC.to_yaml())
    (folder / "other.yaml").write_text(pillarize.Spec(SPEC, max_points=9).to_yaml())
    (folder / "five.yaml").write_text("preset: kitti\ndefault_columns: [x, y, z, intensity, n]")
    write_weights(folder / "weights.safetensors")
    return folder


def serving(programs, folder, spec, weights, *flags):
    return server(
        programs / "pillarize-server",
        *("--listen", "127.0.0.1:0", "--listen", f"unix:{folder}/socket"),
        *("--model", f"pillars={spec}", "--encoder", f"pillars={weights}", *flags),
    )


@pytest.fixture(scope="module")
def addresses(programs, folder):
    files = folder / "spec.yaml", folder / "weights.safetensors"
    flags = "--model", f"five={folder}/five.yaml", "--max-output-bytes", "8MiB"
    with serving(programs, folder, *files, *flags) as both:
        yield both


@pytest.fixture(params=[0, 1], ids=["tcp", "unix"])
def address(request, addresses):
    return addresses[request.param]


def assert_same(reply, expected):
    assert (reply.spec, reply.stats) == (expected.spec, expected.stats)
    for name in ("voxels", "coords", "num_points", "features", "canvas"):
        ours, right = getattr(reply, name), getattr(expected, name)
        assert (ours is None) == (right is None), name
        if right is not None:
            assert (ours.shape, ours.tobytes()) == (right.shape, right.tobytes()), name


def by_stub(generated, address, points, **keys):
    request = generated[0].VoxelizeRequest(points=[points.tobytes()], **keys)
    with grpc.insecure_channel(address, UNLIMITED) as channel:
        return generated[1].VoxelizerStub(channel).Voxelize(request)


def by_triton(address, model, points, *outputs, **parameters):
    triton = pytest.importorskip("tritonclient.grpc")
    tensor = triton.InferInput("points", points.shape, "FP32")
    tensor.set_data_from_numpy(points)
    wanted = [triton.InferRequestedOutput(name) for name in outputs]
    with triton.InferenceServerClient(address) as client:
        reply = client.infer(model, [tensor], outputs=wanted, parameters=parameters)
        return reply, client.get_model_metadata(model)


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"canvas": True},
        {"canvas": True, "channels_last": True, "dtype": "float16"},
        {"canvas": True, "fixed_shape": True, "max_pillars": 500, "keep_pillars": "nearest"},
        {"packed": True, "capped": False},
    ],
)
def test_a_named_model_gives_what_a_voxelizer_does(address, keys):
    batch = [SCAN, SCAN[:0], SCAN[::2]]
    expected = pillarize.Voxelizer(SPEC, encoder=ENCODER, **keys)(batch)
    client = Client(address, model="pillars", **keys)
    assert_same(next(client.stream([batch])), expected)
    assert_same(pickle.loads(pickle.dumps(client))(batch), expected)
    assert_same(asyncio.run(AsyncClient(address, model="pillars", **keys)(batch)), expected)


def test_a_client_learns_a_model_from_the_server(address):
    client = Client(address, model="pillars")
    assert client.spec == SPEC
    assert client.describe().encoders == {
        "pillars": (10, 8, zlib.crc32(b"".join(map(bytes, LAYER))))
    }
    for keys, cause in [
        ({"model": "nope"}, "this server has five, pillars"),
        ({"model": "five", "canvas": True}, "encoder"),
        ({"model": "pillars", "layout": "raw"}, "10 channels"),
    ]:
        with pytest.raises(pillarize.InvalidArgument, match=cause):
            Client(address, **keys)(SCAN)
    for keys in ({"model": "pillars"}, {"canvas": True}):
        with pytest.raises(pillarize.InvalidArgument, match="model"):
            Client(address, "kitti", **keys)


def test_the_limits_count_the_canvas(address):
    batch = [SCAN[:9]] * 6
    assert len(Client(address, model="pillars")(batch).stats) == 6
    with pytest.raises(pillarize.ResourceExhausted, match="--max-output-bytes"):
        Client(address, model="pillars", canvas=True)(batch)


def test_stubs_and_tritons_clients_get_features_and_the_canvas(addresses, generated):
    expected = pillarize.Voxelizer(SPEC, encoder=ENCODER, canvas=True, channels_last=True)(SCAN)
    reply = by_stub(generated, addresses[0], SCAN, model="pillars", canvas=True, channels_last=True)
    assert (reply.voxels, reply.features) == (b"", expected.features.tobytes())
    assert np.array_equal(
        np.frombuffer(reply.canvas, "f4").reshape(reply.canvas_shape), expected.canvas
    )

    reply, metadata = by_triton(addresses[0], "pillars", SCAN)
    assert np.array_equal(reply.as_numpy("features"), expected.features)
    assert reply.as_numpy("canvas") is None
    assert {each.name: list(each.shape) for each in metadata.outputs}["features"] == [-1, 8]
    reply, _ = by_triton(addresses[0], "pillars", SCAN, "canvas", channels_last=True)
    assert np.array_equal(reply.as_numpy("canvas"), expected.canvas)


def test_a_models_columns_are_those_of_its_config(addresses, generated):
    five = np.pad(SCAN, [(0, 0), (0, 1)])
    voxels = pillarize.Voxelizer("kitti")(SCAN).voxels
    assert by_stub(generated, addresses[0], five, model="five").voxels == voxels.tobytes()
    assert np.array_equal(Client(addresses[1], model="five")(five).voxels, voxels)
    reply, metadata = by_triton(addresses[0], "five", five)
    assert np.array_equal(reply.as_numpy("voxels"), voxels)
    assert list(metadata.inputs[0].shape) == [-1, 5]


def test_a_client_refuses_a_model_whose_spec_has_changed(programs, folder, tmp_path_factory):
    place, weights = tmp_path_factory.mktemp("s"), folder / "weights.safetensors"
    client = Client(f"unix:{place}/socket", model="pillars", wait_for_ready=True)
    for _ in range(2):
        with serving(programs, place, folder / "spec.yaml", weights):
            assert client(SCAN).features.shape[1] == 8
    with (
        serving(programs, place, folder / "other.yaml", weights),
        pytest.raises(pillarize.InvalidArgument, match="another spec"),
    ):
        client(SCAN)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--encoder a=weights.safetensors", "no --model has that name"),
        ("--model a=five.yaml --encoder a=weights.safetensors", "10 channels"),
        ("--model a=spec.yaml --encoder a=absent.onnx", "absent.onnx"),
    ],
)
def test_an_encoder_that_cannot_work_stops_the_start(programs, folder, flags, cause):
    command = [programs / "pillarize-server", "--listen=127.0.0.1:0", *flags.split()]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=20)
    assert done.returncode == 2
    assert cause in done.stderr


with open(ROOT / "tests/golden/encoders.tsv") as table:
    GOLDEN = list(csv.DictReader(table, delimiter="\t"))


@pytest.fixture(scope="module", params=GOLDEN, ids=lambda row: row["preset"])
def trained(request, programs, tmp_path_factory):
    """A row of the golden table, its scan, and the addresses of a server that has its model."""
    if not os.environ.get("PILLARIZE_TEST_DATA"):
        pytest.skip("PILLARIZE_TEST_DATA is not set")
    row, data = request.param, Path(os.environ["PILLARIZE_TEST_DATA"])
    spec, place = (
        pillarize.Spec(row["preset"], channels=row["channels"]),
        tmp_path_factory.mktemp("s"),
    )
    (place / "spec.yaml").write_text(spec.to_yaml())
    points = np.fromfile(data / row["file"], "f4").reshape(-1, len(spec.fields))
    with serving(programs, place, place / "spec.yaml", data / row["encoder"]) as both:
        yield row, points, both


def test_trained_encoders_give_the_golden_features_by_every_path(trained, generated):
    row, points, (tcp, unix) = trained
    for address in (tcp, unix):
        client = Client(address, model="pillars", canvas=True)
        for reply in (client(points), next(client.stream([points]))):
            assert digest(reply.features) == row["features"]
            _, _, y, x = reply.coords.T
            assert np.array_equal(reply.canvas[0, :, y, x], reply.features)
    assert digest(by_stub(generated, tcp, points, model="pillars").features) == row["features"]
    assert digest(by_triton(tcp, "pillars", points)[0].as_numpy("features")) == row["features"]


def test_a_trained_encoders_canvas_stays_on_the_gpu(trained):
    if reason := missing_gpu():
        pytest.skip(reason)
    row, points, (tcp, unix) = trained
    on_gpu = pytest.importorskip("torch").from_numpy(points).cuda()
    canvas = Client(tcp, model="pillars", canvas=True)(points).canvas
    for address, transport in [(unix, "device_memory"), (tcp, "compact")]:
        for reply in Client(address, model="pillars", canvas=True).stream([on_gpu] * 3):
            assert (reply.transport, reply.canvas.device) == (transport, on_gpu.device)
            assert digest(reply.features.cpu().numpy()) == row["features"]
            assert np.array_equal(reply.canvas.cpu().numpy(), canvas)
