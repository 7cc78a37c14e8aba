"""LiDAR points to pillar tensors: the bytes your model saw in training, on every device.

>>> voxelize = pillarize.Voxelizer("kitti", layout="openpcdet")
>>> out = voxelize(points)
>>> out.voxels, out.coords, out.num_points
"""

from ._native import version as __version__
from .aio import AsyncClient
from .canvas import scatter
from .client import Client, EncoderInfo, Reply, ServerInfo, Timings, Tls
from .clouds import Cloud, Frame
from .configs import load_config
from .encoder import Encoder, load_encoder
from .errors import (
    ConfigWarning,
    DeadlineExceeded,
    DeviceError,
    DeviceLost,
    DeviceUnavailable,
    Error,
    InvalidArgument,
    RecordingWarning,
    ResourceExhausted,
    ServiceError,
    Unavailable,
    UsedAfterFork,
)
from .files import load_result, read_scan, sample_scan, save_result
from .mmdet3d import from_mmdet3d
from .poses import make_pose
from .recording import RecordedFrame, Recording, read_recording
from .result import Result, Stats
from .spec import Spec, preset_names
from .sweeps import Sweeps
from .voxelizer import Voxelizer, describe_device

__all__ = [
    "AsyncClient",
    "Client",
    "Cloud",
    "ConfigWarning",
    "DeadlineExceeded",
    "DeviceError",
    "DeviceLost",
    "DeviceUnavailable",
    "Encoder",
    "EncoderInfo",
    "Error",
    "Frame",
    "InvalidArgument",
    "RecordedFrame",
    "Recording",
    "RecordingWarning",
    "Reply",
    "ResourceExhausted",
    "Result",
    "ServerInfo",
    "ServiceError",
    "Spec",
    "Stats",
    "Sweeps",
    "Timings",
    "Tls",
    "Unavailable",
    "UsedAfterFork",
    "Voxelizer",
    "__version__",
    "describe_device",
    "from_mmdet3d",
    "load_config",
    "load_encoder",
    "load_result",
    "make_pose",
    "preset_names",
    "read_recording",
    "read_scan",
    "sample_scan",
    "save_result",
    "scatter",
]


def __getattr__(name: str) -> object:
    """Imports on first use the modules that not everyone can or wants to import."""
    if name not in ("mmcv", "spconv", "torch"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    import importlib

    return importlib.import_module(f".{name}", __name__)
