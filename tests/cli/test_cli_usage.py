import os
import re

import pytest
from cli_support import pillarize, refusal, write
from sample_files import pcd, records

COMMANDS = ["voxelize", "sample", "inspect", "explain", "view", "compare", "config", "health"]
COMMANDS += ["demo"]


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_an_example(name):
    assert re.search(rf"Examples?:\s+pillarize {name} ", pillarize(name, "--help").stdout)


@pytest.mark.parametrize("arguments", [[], ["voxelise"]])
def test_a_wrong_command_gets_the_commands(arguments):
    assert ", ".join(COMMANDS) in pillarize(*arguments, status=2).stderr


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (
            ["--preset=kitti", "--max-pionts", "3"],
            ["'--max-pionts'", "--max-points", "--voxel-size"],
        ),
        (["--preset=kiti"], ["kiti", "kitti-voxel", "waymo"]),
        (["--preset=kitti", "--layout=pcdet"], ["pcdet", "mmdet3d-legacy"]),
        (["--preset=kitti", "--max-points=0"], ["max_points", "0"]),
        (["--preset=kitti", "--range=-10,-40,-3,40,40,1"], ["312", "313"]),
        (["--preset=kitti", "--device=gpu"], ["gpu", "cuda"]),
        (["--preset=kitti", "--origin=1,2"], ["--origin", "X,Y,Z"]),
        (["--preset=kitti", "--transform=1,0,0"], ["12 or 16"]),
        (["--preset=kitti", "--columns=x,y,,z"], ["empty name"]),
        (["--preset=kitti", "--tls"], ["--server"]),
        (["--preset=kitti", "--server", ""], ["--server"]),
        (["--preset=kitti", "--config=a.yaml"], ["--config", "--preset"]),
        (["--config=absent.yaml"], ["absent.yaml"]),
        ([], ["--preset", "--config"]),
    ],
)
@pytest.mark.usefixtures("points")
def test_wrong_usage_gets_the_choices(flags, words):
    message = refusal("scan.bin", *flags, status=2)
    assert all(word in message for word in words), message


@pytest.mark.usefixtures("points")
def test_an_output_cannot_be_taken_for_an_input():
    assert (
        ".npz"
        in pillarize("voxelize", "scan.bin", "--preset=kitti", "-o", "scan.bin", status=2).stderr
    )
    assert os.path.getsize("scan.bin") == 48000


@pytest.mark.usefixtures("points")
def test_without_a_gpu_cuda_fails_and_auto_says_cpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "cuda" in refusal("scan.bin", "--preset=kitti", "--device=cuda").lower()
    done = pillarize("voxelize", "scan.bin", "--preset=kitti", "--device=auto", "-o", "a.npz")
    assert "on cpu" in done.stdout


def test_a_file_name_stays_text():
    name = write("a\x1b[2J\nb{}%s.bin", b"")
    assert refusal(name, "--preset=kitti") == "error: a\\x1b[2J\\x0ab{}%s.bin: the file is empty\n"


def test_plain_files_load_no_large_library(points):
    write("plain.pcd", pcd(records(points)))
    arguments = ("voxelize", "scan.bin", "plain.pcd", "--preset=kitti", "-o", "a.npz")
    loaded = pillarize(*arguments, env=os.environ | {"LD_DEBUG": "files"}).stderr
    assert "libstdc++" in loaded
    assert not re.search("libpcl|libgrpc|libcairo|libcuda", loaded)


@pytest.mark.parametrize(
    ("flags", "value"),
    [
        ("--no-clip-z --clip-z", "true"),
        ("--clip-z --no-clip-z", "false"),
        ("--clip-z=false", "false"),
    ],
)
def test_the_last_form_of_a_switch_counts(flags, value):
    assert f"clip_z: {value}" in pillarize("config", "--preset=kitti", *flags.split()).stdout
