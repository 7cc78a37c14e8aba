"""Specs from MMDetection3D's configs, which are Python and so are read by its own loader."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _native
from .errors import ConfigWarning, InvalidArgument
from .spec import STOCK_EPSILON, Spec, SpecKeys, Trained, to_names

if TYPE_CHECKING:
    from typing_extensions import Unpack

Config = Mapping[str, Any]

_MEAN = ["dm_x", "dm_y", "dm_z"]
_CENTRE = ["dc_x", "dc_y", "dc_z"]
_PILLAR_ENCODERS = ("PillarFeatureNet", "DynamicPillarFeatureNet")
_LEARNED_ENCODERS = (*_PILLAR_ENCODERS, "HardVFE", "DynamicVFE")
# DSVT's, which voxelizes for itself.
_SELF_CONTAINED = "DynamicPillarVFE3D"
_DYNAMIC_ENCODERS = ("DynamicPillarFeatureNet", "DynamicVFE", "DynamicSimpleVFE", _SELF_CONTAINED)
_ENCODER_KEYS = """type in_channels feat_channels num_features with_distance with_cluster_center
    with_voxel_center voxel_size point_cloud_range norm_cfg mode legacy fusion_layer
    return_point_feats num_point_features num_filters use_norm use_absolute_xyz grid_size"""
_LAYER_KEYS = "point_cloud_range voxel_size max_num_points max_voxels deterministic voxelize_reduce"

_LOADERS = ("LoadPointsFromFile", "LoadPointsFromDict")
_SWEEPS = "LoadPointsFromMultiSweeps"
_LOADER_KEYS = """type coord_type load_dim use_dim shift_height use_color norm_intensity
    norm_elongation backend_args file_client_args sweeps_num pad_empty_sweeps remove_close
    test_mode"""
# Steps that only concern labels, images or packing.
_HARMLESS = """LoadAnnotations3D ObjectRangeFilter ObjectRangeFilter3D ObjectNameFilter
    PointSegClassMapping Pack3DDetInputs DefaultFormatBundle3D Collect3D LoadImageFromFile
    LoadMultiViewImageFromFiles BEVLoadMultiViewImageFromFiles Resize RandomResize Normalize Pad
    ImageAug3D GridMask PhotoMetricDistortion3D"""
# For each setting of these steps, the value with which it does nothing, and its default.
_NEUTRAL_SETTINGS: dict[str, dict[str, tuple[float, Any]]] = {
    "GlobalRotScaleTrans": {
        "rot_range": (0, np.pi / 4),
        "scale_ratio_range": (1, 1.05),
        "translation_std": (0, 0),
    },
    "RandomFlip3D": {"flip_ratio_bev_horizontal": (0, 0), "flip_ratio_bev_vertical": (0, 0)},
    "MultiScaleFlipAug3D": {"flip": (0, 0), "pts_scale_ratio": (1, 1)},
}
_DROPS_LOWER_BOUNDS = "also drops the points that lie exactly on the range's lower bounds"
_NOT_REPRODUCED = {
    "PointShuffle": "shuffles the points, which changes those that a full pillar keeps",
    "PointSample": "samples the points at random",
    "PointsRangeFilter": _DROPS_LOWER_BOUNDS,
    "PointsRangeFilter3D": _DROPS_LOWER_BOUNDS,
    "GlobalRotScaleTrans": "turns, scales or moves the points",
    "RandomFlip3D": "flips the points at random",
    "MultiScaleFlipAug3D": "makes flipped or scaled copies of the points",
    _SWEEPS: "adds past sweeps: pass its points, or use pillarize.Sweeps",
}


def from_mmdet3d(
    config: Any,
    /,
    *,
    training: bool = False,
    loader_steps: str | None = None,
    **keys: Unpack[SpecKeys],
) -> Spec:
    """The spec that gives a model's encoder its decorated input, with `keys` changed.

    `config` is what mmengine.Config.fromfile() returns, or the same as a dict. The other arguments
    and the warnings are those of load_config(). To keep the model's own encoder, pass layout="raw".
    """
    model = config.get("model") or {}
    encoder = _first(model, "voxel_encoder", "pts_voxel_encoder")
    layer = _voxel_layer(model, encoder)
    steps = list(_steps(config, training))
    columns, loaded, fields = _columns(steps)
    fields = list(to_names(keys.get("fields")) or fields)
    if not fields:
        raise InvalidArgument("the config has no pipeline that loads points: pass fields=")

    found: Any = {
        "range": layer.get("point_cloud_range"),
        "voxel_size": layer.get("voxel_size"),
        "fields": fields,
    }
    if _type(encoder) not in _DYNAMIC_ENCODERS and layer.get("max_num_points") != -1:
        caps = np.broadcast_to(layer.get("max_voxels", 20_000), 2)
        found |= {
            "max_points": layer.get("max_num_points"),
            "max_pillars": caps[0 if training else 1],
        }
    elif not keys.get("max_points") and (keys.get("layout") or keys.get("channels")):
        found["capped"] = False
    if not keys.get("layout") and not keys.get("channels"):
        found |= _layout(model, encoder, layer, fields)
    if any(_type(step) == _SWEEPS and step.get("remove_close") for step in steps):
        found["sweep_min_range"] = 1
    # The loader works out time_lag, so arrays may be from before it or after: their owner must say.
    if "time_lag" not in fields and {*fields} <= {*columns} and columns != found["fields"]:
        found["default_columns"] = columns
    tanh = [name for name in _tanh_fields(steps, loaded) if name in found["fields"]]
    if _native.should_apply([f"applies tanh to {name}" for name in tanh], loader_steps or ""):
        found["tanh"] = tanh or None

    spec = Spec(**found | {key: value for key, value in keys.items() if value is not None})
    for note in dict.fromkeys(_notes(steps, encoder, layer, spec)):
        warnings.warn(f"not reproduced: {note}", ConfigWarning, stacklevel=2)
    epsilon = (encoder.get("norm_cfg") or {"eps": STOCK_EPSILON}).get("eps", 1e-5)
    vars(spec)["_trained"] = Trained(encoder.get("mode", "max"), epsilon)
    return spec


def _first(section: Config, *names: str) -> Config:
    return next((section[name] for name in names if section.get(name)), {})


def _type(section: Config) -> str:
    """The name of a section's class, which may be given with its scope, or as the class itself."""
    kind = section.get("type", "")
    return str(getattr(kind, "__name__", kind)).rpartition(".")[2]


