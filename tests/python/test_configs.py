"""Training configs give the tensors of their own loaders, or say why they cannot."""

import subprocess
import warnings
from pathlib import Path

import numpy as np
import pytest
from mmengine import Config

import pillarize
from pillarize import Cloud, ConfigWarning, Frame, InvalidArgument, Spec
from server_process import server

CASES = Path(__file__).parents[1] / "io/configs"
TIMED = np.float32([[5, 1, 0, 7, -2], [9, -1, 0, 8, -4]])


def load(name, **keys):
    with warnings.catch_warnings(action="ignore"):
        return pillarize.load_config(CASES / name, **keys)


def kept(spec, points, **options):
    out = pillarize.Voxelizer(spec)(points, **options)
    return out.voxels[np.arange(spec.max_points) < out.num_points[:, None]].tolist()


def test_the_configs_own_name_for_time_binds(tmp_path):
    spec = load("time.yaml")
    names = ["x", "y", "z", "rcs", "time"]
    records = np.rec.fromarrays(TIMED.T, names=names)
    TIMED.tofile(tmp_path / "time.bin")
    for points in (
        Cloud(TIMED, names),
        records,
        TIMED,
        pillarize.read_scan(tmp_path / "time.bin", spec),
    ):
        assert kept(spec, points) == TIMED.tolist()
    assert [row[4] for row in kept(spec, Cloud(TIMED[:, :4], names[:4], time_lag=3))] == [3, 3]

    stamped = Cloud(TIMED + np.array([0, 0, 0, 0, 1.7e9]), names)
    with pytest.raises(InvalidArgument, match="absolute stamps"):
        kept(spec, stamped)
    assert [row[4] for row in kept(Spec(spec, time_field="time_lag"), stamped)] == [0, 0]


def test_a_sweeps_lag_is_not_lost_to_the_configs_time_field():
    spec, sweeps = load("time.yaml"), pillarize.Sweeps(2)
    cloud = Cloud(TIMED, ["x", "y", "z", "rcs", "time"])
    sweeps.push(cloud, np.eye(4), 0)
    frame = sweeps.push(cloud, np.eye(4), 500_000_000)
    with pytest.raises(InvalidArgument, match=r"time lag of 0\.5 and also .* 'time'"):
        kept(spec, frame)
    assert [row[4] for row in kept(Spec(spec, time_field="time_lag"), frame)] == [0, 0.5, 0, 0.5]


def test_a_config_may_call_its_column_time_lag(tmp_path):
    (tmp_path / "a.yaml").write_text(
        (CASES / "time.yaml").read_text().replace("time]", "time_lag]")
    )
    assert kept(load(tmp_path / "a.yaml"), TIMED) == TIMED.tolist()


def test_nuscenes_takes_its_timestamp_and_never_the_ring(data):
    spec = load(
        data / "configs/openpcdet/tools/cfgs/nuscenes_models/cbgs_pp_multihead.yaml", layout="raw"
    )
    assert kept(spec, TIMED, columns=["x", "y", "z", "intensity", "timestamp"]) == TIMED.tolist()
    with pytest.raises(InvalidArgument, match="columns"):
        kept(spec, TIMED)


def test_a_shift_is_asked_about():
    points = np.float32([[5, 1, -3, 0.5], [9, -1, 1, 0.25]])
    with pytest.raises(InvalidArgument, match=r"SHIFT_COOR.*'apply'.*'done'"):
        load("shift.yaml")
    with pytest.raises(InvalidArgument, match="'yes' is not one of apply, done"):
        load("shift.yaml", loader_steps="yes")
    assert kept(load("shift.yaml", loader_steps="apply"), points) == [[5, 1, -1.5, 0.5]]
    assert kept(load("shift.yaml", loader_steps="done"), points) == [[9, -1, 1, 0.25]]


def test_tanh_is_the_nearest_float(device):
    bits = np.random.default_rng(0).integers(2**32, size=20_000, dtype=np.uint32)
    ramp = np.linspace(-11, 11, 40_001, dtype=np.float32)
    values = np.concatenate([bits.view(np.float32), ramp, np.float32([np.inf, -np.inf, -0.0])])
    points = np.column_stack([np.tile(np.float32([5, 1, 0]), (len(values), 1)), values])
    out = pillarize.Voxelizer("kitti", tanh=["intensity"], max_points=len(values), device=device)(
        points
    )
    with np.errstate(invalid="ignore"):
        expected = np.tanh(values.astype(np.float64)).astype(np.float32)
    np.testing.assert_array_equal(out.voxels[0, :, 3], expected)
    assert np.signbit(out.voxels[0, -1, 3])


