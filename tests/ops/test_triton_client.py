"""The Open Inference Protocol, through the stock tritonclient and Triton's other tools."""

import json
import os
import sys
from pathlib import Path

import grpc
import numpy as np
import pytest
import tritonclient.grpc as triton
from ops_support import GOLDEN_TENSORS, digest, needs, run
from tritonclient.grpc import service_pb2, service_pb2_grpc

import pillarize

SCAN = pillarize.sample_scan(20_000)
TENSORS = (*GOLDEN_TENSORS, "num_pillars", "point_to_pillar")
HALF = {"layout": "openpcdet", "dtype": "float16", "max_pillars": 100, "fixed_shape": True}


@pytest.fixture
def client(served):
    with triton.InferenceServerClient(served[0]) as connected:
        yield connected


@pytest.fixture
def stub(served):
    """For requests that the client refuses to make."""
    with grpc.insecure_channel(served[0], [("grpc.max_receive_message_length", -1)]) as channel:
        yield service_pb2_grpc.GRPCInferenceServiceStub(channel)


def tensor(values, name="points"):
    made = triton.InferInput(name, values.shape, triton.np_to_triton_dtype(values.dtype))
    made.set_data_from_numpy(values)
    return made


def outputs(*names):
    return [triton.InferRequestedOutput(name) for name in names]


def message(points=SCAN):
    request = service_pb2.ModelInferRequest(model_name="kitti")
    request.inputs.add(name="points", datatype="FP32", shape=points.shape)
    return request


def assert_same(result, expected):
    for name in TENSORS:
        ours, theirs = result.as_numpy(name), getattr(expected, name)
        if theirs is None:
            assert ours is None, name
        else:
            assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), name
            assert ours.tobytes() == theirs.tobytes(), name


def refusal(call, *arguments, **keywords):
    with pytest.raises(triton.InferenceServerException) as caught:
        call(*arguments, **keywords)
    return caught.value.status().removeprefix("StatusCode."), caught.value.message()


def test_the_server_and_its_models_are_ready(client):
    assert client.is_server_live()
    assert client.is_server_ready()
    about = client.get_server_metadata()
    assert (about.name, about.version) == ("pillarize", pillarize.__version__)
    assert client.is_model_ready("kitti")
    assert client.is_model_ready("half", "1")


@pytest.mark.parametrize("model", ["kitti", "nuscenes", "waymo", "autoware", "kitti-voxel", "half"])
def test_metadata_and_config_describe_what_infer_takes_and_gives(client, model):
    metadata = client.get_model_metadata(model)
    config = client.get_model_config(model).config
    fields = config.parameters["fields"].string_value
    columns = fields.count(",") + 1
    assert metadata.platform == f"pillarize({fields})"
    assert [(t.name, t.datatype, t.shape) for t in metadata.inputs] == [
        ("points", "FP32", [-1, columns])
    ]

    points = np.pad(SCAN, [(0, 0), (0, columns - 4)])
    result = client.infer(model, [tensor(points)], parameters={"columns": fields})
    given = result.get_response().outputs
    for stated, configured, actual in zip(metadata.outputs, config.output, given, strict=True):
        assert stated.name == configured.name == actual.name
        assert stated.datatype == actual.datatype
        assert configured.data_type == getattr(triton.model_config_pb2, f"TYPE_{actual.datatype}")
        assert stated.shape == configured.dims
        assert all(a in (-1, b) for a, b in zip(stated.shape, actual.shape, strict=True))


def test_real_scans_give_the_golden_tensors(client, golden):
    row, points = golden
    fields = ",".join(pillarize.Spec(row["preset"]).fields)
    result = client.infer(row["preset"], [tensor(points)], parameters={"columns": fields})
    for name in GOLDEN_TENSORS:
        assert digest(result.as_numpy(name)) == row[name]
    assert result.as_numpy("num_pillars").tolist() == [int(row["pillars"])]
    assert result.get_response().parameters["kept"].int64_param == int(row["kept"])


@pytest.mark.parametrize(
    "keys",
    [
        {},
        HALF,
        {"layout": "mean", "max_points": 3},
        {"layout": "dynamic"},
        {"min_range": 5.123456789012345, "point_map": True},
        {"range": "0,-8,-3,16,8,1", "channels": "x,dm_z,distance", "scale": "intensity=1/255"},
    ],
    ids=str,
)
def test_parameters_override_the_spec(client, keys):
    result = client.infer("kitti", [tensor(SCAN)], parameters=keys)
    assert_same(result, pillarize.Voxelizer("kitti", **keys)(SCAN))


