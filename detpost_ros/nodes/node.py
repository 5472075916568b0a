"""Our own node: a tensor input in front of a `SensorPublisher`, or one for each camera."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from rcl_interfaces.msg import SetParametersResult
from rclpy.node import Node
from rclpy.parameter import Parameter

from detpost_ros.core import SettingsError, schema
from detpost_ros.core.config import cameras_from, settings_from
from detpost_ros.messages.tensors import Frame
from detpost_ros.nodes.camera_inputs import CameraInputs
from detpost_ros.nodes.cameras import CameraGroup
from detpost_ros.nodes.inputs import TensorInput
from detpost_ros.nodes.parameters import Parameters
from detpost_ros.nodes.sensor import SensorPublisher
from detpost_ros.nodes.sources import gather, overrides_of, values_for

_USE_SIM_TIME = schema.Parameter('use_sim_time', bool, False, False, '')


class TensorNode(Node):
    """`lidar_node` or `camera_node`: each frame on `tensors` gives an array on `detections`."""

    _cameras: CameraGroup | None = None
    _owners: dict[str, Parameters] | None = None  # by camera, and the node's own by ''

    def __init__(self, sensor: str, parameter_files: Sequence[str] = (), **options: Any) -> None:
        super().__init__(f'{sensor}_node', **options)
        given = gather(self.get_fully_qualified_name(), parameter_files, overrides_of(self))
        values = values_for(sensor, given, self.get_logger().warning)
        if 'use_sim_time' in given:
            simulated = schema.checked(_USE_SIM_TIME, 'use_sim_time', given['use_sim_time'])
            self.set_parameters([Parameter('use_sim_time', value=simulated)])
        settings = settings_from(values)
        if camera_settings := cameras_from(values):
            self._cameras = cameras = CameraGroup(self, settings, camera_settings, values)
            self.input_topics = CameraInputs(self, cameras).topics
            owners = {name: camera.parameters for name, camera in cameras.sensors.items()}
            owners[''] = cameras.parameters
        else:
            self._sensor = SensorPublisher(self, settings)
            tensors = TensorInput(self, 'tensors', settings, [self._sensor], self._on_frame)
            self.input_topics, owners = [tensors.topic], {'': self._sensor.parameters}
        for owner in owners.values():
            owner.mark_facts_read_only()
        self._owners = owners

    def set_parameters_atomically(self, parameter_list: list[Parameter]) -> SetParametersResult:
        """Answer for unknown and read-only names, which rclpy refuses before any callback."""
        if self._owners is None:
            return super().set_parameters_atomically(parameter_list)
        by_owner: dict[Parameters, list[Parameter]] = defaultdict(list)
        for parameter in parameter_list:
            owner = self._owners.get(parameter.name.partition('.')[0], self._owners[''])
            by_owner[owner].append(parameter)
        try:
            kept = [p for owner, own in by_owner.items() for p in owner.worth_setting(own)]
        except SettingsError as error:
            return SetParametersResult(successful=False, reason=str(error))
        result = super().set_parameters_atomically(kept)
        if self._cameras and result.successful:  # with the names of facts, which mark a dump
            self._cameras.record_explicit_values([parameter.name for parameter in parameter_list])
        return result

    def _on_frame(self, frame: Frame, start_time: float) -> None:
        self._sensor.publish_frame(frame.tensors, frame.header, None, start_time)
