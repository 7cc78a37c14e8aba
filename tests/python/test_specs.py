"""Keywords, YAML files and MMDetection3D's configs."""

import copy
import pickle

import numpy as np
import pytest

import oracle
import pillarize
from pillarize import InvalidArgument, Spec, _native
from pillarize.spec import SpecKeys


def test_the_annotations_list_the_librarys_keys():
    assert list(SpecKeys.__annotations__) == [*_native.key_names(), "columns"]
    assert set(Spec.__annotations__) == set(vars(Spec("kitti")))
    assert set(_native.key_names()) - set(Spec.__annotations__) == {"preset"}


def test_presets_are_the_oracles():
    assert sorted(pillarize.preset_names()) == sorted(oracle.PRESETS)
    for name, expected in oracle.PRESETS.items():
        spec = Spec(name)
        caps = spec.max_points, spec.max_pillars
        found = oracle.Spec(spec.range, spec.voxel_size, *caps, keep_pillars=spec.keep_pillars)
        assert found == expected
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


@pytest.mark.parametrize("key", ["fields", "default_columns", "voxel_size"])
def test_a_set_is_refused_for_any_list(key):
    with pytest.raises(pillarize.InvalidArgument, match=f"{key} is a set"):
        pillarize.Spec("kitti", **{key: {"x", "y", "z"}})