@pytest.mark.parametrize(
    ("name", "row"), [("src_ixyz.yaml", [0.5, 5, 1, 0]), ("src5_used4.yaml", [5, 1, 0, 0.5, 7])]
)
def test_files_have_the_columns_that_the_config_states(tmp_path, name, row):
    points = np.float32([row])
    points.tofile(tmp_path / "scan.bin")
    (tmp_path / "spec.yaml").write_text(load(name).to_yaml())
    for spec in (load(name), load(tmp_path / "spec.yaml")):
        for given in (points, pillarize.read_scan(tmp_path / "scan.bin", spec)):
            assert kept(spec, given) == [[5, 1, 0, 0.5]]


def test_waymo_sequences_lose_the_vehicle_after_the_transform(tmp_path):
    text = (CASES / "time.yaml").read_text() + "SEQUENCE_CONFIG: {ENABLED: True}"
    (tmp_path / "sequence.yaml").write_text(text)
    points = np.float32([[0.5, 0, 0, 1], [-2.5, 0, 0, 2]])
    forward = [[1, 0, 0, 3], [0, 1, 0, 0], [0, 0, 1, 0]]
    past = Cloud(points, ["x", "y", "z", "rcs"], forward, time_lag=0.5)
    assert kept(load(tmp_path / "sequence.yaml"), Frame([past])) == [[3.5, 0, 0, 1, 0.5]]


def test_autowares_pillars_have_one_layer_whatever_the_voxels_height(tmp_path):
    (tmp_path / "a.yaml").write_text(
        "/**: {ros__parameters: {point_cloud_range: [-8, -8, -4, 8, 8, 6], voxel_size: [1, 1, 5], "
        "max_voxel_size: 9, point_feature_size: 4, encoder_in_feature_size: 10}}"
    )
    spec = load(tmp_path / "a.yaml")
    assert (spec.grid_size, spec.keep_pillars) == ((16, 16, 1), "front")
    rows = kept(spec, Cloud(np.float32([[0, 0, -3], [0, 0, 5], [0, 0, 6]]), ["x", "y", "z"]))
    assert [row[-1] for row in rows] == [-1.5, 6.5]


def test_bevfusion_opencood_and_unknown_encoders():
    bevfusion = load("bevfusion.param.yaml")
    assert (bevfusion.grid_size, bevfusion.max_points, bevfusion.max_pillars) == (
        (64, 64, 8),
        10,
        100,
    )
    assert bevfusion.channels == ("x", "y", "z", "time_lag")
    opencood = load("opencood.yaml")
    assert (opencood.grid_size, opencood.max_points, opencood.layout) == ((32, 32, 1), 8, "raw")
    with pytest.raises(InvalidArgument, match=r"MyOwnVFE.*layout"):
        load("custom_encoder.yaml")
    assert load("custom_encoder.yaml", layout="raw").max_points == 4


def test_openpcdet_and_autoware_configs(data):
    path = data / "configs/openpcdet/tools/cfgs/kitti_models/pointpillar.yaml"
    with pytest.warns(ConfigWarning, match="camera"):
        assert pillarize.load_config(path) == Spec("kitti", layout="openpcdet")
    with warnings.catch_warnings(action="ignore"):
        trained = pillarize.load_config(path, training=True, dtype="float16")
        autoware = pillarize.load_config(
            data / "configs/autoware/centerpoint_ml_package.param.yaml"
        )
    assert (trained.max_pillars, trained.dtype) == (16_000, "float16")
    assert autoware.fields[-1] == "time_lag"
    with pytest.raises(InvalidArgument, match=r"absent\.yaml"):
        pillarize.load_config("absent.yaml")


