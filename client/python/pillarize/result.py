"""What a call returns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from .spec import Spec


class Stats(NamedTuple):
    """Where one frame's points went. `points` is the sum of the six counts after it."""

    points: int
    kept: int
    non_finite: int
    too_close: int
    out_of_range: int
    over_max_pillars: int
    over_max_points: int
    pillars_found: int


@dataclass(slots=True, eq=False)
class Result:
    """The tensors of one batch, of the points' framework and on their device.

    They are the caller's: no later call changes them, and each lasts as long as it is held.
    """

    #: [P, max_points, channels]; [P, channels] in the mean layout; [kept, channels] if packed.
    #: None in the dynamic layout, and beside an encoder unless packed.
    voxels: Any
    #: [P, 4] int32: frame, z, y, x.
    coords: Any
    #: [P] int32.
    num_points: Any
    #: [frames] int32.
    num_pillars: Any
    #: [N] int32: each point's row of `coords`, or -1. None without `point_map`.
    point_to_pillar: Any
    #: [P, C]. None without an encoder.
    features: Any
    #: [frames, C, ny, nx], or [frames, ny, nx, C] with `channels_last`. None without `canvas`.
    canvas: Any
    stats: list[Stats]
    spec: Spec

    @property
    def grid_size(self) -> tuple[int, int, int]:
        """Cells along x, y and z."""
        return self.spec.grid_size


Members = tuple[Any, Any, Any, Any, Any, Any, Any, list[Stats]]


def members(native: tuple[list[Any], list[list[int]]], array: Callable[[Any], Any]) -> Members:
    """A result of the library's, with each tensor passed through `array`."""
    (voxels, coords, num_points, num_pillars, point_to_pillar, features, canvas), counts = native
    return (
        None if voxels is None else array(voxels),
        array(coords),
        array(num_points),
        array(num_pillars),
        None if point_to_pillar is None else array(point_to_pillar),
        None if features is None else array(features),
        None if canvas is None else array(canvas),
        list(map(Stats._make, counts)),
    )
