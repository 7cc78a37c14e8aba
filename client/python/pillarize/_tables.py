"""Points kept as columns: tables in memory, Arrow's files and surveys."""

import contextlib
import io
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from ._frameworks import framework_of, is_traced
from ._records import is_numeric
from .errors import InvalidArgument, needs_extra


def is_table(points: Any) -> bool:
    """A dict of columns, an Arrow table, or a data frame of pandas or Polars."""
    return hasattr(points, "columns") or hasattr(points, "keys")


def to_array(table: Any) -> NDArray[Any]:
    """A new structured array of the table's numeric columns. A null becomes NaN."""
    if hasattr(table, "column_names"):
        return _interleave(zip(table.column_names, table.columns, strict=True))
    if not isinstance(table, Mapping) and list(table.columns) == list(range(len(table.columns))):
        return np.array(table, order="C")  # A frame made of a plain array has no names.
    if hasattr(table, "items"):
        return _interleave(table.items())
    return _interleave((name, table[name]) for name in table.columns)


def is_table_file(path: str | os.PathLike[str]) -> bool:
    return Path(path).suffix.lower() in _READERS


def read_table(path: str | os.PathLike[str], contents: bytes | None) -> NDArray[Any]:
    read = _READERS[Path(path).suffix.lower()]
    try:
        with open(path, "rb") if contents is None else io.BytesIO(contents) as file:
            return to_array(read(file))
    except ImportError:
        raise
    except Exception as error:  # The readers have no common type for a damaged file.
        raise InvalidArgument(f"{os.fspath(path)}: {str(error) or type(error).__name__}") from error


def _to_column(values: Any) -> NDArray[Any]:
    """Numbers that are kept as objects, as text or as [N, 1] are numbers all the same."""
    if is_traced(values):
        raise InvalidArgument("a trace would keep a table as a constant: stack its columns")
    column: NDArray[Any] = np.asanyarray(values)
    if column.dtype.kind in "OUS":
        with contextlib.suppress(TypeError, ValueError):
            column = column.astype(np.float64)
    return column[:, 0] if column.shape[1:] == (1,) else column


def _interleave(named: Iterable[tuple[Any, Any]]) -> NDArray[Any]:
    columns = [(str(name), _to_column(column)) for name, column in named]
    columns = [(name, c) for name, c in columns if c.ndim == 1 and is_numeric(c.dtype)]
    lengths = {name: len(column) for name, column in columns}
    if len(lengths) < len(columns):
        raise InvalidArgument(f"several columns have one name, among {', '.join(lengths)}")
    if len(set(lengths.values())) != 1:
        raise InvalidArgument(f"a table needs numeric columns of one length, not {lengths}")
    dtype = np.dtype([(name, c.dtype.newbyteorder("=")) for name, c in columns], align=True)
    # Zeros, so that the padding between fields, which a client may send, holds nothing.
    points = np.zeros(len(columns[0][1]), dtype)
    for name, column in columns:
        framework_of(column)  # Refuses a mask.
        points[name] = column
    return points


def _read_feather(file: BinaryIO) -> Any:
    with needs_extra("tables"):
        import pyarrow.feather
    return pyarrow.feather.read_table(file)


def _read_parquet(file: BinaryIO) -> Any:
    with needs_extra("tables"):
        import pyarrow.parquet
    return pyarrow.parquet.ParquetFile(file).read()


def _read_las(file: BinaryIO) -> Any:
    """x, y and z are map coordinates in double, in place of the stored integers X, Y and Z."""
    with needs_extra("las"):
        import laspy
    with laspy.open(file) as reader:
        stated = reader.header.point_count
        survey = reader.read()
    if len(survey) != stated:
        raise InvalidArgument(f"it is cut short: it has {len(survey)} of its {stated} points")
    others = [name for name in survey.point_format.dimension_names if name not in ("X", "Y", "Z")]
    return {name: np.asarray(survey[name]) for name in ("x", "y", "z", *others)}


_READERS = {
    ".feather": _read_feather,
    ".arrow": _read_feather,
    ".parquet": _read_parquet,
    ".las": _read_las,
    ".laz": _read_las,
}
