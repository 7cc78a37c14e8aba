"""Weights load in every form that users have them, and give the trained model's features."""

import csv
import hashlib
import pickle
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from safetensors.numpy import save_file

import encoder_oracle
import pillarize
from encoder_files import NORM, backbone, onnx_model, state_dict
from pillarize import Encoder, InvalidArgument, Spec, Voxelizer, load_encoder

TESTS = Path(__file__).parents[1]
GOLDEN = list(
    csv.DictReader((TESTS / "golden/encoders.tsv").read_text().splitlines(), delimiter="\t")
)
SPEC = Spec("kitti", layout="openpcdet")
DYNAMIC = """
DATA_CONFIG:
  _BASE_CONFIG_: %s
  DATA_PROCESSOR: [{NAME: calculate_grid_size, VOXEL_SIZE: [1, 1, 0.5]}]
MODEL: {VFE: {NAME: DynPillarVFE}}
"""


def folded(epsilon=1e-3):
    state = state_dict()
    return [
        encoder_oracle.fold(
            state[f"pfn_layers.{i}.linear.weight"],
            *(state[f"pfn_layers.{i}.norm.{name}"] for name in NORM),
            epsilon,
        )
        for i in range(2)
    ]


def assert_layers(encoder, expected):
    np.testing.assert_equal(encoder.layers, expected)


def run_onnx(model, voxels):
    session = onnxruntime.InferenceSession(model.SerializeToString())
    mask = np.ones_like(voxels[..., :1])
    feed = {}
    for wanted in session.get_inputs():
        given = mask if "mask" in wanted.name else voxels
        extra = wanted.shape[-1] - given.shape[-1]
        given = np.pad(given, [(0, 0), (0, 0), (0, extra)])
        feed[wanted.name] = given.reshape(1, *given.shape) if len(wanted.shape) == 4 else given
    features = session.run(None, feed)[0]
    return features.reshape(-1, features.shape[-1])


@pytest.mark.parametrize("row", GOLDEN, ids=lambda row: row["preset"])
def test_trained_encoders(data, device, row):
    spec = Spec(row["preset"], channels=row["channels"])
    points = pillarize.read_scan(data / row["file"], spec)
    out = Voxelizer(spec, encoder=data / row["encoder"], device=device)(points)
    assert out.features.shape == (int(row["pillars"]), 64)
    assert hashlib.sha256(out.features.tobytes()).hexdigest()[:16] == row["features"]


@pytest.mark.parametrize("row", GOLDEN, ids=lambda row: row["preset"])
def test_beside_onnx_runtime(data, row):
    spec = Spec(row["preset"], channels=row["channels"])
    points = pillarize.read_scan(data / row["file"], spec)
    out = Voxelizer(spec, encoder=data / row["encoder"])(points)
    model = onnx.load(data / row["encoder"])
    rows = model.graph.input[0].type.tensor_type.shape.dim[-3].dim_value
    voxels = Voxelizer(spec, max_pillars=rows, fixed_shape=True)(points).voxels
    assert np.abs(run_onnx(model, voxels)[: len(out.features)] - out.features).max() < 1e-4
    with pytest.raises(InvalidArgument, match="max_points"):
        Voxelizer(spec, encoder=data / row["encoder"], max_points=7)


@pytest.mark.parametrize("form", ["matmul", "gemm", "conv"])
def test_onnx_forms(tmp_path, scan, form):
    model = onnx_model(form, pillars="open")
    onnx.save(model, tmp_path / "model.onnx")
    encoder = load_encoder(tmp_path / "model.onnx")
    assert_layers(encoder, folded())
    assert (encoder.channels, encoder.features, encoder.max_points) == (10, 8, 32)
    theirs = run_onnx(model, Voxelizer(SPEC)(scan).voxels)
    assert np.abs(Voxelizer(SPEC, encoder=encoder)(scan).features - theirs).max() < 1e-4


