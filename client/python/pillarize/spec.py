"""What to compute. docs/spec.md explains each key."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from .errors import InvalidArgument

if TYPE_CHECKING:
    from typing_extensions import Unpack


#: The epsilon of every stock encoder's BatchNorms.
STOCK_EPSILON = float(_native.stock_epsilon())


class Trained(NamedTuple):
    """What a training config says of its encoder that the weights do not record."""

    pooling: str = "max"
    epsilon: float = STOCK_EPSILON


class SpecKeys(TypedDict, total=False):
    """The keywords of Spec, Voxelizer and Client. None leaves a key as it is."""

    preset: str | None
    range: ArrayLike | None
    voxel_size: ArrayLike | None
    grid_size: ArrayLike | None
    max_points: int | None
    max_pillars: int | None
    fields: Sequence[str] | None
    layout: str | None
    channels: Sequence[str] | None
    dtype: Any
    fixed_shape: bool | None
    point_map: bool | None
    scale: Mapping[str, float] | str | None
    fill: Mapping[str, float] | str | None
    min_range: float | None
    sweep_min_range: float | None
    clip_z: bool | None
    packed: bool | None
    capped: bool | None
    keep_pillars: str | None
    keep_points: str | None
    seed: int | None
    shift: ArrayLike | None
    tanh: Sequence[str] | None
    min_range_after_transform: bool | None
    centre_z: float | None
    time_field: str | None
    default_columns: Sequence[str] | None
    encoder_channels: Sequence[str] | None
    columns: Sequence[str] | None


class Spec:
    """A preset or another spec with some keys changed, or keys alone. It is checked when made.

    The attributes are the completed values. `columns` names the columns of plain arrays. It
    describes the input, so it is not stored with results. Comparisons ignore it, and the keys that
    only name columns or an encoder's channels.
    """

    range: tuple[float, float, float, float, float, float]
    voxel_size: tuple[float, float, float]
    grid_size: tuple[int, int, int]
    max_points: int
    max_pillars: int
    fields: tuple[str, ...]
    layout: str | None
    channels: tuple[str, ...]
    dtype: str
    fixed_shape: bool
    point_map: bool
    scale: Mapping[str, float]
    fill: Mapping[str, float]
    min_range: float
    sweep_min_range: float
    clip_z: bool
    packed: bool
    capped: bool
    keep_pillars: str
    keep_points: str
    seed: int
    shift: tuple[float, float, float]
    tanh: tuple[str, ...]
    min_range_after_transform: bool
    centre_z: float | None
    time_field: str
    default_columns: tuple[str, ...]
    encoder_channels: tuple[str, ...]
    columns: tuple[str, ...]
    _stated: _native.Spec
    _trained = Trained()

    def __init__(self, base: str | Spec | None = None, /, **keys: Unpack[SpecKeys]) -> None:
        columns = keys.pop("columns", None)
        if isinstance(base, Spec):
            stated = base._stated
            vars(self)["_trained"] = base._trained
            columns = base.columns if columns is None else columns
        elif base is None or isinstance(base, str):
            stated = _native.Spec({} if base is None else {"preset": base})
        else:
            raise TypeError(f"expected a preset's name or a Spec, not {base!r}: see load_config()")
        stated = stated.merge(_native.Spec(to_texts(keys)))
        vars(self).update(stated.resolved_values(), columns=to_names(columns), _stated=stated)

    def to_yaml(self, *, points_only: bool = False) -> str:
        """A spec file that load_config(), the command and the server read back exactly.

        Weights that are used with such a file are taken for a stock encoder's. So the spec of a
        config with another kind is refused, unless `points_only` is set.
        """
        if self._trained != Trained() and not points_only:
            pooling, epsilon = self._trained
            raise InvalidArgument(
                f"the config's encoder has mode={pooling!r} and an epsilon of {epsilon}, which a "
                "spec file does not record. Pass points_only=True, and with the file use no "
                "encoder, one in ONNX, or one whose epsilon you give and whose mode is 'max'"
            )
        return self._stated.resolved_yaml()

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"a Spec cannot be changed: make another with Spec(spec, {name}=...)")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Spec) and self._compared() == other._compared()

    def __hash__(self) -> int:
        return hash(self._compared())

    def _compared(self) -> str:
        unnamed = {"time_field": "time_lag", "default_columns": "", "encoder_channels": ""}
        return self._stated.merge(_native.Spec(unnamed)).resolved_yaml()

    def __reduce__(self) -> tuple[Any, ...]:
        return from_texts, (self._stated.texts(), self.columns), {"_trained": self._trained}

    def __repr__(self) -> str:
        keys = {**self._stated.texts(), "columns": self.columns}
        return f"Spec({', '.join(f'{key}={value!r}' for key, value in keys.items() if value)})"


def preset_names() -> list[str]:
    """The names that Spec, Voxelizer and Client take as their base."""
    return _native.preset_names()


def from_texts(texts: Any, columns: Sequence[str] | None = None) -> Spec:
    return Spec(**texts, columns=columns)


def to_names(columns: Iterable[str] | None) -> tuple[str, ...]:
    _refuse_set("columns", columns)
    if isinstance(columns, str):
        return tuple(name.strip() for name in columns.split(","))
    return () if columns is None else tuple(columns)


def to_texts(keys: Mapping[str, Any]) -> dict[str, str]:
    """Keywords as the library's table of keys reads them. It refuses any that it does not know."""
    known = _native.key_names()
    return {k: _to_text(k, v) for k, v in keys.items() if v is not None or k not in known}


def _refuse_set(key: str, value: Any) -> None:
    if isinstance(value, (set, frozenset)):
        raise InvalidArgument(f"{key} is a set, which has no order: give a list")


def _to_text(key: str, value: Any) -> str:
    _refuse_set(key, value)
    if isinstance(value, str):
        return value
    if key == "dtype":
        return value.__name__ if isinstance(value, type) else str(value).removeprefix("torch.")
    if isinstance(value, Mapping):
        return ",".join(f"{_item(key, name)}={_item(key, item)}" for name, item in value.items())
    # A list is not made an array, which would widen a float32 in it and so lose its shortest text.
    items = value if isinstance(value, (list, tuple)) else np.atleast_1d(np.asarray(value))
    return ",".join(_item(key, item) for item in items)


def _item(key: str, value: Any) -> str:
    if not isinstance(value, str):
        return str(np.asarray(value)[()]).lower()
    if "," in value or "=" in value:
        raise InvalidArgument(f"{key}: a name cannot hold a comma or an equals sign: {value!r}")
    return value
