"""A spread of frames as a folder that a labelling tool opens, and `--truth` reads back."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from detpost_ros.core import BoxFormat

from .bags.recording import Frame, Recording
from .bags.sensor_data import SensorData, sensor_data
from .bags.sensor_messages import picture_file, scan_file
from .datasets.detector import Detector
from .errors import InputError, listing
from .folders import image_size, name_of_stamp
from .geometry.formats import FORMATS, converted
from .ground_truth.openpcdet import openpcdet_text
from .ground_truth.text_files import CLASS_LISTS
from .ground_truth.yolo import DATA_FILE, data_text, yolo_text
from .progress import progress

_TRIES = 10  # frames of each share of the recording, where some have no scan or image


@dataclass(frozen=True)
class Extraction:
    frames: int
    tolerance: int  # nanoseconds between the stamps of a frame and its scan or image
    topic: str | None = None  # of the scans or images
    scan_format: str = 'bin'
    with_labels: bool = True


@dataclass
class Extracted:
    frames: int = 0
    labels: int = 0
    notes: list[str] = field(default_factory=list)


def extract(detector: Detector, extraction: Extraction, folder: Path) -> Extracted:
    """Write YOLO's layout for images, and that of OpenPCDet's custom data set for scans.

    Several cameras get a folder each.
    """
    view, result = FORMATS[detector.box_format].view, Extracted()
    sensors = {camera: detector.of(camera) for camera in detector.cameras} or {'': detector}
    with sensor_data(detector.recordings, detector.companions, view, extraction.topic) as data:
        for camera, own in sensors.items():
            if missing := _Writer(own, extraction, folder / camera, data).spread(result):
                whose = f' of {camera}' * bool(camera)
                result.notes.append(
                    f'Frames{whose} left out, since no scan or image has their stamp: {missing}.'
                )
    if not result.frames:
        paths = listing(dict.fromkeys(o.path for o in detector.recordings + detector.companions))
        raise InputError(
            f'no {"scan" if detector.box_format.is_3d else "image"} in {paths} is stamped within '
            f'{extraction.tolerance / 1e9:g} s (--tolerance) of a frame; name the bag that has '
            'them too'
        )
    return result


def _names(frames: Sequence[Frame]) -> list[str]:
    """Return the frames' own names, if all can be those of files, or else their stamps."""
    names = [frame.name or '' for frame in frames]
    if not all(re.fullmatch(r'\w[\w .+=@-]{0,200}', name) for name in names):
        names = [name_of_stamp(frame.header.stamp) for frame in frames]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise InputError(
            f'{count} frames would be named {name}, so their labels could not be paired again. '
            'Extract one bag at a time, and stamp each frame with the time of its scan or image'
        )
    return names


class _Writer:
    def __init__(
        self, detector: Detector, extraction: Extraction, folder: Path, data: SensorData
    ) -> None:
        self._detector, self._extraction, self._folder, self._data = (
            detector,
            extraction,
            folder,
            data,
        )

    def spread(self, result: Extracted) -> int:
        """Write frames from all over, count them in `result`, and return how many are missing."""
        frames = [(one, frame) for one in self._detector.recordings for frame in one.frames]
        if not frames:
            return 0
        names, written = _names([frame for _, frame in frames]), 0
        # Each share starts in its middle, so that the first and last frames, often still, are rare.
        shares = np.array_split(np.arange(len(frames)), min(self._extraction.frames, len(frames)))
        for share in progress(shares, 'extracting'):
            for index in np.roll(share, -(len(share) // 2))[:_TRIES]:
                recording, frame = frames[index]
                if self._write(recording, frame, names[index]):
                    written += 1
                    result.labels += len(frame.found)
                    break
        result.frames += written
        if written and self._extraction.with_labels:
            self._write_classes()
        return len(shares) - written

    def _write(self, recording: Recording, frame: Frame, name: str) -> bool:
        """Write a frame's files, unless it has no scan or image."""
        message = self._data.message(recording, frame, self._extraction.tolerance)
        if message is None:
            return False
        found, box_format = frame.found, self._detector.box_format
        boxes = converted(
            FORMATS[found.box_format].from_core(found.boxes), found.box_format, box_format
        )
        if box_format is BoxFormat.CUBOID:
            suffix, points = (
                self._extraction.scan_format,
                self._data.points(message, recording, frame),
            )
            self._save(f'points/{name}.{suffix}', scan_file(points, suffix))
            text = openpcdet_text([self._detector.class_names[n] for n in found.labels], boxes)
        else:
            size = self._save_picture(message, name)
            text = yolo_text(found.labels, boxes, box_format, frame.image_size or size)
        if self._extraction.with_labels:
            self._save(f'labels/{name}.txt', text.encode())
        return True

    def _write_classes(self) -> None:
        names = self._detector.class_names
        self._save(
            CLASS_LISTS[0], ''.join(f'{" ".join(name.split())}\n' for name in names).encode()
        )
        if not self._detector.box_format.is_3d:
            self._save(DATA_FILE, data_text(names).encode())

    def _save_picture(self, message: Any, name: str) -> tuple[int, int]:
        suffix, data = picture_file(message)
        return image_size(self._save(f'images/{name}.{suffix}', data))

    def _save(self, name: str, data: bytes) -> Path:
        path = self._folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        return path
