"""Several cameras in one node, each with a `SensorPublisher` under its name."""

import threading
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from typing import Any

from rcl_interfaces.msg import SetParametersResult
from rclpy.node import Node
from rclpy.parameter import Parameter

from detpost_ros.core import Postprocessor, Settings, schema
from detpost_ros.core.config import own_part
from detpost_ros.messages.cameras import camera_header
from detpost_ros.messages.cdr import Header
from detpost_ros.nodes.health import Level
from detpost_ros.nodes.parameters import Parameters
from detpost_ros.nodes.sensor import SensorPublisher


class CameraGroup:
    """A camera's tunables follow the node's, except those that it has been given a value for.

    `settings` are the node's, `cameras` each camera's, and `explicit_names` the parameters that
    the user has set, such as `rear.score_threshold`.
    """

    def __init__(
        self,
        node: Node,
        settings: Settings,
        cameras: Mapping[str, Settings],
        explicit_names: Collection[str],
    ) -> None:
        self._node, self._post = node, Postprocessor(settings)
        self._tunables = {each.name for each in schema.describe(settings) if each.tunable}
        self._overridden: set[str] = set()
        self._proposed: dict[str, Any] = {}
        self._lock = threading.Lock()
        self.sensors: dict[str, SensorPublisher] = {}
        with ExitStack() as parts:
            self.parameters = Parameters(node, self._post, '', lambda _: None)
            parts.callback(self.parameters.destroy)
            for name, camera_settings in cameras.items():
                self.sensors[name] = SensorPublisher(node, camera_settings, name)
                parts.callback(self.sensors[name].destroy)
            self.record_explicit_values(explicit_names)
            # rclpy calls the last callback first, so the cameras' own then check what this adds.
            node.add_on_set_parameters_callback(self._propagate_changes)
            parts.callback(node.remove_on_set_parameters_callback, self._propagate_changes)
            self._parts = parts.pop_all()

    @property
    def post(self) -> Postprocessor:
        """A post-processor with the node's current values, which runs no frames."""
        self.parameters.apply()
        return self._post

    def record_explicit_values(self, names: Collection[str]) -> None:
        """Note the parameters that the user has just set, so that they stop following the node."""
        self._proposed, get_parameter = {}, self._node.get_parameter
        for camera in self.sensors:
            camera_names = own_part(dict.fromkeys(names), camera)
            for name in self._tunables.intersection(camera_names):
                full_name = f'{camera}.{name}'
                # A dump, which has the head too, gives every value whether it was chosen or not.
                is_dump = 'head' in camera_names
                if is_dump and get_parameter(full_name).value == get_parameter(name).value:
                    self._overridden.discard(full_name)
                else:
                    self._overridden.add(full_name)

    def build_header(self, name: str, header: Any, *, is_shared: bool = False) -> Header:
        """Return `header`, which may be None, with the `frame_id` of the camera `name`.

        That is its `camera_info`'s, or else the header's, `NAME.frame_id` or the name. For a header
        that `is_shared` by all cameras, `NAME.frame_id` comes before the header's.
        """
        if header is None:
            header = Header.at(self._node.get_clock().now().nanoseconds)
        header = header if type(header) is Header else Header.of(header)
        sensor = self.sensors[name]
        configured = sensor.post.settings.frame_id
        fallback = configured or header.frame_id if is_shared else header.frame_id or configured
        frame_id = header.frame_id.lstrip('/')
        if frame_id and not is_shared and frame_id not in sensor.image_sizes.latest:
            self._check_wiring(sensor, frame_id)
        return camera_header(header, sensor.image_sizes, fallback or name)

    def complete_header(self, name: str, header: Any) -> Any:
        """Return the header of one camera's image, which keeps any `frame_id` that it has."""
        resolved = self.build_header(name, header)  # which also reports another camera's frame_id
        return header if header is not None and header.frame_id else resolved

    def destroy(self) -> None:
        self._parts.close()

    def _propagate_changes(self, parameters: list[Parameter]) -> SetParametersResult:
        """Append to `parameters`, which the node then stores, each camera's copy of a change."""
        with self._lock:
            # Another callback may have refused the last change, and Humble does not tell.
            proposed, node = self._proposed, self._node
            if all(node.get_parameter_or(name).value == value for name, value in proposed.items()):
                self.record_explicit_values(proposed)
            self._proposed = {parameter.name: parameter.value for parameter in parameters}
            fixed_names = self._overridden.union(self._proposed)
        parameters += [
            Parameter(name, change.type_, change.value)
            for change in parameters
            for name in (f'{camera}.{change.name}' for camera in self.sensors)
            if change.name in self._tunables
            and name not in fixed_names
            and node.has_parameter(name)
        ]
        return SetParametersResult(successful=True)

    def _check_wiring(self, sensor: SensorPublisher, frame_id: str) -> None:
        for name, other in self.sensors.items():
            if frame_id in other.image_sizes.latest:
                text = f"the tensors are from {frame_id!r}, which is {name}'s camera"
                sensor.diagnostics.health.fault('wiring', Level.WARN, text)
