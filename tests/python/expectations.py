"""What the oracle says of a whole call, and how results are compared."""

import functools
from collections import defaultdict
from dataclasses import replace

import numpy as np
from hypothesis import HealthCheck, settings

import encoder_oracle
import oracle
import pillarize

TENSORS = ("voxels", "coords", "num_points", "num_pillars", "point_to_pillar")
ENCODED = ("features", "canvas")
LAYOUTS = ("raw", "pointpillars", "openpcdet", "mmdet3d-legacy", "mean", "dynamic")

seeded = functools.partial(
    settings,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)


def assert_same_bytes(ours, expected, name=""):
    if ours is None or expected is None:
        assert ours is expected, name
        return
    assert (ours.dtype, ours.shape) == (expected.dtype, expected.shape), name
    if ours.tobytes() != expected.tobytes():
        bits = f"u{ours.itemsize}"
        np.testing.assert_array_equal(ours.view(bits), expected.view(bits), name)


def assert_same(ours, expected, to_numpy=lambda tensor: tensor):
    for name in TENSORS + ENCODED:
        tensor = getattr(ours, name)
        assert_same_bytes(
            tensor if tensor is None else to_numpy(tensor), getattr(expected, name), name
        )
    assert ours.stats == expected.stats


def grid_of(spec):
    return oracle.Spec(**{key: getattr(spec, key) for key in oracle.Spec.__annotations__})


def read_cloud(spec, cloud):
    """A structured cloud as float32 rows of the spec's fields, and which are too close."""
    points = cloud.points
    columns = []
    for name in spec.fields:
        if name in points.dtype.names:
            column = points[name].astype(np.float64) * spec.scale.get(name, 1)
        else:
            value = cloud.time_lag if name == "time_lag" else spec.fill[name]
            column = np.full(len(points), value, np.float64)
        columns.append(column)
    exact = np.stack(columns, axis=1)
    rows = exact.astype(np.float32)
    limit = max(spec.min_range, spec.sweep_min_range if cloud.time_lag else 0)
    too_close = (np.abs(rows[:, :2]) < np.float32(limit)).all(axis=1)
    if cloud.transform is not None:
        rows[:, :3] = oracle.transform(exact[:, :3], np.asarray(cloud.transform))
    return rows, too_close


@np.errstate(all="ignore")
def group(spec, frame):
    rows, too_close = zip(*(read_cloud(spec, cloud) for cloud in frame.clouds), strict=True)
    rows, too_close, grid = np.concatenate(rows), np.concatenate(too_close), grid_of(spec)
    if not spec.capped:
        every = oracle.voxelize(rows, grid, too_close, dynamic=True)
        if spec.layout == "dynamic":
            return every
        grid = replace(grid, max_points=every.num_points.max(initial=1), max_pillars=len(rows))
    return oracle.voxelize(rows, grid, too_close)


@np.errstate(over="ignore")
def decorate(spec, pillars):
    if spec.layout == "dynamic":
        return None
    if spec.layout == "raw":
        return pillars.voxels
    own = [spec.fields.index(name) if name in spec.fields else name for name in spec.channels]
    grid = replace(grid_of(spec), max_points=pillars.voxels.shape[1])
    return oracle.decorate(pillars, grid, spec.layout or own)


def assemble(spec, frames, decorated, layers=None, canvas=False, channels_last=False):
    """The result of a batch, from each frame's oracle.Pillars and its float32 voxels."""
    parts, first_row = defaultdict(list), 0
    nx, ny, _ = spec.grid_size
    rounded = oracle.to_float16 if spec.dtype == "float16" else np.asarray
    for index, (pillars, values) in enumerate(zip(frames, decorated, strict=True)):
        unused = spec.max_pillars - len(pillars.coords) if spec.fixed_shape else 0
        if spec.packed or layers:
            values = encoder_oracle.kept_rows(values, pillars.num_points)
        if spec.packed:
            parts["voxels"].append(rounded(values))
        elif values is not None and not layers:
            parts["voxels"].append(with_unused(rounded(values), unused))
        if layers:
            cap = spec.max_points if spec.capped else None
            features = rounded(encoder_oracle.encode(values, pillars.num_points, cap, layers))
            parts["features"].append(with_unused(features, unused))
        if canvas:
            image = np.zeros((1, ny, nx, features.shape[1]), features.dtype)
            image[0, pillars.coords[:, 2], pillars.coords[:, 3]] = features
            parts["canvas"].append(image if channels_last else image.transpose(0, 3, 1, 2))
        parts["coords"].append(with_unused(pillars.coords + np.int32([index, 0, 0, 0]), unused, -1))
        parts["num_points"].append(with_unused(pillars.num_points, unused))
        parts["num_pillars"].append(np.int32([len(pillars.coords)]))
        if spec.point_map:
            rows = pillars.point_to_pillar
            parts["point_to_pillar"].append(np.where(rows < 0, -1, rows + first_row))
        first_row += len(pillars.coords) + unused
    tensors = [np.concatenate(parts[name]) if name in parts else None for name in TENSORS + ENCODED]
    return pillarize.Result(*tensors, [pillarize.Stats(**each.stats) for each in frames], spec)


def with_unused(rows, count, value=0):
    return np.pad(rows, [(0, count)] + [(0, 0)] * (rows.ndim - 1), constant_values=value)


@np.errstate(over="ignore")
def expect(spec, frames, layers=None, **canvas):
    grouped = [group(spec, frame) for frame in frames]
    return assemble(spec, grouped, [decorate(spec, each) for each in grouped], layers, **canvas)
