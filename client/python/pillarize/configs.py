"""Specs from spec files and training configs. docs/configs.md describes them."""

from __future__ import annotations

import os
import warnings
from typing import TYPE_CHECKING

from . import _native
from .errors import ConfigWarning
from .spec import Spec, SpecKeys, from_texts, to_texts

if TYPE_CHECKING:
    from typing_extensions import Unpack


def load_config(
    path: str | os.PathLike[str],
    /,
    *,
    training: bool = False,
    loader_steps: str | None = None,
    **keys: Unpack[SpecKeys],
) -> Spec:
    """The spec of our own YAML, OpenPCDet's, OpenCOOD's or Autoware's, with `keys` changed.

    The caps are those for testing, unless `training`. If the data loader changes values, as with a
    shift or tanh, `loader_steps` must be "apply", to do the same, or "done", if the points have
    been through it. Each other step or key that is not reproduced gives a ConfigWarning.
    """
    columns = keys.pop("columns", None)
    stated, notes = _native.load_config(
        path, training, loader_steps or "", _native.Spec(to_texts(keys))
    )
    for note in notes:
        warnings.warn(note, ConfigWarning, stacklevel=2)
    return from_texts(stated.texts(), columns)
