"""Reads a recording's file from its start, without the index that rosbags needs.

A recorder writes the index last, so a file that was cut short has none. Each scanner yields every
whole message, and then raises if the file does not end as it should. MCAP's also serves the files
with ROS 1 messages, which rosbags does not open.
"""

import bz2
import contextlib
import io
import sqlite3
import struct
import sys
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import lz4.frame
from rosbags.rosbag1.reader import Header, RecordType
from rosbags.typesys.msg import normalize_msgtype

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_DECOMPRESSORS: dict[str, Any] = {
    "bz2": bz2.BZ2Decompressor,
    "lz4": lz4.frame.LZ4FrameDecompressor,
    "zstd": zstd.ZstdDecompressor,
}
_ENDS_EARLY = "it ends early"


class Message(NamedTuple):
    topic: str
    type: str
    #: Whether it is serialized as in ROS 1, and not as CDR.
    ros1: bool
    data: bytes


def _scan_mcap(path: Path) -> Iterator[Message]:
    footer, schema, channel, message = 2, 3, 4, 5
    types, channels = {0: ""}, {}
    with path.open("rb") as file:
        if file.read(8) != b"\x89MCAP0\r\n":
            raise ValueError("it does not start as an MCAP file does")
        for opcode, body in _mcap_records(file, path.stat().st_size):
            number = int.from_bytes(body[:2], "little")
            if opcode == footer:
                return
            if opcode == schema:
                types[number] = normalize_msgtype(_mcap_string(body, 2)[0])
            elif opcode == channel:
                topic, end = _mcap_string(body, 4)
                ros1 = _mcap_string(body, end)[0] == "ros1"
                channels[number] = (topic, types[int.from_bytes(body[2:4], "little")], ros1)
            elif opcode == message:
                yield Message(*channels[number], body[22:])
    raise ValueError(_ENDS_EARLY)


def _mcap_records(stream: BinaryIO, size: int) -> Iterator[tuple[int, bytes]]:
    chunk = 6
    while len(head := stream.read(9)) == 9:
        opcode, length = struct.unpack("<BQ", head)
        body = stream.read(min(length, size))
        if opcode == 0 or (opcode != chunk and len(body) < length):
            return
        if opcode != chunk:
            yield opcode, body
            continue
        compression, end = _mcap_string(body, 28)
        records = _decompress(compression, body[end + 8 :])
        (checksum,) = struct.unpack_from("<I", body, 24)
        if len(body) == length and checksum and checksum != zlib.crc32(records):
            raise ValueError("a chunk's checksum is wrong")
        yield from _mcap_records(io.BytesIO(records), len(records))


def _mcap_string(body: bytes, at: int) -> tuple[str, int]:
    """The text, and where it ends."""
    end = at + 4 + int.from_bytes(body[at : at + 4], "little")
    return body[at + 4 : end].decode(), end


def _scan_bag(path: Path) -> Iterator[Message]:
    connections = {}
    with path.open("rb") as file:
        if file.read(13) != b"#ROSBAG V2.0\n":
            raise ValueError("it does not start as a ROS 1 bag does")
        for header, body in _bag_records(file, path.stat().st_size):
            if header.get_uint8("op") == RecordType.CONNECTION:
                details = Header.read(io.BytesIO(struct.pack("<I", len(body)) + body))
                name = normalize_msgtype(details.get_string("type"))
                connections[header["conn"]] = (header.get_string("topic"), name, True)
            elif header.get_uint8("op") == RecordType.MSGDATA:
                yield Message(*connections[header["conn"]], body)
    raise ValueError("it has no index")


def _bag_records(stream: BinaryIO, size: int) -> Iterator[tuple[Header, bytes]]:
    while stream.tell() < size:
        header = Header.read(stream)
        (length,) = struct.unpack("<I", stream.read(4))
        body = stream.read(min(length, size))
        if header.get_uint8("op") == RecordType.CHUNK:
            records = _decompress(header.get_string("compression"), body)
            yield from _bag_records(io.BytesIO(records), len(records))
        elif len(body) == length:
            yield header, body
        else:
            raise ValueError(_ENDS_EARLY)


def _decompress(compression: str, data: bytes) -> bytes:
    """As much as the data holds, even if it ends early."""
    if compression in ("", "none"):
        return data
    whole: bytes = _DECOMPRESSORS[compression]().decompress(data)
    return whole


def _scan_sqlite(path: Path) -> Iterator[Message]:
    uri = f"{path.resolve().as_uri()}?mode=ro"
    with contextlib.closing(sqlite3.connect(uri, uri=True, check_same_thread=False)) as database:
        # This lets a database open although it is shorter than its header says.
        database.execute("PRAGMA writable_schema = ON")
        (page,) = database.execute("PRAGMA page_size").fetchone()
        topics = {row[0]: row[1:] for row in database.execute("SELECT id, name, type FROM topics")}
        # SQLite fills up a page that the cut has split with zeros. That can only be the end of the
        # last message that overflows its row's page, so each of those waits for the next.
        split_page = path.stat().st_size % page != 0
        held: list[Message] = []
        for topic, data in database.execute("SELECT topic_id, data FROM messages ORDER BY id"):
            if topic not in topics:
                raise ValueError(_ENDS_EARLY)  # A row that the cut turned to zeros.
            message = Message(topics[topic][0], topics[topic][1], False, data)
            if split_page and len(data) > page // 2:
                yield from held
                held = [message]
            else:
                yield message
    raise ValueError("it was not closed")


SCANNERS: dict[str, Callable[[Path], Iterator[Message]]] = {
    ".mcap": _scan_mcap,
    ".db3": _scan_sqlite,
    ".bag": _scan_bag,
}
