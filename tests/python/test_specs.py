"""Keywords, YAML files and MMDetection3D's configs."""

import copy
import pickle
import warnings

import numpy as np
import pytest
from mmengine import Config

import oracle
import pillarize
from pillarize import ConfigWarning, InvalidArgument, Spec, _native
from pillarize.spec import SpecKeys


def test_the_annotations_list_the_librarys_keys():
    assert list(SpecKeys.__annotations__) == [*_native.key_names(), "columns"]
    assert set(Spec.__annotations__) == set(vars(Spec("kitti")))
    assert set(_native.key_names()) - set(Spec.__annotations__) == {"preset"}


def test_presets_are_the_oracles():
    assert sorted(pillarize.preset_names()) == sorted(oracle.PRESETS)
    for name, expected in oracle.PRESETS.items():
        spec = Spec(name)
        assert (
            oracle.Spec(spec.range, spec.voxel_size, spec.max_points, spec.max_pillars) == expected
        )
        assert spec.grid_size == tuple(expected.grid_size)


@pytest.mark.parametrize(
    "sizes",
    [
        "0.16,0.16,4",
        (0.16, 0.16, 4),
        np.float32([0.16, 0.16, 4]),
        [np.float32(0.16), 0.16, 4],
    ],
)
def test_numbers_mean_what_was_written(sizes):
    assert Spec("kitti", voxel_size=sizes, max_points=np.int64(32), clip_z=np.True_) == Spec(
        "kitti"
    )


@pytest.mark.parametrize("dtype", ["float16", np.float16, np.dtype("f2")])
def test_dtypes_by_name_or_type(dtype):
    assert Spec("kitti", dtype=dtype).dtype == "float16"


def test_pytorchs_own_values(torch):
    keys = {"voxel_size": torch.tensor([0.16, 0.16, 4]), "dtype": torch.float16}
    voxelize = pillarize.Voxelizer("kitti", device=torch.device("cpu"), **keys)
    assert (voxelize.spec, voxelize.device) == (Spec("kitti", dtype="float16"), "cpu")


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"max_point": 3}, "max_point.*max_points"),
        ({"max_point": None}, "max_point"),
        ({"max_points": 0}, "max_points.*0"),
        ({"max_points": 1.5}, r"max_points.*1\.5"),
        ({"voxel_size": [0.16, float("nan"), 4]}, "voxel_size.*nan"),
        ({"voxel_size": [0.16, 0.16]}, "voxel_size"),
        ({"layout": "pointpilars"}, "pointpilars.*pointpillars"),
        ({"dtype": np.float64}, "dtype.*float64"),
        ({"range": [-10, -10, -3, 40, 40, 1]}, "312.*313"),
        ({"fields": ["x", "y", "z", "a,b"]}, "comma"),
    ],
)
def test_a_bad_key_is_named(keys, words):
    with pytest.raises(ValueError, match=words) as raised:
        pillarize.Voxelizer("kitti", **keys)
    assert type(pickle.loads(pickle.dumps(raised.value))) is InvalidArgument


def test_a_spec_is_a_value(tmp_path):
    spec = Spec("kitti", channels=["dc_x", "intensity"], scale={"intensity": 1 / 255})
    (tmp_path / "spec.yaml").write_text(spec.to_yaml())
    copies = [pillarize.load_config(tmp_path / "spec.yaml"), copy.deepcopy(spec), eval(repr(spec))]
    assert {spec, *copies} == {spec}
    assert all(other.scale == {"intensity": 1 / 255} for other in copies)
    assert Spec(spec, layout="raw").channels == spec.fields
    assert Spec(spec, max_points=3) != spec
    with pytest.raises(AttributeError, match="cannot be changed"):
        spec.max_points = 3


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
