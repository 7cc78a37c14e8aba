"""Rigs, gaps, ROS's own messages and GPUs in Sweeps."""

import pickle
from types import SimpleNamespace

import numpy as np
import pytest

import pillarize
import sample_drive as sample
from expectations import assert_same
from pillarize import Cloud, Frame, InvalidArgument, Sweeps
from sample_drive import MS, START_NS, make

voxelize = pillarize.Voxelizer(
    "kitti", fields="x,y,z,intensity,time_lag", columns="x,y,z,intensity"
)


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
    def pose(stamped):
        moved = stamped.transform
        return make("geometry_msgs/Pose", moved.translation, moved.rotation)

    forms = [
        (lambda m: m, lambda m: m.header),
        (lambda m: m.transform, lambda m: m.header.stamp),
        (pose, lambda m: SimpleNamespace(secs=m.header.stamp.sec, nsecs=m.header.stamp.nanosec)),
        (
            lambda m: SimpleNamespace(pose=SimpleNamespace(pose=pose(m))),
            lambda m: SimpleNamespace(nanoseconds=START_NS + m.header.stamp.nanosec),
        ),
    ]
    ours, plain, mounting = Sweeps(4), Sweeps(4), sample.MOUNTINGS["front"]
    for step, (as_pose, as_stamp) in enumerate(forms):
        now = START_NS + 100 * MS * step
        moved = sample.transform("odom", "base_link", sample.vehicle(now), now)
        message = sample.cloud("front", now, scan)
        cloud = Cloud(message, transform=as_pose(sample.transform("", "", mounting, 0)))
        frame = ours.push(cloud, as_pose(moved), as_stamp(moved))
        message.data[:], message.width = 0, 1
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
    buffer = torch.empty(scan.shape, device=device, requires_grad=False)
    source = buffer
    if as_message:
        source = sample.cloud("front", 0, scan)
        source.data = buffer.view(torch.uint8).ravel()
    for step in range(5):
        points, pose = np.roll(scan, 100 * step, 0), sample.matrix((0.01 * step, (step, 0, 0)))
        buffer.copy_(torch.tensor(points))
        frame = ours.push(source, pose, step * MS)
        assert newest is None or frame.clouds[1].points is newest
        newest = frame.clouds[0].points
        expected = voxelize(plain.push(points, pose, step * MS))
    for out in voxelize(frame), pillarize.Client(address, voxelize.spec)(frame):
        assert out.voxels.device.type == device
        assert_same(out, expected, lambda tensor: tensor.cpu().numpy())
