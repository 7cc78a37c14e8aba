"""What the oracle says of a whole call, and how results are compared."""

import functools

import numpy as np
from hypothesis import HealthCheck, settings

import oracle
import pillarize

TENSORS = ("voxels", "coords", "num_points", "num_pillars", "point_to_pillar")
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
    for name in TENSORS:
        tensor = getattr(ours, name)
        assert_same_bytes(
            tensor if tensor is None else to_numpy(tensor), getattr(expected, name), name
        )
    assert ours.stats == expected.stats


def grid_of(spec):
    return oracle.Spec(spec.range, spec.voxel_size, spec.max_points, spec.max_pillars, spec.clip_z)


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
    dynamic = spec.layout == "dynamic"
    return oracle.voxelize(np.concatenate(rows), grid_of(spec), np.concatenate(too_close), dynamic)


@np.errstate(over="ignore")
def decorate(spec, pillars):
    if spec.layout == "dynamic":
        return None
    if spec.layout == "raw":
        return pillars.voxels
    own = [spec.fields.index(name) if name in spec.fields else name for name in spec.channels]
    return oracle.decorate(pillars, grid_of(spec), spec.layout or own)


def assemble(spec, frames, decorated):
    """The result of a batch, from each frame's oracle.Pillars and its float32 voxels."""
    voxels, coords, counts, rows, first_row = [], [], [], [], 0
    for index, (pillars, values) in enumerate(zip(frames, decorated, strict=True)):
        unused = spec.max_pillars - len(pillars.coords) if spec.fixed_shape else 0
        if values is not None:
            values = oracle.to_float16(values) if spec.dtype == "float16" else values
            voxels.append(np.pad(values, [(0, unused)] + [(0, 0)] * (values.ndim - 1)))
        cells = pillars.coords + np.int32([index, 0, 0, 0])
        coords.append(np.pad(cells, [(0, unused), (0, 0)], constant_values=-1))
        counts.append(np.pad(pillars.num_points, (0, unused)))
        rows.append(np.where(pillars.point_to_pillar < 0, -1, pillars.point_to_pillar + first_row))
        first_row += len(coords[-1])
    return pillarize.Result(
        np.concatenate(voxels) if voxels else None,
        np.concatenate(coords),
        np.concatenate(counts),
        np.int32([len(pillars.coords) for pillars in frames]),
        np.concatenate(rows) if spec.point_map else None,
        None,
        None,
        [pillarize.Stats(**pillars.stats) for pillars in frames],
        spec,
    )


def expect(spec, frames):
    grouped = [group(spec, frame) for frame in frames]
    return assemble(spec, grouped, [decorate(spec, pillars) for pillars in grouped])
