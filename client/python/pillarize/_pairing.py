"""Which clouds of several sensors belong to one frame."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

# How long, and behind how many later clouds, one waits for another sensor or for its transforms.
_WAIT_NS = 1_000_000_000
_WAIT_CLOUDS = 100


class Scan(NamedTuple):
    topic: str
    stamp_ns: int
    message: Any


def is_overdue(stamp_ns: int, newest_ns: int, waiting: int) -> bool:
    return abs(newest_ns - stamp_ns) > _WAIT_NS or waiting > _WAIT_CLOUDS


def pair(scans: Iterable[Scan], topics: Sequence[str], max_offset: float) -> Iterator[list[Scan]]:
    """Puts each scan in one group, which has at most one of each topic, in the topics' order."""
    queues: dict[str, deque[Scan]] = {topic: deque() for topic in topics}
    for scan in scans:
        queue = queues[scan.topic]
        queue.append(scan)
        # A sensor's second scan tells its period.
        while min(map(len, queues.values())) > 1:
            yield _take_group(queues.values(), max_offset)
        while queue and is_overdue(queue[0].stamp_ns, scan.stamp_ns, len(queue)):
            yield _take_group(queues.values(), max_offset)
    while any(queues.values()):
        yield _take_group(queues.values(), max_offset)


def _take_group(queues: Iterable[deque[Scan]], max_offset: float) -> list[Scan]:
    """The earliest scan, and those of the other sensors that closely follow it."""
    ready = [queue for queue in queues if queue]
    first = min(queue[0].stamp_ns for queue in ready)
    # A little over half a period, so that sensors that fire in turn keep their partners.
    periods = [abs(queue[1].stamp_ns - queue[0].stamp_ns) for queue in ready if len(queue) > 1]
    window = min([max_offset * 1e9, *(0.6 * period for period in periods)])
    return [queue.popleft() for queue in ready if queue[0].stamp_ns - first <= window]
