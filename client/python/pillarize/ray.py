"""A stage for Ray Data's map_batches, from the `ray` extra. docs/ray.md describes its rows."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import ray

from . import _native
from .clouds import Cloud
from .errors import InvalidArgument
from .files import read_scan
from .result import Result, Stats, members
from .spec import Spec, SpecKeys, from_texts
from .voxelizer import Voxelizer

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from typing_extensions import Unpack

# A row is one frame, so its number of pillars needs no column.
_TENSORS = [name for name in _native.tensor_names() if name != "num_pillars"]
_INPUTS = ("points", "bytes")


class Voxelize:
    """Keeps one voxelizer in each actor, and turns each row's scan into its tensors.

    A row gives its scan as `points`, or as the `path` of any file that read_scan() takes, with its
    `bytes` if it has been read already. Other columns pass through. A scan that cannot be used
    gives a row whose `error` names it and says why; in every other row `error` is empty. `origin`
    is subtracted from every scan, or names the column that holds each row's own.

    The tensors are bytes without padding, which to_result() restores, or arrays if `dense`. The
    work runs on the actor's GPU if Ray gave it one, unless `device` says otherwise.
    """

    def __init__(
        self,
        base: str | Spec | None = None,
        /,
        *,
        dense: bool = False,
        device: str | None = None,
        origin: ArrayLike | str | None = None,
        encoder: Any = None,
        canvas: bool = False,
        channels_last: bool = False,
        **keys: Unpack[SpecKeys],
    ) -> None:
        has_gpu = ray.is_initialized() and ray.get_gpu_ids()
        self._voxelize = Voxelizer(
            base,
            device=device or ("cuda" if has_gpu else "cpu"),
            encoder=encoder,
            canvas=canvas,
            channels_last=channels_last,
            **keys,
        )
        self._dense = dense
        spec = self._voxelize.spec
        self._origin = origin
        # What to_result() needs beside the tensors.
        self._description: dict[str, Any] = {"spec": spec.to_yaml(points_only=True)}
        if loaded := self._voxelize.encoder:
            layout = ("NHWC" if channels_last else "NCHW") if canvas else ""
            self._description |= {"encoder_features": loaded.features, "encoder_canvas": layout}
        empty = np.zeros((0, len(spec.fields)), np.float32)
        self._nothing = self._run(
            Cloud(empty, spec.fields, origin=None if isinstance(origin, str) else origin)
        )

    def __call__(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        if not isinstance(batch, Mapping) or not {"points", "path"} & batch.keys():
            raise InvalidArgument("the stage takes NumPy batches with a `points` or `path` column")
        if isinstance(self._origin, str) and self._origin not in batch:
            raise InvalidArgument(f"origin: there is no column {self._origin!r} among {[*batch]}")
        rows = len(batch["points" if "points" in batch else "path"])
        outcomes = [self._row(batch, row) for row in range(rows)]
        results = [result for result, _ in outcomes]

        columns = {name: column for name, column in batch.items() if name not in _INPUTS}
        for name in _TENSORS:
            if getattr(self._nothing, name) is not None:
                columns[name] = self._column([getattr(result, name) for result in results])
        for index, name in enumerate(Stats._fields):
            counts = [result.stats[0][index] for result in results]
            columns[f"stats_{name}"] = np.array(counts, np.int64)
        columns |= {name: pa.repeat(value, rows) for name, value in self._description.items()}
        columns["error"] = pa.array([error for _, error in outcomes], pa.string())
        return columns

    def _row(self, batch: Mapping[str, Any], row: int) -> tuple[Result, str]:
        try:
            return self._run(self._scan(batch, row)), ""
        except (InvalidArgument, TypeError) as error:
            name = str(batch["path"][row]) if "path" in batch else ""
            return self._nothing, str(error) if name in str(error) else f"{name}: {error}"

    def _scan(self, batch: Mapping[str, Any], row: int) -> Any:
        origin = batch[self._origin][row] if isinstance(self._origin, str) else self._origin
        if "points" in batch:
            points = batch["points"][row]
            return points if origin is None else Cloud(points, origin=origin)
        contents = batch["bytes"][row] if "bytes" in batch else None
        spec = self._voxelize.spec
        return read_scan(
            batch["path"][row], spec, columns=spec.columns, contents=contents, origin=origin
        )

    def _run(self, scan: Any) -> Result:
        return self._voxelize._run([scan], None, compact=not self._dense)

    def _column(self, tensors: Sequence[Any]) -> Any:
        if not self._dense:
            return pa.array([t.reshape(-1).view(np.uint8).data for t in tensors], pa.large_binary())
        return np.fromiter(tensors, object, len(tensors))


def to_result(row: Mapping[str, Any]) -> Result:
    """The very result that a Voxelizer gives, from a row that the stage made without `dense`.

    Raises InvalidArgument for the row of a damaged scan, and for a row that is itself damaged.
    """
    if row["error"]:
        raise InvalidArgument(row["error"])
    spec = _parse_spec(row["spec"])
    stats = Stats(*(int(row[f"stats_{name}"]) for name in Stats._fields))
    stored = {**row, "num_pillars": np.int32(len(row["num_points"]) // 4).tobytes()}
    features, canvas = int(row.get("encoder_features", 0)), row.get("encoder_canvas", "")
    # Columns of these names may be the user's own, which passed through.
    stored |= {"canvas": b""} if features else {"canvas": b"", "features": b""}
    tensors = [_view(stored.get(name, b"")) for name in _native.tensor_names()]
    dense = _native.expand(spec._stated, tensors, [stats], features, bool(canvas), canvas == "NHWC")
    return Result(*members(dense, np.asarray), spec)


@functools.lru_cache(maxsize=64)
def _parse_spec(yaml: str) -> Spec:
    return from_texts(_native.parse_spec(yaml).texts())


def _view(column: bytes) -> _native.Tensor:
    return _native.view_tensor(np.frombuffer(bytes(column), np.uint8))
