"""Each kind of input, here and through a server, gives what its values give when packed."""

import array
import pickle
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.lib import recfunctions

import pillarize
import real_scans
from expectations import assert_same
from pillarize import Cloud, Frame, InvalidArgument

FIELDS = ("x", "y", "z", "intensity")
reference = pillarize.Voxelizer("kitti", point_map=True)


@pytest.fixture(params=["local", "tcp", "unix"])
def voxelize(request):
    if request.param == "local":
        return pillarize.Voxelizer(reference.spec)
    return pillarize.Client(request.getfixturevalue("addresses")[request.param], reference.spec)


def structured(rows, dtype):
    points = np.zeros(len(rows), dtype)
    for name, column in zip(FIELDS, rows.T, strict=True):
        points[name] = column
    return points


def message(rows, *, step=26, height=1, row_padding=0, big_endian=False, wrap=bytes):
    offsets = [step - 16, step - 12, step - 8, step - 4]
    formats = [">f4" if big_endian else "<f4"] * 4
    dtype = {"names": FIELDS, "formats": formats, "offsets": offsets, "itemsize": step}
    data = structured(rows, dtype).view(np.uint8).reshape(height, -1)
    data = np.pad(data, [(0, 0), (0, row_padding)], constant_values=0x7F)
    fields = [
        SimpleNamespace(name=name, offset=offset, datatype=7, count=1)
        for name, offset in zip(FIELDS, offsets, strict=True)
    ]
    return SimpleNamespace(
        data=wrap(data.tobytes()),
        fields=fields,
        width=len(rows) // height,
        height=height,
        point_step=step,
        row_step=data.shape[1],
        is_bigendian=big_endian,
    )


def changed(cloud, **attributes):
    return SimpleNamespace(**vars(cloud) | attributes)


def unaligned(rows):
    return np.frombuffer(b"\0" + rows.tobytes(), np.float32, offset=1).reshape(-1, 4)


SAME_VALUES = {
    "read-only": lambda p: p,
    "fortran": np.asfortranarray,
    "some columns": lambda p: np.pad(p, [(0, 0), (1, 2)])[:, 1:5],
    "every other row": lambda p: np.repeat(p, 2, axis=0)[::2],
    "negative strides": lambda p: p[::-1, ::-1].copy()[::-1, ::-1],
    "unaligned": unaligned,
    "big-endian": lambda p: p.astype(">f4"),
    "float64": lambda p: p.astype(np.float64),
    "named columns": lambda p: Cloud(p[:, [3, 0, 0, 1, 2]], ["intensity", "ring", "x", "y", "z"]),
    "two clouds": lambda p: Frame([p[:777], Cloud(p[777:])]),
    "a tuple of one": lambda p: (p,),
    "structured": lambda p: recfunctions.unstructured_to_structured(p, names=FIELDS),
    "structured, mixed": lambda p: structured(
        p,
        [
            ("intensity", "f8"),
            ("tag", "S3"),
            ("normal", "f4", 3),
            ("z", "f4"),
            ("y", "f8"),
            ("x", "f4"),
        ],
    ),
    "structured, big-endian": lambda p: structured(p, [(name, ">f4") for name in FIELDS]),
    "structured, with objects": lambda p: structured(
        p, [(name, "f4") for name in FIELDS] + [("note", "O")]
    ),
    "structured, organised": lambda p: structured(p, [(n, "f4") for n in FIELDS]).reshape(4, -1),
    "structured, strided": lambda p: structured(np.repeat(p, 2, 0), [(n, "f4") for n in FIELDS])[
        ::2
    ],
    "message": message,
    "message, padded rows": lambda p: message(p, step=48, height=8, row_padding=5),
    "message, big-endian": lambda p: message(p, height=2, row_padding=3, big_endian=True),
    "message, rclpy's array": lambda p: message(p, step=18, wrap=lambda b: array.array("B", b)),
    "message, width 0": lambda p: changed(message(p), width=0, row_step=0),
    "message, no size at all": lambda p: changed(message(p, big_endian=True), width=0, height=0),
    "message, row_step in points": lambda p: changed(message(p), row_step=len(p)),
    "message, one padded row": lambda p: message(p, step=16, row_padding=21),
    "message, rows padded by points": lambda p: message(p, step=16, height=2, row_padding=32),
    "message, list": lambda p: message(p, step=16, wrap=list),
}


