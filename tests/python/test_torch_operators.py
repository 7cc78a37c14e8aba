"""The registered operators, and plain calls when PyTorch traces them."""

import io

import numpy as np
import pytest

import pillarize

torch = pytest.importorskip("torch", reason="PyTorch is not installed: see scripts/setup all")
from pillarize.torch import (  # noqa: E402
    pillar_broadcast,
    pillar_max,
    pillar_mean,
    pillar_sum,
    uncollate,
)

pytestmark = pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore::FutureWarning")
SMALL = pillarize.Spec("kitti", range=[0, -8, -3, 16, 8, 1], voxel_size=[0.5, 0.5, 4], max_points=5)
# Empty pillars, sizes around a GPU's step of 4 rows, and pillars that a whole block shares.
COUNTS = [3, 0, 1, 4, 5, 64, 65, 0, 700, 2]


def clouds(device, *sizes):
    return [torch.tensor(pillarize.sample_scan(n, seed=n), device=device) for n in sizes]


def assert_equal(ours, expected):
    torch.testing.assert_close(ours, expected, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("channels", [1, 33])
def test_reductions_and_their_gradients_equal_a_loop(device, channels):
    torch.manual_seed(0)
    # Few values, so that maxima tie. The last two rows belong to no pillar.
    rows = torch.randint(-9, 3, (sum(COUNTS) + 2, channels), device=device).double()
    counts = torch.tensor(COUNTS, device=device)
    rows.requires_grad_()
    for ours, of_one in [
        (pillar_sum, lambda part: part.sum(0)),
        (pillar_mean, lambda part: part.mean(0)),
        (pillar_max, lambda part: part.max(0).values),
    ]:
        parts = rows[:-2].split(COUNTS)
        expected = torch.stack([of_one(part) if len(part) else part.sum(0) for part in parts])
        out, weights = ours(rows, counts), torch.randn_like(expected)
        torch.testing.assert_close(out, expected)
        torch.testing.assert_close(
            *(torch.autograd.grad(o, rows, weights) for o in (out, expected))
        )
        for dtype in (torch.float32, torch.float16, torch.bfloat16):
            torch.testing.assert_close(ours(rows.to(dtype), counts), expected.to(dtype))

    values = torch.randn_like(out, requires_grad=True)
    spread = pillar_broadcast(values, counts, rows)
    expected = torch.cat([values.repeat_interleave(counts, 0), 0 * values[:2]])
    assert_equal(spread, expected)
    assert_equal(*(torch.autograd.grad(o, values, rows.detach()) for o in (spread, expected)))


def test_a_mean_has_the_bytes_of_the_mean_layout(device, scan):
    points = torch.tensor(scan, device=device)
    packed = pillarize.Voxelizer("kitti", packed=True, capped=False)(points)
    means = pillarize.Voxelizer("kitti", layout="mean", capped=False)(scan).voxels
    assert_equal(pillar_mean(packed.voxels, packed.num_points).cpu(), torch.tensor(means))


def test_a_maximum_keeps_nans_and_infinities(device):
    rows = torch.full((200, 3), -torch.inf, device=device)
    rows[[70, 150], 0], rows[99, 1] = torch.nan, torch.inf
    values, winners = torch.ops.pillarize.pillar_max(rows, torch.tensor([200], device=device))
    assert_equal(values.cpu(), torch.tensor([[torch.nan, torch.inf, -torch.inf]]))
    assert winners.tolist() == [[70, 99, 0]]


def test_counts_that_do_not_fit_are_refused():
    for counts in ([2, 2], [-1, 3], [1.0, 2.0], [[3]]):
        with pytest.raises(pillarize.InvalidArgument, match="num_points"):
            pillar_max(torch.ones(3, 2), torch.tensor(counts))
    with pytest.raises(pillarize.InvalidArgument, match="values"):
        pillar_broadcast(torch.ones(3, 2), torch.tensor([1, 2]), torch.ones(3))


@pytest.mark.parametrize("channels_last", [False, True])
def test_only_the_row_that_won_a_cell_gets_its_gradient(device, channels_last):
    coords = torch.tensor(
        [[0, 0, 1, 2], [1, 0, 0, 0], [0, 0, 1, 2], [0, 0, 2**32, 0]], device=device
    )
    features = torch.ones(1, 4, 2, device=device, requires_grad=True)
    canvas = pillarize.scatter(features, coords, (3, 2, 1), 2, channels_last)
    assert canvas.sum() == 4
    weights = torch.arange(24.0, device=device).view(2, 2, 2, 3)
    for stored in (weights, weights.contiguous(memory_format=torch.channels_last)):
        gradient = stored.permute(0, 2, 3, 1) if channels_last else stored
        (rows,) = torch.autograd.grad(canvas, features, gradient, retain_graph=True)
        assert rows.tolist() == [[[0, 0], [12, 18], [5, 11], [0, 0]]]


def test_collated_points_become_frames(device):
    frames = clouds(device, 300, 0, 200)
    collated = torch.cat(
        [torch.nn.functional.pad(f, (1, 0), value=i) for i, f in enumerate(frames)]
    )
    assert_equal(uncollate(collated, 3), frames)
    assert_equal(uncollate(collated.roll(200, 0), 3), frames)
    with pytest.raises(pillarize.InvalidArgument, match="from 0 to 1"):
        uncollate(collated, 2)


def test_opcheck(device):
    ops, points = torch.ops.pillarize, clouds(device, 900, 500)
    counts = torch.tensor([3, 0, 5], dtype=torch.int32, device=device)
    coords = torch.tensor([[0, 0, 1, 2], [1, 0, 0, 0], [-1] * 4], dtype=torch.int32, device=device)

    def random(*shape, dtype=torch.float32):
        return torch.randn(shape, dtype=dtype, device=device, requires_grad=True)

    layer = (counts.cumsum(0).int(), random(4), random(4), 5, True, 1e-3, 0.1, None, True)
    packed = pillarize.Spec(SMALL, packed=True, point_map=True).to_yaml()
    for operator, arguments in [
        (ops.voxelize, (points, packed, "", [], [])),
        (ops.voxelize, (points, SMALL.to_yaml(), "", [random(6, 4), random(6)], [])),
        (ops.uncollate, (torch.nn.functional.pad(points[0], (1, 0)), 2)),
        (ops.scatter, (random(3, 4, dtype=torch.bfloat16), coords, [3, 2, 1], 2, False)),
        (ops.gather, (random(2, 2, 3, 4), coords, True)),
        (ops.pillar_sum, (random(8, 4), counts, True)),
        (ops.pillar_max, (random(8, 4), counts)),
        (ops.pillar_broadcast, (random(3, 4), counts, random(8).detach())),
        (ops.encoder_layer, (random(11, 2), random(3, 2), random(4, 4), *layer)),
        (ops.encoder_layer, (random(8, 10).detach(), None, random(4, 10), *layer)),
    ]:
        torch.library.opcheck(operator, arguments)


def test_one_import_registers_what_a_stored_program_needs(run_python):
    names = "voxelize", "scatter", "gather", "encoder_layer", "pillar_max"
    uses = [f"torch.ops.pillarize.{name}" for name in names]
    run_python("-c", "; ".join(["import torch, pillarize.torch", *uses]))


class Model(torch.nn.Module):
    """Uses the plain calls, as a model written before there were operators does."""

    def __init__(self):
        super().__init__()
        self.voxelize = pillarize.Voxelizer(SMALL, packed=True)
        layers = [(np.eye(3, 4), np.ones(3))]
        self.encode = pillarize.Voxelizer(SMALL, encoder=pillarize.Encoder(layers), canvas=True)
        self.linear = torch.nn.Linear(4, 3)

    def forward(self, first, second):
        out = self.voxelize([first, second])
        rows = self.linear(out.voxels)
        rows = rows - pillar_broadcast(pillar_mean(rows, out.num_points), out.num_points, rows)
        canvas = pillarize.scatter(pillar_max(rows, out.num_points), out.coords, out.grid_size, 2)
        return canvas, self.encode(first).canvas, torch.as_tensor(out.stats[1].kept)


def exported(model, example):
    sizes = [{0: torch.export.Dim(name)} for name in ("first", "second")]
    stored = io.BytesIO()
    torch.export.save(torch.export.export(model, example, dynamic_shapes=sizes), stored)
    stored.seek(0)
    return torch.export.load(stored).module()


def with_make_fx(model, example):
    from torch.fx.experimental.proxy_tensor import make_fx

    return make_fx(model, tracing_mode="symbolic", _allow_non_fake_inputs=True)(*example)


TRACERS = {
    "compile": lambda model, _: torch.compile(model, fullgraph=True, backend="aot_eager"),
    "compile in parts": lambda model, _: torch.compile(model, backend="eager"),
    "export": exported,
    "make_fx": with_make_fx,
}
if hasattr(torch.jit, "trace"):
    TRACERS["jit"] = torch.jit.trace


@pytest.mark.parametrize("tracer", TRACERS)
def test_a_traced_model_is_right_for_other_scans(device, tracer):
    torch.compiler.reset()
    model = Model().to(device)
    traced = TRACERS[tracer](model, tuple(clouds(device, 900, 500)))
    for other in (clouds(device, 700, 1200), clouds(device, 1500, 300)):
        assert_equal(traced(*other), model(*other))


def test_autocast_keeps_the_points_whole_and_the_features_half(device):
    model, points = Model().to(device), clouds(device, 900, 500)
    with torch.autocast(device, torch.bfloat16):
        canvas, *_ = model(*points)
        assert model.voxelize(points).voxels.dtype == torch.float32
    canvas.sum().backward()
    assert canvas.dtype == torch.bfloat16
    assert model.linear.weight.grad.abs().sum() > 0
    torch.testing.assert_close(canvas.float(), model(*points)[0], rtol=0, atol=0.2)


class WithPose(Model):
    def forward(self, first, second):
        return self.voxelize(pillarize.Cloud(first, transform=np.eye(4))).voxels


@pytest.mark.parametrize("tracer", sorted(TRACERS.keys() - {"compile", "compile in parts"}))
def test_what_cannot_be_traced_is_refused(tracer):
    with pytest.raises(pillarize.InvalidArgument, match="as a constant"):
        TRACERS[tracer](WithPose(), tuple(clouds("cpu", 900, 500)))


def test_compiling_goes_around_what_it_cannot_trace():
    model = WithPose()
    compiled = torch.compile(model, backend="eager")
    for points in (clouds("cpu", 900, 1), clouds("cpu", 500, 1)):
        assert_equal(compiled(*points), model(*points))


class Scatter(torch.nn.Module):
    def forward(self, features, coords):
        return pillarize.scatter(features, coords, SMALL.grid_size, 1)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")
@pytest.mark.parametrize("dynamo", [False, True])
def test_onnx_gets_a_scatter_but_no_scan(dynamo, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    pytest.importorskip("onnxscript")
    file, voxelize = tmp_path / "model.onnx", pillarize.Voxelizer(SMALL, layout="mean")
    with pytest.raises(Exception, match="from the canvas on"):
        torch.onnx.export(Model().eval(), tuple(clouds("cpu", 900, 500)), file, dynamo=dynamo)

    example, other = (voxelize(cloud) for cloud in clouds("cpu", 900, 5000))
    names = ["features", "coords"]
    torch.onnx.export(
        Scatter().eval(),
        (example.voxels, example.coords),
        file,
        input_names=names,
        dynamic_axes={name: {0: "pillars"} for name in names},
        dynamo=dynamo,
    )
    other.coords[3] = -1
    inputs = {"features": other.voxels.numpy(), "coords": other.coords.numpy()}
    (canvas,) = onnxruntime.InferenceSession(file).run(None, inputs)
    assert_equal(torch.tensor(canvas), Scatter()(other.voxels, other.coords))
