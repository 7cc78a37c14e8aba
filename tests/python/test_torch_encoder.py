"""PillarEncoder against encoders that pad, or that use PyTorch's own reductions."""

import copy
import pickle
import re

import pytest

import pillarize

torch = pytest.importorskip("torch", reason="PyTorch is not installed: see scripts/setup all")
from padded_encoder import DynamicEncoder, PaddedEncoder  # noqa: E402
from pillarize.torch import PillarEncoder  # noqa: E402

SPEC = pillarize.Spec(
    "kitti", layout="openpcdet", range=[0, -12, -3, 24, 12, 1], voxel_size=[1, 1, 4], max_points=9
)
UNCAPPED = pillarize.Spec(SPEC, capped=False)


def clouds(device, *sizes):
    return [torch.tensor(pillarize.sample_scan(n, seed=n), device=device) for n in sizes]


def make(spec, num_filters, device, **options):
    """With every parameter and statistic away from its default, and some gammas negative."""
    torch.manual_seed(0)
    encoder = PillarEncoder(spec, num_filters, **options)
    for name, tensor in encoder.state_dict().items():
        if tensor.ndim == 1:
            tensor.uniform_(0.5 if name.endswith("var") else -1, 2)
    return encoder.to(device)


def twin(encoder, num_filters, device, use_norm=True):
    """The same weights in float64, and a function that runs them on the same channels."""
    spec = encoder.spec
    theirs = (PaddedEncoder if spec.capped else DynamicEncoder)(spec, num_filters, use_norm)
    theirs.pfn_layers[0].linear = copy.deepcopy(encoder.pfn_layers[0].linear)
    theirs.load_state_dict(encoder.state_dict())

    def run(points):
        out = pillarize.Voxelizer(spec, packed=not spec.capped)(points)
        if spec.capped:
            return theirs.encode(out.voxels.double())
        pillar = torch.repeat_interleave(out.num_points.long())
        return theirs.encode_rows(out.voxels.double(), pillar, len(out.coords))

    return theirs.to(device).double(), run


def step(module, features):
    """All that a training step gives."""
    module.zero_grad()
    weights = torch.arange(features.numel(), device=features.device).double().sin()
    features.backward(weights.view_as(features).to(features.dtype))
    gradients = {f"{name}.grad": parameter.grad for name, parameter in module.named_parameters()}
    return {"features": features.detach(), **gradients, **copy.deepcopy(module.state_dict())}


def assert_near(ours, expected):
    assert ours.keys() == expected.keys()
    for name, tensor in expected.items():
        assert (ours[name] - tensor).abs().max() <= 5e-5 * tensor.abs().max(), name


@pytest.mark.parametrize(
    ("spec", "num_filters", "use_norm"),
    [
        (SPEC, [64], True),
        (SPEC, [64, 40], True),
        (SPEC, [6, 8, 5], True),
        (SPEC, [8, 8], False),
        (pillarize.Spec(SPEC, layout="raw"), [8, 8], True),
        (pillarize.Spec(SPEC, layout="pointpillars", max_points=100), [8, 8], True),
        (UNCAPPED, [64], True),
        (UNCAPPED, [16, 40], True),
    ],
)
def test_training_equals_the_plain_encoder_and_repeats(device, spec, num_filters, use_norm):
    ours = make(spec, num_filters, device, use_norm=use_norm, canvas=False)
    again = copy.deepcopy(ours)
    theirs, run = twin(ours, num_filters, device, use_norm)
    for points in (clouds(device, 9000, 0, 4000), clouds(device, 700)):
        results = step(ours, ours(points)[0])
        assert_near(results, step(theirs, run(points)))
        torch.testing.assert_close(step(again, again(points)[0]), results, rtol=0, atol=0)


def test_more_pillars_than_a_gpu_has_workers(gpu):
    spec = pillarize.Spec("kitti", layout="openpcdet", max_points=4)
    ours, points = make(spec, [8, 8], "cuda", canvas=False), clouds("cuda", 120_000, 90_000, 80_000)
    theirs, run = twin(ours, [8, 8], "cuda")
    results, expected = step(ours, ours(points)[0]), step(theirs, run(points))
    for name, tensor in expected.items():
        # Among so many maxima, rounding gives a few to other rows.
        assert (results[name] - tensor).abs().max() <= 1e-2 * tensor.abs().max(), name


@pytest.mark.parametrize("spec", [SPEC, UNCAPPED], ids=["capped", "uncapped"])
def test_evaluation_has_the_bytes_of_a_voxelizer_and_a_gradient(device, spec):
    ours, points = make(spec, [8, 8], device).eval(), clouds(device, 3000, 2000)
    for _ in range(2):
        encoder = pillarize.load_encoder(ours.state_dict())
        deployed = pillarize.Voxelizer(spec, encoder=encoder, canvas=True)(points)
        assert torch.equal(ours(points), deployed.canvas)
        with torch.no_grad():
            assert torch.equal(ours(points), deployed.canvas)
        of_module = pillarize.Voxelizer(spec, encoder=torch.nn.Sequential(ours))(points)
        assert torch.equal(of_module.features, deployed.features)
        ours.pfn_layers[1].norm.bias.data += 1

    ours.canvas = False
    theirs, run = twin(ours, [8, 8], device)
    theirs.eval()
    assert_near(step(ours, ours(points)[0]), step(theirs, run(points)))


def test_evaluation_gives_the_same_for_a_nan_with_and_without_gradients(device):
    ours, points = make(SPEC, [8], device).eval(), clouds(device, 3000)
    points[0][::7, 3] = torch.nan
    with torch.no_grad():
        expected = ours(points)
    assert torch.equal(ours(points), expected)


