"""Refuses at once to use CUDA where that would hang or crash: in a fork of a process that did."""

from . import _native
from .errors import UsedAfterFork

_started_at: int | None = None


def refuse_if_inherited() -> None:
    if _started_at is not None and _started_at != _native.fork_depth():
        raise UsedAfterFork(
            'CUDA was started before this process was forked: use device="cpu" here, or do not fork'
        )


def enter() -> None:
    """Call before each use of a GPU."""
    global _started_at
    if _started_at != _native.fork_depth():
        refuse_if_inherited()
        _started_at = _native.fork_depth()
