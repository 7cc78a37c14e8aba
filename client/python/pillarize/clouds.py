"""What a call takes: clouds, frames of clouds, and batches of frames."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._frameworks import NUMPY, Framework, framework_of
from ._records import message_data, view_structured
from .errors import InvalidArgument
from .spec import to_names


@dataclass(frozen=True, eq=False)
class Cloud:
    """Points, with what they do not say about themselves.

    `points` is an [N, C] array, a structured array or a PointCloud2 message. `columns` names the
    columns of the first kind. `transform` is a 3 x 4 or 4 x 4 matrix from the cloud's coordinates
    to the grid's, and `time_lag` the seconds by which the cloud is older than its frame.
    """

    points: Any
    columns: Sequence[str] | None = None
    transform: ArrayLike | None = None
    time_lag: float = 0.0


class Frame:
    """The clouds that share one grid (several sensors, or past sweeps), taken in order."""

    def __init__(self, clouds: Iterable[Any]) -> None:
        if hasattr(clouds, "shape"):
            raise TypeError("a Frame takes a list of clouds: Frame([points])")
        self.clouds = [cloud if isinstance(cloud, Cloud) else Cloud(cloud) for cloud in clouds]

    def __repr__(self) -> str:
        return f"Frame({self.clouds!r})"


def to_matrix(matrix: ArrayLike) -> list[float]:
    values = np.asarray(matrix, np.float64)
    if values.shape not in ((3, 4), (4, 4)):
        raise InvalidArgument(f"a transform or pose must be 3 x 4 or 4 x 4, not {values.shape}")
    numbers: list[float] = values.ravel().tolist()
    return numbers


def view_batch(
    batch: Any, columns: Sequence[str], on_host: bool = False
) -> tuple[list[list[_native.Cloud]], Framework, int | None]:
    """The library's views of a call's argument, its framework, and the GPU that holds it if any.

    With `on_host`, the views of a GPU's arrays are of copies in host memory.
    """
    if not on_host and hasattr(batch, "__dlpack__"):
        view, framework = _view(batch, columns)
        return [[view]], framework, view.gpu

    frames = []
    chosen, gpu = None, None
    for frame in batch if isinstance(batch, (list, tuple)) else (batch,):
        views = []
        for cloud in frame.clouds if isinstance(frame, Frame) else (frame,):
            view, framework = _view(cloud, columns)
            if chosen is None:
                chosen, gpu = framework, view.gpu
            elif framework is not chosen:
                raise InvalidArgument("all clouds of a call must be arrays of one framework")
            if on_host and view.gpu is not None:
                whole = cloud if isinstance(cloud, Cloud) else Cloud(cloud)
                view, _ = _view(replace(whole, points=framework.download(whole.points)), columns)
            views.append(view)
        frames.append(views)
    return frames, chosen or NUMPY, gpu


def _view(points: Any, columns: Sequence[str]) -> tuple[_native.Cloud, Framework]:
    if isinstance(points, Cloud):
        cloud = points
        names = columns if cloud.columns is None else to_names(cloud.columns)
        view, framework = _view(cloud.points, names)
        transform = None if cloud.transform is None else to_matrix(cloud.transform)
        view.place(transform, float(cloud.time_lag))
        return view, framework
    if hasattr(points, "point_step"):
        return _native.view_message(points, message_data(points)), NUMPY
    if isinstance(points, (list, tuple)):
        raise TypeError(
            "a list is a batch of frames: group clouds with Frame([...]), and pass "
            "numbers as an array"
        )
    framework = framework_of(points)
    if framework is NUMPY and points.dtype.names:
        return _native.view_records(*view_structured(points)), NUMPY
    return _native.view_columns(framework.export(points), columns), framework
