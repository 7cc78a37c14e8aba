"""Refuses at once to use CUDA where that would hang or crash: in a fork of a process that did."""

from . import _native
from .errors import UsedAfterFork

_started_at: int | None = None


def enter() -> None:
    """Call before each use of a GPU."""
    global _started_at
    if _started_at is None:
        _started_at = _native.fork_depth()
    elif _started_at != _native.fork_depth():
        raise UsedAfterFork(
            'CUDA was started before this process was forked: use device="cpu" here, or do not fork'
        )
