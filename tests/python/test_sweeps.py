"""Rigs, gaps, ROS's own messages and GPUs in Sweeps."""

import pickle
from types import SimpleNamespace

import numpy as np
import pytest

import pillarize
from expectations import assert_same
from pillarize import Cloud, Frame, InvalidArgument, Sweeps
from test_gpu_frameworks import framework  # noqa: F401 - a fixture
from test_inputs import message

MS = 1_000_000

voxelize = pillarize.Voxelizer(
    "kitti", fields="x,y,z,intensity,time_lag", columns="x,y,z,intensity"
)


def pose_at(step):
    return pillarize.make_pose([1, 0, 0, 0.01 * step], [step, 0, 0])


def test_a_clouds_own_lag_is_kept(scan):
    sweeps = Sweeps(2)
    for step in range(2):
        rig = Frame([scan, Cloud(scan, time_lag=0.02)])
        frame = sweeps.push(rig, np.eye(4), 250 * MS * step)
    assert [cloud.time_lag for cloud in frame.clouds] == [0, 0.02, 0.25, 0.27]
    assert sweeps.push(Cloud(scan, time_lag=0.02), np.eye(4), 500 * MS).clouds[0].time_lag == 0.02


def test_history_starts_again_after_a_gap(scan):
    def sizes(sweeps):
        sweeps = pickle.loads(pickle.dumps(sweeps))
        stamps = (0, 1000 * MS, 61_000 * MS, 61_100 * MS)
        return [len(sweeps.push(scan, np.eye(4), stamp).clouds) for stamp in stamps]

    assert sizes(Sweeps(3)) == [1, 2, 1, 2]
    assert sizes(Sweeps(3, max_gap=60)) == [1, 2, 3, 3]
    with pytest.raises(InvalidArgument, match="max_gap"):
        Sweeps(3, max_gap=0)


def test_ros_messages_are_taken_as_they_are(scan):
    sample = pytest.importorskip("sample_drive", reason="rosbags is not installed")

    def pose(stamped):
        moved = stamped.transform
        return sample.make("geometry_msgs/Pose", moved.translation, moved.rotation)

    forms = [
        (lambda m: m, lambda m: m.header),
        (lambda m: m.transform, lambda m: m.header.stamp),
        (pose, lambda m: SimpleNamespace(secs=m.header.stamp.sec, nsecs=m.header.stamp.nanosec)),
        (
            lambda m: SimpleNamespace(pose=SimpleNamespace(pose=pose(m))),
            lambda m: SimpleNamespace(nanoseconds=sample.START_NS + m.header.stamp.nanosec),
        ),
    ]
    ours, plain, mounting = Sweeps(4), Sweeps(4), sample.MOUNTINGS["front"]
    for step, (as_pose, as_stamp) in enumerate(forms):
        now = sample.START_NS + 100 * MS * step
        moved = sample.transform("odom", "base_link", sample.vehicle(now), now)
        received = sample.cloud("front", now, scan)
        cloud = Cloud(received, transform=as_pose(sample.transform("", "", mounting, 0)))
        frame = ours.push(cloud, as_pose(moved), as_stamp(moved))
        received.data[:], received.width = 0, 1
        cloud = Cloud(scan, transform=sample.matrix(mounting))
        expected = plain.push(cloud, sample.matrix(sample.vehicle(now)), now)
        assert_same(voxelize(frame), voxelize(expected))


def test_an_origin_is_applied_once_and_before_the_motion():
    points, sweeps = np.array([[500_010.0, 5_400_001, 0, 1]]), Sweeps(2)
    cloud = Cloud(points, origin=[500_000, 5_400_000, 0])
    sweeps.push(cloud, np.eye(4), 0)
    frame = sweeps.push(cloud, pillarize.make_pose([1, 0, 0, 0], [2, 0, 0]), 1)
    assert voxelize(frame).voxels[:, 0, :2].tolist() == [[10, 1], [8, 1]]


@pytest.mark.parametrize("as_message", [False, True])
def test_tensors_stay_where_they_are_and_are_copied_once(torch, device, scan, address, as_message):
    ours, plain, newest = Sweeps(3), Sweeps(3), None
    buffer = torch.empty(scan.shape, device=device)
    source = buffer
    if as_message:
        source = message(scan, step=16)
        source.data = buffer.view(torch.uint8).ravel()
    for step in range(5):
        points, pose = np.roll(scan, 100 * step, 0), pose_at(step)
        buffer.copy_(torch.tensor(points))
        frame = ours.push(source, pose, step * MS)
        assert newest is None or frame.clouds[1].points is newest
        newest = frame.clouds[0].points
        expected = voxelize(plain.push(points, pose, step * MS))
    for out in voxelize(frame), pillarize.Client(address, voxelize.spec)(frame):
        assert out.voxels.device.type == device
        assert_same(out, expected, lambda tensor: tensor.cpu().numpy())


def test_each_frameworks_copies_follow_its_streams(framework, scan):  # noqa: F811
    ours, plain = Sweeps(2), Sweeps(2)
    with framework.new_stream():
        for step in range(3):
            points = np.roll(scan, 100 * step, 0)
            frame = ours.push(framework.late(framework.upload(points)), pose_at(step), step)
            expected = plain.push(points, pose_at(step), step)
        out = voxelize(frame)
        assert framework.on_gpu(out.voxels)
        assert_same(out, voxelize(expected), framework.download)


def test_a_frame_can_be_changed_and_pickled(scan):
    sweeps = Sweeps(2)
    sweeps.push(scan[:100], pose_at(0), 0)
    frame = sweeps.push(scan, pose_at(1), MS)
    whole = voxelize(frame)
    with pytest.raises(InvalidArgument, match="3 names"):
        voxelize(frame, columns="x,y,z")
    assert_same(voxelize(pickle.loads(pickle.dumps(frame))), whole)
    assert_same(voxelize(frame), whole)
    del frame.clouds[1]
    assert_same(voxelize(frame), voxelize(scan))


def test_sweeps_of_two_frameworks_are_refused(torch, scan):
    sweeps = Sweeps(2)
    sweeps.push(scan, np.eye(4), 0)
    with pytest.raises(InvalidArgument, match="one framework"):
        sweeps.push(torch.tensor(scan), np.eye(4), 1)
    sweeps.clear()
    assert torch.is_tensor(voxelize(sweeps.push(torch.tensor(scan), np.eye(4), 1)).voxels)
