"""read_recording on made-up drives in every container, whole and damaged, and on a real one."""

import functools
import gc
import os
import shutil
import sqlite3
import struct
import subprocess
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from rosbags import rosbag1, rosbag2
from rosbags.typesys import get_types_from_msg

import pillarize
import real_scans
import sample_drive as sample
from expectations import assert_same
from pillarize import InvalidArgument, RecordingWarning, read_recording
from sample_drive import MS, START_NS, Entry, make

pytestmark = pytest.mark.filterwarnings("error::pillarize.RecordingWarning")

RIG = ["/front", "/rear"]
SPEC = pillarize.Spec("kitti", fields="x,y,z,intensity,time_lag")
voxelize = pillarize.Voxelizer(SPEC, point_map=True)
KINDS = ["mcap", "mcap-zstd", "sqlite", "bag", "bag-lz4"]


@functools.cache
def drive(turns=20, points=200, **options):
    return tuple(sample.drive(turns, points, **options))


@pytest.fixture
def record(tmp_path):
    def write(entries, kind="mcap"):
        container, _, compression = kind.partition("-")
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}{'.bag' * (container == 'bag')}"
        if container == "bag":
            writer = rosbag1.Writer(path)
            if compression:
                writer.set_compression(writer.CompressionFormat.LZ4)
        else:
            plugin = rosbag2.StoragePlugin["MCAP" if container == "mcap" else "SQLITE3"]
            writer = rosbag2.Writer(path, version=9, storage_plugin=plugin)
            if compression:
                mode = rosbag2.CompressionMode["STORAGE" if container == "mcap" else "FILE"]
                writer.set_compression(mode, rosbag2.CompressionFormat.ZSTD)
        sample.write(path, sorted(entries, key=lambda entry: entry.received_ns), writer)
        return path

    return write


def data_file(path):
    return path if path.is_file() else next(p for p in path.iterdir() if p.suffix != ".yaml")


def without(entries, topic, start_ms=0, end_ms=1e9):
    absent = range(START_NS + start_ms * MS, START_NS + int(end_ms) * MS)
    return [e for e in entries if e.topic != topic or e.received_ns not in absent]


def assert_post_stands_still(frames, tolerance=1e-3):
    for frame in frames:
        expected = np.linalg.solve(sample.matrix(sample.vehicle(frame.stamp_ns)), [*sample.POST, 1])
        for cloud in frame.clouds:
            post = np.frombuffer(cloud.points.data, "<f4", 3)
            assert np.abs(cloud.transform @ [*post, 1] - expected[:3]).max() < tolerance


@pytest.mark.parametrize("kind", [*KINDS, "sqlite-zstd"])
def test_a_fixed_post_is_in_one_cell_in_every_sweep(record, kind):
    recording = read_recording(record(drive(), kind), RIG, frame="base_link", sweeps=5)
    frames = list(recording)
    assert [len(frame.clouds) for frame in frames] == [2, 4, 6, 8] + [10] * 16
    assert (recording.missing, recording.skipped) == ({"/front": 0, "/rear": 0}, 0)
    assert not recording.cut_short
    assert_post_stands_still(frames)
    for turn, frame in enumerate(frames):
        assert frame.stamp_ns == START_NS + (100 * turn + 30) * MS
        assert np.allclose(frame.pose, sample.matrix(sample.vehicle(frame.stamp_ns)), atol=1e-3)
        (pillar,) = set(voxelize(frame).point_to_pillar[::201])
        assert pillar >= 0
    assert [c.time_lag for c in frames[-1].clouds[:4]] == pytest.approx([0.03, 0, 0.13, 0.1])