def _voxel_layer(model: Config, encoder: Config) -> Config:
    preprocessor = model.get("data_preprocessor") or {}
    voxel_type = preprocessor.get("voxel_type", "hard")
    if voxel_type not in ("hard", "dynamic"):
        raise InvalidArgument(f"voxel_type {voxel_type!r} is not supported, only hard and dynamic")
    layer = _first(preprocessor, "voxel_layer", "voxelize_cfg") or _first(
        model, "voxel_layer", "pts_voxel_layer"
    )
    if not layer and encoder.get("voxel_size"):
        return {key: encoder.get(key) for key in ("point_cloud_range", "voxel_size")}
    if not layer:
        raise InvalidArgument("the config's model has no voxel_layer or voxelize_cfg")
    return layer


def _steps(config: Any, training: bool) -> Iterator[Config]:
    """The steps that the data loader runs, which may differ from the top-level pipeline."""
    phase = "train" if training else "test"
    dataset = config.get(f"{phase}_dataloader") or (config.get("data") or {}).get(phase) or {}
    while "dataset" in dataset or dataset.get("datasets"):
        dataset = dataset["dataset"] if "dataset" in dataset else dataset["datasets"][0]
    return _flattened(dataset.get("pipeline") or config.get(f"{phase}_pipeline") or ())


def _flattened(steps: Any) -> Iterator[Config]:
    if isinstance(steps, Mapping):
        yield steps
        steps = steps.get("transforms", ())
    elif not isinstance(steps, (list, tuple)):
        yield {"type": getattr(steps, "__name__", type(steps))}
        return
    for step in steps:
        yield from _flattened(step)


def _columns(steps: Sequence[Config]) -> tuple[list[str], list[str], list[str]]:
    """The files' columns, those that the loader takes from them, and the points' at the end."""
    stored: list[str] = []
    loaded: list[str] = []
    fields: list[str] = []
    for step in steps:
        if _type(step) in _LOADERS:
            width = step.get("load_dim", 6)
            used = _pick(range(width), step.get("use_dim", 3))
            # Waymo's files have six columns, and nuScenes' and Lyft's five.
            others = ["intensity", "elongation" if width == 6 else "ring"]
            others += [f"column_{index}" for index in range(5, width)]
            axes = dict(zip(used, "xyz", strict=False))
            stored = [axes.get(index) or others.pop(0) for index in range(width)]
            loaded = fields = [stored[index] for index in used]
            if step.get("shift_height"):
                fields = [*fields[:3], "height", *fields[3:]]
        if _type(step) == _SWEEPS:
            with_lag = [*fields[:4], "time_lag", *fields[5:]]
            fields = _pick(with_lag, step.get("use_dim", [0, 1, 2, 4]))
    return stored, loaded, fields


def _pick(items: Sequence[Any], used: int | Sequence[int]) -> list[Any]:
    indices = range(used) if isinstance(used, int) else used
    if any(index >= len(items) for index in indices):
        raise InvalidArgument(f"use_dim {used} is past the {len(items)} columns that are loaded")
    return [items[index] for index in indices]


def _tanh_fields(steps: Sequence[Config], loaded: Sequence[str]) -> Iterator[str]:
    """The loader goes by position, whatever the settings' names say."""
    for setting, name in zip(("norm_intensity", "norm_elongation"), loaded[3:], strict=False):
        if any(step.get(setting) for step in steps):
            yield name


