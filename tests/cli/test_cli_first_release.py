"""Spec files and results that release 0.1.0 wrote. They are never to be written again.

Each NAME.yaml is the output of `pillarize config`, except that named-*.yaml only name a preset and
two caps. NAME.npz is what `pillarize voxelize` made of INPUTS with it.
"""

import numpy as np
import pytest
import yaml
from cli_support import ROOT, assert_same_bytes, pillarize, voxelize

from pillarize import Spec, load_config, load_result, save_result

STORED = ROOT / "tests/io/stored/0.1.0"
INPUTS = [STORED / "sweeps.frame.yaml", STORED / "a.npy", "--columns=x,y,z,intensity"]
TENSORS = ("voxels", "coords", "num_points", "num_pillars", "point_to_pillar")
#: The changelog's one upgrade step for spec files: this preset now keeps the front pillars.
UPGRADES = {"named-autoware": {"keep_pillars": "first"}}

each_name = pytest.mark.parametrize("name", sorted(path.stem for path in STORED.glob("*.npz")))


def arrays(path):
    with np.load(path) as stored:
        return dict(stored)


def assert_same_result(new, old):
    assert new.keys() == old.keys()
    for member in old.keys() - {"spec", "source"}:
        assert_same_bytes(new[member], old[member])


def test_the_files_have_every_key_and_layout_of_that_release():
    specs = [yaml.safe_load(path.read_text()) for path in STORED.glob("*-*.yaml")]
    assert len({key for spec in specs for key in spec}) == 17
    assert len({spec["layout"] for spec in specs if "layout" in spec}) == 6


@each_name
def test_a_result_opens_whole(name):
    old = arrays(STORED / f"{name}.npz")
    out = load_result(STORED / f"{name}.npz")
    assert {t for t in TENSORS if getattr(out, t) is not None} == old.keys() & TENSORS
    assert out.spec == Spec(**yaml.safe_load(old["spec"].item()))
    assert out.spec == load_config(STORED / f"{name}.yaml", **UPGRADES.get(name, {}))
    save_result("again.npz", out)
    assert_same_result(arrays("again.npz"), old)


@each_name
def test_a_spec_file_gives_the_same_tensors(name):
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in UPGRADES.get(name, {}).items()]
    new = voxelize(*INPUTS, "--config", STORED / f"{name}.yaml", *flags)
    assert_same_result(new, arrays(STORED / f"{name}.npz"))
    pillarize("compare", STORED / f"{name}.npz", "out.npz")
    pillarize("inspect", STORED / f"{name}.npz")