def test_a_spec_file_is_a_model(client):
    expected = pillarize.Voxelizer("kitti", point_map=True, **HALF)(SCAN)
    assert_same(client.infer("half", [tensor(SCAN)]), expected)


def test_columns_can_be_named(client):
    wider = np.ascontiguousarray(SCAN[:, [1, 0, 3, 2, 3]])
    result = client.infer("autoware", [tensor(wider)], parameters={"columns": "y,x,ring,z,noise"})
    assert_same(result, pillarize.Voxelizer("autoware", columns="x,y,z,noise")(SCAN))


def test_an_unnamed_column_is_never_the_time_lag(client):
    code, text = refusal(client.infer, "autoware", [tensor(SCAN)])
    assert code == "INVALID_ARGUMENT"
    assert "name the columns with `columns`" in text


def test_an_empty_scan_has_no_pillars(client):
    assert_same(client.infer("kitti", [tensor(SCAN[:0])]), pillarize.Voxelizer("kitti")(SCAN[:0]))


def test_only_the_outputs_asked_for_come_in_their_order(client):
    names = ["point_to_pillar", "coords"]
    result = client.infer(
        "kitti",
        [tensor(SCAN)],
        outputs=outputs(*names),
        request_id="scan 7",
        priority=2,
        sequence_id=5,
        timeout=10_000_000,
    )
    reply = result.get_response()
    assert (reply.id, [output.name for output in reply.outputs]) == ("scan 7", names)
    assert reply.parameters["grid_size"].string_param == "432,496,1"
    expected = pillarize.Voxelizer("kitti", point_map=True)(SCAN)
    for name in names:
        assert np.array_equal(result.as_numpy(name), getattr(expected, name))


def test_typed_contents_of_any_size_are_taken(stub):
    points = pillarize.sample_scan(200_000)
    request = message(points)
    request.inputs[0].contents.fp32_contents.extend(points.ravel().tolist())
    assert_same(triton.InferResult(stub.ModelInfer(request)), pillarize.Voxelizer("kitti")(points))


@pytest.mark.parametrize(
    ("model", "version", "status", "cause"),
    [
        ("kitty", "", "NOT_FOUND", "'kitty'; this server has autoware,half,kitti"),
        ("kitti", "2", "NOT_FOUND", "only version 1"),
        ("kitti", "latest", "INVALID_ARGUMENT", "'latest'"),
    ],
)
def test_a_wrong_model_gets_tritons_status(client, model, version, status, cause):
    def infer(name, version):
        return client.infer(name, [tensor(SCAN)], version)

    if status == "NOT_FOUND":
        assert client.is_model_ready(model, version) is False
    for call in (infer, client.get_model_metadata, client.get_model_config):
        code, text = refusal(call, model, version)
        assert code == status
        assert cause in text


