"""The command with packed and uncapped specs, overflow policies, and trained encoders."""

import dataclasses
import hashlib
from pathlib import Path

import numpy as np
import pytest
from cli_support import (
    KITTI,
    assert_equals_oracle,
    assert_same_bytes,
    checksums,
    golden_rows,
    json_lines,
    pillarize,
    refusal,
    server,
    voxelize,
    write,
)
from safetensors.numpy import save_file
from sample_files import scan

import encoder_oracle
import oracle
from encoder_files import state_dict
from pillarize import load_encoder, load_result

SPEC = ("--preset=kitti", "--layout=openpcdet")
ENCODE = (*SPEC, "--encoder=pfe.safetensors")


@pytest.fixture(autouse=True)
def _weights():
    save_file(state_dict(), "pfe.safetensors")


def test_packed_points_with_and_without_caps(points):
    for flags, spec in [([], KITTI), (["--no-capped"], dataclasses.replace(KITTI, max_points=999))]:
        out = voxelize("scan.bin", "--preset=kitti", "--packed", *flags)
        expected = oracle.voxelize(points, spec)
        rows = encoder_oracle.kept_rows(expected.voxels, expected.num_points)
        assert_same_bytes(out["voxels"], rows)
        assert f"voxels [{len(rows)}, 4]" in pillarize("inspect", "out.npz").stdout
    assert "[points, 4]" in pillarize("config", "--preset=kitti", "--packed").stdout
    assert "packed" in refusal("scan.bin", "--preset=kitti", "--no-capped", status=2)


@pytest.mark.parametrize("flags", [["--packed"], ["--no-capped"], ["--packed", "--no-capped"]])
def test_the_debugging_commands_take_such_specs(points, flags):
    arguments = ["scan.bin", "--preset=kitti", *flags]
    (line,) = json_lines("inspect", *arguments)
    assert (line["fit"]["stats"]["over_max_points"] == 0) == ("--no-capped" in flags)
    assert ("max_pillars" in pillarize("inspect", *arguments).stdout) != ("--no-capped" in flags)
    assert json_lines("explain", *arguments)[0]["in_range"] == line["fit"]["in_range"]
    pillarize("view", *arguments, "--size=200", "-o", "a.png")
    pillarize("config", *arguments[1:])


@pytest.mark.parametrize(("policy", "lost"), [("nearest", "farthest"), ("front", "rearmost")])
def test_overflow_policies(points, policy, lost):
    flags = ["--preset=kitti", "--max-pillars=100", f"--keep-pillars={policy}"]
    flags += ["--keep-points=random", "--seed=3"]
    spec = dataclasses.replace(
        KITTI, max_pillars=100, keep_pillars=policy, keep_points="random", seed=3
    )
    assert_equals_oracle(voxelize("scan.bin", *flags), points, spec)
    fit = json_lines("inspect", "scan.bin", *flags)[0]["fit"]
    uncapped = oracle.voxelize(points, dataclasses.replace(spec, max_points=999))
    assert fit["overflowing_pillars"] == (uncapped.num_points > 32).sum()
    assert lost in fit["hints"]["max_pillars"]


def test_packed_points_are_compared_with_padded_ones(points):
    pillarize("voxelize", "scan.bin", *SPEC, "-o", "padded.npz")
    out = voxelize("scan.bin", *SPEC, "--packed")
    for pair in (["out.npz", "padded.npz"], ["padded.npz", "out.npz"], ["out.npz", "out.npz"]):
        assert "voxels" in pillarize("compare", *pair).stdout
    out["voxels"][out["num_points"][:7].sum(), 2] += 1
    np.savez("theirs.npz", **out)
    found = pillarize("compare", "padded.npz", "theirs.npz", status=1).stdout
    assert "pillar 7, " in found
    assert "channel 2 (z) of point 0" in found
    np.savez("theirs.npz", **out | {"voxels": out["voxels"][:9]})
    assert "do not fit" in pillarize("compare", "out.npz", "theirs.npz", status=1).stderr


