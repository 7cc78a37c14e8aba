"""What a call takes: clouds, frames of clouds, and batches of frames."""

import functools
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._frameworks import NUMPY, Framework, PyTorch, framework_of
from ._records import message_data, view_structured, with_data
from ._tables import is_table, to_array
from .errors import InvalidArgument
from .poses import to_matrix
from .spec import to_names


@dataclass(frozen=True, eq=False)
class Cloud:
    """Points, with what they do not say about themselves.

    `points` is an [N, C] array, a structured array, a table or a PointCloud2 message. `columns`
    names its columns, over their own. `transform` takes the cloud's coordinates to the grid's: a
    3 x 4 or 4 x 4 matrix, or ROS's message. `time_lag` is the seconds by which the cloud is older
    than its frame. `origin`, a map position, is subtracted after the transform, in double.
    """

    points: Any
    columns: Sequence[str] | None = None
    transform: Any = None
    time_lag: float = 0.0
    origin: ArrayLike | None = None

    def __post_init__(self) -> None:
        """Another Cloud as the points, such as read_scan()'s, is placed first and then as here."""
        if not isinstance(inner := self.points, Cloud):
            return
        transform, first = self.transform, transform_of(inner)
        if first is not None:
            rows = first if transform is None else _native.compose(to_matrix(transform), first)
            transform = np.reshape(rows, (-1, 4))
        vars(self).update(
            points=inner.points,
            columns=inner.columns if self.columns is None else self.columns,
            transform=transform,
            time_lag=inner.time_lag + self.time_lag,
        )


class Frame:
    """The clouds that share one grid (several sensors, or past sweeps), taken in order."""

    def __init__(self, clouds: Iterable[Any]) -> None:
        if hasattr(clouds, "shape") or isinstance(clouds, dict):
            raise TypeError("a Frame takes a list of clouds: Frame([points])")
        self.clouds = [cloud if isinstance(cloud, Cloud) else Cloud(cloud) for cloud in clouds]

    def __repr__(self) -> str:
        return f"Frame({self.clouds!r})"


class MergedFrame(Frame):
    """A frame of sweeps. A call uses the library's views of them, unless `clouds` has been used."""

    def __init__(self, merged: _native.Frame, framework: Framework) -> None:
        self._merged = merged
        self._framework = framework

    @functools.cached_property
    def clouds(self) -> list[Cloud]:  # type: ignore[override]
        return [placed(*source) for source in self._merged.sources()]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"clouds": self.clouds, "_merged": None, "_framework": None}


def placed(cloud: Cloud, rows: Sequence[float] | None, time_lag: float) -> Cloud:
    """The same points, with this transform of 12 numbers and this time lag."""
    return Cloud(cloud.points, cloud.columns, rows and np.array(rows).reshape(3, 4), time_lag)


def transform_of(cloud: Cloud) -> list[float] | None:
    """Its transform and its origin as one matrix, row by row."""
    if cloud.origin is None:
        return None if cloud.transform is None else to_matrix(cloud.transform)
    origin = np.asarray(cloud.origin, np.float64)
    if origin.shape != (3,):
        raise InvalidArgument(f"origin must be x, y and z, not {cloud.origin!r}")
    matrix = to_matrix(np.eye(4) if cloud.transform is None else cloud.transform)
    matrix[3:12:4] = (matrix[3:12:4] - origin).tolist()
    return matrix


def copy_cloud(cloud: Cloud) -> Cloud:
    """The same cloud with points of its own, on the same device."""
    if is_table(cloud.points):
        return replace(cloud, points=to_array(cloud.points))
    points = cloud.points
    is_message = hasattr(points, "point_step")
    points = with_data(points, _copy(message_data(points))) if is_message else _copy(points)
    return Cloud(points, cloud.columns, cloud.transform, cloud.time_lag, cloud.origin)


def _copy(array: Any) -> Any:
    if isinstance(framework_of(array), PyTorch):
        return (array.detach() if array.requires_grad else array).clone()
    return array.copy()


def view_batch(
    batch: Any, columns: Sequence[str]
) -> tuple[list[list[_native.Cloud]], Framework, int | None]:
    """The library's views of a call's argument, its framework, and the GPU that holds it if any."""
    if hasattr(batch, "__dlpack__"):
        view, framework = _view(batch, columns)
        return [[view]], framework, view.gpu

    frames = []
    chosen, gpu = None, None
    for frame in batch if isinstance(batch, (list, tuple)) else (batch,):
        if isinstance(frame, MergedFrame) and "clouds" not in vars(frame):
            viewed = [(view, frame._framework) for view in frame._merged.views(columns)]
        else:
            clouds = frame.clouds if isinstance(frame, Frame) else (frame,)
            viewed = [_view(cloud, columns) for cloud in clouds]
        for view, framework in viewed:
            if chosen is None:
                chosen, gpu = framework, view.gpu
            elif framework is not chosen:
                raise InvalidArgument("all clouds of a call must be arrays of one framework")
        frames.append([view for view, _ in viewed])
    return frames, chosen or NUMPY, gpu


def _view(points: Any, columns: Sequence[str]) -> tuple[_native.Cloud, Framework]:
    if isinstance(points, Cloud):
        cloud = points
        names = columns if cloud.columns is None else to_names(cloud.columns)
        view, framework = _view(cloud.points, names)
        if cloud.columns is not None and names and (doubt := view.rename(names)):
            warnings.warn(doubt, stacklevel=2)
        view.place(transform_of(cloud), float(cloud.time_lag))
        return view, framework
    if is_table(points):
        points = to_array(points)
    elif hasattr(points, "point_step"):
        framework = framework_of(data := message_data(points))
        return _native.view_message(points, framework.export(data)), framework
    elif isinstance(points, (list, tuple)):
        raise TypeError(
            "a list is a batch of frames: group clouds with Frame([...]), and pass "
            "numbers as an array"
        )
    framework = framework_of(points)
    if framework is NUMPY and points.dtype.names:
        return _native.view_records(*view_structured(points)), NUMPY
    return _native.view_columns(framework.export(points), columns), framework
