"""From detections to the serialised messages of each output topic."""

from collections.abc import Callable
from typing import NamedTuple

from detpost_ros.core import BoxFormat, Detections, Settings
from detpost_ros.core.lidar import LidarSettings
from detpost_ros.messages.autoware import DETECTED_OBJECTS, ObjectWriter
from detpost_ros.messages.boxes import write_boxes
from detpost_ros.messages.cdr import Header
from detpost_ros.messages.cloud import POINT_CLOUD
from detpost_ros.messages.detections import DetectionWriter
from detpost_ros.messages.markers import MARKERS, MarkerWriter


class Output(NamedTuple):
    message_type: str
    write: Callable[[Header, Detections], bytes]


def outputs_of(settings: Settings, box_format: BoxFormat) -> dict[str, Output]:
    """Return the topics that carry boxes of a format, by their names; `detections` is the first."""
    writer = DetectionWriter(settings.class_ids(), box_format)

    def detections(header: Header, found: Detections) -> bytes:
        return writer.write(header, found.boxes, found.scores, found.labels)

    def boxes(header: Header, found: Detections) -> bytes:
        return write_boxes(header, found.boxes, found.scores, found.labels, found.velocities)

    outputs = {'detections': Output(writer.message_type, detections)}
    if isinstance(settings, LidarSettings):
        objects = ObjectWriter(settings.autoware_labels())
        outputs['objects'] = Output(DETECTED_OBJECTS, objects.write)
        outputs['boxes'] = Output(POINT_CLOUD, boxes)
        outputs['markers'] = Output(MARKERS, MarkerWriter(settings.class_names).write)
    return outputs