@pytest.mark.parametrize("kind", SAME_VALUES)
def test_the_form_of_the_input_changes_nothing(voxelize, scan, kind):
    out = voxelize(SAME_VALUES[kind](scan))
    assert type(out.voxels) is np.ndarray
    assert_same(out, reference(scan))


@pytest.mark.parametrize(
    ("height", "stated"),
    [
        (1, {"width": 7}),
        (1, {"width": 7, "row_step": 7 * 26}),
        (2, {"width": 3, "row_step": 0}),
        (4, {"height": 3}),
        (4, {"height": 1}),
    ],
)
def test_a_message_must_count_all_its_points(voxelize, scan, height, stated):
    with pytest.raises(InvalidArgument, match="208 bytes, which hold more points"):
        voxelize(changed(message(scan[:8], height=height), **stated))


def test_a_message_on_a_gpu_may_have_a_larger_buffer(gpu, torch, scan):
    def upload(data):
        return torch.frombuffer(bytearray(data), dtype=torch.uint8).cuda()

    out = reference(changed(message(scan, wrap=upload), width=100))
    assert out.voxels.cpu().numpy().tobytes() == reference(scan[:100]).voxels.tobytes()


@pytest.mark.parametrize("dtype", [np.float16, np.int16, np.int64, np.uint8])
def test_other_types_are_widened_exactly(voxelize, scan, dtype):
    points = np.abs(scan / 2).astype(dtype)
    assert_same(voxelize(points), reference(points.astype(np.float32)))


def test_doubles_are_rounded_only_after_their_transform(voxelize):
    points = np.array([[492818.039, 5527515.90, 0, 1], [492818.039, 5527516.10, 0, 1]])
    to_origin = pillarize.make_pose([1, 0, 0, 0], [-492800, -5527500, 0])
    for transform in (to_origin, to_origin[:3], to_origin.tolist()):
        out = voxelize(Cloud(points, transform=transform))
        assert out.coords.tolist() == [[0, 0, 347, 112], [0, 0, 348, 112]]


def test_empty_frames_keep_their_place(voxelize, scan):
    one = np.float32([[10, -5, 0, 1]])
    out = voxelize([scan[:0], scan[:0], one, Frame([])])
    assert out.num_pillars.tolist() == [0, 0, 1, 0]
    assert out.coords.tolist() == [[2, 0, 216, 62]]
    assert voxelize(scan[:0]).voxels.shape == (0, 32, 4)


def test_pytorch_in_gives_pytorch_out(torch, voxelize, scan):
    points = torch.tensor(scan)
    for tensor in (points, points.T.contiguous().T, points.double().requires_grad_()):
        assert_same(voxelize(tensor), reference(scan), torch.Tensor.numpy)
    assert voxelize(points[:0]).voxels.shape == (0, 32, 4)
    with pytest.raises(InvalidArgument, match="float16, float32"):
        voxelize(points.bfloat16())
    with pytest.raises(InvalidArgument, match="one framework"):
        voxelize([scan, points])


def short(rows):
    cloud = message(rows)
    cloud.data = cloud.data[:-30]
    return cloud


