"""Runs a PyTorch encoder on a made-up scan, to find whether a spec reproduces it."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from .encoder import Encoder
from .errors import InvalidArgument
from .spec import Spec
from .voxelizer import Voxelizer

_CELLS = 64
_LARGEST_PILLAR = 40
# Relative to the largest feature. Rounding alone gives about 1e-6.
_TOLERANCE = 1e-4
_COUNTS = ("num_points", "num_voxels", "npoints_per_pillar")


def require_reproduced(encoder: Encoder, spec: Spec) -> None:
    """Raises InvalidArgument unless the encoder's module gives the features that the spec does."""
    caps = {"max_points": spec.max_points, "max_pillars": 2 * _CELLS} if spec.capped else {}
    # Only the keys that act after the data loader.
    keys: Any = {
        key: getattr(spec, key)
        for key in ("range", "voxel_size", "grid_size", "fields", "clip_z", "centre_z", "capped")
    }
    plain = Spec(**keys | caps, channels=spec.channels, columns=spec.fields)
    points = _scan(plain)
    theirs = _run(encoder._module, plain, points)
    peak = float(np.abs(theirs).max(initial=0))

    def error(candidate: Spec) -> float:
        if len(candidate.channels) != encoder.channels:
            return np.inf
        ours = Voxelizer(candidate, encoder=Encoder(encoder.layers))(points).features
        if theirs.shape[1] != ours.shape[1] or len(theirs) < len(ours):
            return np.inf
        # Sorted, since modules order their pillars in different ways, or return the canvas.
        padded = np.pad(ours, ((0, len(theirs) - len(ours)), (0, 0)))
        return float(np.abs(np.sort(padded, axis=0) - np.sort(theirs, axis=0)).max())

    if (found := error(plain)) <= _TOLERANCE * peak:
        return
    layouts = ("openpcdet", "pointpillars", "mmdet3d-legacy")
    fitting = [name for name in layouts if error(Spec(plain, layout=name)) <= _TOLERANCE * peak]
    finding = f"on a probe scan its features, up to {peak:.3g}, are off by {found:.3g}"
    if len(spec.channels) != encoder.channels:
        finding = f"that takes {encoder.channels} channels, not {len(spec.channels)}"
    elif found == np.inf:
        finding = "on a probe scan they do not give the same pillars"
    raise InvalidArgument(
        f"the spec does not reproduce {type(encoder._module).__name__}: {finding}. "
        + (
            f"The layout {fitting[0]!r} does"
            if fitting
            else "Check the layout, range, voxel_size, capped and clip_z, or load the "
            "training config"
        )
    )


def _scan(spec: Spec) -> NDArray[np.float32]:
    """Pillars of many sizes, away from the cells' edges, and some points above the range."""
    random = np.random.default_rng(0)
    cells = random.integers(spec.grid_size, size=(_CELLS, 3))
    cells[-4:, 2] = spec.grid_size[2]
    cells = np.repeat(cells, np.geomspace(_LARGEST_PILLAR, 1, _CELLS).astype(int), axis=0)
    xyz = (cells + random.uniform(0.1, 0.9, cells.shape)) * spec.voxel_size + spec.range[:3]
    others = random.uniform(size=(len(xyz), len(spec.fields) - 3))
    return np.hstack([xyz, others], dtype=np.float32)


def _run(module: Any, spec: Spec, points: NDArray[np.float32]) -> NDArray[np.float32]:
    """The module's features, a row for each pillar or each cell of its canvas."""
    parameters = inspect.signature(module.forward).parameters.values()
    names = [
        p.name for p in parameters if p.default is p.empty and p.kind == p.POSITIONAL_OR_KEYWORD
    ]
    inputs = _inputs(module, names, spec, points)
    skip = "to skip this check, give the module's state_dict()"
    if not names or not {*names} <= inputs.keys():
        raise InvalidArgument(
            f"the module cannot be probed, as its forward() takes {names}; {skip}"
        )
    try:
        # cuDNN would round a convolution's inputs to TF32.
        with torch.no_grad(), torch.backends.cudnn.flags(enabled=False):
            output = module(*(inputs[name] for name in names))
    except Exception as error:
        raise InvalidArgument(
            f"the module fails on a probe scan with the fields {', '.join(spec.fields)} "
            f"({error}); {skip}"
        ) from error
    if isinstance(output, Mapping):
        output = output.get("pillar_features", output.get("voxel_features"))
    features = output[0] if isinstance(output, (tuple, list)) else output
    if features.ndim == 4:
        features = features.movedim(1, -1)
    return np.asarray(features.reshape(-1, features.shape[-1]).float().cpu())


def _inputs(module: Any, names: list[str], spec: Spec, points: Any) -> dict[str, Any]:
    """The scan in each framework's form, by the names that their forward() methods use."""
    device = next(module.parameters()).device

    def tensor(array: Any) -> torch.Tensor:
        return torch.tensor(array, device=device)

    slots = spec.max_points or 2 * _LARGEST_PILLAR
    padded = Spec(spec, capped=True, max_points=slots, max_pillars=2 * _CELLS, point_map=True)
    raw = Voxelizer(padded, layout="raw")(points)
    voxels, counts, coords = tensor(raw.voxels), tensor(raw.num_points), tensor(raw.coords)
    numbered = tensor(np.pad(points, ((0, 0), (1, 0))))
    features = voxels
    if len(names) == 1:
        features = tensor(Voxelizer(padded)(points).voxels)
    elif not {*names} & {*_COUNTS}:
        inside = raw.point_to_pillar >= 0
        features, coords = tensor(points[inside]), tensor(raw.coords[raw.point_to_pillar[inside]])
    batch = {
        "voxels": voxels,
        "voxel_features": voxels,
        "voxel_num_points": counts,
        "voxel_coords": coords,
        "points": [tensor(points)] if type(module).__name__ == "DynamicPillarVFE3D" else numbered,
        "batch_size": 1,
    }
    return {
        **dict.fromkeys(("batch_dict", "data_dict"), batch),
        **dict.fromkeys(("features", "pillars", "voxels", "voxel_features"), features),
        **dict.fromkeys(_COUNTS, counts),
        **dict.fromkeys(("coors", "coords"), coords),
        "coors_batch": coords[:, [0, 3, 2, 1]].long(),
        "points": numbered,
    }
