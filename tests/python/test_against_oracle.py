"""Every layout and dtype, byte for byte, on the CPU and on a GPU if there is one."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import generated
import pillarize
import real_scans
from expectations import LAYOUTS, assemble, assert_same, decorate, expect, group, seeded


@pytest.mark.parametrize(("file", "base"), real_scans.SCANS, ids=real_scans.NAMES)
def test_every_layout_and_dtype_of_a_real_scan(data, device, file, base):
    frame = pillarize.Frame([real_scans.load(data, file, base)])
    capped = group(base, frame)
    assert len(capped.coords) > 300
    for layout in LAYOUTS:
        spec = pillarize.Spec(base, layout=layout, point_map=True)
        pillars = group(spec, frame) if layout == "dynamic" else capped
        voxels = decorate(spec, pillars)
        for dtype in ("float32",) if layout == "dynamic" else ("float32", "float16"):
            voxelize = pillarize.Voxelizer(spec, dtype=dtype, device=device)
            assert_same(voxelize(frame), assemble(voxelize.spec, [pillars], [voxels]))


@seeded(max_examples=300)
@given(st.data())
def test_generated_specs_and_batches(device, drawn):
    spec = drawn.draw(generated.specs())
    frames = drawn.draw(generated.batches(spec))
    threads = drawn.draw(st.sampled_from([1, 2])) if device == "cpu" else 1
    assert_same(
        pillarize.Voxelizer(spec, device=device, threads=threads)(frames), expect(spec, frames)
    )


@seeded(max_examples=100)
@given(st.data())
def test_generated_encoders(device, drawn):
    spec = drawn.draw(generated.specs(for_encoder=True))
    frames = drawn.draw(generated.batches(spec))
    layers = drawn.draw(generated.layers(len(spec.channels)))
    canvas = spec.grid_size[2] == 1 and drawn.draw(st.booleans())
    keys = {"canvas": canvas, "channels_last": canvas and drawn.draw(st.booleans())}
    voxelize = pillarize.Voxelizer(spec, encoder=pillarize.Encoder(layers), device=device, **keys)
    assert_same(voxelize(frames), expect(spec, frames, layers, **keys))


@pytest.mark.parametrize("keep_pillars", ["nearest", "front"])
def test_a_real_scan_past_both_caps(data, device, keep_pillars):
    file, base = real_scans.SCANS[0]
    frame = pillarize.Frame([real_scans.load(data, file, base)])
    keys = {"max_pillars": 3000, "keep_pillars": keep_pillars, "keep_points": "random", "seed": 5}
    spec = pillarize.Spec(base, layout="openpcdet", point_map=True, **keys)
    out = pillarize.Voxelizer(spec, device=device)(frame)
    assert min(out.stats[0].over_max_pillars, out.stats[0].over_max_points) > 0
    assert_same(out, expect(spec, [frame]))


@seeded(max_examples=150)
@given(st.data())
def test_generated_packed_arrays(device, drawn):
    spec = drawn.draw(generated.specs())
    xyz, random = drawn.draw(generated.coordinates(spec)), drawn.draw(generated.RANDOM)
    rows = np.float32(np.hstack([xyz, random.normal(0, 5e4, (len(xyz), len(spec.fields) - 3))]))
    named = rows.view([(name, "f4") for name in spec.fields]).reshape(-1)
    ours = pillarize.Voxelizer(spec, device=device)(rows, columns=spec.fields)
    assert_same(ours, expect(spec, [pillarize.Frame([named])]))


def rotation(w, x, y, z):
    """Rodrigues' form, which is not the library's."""
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    return np.eye(3) + 2 * (w * cross + cross @ cross) / (w * w + x * x + y * y + z * z)


def test_sweeps_of_argoverse(data, device):
    poses = real_scans.load(data, "argoverse2/av2_ego_poses.feather")
    sweeps, worlds = pillarize.Sweeps(10), []
    for file, stamp in zip(real_scans.ARGOVERSE_SWEEPS, real_scans.ARGOVERSE_STAMPS, strict=True):
        ((_, *pose),) = poses[poses["timestamp_ns"] == stamp].tolist()
        frame = sweeps.push(
            real_scans.load(data, file), pillarize.make_pose(pose[:4], pose[4:]), stamp
        )
        worlds.append(np.vstack([np.column_stack([rotation(*pose[:4]), pose[4:]]), [0, 0, 0, 1]]))

    newest, older = frame.clouds
    assert (newest.transform, newest.time_lag) == (None, 0)
    assert older.time_lag == 0.100196
    relative = np.linalg.solve(worlds[1], worlds[0])[:3]
    np.testing.assert_allclose(older.transform, relative, rtol=0, atol=1e-9)

    spec = pillarize.Spec("nuscenes", layout="openpcdet", point_map=True)
    voxelize = pillarize.Voxelizer(spec, device=device)
    out = voxelize(frame)
    assert_same(out, expect(spec, [frame]))

    # The street stands still, so its two views share more pillars once the motion is undone.
    unmoved = voxelize(pillarize.Frame([newest, pillarize.Cloud(older.points, time_lag=0.1)]))
    assert out.stats[0].pillars_found < unmoved.stats[0].pillars_found