@pytest.mark.parametrize(
    ("cause", "change"),
    [
        ("3 unnamed columns for the 4 fields", {"inputs": [tensor(SCAN[:, :3])]}),
        ("shape [1,20000,4]", {"inputs": [tensor(SCAN[None])]}),
        ("'FP64', but must be FP32", {"inputs": [tensor(SCAN.astype(float))]}),
        ("no input 'cloud'", {"inputs": [tensor(SCAN, "cloud")]}),
        ("one input, 'points', not 0", {"inputs": []}),
        ("one input, 'points', not 2", {"inputs": [tensor(SCAN)] * 2}),
        ("no output 'pillars'", {"outputs": outputs("pillars")}),
        ("'voxels' is asked for twice", {"outputs": outputs("voxels", "voxels")}),
        ("no output 'voxels'", {"outputs": outputs("voxels"), "parameters": {"layout": "dynamic"}}),
        ("max_point", {"parameters": {"max_point": 3}}),
        ("max_points", {"parameters": {"max_points": 0}}),
        ("timeout", {"timeout": -1}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_request_is_told_why(client, cause, change):
    code, text = refusal(client.infer, "kitti", **{"inputs": [tensor(SCAN)], **change})
    assert code == "INVALID_ARGUMENT"
    assert cause in text


@pytest.mark.parametrize(
    ("cause", "rows", "raw", "typed"),
    [
        ("but 31 bytes came", 2, [bytes(31)], []),
        ("but 48 bytes came", 2, [bytes(48)], []),
        ("but 0 bytes came", 2, [], []),
        ("but 0 bytes came", 2**60, [b""], []),
        ("but 12 bytes came", 1, [], [1, 2, 3]),
        ("shape [-1,4]", -1, [bytes(16)], []),
        ("must come once", 1, [bytes(16)] * 2, []),
        ("must come once", 1, [bytes(16)], [1, 2, 3, 4]),
    ],
)
def test_wrong_contents_are_told_why(stub, cause, rows, raw, typed):
    request = message()
    request.inputs[0].shape[0] = rows
    request.raw_input_contents.extend(raw)
    if typed:
        request.inputs[0].contents.fp32_contents.extend(typed)
    with pytest.raises(grpc.RpcError) as caught:
        stub.ModelInfer(request)
    assert caught.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert cause in caught.value.details()


def test_the_servers_limits_apply(client):
    huge = {"fixed_shape": True, "max_points": 65_536}
    for limit, points, keys in [
        ("--max-points", np.zeros((300_001, 4), np.float32), {}),
        ("--max-output-bytes", SCAN[:1], huge),
    ]:
        code, text = refusal(client.infer, "kitti", [tensor(points)], parameters=keys)
        assert code == "RESOURCE_EXHAUSTED"
        assert limit in text


def test_everything_else_is_unimplemented(client, stub):
    shared_input = triton.InferInput("points", [1, 4], "FP32")
    shared_input.set_shared_memory("region", 16)
    shared_output = triton.InferRequestedOutput("voxels")
    shared_output.set_shared_memory("region", 1 << 20)
    for call in [
        client.get_model_repository_index,
        client.get_inference_statistics,
        client.get_log_settings,
        client.get_cuda_shared_memory_status,
        lambda: client.load_model("kitti"),
        lambda: client.register_system_shared_memory("region", "/region", 16),
        lambda: client.infer("kitti", [shared_input]),
        lambda: client.infer("kitti", [tensor(SCAN)], outputs=[shared_output]),
    ]:
        assert refusal(call)[0] == "UNIMPLEMENTED"
    with pytest.raises(grpc.RpcError) as caught:
        next(stub.ModelStreamInfer(iter([message()])))
    assert caught.value.code() == grpc.StatusCode.UNIMPLEMENTED


def test_our_package_works_when_it_is_imported_first_or_last(served):
    call = (
        "assert tritonclient.grpc.InferenceServerClient(sys.argv[1]).is_server_ready();"
        "pillarize.Client(sys.argv[1], 'kitti')(pillarize.sample_scan(100))"
    )
    environment = {**os.environ, "PYTHONPATH": str(Path(pillarize.__file__).parents[1])}
    for order in ("pillarize, tritonclient.grpc", "tritonclient.grpc, pillarize"):
        run(sys.executable, "-c", f"import sys, {order}; {call}", served[0], env=environment)


@needs("grpcurl")
def test_grpcurl_needs_only_reflection(served):
    def call(method, request):
        name = f"inference.GRPCInferenceService/{method}"
        return json.loads(run("grpcurl", "-plaintext", "-d", json.dumps(request), served[0], name))

    assert call("ModelMetadata", {"name": "kitti"})["properties"]["fields"] == "x,y,z,intensity"
    points = {"name": "points", "datatype": "FP32", "shape": [1, 4]}
    points["contents"] = {"fp32_contents": [12.48, -10.629, 0, 1]}
    reply = call("ModelInfer", {"model_name": "kitti", "inputs": [points]})
    assert reply["outputs"][0] == {"name": "voxels", "datatype": "FP32", "shape": ["1", "32", "4"]}


@needs("perf_analyzer")
def test_perf_analyzer_measures_the_server(served, tmp_path):
    SCAN.tofile(tmp_path / "points")
    printed = run(
        *("perf_analyzer", "-i", "grpc", "-u", served[0], "-m", "kitti", "--request-count", "20"),
        *("--shape", "points:20000,4", "--input-data", tmp_path),
        *("--request-parameter", "layout:openpcdet:string"),
    )
    assert "Request count: 20" in printed
