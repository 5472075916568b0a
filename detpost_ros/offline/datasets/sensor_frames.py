"""The frames of bags that no detector has seen: their scans or images."""

from collections.abc import Sequence
from pathlib import Path

from detpost_ros.core import BoxFormat, Detections
from detpost_ros.messages.cdr import Header

from ..bags.bag_set import absences
from ..bags.namespaces import own_topic, owner
from ..bags.opening import open_bag
from ..bags.recording import Frame, Job, Recording
from ..bags.sensor_data import SENSOR_TYPES, sensor_topics
from ..bags.wanted import stamp_of
from ..errors import InputError, listing
from ..geometry.formats import FORMATS
from ..progress import progress
from .detector import Detector


def sensor_frames(paths: Sequence[Path], topic: str | None, job: Job) -> tuple[Detector, str]:
    """Return a frame without detections for each message of the one sensor, and its topic."""
    formats: dict[str, BoxFormat] = {}
    for path in paths:
        with open_bag(path, salvage=job.salvage) as bag:
            for box_format in (BoxFormat.UPRIGHT_2D, BoxFormat.CUBOID):
                types = SENSOR_TYPES[FORMATS[box_format].view]
                formats |= dict.fromkeys(sensor_topics(bag, types), box_format)
    if topic:
        topic = own_topic(topic, job.name, formats)
    elif job.name:
        formats = {one: formats[one] for one in formats if owner(one, [job.name])}
    if topic not in formats and (topic or len(formats) != 1):
        raise InputError(
            f'give --config, --detections, or the scans or images as --background. '
            f'Those in {listing(paths)} are: {listing(sorted(formats))}'
        )
    topic = topic or next(iter(formats))

    recordings, nothing = [], Detections.empty(formats[topic])
    for path in paths:
        with open_bag(path, salvage=job.salvage) as bag:
            times = job.stretch.times(bag)
            chosen = bag.messages([topic], *(times.start, times.stop) * bool(job.stretch))
            messages = progress(chosen, path.name, bag.count([topic]))
            frames = [
                Frame(Header.at(stamp_of(bag, one) or 0), one.time, nothing) for one in messages
            ]
            recordings.append(Recording(path, bag.types, topic * bool(frames), frames=frames))
    absences([job], recordings)
    return Detector(recordings, [], formats[topic], [], None, None), topic
