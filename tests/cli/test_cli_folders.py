import os
import pty
import resource
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from cli_support import assert_equals_oracle, checksums, command, json_lines, pillarize, write
from sample_files import pcd, records, saved, scan

CONVERT = ("voxelize", "in", "--preset=kitti", "--device=cpu")


def statuses(*flags, status=0):
    return Counter(
        line["status"] for line in json_lines(*CONVERT, *flags, "-o", "out/", status=status)
    )


@pytest.fixture
def three():
    for i in range(3):
        write(f"in/{i}.bin", scan(100, i))


def test_a_thousand_files_survive_a_kill():
    for i in range(995):
        write(f"in/{i % 7}/{i}.bin", scan(120, i))
    rows = records(scan(100))
    damaged = {
        "in/0/a.pcd": b"",
        "in/1/b.pcd": pcd(rows, "binary_compressed")[:900],
        "in/2/c.bin": b"\0" * 30,
        "in/3/d.npy": saved(np.save, scan(9))[:-1],
        "in/6/e.ply": b"ply\n",
    }
    for name, content in damaged.items():
        write(name, content)

    done = pillarize(*CONVERT, "-o", "whole/", status=1)
    assert sorted(line.split(": ")[1] for line in done.stderr.splitlines()) == list(damaged)
    assert "995 written, 0 up to date, 5 failed" in done.stdout
    expected = checksums("whole")
    assert len(expected) == 995

    # The pipe is left unread, so the run cannot finish before it is killed.
    with subprocess.Popen(command(*CONVERT, "-o", "out/", "--json"), stdout=subprocess.PIPE) as run:
        for _ in range(200):
            run.stdout.readline()
        run.kill()
    survivors = {name: sum_ for name, sum_ in checksums("out").items() if name.endswith(".npz")}
    assert 195 <= len(survivors) < 995
    assert survivors.items() <= expected.items()

    left = 995 - len(survivors)
    assert statuses(status=1) == {"up_to_date": len(survivors), "written": left, "failed": 5}
    assert checksums("out") == expected


@pytest.mark.usefixtures("three")
def test_a_write_that_fails_or_is_killed_leaves_no_output():
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))

    assert "File too large" in pillarize(*CONVERT, "-o", "out/", status=1, preexec_fn=limit).stderr
    assert not checksums("out")
    write("out/.0.npz.partial", "what a kill leaves")
    pillarize(*CONVERT, "-o", "out/")
    pillarize(*CONVERT, "-o", "whole/")
    assert checksums("out") == checksums("whole")


@pytest.mark.usefixtures("three")
@pytest.mark.parametrize(
    "change", ["--max-points=5", "--origin=1,0,0", "--columns=y,x,z,intensity"]
)
def test_a_rerun_keeps_nothing_made_with_other_settings(change):
    assert statuses() == {"written": 3}
    assert statuses() == {"up_to_date": 3}
    write("in/1.bin", b"")
    assert statuses(change, status=1) == {"written": 2, "failed": 1}
    pillarize(*CONVERT, change, "-o", "whole/", status=1)
    Path("out/1.npz.stale").unlink()
    assert checksums("out") == checksums("whole")


@pytest.mark.usefixtures("three")
def test_a_rerun_redoes_changed_inputs_and_damaged_outputs():
    statuses()
    write("in/0.bin", scan(100, 9))
    with open("out/1.npz", "r+b") as output:
        output.seek(500)
        output.write(b"rot")
    assert statuses() == {"written": 2, "up_to_date": 1}
    assert_equals_oracle(np.load("out/0.npz"), scan(100, 9))
    assert_equals_oracle(np.load("out/1.npz"), scan(100, 1))


@pytest.mark.usefixtures("three")
def test_a_mistyped_flag_destroys_nothing():
    statuses()
    before = checksums("out")
    assert statuses("--columns=x,y,z", status=1) == {"failed": 3}
    assert checksums("out") == {f"{name}.stale": sum_ for name, sum_ in before.items()}
    assert statuses() == {"written": 3}
    assert checksums("out") == before


@pytest.mark.usefixtures("three")
def test_an_input_that_went_bad_leaves_no_output_in_use():
    statuses()
    before = checksums("out")
    write("in/0.bin", b"")
    assert "out/0.npz.stale" in pillarize(*CONVERT, "-o", "out/", status=1).stderr
    before["0.npz.stale"] = before.pop("0.npz")
    assert checksums("out") == before


@pytest.mark.usefixtures("three")
def test_arrays_kept_beside_the_scans_are_not_overwritten():
    np.savez("in/1.npz", labels=[7])
    assert "in/1.npz is there already" in pillarize(*CONVERT, "-o", "in/", status=1).stderr
    assert np.load("in/1.npz")["labels"] == [7]
    assert_equals_oracle(np.load("in/2.npz"), scan(100, 2))


@pytest.mark.usefixtures("three")
def test_the_clouds_of_a_frame_file_are_not_frames_too():
    write("in/frames/a.frame.yml", "clouds: [../0.bin, ../1.bin]")
    pillarize(*CONVERT, "-o", "out/")
    assert set(checksums("out")) == {"frames/a.npz", "2.npz"}
    pillarize(*CONVERT, "in/1.bin", "-o", "out/")
    assert set(checksums("out")) == {"frames/a.npz", "1.npz", "2.npz"}


@pytest.mark.usefixtures("three")
def test_an_output_that_cannot_be_written_is_reported():
    Path("out/1.npz").mkdir(parents=True)
    assert "in/1.bin: cannot write out/1.npz" in pillarize(*CONVERT, "-o", "out", status=1).stderr
    assert sorted(os.listdir("out")) == [".pillarize", "0.npz", "1.npz", "2.npz"]


def test_no_two_inputs_collide():
    outputs = {
        "data/train/0.bin": "train/0.npz",
        "data/val/0.bin": "val/0.npz",
        "data/val/1.bin": "val/1.bin.npz",
        "data/val/1.npy": "val/1.npy.npz",
        "data/val/1.bin.npy": "val/1.bin.npy.npz",
    }
    for seed, name in enumerate(outputs):
        write(name, scan(20, seed) if name.endswith(".bin") else saved(np.save, scan(20, seed)))
    write("data/val/._0.bin", "a Mac's metadata")
    write("data/val/labels.txt", "Car")
    Path("data/val/loop").symlink_to(".")
    lines = json_lines(
        "voxelize",
        "data/train/",
        "data/val",
        "data/train/../train/0.bin",
        "--preset=kitti",
        "-o",
        "out/",
    )
    assert len(lines) == 5
    assert set(checksums("out")) == set(outputs.values())
    for seed, name in enumerate(outputs.values()):
        assert_equals_oracle(np.load(Path("out", name)), scan(20, seed))


def test_a_folder_without_scans_is_an_error():
    write("in/notes.md", "")
    assert "in: it holds no" in pillarize(*CONVERT, "-o", "out/", status=1).stderr


@pytest.mark.usefixtures("three")
def test_the_progress_bar_is_for_terminals_only():
    assert pillarize(*CONVERT, "-o", "out/").stderr == ""
    screen, terminal = pty.openpty()
    subprocess.run(command(*CONVERT, "-o", "out/"), stderr=terminal, check=True)
    os.close(terminal)
    with open(screen, "rb", buffering=0) as shown:
        assert b"] 1/3 " in shown.read(4096)