BASE = """
cell = [0.16, 0.16, 4]
bounds = [0, -39.68, -3, 69.12, 39.68, 1]
model = dict(
    data_preprocessor=dict(voxel=True, voxel_layer=dict(
        voxel_size=cell, point_cloud_range=bounds, max_num_points=32, max_voxels=(16000, 40000))),
    voxel_encoder=dict(type="PillarFeatureNet", voxel_size=cell, point_cloud_range=bounds))
load = dict(type="LoadPointsFromFile", load_dim=4, use_dim=4)
test_dataloader = dict(dataset=dict(pipeline=[load]))
train_dataloader = dict(dataset=dict(dataset=dict(pipeline=[load, dict(type="PointShuffle")])))
"""
MEAN, CENTRE = ["dm_x", "dm_y", "dm_z"], ["dc_x", "dc_y", "dc_z"]


@pytest.fixture
def mmdet3d_config(tmp_path):
    def load(changes=""):
        (tmp_path / "base.py").write_text(BASE)
        (tmp_path / "model.py").write_text(f'_base_ = "base.py"\n{changes}')
        return Config.fromfile(tmp_path / "model.py")

    return load


@pytest.mark.parametrize(
    ("encoder", "keys"),
    [
        ("", {"layout": "mmdet3d-legacy"}),
        ("legacy=False", {"layout": "openpcdet"}),
        ("with_distance=True", {"channels": [*CENTRE, "intensity", *MEAN, *CENTRE, "dc_distance"]}),
        (
            "with_voxel_center=False, with_distance=True",
            {"channels": [*"xyz", "intensity", *MEAN, "distance"]},
        ),
        ("type='HardVFE'", {"layout": "raw"}),
        (
            "type='mmdet3d.HardVFE', with_cluster_center=True, with_voxel_center=True",
            {"layout": "openpcdet"},
        ),
        ("type='HardSimpleVFE'", {"layout": "mean"}),
        ("type='HardSimpleVFE', num_features=3", {"layout": "mean", "fields": "x,y,z"}),
        ("type='DynamicPillarFeatureNet'", {"layout": "dynamic"}),
    ],
)
def test_mmdet3d_encoders(mmdet3d_config, scan, encoder, keys):
    config = mmdet3d_config(f"model = dict(voxel_encoder=dict({encoder}))")
    spec = pillarize.from_mmdet3d(config)
    assert spec == pillarize.from_mmdet3d(config.to_dict()) == Spec("kitti", **keys)
    assert len(pillarize.Voxelizer(spec)(scan).coords) > 0


def pipeline(*steps):
    return f"test_dataloader = dict(dataset=dict(pipeline=[{', '.join(steps)}]))"


def test_mmdet3d_files_have_the_columns_that_the_loader_states(mmdet3d_config):
    points = np.float32([[7, 5, 1, 0, 0.5, 9]])
    load = "dict(type='LoadPointsFromFile', load_dim=6, use_dim=[1, 2, 3, 4], norm_intensity=True)"
    config = mmdet3d_config(pipeline(load))
    with pytest.raises(InvalidArgument, match=r"tanh.*'apply'.*'done'"):
        pillarize.from_mmdet3d(config)
    for choice, last in (("done", 0.5), ("apply", np.float32(np.tanh(0.5)))):
        spec = pillarize.from_mmdet3d(config, loader_steps=choice, layout="raw")
        assert kept(spec, points) == [[5, 1, 0, last]]


@pytest.mark.parametrize(
    ("step", "words"),
    [
        ("dict(type='GlobalRotScaleTrans')", "GlobalRotScaleTrans"),
        ("dict(type='RandomChoice', transforms=[[dict(type='Mine')]])", "Mine"),
        ("dict(type='MultiScaleFlipAug3D', flip=True)", "flipped"),
        ("dict(type='PointsRangeFilter', point_cloud_range=[0, 0, 0, 1, 1, 1])", "not the grid's"),
        ("dict(type='LoadPointsFromFile', load_dim=4, use_dim=3, shift_height=True)", "height"),
        ("dict(type='LoadPointsFromFile', load_dim=4, use_dim=4, denoise=True)", "denoise"),
        ("dict(type='GlobalRotScaleTrans', rot_range=[0, 0], scale_ratio_range=[1, 1])", None),
        ("dict(type='MultiScaleFlipAug3D', transforms=[dict(type='RandomFlip3D')])", None),
    ],
)
def test_mmdet3d_steps_are_named_unless_harmless(mmdet3d_config, step, words):
    config = mmdet3d_config(pipeline("dict(type='LoadPointsFromFile', use_dim=4)", step))
    with warnings.catch_warnings(record=True, action="always") as caught:
        pillarize.from_mmdet3d(config)
    notes = " ".join(str(warning.message) for warning in caught)
    assert words in notes if words else not notes