def test_the_same_bytes_from_the_recording_from_cpp_and_through_a_server(record, address):
    replay = Path(pillarize.__file__).parents[2] / "tests/bin/rig_replay"
    if not replay.exists():
        pytest.skip("rig_replay is not built")
    entries = drive(7, 3000, tf_period_ms=10)
    weights = np.float32([[0.1, -0.2, 0.3, 1, 2], [-0.1, 0.2, 0, 3, -1]])
    stream = [weights.tobytes()]
    for message in (entry.message for entry in entries if entry.topic in RIG):
        stamp, sensor = message.header.stamp, message.header.frame_id
        stream.append(struct.pack("<iI", stamp.sec, stamp.nanosec))
        for place in sample.vehicle(stamp.sec * 10**9 + stamp.nanosec), sample.MOUNTINGS[sensor]:
            turn = sample.transform("", "", place, 0).transform.rotation
            stream.append(struct.pack("<7d", *place[1], turn.x, turn.y, turn.z, turn.w))
        stream += [struct.pack("<I", message.width), message.data.tobytes()]
    from_cpp = subprocess.run([replay], input=b"".join(stream), capture_output=True, check=True)

    frames = list(read_recording(record(entries), RIG, sweeps=5))
    encoder = pillarize.Encoder([(weights, np.zeros(2, np.float32))])
    encode = pillarize.Voxelizer(SPEC, encoder=encoder, canvas=True)
    canvases = np.stack([encode(frame).canvas for frame in frames])
    assert np.count_nonzero(canvases) > 1000
    assert np.array_equal(canvases.view("u4").ravel(), np.frombuffer(from_cpp.stdout, "u4"))
    assert_same(pillarize.Client(address, voxelize.spec)(frames), voxelize(frames))


def test_a_sensor_that_drops_out_is_counted_and_stalls_nothing(record):
    entries = without(without(drive(40), "/front", 200, 300), "/rear", 1000, 3500)
    recording = read_recording(record(entries), RIG, sweeps=2)
    frames = list(recording)
    assert [frame.missing for frame in frames] == (
        [[], [], ["/front"]] + [[]] * 7 + [["/rear"]] * 25 + [[]] * 5
    )
    assert recording.missing == {"/front": 1, "/rear": 25}
    assert_post_stands_still(frames)


@pytest.mark.parametrize("delay_ms", [0, 10, 50, 90])
def test_sensors_are_paired_by_stamp_whenever_they_arrive(record, monkeypatch, delay_ms):
    monkeypatch.setitem(sample.DELAYS_NS, "rear", delay_ms * MS)
    lateness = {"/rear": 350 * MS, "/tf": 600 * MS, "/tf_static": 1900 * MS}
    entries = [
        e._replace(received_ns=e.received_ns + lateness.get(e.topic, 0))
        for e in sample.drive(20, 10)
    ]
    frames = list(read_recording(record(entries), RIG, sweeps=2))
    assert [frame.missing for frame in frames[1:19]] == [[]] * 18
    assert_post_stands_still(frames)
    assert max(c.time_lag for c in frames[10].clouds[:2]) == min(delay_ms, 100 - delay_ms) / 1000


def test_history_starts_again_after_a_gap_and_after_the_clock_is_set_back(record):
    paused = without(without(drive(30), "/front", 500, 2000), "/rear", 500, 2000)
    again = [e._replace(received_ns=e.received_ns + 3000 * MS) for e in drive(5)]
    frames = list(read_recording(record(paused), RIG, sweeps=2))
    assert [len(frame.clouds) for frame in frames] == [2] + [4] * 4 + [2] + [4] * 9
    with pytest.warns(RecordingWarning, match="1 frames"):  # The reset takes the last one's pose.
        frames = list(read_recording(record([*drive(30), *again]), RIG, sweeps=2))
    assert [len(frame.clouds) for frame in frames] == [2] + [4] * 28 + [2] + [4] * 4
    assert_post_stands_still(frames)


def test_frames_without_a_pose_are_left_out_and_counted(record):
    path = record(without(drive(40), "/tf", 1010, 2500))
    recording = read_recording(path, RIG, sweeps=2)
    with pytest.warns(RecordingWarning, match="14 frames"):
        frames = list(recording)
    assert (len(frames), recording.skipped) == (26, 14)
    assert_post_stands_still(frames, tolerance=0.01)
    assert sum(frame.pose is None for frame in read_recording(path, "/front")) == 13


