"""Specs from MMDetection3D's configs, which are Python and so are read by its own loader."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .errors import ConfigWarning, InvalidArgument
from .spec import Spec, SpecKeys

if TYPE_CHECKING:
    from typing_extensions import Unpack

Config = Mapping[str, Any]

_MEAN = ["dm_x", "dm_y", "dm_z"]
_CENTRE = ["dc_x", "dc_y", "dc_z"]
# The channels that each encoder of hard voxels adds unless its config says otherwise.
_DECORATES_BY_DEFAULT = {"PillarFeatureNet": True, "HardVFE": False}
_DYNAMIC_ENCODERS = ("DynamicPillarFeatureNet", "DynamicVFE", "DynamicSimpleVFE")
_NOT_REPRODUCED = {
    "PointShuffle": "shuffles the points, which changes those that a full pillar keeps",
    "PointSample": "samples the points at random",
    "PointsRangeFilter": "also drops the points that lie exactly on the range's lower bounds",
    "LoadPointsFromMultiSweeps": "adds past sweeps: pass its points, or use pillarize.Sweeps",
}


def from_mmdet3d(config: Any, /, *, training: bool = False, **keys: Unpack[SpecKeys]) -> Spec:
    """The spec that gives a model's encoder its decorated input, with `keys` changed.

    `config` is what mmengine.Config.fromfile() returns, or the same as a dict. The caps and the
    pipeline are those for testing, unless `training`. Each step of the pipeline that is not
    reproduced gives a ConfigWarning. To keep the model's own encoder, pass layout="raw".
    """
    model = config.get("model") or {}
    layer = _first(model.get("data_preprocessor") or {}, "voxel_layer") or _first(
        model, "voxel_layer", "pts_voxel_layer"
    )
    encoder = _first(model, "voxel_encoder", "pts_voxel_encoder")
    if not layer or not encoder:
        raise InvalidArgument("the config's model needs both a voxel_layer and a voxel_encoder")
    voxel_type = (model.get("data_preprocessor") or {}).get("voxel_type", "hard")
    if voxel_type not in ("hard", "dynamic"):
        raise InvalidArgument(f"voxel_type {voxel_type!r} is not supported, only hard and dynamic")

    steps = list(_steps(config, training))
    fields = list(keys.get("fields") or _fields(steps))
    found: Any = {
        "range": layer.get("point_cloud_range"),
        "voxel_size": layer.get("voxel_size"),
        "fields": fields,
    }
    if _type(encoder) not in _DYNAMIC_ENCODERS:
        caps = np.broadcast_to(layer.get("max_voxels", 20_000), 2)
        found |= {
            "max_points": layer.get("max_num_points"),
            "max_pillars": caps[0 if training else 1],
        }
    if not keys.get("layout") and not keys.get("channels"):
        found |= _layout(encoder, layer, fields)
    if any(_type(s) == "LoadPointsFromMultiSweeps" and s.get("remove_close") for s in steps):
        found["sweep_min_range"] = 1
    for note in _notes(steps):
        warnings.warn(note, ConfigWarning, stacklevel=2)
    return Spec(**found | {key: value for key, value in keys.items() if value is not None})


def _first(section: Config, *names: str) -> Config:
    return next((section[name] for name in names if section.get(name)), {})


def _type(section: Config) -> str:
    """The name of a section's class, which may be given with its scope, or as the class itself."""
    kind = section.get("type", "")
    return str(getattr(kind, "__name__", kind)).rpartition(".")[2]


def _steps(config: Any, training: bool) -> Iterator[Config]:
    """The steps that the data loader runs, which may differ from the top-level pipeline."""
    phase = "train" if training else "test"
    dataset = config.get(f"{phase}_dataloader") or {}
    while "dataset" in dataset or dataset.get("datasets"):
        dataset = dataset["dataset"] if "dataset" in dataset else dataset["datasets"][0]
    for step in dataset.get("pipeline") or config.get(f"{phase}_pipeline") or ():
        yield step
        yield from (inner for inner in step.get("transforms", ()) if isinstance(inner, Mapping))