@pytest.mark.parametrize(
    ("make", "error", "words"),
    [
        (lambda p: p[:, :3], InvalidArgument, "intensity"),
        (lambda p: np.pad(p, [(0, 0), (0, 1)]), InvalidArgument, "columns"),
        (lambda p: Cloud(p, "x,y,z"), InvalidArgument, "3 names, but there are 4"),
        (lambda p: Cloud(p, "x,y,z,ring"), InvalidArgument, "intensity.*ring"),
        (lambda p: p.reshape(2, -1, 4), InvalidArgument, r"\[N, C\]"),
        (lambda p: p.ravel(), InvalidArgument, r"\[N, C\]"),
        (lambda p: p[:, :0], InvalidArgument, "column"),
        (lambda p: np.ma.masked_less(p, 0), InvalidArgument, "mask"),
        (lambda p: p.astype(np.complex64), InvalidArgument, "complex64"),
        (lambda p: Cloud(p, transform=np.eye(3)), InvalidArgument, "3 x 4 or 4 x 4"),
        (lambda p: Cloud(p, transform=np.full((3, 4), np.nan)), InvalidArgument, "transform"),
        (lambda p: Cloud(p, transform=np.ones((4, 4))), InvalidArgument, "row"),
        (short, InvalidArgument, "bytes"),
        (
            lambda p: SimpleNamespace(**vars(short(p)) | {"is_bigendian": 1}),
            InvalidArgument,
            "short",
        ),
        (lambda p: p[:2].tolist(), TypeError, "batch"),
        (lambda p: "scan.bin", TypeError, "not str"),
    ],
)
def test_bad_input_is_refused_and_harms_nothing(voxelize, scan, make, error, words):
    with pytest.raises(error, match=words):
        voxelize(make(scan))
    assert_same(voxelize(scan), reference(scan))


def test_unnamed_columns_are_never_a_time_lag(scan):
    with pytest.raises(InvalidArgument, match="columns"):
        pillarize.Voxelizer("autoware")(scan)
    for out in (
        pillarize.Voxelizer("autoware", columns=FIELDS)(scan),
        pillarize.Voxelizer("autoware")(scan, columns="x,y,z,intensity"),
    ):
        assert out.voxels[..., :3].any()
        assert not out.voxels[..., 3].any()


@pytest.mark.parametrize("file", [real_scans.OUSTER_RECORDING, real_scans.ROS2_MESSAGE])
def test_real_ros_messages_go_in_as_they_are(data, voxelize, file):
    rows = real_scans.to_rows(real_scans.load(data, file), FIELDS)
    out = voxelize(next(real_scans.read_messages(data / file)))
    assert len(out.coords) > 200
    assert_same(out, reference(rows))


def test_sweeps_undo_the_motion_and_keep_their_own_copy():
    sweeps, buffer = pillarize.Sweeps(2), np.float32([[10, 0.05, 0]])
    voxelize = pillarize.Voxelizer("kitti", fields="x,y,z,time_lag", columns="x,y,z")
    sweeps.push(buffer * 3, np.eye(4), 1_700_000_000_000_000_000)
    sweeps.push(buffer, np.eye(4), 1_700_000_000_050_000_000)
    buffer[:] = [20.1, 1, 0]
    with pytest.raises(InvalidArgument, match="stamp"):
        sweeps.push(buffer, np.eye(4), 1_700_000_000_050_000_000)
    with pytest.raises(InvalidArgument, match="shape"):
        sweeps.push(buffer[0], np.eye(4), 1_700_000_000_060_000_000)
    with pytest.raises(TypeError):
        sweeps.push(buffer, np.eye(4), 1_700_000_000.1)

    sweeps = pickle.loads(pickle.dumps(sweeps))
    moved = pillarize.make_pose([1, 0, 0, 0], [1, 0, 0])
    out = voxelize(sweeps.push(buffer, moved, 1_700_000_000_100_000_000))
    assert out.coords[1].tolist() == [0, 0, 248, 56]
    assert (out.voxels[:, 0] == np.float32([[20.1, 1, 0, 0], [9, 0.05, 0, 0.05]])).all()
    assert len(sweeps) == 2
    sweeps.clear()
    assert len(sweeps.push(buffer, moved, 0).clouds) == 1
