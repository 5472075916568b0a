"""A recorded topic of detection arrays, as frames or as labels."""

from dataclasses import dataclass

import numpy as np

from detpost_ros.core import BoxFormat, Detections
from detpost_ros.core.autoware_labels import Label
from detpost_ros.messages.autoware import DETECTED_OBJECTS, ObjectList, read_objects
from detpost_ros.messages.cdr import Header, deserialise
from detpost_ros.messages.cloud import POINT_CLOUD, read_cloud
from detpost_ros.messages.detections import (
    DETECTIONS_2D,
    DETECTIONS_3D,
    LABEL_INFO,
    DetectionList,
    read_detections,
)

from ..geometry.formats import check_boxes
from ..ground_truth import Labels
from ..ground_truth.transforms import quaternions
from .bag import Bag, Handlers, Message, namespace
from .info import Info
from .recording import Frame, Topic

# The format that loses nothing of each message.
ARRAY_FORMATS = {
    DETECTIONS_2D: BoxFormat.ROTATED_2D,
    DETECTIONS_3D: BoxFormat.CUBOID,
    DETECTED_OBJECTS: BoxFormat.CUBOID,
}
_LABEL_NAMES = {label.value: label.name for label in Label}


@dataclass(slots=True, eq=False)
class Objects(Detections):
    """Autoware's, which say how much of each heading is known."""

    heading_periods: np.ndarray | None = None


class ArrayTopic:
    """Reads one topic, with the class names and velocities on the topics beside it."""

    def __init__(self, bag: Bag, topic: str, info: Info, *, is_truth: bool) -> None:
        self.name = bag.require(topic, ARRAY_FORMATS)
        self._type = bag.types[self.name]
        self._format = ARRAY_FORMATS[self._type]
        self._declared = info.get('box_formats', {}).get(self.name)
        self._class_ids: dict[str, int] = {}
        self._class_names: list[str] | None = None
        self._velocities: dict[int, np.ndarray] = {}  # by stamp, rows of x, y, vx, vy
        self._is_turned = False

        self.siblings: Handlers = {}
        folder = namespace(self.name)
        # Beside a detector's topic, label_info lists the detector's classes, not the labellers'.
        neighbours = [one for one in bag.topics_of(*ARRAY_FORMATS) if namespace(one) == folder]
        is_own = not is_truth or len(neighbours) == 1
        if is_own and bag.types.get(f'{folder}/label_info') == LABEL_INFO:
            self.siblings[f'{folder}/label_info'] = self._on_label_info
        if self._type == DETECTIONS_3D and bag.types.get(f'{folder}/boxes') == POINT_CLOUD:
            self.siblings[f'{folder}/boxes'] = self._on_boxes

    def frame(self, message: Message) -> Frame:
        array, class_ids = self._read(message)
        if np.isnan(array.scores).any():
            raise ValueError('a score is NaN')
        known = self._class_ids
        labels = np.array([known.setdefault(name, len(known)) for name in class_ids], int)
        columns = array.boxes, array.scores, labels
        if isinstance(array, ObjectList):
            found: Detections = Objects(
                *columns,
                array.velocities,
                box_format=self._format,
                heading_periods=array.heading_periods,
            )
        else:
            found = Detections(*columns, box_format=self._format)
        return Frame(array.header, message.time, found)

    def labels(self, message: Message, detector_frame: str | None) -> Labels:
        array, class_ids = self._read(message)
        labels = Labels(class_ids, array.boxes, self._format)
        labels.stamp, labels.frame_id = array.header.stamp, array.header.frame_id
        if isinstance(array, ObjectList):
            labels.rotations, labels.velocities = array.rotations, array.velocities
            labels.heading_periods = array.heading_periods
        # Only labels that have to move need more than their yaw, which takes a slower parse.
        elif self._format.is_3d and labels.frame_id != detector_frame:
            detections = deserialise(message.raw, self._type).detections
            labels.rotations = quaternions([one.bbox.center.orientation for one in detections])
        return labels

    def velocities(self, stamp: int, boxes: np.ndarray) -> np.ndarray | None:
        """Return those in the `boxes` cloud of a stamp, if it holds these very boxes."""
        rows = self._velocities.get(stamp)
        if rows is None or len(rows) != len(boxes):
            return None
        return rows[:, 2:] if np.allclose(rows[:, :2], boxes[:, :2], atol=0.01) else None

    def description(self) -> Topic:
        """Once all is read: a 2D topic is rotated if its bag says so, or any of its boxes is."""
        box_format = self._format
        if self._declared:
            box_format = BoxFormat[self._declared]
        elif box_format is BoxFormat.ROTATED_2D and not self._is_turned:
            box_format = BoxFormat.UPRIGHT_2D
        is_autowares = self._type == DETECTED_OBJECTS
        return Topic(box_format, list(self._class_ids), self._class_names, is_autowares)

    def _read(self, message: Message) -> tuple[DetectionList | ObjectList, list[str]]:
        """Return a message's boxes, and the class of each."""
        if self._type == DETECTED_OBJECTS:
            objects = read_objects(message.raw)
            check_boxes(objects.boxes, self._format)
            numbers = objects.labels.tolist()
            return objects, [_LABEL_NAMES.get(number) or f'LABEL_{number}' for number in numbers]
        array = read_detections(message.raw, self._type, self._format)
        check_boxes(array.boxes, self._format)
        if self._format is BoxFormat.ROTATED_2D:
            self._is_turned = self._is_turned or bool(array.boxes[:, 4].any())
        return array, array.class_ids

    def _on_label_info(self, message: Message) -> None:
        classes = deserialise(message.raw, LABEL_INFO).class_map
        names = {entry.class_id: entry.class_name for entry in classes}
        count = max(names, default=-1) + 1
        self._class_names = [names.get(index, str(index)) for index in range(count)]

    def _on_boxes(self, message: Message) -> None:
        cloud, columns = deserialise(message.raw, POINT_CLOUD), ('x', 'y', 'vx', 'vy')
        if cloud.width and {field.name for field in cloud.fields}.issuperset(columns):
            fields = read_cloud(cloud, {})
            rows = np.column_stack([fields[name].ravel() for name in columns])
            self._velocities[Header.of(cloud.header).stamp] = rows.astype(float)
