"""Reading and writing rosbag2, with errors that name the bag and the message."""

import sqlite3
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Final, NamedTuple

from rosbags import interfaces
from rosbags.rosbag2 import CompressionFormat, CompressionMode, Reader, StoragePlugin, Writer

from detpost_ros.core.files import stage_output
from detpost_ros.messages.cdr import typestore

from ..errors import InputError, listing, seconds
from .mcap import Mcap

STORAGES = {'mcap': StoragePlugin.MCAP, 'sqlite3': StoragePlugin.SQLITE3}
FILE_STORAGES = {'.mcap': 'mcap', '.db3': 'sqlite3'}
# Version 9 lists QoS in a form that Humble cannot parse.
_METADATA_VERSION: Final = 8
_UNSET = interfaces.QosTime(0, 0)
_LATCHED = interfaces.Qos(
    history=interfaces.QosHistory.KEEP_LAST,
    depth=1,
    reliability=interfaces.QosReliability.RELIABLE,
    durability=interfaces.QosDurability.TRANSIENT_LOCAL,
    deadline=_UNSET,
    lifespan=_UNSET,
    liveliness=interfaces.QosLiveliness.AUTOMATIC,
    liveliness_lease_duration=_UNSET,
    avoid_ros_namespace_conventions=False,
)


class Message(NamedTuple):
    topic: str
    time: int  # when it was recorded, in nanoseconds
    raw: bytes


Handlers = dict[str, Callable[[Message], None]]  # by topic


def absolute(topic: str) -> str:
    return '/' + topic.strip('/')


def namespace(topic: str) -> str:
    return topic.rpartition('/')[0]


class Bag:
    """An open bag. Topics without messages do not count."""

    def __init__(self, path: Path, readers: Sequence[Reader], *, is_finished: bool) -> None:
        self.path = path
        files = {one: getattr(one.storage, 'storages', [one.storage]) for one in readers}
        every = [file for own in files.values() for file in own]
        # Asked with metadata.yaml's connections, rosbags skips any topic whose QoS differs there.
        self._stored = {
            reader: [one for file in own for one in file.connections]
            for reader, own in files.items()
        }
        self.is_cut = not is_finished or any(isinstance(one, Mcap) and one.is_cut for one in every)
        self.times = range(  # of recording
            min(file.metadata.start_time for file in every),
            max(file.metadata.end_time for file in every),
        )
        listed = self._stored.values() if self.is_cut else [one.connections for one in readers]
        self.connections = [
            one._replace(topic=absolute(one.topic)) for own in listed for one in own if one.msgcount
        ]
        self.types = {connection.topic: connection.msgtype for connection in self.connections}
        self._firsts: dict[str, Message] = {}

    def topics_of(self, *message_types: str) -> list[str]:
        return sorted(topic for topic, kind in self.types.items() if kind in message_types)

    def count(self, topics: Collection[str]) -> int:
        return sum(one.msgcount for one in self.connections if one.topic in topics)

    def require(self, topic: str, message_types: Collection[str]) -> str:
        """Return a topic that the user named, if it is there and of one of these types."""
        topic = absolute(topic)
        if topic not in self.types:
            fitting = listing(self.topics_of(*message_types))
            raise InputError(f'{self.path} has no messages on {topic}; topics that fit: {fitting}')
        if self.types[topic] not in message_types:
            raise InputError(
                f'{self.path}: {topic} is a {self.types[topic]}, not a {" or ".join(message_types)}'
            )
        return topic

    def messages(
        self, topics: Collection[str], start: int | None = None, stop: int | None = None
    ) -> Iterator[Message]:
        """Yield the messages of some topics, in the order that they were recorded."""
        read, time = 0, None
        try:
            for reader, stored in self._stored.items():
                connections = [one for one in stored if absolute(one.topic) in topics]
                names = {one.topic: absolute(one.topic) for one in connections}
                # rosbags takes no connections to mean all of them.
                stream = reader.messages(connections, start, stop) if connections else ()
                for connection, time, raw in stream:
                    read += 1
                    yield Message(names[connection.topic], time, raw)
        except Exception as error:  # each storage and codec has exceptions of its own
            place = 'at its start' if time is None else f'after {seconds(time)} s'
            raise InputError(f'{self.path} is truncated or damaged {place}: {error}') from error
        if start is None and stop is None and read < self.count(topics):
            raise InputError(
                f'{self.path} is truncated or damaged: it lists {self.count(topics)} messages on '
                f'{listing(topic for topic in topics if topic in self.types)}, and holds {read}'
            )

    def first(self, topic: str) -> Message:
        if topic not in self._firsts:
            self._firsts[topic] = next(self.messages([topic]))
        return self._firsts[topic]

    def place(self, message: Message) -> str:
        return f'{self.path}, {message.topic} at {seconds(message.time)} s'

    @contextmanager
    def blaming(self, message: Message) -> Iterator[None]:
        """Put the message's place in front of any complaint about it."""
        try:
            yield
        except ValueError as error:
            raise InputError(f'{self.place(message)}: {error}') from None


class BagWriter:
    """Adds each topic to the bag when it is first written."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._connections: dict[str, interfaces.Connection] = {}
        self.counts: Counter[str] = Counter()

    def write(
        self, topic: str, message_type: str, time: int, raw: bytes, *, latched: bool = False
    ) -> None:
        if topic not in self._connections:
            self._connections[topic] = self._writer.add_connection(
                topic,
                message_type,
                typestore=typestore(),
                offered_qos_profiles=[_LATCHED] * latched,
            )
        self._writer.write(self._connections[topic], time, raw)
        self.counts[topic] += 1

    def copier(self, bag: Bag, topics: Collection[str]) -> Callable[[Message], None]:
        """Return a function that copies a message of another bag, whatever its type."""
        for source in bag.connections:
            if source.topic not in topics or source.topic in self._connections:
                continue
            known = source.msgtype in typestore().types
            if not (known or source.msgdef.data):
                raise InputError(
                    f'{bag.path} has no definition of {source.msgtype}, '
                    f'so {source.topic} cannot be copied'
                )
            assert isinstance(source.ext, interfaces.ConnectionExtRosbag2)
            self._connections[source.topic] = self._writer.add_connection(
                source.topic,
                source.msgtype,
                typestore=typestore(),
                msgdef=source.msgdef.data or None,
                rihs01=source.digest or (None if known else 'RIHS01_' + '0' * 64),
                offered_qos_profiles=source.ext.offered_qos_profiles,
            )
        return lambda message: self.write(message.topic, '', message.time, message.raw)


@contextmanager
def write_bag(
    path: Path, *, force: bool = False, storage: str = 'mcap', compress: bool = False
) -> Iterator[BagWriter]:
    """Write a bag that appears only once it is whole: a folder, or a lone .mcap or .db3 file."""
    storage = FILE_STORAGES.get(path.suffix, storage)
    if compress and storage != 'mcap':
        raise InputError('only MCAP bags are written compressed')
    with stage_output(path, force=force) as draft:
        folder = draft.with_name('bag') if path.suffix in FILE_STORAGES else draft
        writer = Writer(folder, version=_METADATA_VERSION, storage_plugin=STORAGES[storage])
        writer.set_custom_data('written_by', 'detpost_ros')
        if compress:
            writer.set_compression(CompressionMode.STORAGE, CompressionFormat.ZSTD)
        try:
            with writer:
                yield BagWriter(writer)
        except sqlite3.Error as error:
            raise InputError(f'{path} cannot be written: {error}') from None
        if folder != draft:
            (folder / f'bag{path.suffix}').rename(draft)