def _layout(model: Config, encoder: Config, layer: Config, fields: list[str]) -> dict[str, Any]:
    if "voxelize_reduce" in layer:
        # BEVFusion builds its voxel encoder, and never calls it.
        return {"layout": "mean" if layer["voxelize_reduce"] else "raw"}
    kind = _type(encoder)
    if kind == "HardSimpleVFE":
        return {"layout": "mean", "fields": fields[: encoder.get("num_features", 4)]}
    if kind == "DynamicSimpleVFE":
        return {"layout": "dynamic"}
    if kind == _SELF_CONTAINED:
        channels = fields[0 if encoder.get("use_absolute_xyz") else 3 :] + _MEAN + _CENTRE
        channels += ["distance"] * bool(encoder.get("with_distance"))
        return {"layout": "dynamic", "encoder_channels": channels}
    if kind not in _LEARNED_ENCODERS:
        raise InvalidArgument(
            f"the voxel_encoder, {kind or None!r}, is not a known one: pass the layout, which is "
            '"raw" for a model that keeps its own encoder'
        )
    try:
        channels = _channels(model, encoder, layer, fields)
    except InvalidArgument:
        if kind not in _DYNAMIC_ENCODERS:
            raise
        # The point map does not depend on the channels, and an encoder is refused without them.
        return {"layout": "dynamic"}
    if kind in _DYNAMIC_ENCODERS:
        return {"layout": "dynamic", "encoder_channels": channels}
    named = {
        "raw": fields,
        "openpcdet": fields + _MEAN + _CENTRE,
        "mmdet3d-legacy": _CENTRE + fields[3:] + _MEAN + _CENTRE,
    }
    return next(({"layout": k} for k, v in named.items() if v == channels), {"channels": channels})


def _channels(model: Config, encoder: Config, layer: Config, fields: list[str]) -> list[str]:
    """What an encoder gives its first learned layer."""
    kind = _type(encoder)
    if (width := encoder.get("in_channels", 4)) != len(fields):
        raise InvalidArgument(f"{kind} takes {width} fields, but the points have {fields}")
    pillars = kind in _PILLAR_ENCODERS
    centred = encoder.get("with_voxel_center", pillars)
    # The legacy encoder subtracts the centre in place, so that x, y and z themselves are lost.
    legacy = centred and kind == "PillarFeatureNet" and encoder.get("legacy", True)

    def listed(centre: list[str]) -> list[str]:
        channels = centre + fields[len(centre) :] if legacy else list(fields)
        channels += _MEAN * encoder.get("with_cluster_center", pillars) + centre * centred
        distance = "dc_distance" if legacy else "distance"
        return channels + [distance] * bool(encoder.get("with_distance"))

    if centred and pillars and _first(model, "voxel_layer", "pts_voxel_layer"):
        raise InvalidArgument(
            f"the config is in the style of mmdet3d 0.x and 1.0, whose {kind}s differ: pass "
            f"channels={listed(_CENTRE[:2])} for 0.x, channels={listed(_CENTRE)} for 1.0, or "
            'layout="raw" for a model that keeps its own encoder'
        )
    if centred:
        _require_same_cells(encoder, layer)
    return listed(_CENTRE)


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


def _notes(steps: Sequence[Config], encoder: Config, layer: Config, spec: Spec) -> Iterator[str]:
    for step in steps:
        yield from _step_notes(step, spec)
    yield from _unknown_keys(layer, "the voxel layer", _LAYER_KEYS)
    if _type(encoder) in (*_LEARNED_ENCODERS, *_DYNAMIC_ENCODERS, "HardSimpleVFE"):
        yield from _unknown_keys(encoder, _type(encoder), _ENCODER_KEYS)
    if "voxelize_reduce" in layer:
        yield "BEVFusion orders coords as frame, x, y, z: pass it coords[:, [0, 3, 2, 1]]"


def _step_notes(step: Config, spec: Spec) -> Iterator[str]:
    kind = _type(step)
    if kind in _LOADERS and step.get("shift_height"):
        yield f"{kind}'s shift_height adds each point's height above the floor: give it as a field"
    if kind in (*_LOADERS, _SWEEPS):
        yield from _unknown_keys(step, kind, _LOADER_KEYS)
    if kind in _NEUTRAL_SETTINGS and all(
        np.all(np.equal(step.get(key, default), neutral))
        for key, (neutral, default) in _NEUTRAL_SETTINGS[kind].items()
    ):
        return
    bounds = step.get("point_cloud_range", spec.range)
    if kind.startswith("PointsRangeFilter") and not np.allclose(bounds, spec.range):
        yield f"{kind} keeps only the points inside {list(bounds)}, which is not the grid's range"
    elif kind in _NOT_REPRODUCED:
        yield f"{kind} {_NOT_REPRODUCED[kind]}"
    elif kind not in (*_LOADERS, *_HARMLESS.split()):
        yield f"{kind}, a step that may change the points"


def _unknown_keys(section: Config, name: str, known: str) -> Iterator[str]:
    if unknown := [repr(key) for key in section if key not in known.split()]:
        yield f"{', '.join(unknown)} in {name}, which pillarize does not know"