def test_a_whole_network_with_external_data(tmp_path):
    path = tmp_path / "net.onnx"
    onnx.save(
        onnx_model(after=backbone), path, save_as_external_data=True, location="w", size_threshold=0
    )
    assert_layers(load_encoder(path), folded())
    (tmp_path / "w").unlink()
    with pytest.raises(InvalidArgument, match="'w', is missing"):
        load_encoder(path)
    path.write_bytes(path.read_bytes().replace(b"location\x12\x01w", b"location\x12\x01/"))
    with pytest.raises(InvalidArgument, match="not under the model's folder"):
        load_encoder(path)


@pytest.mark.parametrize(
    ("changes", "node"),
    [
        ({"activation": "LeakyRelu"}, "LeakyRelu_5"),
        ({"activation": "Identity"}, "Concat_8"),
        ({"pooling": "ReduceMean"}, "ReduceMean_6"),
        ({"after": lambda g, x: g.Tile(x, [1, 2])}, "Tile_16"),
        ({"after": lambda g, x: g.Sigmoid(x)}, "Sigmoid_16"),
        ({"after": lambda g, x: g.Mul(x, np.float32(2))}, "Mul_16"),
        ({"after": lambda g, x: g.MatMul(x, np.eye(8, dtype=np.float32))}, "MatMul_16"),
    ],
)
def test_a_graph_outside_the_rule_is_refused_by_its_node(tmp_path, changes, node):
    onnx.save(onnx_model(**changes), tmp_path / "model.onnx")
    with pytest.raises(InvalidArgument, match=rf"model\.onnx: node '{node}'"):
        load_encoder(tmp_path / "model.onnx")


@pytest.mark.parametrize(
    ("linear", "norm"),
    [
        ("vfe.pfn_layers.{}.linear", "vfe.pfn_layers.{}.norm"),
        (
            "module.pts_voxel_encoder.vfe_layers.{}.linear",
            "module.pts_voxel_encoder.vfe_layers.{}.norm",
        ),
        ("reader.pfn_layers.{}.0", "reader.pfn_layers.{}.1"),
        ("voxel_encoder.vfe_layers.{}.0", "voxel_encoder.vfe_layers.{}.1"),
    ],
)
def test_key_styles(tmp_path, linear, norm):
    state = state_dict(linear=linear, norm=norm) | {
        f"{norm.format(0)}.num_batches_tracked": np.array(9),
        "backbone.conv.weight": np.zeros((512, 512, 1, 1), np.float32),
    }
    save_file(state, tmp_path / "net.safetensors", {"format": "pt"})
    for source in (state, {"model_state": state, "epoch": 80}, tmp_path / "net.safetensors"):
        assert_layers(load_encoder(source), folded())
        assert_layers(load_encoder(source, epsilon=1e-5), folded(1e-5))


def test_a_convolution_and_a_layer_without_a_norm():
    state = state_dict([4], "pillar_encoder.conv", "pillar_encoder.bn")
    state["pillar_encoder.conv.weight"] = state["pillar_encoder.conv.weight"][..., None]
    assert_layers(load_encoder(state), folded()[:1])
    weights, bias = folded()[0]
    plain = {"pfn_layers.0.linear.weight": weights, "pfn_layers.0.linear.bias": bias}
    assert_layers(load_encoder(plain), [(weights, bias)])


