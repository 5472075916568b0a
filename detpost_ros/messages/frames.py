"""From a model's serialised messages to whole frames, for the nodes and the bag commands alike."""

from detpost_ros.core import Settings
from detpost_ros.messages.cdr import Header, Serialised
from detpost_ros.messages.join import StampJoin
from detpost_ros.messages.stream import TensorReader
from detpost_ros.messages.tensors import IMAGE, Frame


class FrameReader:
    """Reads messages of whole frames, or of one tensor each; a bad one is a `MessageError`."""

    def __init__(self, settings: Settings) -> None:
        shapes = settings.tensor_shapes()
        self.join = StampJoin(settings.tensor_names, settings.join_depth)
        self.read = TensorReader(shapes, settings.tensor_names[0]).read
        self._parts = {name: TensorReader(shapes, name) for name in shapes}

    def read_part(self, name: str, raw: Serialised) -> list[Frame]:
        """Return the frames that an `Image` of one tensor completes."""
        return self.join.add(self._parts[name].read(raw, IMAGE))


def output_header(header: Header | None, settings: Settings, now: int) -> Header:
    """Return the header for the detections of a frame that has none, or names no frame."""
    return Header.at(now if header is None else header.stamp, settings.frame_id)
