"""The topics that hold a model's tensors, and putting their frames together as a node does."""

from contextlib import suppress

from detpost_ros.core import Postprocessor, Settings
from detpost_ros.core.candidates import are_candidates
from detpost_ros.messages.cameras import split_batch
from detpost_ros.messages.cdr import MessageError, deserialise
from detpost_ros.messages.cloud import POINT_CLOUD
from detpost_ros.messages.frames import FrameReader, output_header
from detpost_ros.messages.join import tensor_topic
from detpost_ros.messages.tensors import IMAGE, TENSOR_TYPES, Frame

from ..errors import InputError, listing
from .bag import Bag, Message, absolute, namespace

_TRIES = 5  # frames that may be bad, before a topic is taken for another model's


class TensorTopics:
    """One topic of whole frames, or a topic for each tensor under `base`.

    With a `slot`, they hold a batch: it is the index of the frame to take, and how many there are.
    """

    def __init__(
        self, bag: Bag, base: str, settings: Settings, slot: tuple[int, int] | None = None
    ) -> None:
        self.base, self.slot, self._bag, self._settings = base, slot, bag, settings
        self._parts = topics_per_tensor(bag, base, settings)
        self.names = list(self._parts or [base])
        self.count = bag.count(self.names[:1])
        self.reader = FrameReader(settings)

    def read(self, message: Message) -> list[Frame]:
        """Return the frames that a message completes, each with a header."""
        if self._parts:
            frames = self.reader.read_part(self._parts[message.topic], message.raw)
        else:
            frames = [self.reader.read(message.raw, self._bag.types[message.topic])]
        return [self._own(frame, message.time) for frame in frames]

    def flush(self, time: int) -> list[Frame]:
        return [self._own(frame, time) for frame in self.reader.join.flush()]

    def misfit(self, post: Postprocessor) -> str | None:
        """Say why these are another model's tensors, if they are."""
        causes, fresh = [], TensorTopics(self._bag, self.base, self._settings, self.slot)
        for message in self._bag.messages(self.names):
            try:
                for _, tensors in fresh.read(message):
                    if are_candidates(tensors):
                        post.finish(tensors, from_floor=True)
                    else:
                        post.warm_up(tensors)
                    return None
            except ValueError as error:
                causes.append(str(error))
            if len(causes) == _TRIES:
                break
        return causes[0] if causes else 'it has no whole frame'

    def _own(self, frame: Frame, time: int) -> Frame:
        header, tensors = frame
        if self.slot:
            tensors = split_batch(tensors, self.slot[1])[self.slot[0]]
        if self.slot or header is None or not header.frame_id:
            header = output_header(header, self._settings, time)
        return Frame(header, tensors)


def tensor_holders(bag: Bag, base: str | None = None) -> list[str]:
    """Return the topics that may hold tensors: all of them, or `base` and those right under it."""
    topics = bag.topics_of(*TENSOR_TYPES)
    if base is not None:
        return [topic for topic in topics if absolute(base) in (topic, namespace(topic))]
    return [topic for topic in topics if not is_sensor_data(bag, topic)]


def is_sensor_data(bag: Bag, topic: str) -> bool:
    """Tell scans and pictures from the tensors that travel in the same two message types."""
    if bag.types[topic] in (POINT_CLOUD, IMAGE):
        with suppress(MessageError):
            message = deserialise(bag.first(topic).raw, bag.types[topic])
            if bag.types[topic] == IMAGE:
                return not message.encoding[:1].isdigit()  # 32FC3 against rgb8
            return {'x', 'y', 'z'} <= {field.name for field in message.fields}
    return False


def topics_per_tensor(bag: Bag, base: str, settings: Settings) -> dict[str, str]:
    names = {tensor_topic(base, name): name for name in settings.tensor_names}
    missing = [topic for topic in names if bag.types.get(topic) != IMAGE]
    if missing and len(missing) < len(names):
        raise InputError(f'{bag.path} has some tensors under {base}, but not {listing(missing)}')
    return {} if missing else names