def test_features_and_canvas_are_stored(points):
    out = voxelize("scan.bin", *ENCODE, "--canvas")
    pillars = oracle.voxelize(points, KITTI)
    rows = encoder_oracle.kept_rows(
        oracle.decorate(pillars, KITTI, "openpcdet"), pillars.num_points
    )
    layers = load_encoder("pfe.safetensors").layers
    assert_same_bytes(out["features"], encoder_oracle.encode(rows, pillars.num_points, 32, layers))
    canvas = np.zeros((1, 8, 496, 432), "f4")
    canvas[0, :, out["coords"][:, 2], out["coords"][:, 3]] = out["features"]
    assert_same_bytes(out["canvas"], canvas)
    assert "voxels" not in out
    assert_same_bytes(load_result("out.npz").canvas, canvas)
    assert "canvas [1, 8, 496, 432]" in pillarize("inspect", "out.npz").stdout
    last = voxelize("scan.bin", *ENCODE, "--canvas", "--channels-last")["canvas"]
    assert_same_bytes(last, canvas.transpose(0, 2, 3, 1))


@pytest.mark.parametrize("row", golden_rows("encoders.tsv"), ids=lambda row: row["preset"])
def test_trained_encoders(data, row):
    flags = ["--preset", row["preset"], "--channels", row["channels"]]
    out = voxelize(data / row["file"], *flags, "--encoder", data / row["encoder"])
    assert hashlib.sha256(out["features"].tobytes()).hexdigest()[:16] == row["features"]


@pytest.mark.usefixtures("points")
def test_features_are_compared():
    out = voxelize("scan.bin", *ENCODE)
    np.savez("theirs.npz", pillar_features=out["features"] + 2e-5, voxel_coords=out["coords"])
    assert "feature 0 is" in pillarize("compare", "out.npz", "theirs.npz", status=1).stdout
    assert "features" in pillarize("compare", "out.npz", "theirs.npz", "--tolerance=1e-4").stdout


@pytest.mark.usefixtures("points")
@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--preset=kitti", "--encoder=pfe.safetensors"], "pfe.safetensors: the encoder takes 10"),
        ([*SPEC, "--encoder=absent.onnx"], "absent.onnx: No such file"),
        ([*SPEC, "--canvas"], "--canvas needs --encoder"),
        ([*ENCODE, "--server=unix:absent"], "--model NAME"),
    ],
)
def test_wrong_usage(flags, cause):
    assert cause in refusal("scan.bin", *flags, status=2)


def test_an_output_folder_knows_its_weights():
    for i in range(2):
        write(f"in/{i}.bin", scan(100, i))
    pillarize("voxelize", "in", *ENCODE, "-o", "out/")
    assert "2 up to date" in pillarize("voxelize", "in", *ENCODE, "-o", "out/").stdout
    save_file({name: 2 * values for name, values in state_dict().items()}, "pfe.safetensors")
    assert "1 written" in pillarize("voxelize", "in/0.bin", *ENCODE, "-o", "out/").stdout
    assert sorted(checksums("out")) == ["0.npz", "1.npz.stale"]


@pytest.mark.usefixtures("points")
@pytest.mark.parametrize("listen", ["127.0.0.1:0", "unix:socket"])
def test_a_servers_model_writes_the_same_file(listen):
    write("spec.yaml", pillarize("config", *SPEC).stdout)
    models = ["--model=pfe=spec.yaml", "--encoder=pfe=pfe.safetensors", "--model=plain=spec.yaml"]
    with server(*models, listen=listen) as address:
        for local, model, flags in [
            (ENCODE, "pfe", ["--canvas", "--dtype=float16"]),
            (ENCODE, "pfe", ["--no-capped"]),
            (SPEC, "plain", ["--packed"]),
        ]:
            pillarize("voxelize", "scan.bin", *local, *flags, "-o", "here.npz")
            voxelize("scan.bin", "--server", address, "--model", model, *flags)
            assert Path("out.npz").read_bytes() == Path("here.npz").read_bytes()
        assert "pfe, plain" in refusal("scan.bin", "--server", address, "--model=no", status=2)
        assert "--canvas" in refusal(
            "scan.bin", "--server", address, "--model=plain", "--canvas", status=2
        )
