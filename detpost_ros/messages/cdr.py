"""What every wire format shares: the type store, the header and the pieces of a CDR stream."""

import functools
import struct
from typing import Any, NamedTuple

from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from detpost_ros.messages.definitions import DEFINITIONS

# Opens a little-endian stream. Alignment is counted from its end.
ENCAPSULATION = b'\x00\x01\x00\x00'
CDR_STARTS = (b'\x00\x00', b'\x00\x01')  # big-endian, and little

Serialised = bytes | memoryview


class MessageError(ValueError):
    """A message is malformed, or holds something that cannot be read."""


class Header(NamedTuple):
    """A `std_msgs/Header`."""

    sec: int
    nanosec: int
    frame_id: str

    @classmethod
    def at(cls, stamp: int, frame_id: str = '') -> 'Header':
        """Make a header from a time in nanoseconds."""
        return cls(*divmod(stamp, 10**9), frame_id)

    @classmethod
    def of(cls, header: Any) -> 'Header':
        """Copy the header of an rclpy or rosbags message."""
        return cls(header.stamp.sec, header.stamp.nanosec, header.frame_id)

    @property
    def stamp(self) -> int:
        """The time in nanoseconds."""
        return self.sec * 10**9 + self.nanosec

    def pack(self) -> bytes:
        """Serialise, padded to a multiple of four bytes."""
        return struct.pack('<iI', self.sec, self.nanosec) + pack_string(self.frame_id)


def read_stamp(raw: Serialised) -> tuple[int, int]:
    """Return the seconds and nanoseconds of a message that starts with a header."""
    return struct.unpack_from('<iI' if raw[1] else '>iI', raw, len(ENCAPSULATION))


@functools.cache
def typestore() -> Typestore:
    """Return the stock messages and those of `DEFINITIONS` as one rosbags type store."""
    store = get_typestore(Stores.ROS2_JAZZY)
    types = {}
    for name, fields in DEFINITIONS.items():
        types.update(get_types_from_msg(fields, name))
    store.register(types)
    return store


def deserialise(raw: Serialised, message_type: str) -> Any:
    """Parse a message. Its arrays are views of `raw`."""
    if raw[:2] not in CDR_STARTS:
        raise MessageError(
            f'a {message_type} starts with {bytes(raw[:4]).hex()!r}, not as CDR does'
        )
    store = typestore()
    definition = store.get_msgdef(message_type)
    # The store's own method refuses the spare bytes that rclpy's serialize_message can append.
    parse = definition.deserialize_cdr_le if raw[1] else definition.deserialize_cdr_be
    try:
        return parse(memoryview(raw)[4:], 0, definition.cls, store)[0]
    except (SerdeError, struct.error, ValueError) as error:
        raise MessageError(f'{len(raw)} bytes are not a whole {message_type} ({error})') from None


@functools.lru_cache(maxsize=256)
def pack_string(text: str) -> bytes:
    """Serialise a string, padded to a multiple of four bytes."""
    data = text.encode() + b'\0'
    return struct.pack('<I', len(data)) + data + bytes(-len(data) % 4)
