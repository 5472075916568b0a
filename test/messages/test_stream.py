"""`TensorReader` against `read_tensors`, which parses every message."""

import numpy as np
import pytest
from rclpy.serialization import serialize_message

from detpost_ros.messages import stream
from detpost_ros.messages.cdr import MessageError
from detpost_ros.messages.tensors import read_tensors
from test.messages.builders import type_name
from test.messages.test_tensors import every_message


def outcome(read, raw, message_type):
    try:
        frame = read(raw, message_type)
    except MessageError as error:
        return str(error)
    return frame.header, [(n, t.shape, t.dtype, t.tobytes()) for n, t in frame.tensors.items()]


@pytest.mark.parametrize('message', every_message(), ids=type_name)
def test_a_change_to_any_byte_is_seen(message):
    random = np.random.default_rng(0)
    whole, name, reader = serialize_message(message), type_name(message), stream.TensorReader({})
    for place in range(len(whole)):
        reader.read(whole, name)
        raw = bytearray(whole)
        raw[place] ^= 1 << random.integers(8)
        assert outcome(reader.read, bytes(raw), name) == outcome(read_tensors, bytes(raw), name)


@pytest.mark.parametrize('message', every_message(), ids=type_name)
def test_a_like_message_is_not_parsed_again(message, monkeypatch):
    raw, name, reader = serialize_message(message), type_name(message), stream.TensorReader({})
    first = outcome(reader.read, raw, name)
    monkeypatch.delattr(stream, 'read_tensors')
    assert outcome(reader.read, memoryview(raw), name) == first
