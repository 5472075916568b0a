"""The topics, parameters and diagnostics of one sensor, and publishing its frames."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

from rclpy.node import Node

from detpost_ros.core import (
    BackendError,
    Detections,
    FloorError,
    Postprocessor,
    Settings,
    SettingsError,
    TensorError,
)
from detpost_ros.core.camera import CameraSettings
from detpost_ros.core.candidates import Opened, are_candidates, unpack
from detpost_ros.core.planning import Tensors
from detpost_ros.core.postprocessor import process_frames
from detpost_ros.core.snapshot import ImageSize
from detpost_ros.core.synthetic import blank_frame
from detpost_ros.messages.camera_info import ImageSizes
from detpost_ros.messages.cdr import Header
from detpost_ros.messages.frames import output_header
from detpost_ros.nodes.camera_info import CameraInfoInput
from detpost_ros.nodes.debug_image import DebugImage
from detpost_ros.nodes.diagnostics import Diagnostics
from detpost_ros.nodes.health import Level
from detpost_ros.nodes.outputs import Outputs
from detpost_ros.nodes.parameters import Parameters

FRAME_ERRORS = (TensorError, SettingsError, BackendError)


class _Input(NamedTuple):
    """A frame whose header and image size are resolved."""

    tensors: Tensors
    candidates: Opened | None  # if `tensors` are candidates
    header: Header
    image_size: tuple[int, ...] | None


class SensorPublisher:
    """With a `name`, topics are `NAME/detections` and so on, and parameters `NAME.SETTING`."""

    def __init__(self, node: Node, settings: Settings, name: str = '') -> None:
        node.get_logger().info(settings.what_fits())
        node.get_logger().info('warming up; the first start on a machine also compiles')
        self._node, self._post = node, Postprocessor(settings)
        self._post.warm_up(blank_frame(settings)[0], candidates=True)
        self._camera: CameraInfoInput | None = None
        self._debug_image: DebugImage | None = None
        self._has_own_sizes = False
        self.image_sizes = ImageSizes()

        topics = f'{name}/' if name else ''
        with ExitStack() as parts:
            prefix = topics.replace('/', '.')
            self.parameters = Parameters(node, self._post, prefix, self._publish_labels)
            parts.callback(self.parameters.destroy)
            self._outputs = Outputs(node, self._post, topics)
            parts.callback(self._outputs.destroy)
            self.diagnostics = Diagnostics(node, self._post, topics)
            parts.callback(self.diagnostics.destroy)
            self._health = self.diagnostics.health
            if isinstance(settings, CameraSettings):
                self._camera = CameraInfoInput(node, self.image_sizes, self._health, topics)
                parts.callback(self._camera.destroy)
                self._debug_image = DebugImage(node, self._health, topics, settings.class_names)
                parts.callback(self._debug_image.destroy)
            self.diagnostics.checks.append(self._check_camera)
            self._parts = parts.pop_all()

    @property
    def post(self) -> Postprocessor:
        """The post-processor, with the parameters' current values."""
        self.parameters.apply()
        return self._post

    def publish_frame(
        self, tensors: Tensors, header: Any, image_size: ImageSize, start_time: float
    ) -> Detections | None:
        """Publish a frame's detections and return them, or report a bad frame and return None.

        `start_time` is the `perf_counter` at which the frame was ready, for the diagnostics.
        """
        frame = self._resolve_input(tensors, header, image_size)
        if frame is None:
            return None
        detections = self._publish_result(frame, self._process_input(frame), start_time)
        if detections is not None:
            self._publish_extras(frame, detections)
        return detections

    def reject_input(self, error: Exception) -> None:
        """Count and report an input from which no frame could be read."""
        self._health.received(None)
        self._report_error(error)

    def look_for_camera(self) -> None:
        """Find a latched `camera_info`, and a viewer, sooner than the next report would."""
        if self._camera and self._debug_image:
            self._camera.look_for_latched()
            self._debug_image.follow_subscribers()

    def destroy(self) -> None:
        """Remove the topics, parameters and timer from the node."""
        self._parts.close()

    def _resolve_input(self, tensors: Tensors, header: Any, image_size: ImageSize) -> _Input | None:
        post = self.post
        header = self._resolve_header(header, post.settings)
        try:
            candidates = unpack(tensors) if are_candidates(tensors) else None
        except (TensorError, BackendError) as error:
            self._health.refused(error)
            return None
        self._check_floor(candidates, post)
        try:
            if candidates and image_size is None:
                image_size = candidates.image_size
            size = self._resolve_size(header, image_size)
        except SettingsError as error:
            self._health.dropped('bad image size', Level.ERROR, str(error))
            return None
        if size == () and self._camera:
            self._health.dropped('no image size', Level.ERROR, self._camera.waiting)
            return None
        return _Input(tensors, candidates, header, size)

    def _process_input(self, frame: _Input) -> Detections | Exception:
        try:
            if frame.candidates:
                return self._post.finish(frame.candidates, frame.image_size, from_floor=True)
            return self._post(frame.tensors, frame.image_size)
        except FRAME_ERRORS as error:
            return error

    def _publish_result(
        self, frame: _Input, result: Detections | Exception, start_time: float
    ) -> Detections | None:
        if isinstance(result, Exception):
            self._report_error(result)
            return None
        self._outputs.publish(frame.header, result)
        latency = time.perf_counter() - start_time
        self._health.published(latency, self._post.settings.time_budget, result)
        return result

    def _publish_extras(self, frame: _Input, detections: Detections) -> None:
        """Publish the topics other than `detections` that have a subscriber."""
        tensors, _, header, image_size = frame
        self._outputs.publish_views(header, detections)
        if self._debug_image and image_size:
            self._debug_image.show(header, detections, image_size)
        if self._outputs.wants_candidates():
            self._outputs.publish_candidates(header, self._post.candidates(tensors, image_size))

    def _report_error(self, error: Exception) -> None:
        if isinstance(error, BackendError) and self._post.settings.backend == 'cuda':
            raise error
        self._health.refused(error)

    def _resolve_header(self, header: Any, settings: Settings) -> Header:
        header = header if header is None or type(header) is Header else Header.of(header)
        self._health.received(header)
        if header is None or not header.frame_id:
            header = output_header(header, settings, self._node.get_clock().now().nanoseconds)
            if not header.frame_id:
                text = 'the detections have no frame_id: give the input one, or set frame_id'
                self._health.fault('frame_id', Level.WARN, text)
        return header

    def _check_floor(self, candidates: Opened | None, post: Postprocessor) -> None:
        self.parameters.floor = floor = candidates.floor if candidates else 0.0
        if post.lowest_threshold < floor:
            text = f'{FloorError(post.lowest_threshold, floor)}. Until then the floor serves'
            self._health.fault('floor', Level.WARN, text)

    def _resolve_size(self, header: Header, image_size: ImageSize) -> tuple[int, ...] | None:
        settings = self._post.settings
        if not (self._camera and isinstance(settings, CameraSettings)):
            return None
        if image_size is None:
            return self._camera.size_of(header, settings)
        self._has_own_sizes = True
        return image_size if type(image_size) is tuple else settings.checked_size(image_size)

    def _publish_labels(self, settings: Settings) -> None:
        self._outputs.publish_labels(settings)

    def _check_camera(self) -> None:
        settings, camera = self.post.settings, self._camera
        if camera and isinstance(settings, CameraSettings):
            self.look_for_camera()
            self._health.clear('size')
            if not (self._has_own_sizes or self.image_sizes.latest or settings.image_size):
                self._health.fault('size', Level.WARN, f'no image size: {camera.waiting}')