def test_a_frozen_norm_and_a_cumulative_one():
    ours, points = make(SPEC, [8, 8], "cpu", canvas=False), clouds("cpu", 3000)
    theirs, run = twin(ours, [8, 8], "cpu")
    for module in (ours, theirs):
        module.pfn_layers[0].norm.eval()
        module.pfn_layers[1].norm.momentum = None
    for cloud in (points, clouds("cpu", 900)):
        assert_near(step(ours, ours(cloud)[0]), step(theirs, run(cloud)))


def test_a_batch_without_points_teaches_nothing(device):
    ours = make(SPEC, [8, 8], device)
    before = copy.deepcopy(ours.state_dict())
    for name, tensor in step(ours, ours(clouds(device, 0, 0))).items():
        if not name.endswith("tracked"):
            assert torch.equal(tensor, before.get(name, torch.zeros_like(tensor))), name


def test_training_and_evaluation_have_their_own_caps():
    few = pillarize.Spec(SPEC, max_pillars=7)
    ours, points = PillarEncoder(SPEC, training_spec=few, canvas=False), clouds("cpu", 3000)
    assert len(ours(points)[1]) == 7
    assert len(ours.eval()(points)[1]) == len(pillarize.Voxelizer(SPEC)(points).coords) > 7


@pytest.mark.parametrize(
    ("like", "spec", "keys"),
    [
        ("HardVFE", SPEC, {"vfe_layers.1.linear.weight", "vfe_layers.0.norm.bias"}),
        ("DynamicVFE", UNCAPPED, {"vfe_layers.1.0.weight", "vfe_layers.0.1.bias"}),
        ("DynamicPillarFeatureNet", UNCAPPED, {"pfn_layers.1.0.weight", "pfn_layers.0.1.bias"}),
    ],
)
def test_state_dicts_of_each_class(like, spec, keys):
    saved = torch.nn.Sequential(make(spec, [4, 8], "cpu", like=like))
    assert keys <= saved[0].state_dict().keys()
    loaded = torch.nn.Sequential(PillarEncoder(spec, [8, 8]))
    loaded.load_state_dict(saved.state_dict())
    points = clouds("cpu", 3000)
    assert torch.equal(pickle.loads(pickle.dumps(loaded))(points), saved(points))


def test_mistakes_are_named(scan):
    for mistake, words in [
        (lambda: PillarEncoder(SPEC, like="DynamicVFE"), "capped=False"),
        (lambda: PillarEncoder(SPEC, like="MeanVFE"), "HardVFE"),
        (lambda: PillarEncoder(SPEC, []), "num_filters"),
        (lambda: PillarEncoder(SPEC, [8] * 4), "layers"),
        (lambda: PillarEncoder(pillarize.Spec(SPEC, layout="mean")), "mean"),
        (lambda: pillarize.Voxelizer(UNCAPPED, encoder=PillarEncoder(SPEC)), "capped"),
        (lambda: PillarEncoder(SPEC)(scan), "PyTorch's tensors"),
        (lambda: PillarEncoder(SPEC).eval()(scan), "PyTorch's tensors"),
    ]:
        with pytest.raises(pillarize.InvalidArgument, match=words):
            mistake()


def test_as_an_encoder_it_keeps_its_max_points():
    module = PillarEncoder(pillarize.Spec(SPEC, max_points=7))
    for encoder in (module, pickle.loads(pickle.dumps(module.to_encoder()))):
        assert pillarize.Voxelizer(SPEC, max_points=7, encoder=encoder).spec.max_points == 7
        with pytest.raises(pillarize.InvalidArgument, match="max_points: the module has 7, not 8"):
            pillarize.Voxelizer(SPEC, max_points=8, encoder=encoder)


def test_autocast_rounds_only_the_result(device):
    ours, points = make(SPEC, [8, 8], device), clouds(device, 3000)
    with torch.autocast(device, torch.bfloat16):
        canvas = ours(points)
    assert torch.equal(canvas, ours(points).bfloat16())
    assert all(tensor.isfinite().all() for tensor in step(ours, canvas).values())


@pytest.mark.parametrize(("backend", "num_filters"), [("aot_eager", [8, 8]), ("inductor", [8])])
def test_compiled_training_and_evaluation(device, backend, num_filters):
    torch.compiler.reset()
    eager = make(SPEC, num_filters, device)
    ours = copy.deepcopy(eager)
    compiled = torch.compile(ours, fullgraph=True, dynamic=True, backend=backend)
    for points in (clouds(device, 900, 500), clouds(device, 700, 1200)):
        assert_near(step(ours, compiled(points)), step(eager, eager(points)))
    eager.load_state_dict(ours.state_dict())
    with torch.no_grad():
        assert torch.equal(compiled.eval()(points), eager.eval()(points))


def test_an_exported_encoder_takes_any_number_of_points(device):
    ours, (example, other) = make(SPEC, [8, 8], device).eval(), clouds(device, 900, 2000)
    program = torch.export.export(ours, (example,), dynamic_shapes=[{0: torch.export.Dim("n")}])
    assert torch.equal(program.module()(other), ours(other))


def test_two_processes_train_as_one_batch(run_python, device, tmp_path):
    run_python("tests/python/distributed_script.py", device, tmp_path / "store")


def test_the_example_from_training_to_serving(run_python, server_program):
    printed = run_python("examples/python/train_and_serve.py", server_program)
    found, false = map(int, re.search(r"found (\d+) of 30 barrels, with (\d+)", printed).groups())
    assert found >= 27
    assert false <= 6
