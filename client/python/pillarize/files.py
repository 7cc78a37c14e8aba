"""The files that the pillarize command reads and writes. docs/files.md describes them."""

from __future__ import annotations

import os
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._frameworks import framework_of
from ._tables import is_table_file, read_table
from .clouds import Cloud
from .errors import InvalidArgument
from .result import Result, members
from .spec import Spec, from_texts, to_names

Path = str | os.PathLike[str]


def read_scan(
    path: Path,
    spec: str | Spec,
    *,
    columns: Sequence[str] | None = None,
    contents: bytes | None = None,
    origin: ArrayLike | None = None,
) -> Cloud:
    """Reads a point cloud as the command does, or takes its `contents` if it has been read already.

    Its columns are `columns`, or its header's, or nuScenes' for a .pcd.bin, or those of `spec`.
    The cloud's `points` are an [N, C] array, or a structured one if its fields differ in type.
    It also reads .feather and .parquet, with the `tables` extra, and .las and .laz, with `las`.
    `origin` is the map position that becomes (0, 0, 0).
    """
    spec = spec if isinstance(spec, Spec) else Spec(spec)
    if is_table_file(path):
        return Cloud(read_table(path, contents), to_names(columns) or None, origin=origin)
    data = None if contents is None else _native.view_tensor(np.frombuffer(contents, np.uint8))
    rows, fields, doubts = _native.read_scan(
        path, data, to_names(columns), spec.columns, spec._stated
    )
    for doubt in doubts:
        warnings.warn(os.fsdecode(doubt), stacklevel=2)
    array = np.asarray(rows)
    array.flags.writeable = contents is None
    names = [name.decode(errors="replace") for name, _, _ in fields]
    dtype = np.dtype(fields[0][2])
    if (
        all(kind == dtype for _, _, kind in fields)
        and array.shape[1] == len(names) * dtype.itemsize
    ):
        return Cloud(array.view(dtype), names, origin=origin)
    if len(set(names)) < len(names):
        raise InvalidArgument(f"{os.fspath(path)}: several fields have one name, among {names}")
    _, offsets, kinds = zip(*fields, strict=True)
    layout: Any = {"names": names, "offsets": offsets, "formats": kinds, "itemsize": array.shape[1]}
    return Cloud(array.view(np.dtype(layout))[:, 0], origin=origin)


def save_result(path: Path, result: Result, source: str = "") -> None:
    """Writes an .npz with the tensors, stats and spec, whole or not at all."""
    _native.write_result(path, result.spec._stated, export_tensors(result), result.stats, source)


def load_result(path: Path) -> Result:
    """Reads what save_result() or the command wrote, and verifies its checksums."""
    stated, native = _native.read_result(path)
    return Result(*members(native, np.asarray), from_texts(stated.texts()))


def sample_scan(points: int = 120_000, seed: int = 0) -> NDArray[np.float32]:
    """One turn of a 64-beam LiDAR in a made-up street: rows of x, y, z and intensity."""
    return np.asarray(_native.street_scene(seed, points))


def export_tensors(result: Result) -> list[_native.Tensor | None]:
    arrays = [getattr(result, name) for name in _native.tensor_names()]
    views = [None if a is None else _native.view_tensor(framework_of(a).export(a)) for a in arrays]
    if any(view is not None and view.gpu is not None for view in views):
        raise InvalidArgument("the result is on a GPU: move its tensors to the CPU first")
    return views
