"""MCAP files that rosbags refuses: without indexes or a profile, or cut short."""

import os
import struct
from collections import Counter
from collections.abc import Collection, Generator, Iterator
from functools import lru_cache
from io import BytesIO
from pathlib import Path
from typing import BinaryIO, NamedTuple

from rosbags.interfaces import Connection, ConnectionExtRosbag2
from rosbags.rosbag2 import ReaderError
from rosbags.rosbag2 import storage_mcap as mcap

_MAGIC = b'\x89MCAP0\r\n'
_HEADER, _FOOTER, _SCHEMA, _CHANNEL, _MESSAGE, _CHUNK, _DATA_END = 1, 2, 3, 4, 5, 6, 15
_RECORD = struct.Struct('<BQ')  # opcode, length
_MESSAGE_START = struct.Struct('<H4xQ8x')  # channel, time of recording
_CHUNK_START = struct.Struct('<16xQII')  # unpacked size, checksum, length of the codec's name


class _Span(NamedTuple):
    """A chunk, or a message outside any."""

    offset: int
    first: int
    last: int
    counts: Counter[int]  # by channel


class _Contents(NamedTuple):
    connections: list[Connection]
    spans: list[_Span]
    end: int
    is_cut: bool


class Mcap(mcap.McapReader):
    """Reads by the file's own indexes where it has them, and else finds its records by a scan."""

    contents: _Contents | None = None

    @property
    def is_cut(self) -> bool:
        return self.contents is not None and self.contents.is_cut

    def open(self) -> None:
        try:
            super().open()
            if self.chunks and all(
                one.channel_count or not one.message_end_time for one in self.chunks
            ):
                return
            self.close()
        except Exception:  # the scan says what is wrong, if anything is
            pass
        status = os.stat(str(self.path))
        self.contents = _scan(Path(str(self.path)).resolve(), status.st_size, status.st_mtime_ns)
        self.bio, self.connections = self.path.open('rb'), list(self.contents.connections)
        if spans := self.contents.spans:
            first, last = min(one.first for one in spans), max(one.last for one in spans)
            self.metadata = self.metadata._replace(start_time=first, end_time=last + 1)

    def meta_scan(self) -> None:
        raise ReaderError('there is no index')

    def messages(
        self, connections: Collection[Connection], start: int | None = None, stop: int | None = None
    ) -> Generator[tuple[Connection, int, bytes], None, None]:
        if self.contents is None:
            yield from super().messages(connections, start, stop)
            return
        assert self.bio is not None
        wanted, times = {one.id: one for one in connections}, range(start or 0, stop or 2**64)
        for span in self.contents.spans:
            if (
                span.last < times.start
                or span.first >= times.stop
                or wanted.keys().isdisjoint(span.counts)
            ):
                continue
            self.bio.seek(span.offset)
            for opcode, body in _unchunked(self.bio, self.contents.end):
                if opcode == _MESSAGE:
                    channel, time = _MESSAGE_START.unpack_from(body)
                    if channel in wanted and time in times:
                        yield wanted[channel], time, body[_MESSAGE_START.size :]


@lru_cache(maxsize=16)  # a command opens a bag several times
def _scan(path: Path, size: int, _modified: int) -> _Contents:
    definitions: list[tuple[int, bytes]] = []
    spans, is_cut = [], True
    with path.open('rb') as file:
        end = _written_end(file, size)
        file.seek(0)
        if not _MAGIC.startswith(file.read(min(len(_MAGIC), end))):
            raise ReaderError('it does not begin as MCAP does')
        while is_cut and (offset := file.tell()) < end:
            try:
                records = _unchunked(file, end)
            except Exception:  # each codec has exceptions of its own
                break
            starts = [_MESSAGE_START.unpack_from(body) for op, body in records if op == _MESSAGE]
            if starts:
                channels, times = zip(*starts)
                spans.append(_Span(offset, min(times), max(times), Counter(channels)))
            definitions += [
                record for record in records if record[0] in (_HEADER, _SCHEMA, _CHANNEL)
            ]
            is_cut = not any(opcode in (_DATA_END, _FOOTER) for opcode, _ in records)
    counts: Counter[int] = Counter()
    for span in spans:
        counts.update(span.counts)
    return _Contents(_connections(definitions, counts), spans, end, is_cut)


def _written_end(file: BinaryIO, end: int) -> int:
    """After a power loss, a file can end in zeros that were never written."""
    while end:
        start = file.seek(max(end - 2**16, 0))
        if written := len(file.read(end - start).rstrip(b'\0')):
            return start + written
        end = start
    return 0


def _unchunked(file: BinaryIO, end: int) -> list[tuple[int, bytes]]:
    """Read one record, and return it or the records in it, as far as they are whole."""
    opcode, body, is_whole = _record(file, end)
    if opcode != _CHUNK:
        return [(opcode, body)] * is_whole
    size, checksum, length = _CHUNK_START.unpack_from(body)
    codec, data = (
        body[_CHUNK_START.size :][:length].decode(),
        body[_CHUNK_START.size + length + 8 :],
    )
    if is_whole or codec:
        data = mcap.decompress(data, codec, size, checksum)
    return list(_whole_records(data))


def _whole_records(data: bytes) -> Iterator[tuple[int, bytes]]:
    stream = BytesIO(data)
    while (record := _record(stream, len(data)))[2]:
        yield record[:2]


def _record(stream: BinaryIO, end: int) -> tuple[int, bytes, bool]:
    """Read a record's opcode, as much as there is of its body, and whether that is all of it."""
    start = stream.read(_RECORD.size)
    if len(start) < _RECORD.size or stream.tell() > end:
        return 0, b'', False
    opcode, length = _RECORD.unpack(start)
    body = stream.read(min(length, end - stream.tell()))
    return opcode, body, len(body) == length


def _connections(records: list[tuple[int, bytes]], counts: Counter[int]) -> list[Connection]:
    schemas, connections = {}, {}
    for opcode, body in records:
        stream = BytesIO(body)
        if opcode == _HEADER:
            if (profile := mcap.read_string(stream)) not in ('', 'ros2'):
                raise ReaderError(f'its profile is {profile!r}, not ros2')
        elif opcode == _SCHEMA:
            (key,) = struct.unpack('<H', stream.read(2))
            name, encoding = mcap.read_string(stream), mcap.read_string(stream)
            schemas[key] = mcap.Schema(
                key, name, encoding, mcap.read_bytes(stream).decode(errors='replace')
            )
        else:
            key, schema = struct.unpack('<HH', stream.read(4))
            topic, encoding = mcap.read_string(stream), mcap.read_string(stream)
            if encoding == 'cdr' and schema in schemas:
                details = ConnectionExtRosbag2(encoding, mcap.get_qos(mcap.read_bytes(stream)))
                kind, definition = schemas[schema].name, mcap.get_msgdef(schemas[schema])
                connections[key] = Connection(
                    key, topic, kind, definition, '', counts[key], details, None
                )
    return list(connections.values())