def test_weights_that_are_refused(tmp_path):
    state = state_dict()
    two = {f"{prefix}.{name}": array for name, array in state.items() for prefix in "ab"}
    assert_layers(load_encoder(two, prefix="b"), folded())
    (tmp_path / "net.pth").write_bytes(pickle.dumps(state))
    (tmp_path / "net.txt").write_text("weights")
    save_file(state, tmp_path / "whole.safetensors")
    (tmp_path / "cut.safetensors").write_bytes((tmp_path / "whole.safetensors").read_bytes()[:-9])
    for source, words in [
        (two, "several encoders"),
        ({"head.weight": np.eye(2)}, "first matrix"),
        (state | {"attention.weight": np.eye(2)}, "'attention.weight' is no part"),
        ({k: v for k, v in state.items() if "running" not in k}, "running_mean' is missing"),
        (state | {"pfn_layers.1.norm.running_var": np.full(8, np.nan)}, "not finite"),
        (state_dict([4, 4, 4, 4]), "pfn_layers.3"),
        (tmp_path / "net.pth", "pickle"),
        (tmp_path / "net.txt", "neither ONNX nor safetensors"),
        (tmp_path / "cut.safetensors", "cut short"),
    ]:
        with pytest.raises(InvalidArgument, match=words):
            load_encoder(source)
    with pytest.raises(InvalidArgument, match="shape"):
        Encoder([(np.ones((10, 4)), np.ones(4))])
    with pytest.raises(InvalidArgument, match="takes 10 channels"):
        Voxelizer("kitti", encoder=state)
    with pytest.raises(InvalidArgument, match="needs an encoder"):
        Voxelizer("kitti", canvas=True)


@pytest.mark.parametrize("channels_last", [False, True])
def test_features_and_canvas(scan, device, channels_last):
    options = {"canvas": True, "channels_last": channels_last, "device": device}
    voxelize = pickle.loads(pickle.dumps(Voxelizer(SPEC, encoder=Encoder(folded()), **options)))
    frames = [scan, scan[:0], scan[:99]]
    out, rows = voxelize(frames), Voxelizer(SPEC, packed=True)(frames)
    expected = encoder_oracle.encode(rows.voxels, rows.num_points, 32, folded())
    assert out.voxels is None
    assert out.features.tobytes() == expected.tobytes()
    canvas = np.zeros((3, 496, 432, 8), np.float32)
    canvas[out.coords[:, 0], out.coords[:, 2], out.coords[:, 3]] = expected
    assert np.array_equal(out.canvas, canvas if channels_last else canvas.transpose(0, 3, 1, 2))


def test_a_dynamic_config_decides_the_channels(tmp_path, scan, device):
    (tmp_path / "model.yaml").write_text(DYNAMIC % (TESTS / "io/configs/shift.yaml"))
    with warnings.catch_warnings(action="ignore"):
        spec = pillarize.load_config(tmp_path / "model.yaml", loader_steps="done")
    (tmp_path / "spec.yaml").write_text(spec.to_yaml())
    out = Voxelizer(
        pillarize.load_config(tmp_path / "spec.yaml"), encoder=state_dict(), device=device
    )(scan)
    rows = Voxelizer(spec, layout="openpcdet", capped=False, packed=True)(scan)
    # The centre is that of the config's own lowest voxel.
    assert np.array_equal(rows.voxels[:, 9], rows.voxels[:, 2] + np.float32(1.75))
    expected = encoder_oracle.encode(rows.voxels, rows.num_points, None, folded())
    assert out.features.tobytes() == expected.tobytes()


@pytest.mark.parametrize(
    ("setting", "words"),
    [({"mode": "avg"}, "mode='avg'"), ({"norm_cfg": {"type": "BN1d"}}, "1e-05")],
)
def test_what_only_the_config_knows_of_its_encoder(setting, words):
    grid = {"voxel_size": SPEC.voxel_size, "point_cloud_range": SPEC.range}
    model = {
        "data_preprocessor": {"voxel_layer": grid | {"max_num_points": 32}},
        "voxel_encoder": {"type": "PillarFeatureNet", **grid, **setting},
    }
    spec = pillarize.from_mmdet3d({"model": model}, fields=SPEC.fields)
    spec, encoder = pickle.loads(pickle.dumps((spec, pillarize.load_encoder(state_dict()))))
    with pytest.raises(InvalidArgument, match=words):
        Voxelizer(spec, encoder=encoder)
    with pytest.raises(InvalidArgument, match=f"{words}.*points_only"):
        Voxelizer(spec).spec.to_yaml()
    assert "max_points: 32" in spec.to_yaml(points_only=True)
    if "norm_cfg" in setting:
        kept = Voxelizer(spec, encoder=pillarize.load_encoder(state_dict(), epsilon=1e-5)).spec
        with pytest.raises(InvalidArgument, match=words):
            Voxelizer(kept, encoder=encoder)


