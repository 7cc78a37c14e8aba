"""What the commands may replace, and what an output folder may hold."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from cli_support import assert_equals_oracle, checksums, command, pillarize, write
from sample_files import saved, scan


def convert(*arguments, status=0, **options):
    return pillarize(
        "voxelize", *arguments, "--preset=kitti", "-o", "out/", status=status, **options
    )


def names():
    return sorted(checksums("out"))


@pytest.fixture(autouse=True)
def _splits():
    for seed, name in enumerate(["train/0", "train/1", "test/1", "test/2"]):
        write(f"{name}.bin", scan(100, seed))


def test_another_folders_results_are_not_replaced():
    convert("train")
    before = checksums("out")
    assert "out/1.npz was made from a file in train" in convert("test", status=1).stderr
    assert checksums("out") == before
    write("train/1.bin", scan(100, 9))
    assert "1 written, 1 up to date" in convert("train").stdout
    convert("test", "--force")
    assert_equals_oracle(np.load("out/1.npz"), scan(100, 2))
    assert "--force" in convert("train", status=1).stderr


def test_a_folder_without_its_record_is_treated_with_care():
    convert("train")
    os.remove("out/.pillarize")
    assert "was made from other points" in convert("test", status=1).stderr
    assert "2 up to date" in convert("train").stdout


def test_inputs_may_move():
    convert("train")
    shutil.move("train", "elsewhere")
    assert "2 up to date" in convert("elsewhere").stdout
    write("elsewhere/0.bin", scan(100, 9))
    assert "1 written" in convert("elsewhere").stdout


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("labels.npz", ["voxelize", "train/0.bin", "--preset=kitti"]),
        ("real.bin", ["sample", "--points=100"]),
        ("real.npy", ["sample", "--points=100"]),
        ("photo.png", ["view", "train/0.bin", "--preset=kitti", "--size=200"]),
    ],
)
def test_only_our_own_files_are_replaced(name, arguments):
    pillarize(*arguments, "-o", name)
    pillarize(*arguments, "-o", name)
    for content in (saved(np.savez, labels=[7]), saved(np.save, scan(100)), b"text"):
        write(name, content)
        assert "--force" in pillarize(*arguments, "-o", name, status=1).stderr
        assert Path(name).read_bytes() == content
    pillarize(*arguments, "-o", name, "--force")
    assert Path(name).read_bytes() != content


def test_a_sample_replaces_another():
    pillarize("sample", "--points=100", "-o", "a.bin")
    if not os.listxattr("a.bin"):
        pytest.skip("this file system has no extended attributes")
    pillarize("sample", "--points=200", "-o", "a.bin")


def test_a_strange_file_in_a_folder_stays_on_every_run():
    write("out/0.npz", "not even an archive")
    for _ in range(2):
        assert "out/0.npz is there already" in convert("train", status=1).stderr
    assert "1 written, 1 up to date" in convert("train", "--force").stdout


def test_results_that_a_run_does_not_account_for():
    convert("train")
    np.savez("out/labels.npz", labels=[7])
    pillarize("voxelize", "test", "--preset=kitti", "--max-points=3", "-o", "out/own/")
    others = ["labels.npz", "own/1.npz", "own/2.npz"]
    os.rename("train/0.bin", "train/5.bin")
    assert "1 result of other inputs, such as out/0.npz: left" in convert("train").stderr
    convert("absent.bin", "--layout=mean", status=1)
    assert names() == ["0.npz", "1.npz", "5.npz", *others]
    assert "2 results of other inputs" in convert("train/1.bin", "--layout=mean").stderr
    assert names() == ["0.npz.stale", "1.npz", "5.npz.stale", *others]


@pytest.mark.parametrize(
    "text",
    [
        "clouds: [0.bin, 1.bin",
        "cluods: [0.bin, 1.bin]",
        "clouds: [0.bin, {file: 1.bin, lag: 1}]",
        "clouds: [0.bin, 1.bni]",
    ],
)
def test_a_typo_does_not_make_frames_of_a_frames_clouds(text):
    write("train/a.frame.yaml", text)
    write("train/more/10.bin", scan(100))
    assert "error: train/a.frame.yaml" in convert("train", status=1).stderr
    assert names() == ["more/10.npz"]


def test_a_folder_has_one_writer():
    for i in range(400):
        write(f"many/{i}.bin", scan(2, i))
    arguments = command("voxelize", "many", "--preset=kitti", "-o", "out/", "--json")
    # The pipe is left unread, so the run cannot finish.
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, pipesize=4096) as first:
        first.stdout.readline()
        assert "another run" in convert("many", "--layout=mean", status=1).stderr
        first.stdout.read()
    assert first.returncode == 0
    assert "400 up to date" in convert("many").stdout


def convert_part(*arguments, status=0):
    return pillarize("voxelize", *arguments, "--preset=kitti", "-o", "out/test/", status=status)


def test_a_part_of_an_output_folder_keeps_its_spec():
    convert("train", "test")
    before = checksums("out")
    assert "part of the output folder" in convert_part("test", "--layout=mean", status=1).stderr
    assert checksums("out") == before
    write("test/1.bin", scan(100, 9))
    convert("train", "test")
    assert "2 up to date" in convert_part("test").stdout
    assert "2 written" in convert_part("test", "--layout=mean", "--force").stdout
    assert "2 written, 2 up to date" in convert("train", "test").stdout


def test_an_output_folder_that_a_run_writes_into_becomes_part_of_its_own():
    convert_part("test", "--layout=mean")
    convert("train")
    write("test/1.bin", scan(100, 9))
    assert "out/test/2.npz: renamed" in convert("train", "test/1.bin").stderr
    assert names() == [
        "0.npz",
        "1.npz",
        "test/1.npz",
        "test/2.npz.stale",
        "train/0.npz",
        "train/1.npz",
    ]


@pytest.mark.parametrize("order", [1, -1], ids=["outer first", "inner first"])
def test_nested_folders_have_one_writer(order):
    for i in range(400):
        write(f"all/many/{i}.bin", scan(2, i))
    runs = [("all", "-o", "out/"), ("all/many", "-o", "out/many/")][::order]
    first, second = (("voxelize", *run, "--preset=kitti", "--json", "--force") for run in runs)
    with subprocess.Popen(command(*first), stdout=subprocess.PIPE, pipesize=4096) as running:
        running.stdout.readline()
        assert "another run" in pillarize(*second, "--layout=mean", status=1).stderr
        running.stdout.read()
    assert running.returncode == 0


def test_other_files_are_counted():
    for name in ("a.jpg", "b.JPG", "c.laz"):
        write(f"train/{name}", "data")
    note = convert("train").stderr
    assert "3 other files: 2 .jpg, 1 .laz; pillarize.read_scan()" in note


def test_a_subfolder_that_cannot_be_listed_is_skipped():
    # Permissions do not stop root, but a path past the system's limit does.
    start = os.getcwd()
    os.chdir("train")
    for _ in range(17):
        os.mkdir("d" * 250)
        os.chdir("d" * 250)
    os.chdir(start)
    assert "cannot list train/d" in convert("train", status=1).stderr
    assert names() == ["0.npz", "1.npz"]


def test_a_long_name_is_written():
    convert(write("n" * 245 + ".bin", scan(100)))
    assert names() == ["n" * 245 + ".npz"]
