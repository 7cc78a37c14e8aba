"""A training step of the pillar encoder on a batch of four: forward, backward and the wait.

PYTHONPATH=build/python python benchmarks/python/training_speed.py

Ours starts from the points. The padded encoders are given their voxels, which cost them nothing.
All stop at the pillars' features. Memory is the peak of PyTorch's allocator, beyond the inputs.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch

import pillarize
from harness import print_heading, print_row, race, require, scans
from padded_encoder import DynamicEncoder, PaddedEncoder
from pillarize.torch import PillarEncoder

CASES = {"KITTI": ("kitti", [64]), "Waymo": ("waymo", [64, 64]), "nuScenes": ("nuscenes", [64, 64])}
#: Each of ours, and what it replaces.
RIVALS = [("capped", "padded"), ("capped", "padded, compiled"), ("uncapped", "dynamic")]


class Batch(NamedTuple):
    clouds: list[torch.Tensor]
    raw: tuple[torch.Tensor, ...]


Steps = dict[str, Callable[[Batch], Any]]


def spec_of(preset: str) -> pillarize.Spec:
    """Every scan has the same fields and caps."""
    keys = {"fields": "x,y,z,intensity", "max_points": 32, "max_pillars": 40_000}
    return pillarize.Spec(preset, layout="openpcdet", **keys)


def prepare(name: str, device: str) -> tuple[Steps, list[Batch]]:
    """Each encoder's step, warmed up and checked, and the batches."""
    preset, num_filters = CASES[name]
    spec = spec_of(preset)
    clouds = [torch.tensor(scan[:, :4], device=device) for scan in scans(name)]
    batches = []
    for first, count in enumerate([len(cloud) for cloud in clouds[:3]]):
        frames = [clouds[(first + i) % len(clouds)][: count - first * 100] for i in range(4)]
        out = pillarize.Voxelizer(spec, layout="raw")(frames)
        batches.append(Batch(frames, (out.voxels, out.num_points, out.coords)))
        for tensor in batches[-1].raw:
            torch._dynamo.mark_dynamic(tensor, 0)

    padded, dynamic = PaddedEncoder(spec, num_filters), DynamicEncoder(spec, num_filters)
    capped = PillarEncoder(spec, num_filters, canvas=False)
    uncapped = PillarEncoder(pillarize.Spec(spec, capped=False), num_filters, canvas=False)
    for module in (padded, dynamic, capped, uncapped):
        module.to(device).load_state_dict(padded.state_dict())
    compiled = torch.compile(padded)
    gradient = torch.randn(400_000, num_filters[-1], device=device)

    def step_of(module: torch.nn.Module, forward: Callable[[Batch], Any]) -> Callable[[Batch], Any]:
        parameters = list(module.parameters())

        def step(batch: Batch) -> Any:
            for parameter in parameters:
                parameter.grad = None
            features = forward(batch)
            features.backward(gradient[: len(features)])
            if device == "cuda":
                torch.cuda.synchronize()
            return features

        return step

    steps = {
        "capped": step_of(capped, lambda batch: capped(batch.clouds)[0]),
        "uncapped": step_of(uncapped, lambda batch: uncapped(batch.clouds)[0]),
        "padded": step_of(padded, lambda batch: padded(*batch.raw)),
        "padded, compiled": step_of(padded, lambda batch: compiled(*batch.raw)),
        "dynamic": step_of(dynamic, lambda batch: dynamic(batch.clouds)),
    }
    for batch in batches:
        for ours, theirs in RIVALS:
            # The dynamic encoder has its pillars in another order.
            features = [steps[each](batch).detach().sort(0).values for each in (ours, theirs)]
            require(torch.dist(*features) < 2e-3 * features[1].norm(), f"{name}, {theirs}")
        for a, b in zip(capped.parameters(), padded.parameters(), strict=True):
            require((a.grad - b.grad).norm() < 0.02 * b.grad.norm(), f"{name}, gradients")
    return steps, batches


def peak_megabytes(step: Callable[[Batch], Any], batch: Batch) -> float:
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    step(batch)
    return (torch.cuda.max_memory_allocated() - before) / 1e6


def report(name: str, steps: Steps, batches: list[Batch]) -> None:
    times = race(steps, batches, seconds=0.25)
    peaks = {each: peak_megabytes(step, batches[0]) for each, step in steps.items()}
    for ours, theirs in RIVALS:
        print_row(
            name,
            theirs,
            *(f"{times[each]} µs, {peaks[each]:,.0f} MB" for each in (theirs, ours)),
            f"{times[theirs].p50 / times[ours].p50:.1f}x",
            f"{peaks[theirs] / peaks[ours]:.1f}x",
        )


def main() -> None:
    print(f"{pillarize.describe_device('cuda')}, PyTorch {torch.__version__}")
    print_heading("Scans", "Encoder", "Its p50 / p99", "Ours", "Faster", "Less memory")
    for name in CASES:
        report(name, *prepare(name, "cuda"))


if __name__ == "__main__":
    main()
