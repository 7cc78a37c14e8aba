"""What pillarize raises. Each message names the cause."""

import contextlib
from collections.abc import Iterator

SPAWN_REMEDY = 'in Python, start workers with spawn: DataLoader(multiprocessing_context="spawn")'


class Error(Exception):
    """The base of every error here."""


class InvalidArgument(Error, ValueError):
    """A spec, cloud or file that cannot be used. Trying again cannot help."""


class ResourceExhausted(Error):
    """Memory ran out, or a limit was reached. Only this call has failed."""


class DeviceError(Error):
    """A CUDA call failed. The GPU can still be used, unless this is a DeviceLost."""


class DeviceUnavailable(DeviceError):
    """The device asked for is not there, or this build has no code for it."""


class DeviceLost(DeviceError):
    """The CUDA context is poisoned. Nothing in this process can use the GPU again."""


class ServiceError(Error):
    """A call to a server failed, for a reason that has no class of its own."""


class Unavailable(ServiceError):
    """The server cannot be reached, is overloaded or is stopping. Trying again later can help."""


class DeadlineExceeded(ServiceError, TimeoutError):
    """No reply came in time."""


class UsedAfterFork(ServiceError):
    """The parent of this forked process had started CUDA or gRPC, which do not survive a fork."""

    def __str__(self) -> str:
        return f"{super().__str__()} ({SPAWN_REMEDY})"


class ConfigWarning(UserWarning):
    """A training config has a loader step that the spec made from it does not reproduce."""


class RecordingWarning(UserWarning):
    """A recording was cut short, or some of its frames had to be left out."""


@contextlib.contextmanager
def needs_extra(name: str) -> Iterator[None]:
    """Around the imports of an optional extra, so that their failure says what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        remedy = f"{error}: pip install 'pillarize[{name}]'"
        raise ModuleNotFoundError(remedy, name=error.name) from None