def _fields(steps: Sequence[Config]) -> list[str]:
    fields: list[str] = []
    for step in steps:
        if _type(step) == "LoadPointsFromFile":
            # Waymo's files have six columns, and nuScenes' and Lyft's five.
            width = step.get("load_dim", 6)
            stored = ["x", "y", "z", "intensity", "elongation" if width == 6 else "ring"]
            stored += [f"column_{index}" for index in range(5, width)]
            fields = _pick(stored, step.get("use_dim", 3))
        elif _type(step) == "LoadPointsFromMultiSweeps":
            fields = _pick(
                [*fields[:4], "time_lag", *fields[5:]], step.get("use_dim", [0, 1, 2, 4])
            )
    if not fields:
        raise InvalidArgument("the config has no pipeline that loads points: pass fields=")
    return fields


def _pick(names: Sequence[str], used: int | Sequence[int]) -> list[str]:
    indices = range(used) if isinstance(used, int) else used
    if any(index >= len(names) for index in indices):
        raise InvalidArgument(f"use_dim {used} is past the {len(names)} columns that are loaded")
    return [names[index] for index in indices]


def _layout(encoder: Config, layer: Config, fields: list[str]) -> dict[str, Any]:
    kind = _type(encoder)
    if kind in _DYNAMIC_ENCODERS:
        return {"layout": "dynamic"}
    if kind != "HardSimpleVFE" and kind not in _DECORATES_BY_DEFAULT:
        raise InvalidArgument(
            f'unknown voxel encoder {kind!r}: pass layout="raw" to use it as it is'
        )
    width = encoder.get("num_features" if kind == "HardSimpleVFE" else "in_channels", 4)
    if kind == "HardSimpleVFE":
        unused = {"fields": fields[:width], "columns": fields} if width < len(fields) else {}
        return {"layout": "mean", **unused}
    if width != len(fields):
        raise InvalidArgument(f"{kind} takes {width} fields, but the points have {fields}")

    default = _DECORATES_BY_DEFAULT[kind]
    centred = encoder.get("with_voxel_center", default)
    if centred:
        _require_same_cells(encoder, layer)
    # The legacy encoder subtracts the centre in place, so that x, y and z themselves are lost.
    legacy = centred and kind == "PillarFeatureNet" and encoder.get("legacy", True)
    channels = _CENTRE + fields[3:] if legacy else list(fields)
    channels += _MEAN * encoder.get("with_cluster_center", default) + _CENTRE * centred
    if encoder.get("with_distance"):
        channels.append("dc_distance" if legacy else "distance")
    named = {
        "raw": fields,
        "openpcdet": fields + _MEAN + _CENTRE,
        "mmdet3d-legacy": _CENTRE + fields[3:] + _MEAN + _CENTRE,
    }
    return next(({"layout": k} for k, v in named.items() if v == channels), {"channels": channels})


def _require_same_cells(encoder: Config, layer: Config) -> None:
    """The encoder works out centres from its own copy of the grid, with defaults of its own."""
    own = [
        *encoder.get("voxel_size", (0.2, 0.2, 4)),
        *encoder.get("point_cloud_range", (0, -40, -3))[:3],
    ]
    grid = [*layer.get("voxel_size", ()), *layer.get("point_cloud_range", ())[:3]]
    if own != grid:
        raise InvalidArgument(
            f"the encoder's voxel size and origin, {own}, are not the voxel layer's, {grid}, so "
            'its centres cannot be reproduced: pass layout="raw" to use it as it is'
        )


def _notes(steps: Sequence[Config]) -> Iterator[str]:
    for step in steps:
        kind = _type(step)
        if kind in _NOT_REPRODUCED:
            yield f"not reproduced: {kind} {_NOT_REPRODUCED[kind]}"
        for field in ("intensity", "elongation"):
            if step.get(f"norm_{field}"):
                yield f"not reproduced: {kind} applies tanh to {field}"