def publish_frames(
    sensors: Sequence[SensorPublisher],
    frames: Sequence[Tensors],
    headers: Sequence[Any],
    image_sizes: Sequence[ImageSize],
    start_time: float,
) -> list[Detections | None]:
    """Do as `publish_frame` for each sensor and its frame, in one pass over the GPU.

    Every `detections` message is published before any other topic's.
    """
    resolved = map(SensorPublisher._resolve_input, sensors, frames, headers, image_sizes)
    inputs = {index: frame for index, frame in enumerate(resolved) if frame}
    raw_indices = [index for index, frame in inputs.items() if not frame.candidates]
    raw_results: Sequence[Detections | Exception]
    try:
        raw_results = process_frames(
            [sensors[index]._post for index in raw_indices],
            [inputs[index].tensors for index in raw_indices],
            [inputs[index].image_size for index in raw_indices],
        )
    except BackendError as error:
        raw_results = [error] * len(raw_indices)
    results = dict(zip(raw_indices, raw_results))

    published: list[Detections | None] = [None] * len(sensors)
    for index, frame in inputs.items():
        result = results[index] if index in results else sensors[index]._process_input(frame)
        published[index] = sensors[index]._publish_result(frame, result, start_time)
    for index, detections in enumerate(published):
        if detections is not None:
            sensors[index]._publish_extras(inputs[index], detections)
    return published