def test_mmdet3d_of_a_doubtful_version_needs_its_layout(mmdet3d_config):
    config = mmdet3d_config().to_dict()
    config["model"]["voxel_layer"] = config["model"].pop("data_preprocessor")["voxel_layer"]
    config["data"] = {"test": config.pop("test_dataloader")["dataset"]}
    with pytest.raises(InvalidArgument, match=r"\['dc_x', 'dc_y', 'z', 'intensity'.*for 0\.x"):
        pillarize.from_mmdet3d(config)
    assert len(pillarize.from_mmdet3d(config, layout="pointpillars").channels) == 9


def test_mmdet3d_bevfusion_and_unknown_encoders(mmdet3d_config):
    config = mmdet3d_config("model = dict(voxel_encoder=dict(type='Mine'))").to_dict()
    assert pillarize.from_mmdet3d(config, layout="raw") == Spec("kitti")
    layer = config["model"]["data_preprocessor"]["voxel_layer"] | {"voxelize_reduce": True}
    config["model"]["data_preprocessor"] = {"voxelize_cfg": layer}
    with pytest.warns(ConfigWarning, match="coords"):
        assert pillarize.from_mmdet3d(config) == Spec("kitti", layout="mean")


def test_mmdet3d_pipelines(mmdet3d_config):
    with pytest.warns(ConfigWarning, match="PointShuffle"):
        assert pillarize.from_mmdet3d(mmdet3d_config(), training=True).max_pillars == 16_000
    config = mmdet3d_config(
        "test_dataloader = dict(dataset=dict(pipeline=["
        "dict(type='LoadPointsFromFile', load_dim=5, use_dim=5),"
        "dict(type='LoadPointsFromMultiSweeps', remove_close=True)]))"
    )
    with pytest.warns(ConfigWarning, match="sweeps"):
        spec = pillarize.from_mmdet3d(config, layout="raw")
    assert (spec.channels, spec.sweep_min_range) == (("x", "y", "z", "time_lag"), 1)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ("model = dict(voxel_encoder=dict(type='MyEncoder'))", "MyEncoder"),
        ("model = dict(voxel_encoder=dict(in_channels=5))", "takes 5 fields"),
        ("model = dict(voxel_encoder=dict(voxel_size=[0.2, 0.2, 4]))", "centres"),
        ("model = dict(data_preprocessor=dict(voxel_type='cylindrical'))", "cylindrical"),
        ("model = dict(voxel_encoder=None)", "voxel_encoder"),
        ("test_dataloader = None", "fields="),
    ],
)
def test_mmdet3d_configs_that_cannot_be_reproduced(mmdet3d_config, changes, words):
    with pytest.raises(InvalidArgument, match=words):
        pillarize.from_mmdet3d(mmdet3d_config(changes))


def test_the_command_and_a_servers_model_follow_the_config(server_program, tmp_path):
    config = tmp_path / "model.yaml"
    config.write_text((CASES / "time.yaml").read_text() + "SHIFT_COOR: [0, 0, 1.5]")
    expected = pillarize.Voxelizer(load(config, loader_steps="apply"))(TIMED).voxels
    assert expected[:, 0, 2:].tolist() == [[1.5, 7, -2], [1.5, 8, -4]]

    TIMED.tofile(tmp_path / "scan.bin")
    command = [server_program.with_name("pillarize"), "voxelize", "scan.bin", "--config", config]
    refused = subprocess.run(
        [*command, "-o", "a.npz"], cwd=tmp_path, capture_output=True, text=True
    )
    assert (refused.returncode, "--loader-steps" in refused.stderr) == (2, True)
    subprocess.run([*command, "-o", "a.npz", "--loader-steps", "apply"], cwd=tmp_path, check=True)
    assert np.array_equal(pillarize.load_result(tmp_path / "a.npz").voxels, expected)

    flags = ["--listen", "127.0.0.1:0", "--model", f"radar={config}", "--loader-steps", "apply"]
    # Wide records, of which the client sends only the fields in use.
    wide = np.rec.fromarrays([*TIMED.T, *TIMED.T], names="x,y,z,rcs,time,a,b,c,d,e")
    with server(server_program, *flags) as (address,):
        client = pillarize.Client(address, model="radar")
        for points in (TIMED, wide):
            assert np.array_equal(client(points).voxels, expected)
