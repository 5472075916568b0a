"""Copying topics from the bags that are read to the one that is written."""

from collections.abc import Collection, Sequence

from detpost_ros.messages.camera_info import CAMERA_INFO
from detpost_ros.messages.cdr import Header, deserialise
from detpost_ros.messages.detections import LABEL_INFO
from detpost_ros.messages.tensors import TENSOR_TYPES

from ..errors import InputError, listing
from ..ground_truth.transforms import TF_MESSAGE, TF_STATIC
from ..progress import progress
from .arrays import ARRAY_FORMATS
from .bag import Bag, BagWriter, Message
from .info import FRAME_INFO, read_info
from .opening import open_bag
from .recording import Recording
from .sensor_messages import COMPRESSED_IMAGE
from .stretch import widened
from .wanted import stamp_of

_STAMPED = (*ARRAY_FORMATS, *TENSOR_TYPES, CAMERA_INFO, COMPRESSED_IMAGE)
# In nanoseconds round a stretch: the usual --tolerance, and a gap that poses are interpolated over.
_NEAR, _POSES = 10**7, 11 * 10**8


def copy_topics(
    source: Recording, output: BagWriter, topics: Collection[str], spans: Sequence[range] | None
) -> None:
    """Copy those of the topics that a bag has; with `spans`, what belongs to those stamps."""
    if source.types.keys().isdisjoint(topics):
        return
    with open_bag(source.path, salvage=True) as bag:
        copy = output.copier(bag, topics)
        for message in progress(bag.messages(topics), 'copying', bag.count(topics)):
            with bag.blaming(message):
                is_wanted = spans is None or _belongs(bag, message, spans)
            if is_wanted:
                copy(message)


def require_copied(copied: Collection[str], topics: Collection[str]) -> None:
    if missing := sorted(set(copied).difference(topics)):
        raise InputError(
            f'--copy: no bag has {listing(missing)}; they have {listing(sorted(topics))}'
        )


def _belongs(bag: Bag, message: Message, spans: Sequence[range]) -> bool:
    kind, margin = bag.types[message.topic], _NEAR
    is_said_once = kind not in ARRAY_FORMATS and bag.count([message.topic]) == 1
    if message.topic == TF_STATIC or kind == LABEL_INFO or is_said_once:
        return True
    if message.topic == FRAME_INFO:
        stamps = [read_info(message.raw)['stamp']]
    elif kind == TF_MESSAGE:
        links, margin = deserialise(message.raw, kind).transforms, _POSES
        stamps = [Header.of(link.header).stamp for link in links]
    else:
        stamps = [(stamp_of(bag, message) or 0) if kind in _STAMPED else message.time]
    return any(stamp in widened(span, margin) for span in spans for stamp in stamps)
