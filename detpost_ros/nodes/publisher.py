"""Post-processing inside the node that runs the network."""

import time
from collections.abc import Sequence
from typing import Any

from rclpy.node import Node

from detpost_ros.core import BackendError, Detections, Postprocessor, Settings, TensorError
from detpost_ros.core.batches import BatchSplitter, expand_image_sizes
from detpost_ros.core.camera import check_part_name
from detpost_ros.core.config import Source, cameras_from, change_cameras, expanded, settings_from
from detpost_ros.core.planning import Tensors
from detpost_ros.core.snapshot import ImageSize
from detpost_ros.nodes.cameras import CameraGroup
from detpost_ros.nodes.sensor import SensorPublisher, publish_frames
from detpost_ros.nodes.sources import gather_host_values


class DetectionPublisher:
    """Gives a node the topics, live parameters and diagnostics of `lidar_node` and `camera_node`.

    `config` is a preset or a file, `settings` override it, and the node's parameter overrides come
    last; a `Settings` is taken as it is. With a `name`, topics are `NAME/detections` and so on, and
    parameters `NAME.score_threshold`. Without one, the setting `cameras` gives each camera such
    topics and parameters, and the tensors are batches in that order.

    Raises `SettingsError` for an invalid setting.
    """

    def __init__(
        self, node: Node, config: Source | Settings | None = None, name: str = '', **settings: Any
    ) -> None:
        if name:
            check_part_name('name', name)
        if isinstance(config, Settings):
            values = settings
            shared, cameras = change_cameras(config, values)
        else:
            values = expanded(gather_host_values(node, config, name, settings))
            shared, cameras = settings_from(values), cameras_from(values)
        self._splitter = BatchSplitter(shared)
        self._target: SensorPublisher | CameraGroup
        if cameras and not name:
            self._target = CameraGroup(node, shared, cameras, values)
        else:
            self._target = SensorPublisher(node, shared, name)

    @property
    def post(self) -> Postprocessor:
        """The post-processor, with the parameters' current values. Change those, not it.

        With `cameras`, it has the values that they share.
        """
        return self._target.post

    def publish(
        self,
        tensors: Tensors,
        header: Any = None,
        image_size: ImageSize = None,
        *,
        delay: float = 0,
    ) -> Any:
        """Publish a frame's detections under the header of its scan or image, and return them.

        `tensors` may be candidates. A bad frame gives None and an ERROR status, and no array, since
        an empty one would mean a clear road. Without `image_size` (height, width), the candidates,
        `camera_info` or the setting give it. `delay` is the seconds that the frame has already
        waited, for the diagnostics.

        With `cameras`, it does as `publish_batch` with one stamp and size for all, and returns a
        list. Each camera's `frame_id` is that of its `camera_info`, else `NAME.frame_id`, else the
        header's.
        """
        target, start_time = self._target, time.perf_counter() - delay
        if isinstance(target, SensorPublisher):
            return target.publish_frame(tensors, header, image_size, start_time)
        headers = [target.build_header(name, header, is_shared=True) for name in target.sensors]
        return self._publish_images(tensors, headers, [image_size] * len(headers), start_time)

    def publish_batch(
        self,
        tensors: Tensors,
        headers: Sequence[Any],
        image_sizes: Sequence[ImageSize] | ImageSize = None,
        *,
        delay: float = 0,
    ) -> list[Detections | None]:
        """Do as `publish` for each image of a batch, and return its detections or None.

        `tensors` have a leading batch axis, and `headers` and `image_sizes` an entry for each
        image. With `cameras`, each image goes to its own camera's topics under that camera's
        thresholds; without, all go to `detections` in turn. A bad image costs no other its result.
        """
        target, start_time = self._target, time.perf_counter() - delay
        if isinstance(target, CameraGroup) and len(headers) == len(target.sensors):
            headers = [target.complete_header(*pair) for pair in zip(target.sensors, headers)]
        return self._publish_images(tensors, headers, image_sizes, start_time)

    def warm_up(self, tensors: Tensors) -> None:
        """Compile and check the back end for tensors like these. Nothing is published."""
        if isinstance(self._target, SensorPublisher):
            self.post.warm_up(tensors)
            return
        sensors = self._target.sensors.values()
        for sensor, frame in zip(sensors, self._split_batch(tensors, len(sensors))):
            sensor.post.warm_up(frame)

    def destroy(self) -> None:
        """Remove the topics, parameters and timers from the node."""
        self._target.destroy()

    def _publish_images(
        self, tensors: Tensors, headers: Sequence[Any], image_sizes: Any, start_time: float
    ) -> list[Detections | None]:
        target = self._target
        if isinstance(target, CameraGroup):
            sensors = list(target.sensors.values())
        else:
            sensors = [target] * len(headers)
        try:
            if len(headers) != len(sensors):
                raise TensorError(
                    f'headers must have one for each of the {len(sensors)} cameras, '
                    f'got {len(headers)}'
                )
            frames = self._split_batch(tensors, len(sensors))
            image_sizes = expand_image_sizes(image_sizes, len(frames))
        except (TensorError, BackendError) as error:
            for sensor in sensors:
                sensor.reject_input(error)
            return [None] * len(sensors)
        return publish_frames(sensors, frames, headers, image_sizes, start_time)

    def _split_batch(self, tensors: Tensors, image_count: int) -> Sequence[Tensors]:
        frames = self._splitter.split_batch(tensors)
        if len(frames) != image_count:
            noun = 'cameras' if isinstance(self._target, CameraGroup) else 'headers'
            raise TensorError(
                f'the batch must have an image for each of the {image_count} {noun}, '
                f'got {len(frames)}'
            )
        return frames