@pytest.fixture
def network(torch):
    """A network in training mode, whose encoder takes the openpcdet layout on KITTI's grid."""
    nn = torch.nn

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            parts = {"linear": nn.Linear(10, 4, bias=False), "norm": nn.BatchNorm1d(4, eps=0.01)}
            self.pfn_layers = nn.ModuleList([nn.ModuleDict(parts)])
            self.load_state_dict({k: torch.tensor(v) for k, v in state_dict([4]).items()})

        def forward(self, features, num_points, coors):
            xyz = features[..., :3]
            mean = xyz.sum(1, keepdim=True) / num_points[:, None, None]
            cell = coors[:, None, [3, 2, 1]] + 0.5
            centre = cell * xyz.new_tensor(SPEC.voxel_size) + xyz.new_tensor(SPEC.range[:3])
            used = torch.arange(features.shape[1], device=xyz.device) < num_points[:, None]
            rows = torch.cat([features, xyz - mean, xyz - centre], 2) * used[..., None]
            layer = self.pfn_layers[0]
            return layer.norm(layer.linear(rows).transpose(1, 2)).relu().amax(2)

    return nn.ModuleDict({"vfe": Net(), "head": nn.Linear(4, 2)})


def test_a_module_is_probed(network):
    encoder = load_encoder(network)
    assert_layers(Voxelizer(SPEC, encoder=encoder, dtype="float16").encoder, folded(0.01)[:1])
    assert network.vfe.training
    for keys, words in [
        ({"layout": "mmdet3d-legacy"}, "off by.*'openpcdet' does"),
        ({"layout": "raw"}, "takes 10 channels.*'openpcdet' does"),
        ({"range": [0, -40, -3, 69.12, 40, 1]}, "off by.*range"),
        ({"capped": False}, "off by.*capped"),
    ]:
        with pytest.raises(InvalidArgument, match=words):
            Voxelizer(SPEC, encoder=encoder, **keys)


def test_a_module_is_probed_after_pickling(network):
    # Ray sends a stage's arguments this way.
    sent = pytest.importorskip("ray.cloudpickle").dumps(load_encoder(network))
    voxelize = Voxelizer(SPEC, encoder=pickle.loads(sent))
    with pytest.raises(InvalidArgument, match="'openpcdet' does"):
        Voxelizer(SPEC, encoder=pickle.loads(sent), layout="mmdet3d-legacy")
    # A voxelizer leaves the module behind, whose local class pickle would refuse.
    encoder = pickle.loads(pickle.dumps(voxelize)).encoder
    assert_layers(encoder, folded(0.01)[:1])
    with pytest.raises(InvalidArgument, match="channels: the module has"):
        Voxelizer(SPEC, encoder=encoder, layout="mmdet3d-legacy")


def test_weights_in_bfloat16(torch, network, tmp_path):
    save = pytest.importorskip("safetensors.torch").save_file
    state = network.bfloat16().state_dict()
    save(state, tmp_path / "net.safetensors")
    widened = load_encoder({name: array.float().numpy() for name, array in state.items()})
    for source in (state, tmp_path / "net.safetensors"):
        assert_layers(load_encoder(source), widened.layers)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_pytorch_on_a_gpu_gets_the_cpus_bytes(gpu, torch, network, scan, dtype):
    keys = {"dtype": dtype, "packed": True, "shift": [0.1, 0, -0.3], "tanh": ["intensity"]}
    voxelize = Voxelizer(SPEC, encoder=network.cuda(), canvas=True, **keys)
    ours, expected = voxelize(torch.tensor(scan).cuda()), voxelize(scan)
    for name in ("voxels", "features", "canvas", "coords"):
        assert getattr(ours, name).cpu().numpy().tobytes() == getattr(expected, name).tobytes()