def test_a_maps_jumps_do_not_move_the_sweeps(record):
    def correction(ms):
        moved = sample.transform(
            "map", "odom", (0.5, (5e5, 5e6 + ms // 500, 0)), START_NS + ms * MS
        )
        return Entry("/tf", START_NS + ms * MS, make("tf2_msgs/TFMessage", [moved]))

    path = record([*drive(), *map(correction, range(0, 2100, 100))])
    assert_post_stands_still(read_recording(path, RIG, sweeps=5))
    assert next(read_recording(path, RIG, world="map")).pose[1, 3] > 4e6


def test_any_frame_of_the_tree_can_be_the_grids(record):
    path = record(drive(3))
    front, rear = next(read_recording(path, RIG, frame="/rear")).clouds
    post = np.frombuffer(front.points.data, "<f4", 3)
    assert rear.transform is None
    assert np.allclose(front.transform @ [*post, 1], rear.points.data.view("<f4")[:3], atol=1e-3)
    assert next(read_recording(path, "/front")).clouds[0].transform is None


def test_what_is_missing_is_named_beside_what_is_there(record, tmp_path):
    path, still = record(drive(3)), record(without(drive(3), "/tf"))
    for arguments, options, words in [
        ((path, ["/front", "/roof"]), {}, "'/roof'.*/front, /rear.*/tf, /tf_static"),
        ((path, "/tf"), {}, "no clouds on '/tf'"),
        ((path, ["/front"] * 2), {}, "once"),
        ((path, RIG), {"frame": "car"}, "'front' to 'car'.*base_link -> front.*odom -> base_link"),
        ((path, RIG), {"sweeps": 2, "world": "map"}, "no pose in map.*odom -> base_link"),
        ((still, RIG), {"sweeps": 2}, "no pose.*base_link -> rear.*`world`"),
        ((tmp_path / "absent.mcap", RIG), {}, "absent.mcap"),
        ((tmp_path, RIG), {}, "not a recording"),
        ((path / "metadata.yaml", RIG), {}, ".mcap"),
    ]:
        with pytest.raises(InvalidArgument, match=words):
            list(read_recording(*arguments, **options))
    assert len(list(read_recording(still, RIG))) == 3
    assert len(list(read_recording(still, RIG, sweeps=2, world="base_link"))[-1].clouds) == 4
    for name in ("x.mcap", "x.db3", "x.bag"):
        (tmp_path / name).write_bytes(b"points" * 100)
        with pytest.raises(InvalidArgument, match=f"{name} is not a recording"):
            read_recording(tmp_path / name, RIG)


@pytest.mark.parametrize("kind", KINDS)
def test_a_recording_that_was_cut_short_gives_what_it_holds(record, kind):
    noise = np.random.default_rng(0).random((2000, 4))
    entries = [
        e._replace(message=sample.cloud("front", e.received_ns - 40 * MS, noise + turn))
        if e.topic == "/front"
        else e
        for turn, e in enumerate(without(drive(40), "/rear"))
    ]
    path = record(entries, kind)
    whole = [frame.clouds[0].points.data.tobytes() for frame in read_recording(path, "/front")]
    file = data_file(path)
    contents = file.read_bytes()
    for share in (0.7, 0.45, 0.301):
        file.write_bytes(contents[: int(len(contents) * share)])
        for source in {path, file}:
            recording = read_recording(source, "/front", frame="base_link")
            with pytest.warns(RecordingWarning, match="cut short"):
                held = [frame.clouds[0].points.data.tobytes() for frame in recording]
            assert recording.cut_short
            assert 40 * (share - 0.15) < len(held) < 40 * share + 1
            assert held == whole[: len(held)]


def test_a_killed_recorder_leaves_no_metadata_and_a_write_ahead_log(record, tmp_path):
    folder = tmp_path / "killed"
    folder.mkdir()
    shutil.copy(data_file(record(drive()[:70], "sqlite")), folder / "drive_9.db3")
    rest = sqlite3.connect(data_file(record(drive()[70:], "sqlite")))
    rest.executescript(
        """CREATE TEMP TABLE late AS SELECT * FROM messages; DELETE FROM messages;
        PRAGMA journal_mode = WAL; INSERT INTO messages SELECT * FROM late"""
    )
    file = rest.execute("PRAGMA database_list").fetchone()[2]
    for suffix in ("", "-wal"):
        shutil.copy(file + suffix, folder / f"drive_10.db3{suffix}")
    rest.close()
    with pytest.warns(RecordingWarning, match="cut short"):
        frames = list(read_recording(folder, RIG, sweeps=2))
    assert len(frames) == 20
    assert_post_stands_still(frames)


@pytest.mark.parametrize("kind", ["mcap", "bag"])
@pytest.mark.parametrize("frame_id", ["livox", "livox_frame"])
def test_livox(record, scan, kind, frame_id):
    point = "uint32 offset_time\nfloat32 x\nfloat32 y\nfloat32 z\nuint8 reflectivity\nuint8 tag\nuint8 line"  # noqa: E501
    message = "std_msgs/Header header\nuint64 timebase\nuint32 point_num\nuint8 lidar_id\nuint8[3] rsvd\nCustomPoint[] points"  # noqa: E501
    for store in (sample.ROS1, sample.ROS2):
        store.register(get_types_from_msg(point, "livox_ros_driver2/msg/CustomPoint"))
        store.register(get_types_from_msg(message, "livox_ros_driver2/msg/CustomMsg"))
    rows = np.column_stack([scan[:500, :3], np.arange(500) % 256]).astype(np.float32)

    def entry(count):
        points = [make("livox_ros_driver2/CustomPoint", 7, *p[:3], int(p[3]), 1, 2) for p in rows]
        members = (sample.header(START_NS + count, frame_id), 1, count, 0, np.zeros(3, np.uint8))
        return Entry("/livox", count, make("livox_ros_driver2/CustomMsg", *members, points[:count]))

    empty, full = read_recording(record([entry(0), entry(500)], kind), "/livox")
    assert (empty.stamp_ns, voxelize(empty).stats[0].points) == (START_NS, 0)
    assert_same(voxelize(full), voxelize(rows, columns="x,y,z,intensity"))


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("kind", ["mcap", "sqlite", "bag"])
def test_a_loop_that_ends_early_leaves_no_file_open(record, kind):
    path = record(drive(), kind)
    gc.collect()
    files = len(os.listdir("/proc/self/fd"))
    closed, dropped = read_recording(path, RIG), read_recording(path, RIG)
    assert next(closed).stamp_ns == next(dropped).stamp_ns
    closed.close()
    del dropped
    gc.collect()
    assert len(os.listdir("/proc/self/fd")) == files


def test_memory_does_not_grow_with_the_recording(record):
    def peak(turns):
        entries = without(sample.drive(turns, 4000, tf_period_ms=100), "/rear", 500)
        recording = read_recording(record(entries), RIG, sweeps=3)
        tracemalloc.start()
        assert sum(1 for _ in recording) == turns
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(400) < 1.2 * peak(100)


def test_the_real_recording_against_an_independent_reading(data):
    path = data / real_scans.OUSTER_RECORDING
    messages = list(real_scans.read_messages(path))
    frames = list(read_recording(path, "/os1_cloud_node/points"))
    assert len(frames) == len(messages) == 2
    for frame, message in zip(frames, messages, strict=True):
        assert frame.stamp_ns == message.header.stamp.sec * 10**9 + message.header.stamp.nanosec
        rows = real_scans.to_rows(real_scans.from_message(message), SPEC.fields)
        assert_same(voxelize(frame), voxelize(rows, columns=SPEC.fields))
