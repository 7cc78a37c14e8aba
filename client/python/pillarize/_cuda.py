"""Refuses at once to use CUDA where that would hang or crash: in a fork of a process that did."""

from . import _native

_guard = _native.ForkGuard(
    'CUDA was started before this process was forked: use device="cpu" here, or do not fork'
)
refuse_if_inherited = _guard.check
#: Call before each use of a GPU.
enter = _guard.enter
